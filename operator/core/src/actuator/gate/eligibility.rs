//! Which instances may be terminated, as far as the watch and the last read of the group can tell.
//!
//! The rules are the same for a drained node, an instance that never joined, and a termination that is sent again.

use super::{Gate, may_remove};
use crate::{
    actuator::{
        context::WriteContext,
        intent::{NotTerminated, RemovalTarget},
    },
    cloud::Instance,
    cluster::Cluster,
    eviction::bindings::Bindings,
    model::{DRAINING_TAINT, Node},
    node_group::{
        Group, MemberState,
        ledger::{Ledger, is_busy},
    },
};

impl Gate {
    /// The targets that may be terminated together. This needs no call, so the writer also uses it to choose a write.
    pub(in crate::actuator) fn eligible(
        &mut self,
        mut targets: Vec<RemovalTarget>,
        ledger: &Ledger,
        context: &WriteContext,
    ) -> Vec<RemovalTarget> {
        let Some(group) = context.group else { return Vec::new() };
        if targets.is_empty() || !may_remove(context) {
            return Vec::new();
        }
        let mut healthy = HealthyNodes::count(group, context.cluster);
        let bindings = Bindings::new(context.cluster);
        targets.retain(|RemovalTarget { instance, removal }| {
            let node = context.node_index.of(instance);
            if self.must_leave_alone(instance, ledger, context)
                || context.node_groups.may_be_in_troubled_zone(group, instance, node)
            {
                return false;
            }
            let Some(node) = node else { return true };
            let minimum = removal.as_ref().map_or(group.bounds.min, |removal| group.minimum_for(removal.reason));
            let keeps_minimum = match context.node_groups.member(&node.name).map(|(_, member)| member.state) {
                Some(MemberState::Ready) => healthy.try_remove(node, minimum),
                // This is a resend, and the minimum may have risen since the first attempt. A node that works then
                // stays until the group has grown.
                Some(MemberState::Leaving) if node.ready => healthy.can_do_without(node, minimum),
                _ => true,
            };
            if !keeps_minimum && let Some(removal) = removal {
                let why = "its group has reached its minimum meanwhile".to_owned();
                self.not_terminated.push(NotTerminated { node: removal.node.clone(), why });
            }
            let is_due = removal.as_ref().is_some_and(|removal| removal.reason.is_lifecycle());
            keeps_minimum
                && node.taint(DRAINING_TAINT).is_some()
                && node.protection().is_none()
                && !is_busy(node, context.cluster)
                && bindings.check(node).is_ok()
                && !(is_due && bindings.may_still_reach(node, context.now))
        });
        targets
    }

    /// Whether someone else has a hold on the instance, or it is unclear which Node runs on it.
    fn must_leave_alone(&self, instance: &Instance, ledger: &Ledger, context: &WriteContext) -> bool {
        let description = &context.reading().description;
        ledger.hold(instance, description).is_some()
            || ledger.protection.may_be_by_hand(instance, description)
            || context.node_index.ambiguity(instance, context.cluster).is_some()
            || self.doubts.is_in_doubt(&instance.uid)
    }
}

/// The nodes that count towards a group's minimum.
#[derive(Debug, Clone, Copy)]
struct HealthyNodes {
    ready: u32,
    /// Those of the ready nodes that are not cordoned.
    schedulable: u32,
}

impl HealthyNodes {
    fn count(group: &Group, cluster: &Cluster) -> Self {
        let mut healthy = Self { ready: 0, schedulable: 0 };
        for member in group.members.iter().filter(|member| member.is_healthy()) {
            healthy.ready += 1;
            let node = member.node.as_ref().and_then(|name| cluster.node(name));
            if node.is_some_and(|node| !node.unschedulable) {
                healthy.schedulable += 1;
            }
        }
        healthy
    }

    /// Whether these nodes meet the minimum without `node`, which is not among them. A cordoned node cannot stand in
    /// for one that takes pods.
    fn can_do_without(self, node: &Node, minimum: u32) -> bool {
        let remaining = if node.unschedulable { self.ready } else { self.schedulable };
        remaining >= minimum
    }

    /// Takes `node` out of the count and returns `true`, unless the minimum needs it.
    fn try_remove(&mut self, node: &Node, minimum: u32) -> bool {
        let mut others = *self;
        others.ready = others.ready.saturating_sub(1);
        if !node.unschedulable {
            others.schedulable = others.schedulable.saturating_sub(1);
        }
        let is_spare = others.can_do_without(node, minimum);
        if is_spare {
            *self = others;
        }
        is_spare
    }
}
