//! The rules for a termination, the same for a drained node, an instance that never joined, and a second attempt.

use super::{Gate, may_remove};
use crate::{
    actuator::{context::Context, intent::Target},
    cloud::GroupReading,
    eviction::bindings::Bindings,
    model::{DRAINING_TAINT, Node},
    node_group::{
        Group, MemberState,
        ledger::{Ledger, is_busy},
    },
};

impl Gate {
    /// The targets that may go, by the watch and the last read. It makes no call, and so also picks what to store.
    pub(in crate::actuator) fn screen(
        &mut self,
        mut targets: Vec<Target>,
        ledger: &Ledger,
        reading: &GroupReading,
        context: &Context,
    ) -> Vec<Target> {
        let Some(group) = context.group.filter(|_| !targets.is_empty() && may_remove(context)) else {
            return Vec::new();
        };
        let (mut healthy, bindings) = (HealthyNodes::of(group, context), Bindings::new(context.cluster));
        targets.retain(|Target { instance, removal }| {
            let is_left_alone = ledger.hold(instance, &reading.description).is_some()
                || ledger.protection.may_be_by_hand(instance, &reading.description)
                || context.nodes.ambiguity(instance, context.cluster).is_some()
                || self.verdicts.get(&instance.uid).is_some_and(|verdict| verdict.doubt.is_some());
            if is_left_alone {
                return false;
            }
            let Some(node) = context.nodes.of(instance) else { return true };
            let state = context.node_groups.member(&node.name).map(|(_, member)| member.state);
            let is_spare = match state {
                Some(MemberState::Ready) => healthy.take(node, group.bounds.min),
                // The minimum may have risen since the first attempt. A working node then waits until the group has grown.
                Some(MemberState::Leaving) if node.ready => healthy.can_do_without(node, group.bounds.min),
                _ => true,
            };
            if let (false, Some(removal)) = (is_spare, removal) {
                self.kept.push((removal.clone(), "its group has reached its minimum meanwhile".into()));
            }
            is_spare
                && node.taint(DRAINING_TAINT).is_some()
                && node.protection().is_none()
                && !is_busy(node, context.cluster)
                && bindings.check(node).is_ok()
        });
        targets
    }
}

/// The nodes that make up a group's minimum.
#[derive(Debug, Clone, Copy)]
struct HealthyNodes {
    ready: u32,
    uncordoned: u32,
}

impl HealthyNodes {
    fn of(group: &Group, context: &Context) -> Self {
        let mut healthy = Self { ready: 0, uncordoned: 0 };
        for member in group.members.iter().filter(|member| member.is_healthy()) {
            let node = member.node.as_ref().and_then(|name| context.cluster.node(name));
            healthy.ready += 1;
            healthy.uncordoned += u32::from(node.is_some_and(|node| !node.unschedulable));
        }
        healthy
    }

    /// Whether the minimum holds without a node that is not counted here. A cordoned node cannot stand in for another.
    fn can_do_without(self, node: &Node, minimum: u32) -> bool {
        minimum <= if node.unschedulable { self.ready } else { self.uncordoned }
    }

    /// Takes a counted node out, unless the minimum needs it.
    fn take(&mut self, node: &Node, minimum: u32) -> bool {
        let uncordoned = self.uncordoned.saturating_sub(u32::from(!node.unschedulable));
        let rest = Self { ready: self.ready.saturating_sub(1), uncordoned };
        let is_spare = rest.can_do_without(node, minimum);
        if is_spare {
            *self = rest;
        }
        is_spare
    }
}
