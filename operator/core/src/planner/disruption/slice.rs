//! The few nodes that a short pass judges, and how its result joins what is known of the rest.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{ScaleDown, Timer, planner::managed};
use crate::{
    model::Name,
    node_group::MemberState,
    plan::{Inputs, ScaleDownPlan},
};

/// A slice ends at this many nodes or pods, which take a few milliseconds to judge. A scale-up may wait for it.
const MOST_NODES: usize = 100;
const MOST_PODS: usize = 2000;

/// The managed nodes whose turn it is, and those that are on their way out and cannot wait for a turn.
pub(super) struct Slice<'a> {
    nodes: FxHashSet<&'a Name>,
    /// The first node of the next slice, unless that starts from the beginning.
    pub next: Option<Name>,
}

impl<'a> Slice<'a> {
    pub(super) fn new(memory: &ScaleDown, inputs: &Inputs<'a>) -> Self {
        let mut slice = Self { nodes: FxHashSet::default(), next: None };
        let (mut nodes, mut pods) = (0, 0);
        for (node, _, member) in managed(inputs) {
            let name = &node.name;
            let is_going = memory.drains.contains_key(name) || memory.replacements.contains_key(name);
            if is_going || member.state == MemberState::Leaving {
                slice.nodes.insert(name);
            } else if slice.next.is_some() || memory.next_slice.as_ref().is_some_and(|first| name < first) {
                continue;
            } else if nodes < MOST_NODES && pods < MOST_PODS {
                (nodes, pods) = (nodes + 1, pods + inputs.cluster.node_pods(name).pods.len());
                slice.nodes.insert(name);
            } else {
                slice.next = Some(name.clone());
            }
        }
        slice
    }

    pub(super) fn contains(&self, node: &Name) -> bool {
        self.nodes.contains(node)
    }

    /// Adds what the last plan said of the other nodes. Its removals are left out: only a fresh look starts one.
    pub(super) fn fill_in(&self, plan: &mut ScaleDownPlan, last: ScaleDownPlan, inputs: &Inputs) {
        let is_other = |node: &Name| !self.contains(node) && inputs.node_groups.member(node).is_some();
        plan.unneeded.extend(last.unneeded.into_iter().filter(|removal| is_other(&removal.node)));
        plan.kept.extend(last.kept.into_iter().filter(|(node, _)| is_other(node)));
        plan.kept.sort_by(|(one, _), (other, _)| one.cmp(other));
    }
}

/// Gives the nodes that were chosen before their old places, and puts the others behind them. A slice has not weighed
/// its nodes against the rest, so it must not reorder them.
pub(super) fn keep_ranks(timers: &mut FxHashMap<Name, Timer>, before: &FxHashMap<Name, Timer>) {
    let end = before.values().map(|timer| timer.rank + 1).max().unwrap_or(0);
    for (node, timer) in timers {
        timer.rank = before.get(node).map_or(end + timer.rank, |old| old.rank);
    }
}
