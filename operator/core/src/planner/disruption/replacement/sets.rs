//! Chooses a set of old nodes, and the new nodes of one group that take their pods for less.
//!
//! For each group, sums of requests and prices tell the fewest new nodes that old ones would pay for. Those nodes are
//! then filled in the simulation, with the old nodes that cost the most for what runs on them. One that does not fit,
//! or may not go, is passed over and stops no other.

use rustc_hash::FxHashMap;

use super::{
    must_move,
    options::{ReplacementOption, ReplacementOptions, is_paid_for},
    total_requests,
};
use crate::{
    model::{NodeTemplate, Pod, Resources},
    plan::{Increase, Inputs},
    planner::{
        disruption::{candidate::Candidate, simulator::RemovalSimulator},
        price::{node_price_or_guess, worth},
    },
    scheduler::admits_new,
};

/// The most nodes on either side of one swap. Both sides are paid for until the last drain has had its turn.
const MAX_OLD_NODES: usize = 20;
const MAX_NEW_NODES: u32 = 16;
/// The most old nodes that are considered for one group, and how many numbers of new nodes are simulated for them.
/// They bound the work.
const MAX_CONSIDERED: usize = 2 * MAX_OLD_NODES;
const MAX_SIMULATIONS: usize = 2;

/// Says whether some nodes may all go.
pub(crate) type MayGo<'f, 'a> = &'f mut dyn FnMut(&[Candidate<'a>]) -> bool;

/// A node that may be replaced.
struct OldNode<'a> {
    candidate: Candidate<'a>,
    /// The pods that would move.
    pods: Vec<&'a Pod>,
    requests: Resources,
    price: f64,
}

impl<'a> OldNode<'a> {
    fn new(candidate: Candidate<'a>, inputs: &Inputs<'a>) -> Self {
        let pods = inputs.cluster.node_pods(&candidate.node.name).pods.iter().map(|pod| &**pod);
        let pods: Vec<&Pod> = pods.filter(|pod| must_move(pod, inputs)).collect();
        let price = node_price_or_guess(candidate.group, candidate.node);
        Self { candidate, requests: total_requests(&pods, inputs), pods, price }
    }
}

/// An old node that an option's nodes would suit, and how many of them it pays for.
#[derive(Clone, Copy)]
struct Suitable {
    old_node: usize,
    pays_for: f64,
}

/// A swap that has worked in the simulation.
struct Proposal {
    old_nodes: Vec<usize>,
    new_nodes: u32,
    rank: Rank,
}

/// Priority counts first, as it does in a scale-up. Of two equal groups, the smaller grows.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Rank {
    priority: i32,
    saving_per_eviction: f64,
    negated_size: i64,
}

impl Rank {
    /// Above every real rank, so that an option is tried before any other is chosen over it.
    const UNKNOWN: Self = Self { priority: i32::MAX, saving_per_eviction: f64::INFINITY, negated_size: 0 };
}

/// The search for swaps, for the length of one plan.
pub(crate) struct SetSearch<'a> {
    /// The dearest for its pods comes first.
    old_nodes: Vec<OldNode<'a>>,
    /// The options that may still have a swap, each with the rank of the last that it had. Ranks tend to fall as old
    /// nodes are used up, so only the leading option is tried again.
    ranks: Vec<(usize, Rank)>,
}

