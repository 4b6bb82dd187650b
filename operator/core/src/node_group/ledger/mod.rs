//! What we know of one group: the last reading, plus our own writes and requests that reads may not show yet.
//!
//! Sizes, "leaving" marks and the clocks of starting nodes come from here and nowhere else, on every cloud.

mod backoff;
mod instance_states;
mod launch_failures;
mod node_index;
mod protection;
mod requests;
mod returns;
mod risks;
mod usable;
mod worked;
mod writes;

use std::collections::BTreeMap;

pub(crate) use backoff::ScaleUpFailure;
pub(crate) use instance_states::LedgerInputs;
pub(crate) use instance_states::was_never_ready;
use jiff::{SignedDuration, Timestamp};
use launch_failures::LaunchFailures;
pub(crate) use node_index::{NodeIndex, is_busy};
use protection::Protection;
use requests::Requests;
use returns::Returns;
use risks::Risks;
pub(crate) use risks::SURPLUS_WATCH;
use rustc_hash::{FxHashMap, FxHashSet};
pub(crate) use writes::{SizeEstimate, TrackedWrite, counts_towards_size};
use writes::{Writes, is_counted};

use crate::{
    cloud::{CallId, Description, GroupReading, Instance},
    model::{Name, Uid},
    node_group::{Backoff, memory::GroupMemory},
};

/// How far behind the truth a read is taken to be at most.
const READ_LAG: SignedDuration = SignedDuration::from_mins(3);
/// How long an instance that reads no longer list, and never showed as leaving, is taken to be there after all.
const MISSED_FOR: SignedDuration = SignedDuration::from_mins(5);

/// A reading, and when the call for it was made and answered.
#[derive(Debug, Clone)]
pub(crate) struct Observation {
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
    pub protection: Protection,
    pub risks: Risks,
    /// The ids that a read lacked although the one before had them, and when. It may have been the older of the two.
    pub missed: BTreeMap<Name, Timestamp>,
    /// The upgrade that the cloud was carrying out when it was last asked.
    pub upgrade: Option<Name>,
    /// A failure that a reply has reported and the next census will pass on.
    pub failure: Option<ScaleUpFailure>,
    backoff: Option<Backoff>,
    /// Instances that have had a usable Node, and so are unready rather than stuck if it fails.
    proven: FxHashSet<Name>,
    /// The digests of those that the last process knew to have had one, until the first census.
    worked_before: Vec<u32>,
    /// The name of each instance's Node, which pods go on naming after the Node is deleted.
    node_names: FxHashMap<Name, Name>,
    /// Instances whose Node has run a workload's pod although it lacks something that we expected of it.
    working: FxHashSet<Name>,
    /// Instances whose Node works and is waited for to get the rest of what was promised, and since when.
    settling: FxHashMap<Name, Timestamp>,
    /// For the uid of each instance that we saw appear, a time at which it did not exist yet.
    absent_at: FxHashMap<Name, Timestamp>,
    /// Unfilled places that an instance has given back. Its replacement inherits the clock, however late it comes.
    vacated: u32,
    /// Stuck instances that have caused their backoff.
    condemned: FxHashSet<Name>,
    /// The Nodes of instances that were seen leaving.
    departed: BTreeMap<Name, (Name, Uid)>,
    /// When each instance was found to have lost the Node that it had worked as.
    node_deleted: FxHashMap<Name, Timestamp>,
    launch_failures: LaunchFailures,
    returns: Returns,
}

impl Ledger {
    pub fn restore(memory: GroupMemory) -> Self {
        let mut absent_at = FxHashMap::default();
        for request in &memory.requests {
            if let Some(at) = request.absent_at {
                absent_at.extend(request.instances.iter().map(|uid| (uid.clone(), at)));
            }
        }
        Self {
            absent_at,
            worked_before: memory.worked.clone(),
            protection: Protection::restore(&memory),
            risks: Risks::restore(&memory),
            upgrade: memory.upgrade,
            writes: Writes::restore(memory.writes),
            requests: Requests(memory.requests),
            had_node: memory.had_node,
            last_increase: memory.last_increase,
            launch_failures: LaunchFailures::restore(memory.backoff.as_ref().map(|backoff| backoff.since)),
            backoff: memory.backoff,
            ..Self::default()
        }
    }

    /// What a restart must not forget of this.
    pub fn memory(&self) -> GroupMemory {
        let mut memory = GroupMemory {
            had_node: self.had_node,
            worked: self.worked(),
            last_increase: self.last_increase,
            backoff: self.backoff.clone(),
            requests: self.requests.0.clone(),
            writes: self.writes.iter().map(|entry| entry.write.clone()).collect(),
            upgrade: self.upgrade.clone(),
            ..GroupMemory::default()
        };
        for request in &mut memory.requests {
            // `None` is the least, so one instance that we did not see appear leaves the request without a time.
            request.absent_at = request.instances.iter().map(|uid| self.absent_at.get(uid).copied()).min().flatten();
        }
        self.protection.remember(&mut memory);
        self.risks.remember(&mut memory);
        memory
    }

