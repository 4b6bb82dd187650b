//! Whether the scheduler is done with the nodes that have just joined.
//!
//! Silence does not tell: it backs off from a refused pod for up to ten seconds, and new nodes do not always cut that
//! short. The room that is left does.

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

/// For how long a node counts as new once it is ready.
const NEW: SignedDuration = SignedDuration::from_secs(30);
/// The share of the new nodes that may still be open to refused pods. Which pods take it changes little.
const LAST_GAPS: f64 = 0.02;
/// The most kinds of pod to rule out, and the most tries in all, so that a flood of misfits does not make this slow.
const MAX_KINDS: usize = 1000;
const MAX_TRIES: usize = 200_000;

/// How far the scheduler has come with new nodes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Filling {
    /// They have room for pods that it has refused.
    Unfinished,
    /// They have next to none, and the rest of their round has joined. It is plain what will be left over.
    Finished,
    /// There are none, more of their round are on their way, or there is too much to try.
    Unknown,
}

impl Filling {
    pub(super) fn of(inputs: &Inputs) -> Self {
        let new: Vec<_> = inputs.cluster.nodes().filter(|node| is_new(inputs, node)).collect();
        let Some(last_joined) = new.iter().map(|node| joined(node)).max() else { return Self::Unknown };
        let gaps = LAST_GAPS * new.iter().map(|node| worth(&node.allocatable)).sum::<f64>();
        let mut simulation = Simulation::new(inputs.cluster);
        let nodes: Vec<_> = new.iter().filter_map(|node| simulation.find(&node.name)).collect();
        let (mut ruled_out, mut tries, mut placed) = (FxHashSet::default(), 0, 0.0);
        for pod in candidates(inputs).filter(|pod| pod.placement == Placement::Unschedulable) {
            if ruled_out.contains(&pod.class) {
                continue;
            }
            match nodes.iter().inspect(|_| tries += 1).find(|&&node| simulation.fits(&pod.class, node)) {
                Some(&node) => {
                    simulation.place(&pod.class, node);
                    placed += worth(&pod.class.requests);
                }
                None => drop(ruled_out.insert(&pod.class)),
            }
            if placed > gaps {
                return Self::Unfinished;
            } else if ruled_out.len() > MAX_KINDS || tries > MAX_TRIES {
                return Self::Unknown;
            }
        }
        let is_behind = |group: &Group| {
            group.upcoming + group.count(MemberState::Starting) > 0 && group.last_increase <= Some(last_joined)
        };
        if inputs.node_groups.groups.iter().any(is_behind) { Self::Unknown } else { Self::Finished }
    }
}

fn joined(node: &Node) -> Timestamp {
    node.created.max(node.ready_changed)
}

fn is_new(inputs: &Inputs, node: &Node) -> bool {
    inputs.now.duration_since(joined(node)) < NEW
        && inputs.node_groups.member(&node.name).is_some_and(|(_, member)| member.state == MemberState::Ready)
}
