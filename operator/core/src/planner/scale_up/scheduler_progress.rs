//! Whether the scheduler has finished filling the nodes that have just joined.
//!
//! A quiet scheduler proves nothing: it backs off from a refused pod for up to ten seconds, and a new node does not
//! always cut that short. So we go by the room that is left on the new nodes.

use jiff::{SignedDuration, Timestamp};
use rustc_hash::FxHashSet;

use super::backlog::candidates;
use crate::{
    model::{Node, Placement},
    node_group::{Group, MemberState},
    plan::Inputs,
    planner::price::worth,
    scheduler::Simulation,
};

/// For how long a node counts as new after it has joined.
const NEW_FOR: SignedDuration = SignedDuration::from_secs(30);
/// The share of the new nodes that may still be open to refused pods. Which pods take so little room hardly matters.
const NEGLIGIBLE_SHARE: f64 = 0.02;
/// The most classes to rule out, and the most tries in all, so that a flood of pods that fit nowhere costs little.
const MAX_CLASSES: usize = 1000;
const MAX_TRIES: usize = 200_000;

/// How far the scheduler has come with the new nodes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum SchedulerProgress {
    /// They have room for pods that it has refused.
    Unfinished,
    /// They have next to no such room, and all that were asked for with them have joined. It is clear which pods are
    /// left over.
    Finished,
    /// There are no new nodes, more are about to join, or there is too much to try.
    Unknown,
}

impl SchedulerProgress {
    pub(super) fn of(inputs: &Inputs) -> Self {
        let new_nodes: Vec<_> = inputs.cluster.nodes().filter(|node| is_new(inputs, node)).collect();
        let Some(last_joined) = new_nodes.iter().map(|node| joined(node)).max() else { return Self::Unknown };
        let has_more_to_come = |group: &Group| {
            group.upcoming + group.count(MemberState::Starting) > 0 && group.last_increase <= Some(last_joined)
        };
        match Self::by_room_on(&new_nodes, inputs) {
            Self::Finished if inputs.node_groups.groups.iter().any(has_more_to_come) => Self::Unknown,
            progress => progress,
        }
    }

    /// Simulates how many of the refused pods these nodes would still take.
    fn by_room_on(nodes: &[&Node], inputs: &Inputs) -> Self {
        let negligible = NEGLIGIBLE_SHARE * nodes.iter().map(|node| worth(&node.allocatable)).sum::<f64>();
        let mut simulation = Simulation::new(inputs.cluster);
        let nodes: Vec<_> = nodes.iter().filter_map(|node| simulation.find(&node.name)).collect();
        let mut ruled_out = FxHashSet::default();
        let (mut tries, mut placed_worth) = (0, 0.0);
        for pod in candidates(inputs).filter(|pod| pod.placement == Placement::Unschedulable) {
            if ruled_out.contains(&pod.class) {
                continue;
            }
            if let Some(position) = nodes.iter().position(|&node| simulation.fits(&pod.class, node)) {
                tries += position + 1;
                simulation.place(&pod.class, nodes[position]);
                placed_worth += worth(&pod.class.requests);
            } else {
                tries += nodes.len();
                ruled_out.insert(&pod.class);
            }
            if placed_worth > negligible {
                return Self::Unfinished;
            }
            if ruled_out.len() > MAX_CLASSES || tries > MAX_TRIES {
                return Self::Unknown;
            }
        }
        Self::Finished
    }
}

/// When a ready node became open to pods.
pub(super) fn joined(node: &Node) -> Timestamp {
    node.created.max(node.ready_changed)
}

fn is_new(inputs: &Inputs, node: &Node) -> bool {
    inputs.now.duration_since(joined(node)) < NEW_FOR
        && inputs.node_groups.member(&node.name).is_some_and(|(_, member)| member.state == MemberState::Ready)
}