    /// Takes in a reading that follows `earlier`.
    pub fn observe(&mut self, observed: &Observation, earlier: Option<&Observation>) {
        let reading = &observed.reading;
        let before = earlier.map(|earlier| self.writes.size(&earlier.reading, SizeEstimate::Ceiling));
        if let Some(earlier) = earlier {
            self.compare_instances(observed, earlier);
        }
        self.missed.retain(|_, since| observed.began < *since + MISSED_FOR);
        self.protection.observe(reading, observed.began);
        // The last process may have asked for it just before it ended.
        if earlier.is_none() && self.protection.is_missing(reading) {
            self.risks.protection_unanswered(observed.began);
        }
        self.risks.observe(reading, self.has_surplus(reading), self.writes.is_resizing(), observed.began);
        self.writes.confirm(reading);
        self.writes.expire(observed.began);
        let size = self.writes.size(reading, SizeEstimate::High);
        // A conditional write cannot act on an old read, so such a cloud needs no witness.
        if let Some(before) = before.filter(|before| size > *before && reading.version.is_none()) {
            self.writes.witness(before, size, observed.began);
        }
    }

    /// Notes which instances have vanished since the earlier reading, and which have appeared.
    fn compare_instances(&mut self, observed: &Observation, earlier: &Observation) {
        let ids = |observed: &'_ Observation| -> FxHashSet<Name> {
            observed.reading.instances.iter().map(|instance| instance.id.clone()).collect()
        };
        let (listed, listed_before) = (ids(observed), ids(earlier));
        for instance in self.writes.staying(&earlier.reading).filter(|instance| !listed.contains(&instance.id)) {
            self.missed.insert(instance.id.clone(), observed.began);
        }
        let uids: FxHashSet<&Name> = observed.reading.instances.iter().map(|instance| &instance.uid).collect();
        self.absent_at.retain(|uid, _| uids.contains(uid));
        for instance in observed.reading.instances.iter().filter(|instance| !listed_before.contains(&instance.id)) {
            self.absent_at.insert(instance.uid.clone(), earlier.began - READ_LAG);
            if !self.missed.contains_key(&instance.id) {
                self.returns.arrived(instance);
            }
        }
    }

    /// A time before which an instance did not run. One that we did not ask for may have been attached while running.
    pub fn launched_after(&self, instance: &Instance, description: &Description) -> Option<Timestamp> {
        let is_ours = self.requests.0.iter().any(|request| request.ours && request.instances.contains(&instance.uid));
        self.absent_at.get(&instance.uid).copied().filter(|_| is_ours && !description.reuses_instances)
    }

    /// How many machines were asked for and are not known to be Nodes, for a group of which no census can be taken.
    pub fn outstanding(&self, reading: Option<&GroupReading>, nodes: &NodeIndex) -> u32 {
        let requests = &self.requests.0;
        let launched = requests.iter().flat_map(|request| &request.instances).filter(|uid| !nodes.has(uid)).count();
        let machines = self.requests.unfilled(|_| true).saturating_add(launched as u32);
        // Only a reading tells which Node an instance has where its uid is not in the `providerID`.
        let Some(reading) = reading else { return machines };
        let most = self.writes.greatest_size(reading).max(self.writes.staying(reading).count() as u32);
        let joined = self.writes.staying(reading).filter(|instance| nodes.of(instance).is_some()).count();
        machines.min(most.saturating_sub(joined as u32))
    }

    /// Whether the reading has more instances than its size, besides those that we are removing.
    pub fn has_surplus(&self, reading: &GroupReading) -> bool {
        self.writes.staying(reading).count() > reading.size as usize
    }

    /// The ids of the instances that the cloud might pick as victims and that can be protected from that.
    pub fn exposed(&self, reading: &GroupReading, nodes: &NodeIndex, now: Timestamp) -> Vec<Name> {
        let mut exposed = Vec::new();
        // One that has a Node has probably been put in service since the read.
        let may_take_it = |instance: &&Instance| !instance.refuses_protection || nodes.of(instance).is_some();
        for instance in reading.instances.iter().filter(|instance| is_counted(instance)).filter(may_take_it) {
            // A termination that the cloud has not confirmed may never have been sent.
            let is_gone = self.writes.removes(&instance.uid) && !self.writes.may_keep(&instance.uid);
            if !is_gone && self.protection.is_exposed(&instance.id, instance.protected, now) {
                exposed.push(instance.id.clone());
            }
        }
        for id in self.missed.keys().filter(|id| reading.instances.iter().all(|listed| listed.id != **id)) {
            if !reading.description.protects_new_instances && self.protection.is_exposed(id, false, now) {
                exposed.push(id.clone());
            }
        }
        exposed
    }

    /// When the group should be read again because something is under way, if something is.
    pub fn next_read(&self, observed: &Observation, provision_time: SignedDuration) -> Option<Timestamp> {
        let read_at = observed.began;
        // Most failures come in the first seconds, so reads thin out as the wait grows.
        let thinning = |since: Timestamp, soonest: i64| {
            let pause = read_at.duration_since(since) / 4;
            read_at + pause.clamp(SignedDuration::from_secs(soonest), SignedDuration::from_secs(20))
        };
        // The end of an operation brings a read of its own.
        let unshown = self.writes.iter().filter(|entry| !entry.write.shown && !entry.open);
        let writes = unshown.map(|entry| thinning(entry.write.at, 1));
        let open = self.requests.0.iter().filter(|request| !request.failed);
        let waits = open.map(|request| thinning(request.since, if request.unfilled > 0 { 1 } else { 10 }));
        let deadlines = self.requests.0.iter().filter_map(|request| request.since.checked_add(provision_time).ok());
        let deadlines = deadlines.chain(self.launch_failures.wait_until).chain(self.node_deleted.values().copied());
        let mut listed = observed.reading.instances.iter();
        let leaving = self.writes.iter().next_back().filter(|_| listed.any(|one| self.writes.removes(&one.uid)));
        writes
            .chain(leaving.map(|entry| thinning(entry.write.at, 5)))
            .chain(waits)
            .chain(deadlines.filter(|deadline| *deadline > read_at))
            .min()
    }
}
