//! The order in which candidates are tried. Read backwards, it is the order in which they take each other's pods.

use std::cmp::{Ordering, Reverse};

use rustc_hash::FxHashMap;

use super::candidate::Candidate;
use crate::{node_group::MemberState, plan::Inputs, planner::price::node_price_or_guess};

/// What decides a candidate's place before its saving does. The fields count in this order, and lower goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Tier {
    is_consolidation: bool,
    /// A cordoned node takes no pods, so it has the first claim on the room that the others have.
    can_take_pods: bool,
    precedence: usize,
    /// What was chosen before is chosen again: its timer is running, and its soft taint keeps pods away.
    last_rank: usize,
}

impl Tier {
    fn of(candidate: &Candidate) -> Self {
        let is_consolidation = candidate.rules.is_consolidation;
        Self {
            is_consolidation,
            can_take_pods: is_consolidation && !candidate.node.unschedulable,
            precedence: candidate.rules.precedence(),
            last_rank: candidate.rank.unwrap_or(usize::MAX),
        }
    }
}

/// Sorts the best saving for the fewest evictions first, and then lets similar groups take turns.
/// `group_sizes` holds each group's ready nodes that are not being drained.
pub(super) fn sort(candidates: &mut [Candidate], group_sizes: Vec<i64>, inputs: &Inputs) {
    // Candidates are large and their keys cost something to work out, so the keys are sorted in their place.
    let mut keyed: Vec<SortKey> = candidates.iter().map(SortKey::of).collect();
    keyed.sort_by(SortKey::compare);
    let sorted: Vec<Candidate> = keyed.into_iter().map(|key| *key.candidate).collect();
    candidates.copy_from_slice(&sorted);
    if inputs.config.balancing {
        balance_similar_groups(candidates, group_sizes);
    }
}

struct SortKey<'c, 'a> {
    tier: Tier,
    saving_per_eviction: f64,
    candidate: &'c Candidate<'a>,
}

impl<'c, 'a> SortKey<'c, 'a> {
    fn of(candidate: &'c Candidate<'a>) -> Self {
        let price = node_price_or_guess(candidate.group, candidate.node);
        let saving_per_eviction = price / f64::from(candidate.utilization.pods_to_evict.max(1));
        Self { tier: Tier::of(candidate), saving_per_eviction, candidate }
    }

    fn compare(&self, other: &Self) -> Ordering {
        let (left, right) = (self.candidate, other.candidate);
        self.tier
            .cmp(&other.tier)
            .then_with(|| other.saving_per_eviction.total_cmp(&self.saving_per_eviction))
            .then_with(|| left.group.policy.priority.cmp(&right.group.policy.priority))
            .then_with(|| left.utilization.share.total_cmp(&right.utilization.share))
            .then_with(|| left.node.name.cmp(&right.node.name))
    }
}

/// A candidate whose group balances with others.
struct BalancedCandidate<'a> {
    index: usize,
    /// How large its group would be once it, and the group's candidates before it, had gone.
    group_size_after: i64,
    candidate: Candidate<'a>,
}

/// Lets the candidates of similar groups swap places within a tier, so that the largest group always shrinks next.
/// Those that were chosen before keep their places.
fn balance_similar_groups(candidates: &mut [Candidate], mut group_sizes: Vec<i64>) {
    let mut families = FxHashMap::<_, Vec<BalancedCandidate>>::default();
    for (index, &candidate) in candidates.iter().enumerate() {
        if candidate.state != MemberState::Ready {
            continue;
        }
        let group = candidate.group;
        group_sizes[candidate.group_ix] -= 1;
        if candidate.rank.is_none() && !group.similarity.similar.is_empty() {
            let family = families.entry((group.family(), group.policy.priority, Tier::of(&candidate))).or_default();
            family.push(BalancedCandidate { index, group_size_after: group_sizes[candidate.group_ix], candidate });
        }
    }
    for mut family in families.into_values() {
        let indexes: Vec<usize> = family.iter().map(|member| member.index).collect();
        family.sort_by_key(|member| Reverse(member.group_size_after));
        for (index, member) in indexes.into_iter().zip(family) {
            candidates[index] = member.candidate;
        }
    }
}
