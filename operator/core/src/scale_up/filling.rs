//! Whether the scheduler is done with the nodes that have just joined.
//!
//! Silence does not tell: it backs off from a refused pod for up to ten seconds, and new nodes do not always cut that
//! short. The room that is left does.

use jiff::SignedDuration;
use rustc_hash::FxHashSet;

use super::backlog::candidates;
use crate::{
    fit::Simulation,
    fleet::MemberState,
    model::{Name, Placement},
    plan::Inputs,
};

/// For how long a node counts as new once it is ready.
const NEW: SignedDuration = SignedDuration::from_secs(30);
/// The most kinds of pod to try, and the most tries in all, so that a flood of misfits does not make this slow.
const MAX_KINDS: usize = 1000;
const MAX_TRIES: usize = 200_000;

/// How far the scheduler has come with new nodes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Filling {
    /// One has room for a pod that it has refused.
    Unfinished,
    /// None has, and no other is on its way. What is pending now is left over.
    Finished,
    /// There are none, more are on their way, or there is too much to try.
    Unknown,
}

impl Filling {
    pub(super) fn of(inputs: &Inputs) -> Self {
        let new: Vec<_> = new_nodes(inputs).collect();
        if new.is_empty() {
            return Self::Unknown;
        }
        let mut simulation = Simulation::new(inputs.cluster);
        let nodes: Vec<_> = new.into_iter().filter_map(|name| simulation.find(name)).collect();
        let mut tried = FxHashSet::default();
        for pod in candidates(inputs).filter(|pod| pod.placement == Placement::Unschedulable) {
            if tried.len() >= MAX_KINDS || tried.len() * nodes.len() >= MAX_TRIES {
                return Self::Unknown;
            }
            if tried.insert(&pod.class) && nodes.iter().any(|&node| simulation.fits(&pod.class, node)) {
                return Self::Unfinished;
            }
        }
        let more = inputs.fleet.groups.iter().any(|group| group.coming + group.count(MemberState::Starting) > 0);
        if more { Self::Unknown } else { Self::Finished }
    }
}

fn new_nodes<'a>(inputs: &Inputs<'a>) -> impl Iterator<Item = &'a Name> {
    let recent =
        inputs.cluster.nodes().filter(|node| inputs.now.duration_since(node.created.max(node.ready_changed)) < NEW);
    recent
        .map(|node| &node.name)
        .filter(|name| inputs.fleet.member(name).is_some_and(|(_, it)| it.state == MemberState::Ready))
}
