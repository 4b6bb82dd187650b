//! Stops repairs when many nodes are unhealthy at once. The cause is then most likely one that new nodes would share.

use rustc_hash::FxHashMap;

use crate::{
    cloud::GroupId,
    model::{Name, Node, NodeCondition},
    node_group::{Group, Hold, MemberState},
    plan::{Inputs, UnremovableReason},
};

/// The share of nodes, rounded up, that may be unhealthy while repairs go on.
const MAX_UNHEALTHY_PERCENT: u32 = 20;

/// Counts the unhealthy nodes of each group that repairs, and of all those groups together.
#[derive(Debug, Default)]
pub(crate) struct RepairBreaker<'a> {
    cluster: NodeCount,
    groups: FxHashMap<&'a GroupId, NodeCount>,
}

#[derive(Debug, Clone, Copy, Default)]
struct NodeCount {
    nodes: u32,
    unhealthy: u32,
}

impl<'a> RepairBreaker<'a> {
    /// A fault counts from its first moment, so that the first node is not repaired while the others still have time.
    pub(crate) fn new(inputs: &Inputs<'a>) -> Self {
        let mut breaker = Self::default();
        let mut other_nodes = FxHashMap::<&Name, Vec<&Node>>::default();
        for node in inputs.cluster.nodes().filter(|node| inputs.node_groups.member(&node.name).is_none()) {
            other_nodes.entry(&node.provider_id).or_default().push(node);
        }
        for (node, group, member) in inputs.managed_nodes() {
            let is_in_service = matches!(member.state, MemberState::Ready | MemberState::Unready);
            if group.policy.lifecycle.repair.is_empty() || !is_in_service || member.hold == Some(Hold::Stopped) {
                continue;
            }
            // Their fault has a known cause, which says nothing of the nodes in other zones.
            if inputs.node_groups.trouble_at(node).is_some() {
                continue;
            }
            let mut is_unhealthy = fault_of(node, group).is_some();
            // When two Nodes claim one instance, either may be the one that tells of its health.
            if matches!(member.hold, Some(Hold::Doubt(_)))
                && !node.provider_id.is_empty()
                && let Some(twins) = other_nodes.get(&node.provider_id)
            {
                is_unhealthy |= twins.iter().any(|twin| fault_of(twin, group).is_some());
            }
            for count in [&mut breaker.cluster, breaker.groups.entry(&group.id).or_default()] {
                count.nodes += 1;
                count.unhealthy += u32::from(is_unhealthy);
            }
        }
        breaker
    }

    /// Checks that a node of this group may be repaired.
    pub(crate) fn check(&self, group: &GroupId) -> Result<(), UnremovableReason> {
        self.groups.get(group).copied().unwrap_or_default().check(Some(group))?;
        self.cluster.check(None)
    }
}

impl NodeCount {
    fn check(self, group: Option<&GroupId>) -> Result<(), UnremovableReason> {
        let Self { nodes, unhealthy } = self;
        if unhealthy > (nodes * MAX_UNHEALTHY_PERCENT).div_ceil(100) {
            return Err(UnremovableReason::TooManyUnhealthy { unhealthy, nodes, group: group.cloned() });
        }
        Ok(())
    }
}

/// One of the node's conditions that its policy lists for repair, however new it is.
pub(super) fn fault_of<'n>(node: &'n Node, group: &Group) -> Option<&'n NodeCondition> {
    let rules = &group.policy.lifecycle.repair;
    node.conditions.iter().find(|condition| rules.iter().any(|rule| rule.matches(condition)))
}