impl<'a> SetSearch<'a> {
    pub(crate) fn new(candidates: &[Candidate<'a>], options: &ReplacementOptions, inputs: &Inputs<'a>) -> Self {
        let mut old_nodes: Vec<OldNode> = candidates.iter().map(|candidate| OldNode::new(*candidate, inputs)).collect();
        let worth_for_price = |old: &OldNode| worth(&old.requests) / old.price;
        old_nodes.sort_by(|left, right| worth_for_price(left).total_cmp(&worth_for_price(right)));
        Self { old_nodes, ranks: (0..options.options.len()).map(|option| (option, Rank::UNKNOWN)).collect() }
    }

    /// Leaves out the old nodes for which this does not hold.
    pub(crate) fn retain(&mut self, mut keep: impl FnMut(&Candidate<'a>) -> bool) {
        self.old_nodes.retain(|old| keep(&old.candidate));
    }

    /// Orders the nodes that save the most for each pod moved, and moves those pods in the simulation. Returns the
    /// order with the nodes that it replaces.
    pub(crate) fn order_next(
        &mut self,
        options: &mut ReplacementOptions<'a>,
        simulator: &mut RemovalSimulator,
        may_go: MayGo<'_, 'a>,
    ) -> Option<(Increase, Vec<Candidate<'a>>)> {
        while !self.old_nodes.is_empty() {
            let (option, _) = self.ranks.remove(self.leader()?);
            let Some(proposal) = self.propose(option, options, simulator, may_go) else { continue };
            let is_overtaken = self.ranks.iter().any(|(_, rank)| *rank > proposal.rank);
            self.ranks.push((option, proposal.rank));
            if is_overtaken {
                continue;
            }
            let swap = simulator.begin_swap(options.options[option].template, proposal.new_nodes);
            let mut candidates = Vec::new();
            for index in proposal.old_nodes {
                let old = &self.old_nodes[index];
                simulator.add_to_swap(&swap, &old.candidate.node.name, &old.pods);
                candidates.push(old.candidate);
            }
            return Some((options.order_from(option, proposal.new_nodes, &candidates), candidates));
        }
        None
    }

    /// The position of the highest rank.
    fn leader(&self) -> Option<usize> {
        (0..self.ranks.len()).reduce(|best, next| if self.ranks[next].1 > self.ranks[best].1 { next } else { best })
    }

    /// The swap with the fewest new nodes of an option. The simulation is left as it was.
    fn propose(
        &self,
        option: usize,
        options: &ReplacementOptions<'a>,
        simulator: &mut RemovalSimulator,
        may_go: MayGo<'_, 'a>,
    ) -> Option<Proposal> {
        let most_new_nodes = options.available(option).min(MAX_NEW_NODES);
        if most_new_nodes == 0 {
            return None;
        }
        let option = &options.options[option];
        let free = simulator.free_on_new(option.template);
        let suitable = self.suitable_for(option, &free, simulator);
        let promising = (1..=most_new_nodes).filter(|nodes| self.adds_up(&suitable, &free, *nodes));
        for new_nodes in promising.take(MAX_SIMULATIONS) {
            let chosen = self.simulate(option.template, new_nodes, &suitable, simulator, may_go);
            if !is_paid_for(new_nodes, chosen.iter().map(|old| old.pays_for).sum()) {
                continue;
            }
            let (mut saving, mut evictions) = (-option.price * f64::from(new_nodes), 0);
            for old in chosen.iter().map(|chosen| &self.old_nodes[chosen.old_node]) {
                saving += old.price;
                evictions += old.candidate.utilization.pods_to_evict;
            }
            let rank = Rank {
                priority: option.group.policy.priority,
                saving_per_eviction: saving / f64::from(evictions.max(1)),
                negated_size: -i64::from(option.target),
            };
            return Some(Proposal { old_nodes: chosen.iter().map(|old| old.old_node).collect(), new_nodes, rank });
        }
        None
    }

    /// The first old nodes whose pods an option's nodes admit, and would run for less.
    fn suitable_for(
        &self,
        option: &ReplacementOption,
        free: &Resources,
        simulator: &RemovalSimulator,
    ) -> Vec<Suitable> {
        let worth_of_new_node = worth(free);
        let mut admitted = FxHashMap::default();
        let mut suitable = Vec::new();
        for (index, old) in self.old_nodes.iter().enumerate() {
            let Some(pays_for) = option.nodes_paid_for_by(&old.candidate, 0.0) else { continue };
            // A node whose pods would cost as much on the new ones would only add evictions.
            if worth(&old.requests) > pays_for * worth_of_new_node {
                continue;
            }
            let is_admitted = old.pods.iter().all(|pod| {
                let constraints = &pod.class.constraints;
                *admitted.entry(constraints).or_insert_with(|| admits_new(option.template, constraints))
            });
            // A policy's headroom can only be on that policy's nodes.
            let Candidate { node, group, .. } = old.candidate;
            let keeps_headroom =
                option.group.policy.name == group.policy.name || !simulator.has_headroom_on(&node.name, &group.policy);
            if is_admitted && keeps_headroom {
                suitable.push(Suitable { old_node: index, pays_for });
            }
            if suitable.len() == MAX_CONSIDERED {
                break;
            }
        }
        suitable
    }

    /// Whether, going by sums alone, so many new nodes hold the pods of enough old ones to pay for them.
    fn adds_up(&self, suitable: &[Suitable], free: &Resources, new_nodes: u32) -> bool {
        let mut room = Resources::default();
        for _ in 0..new_nodes {
            room += free;
        }
        let (mut taken, mut paid_for) = (0, 0.0);
        for old in suitable {
            let requests = &self.old_nodes[old.old_node].requests;
            if taken < MAX_OLD_NODES && requests.fits_in(&room) {
                room -= requests;
                taken += 1;
                paid_for += old.pays_for;
            }
        }
        is_paid_for(new_nodes, paid_for)
    }

    /// The old nodes whose pods so many new nodes take. The simulation is left as it was.
    fn simulate(
        &self,
        template: &NodeTemplate,
        new_nodes: u32,
        suitable: &[Suitable],
        simulator: &mut RemovalSimulator,
        may_go: MayGo<'_, 'a>,
    ) -> Vec<Suitable> {
        let swap = simulator.begin_swap(template, new_nodes);
        let (mut chosen, mut candidates) = (Vec::new(), Vec::new());
        for &next in suitable {
            let old = &self.old_nodes[next.old_node];
            candidates.push(old.candidate);
            if may_go(&candidates) && simulator.add_to_swap(&swap, &old.candidate.node.name, &old.pods) {
                chosen.push(next);
            } else {
                candidates.pop();
            }
            if chosen.len() == MAX_OLD_NODES {
                break;
            }
        }
        simulator.cancel_swap(swap);
        chosen
    }
}
