//! Instances that have had a usable Node. Whatever becomes of that Node, they are not starting, and may run pods.

use super::{Ledger, LedgerInputs};
use crate::{
    cloud::GroupReading,
    model::{Name, Pod},
    node_group::digest::digest,
};

impl Ledger {
    /// Their digests, for the next process. A Node cannot tell it: one that has died looks much like one that boots.
    pub(super) fn worked(&self) -> Vec<u32> {
        let known = self.proven.iter().chain(self.node_deleted.keys()).map(|uid| digest(uid));
        let mut digests: Vec<u32> = known.chain(self.worked_before.iter().copied()).collect();
        digests.sort_unstable();
        digests.dedup();
        digests
    }

    /// Takes over what the last process knew of them.
    pub(super) fn recall_worked(&mut self, reading: &GroupReading) {
        let mut digests = std::mem::take(&mut self.worked_before);
        if digests.is_empty() {
            return;
        }
        digests.sort_unstable();
        for uid in reading.instances.iter().map(|instance| &instance.uid) {
            if digests.binary_search(&digest(uid)).is_err() {
                continue;
            }
            // It is in a request only if its Node had been deleted already, and then that clock runs on.
            if let Some(request) = self.requests.0.iter().find(|request| request.instances.contains(uid)) {
                self.node_deleted.insert(uid.clone(), request.since);
            } else {
                self.proven.insert(uid.clone());
            }
        }
    }

    /// Whether a workload's pod may still run on an instance that has no Node. Deleting a Node stops no container.
    pub(super) fn may_run_pods(&self, uid: &Name, around: &LedgerInputs) -> bool {
        let is_at_work = |pod: &Pod| pod.may_be_at_work(around.now);
        match self.node_names.get(uid) {
            Some(name) => around.cluster.node_pods(name).pods.iter().any(|pod| is_at_work(pod)),
            // A restart has lost the name, so any Node that is missing could have been its own.
            None => self.node_deleted.contains_key(uid) && around.cluster.orphans().any(is_at_work),
        }
    }
}
