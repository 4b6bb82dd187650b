//! Which instances are protected from scale-in, and by whom.
//!
//! A cloud does not say who set a protection. So we record ours before we set it, and any other is a person's.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::{READ_LAG, risks::LANDS_WITHIN};
use crate::{
    cloud::{Description, GroupReading, Instance, InstanceState},
    model::Name,
    node_group::memory::GroupMemory,
};

/// How long a protection gets to show in reads before it is set again.
const PROTECT_AGAIN: SignedDuration = SignedDuration::from_secs(30);
/// How long writes that rely on it wait after a call to clear it got no answer. Few calls take effect later than this.
const CLEARING_SETTLES: SignedDuration = SignedDuration::from_secs(60);
/// How often it is set again while an earlier call to clear it may still arrive. A surplus lasts about twice as long.
const PROTECT_AGAIN_IN_DOUBT: SignedDuration = SignedDuration::from_secs(10);

/// Our scale-in protection in one group, by instance id.
#[derive(Debug, Default)]
pub(crate) struct Protection {
    /// What is ours to clear, each with the time at which the cloud last confirmed it.
    ours: BTreeMap<Name, Option<Timestamp>>,
    /// What we have cleared and when. An old read may still show it.
    cleared: BTreeMap<Name, Timestamp>,
    /// Those of them that a read has shown clear since.
    seen_clear: BTreeSet<Name>,
    /// Whether the last read shows one of those protected again. It is an old read, or a person's doing.
    is_back: bool,
    /// When a call to clear it was last sent that got no answer, and so may still take effect.
    clearing_since: Option<Timestamp>,
    /// Whether the last process may have sent such a call just before it ended.
    may_be_clearing: bool,
}

impl Protection {
    pub fn restore(memory: &GroupMemory) -> Self {
        let cleared_at = memory.unprotected_at.unwrap_or_default();
        Self {
            ours: memory.protected.iter().map(|id| (id.clone(), None)).collect(),
            cleared: memory.unprotected.iter().map(|id| (id.clone(), cleared_at)).collect(),
            may_be_clearing: !memory.protected.is_empty() && memory.watched_until.or(memory.in_doubt_until).is_none(),
            ..Self::default()
        }
    }

    pub fn remember(&self, memory: &mut GroupMemory) {
        memory.protected = self.ours().cloned().collect();
        memory.unprotected = self.cleared.keys().cloned().collect();
        memory.unprotected_at = self.cleared.values().max().copied();
    }

    /// The instances whose protection is ours to clear.
    pub fn ours(&self) -> impl Iterator<Item = &Name> {
        self.ours.keys()
    }

    pub fn is_ours(&self, id: &Name) -> bool {
        self.ours.contains_key(id)
    }

    pub fn is_empty(&self) -> bool {
        self.ours.is_empty()
    }

    /// Whether the reading shows an instance without the protection that we have set out to give it.
    pub fn is_missing(&self, reading: &GroupReading) -> bool {
        reading.instances.iter().any(|instance| !instance.protected && self.is_ours(&instance.id))
    }

    /// When the cloud last confirmed any.
    pub fn set_at(&self) -> Option<Timestamp> {
        self.ours.values().flatten().max().copied()
    }

    /// Whether an instance shows a protection that may be a person's.
    pub fn may_be_by_hand(&self, instance: &Instance, description: &Description) -> bool {
        instance.protected && !description.protects_new_instances && !self.is_ours(&instance.id)
    }

    /// Whether it shows one that cannot be an old read of ours either.
    pub fn is_by_hand(&self, instance: &Instance, description: &Description) -> bool {
        self.may_be_by_hand(instance, description) && !self.cleared.contains_key(&instance.id)
    }

    /// Whether the cloud might pick this instance as a victim. `shown` is whether a read shows it protected.
    pub fn is_exposed(&self, id: &Name, shown: bool, now: Timestamp) -> bool {
        match self.ours.get(id) {
            None => !shown || self.cleared.contains_key(id),
            Some(None) => true,
            Some(Some(set_at)) if self.clearing_since.is_some_and(|since| now < since + LANDS_WITHIN) => {
                now >= *set_at + PROTECT_AGAIN_IN_DOUBT
            }
            Some(Some(set_at)) => !shown && now >= *set_at + PROTECT_AGAIN,
        }
    }

    /// Whether reads must go on, to tell what becomes of a protection that is ours or was just now.
    pub fn needs_reads(&self) -> bool {
        !self.ours.is_empty() || self.is_back || self.seen_clear.len() < self.cleared.len()
    }

    /// Whether a protection that is set now can be expected to stay, and is sure not to take over a person's.
    pub fn is_reliable(&self, now: Timestamp) -> bool {
        !self.is_back && self.clearing_since.is_none_or(|since| now >= since + CLEARING_SETTLES)
    }

    /// Notes that we are about to set it.
    pub fn setting(&mut self, instances: &[Name]) {
        for id in instances {
            self.ours.entry(id.clone()).or_default();
        }
    }

    /// Notes that the cloud has set it.
    pub fn set(&mut self, instances: &[Name], now: Timestamp) {
        self.ours.extend(instances.iter().map(|id| (id.clone(), Some(now))));
    }

    /// Notes that we are about to clear it, so that it cannot be relied on whatever the reply.
    pub fn clearing(&mut self, instances: &[Name]) {
        self.ours.extend(instances.iter().map(|id| (id.clone(), None)));
    }

    /// Notes that the call to clear it got no answer.
    pub fn clearing_unanswered(&mut self, sent_at: Timestamp) {
        self.clearing_since = Some(sent_at);
    }

    /// Notes that the cloud has cleared it.
    pub fn cleared(&mut self, instances: &[Name], now: Timestamp) {
        self.forget(instances);
        self.seen_clear.retain(|id| !instances.contains(id));
        self.cleared.extend(instances.iter().map(|id| (id.clone(), now)));
    }

    /// Notes that there is nothing to clear on these instances.
    pub fn forget(&mut self, instances: &[Name]) {
        for id in instances {
            self.ours.remove(id);
        }
    }

    /// Drops what a read that began at this time has made needless.
    pub fn observe(&mut self, reading: &GroupReading, read_at: Timestamp) {
        if std::mem::take(&mut self.may_be_clearing) {
            self.clearing_unanswered(read_at);
        }
        self.cleared.retain(|_, at| read_at < *at + READ_LAG);
        self.seen_clear.retain(|id| self.cleared.contains_key(id));
        let shown = reading.instances.iter().filter(|instance| instance.protected);
        let shown: BTreeSet<&Name> = shown.map(|instance| &instance.id).collect();
        self.is_back = self.seen_clear.iter().any(|id| shown.contains(id) && !self.is_ours(id));
        self.seen_clear.extend(self.cleared.keys().filter(|id| !shown.contains(id)).cloned());
        for instance in reading.instances.iter().filter(|instance| instance.state == InstanceState::Leaving) {
            self.ours.remove(&instance.id);
        }
    }
}
