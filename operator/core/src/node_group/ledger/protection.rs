//! Which instances are protected from scale-in, and by whom.
//!
//! A cloud does not say who set a protection. So we record ours before we set it, and any other is a person's.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::{READ_LAG, WRITE_LIFETIME};
use crate::{
    cloud::{Description, GroupReading, Instance, InstanceState},
    model::Name,
    node_group::memory::GroupMemory,
};

/// How long a protection gets to show in reads before it is set again.
const PROTECT_AGAIN: SignedDuration = SignedDuration::from_secs(30);
/// How often it is set again while an earlier call to clear it may still arrive. A surplus lasts about twice as long.
const PROTECT_AGAIN_IN_DOUBT: SignedDuration = SignedDuration::from_secs(10);
/// How long writes that rely on protection wait after a call to clear it got no answer. Few calls take effect later.
const WAIT_AFTER_UNANSWERED_CLEARING: SignedDuration = SignedDuration::from_secs(60);

/// Our scale-in protection in one group, by instance id.
#[derive(Debug, Default)]
pub(crate) struct Protection {
    /// The instances whose protection is ours to clear, each with when the cloud last confirmed it, if it has.
    ours: BTreeMap<Name, Option<Timestamp>>,
    /// The instances whose protection we have cleared, and when. An old read may still show it.
    cleared: BTreeMap<Name, Timestamp>,
    /// Those in `cleared` that a read has shown unprotected since.
    seen_unprotected: BTreeSet<Name>,
    /// Whether the last read shows one of those protected again. Either it is an old read, or a person has done that.
    has_reappeared: bool,
    /// When we last sent a call to clear protection that got no answer, and so may still take effect.
    unanswered_clearing: Option<Timestamp>,
    /// Whether the last process may have sent such a call just before it ended.
    may_be_clearing: bool,
}

impl Protection {
    pub(super) fn restore(memory: &GroupMemory) -> Self {
        let cleared_at = memory.unprotected_at.unwrap_or_default();
        // Protection is cleared only once no risk of a surplus is open.
        let had_open_risk = memory.watched_until.is_some() || memory.in_doubt_until.is_some();
        Self {
            ours: memory.protected.iter().map(|id| (id.clone(), None)).collect(),
            cleared: memory.unprotected.iter().map(|id| (id.clone(), cleared_at)).collect(),
            may_be_clearing: !memory.protected.is_empty() && !had_open_risk,
            ..Self::default()
        }
    }

    pub(super) fn remember(&self, memory: &mut GroupMemory) {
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
    pub(super) fn is_missing(&self, reading: &GroupReading) -> bool {
        reading.instances.iter().any(|instance| !instance.protected && self.is_ours(&instance.id))
    }

    /// When the cloud last confirmed a protection of ours.
    pub fn set_at(&self) -> Option<Timestamp> {
        self.ours.values().flatten().max().copied()
    }

    /// Whether an instance shows a protection that may be a person's.
    pub fn may_be_by_hand(&self, instance: &Instance, description: &Description) -> bool {
        instance.protected && !description.protects_new_instances && !self.is_ours(&instance.id)
    }

    /// Whether an instance shows a person's protection, which cannot be an old read of ours.
    pub(super) fn is_by_hand(&self, instance: &Instance, description: &Description) -> bool {
        self.may_be_by_hand(instance, description) && !self.cleared.contains_key(&instance.id)
    }

    /// Whether an instance needs to be protected, or protected again, before the cloud may scale in.
    pub(super) fn is_exposed(&self, id: &Name, is_shown_protected: bool, now: Timestamp) -> bool {
        let Some(confirmed_at) = self.ours.get(id) else {
            return !is_shown_protected || self.cleared.contains_key(id);
        };
        let Some(confirmed_at) = *confirmed_at else { return true };
        if self.unanswered_clearing.is_some_and(|sent_at| now < sent_at + WRITE_LIFETIME) {
            now >= confirmed_at + PROTECT_AGAIN_IN_DOUBT
        } else {
            !is_shown_protected && now >= confirmed_at + PROTECT_AGAIN
        }
    }

    /// Whether reads must go on, to tell what becomes of a protection that is ours or was just now.
    pub fn needs_reads(&self) -> bool {
        !self.ours.is_empty() || self.has_reappeared || self.seen_unprotected.len() < self.cleared.len()
    }

    /// Whether a protection that is set now can be expected to stay, and is sure not to take over a person's.
    pub fn is_reliable(&self, now: Timestamp) -> bool {
        !self.has_reappeared
            && self.unanswered_clearing.is_none_or(|sent_at| now >= sent_at + WAIT_AFTER_UNANSWERED_CLEARING)
    }

    /// Notes that we are about to protect these instances.
    pub fn setting(&mut self, instances: &[Name]) {
        for id in instances {
            self.ours.entry(id.clone()).or_default();
        }
    }

    /// Notes that the cloud has protected these instances.
    pub fn set(&mut self, instances: &[Name], now: Timestamp) {
        self.ours.extend(instances.iter().map(|id| (id.clone(), Some(now))));
    }

    /// Notes that we are about to clear their protection, which cannot be relied on now, whatever the reply.
    pub fn clearing(&mut self, instances: &[Name]) {
        self.ours.extend(instances.iter().map(|id| (id.clone(), None)));
    }

    /// Notes that a call to clear protection got no answer.
    pub fn clearing_unanswered(&mut self, sent_at: Timestamp) {
        self.unanswered_clearing = Some(sent_at);
    }

    /// Notes that the cloud has cleared the protection of these instances.
    pub fn cleared(&mut self, instances: &[Name], now: Timestamp) {
        self.forget(instances);
        self.seen_unprotected.retain(|id| !instances.contains(id));
        self.cleared.extend(instances.iter().map(|id| (id.clone(), now)));
    }

    /// Notes that there is nothing to clear on these instances.
    pub fn forget(&mut self, instances: &[Name]) {
        for id in instances {
            self.ours.remove(id);
        }
    }

    /// Takes in a reading whose call began at `read_at`.
    pub(super) fn observe(&mut self, reading: &GroupReading, read_at: Timestamp) {
        if std::mem::take(&mut self.may_be_clearing) {
            self.clearing_unanswered(read_at);
        }
        self.cleared.retain(|_, cleared_at| read_at < *cleared_at + READ_LAG);
        self.seen_unprotected.retain(|id| self.cleared.contains_key(id));
        let protected = reading.instances.iter().filter(|instance| instance.protected);
        let protected: BTreeSet<&Name> = protected.map(|instance| &instance.id).collect();
        self.has_reappeared = self.seen_unprotected.iter().any(|id| protected.contains(id) && !self.is_ours(id));
        self.seen_unprotected.extend(self.cleared.keys().filter(|id| !protected.contains(id)).cloned());
        for instance in reading.instances.iter().filter(|instance| instance.state == InstanceState::Leaving) {
            self.ours.remove(&instance.id);
        }
    }
}
