//! Chooses several nodes whose pods all fit on one new node that costs less than they do together.
//!
//! Each group's node is filled with the old nodes that cost the most for what runs on them. One that does not fit, or
//! may not go, is passed over and stops no other.

use super::{
    must_move,
    options::{PRICE_TOLERANCE, ReplacementOptions},
    total_requests,
};
use crate::{
    model::{Pod, Resources},
    plan::{Increase, Inputs},
    planner::{
        disruption::{candidate::Candidate, simulator::RemovalSimulator},
        price::worth,
    },
};

/// After so many old nodes have had room on a new one and yet been refused, no more are tried. It bounds the work.
const MAX_REFUSALS: usize = 20;

/// A node that may be replaced together with others.
pub(crate) struct OldNode<'a> {
    pub candidate: Candidate<'a>,
    /// The pods that would move.
    pods: Vec<&'a Pod>,
    requests: Resources,
    price: f64,
}

/// Old nodes, and the option whose node would take their pods.
struct Merge<'o, 'a> {
    option: usize,
    old_nodes: Vec<&'o OldNode<'a>>,
    saving_per_eviction: f64,
}

impl<'a> OldNode<'a> {
    /// Those of these candidates that have a price, with the dearest for its pods first.
    pub(crate) fn of_each(candidates: &[Candidate<'a>], inputs: &Inputs<'a>) -> Vec<Self> {
        let mut old_nodes = Vec::new();
        for &candidate in candidates {
            let Some(price) = candidate.group.hourly_price_of(candidate.node) else { continue };
            let pods = inputs.cluster.node_pods(&candidate.node.name).pods.iter().map(|pod| &**pod);
            let pods: Vec<&Pod> = pods.filter(|pod| must_move(pod, inputs)).collect();
            old_nodes.push(Self { candidate, requests: total_requests(&pods, inputs), pods, price });
        }
        let worth_for_price = |old: &Self| worth(&old.requests) / old.price;
        old_nodes.sort_by(|left, right| worth_for_price(left).total_cmp(&worth_for_price(right)));
        old_nodes
    }

    /// The most that its pods may cost elsewhere, for the saving to be worth moving them.
    fn target_price(&self) -> f64 {
        self.price * (1.0 - self.candidate.group.scale_down.replace_min_saving)
    }
}

impl<'a> ReplacementOptions<'a> {
    /// Orders the node that saves the most for each pod moved, and moves those pods onto it in the simulation. Returns
    /// the order with the nodes that it replaces. `may_go` says whether some nodes may all go at once.
    pub(crate) fn order_merge(
        &mut self,
        old_nodes: &[OldNode<'a>],
        simulator: &mut RemovalSimulator,
        may_go: &mut dyn FnMut(&[Candidate<'a>]) -> bool,
    ) -> Option<(Increase, Vec<Candidate<'a>>)> {
        let mut best: Option<Merge> = None;
        for option in (0..self.options.len()).filter(|option| self.can_order(*option)) {
            if let Some(merge) = self.try_merge(option, old_nodes, simulator, may_go)
                && best.as_ref().is_none_or(|best| self.is_better(&merge, best))
            {
                best = Some(merge);
            }
        }
        let best = best?;
        let swap = simulator.begin_swap(self.options[best.option].template);
        for old in &best.old_nodes {
            simulator.add_to_swap(&swap, &old.candidate.node.name, &old.pods);
        }
        let candidates: Vec<Candidate> = best.old_nodes.iter().map(|old| old.candidate).collect();
        Some((self.order_from(best.option, &candidates), candidates))
    }

    /// Priority counts first, as it does in a scale-up. Of two equal groups, the smaller grows.
    fn is_better(&self, merge: &Merge, other: &Merge) -> bool {
        let rank = |merge: &Merge| {
            let group = self.options[merge.option].group;
            (group.policy.priority, merge.saving_per_eviction, -i64::from(group.target))
        };
        rank(merge) > rank(other)
    }

    /// Fills one node of an option, if that saves enough. The simulation is left as it was.
    fn try_merge<'o>(
        &self,
        index: usize,
        old_nodes: &'o [OldNode<'a>],
        simulator: &mut RemovalSimulator,
        may_go: &mut dyn FnMut(&[Candidate<'a>]) -> bool,
    ) -> Option<Merge<'o, 'a>> {
        let option = &self.options[index];
        let new_price = option.group.hourly_price()?;
        let swap = simulator.begin_swap(option.template);
        let price_of_worth = new_price / worth(simulator.free_in(&swap));
        let (mut chosen, mut candidates, mut refusals) = (Vec::new(), Vec::new(), 0);
        for old in old_nodes {
            let Candidate { node, group, .. } = old.candidate;
            // A node whose pods would cost as much on the new one would only add evictions.
            if !old.requests.fits_in(simulator.free_in(&swap))
                || worth(&old.requests) * price_of_worth >= old.price
                || !option.may_merge(&old.candidate)
            {
                continue;
            }
            // A policy's headroom can only be on that policy's nodes.
            let keeps_headroom =
                option.group.policy.name == group.policy.name || !simulator.has_headroom_on(&node.name, &group.policy);
            candidates.push(old.candidate);
            if keeps_headroom && may_go(&candidates) && simulator.add_to_swap(&swap, &node.name, &old.pods) {
                chosen.push(old);
                continue;
            }
            candidates.pop();
            refusals += 1;
            if refusals == MAX_REFUSALS {
                break;
            }
        }
        simulator.cancel_swap(swap);

        let saving = chosen.iter().map(|old| old.price).sum::<f64>() - new_price;
        let target_price: f64 = chosen.iter().map(|old| old.target_price()).sum();
        if chosen.len() < 2 || saving <= 0.0 || new_price > target_price + PRICE_TOLERANCE {
            return None;
        }
        let evictions: u32 = candidates.iter().map(|candidate| candidate.utilization.pods_to_evict).sum();
        Some(Merge { option: index, old_nodes: chosen, saving_per_eviction: saving / f64::from(evictions.max(1)) })
    }
}
