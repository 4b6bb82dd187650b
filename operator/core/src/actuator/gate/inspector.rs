//! Asks the cloud what its listings do not tell: whether it is upgrading a group, and what identifies an instance.
//!
//! Both cost calls of their own, so they are asked only when something is about to be removed.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use crate::{
    cloud::{CloudError, GroupReading, Identity, Inspection, retry::RetryState},
    model::Name,
};

/// How long an inspection shows that there is no upgrade. While that matters, it is renewed at half this age.
const INSPECTION_TTL: SignedDuration = SignedDuration::from_secs(30);
/// The time between inspections that no drain or write is waiting for.
const ROUTINE_INTERVAL: SignedDuration = SignedDuration::from_secs(60);
/// How long an identity is cached. One that the cloud did not give is asked for again after [`ROUTINE_INTERVAL`].
const IDENTITY_TTL: SignedDuration = SignedDuration::from_mins(15);

/// How soon a group should be inspected.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Urgency {
    NotNeeded,
    /// Only the report depends on it.
    Routine,
    /// A drain or a write depends on it.
    Urgent,
}

/// One group's inspections.
#[derive(Debug, Default)]
pub(crate) struct Inspector {
    /// When the last successful inspection began.
    inspected_at: Option<Timestamp>,
    /// A write is waiting for an inspection that began at this time or later.
    needed_since: Option<Timestamp>,
    in_flight: bool,
    /// By instance id.
    identities: BTreeMap<Name, CachedIdentity>,
    /// The ids of the instances to ask about next.
    to_identify: BTreeSet<Name>,
    /// The ids that a Node has in its `providerID` but no read lists, each with when it was last of interest.
    unlisted: BTreeMap<Name, Timestamp>,
    /// The warnings of the last inspection.
    pub warnings: Vec<String>,
    pub retry: Option<RetryState>,
}

#[derive(Debug)]
struct CachedIdentity {
    identity: Option<Identity>,
    expires_at: Timestamp,
}

impl Inspector {
    /// Whether the last inspection is recent enough to rely on.
    pub fn is_current(&self, now: Timestamp) -> bool {
        self.inspected_at.is_some_and(|inspected_at| now < inspected_at + INSPECTION_TTL)
    }

    /// Whether the group has been inspected since this time. If not, it will be.
    pub(super) fn ensure_inspected_since(&mut self, time: Timestamp) -> bool {
        self.needed_since = Some(time);
        self.inspected_at.is_some_and(|inspected_at| inspected_at >= time)
    }

    /// Whether the cloud has been asked about this instance. If not, it will be.
    pub(super) fn ensure_identified(&mut self, id: &Name) -> bool {
        let is_cached = self.identities.contains_key(id);
        if !is_cached {
            self.to_identify.insert(id.clone());
        }
        is_cached
    }

    /// Has the cloud asked about an instance that the group's reads do not list.
    pub(super) fn identify_unlisted(&mut self, id: &Name, now: Timestamp) {
        self.unlisted.insert(id.clone(), now);
        self.ensure_identified(id);
    }

    /// Whether the cloud has yet to answer about some instance.
    pub fn is_identifying(&self) -> bool {
        !self.to_identify.is_empty()
    }

    pub(super) fn identity(&self, id: &Name) -> Option<&Identity> {
        self.identities.get(id)?.identity.as_ref()
    }

    /// Forgets what has expired, and every instance that has gone, because a later instance may get the same id.
    pub fn expire(&mut self, reading: &GroupReading, now: Timestamp) {
        self.unlisted.retain(|_, wanted_at| now < *wanted_at + ROUTINE_INTERVAL);
        let exists =
            |id: &Name| self.unlisted.contains_key(id) || reading.instances.iter().any(|instance| instance.id == *id);
        self.identities.retain(|id, cached| now < cached.expires_at && exists(id));
        self.to_identify.retain(exists);
        self.retry.take_if(|retry| now > retry.retry_at + ROUTINE_INTERVAL);
    }

    /// When the next inspection is due, if one is.
    pub fn next_due(&self, urgency: Urgency, now: Timestamp) -> Option<Timestamp> {
        if self.in_flight {
            return None;
        }
        let interval = match urgency {
            _ if self.is_identifying() => SignedDuration::ZERO,
            Urgency::Urgent if self.inspected_at < self.needed_since => SignedDuration::ZERO,
            Urgency::Urgent => INSPECTION_TTL / 2,
            Urgency::Routine => ROUTINE_INTERVAL,
            Urgency::NotNeeded => return None,
        };
        let due = self.inspected_at.map(|inspected_at| inspected_at + interval);
        let retry_at = self.retry.as_ref().map(|retry| retry.retry_at);
        Some(due.max(retry_at).unwrap_or(now))
    }

    /// Starts an inspection, and returns the ids of the instances to ask about.
    pub fn start(&mut self) -> Vec<Name> {
        self.in_flight = true;
        self.to_identify.iter().cloned().collect()
    }

    /// Takes the reply to an inspection that `began` at this time and `asked` about these instances.
    pub fn succeeded(&mut self, asked: Vec<Name>, inspection: &Inspection, began: Timestamp) {
        self.in_flight = false;
        self.inspected_at = Some(began);
        self.retry = None;
        self.warnings.clone_from(&inspection.warnings);
        for id in asked {
            let identity = inspection.identities.iter().find(|identity| identity.instance == id).cloned();
            let ttl = if identity.is_some() { IDENTITY_TTL } else { ROUTINE_INTERVAL };
            self.to_identify.remove(&id);
            self.identities.insert(id, CachedIdentity { identity, expires_at: began + ttl });
        }
    }

    pub fn failed(&mut self, error: CloudError, now: Timestamp, rng: &mut fastrand::Rng) {
        self.in_flight = false;
        RetryState::record(&mut self.retry, error, now, rng);
    }
}
