//! Counts the nodes that each group would keep, so that no removal takes it below its minimum.
//!
//! A cordoned node takes no pods, so it cannot stand in for one that does. But it is still a node of its group, and
//! scale-up would buy another if the group had too few in all.

use crate::{
    model::{Name, Node},
    node_group::{Group, GroupIx, MemberState},
    plan::{Inputs, UnremovableReason},
    planner::disruption::order::Candidate,
};

/// A group's ready nodes that are neither being drained nor chosen.
#[derive(Clone, Copy)]
struct Size {
    all: i64,
    uncordoned: i64,
}

/// The size of each group, by its place in the fleet.
pub(super) struct Sizes(Vec<Size>);

impl Sizes {
    pub(super) fn new<'n>(inputs: &Inputs, draining: impl Iterator<Item = &'n Name>) -> Self {
        let size = |group: &Group| {
            let ready = group.members.iter().filter(|member| member.is_healthy());
            let nodes = ready.clone().filter_map(|member| inputs.cluster.node(member.node.as_ref()?));
            let cordoned = nodes.filter(|node| node.unschedulable).count() as i64;
            // A group whose target is below its ready nodes is about to lose the difference, and may lose any of them.
            let all = i64::from(group.target.min(ready.count() as u32));
            Size { all, uncordoned: all - cordoned }
        };
        let mut sizes = Self(inputs.node_groups.groups.iter().map(size).collect());
        for node in draining.filter_map(|name| inputs.cluster.node(name)) {
            if let Some((group, member)) = inputs.node_groups.member(&node.name)
                && let (MemberState::Ready, Some(position)) = (member.state, inputs.node_groups.position(&group.id))
            {
                sizes.remove(position, node);
            }
        }
        sizes
    }

    /// Each group's ready nodes, cordoned or not.
    pub(super) fn totals(&self) -> Vec<i64> {
        self.0.iter().map(|size| size.all).collect()
    }

    /// Counts a ready node as going.
    pub(super) fn remove(&mut self, position: GroupIx, node: &Node) {
        self.0[position].all -= 1;
        self.0[position].uncordoned -= i64::from(!node.unschedulable);
    }

    /// Counts it as staying again.
    pub(super) fn put_back(&mut self, position: GroupIx, node: &Node) {
        self.0[position].all += 1;
        self.0[position].uncordoned += i64::from(!node.unschedulable);
    }

    /// Why a node that still counts cannot go. Only ready nodes count, so only they are kept for the minimum.
    pub(super) fn objection(&self, candidate: &Candidate) -> Option<UnremovableReason> {
        let (size, group) = (self.0[candidate.position], candidate.group);
        let minimum = group.bounds.min.max(group.policy.keep_at_least);
        let peers = if candidate.node.unschedulable { size.all } else { size.uncordoned };
        // A minimum of zero needs no node, even in a group that is about to lose more than its uncordoned ones.
        let is_needed = size.all <= minimum.into() || (minimum > 0 && peers <= minimum.into());
        (candidate.state == MemberState::Ready && is_needed).then_some(UnremovableReason::AtMinimum(minimum))
    }
}
