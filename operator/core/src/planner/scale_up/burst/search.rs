//! Chooses the nodes to buy, by hill climbing from a few starting points.
//!
//! To be sure of every pod, a large burst would need a tenth more nodes than it ends with if the pods that the
//! scheduler leaves over get a second round. So a large first round is the one with the lowest expected cost of both
//! rounds together. Every other round is the cheapest that leaves no pod over in any trial.

use rustc_hash::FxHashSet;

use super::{
    model::{Model, NodeCounts, NodeTypeIx, PodTypeIx},
    round::Round,
    trials::{LIKELY, Trials},
};

/// The fewest nodes that make a round large.
const MIN_LARGE_ROUND: u32 = 12;
/// The share of a large round's pods, by worth, that may be expected to be left over.
const TARGET_LEFT_OVER: f64 = 0.12;
/// What each share beyond the target adds to a purchase's cost, in shares of the whole cost. It is steep, so that the
/// search does not end at a purchase that leaves more than the maximum.
const EXCESS_PENALTY: f64 = 10.0;
/// If a larger share than this would be left over, more is bought while the first round is still on its way.
const MAX_LEFT_OVER: f64 = 0.15;
/// What a second round costs, as a multiple of a tight packing of its pods. This and the next were tuned on the bursts
/// of `tests/scale_up/packing.rs`.
const SECOND_ROUND_FACTOR: f64 = 1.1;
/// How much that factor rises with the second round's share of the whole, since more pods are of more sizes.
const SECOND_ROUND_GROWTH: f64 = 0.5;
/// A purchase is given up once its trials so far have cost this share of the whole more than those of the best one.
const GIVE_UP_MARGIN: f64 = 0.03;
/// How many purchases of a single node type the search starts from, besides a tight packing.
const SINGLE_TYPE_STARTS: usize = 3;
/// The sizes of the search's steps, as shares of the capacity that it starts from. The last means single nodes.
const STEPS: [f64; 3] = [0.1, 0.05, 0.0];

/// The real nodes to buy, which may be none at all. `None` leaves the pods to the packer.
pub(super) fn choose(trials: &mut Trials, round: Round) -> Option<NodeCounts> {
    let nothing = trials.model.no_nodes();
    if is_enough(trials, &nothing, round) {
        return Some(nothing);
    }
    let left_over = trials.left_over(&nothing, LIKELY.start);
    let tight = trials.next_round(&nothing, &left_over)?;
    let is_large = trials.real_nodes_with(&tight) >= MIN_LARGE_ROUND;
    let starts = starting_points(trials, &left_over, tight);
    let purchase = match round {
        Round::First { .. } if is_large => match cheapest_in_two_rounds(trials, &starts) {
            Some(purchase) if is_enough(trials, &purchase, round) => purchase,
            _ => cheapest_in_one_round(trials, &starts)?,
        },
        // It may be the packer that asked for the nodes, and the packer would not ask for more.
        Round::First { requested: true } => return None,
        _ => cheapest_in_one_round(trials, &starts)?,
    };
    Some(NodeCounts(purchase.0.into_iter().map(|nodes| nodes * trials.scale).collect()))
}

/// Whether the upcoming nodes and this purchase will do for now.
fn is_enough(trials: &mut Trials, purchase: &NodeCounts, round: Round) -> bool {
    let (joined_nodes, joined_worth) = match round {
        Round::Joining { nodes, worth } => (nodes, worth / f64::from(trials.scale)),
        Round::First { .. } | Round::Later => (0, 0.0),
    };
    if round == Round::Later || trials.real_nodes_with(purchase) + joined_nodes < MIN_LARGE_ROUND {
        return trials.left_over_in_any(purchase).is_none();
    }
    let max_left_over = MAX_LEFT_OVER * (joined_worth + trials.model.worth(&trials.pods));
    let mut mean_left_over = 0.0;
    for trial in LIKELY {
        let pods = trials.left_over(purchase, trial);
        mean_left_over += trials.model.worth(&pods) / LIKELY.len() as f64;
        if mean_left_over > max_left_over || trials.next_round(purchase, &pods).is_none() {
            return false;
        }
    }
    true
}

