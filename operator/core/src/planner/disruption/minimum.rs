//! Counts the nodes that each group would keep, so that no removal takes it below its minimum.
//!
//! A cordoned node takes no pods, so it cannot stand in for one that does. But it is still a node of its group, and
//! scale-up would buy another if the group had too few in all.

use super::candidate::Candidate;
use crate::{
    model::Node,
    node_group::{Group, GroupIx, MemberState},
    plan::{Inputs, UnremovableReason, drains::DrainsInProgress},
};

/// A group's ready nodes that are neither being drained nor chosen to go.
#[derive(Clone, Copy)]
struct ReadyCount {
    all: i64,
    uncordoned: i64,
}

impl ReadyCount {
    fn of(group: &Group, inputs: &Inputs) -> Self {
        let (mut ready, mut cordoned) = (0, 0);
        for member in group.members.iter().filter(|member| member.is_healthy()) {
            ready += 1;
            let node = member.node.as_ref().and_then(|name| inputs.cluster.node(name));
            cordoned += i64::from(node.is_some_and(|node| node.unschedulable));
        }
        // A group whose target is below its ready nodes is about to lose the difference, and may lose any of them.
        let all = i64::from(group.target.min(ready));
        Self { all, uncordoned: all - cordoned }
    }
}

/// The ready nodes that each group would keep.
pub(super) struct ReadyCounts(Vec<ReadyCount>);

impl ReadyCounts {
    pub(super) fn new(inputs: &Inputs, drains: &DrainsInProgress) -> Self {
        let mut remaining = Self(inputs.node_groups.groups.iter().map(|group| ReadyCount::of(group, inputs)).collect());
        for name in drains.keys() {
            if let Some(node) = inputs.cluster.node(name)
                && let Some((group, member)) = inputs.node_groups.member(name)
                && member.state == MemberState::Ready
                && let Some(group_ix) = inputs.node_groups.position(&group.id)
            {
                remaining.remove(group_ix, node);
            }
        }
        remaining
    }

    /// Each group's count, cordoned nodes included.
    pub(super) fn totals(&self) -> Vec<i64> {
        self.0.iter().map(|remaining| remaining.all).collect()
    }

    /// Counts a ready node as going.
    pub(super) fn remove(&mut self, group: GroupIx, node: &Node) {
        self.0[group].all -= 1;
        self.0[group].uncordoned -= i64::from(!node.unschedulable);
    }

    /// Counts it as staying again.
    pub(super) fn put_back(&mut self, group: GroupIx, node: &Node) {
        self.0[group].all += 1;
        self.0[group].uncordoned += i64::from(!node.unschedulable);
    }

    /// Whether their groups can spare all of these ready nodes together. The counts are left as they were.
    pub(super) fn can_spare(&mut self, candidates: &[Candidate]) -> bool {
        let mut can_spare = true;
        for candidate in candidates {
            can_spare &= self.check(candidate).is_ok();
            self.remove(candidate.group_ix, candidate.node);
        }
        for candidate in candidates {
            self.put_back(candidate.group_ix, candidate.node);
        }
        can_spare
    }

    /// Checks that a group can spare this node. Only ready nodes count towards a minimum, so only they are kept for it.
    pub(super) fn check(&self, candidate: &Candidate) -> Result<(), UnremovableReason> {
        if candidate.state != MemberState::Ready {
            return Ok(());
        }
        let remaining = self.0[candidate.group_ix];
        let (group, reason) = (candidate.group, candidate.rules.reason);
        let mut minimum = group.minimum_for(reason);
        if !reason.is_lifecycle() {
            minimum = minimum.max(group.policy.keep_at_least);
        } else if minimum == 0 {
            return Ok(());
        }
        let is_needed_in_total = remaining.all <= i64::from(minimum);
        // A minimum of zero needs no node, even in a group that is about to lose more than its uncordoned ones.
        let is_needed_for_pods =
            minimum > 0 && !candidate.node.unschedulable && remaining.uncordoned <= i64::from(minimum);
        if is_needed_in_total || is_needed_for_pods { Err(UnremovableReason::AtMinimum(minimum)) } else { Ok(()) }
    }
}
