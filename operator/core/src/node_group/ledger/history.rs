//! What each instance's Node has been so far.
//!
//! The Node alone cannot tell: one that has died looks much like one that is booting. Yet the difference matters, since
//! an instance that has had a usable Node may still run pods, and one that never started can be terminated undrained.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{inputs::LedgerInputs, requests::Requests};
use crate::{
    cloud::GroupReading,
    model::{Name, Uid},
    node_group::digest,
};

/// The history of one group's Nodes. Every set and map is keyed by the instance's uid.
#[derive(Debug, Default)]
pub(super) struct NodeHistory {
    /// Instances that have had a usable Node. If that Node fails, they are unready and not stuck.
    pub was_usable: FxHashSet<Name>,
    /// Instances whose Node counts as usable because it has run a workload's pod, although it lacks something.
    pub usable_by_workload: FxHashSet<Name>,
    /// Since when each working Node has been waited for, to get the rest of its labels and resources.
    pub settling_since: FxHashMap<Name, Timestamp>,
    /// When each instance was found to have lost a Node that had worked.
    pub node_deleted_at: FxHashMap<Name, Timestamp>,
    /// The name of each instance's Node. Pods go on naming it after the Node is deleted.
    pub node_names: FxHashMap<Name, Name>,
    /// The Nodes of the instances that were seen leaving.
    pub leaving_nodes: BTreeMap<Name, NodeRef>,
    /// The [`Self::digests`] of the last process, until a reading tells which instances they stand for.
    restored_digests: Vec<u32>,
}

/// Identifies a Node.
#[derive(Debug)]
pub(super) struct NodeRef {
    pub name: Name,
    pub uid: Uid,
}

impl NodeHistory {
    pub fn restore(digests: Vec<u32>) -> Self {
        Self { restored_digests: digests, ..Self::default() }
    }

    /// The sorted digests of the instances that have had a usable Node, for the next process.
    pub fn digests(&self) -> Vec<u32> {
        let uids = self.was_usable.iter().chain(self.node_deleted_at.keys());
        let mut digests: Vec<u32> = uids.map(|uid| digest(uid)).collect();
        digests.extend(&self.restored_digests);
        digests.sort_unstable();
        digests.dedup();
        digests
    }

    /// Finds the instances that the last process's digests stand for.
    pub fn resolve_restored_digests(&mut self, reading: &GroupReading, requests: &Requests) {
        let mut digests = std::mem::take(&mut self.restored_digests);
        if digests.is_empty() {
            return;
        }
        digests.sort_unstable();
        for uid in reading.instances.iter().map(|instance| &instance.uid) {
            if digests.binary_search(&digest(uid)).is_err() {
                continue;
            }
            // Such an instance is in a request only if its Node was deleted, and the request then dates the deletion.
            if let Some(request) = requests.of(uid) {
                self.node_deleted_at.insert(uid.clone(), request.since);
            } else {
                self.was_usable.insert(uid.clone());
            }
        }
    }

    /// Whether a workload's pod may still run on an instance that has no Node. Deleting a Node stops no container.
    pub fn may_run_pods(&self, uid: &Name, inputs: &LedgerInputs) -> bool {
        let LedgerInputs { cluster, now, .. } = *inputs;
        match self.node_names.get(uid) {
            Some(name) => cluster.node_pods(name).pods.iter().any(|pod| pod.may_be_at_work(now)),
            // A restart has lost the Node's name, so any Node that is missing could have been this instance's.
            None => self.node_deleted_at.contains_key(uid) && cluster.orphans().any(|pod| pod.may_be_at_work(now)),
        }
    }
}
