//! Chooses the group that a replacement comes from.

use std::cmp::Ordering;

use rustc_hash::FxHashMap;

use super::{backoff::ReplacementBackoff, must_move, total_requests};
use crate::{
    cloud::GroupId,
    model::{NodeTemplate, Pod},
    node_group::{
        Group, GroupIx, MemberState, Upgrade,
        purchases::{IncreaseCause, LaunchReason},
    },
    plan::{Increase, Inputs, pending_removals::PendingRemovals},
    planner::{
        capacity::Capacity,
        disruption::{candidate::Candidate, simulator::RemovalSimulator},
        price::price_or_guess,
    },
    scheduler::admits_new,
    settings::Consolidation,
};

/// Allows for rounding when a saving is exactly the smallest that counts.
pub(super) const PRICE_TOLERANCE: f64 = 1e-9;

/// A group that a replacement can come from now.
pub(super) struct ReplacementOption<'a> {
    pub group: &'a Group,
    group_ix: GroupIx,
    pub template: &'a NodeTemplate,
    price: f64,
    /// The group's target with what this plan has ordered so far.
    target: u32,
    /// How many more replacements its backoff allows.
    allowed: u32,
}

/// The groups that replacements can come from, for the length of one plan.
pub(crate) struct ReplacementOptions<'a> {
    pub(super) inputs: Inputs<'a>,
    /// The highest priority first, then the cheapest.
    pub(super) options: Vec<ReplacementOption<'a>>,
    /// For each group that has been asked about, whether any option is better than it.
    has_better: FxHashMap<GroupIx, bool>,
    /// The room to grow. The old nodes count too, as all run together for a while.
    capacity: Capacity<'a>,
}

impl<'a> ReplacementOptions<'a> {
    pub(crate) fn new(
        inputs: Inputs<'a>,
        pending: &PendingRemovals,
        backoff: &ReplacementBackoff,
        planned_growth: &[(GroupId, u32)],
        capacity: Capacity<'a>,
    ) -> Self {
        let mut options = Vec::new();
        let groups = inputs.node_groups;
        if groups.groups.iter().any(|group| group.scale_down.consolidation == Consolidation::Replace) {
            for (group_ix, group) in groups.indexed() {
                let Some(template) = group.template.as_ref().map(|template| &template.node) else { continue };
                if !can_grow(group, &inputs) || !is_steady(group, planned_growth) {
                    continue;
                }
                let in_progress = pending.replacements.values().filter(|other| other.group == group.id).count();
                let allowed = backoff.allowed(&group.id, inputs.now).saturating_sub(in_progress as u32);
                let price = price_or_guess(group, &template.capacity);
                options.push(ReplacementOption { group, group_ix, template, price, target: group.target, allowed });
            }
        }
        options.sort_by(|left, right| {
            right.group.policy.priority.cmp(&left.group.policy.priority).then(left.price.total_cmp(&right.price))
        });
        Self { inputs, options, has_better: FxHashMap::default(), capacity }
    }

    /// Whether any group is worth trying for this node, alone or together with others.
    pub(crate) fn has_better_than(&mut self, old: &Candidate) -> bool {
        let is_beaten = || self.options.iter().any(|option| option.is_better_than(old) || option.may_merge(old));
        *self.has_better.entry(old.group_ix).or_insert_with(is_beaten)
    }

    /// Leaves out a group that is losing a node, because no group should grow and shrink at once.
    pub(crate) fn exclude(&mut self, group: &GroupId) {
        self.options.retain(|option| option.group.id != *group);
    }

    /// Orders the best node that takes all the pods of the `old` one, and moves them onto it in the simulation.
    pub(crate) fn order(
        &mut self,
        old: &Candidate,
        pods: &[&Pod],
        simulator: &mut RemovalSimulator,
    ) -> Option<Increase> {
        for index in self.suitable_options(old, pods, simulator) {
            if !self.can_order(index) {
                continue;
            }
            let swap = simulator.begin_swap(self.options[index].template);
            if simulator.add_to_swap(&swap, &old.node.name, pods) {
                return Some(self.order_from(index, &[*old]));
            }
            simulator.cancel_swap(swap);
        }
        None
    }

