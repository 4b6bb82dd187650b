//! When scale-up leaves no time to plan for all nodes, scale-down goes on with a slice of them at a time.

use rustc_hash::{FxHashMap, FxHashSet};

use super::PlanInputs;
use crate::{
    model::Name,
    node_group::MemberState,
    plan::{
        Inputs, ScaleDownPlan,
        pending_removals::{PendingRemovals, UnneededTimer},
    },
};

/// A slice ends at this many nodes or pods, which take a few milliseconds to plan for. A scale-up may wait that long.
const MAX_NODES: usize = 100;
const MAX_PODS: usize = 2000;

/// The managed nodes whose turn it is, and those that are on their way out and cannot wait for a turn.
pub(super) struct Slice<'a> {
    nodes: FxHashSet<&'a Name>,
    /// The first node of the next slice, unless that starts from the beginning.
    pub next: Option<Name>,
}

impl<'a> Slice<'a> {
    pub(super) fn new(state: PlanInputs<'a>, pending: &PendingRemovals, first: Option<&Name>) -> Self {
        let mut slice = Self { nodes: FxHashSet::default(), next: None };
        let (mut nodes, mut pods) = (0, 0);
        for (node, _, member) in state.inputs.managed_nodes() {
            let name = &node.name;
            let is_going = state.drains.contains_key(name)
                || pending.replacements.contains_key(name)
                || pending.due.get(name).is_some_and(|due| due.surge.is_some())
                || node.interruption.is_some();
            if is_going || member.state == MemberState::Leaving {
                slice.nodes.insert(name);
                continue;
            }
            let has_had_its_turn = first.is_some_and(|first| name < first);
            if has_had_its_turn || slice.next.is_some() {
                continue;
            }
            if nodes < MAX_NODES && pods < MAX_PODS {
                nodes += 1;
                pods += state.inputs.cluster.node_pods(name).pods.len();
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

    /// Adds what the `last` plan said of the other nodes. Its removals are left out: only a fresh look starts one.
    pub(super) fn add_other_nodes(&self, plan: &mut ScaleDownPlan, last: ScaleDownPlan, inputs: &Inputs) {
        let is_other = |node: &Name| !self.contains(node) && inputs.node_groups.member(node).is_some();
        plan.unneeded.extend(last.unneeded.into_iter().filter(|removal| is_other(&removal.node)));
        plan.kept.extend(last.kept.into_iter().filter(|(node, _)| is_other(node)));
        plan.kept.sort_by(|(left, _), (right, _)| left.cmp(right));
    }
}

/// Gives the nodes that were chosen `before` their old ranks, and puts the others behind them. A slice has not weighed
/// its nodes against the rest, so it must not reorder them.
pub(super) fn keep_ranks(timers: &mut FxHashMap<Name, UnneededTimer>, before: &FxHashMap<Name, UnneededTimer>) {
    let first_free_rank = before.values().map(|timer| timer.rank + 1).max().unwrap_or(0);
    for (node, timer) in timers {
        timer.rank = match before.get(node) {
            Some(old) => old.rank,
            None => first_free_rank + timer.rank,
        };
    }
}
