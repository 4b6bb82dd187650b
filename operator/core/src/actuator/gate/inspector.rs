//! Asks the cloud what listings do not tell: whether it is upgrading a group, and what identifies an instance.
//!
//! Both cost calls of their own, so they are asked only when something is about to be removed.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use crate::{
    cloud::{CloudError, GroupReading, Identity, Inspection, retry::RetryState},
    model::Name,
};

/// How long an inspection shows that there is no upgrade. While that matters, it is renewed at half this age.
const KEEPS: SignedDuration = SignedDuration::from_secs(30);
/// The time between inspections that no drain or write is waiting for.
const ROUTINE: SignedDuration = SignedDuration::from_secs(60);
/// How long an identity is kept. One that the cloud did not tell is asked for again after [`ROUTINE`].
const IDENTITY_KEEPS: SignedDuration = SignedDuration::from_mins(15);

/// How much an inspection is wanted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Interest {
    None,
    /// Only the report depends on it.
    Routine,
    /// A drain or a write does.
    Urgent,
}

/// One group's inspections.
#[derive(Debug, Default)]
pub(crate) struct Inspector {
    /// When the last one that succeeded began.
    inspected_at: Option<Timestamp>,
    /// A write waits for one that began at this time or later.
    wanted_since: Option<Timestamp>,
    calling: bool,
    /// By instance id, each with the time of asking.
    identities: BTreeMap<Name, (Timestamp, Option<Identity>)>,
    /// The instances to ask about next.
    unidentified: BTreeSet<Name>,
    /// The ids that no read lists but a Node names, each with when it last mattered.
    unlisted: BTreeMap<Name, Timestamp>,
    pub warnings: Vec<String>,
    pub trouble: Option<RetryState>,
}

impl Inspector {
    /// Whether the last inspection is recent enough to rely on.
    pub fn is_current(&self, now: Timestamp) -> bool {
        self.inspected_at.is_some_and(|at| now < at + KEEPS)
    }

    /// Says whether the group has been inspected since this time, and sees to it if not.
    pub(super) fn inspect_since(&mut self, time: Timestamp) -> bool {
        self.wanted_since = Some(time);
        self.inspected_at >= self.wanted_since
    }

    /// Says whether the cloud has been asked about this instance, and sees to it if not.
    pub(super) fn identify(&mut self, id: &Name) -> bool {
        let is_known = self.identities.contains_key(id);
        if !is_known {
            self.unidentified.insert(id.clone());
        }
        is_known
    }

    /// Sees to it that the cloud is asked about an instance that the group's reads do not list.
    pub(super) fn identify_unlisted(&mut self, id: &Name, now: Timestamp) {
        self.unlisted.insert(id.clone(), now);
        self.identify(id);
    }

    /// Whether the cloud has yet to answer about some instance.
    pub fn is_identifying(&self) -> bool {
        !self.unidentified.is_empty()
    }

    pub(super) fn identity(&self, id: &Name) -> Option<&Identity> {
        self.identities.get(id)?.1.as_ref()
    }

    /// When the next inspection is due, if one is.
    pub fn due(&mut self, interest: Interest, reading: &GroupReading, now: Timestamp) -> Option<Timestamp> {
        // An id can be used again, so nothing is kept of an instance that has gone.
        self.unlisted.retain(|_, mattered_at| now < *mattered_at + ROUTINE);
        let matters =
            |id: &Name| self.unlisted.contains_key(id) || reading.instances.iter().any(|instance| instance.id == *id);
        self.identities.retain(|id, (asked, identity)| {
            let keeps = if identity.is_some() { IDENTITY_KEEPS } else { ROUTINE };
            now < *asked + keeps && matters(id)
        });
        self.unidentified.retain(matters);
        self.trouble.take_if(|trouble| now > trouble.retry_at + ROUTINE);
        let pause = match interest {
            _ if self.calling => return None,
            _ if !self.unidentified.is_empty() => SignedDuration::ZERO,
            Interest::Urgent if self.inspected_at < self.wanted_since => SignedDuration::ZERO,
            Interest::Urgent => KEEPS / 2,
            Interest::Routine => ROUTINE,
            Interest::None => return None,
        };
        let retry_at = self.trouble.as_ref().map(|trouble| trouble.retry_at);
        Some(self.inspected_at.map(|at| at + pause).max(retry_at).unwrap_or(now))
    }

    /// Starts an inspection, and returns the instances to ask about.
    pub fn call(&mut self) -> Vec<Name> {
        self.calling = true;
        self.unidentified.iter().cloned().collect()
    }

    /// Takes the answer about these instances, to a call that began at this time.
    pub fn succeeded(&mut self, asked: Vec<Name>, inspection: &Inspection, began: Timestamp) {
        (self.calling, self.inspected_at, self.trouble) = (false, Some(began), None);
        self.warnings.clone_from(&inspection.warnings);
        for id in asked {
            let identity = inspection.identities.iter().find(|identity| identity.instance == id);
            self.unidentified.remove(&id);
            self.identities.insert(id, (began, identity.cloned()));
        }
    }

    pub fn failed(&mut self, error: CloudError, now: Timestamp, rng: &mut fastrand::Rng) {
        self.calling = false;
        RetryState::record(&mut self.trouble, error, now, rng);
    }
}
