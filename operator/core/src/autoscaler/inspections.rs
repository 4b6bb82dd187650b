//! Inspects the groups that something is about to be removed from, and holds the members that are in doubt.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{Autoscaler, discovery::Discovery, dispatch::Errand};
use crate::{
    actuator::{calls::CloudCall, gate::Interest},
    cloud::{CloudError, GroupId, Inspection},
    cluster::Cluster,
    model::Name,
    node_group::{Hold, NodeGroups},
    settings::Mode,
};

impl Autoscaler {
    /// Makes the inspections that are due.
    pub(super) fn inspect(&mut self, now: Timestamp) {
        let (node_groups, down) = (&self.report.node_groups, &self.report.plan.down);
        let nodes = down.removals.iter().map(|removal| &removal.node).chain(&down.draining);
        let shrinking: BTreeSet<&GroupId> = nodes.filter_map(|node| Some(&node_groups.member(node)?.0.id)).collect();
        for (id, account) in &mut self.accounts {
            let Some(observed) = account.observed.as_ref().filter(|_| node_groups.group(id).is_some()) else {
                continue;
            };
            let interest = if account.awaits_inspection || shrinking.contains(id) && self.config.mode == Mode::Active {
                Interest::Urgent
            } else if shrinking.contains(id) || account.ledger.upgrade.is_some() {
                Interest::Routine
            } else {
                Interest::None
            };
            let inspector = &mut account.executor.gate.inspector;
            let Some(due) = inspector.due(interest, &observed.reading, now) else { continue };
            let due = due.max(self.scopes.get(&id.scope).and_then(Discovery::throttled_until).unwrap_or(due));
            if due > now {
                self.pace.look_by(due);
                continue;
            }
            let instances = inspector.call();
            let call = CloudCall::Inspect { group: id.clone(), instances: instances.clone() };
            self.calls.make(call, Errand::Inspect(id.clone(), instances), now);
        }
    }

    pub(super) fn inspected(&mut self, id: &GroupId, instances: Vec<Name>, inspection: &Inspection, began: Timestamp) {
        if let Some(account) = self.accounts.get_mut(id) {
            account.executor.gate.inspector.succeeded(instances, inspection, began);
            account.ledger.upgrade = inspection.upgrade.as_deref().map(Name::from);
        }
    }

    pub(super) fn inspection_failed(&mut self, id: &GroupId, error: CloudError, now: Timestamp) {
        if let Some(account) = self.accounts.get_mut(id) {
            account.executor.gate.inspector.failed(error, now, &mut self.rng);
        }
    }

    /// Holds each member that has no ready Node while some other Node could be running on it.
    pub(super) fn hold_doubtful_members(&mut self, node_groups: &mut NodeGroups, cluster: &Cluster, now: Timestamp) {
        for at in 0..node_groups.groups.len() {
            let group = &node_groups.groups[at];
            let Some(account) = self.accounts.get_mut(&group.id) else { continue };
            let Some(observed) = &account.observed else { continue };
            let gate = &mut account.executor.gate;
            for (place, why) in gate.doubts(group, &account.ledger, &observed.reading, node_groups, cluster, now) {
                node_groups.groups[at].members[place].hold = Some(Hold::Doubt(why));
            }
        }
    }
}