/// A tight packing of these pods, and the purchases of a single node type that hold their sum most cheaply.
fn starting_points(trials: &Trials, pods: &[PodTypeIx], tight: NodeCounts) -> Vec<NodeCounts> {
    let model = trials.model;
    let cpu: f32 = pods.iter().map(|&pod| model.pod_types[pod].requests.cpu).sum();
    let memory: f32 = pods.iter().map(|&pod| model.pod_types[pod].requests.memory).sum();
    let mut starts = Vec::new();
    for (index, node_type) in model.node_types.iter().enumerate() {
        let nodes = (cpu / node_type.free.cpu.max(1.0)).max(memory / node_type.free.memory.max(1.0));
        let mut purchase = model.no_nodes();
        purchase.0[index] = nodes.ceil().min(pods.len() as f32) as u32;
        if purchase != tight && trials.can_buy(&purchase) {
            starts.push(purchase);
        }
    }
    starts.sort_by(|left, right| model.cost(left).total_cmp(&model.cost(right)));
    starts.truncate(SINGLE_TYPE_STARTS);
    // The tight packing comes second, because a mix of types takes longest to improve and the effort may run out.
    starts.insert(starts.len().min(1), tight);
    starts
}

/// The purchase that is expected to cost least once the pods that it leaves over have their nodes too.
fn cheapest_in_two_rounds(trials: &mut Trials, starts: &[NodeCounts]) -> Option<NodeCounts> {
    let model = trials.model;
    let objective = TwoRounds {
        whole_cost: model.cost(&model.upcoming()) / f64::from(trials.scale) + model.cost(starts.first()?),
        whole_worth: model.worth(&trials.pods),
    };
    let mut results = Vec::new();
    for start in starts {
        let costs: Option<Vec<f64>> = LIKELY.map(|trial| objective.cost(trials, start, trial)).collect();
        let Some(mut best_costs) = costs else { continue };
        let purchase = climb(trials, start.clone(), |trials, purchase| {
            let Some(costs) = objective.costs_if_lower(trials, purchase, &best_costs) else { return false };
            best_costs = costs;
            true
        });
        results.push((best_costs.iter().sum::<f64>(), purchase));
    }
    results.into_iter().min_by(|(left, _), (right, _)| left.total_cmp(right)).map(|(_, purchase)| purchase)
}

/// Works out what a purchase costs together with the second round that it makes necessary.
struct TwoRounds {
    /// Roughly what all nodes of the burst cost.
    whole_cost: f64,
    /// What all of its pods are worth.
    whole_worth: f64,
}

impl TwoRounds {
    /// The cost in one trial, or `None` if the second round cannot be had.
    fn cost(&self, trials: &mut Trials, purchase: &NodeCounts, trial: usize) -> Option<f64> {
        let model = trials.model;
        let pods = trials.left_over(purchase, trial);
        let packed = model.cost(&trials.next_round(purchase, &pods)?);
        let second_round = packed * (SECOND_ROUND_FACTOR + SECOND_ROUND_GROWTH * packed / self.whole_cost);
        let excess = (model.worth(&pods) / self.whole_worth - TARGET_LEFT_OVER).max(0.0);
        Some(model.cost(purchase) + second_round + excess * EXCESS_PENALTY * self.whole_cost)
    }

    /// The cost in each likely trial, if those add up to less than the best so far.
    fn costs_if_lower(&self, trials: &mut Trials, purchase: &NodeCounts, best: &[f64]) -> Option<Vec<f64>> {
        let mut costs = Vec::new();
        let mut above_best = 0.0;
        for trial in LIKELY {
            let cost = self.cost(trials, purchase, trial).filter(|_| above_best < GIVE_UP_MARGIN * self.whole_cost)?;
            above_best += cost - best[trial];
            costs.push(cost);
        }
        (above_best < 0.0).then_some(costs)
    }
}

