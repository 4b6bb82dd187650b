//! Decides when a registered node has stopped starting.

use super::{Ledger, LedgerInputs, is_busy};
use crate::{
    cloud::{Description, Instance},
    model::{Name, Node},
    node_group::templates::{is_awaited, lacking},
};

impl Ledger {
    /// A Ready node that runs a workload's pod works, whatever we expected of it. It is still waited for until its
    /// time is up, because other pods may be counting on the device that it lacks.
    pub(super) fn is_usable(
        &mut self,
        instance: &Instance,
        node: &Node,
        description: &Description,
        around: &LedgerInputs,
    ) -> bool {
        let uid = &instance.uid;
        if lacking(node, description, around.policy, around.config).is_none() {
            return self.proven.contains(uid) || !self.is_settling(uid, node, description, around);
        }
        // It has worked, and may have pods. So it is unready now, and must not be taken for one that never started.
        if !node.ready && self.settling.remove(uid).is_some() {
            self.requests.0.iter_mut().for_each(|request| request.instances.retain(|other| other != uid));
            self.proven.insert(uid.clone());
        }
        if node.ready && !self.working.contains(uid) && is_busy(node, around.cluster) {
            let request = self.requests.0.iter().find(|request| request.instances.contains(uid));
            let waited = around.now.duration_since(request.map_or(node.created, |request| request.since));
            if self.proven.contains(uid) || waited >= around.policy.scale_up.max_node_provision_time {
                self.working.insert(uid.clone());
            }
        }
        node.ready && self.working.contains(uid)
    }

    /// Whether a node that works is still waited for, to get the rest of what its template promised. The wait ends
    /// with its request's time at the latest, so it is never stuck for that.
    fn is_settling(&mut self, uid: &Name, node: &Node, description: &Description, around: &LedgerInputs) -> bool {
        let requests = &self.requests.0;
        let own = requests.iter().find(|request| request.instances.contains(uid));
        // An instance that no read has listed before is about to get the oldest free place.
        let request = own.or_else(|| requests.iter().find(|request| request.unfilled > 0 && !request.failed));
        // With no request, it was usable before a restart or was never waited for.
        let Some(asked) = request.map(|request| request.since.min(node.created)) else { return false };
        let first_seen = if own.is_some() { around.now } else { node.created.max(node.ready_changed).min(around.now) };
        let since = self.settling.remove(uid).unwrap_or(first_seen);
        let waited = around.now.duration_since(since);
        let is_settling = around.now.duration_since(asked) < around.policy.scale_up.max_node_provision_time
            && is_awaited(node, waited, around.template, description, around.policy, around.cluster);
        if is_settling {
            self.settling.insert(uid.clone(), since);
        }
        is_settling
    }
}
