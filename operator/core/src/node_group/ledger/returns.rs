//! Instances that come back after a removal, as from a warm pool, with the same id and perhaps their old Node.
//!
//! A read that lists such an instance looks just like one from before its removal. So the removal stands until the
//! cloud or the Node shows that the instance has been started again.

use jiff::Timestamp;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Ledger, NodeIndex, Observation, is_counted};
use crate::{
    cloud::Instance,
    model::{DRAINING_TAINT, Name, Node},
    node_group::memory::Change,
};

/// What is known of one group's instances that may have come back, by uid.
#[derive(Debug, Default)]
pub(super) struct Returns {
    /// When a read first did not list an instance that we have removed.
    gone_at: FxHashMap<Name, Timestamp>,
    /// Those that have just appeared, or that still have the taint of their last drain.
    arrivals: FxHashSet<Name>,
}

impl Returns {
    pub fn arrived(&mut self, instance: &Instance) {
        self.arrivals.insert(instance.uid.clone());
    }

    /// Whether an instance has only just joined the group, however old its Node is.
    pub fn is_arriving(&self, instance: &Instance) -> bool {
        self.arrivals.contains(&instance.uid)
    }

    /// Whether its Node takes no pods until the taint of its last drain is lifted.
    pub fn is_still_tainted(&self, instance: &Instance, node: &Node) -> bool {
        self.is_arriving(instance) && node.taint(DRAINING_TAINT).is_some()
    }

    /// Notes that an instance has got its place in a request.
    pub fn placed(&mut self, instance: &Instance, node: Option<&Node>) {
        if node.is_none_or(|node| !self.is_still_tainted(instance, node)) {
            self.arrivals.remove(&instance.uid);
        }
    }
}

impl Ledger {
    /// Forgets the removal of each instance that has come back.
    pub(super) fn take_back_returned(&mut self, observed: &Observation, nodes: &NodeIndex) {
        let instances = &observed.reading.instances;
        self.returns.arrivals.retain(|uid| instances.iter().any(|instance| instance.uid == *uid));
        self.returns.gone_at.retain(|uid, _| self.writes.removes(uid));
        // A termination that got no answer could still land, and must then find the Node tainted.
        let is_settled = self.risks.in_doubt_until().is_none();
        let mut over = Vec::new();
        for write in self.writes.iter().map(|entry| &entry.write) {
            let Change::Remove { instance: uid, .. } = &write.change else { continue };
            let Some(instance) = instances.iter().find(|instance| instance.uid == *uid) else {
                self.returns.gone_at.entry(uid.clone()).or_insert(observed.ended);
                continue;
            };
            let ready_since = nodes.of(instance).filter(|node| node.ready).map(|it| it.ready_changed.max(it.created));
            let has_restarted = self.returns.gone_at.get(uid).is_some_and(|gone_at| ready_since > Some(*gone_at));
            let is_back = is_counted(instance) && (instance.relaunched_at > Some(write.at) || has_restarted);
            if is_back && write.done && is_settled {
                self.returns.arrived(instance);
                over.push(write.change.clone());
            }
        }
        for change in over {
            self.writes.forget(&change);
        }
    }
}