/// The cheapest purchase that leaves no pod over in any trial.
fn cheapest_in_one_round(trials: &mut Trials, starts: &[NodeCounts]) -> Option<NodeCounts> {
    let model = trials.model;
    let mut results = Vec::new();
    for start in starts {
        let Some(sufficient) = grow_until_sufficient(trials, start.clone()) else { continue };
        let mut best_cost = model.cost(&sufficient);
        results.push(climb(trials, sufficient, |trials, purchase| {
            let cost = model.cost(purchase);
            let is_better = cost < best_cost && trials.left_over_in_any(purchase).is_none();
            if is_better {
                best_cost = cost;
            }
            is_better
        }));
    }
    results.into_iter().min_by(|left, right| model.cost(left).total_cmp(&model.cost(right)))
}

/// Adds nodes for the pods that are left over until no trial leaves any, unless the nodes or the effort run out.
fn grow_until_sufficient(trials: &mut Trials, mut purchase: NodeCounts) -> Option<NodeCounts> {
    while let Some(pods) = trials.left_over_in_any(&purchase) {
        purchase = purchase.plus(&trials.next_round(&purchase, &pods)?);
        if !trials.has_effort_left() || !trials.can_buy(&purchase) {
            return None;
        }
    }
    Some(purchase)
}

/// Moves to a neighbouring purchase, in ever smaller steps, for as long as `is_best_yet` accepts one.
fn climb(
    trials: &mut Trials,
    mut purchase: NodeCounts,
    mut is_best_yet: impl FnMut(&mut Trials, &NodeCounts) -> bool,
) -> NodeCounts {
    let model = trials.model;
    let by_type = model.node_types.iter().zip(&purchase.0);
    let capacity: f64 = by_type.map(|(node_type, &nodes)| node_type.worth * f64::from(nodes)).sum();
    let mut tried = FxHashSet::from_iter([purchase.clone()]);
    for share in STEPS {
        loop {
            let better = neighbours(model, &purchase, share * capacity).into_iter().find(|neighbour| {
                let is_new = tried.insert(neighbour.clone());
                is_new && trials.has_effort_left() && trials.can_buy(neighbour) && is_best_yet(trials, neighbour)
            });
            let Some(better) = better else { break };
            purchase = better;
        }
    }
    purchase
}

/// The purchases that have about `step` less capacity, that much more, or that much of another node type. Each differs
/// by at least one node.
fn neighbours(model: &Model, purchase: &NodeCounts, step: f64) -> Vec<NodeCounts> {
    let worth = |node_type: NodeTypeIx| model.node_types[node_type].worth;
    let nodes_for = |capacity: f64, node_type: NodeTypeIx| (capacity / worth(node_type)).round().max(1.0) as u32;
    let available = || (0..model.node_types.len()).filter(|&node_type| model.node_types[node_type].available > 0);
    let in_use = || available().filter(|&node_type| purchase.0[node_type] > 0);

    let mut neighbours = Vec::new();
    for node_type in in_use() {
        neighbours.push(with_fewer(purchase, node_type, nodes_for(step, node_type)));
    }
    for node_type in available() {
        neighbours.push(with_more(purchase, node_type, nodes_for(step, node_type)));
    }
    for from in in_use() {
        for to in available().filter(|&to| to != from) {
            let removed = nodes_for(step.max(worth(to)), from).min(purchase.0[from]);
            let added = nodes_for(f64::from(removed) * worth(from), to);
            let rest = with_fewer(purchase, from, removed);
            neighbours.push(with_more(&rest, to, added));
            if step == 0.0 {
                neighbours.push(with_more(&rest, to, added - 1));
            }
        }
    }
    neighbours
}

fn with_fewer(purchase: &NodeCounts, node_type: NodeTypeIx, nodes: u32) -> NodeCounts {
    let mut changed = purchase.clone();
    changed.0[node_type] = changed.0[node_type].saturating_sub(nodes);
    changed
}

fn with_more(purchase: &NodeCounts, node_type: NodeTypeIx, nodes: u32) -> NodeCounts {
    let mut changed = purchase.clone();
    // A tiny node type could call for so many nodes that sums of counts would overflow.
    changed.0[node_type] = changed.0[node_type].saturating_add(nodes).min(u16::MAX.into());
    changed
}
