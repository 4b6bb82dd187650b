//! What we know of one group: the last reading, plus our own writes and requests that reads may not show yet.
//!
//! Sizes, "leaving" marks and the clocks of starting nodes come from here and nowhere else, on every cloud.

mod backoff;
mod census;
mod requests;
mod writes;

use std::collections::BTreeMap;

pub(crate) use backoff::Failure;
pub(crate) use census::{NodeIndex, Surroundings};
use jiff::{SignedDuration, Timestamp};
use requests::Requests;
use rustc_hash::FxHashSet;
use writes::Writes;
pub(crate) use writes::{Entry, Estimate, counts};

use crate::{
    calls::CallId,
    cloud::GroupReading,
    memory::{Backoff, GroupMemory},
    model::{Name, Uid},
};

/// A reading, and when the call for it was made and answered.
#[derive(Debug, Clone)]
pub(crate) struct Observed {
    pub reading: GroupReading,
    pub call: CallId,
    pub began: Timestamp,
    pub ended: Timestamp,
}

/// What we know of one group beyond its last reading.
#[derive(Debug, Default)]
pub(crate) struct Ledger {
    pub writes: Writes,
    pub requests: Requests,
    pub had_node: bool,
    pub last_increase: Option<Timestamp>,
    /// Ids of the instances whose scale-in protection is ours to clear.
    pub protected: Vec<Name>,
    /// When a read last lacked an instance that the one before had. That read may have been the older of the two.
    pub instance_missed_at: Option<Timestamp>,
    /// A failure that a reply has reported and the next census will pass on.
    pub failure: Option<Failure>,
    backoff: Option<Backoff>,
    /// Instances that have had a usable Node, and so are unready rather than stuck if it fails.
    proven: FxHashSet<Name>,
    /// Unfilled places that an instance has given back. Its replacement inherits the clock, however late it comes.
    vacated: u32,
    /// Stuck instances that have caused their backoff.
    condemned: FxHashSet<Name>,
    /// The Nodes of instances that were seen leaving.
    departed: BTreeMap<Name, (Name, Uid)>,
    last_launch_failure: Option<Timestamp>,
}

impl Ledger {
    pub fn restore(memory: GroupMemory) -> Self {
        Self {
            writes: Writes::restore(memory.writes),
            requests: Requests(memory.requests),
            had_node: memory.had_node,
            last_increase: memory.last_increase,
            protected: memory.protected,
            last_launch_failure: memory.backoff.as_ref().map(|backoff| backoff.since),
            backoff: memory.backoff,
            ..Self::default()
        }
    }

    /// What a restart must not forget of this.
    pub fn memory(&self) -> GroupMemory {
        GroupMemory {
            had_node: self.had_node,
            last_increase: self.last_increase,
            backoff: self.backoff.clone(),
            requests: self.requests.0.clone(),
            writes: self.writes.iter().map(|entry| entry.write.clone()).collect(),
            protected: self.protected.clone(),
            learned: None,
        }
    }

    /// Takes in a reading that follows `earlier`.
    pub fn observe(&mut self, observed: &Observed, earlier: Option<&Observed>) {
        let reading = &observed.reading;
        let before = earlier.map(|earlier| self.writes.size(&earlier.reading, Estimate::Ceiling));
        let listed: FxHashSet<&Name> = reading.instances.iter().map(|instance| &instance.uid).collect();
        if earlier.is_some_and(|earlier| self.writes.staying(&earlier.reading).any(|one| !listed.contains(&one.uid))) {
            self.instance_missed_at = Some(observed.began);
        }
        self.writes.confirm(reading);
        self.writes.expire(observed.began);
        let size = self.writes.size(reading, Estimate::High);
        // A conditional write cannot act on an old read, so such a cloud needs no witness.
        if let Some(before) = before.filter(|before| size > *before && reading.version.is_none()) {
            self.writes.witness(before, size, observed.began);
        }
    }

    /// When the group should be read again because something is under way, if something is.
    pub fn next_read(&self, observed: &Observed, provision_time: SignedDuration) -> Option<Timestamp> {
        let read_at = observed.began;
        // Most failures come in the first seconds, so reads thin out as the wait grows.
        let thinning = |since: Timestamp, soonest: i64| {
            let pause = read_at.duration_since(since) / 4;
            read_at + pause.clamp(SignedDuration::from_secs(soonest), SignedDuration::from_secs(20))
        };
        let writes = self.writes.iter().filter(|entry| !entry.write.shown).map(|entry| thinning(entry.write.at, 1));
        let open = self.requests.0.iter().filter(|request| !request.failed);
        let waits = open.map(|request| thinning(request.since, if request.unfilled > 0 { 1 } else { 10 }));
        let deadlines = self.requests.0.iter().filter_map(|request| request.since.checked_add(provision_time).ok());
        let mut listed = observed.reading.instances.iter();
        let leaving = self.writes.iter().next_back().filter(|_| listed.any(|one| self.writes.removes(&one.uid)));
        writes
            .chain(leaving.map(|entry| thinning(entry.write.at, 5)))
            .chain(waits)
            .chain(deadlines.filter(|deadline| *deadline > read_at))
            .min()
    }
}