    /// Whether the option with this index may supply one more node.
    pub(super) fn can_order(&self, index: usize) -> bool {
        let option = &self.options[index];
        option.allowed > 0 && self.capacity.can_grow(option.group_ix)
    }

    /// Orders a node from the option with this index, in place of the `old` ones.
    pub(super) fn order_from(&mut self, index: usize, old: &[Candidate]) -> Increase {
        let option = &mut self.options[index];
        self.capacity.buy(option.group_ix, 1);
        let from = option.target;
        option.target += 1;
        option.allowed -= 1;
        let (group, cause) = (option.group.id.clone(), IncreaseCause::Replacement);
        for candidate in old {
            self.exclude(&candidate.group.id);
        }
        Increase { group, from, to: from + 1, cause, pods: Vec::new() }
    }

    /// The indexes of the options that are worth simulating, the best first. Among equals, the smallest group is best.
    fn suitable_options(&self, old: &Candidate, pods: &[&Pod], simulator: &RemovalSimulator) -> Vec<usize> {
        let moving: Vec<&Pod> = pods.iter().copied().filter(|pod| must_move(pod, &self.inputs)).collect();
        let requests = total_requests(&moving, &self.inputs);
        // A policy's headroom can only be on that policy's nodes.
        let needs_same_policy = simulator.has_headroom_on(&old.node.name, &old.group.policy);
        let mut suitable = Vec::new();
        for (index, option) in self.options.iter().enumerate() {
            if option.is_better_than(old)
                && (!needs_same_policy || option.group.policy.name == old.group.policy.name)
                && requests.fits_in(&option.template.allocatable)
                && moving.iter().all(|pod| admits_new(option.template, &pod.class.constraints))
            {
                suitable.push(index);
            }
        }
        for equals in suitable.chunk_by_mut(|&left, &right| self.options[left].is_as_good_as(&self.options[right])) {
            equals.sort_by_key(|&index| self.options[index].target);
        }
        suitable
    }
}

fn can_grow(group: &Group, inputs: &Inputs) -> bool {
    let demand = LaunchReason::replacement(&group.id).demand;
    group.blocked.is_none() && inputs.node_groups.restrictions.forbids(&demand, &group.id).is_none()
}

/// We tell that a replacement has come by counting its group's ready nodes, so nothing else may be changing that count.
fn is_steady(group: &Group, planned_growth: &[(GroupId, u32)]) -> bool {
    group.target == group.count(MemberState::Ready)
        && !matches!(group.upgrade, Upgrade::UnderWay(_))
        && planned_growth.iter().all(|(id, _)| *id != group.id)
}

impl ReplacementOption<'_> {
    fn is_better_than(&self, old: &Candidate) -> bool {
        let prices = self.group.hourly_price().zip(old.group.hourly_price());
        match self.group.policy.priority.cmp(&old.group.policy.priority) {
            Ordering::Less => false,
            // Similar groups balance whatever their prices, and scale-up would only even them out again.
            Ordering::Equal if old.group.is_similar_to(self.group) => false,
            Ordering::Equal => prices.is_some_and(|(new_price, old_price)| {
                let min_saving = old_price * old.group.scale_down.replace_min_saving;
                new_price < old_price && old_price - new_price >= min_saving - PRICE_TOLERANCE
            }),
            // A spot group is often listed at the on-demand price, or at none. Its priority says that it is better.
            Ordering::Greater => match prices {
                Some((new_price, old_price)) => new_price <= old_price,
                None => self.template.capacity.cpu <= old.node.capacity.cpu,
            },
        }
    }

    /// Whether its node may be among several that this one replaces, if together they cost more.
    pub(super) fn may_merge(&self, old: &Candidate) -> bool {
        self.group.policy.priority >= old.group.policy.priority
            && self.group.id != old.group.id
            && !old.group.is_similar_to(self.group)
            && self.group.hourly_price().is_some()
            && old.group.hourly_price().is_some()
    }

    fn is_as_good_as(&self, other: &Self) -> bool {
        self.group.policy.priority == other.group.policy.priority
            && (self.price == other.price || self.group.is_similar_to(other.group))
    }
}
