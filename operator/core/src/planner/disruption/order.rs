//! The order in which candidates are tried. Read backwards, it is the order in which they take each other's pods.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::rules::Utilization;
use crate::{
    cloud::GroupId,
    model::Node,
    node_group::{Group, GroupIx, MemberState},
    plan::{Inputs, RemovalCause},
    planner::price::price_or_guess,
};

/// A node that no rule keeps.
#[derive(Debug, Clone, Copy)]
pub(super) struct Candidate<'a> {
    pub node: &'a Node,
    pub group: &'a Group,
    /// Its group's place in the fleet.
    pub position: GroupIx,
    pub state: MemberState,
    pub cause: RemovalCause,
    pub load: Utilization<'a>,
    /// Its place among the last plan's choices, if it was one.
    pub rank: Option<usize>,
}

impl Candidate<'_> {
    /// Lower goes first. Within a cause, what was chosen before is chosen again: its timer runs, and pods avoid it.
    fn tier(&self) -> (u8, usize) {
        let cause = match self.cause {
            RemovalCause::NeverUsable => 0,
            RemovalCause::Unready => 1,
            RemovalCause::Replaced => 2,
            // A cordoned node takes no pods, so it has the first claim on the room that the others have.
            RemovalCause::Empty if self.node.unschedulable => 3,
            RemovalCause::Underutilized if self.node.unschedulable => 4,
            RemovalCause::Empty => 5,
            RemovalCause::Underutilized => 6,
        };
        (cause, self.rank.unwrap_or(usize::MAX))
    }

    fn saving_per_move(&self) -> f64 {
        let price = price_or_guess(self.group, &self.node.capacity);
        price / f64::from(self.load.evictions.max(1))
    }
}

/// Sorts the best saving for the fewest moves first, then lets similar groups take turns, the largest first.
/// `sizes` holds each group's ready nodes that are not being drained.
pub(super) fn sort(candidates: &mut [Candidate], sizes: Vec<i64>, inputs: &Inputs) {
    candidates.sort_by(|one, other| {
        (one.tier().cmp(&other.tier()))
            .then_with(|| other.saving_per_move().total_cmp(&one.saving_per_move()))
            .then_with(|| one.group.policy.priority.cmp(&other.group.policy.priority))
            .then_with(|| one.load.share.total_cmp(&other.load.share))
            .then_with(|| one.node.name.cmp(&other.node.name))
    });
    if inputs.config.balancing {
        take_turns(candidates, sizes);
    }
}

/// Deals the places that a family of similar groups has within a tier out again, by how large each candidate's group
/// would still be when its turn came.
fn take_turns(candidates: &mut [Candidate], mut sizes: Vec<i64>) {
    let mut families = FxHashMap::<_, Vec<_>>::default();
    for (place, candidate) in candidates.iter().enumerate().filter(|(_, one)| one.state == MemberState::Ready) {
        let size = &mut sizes[candidate.position];
        *size -= 1;
        if let (None, Some(family)) = (candidate.rank, family(candidate.group)) {
            families.entry((family, candidate.tier())).or_default().push((place, *size, *candidate));
        }
    }
    for mut members in families.into_values() {
        let places: Vec<usize> = members.iter().map(|(place, ..)| *place).collect();
        members.sort_by_key(|(_, size, _)| Reverse(*size));
        for (place, (.., candidate)) in places.into_iter().zip(members) {
            candidates[place] = candidate;
        }
    }
}

/// What a group has in common with those that it balances with.
fn family(group: &Group) -> Option<(&GroupId, i32)> {
    (!group.similarity.similar.is_empty()).then(|| (group.family(), group.policy.priority))
}
