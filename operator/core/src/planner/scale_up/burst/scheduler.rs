//! Places plain pods on new nodes as the default scheduler would, quickly enough to run thousands of times for a plan.
//!
//! The scores are those of [`crate::scheduler::score`]. Every node is scored for every pod, with no search: the spread
//! score of a whole zone changes with each pod, so no order of the nodes would last.

use super::model::{Amounts, Model, NodeCounts};
use crate::scheduler::score::{FreeShares, default_spread};

/// The most nodes that it can hold. It is a power of two, because [`rank`] keeps a node's number in the lowest bits.
pub(super) const MAX_NODES: usize = 1 << 12;
/// The raw spread score of a node that does not suit a pod type, which makes its total negative.
const UNSUITABLE: f32 = f32::INFINITY;
/// Added to every total, so that it is positive on any node that suits the pod.
const SCORE_OFFSET: f32 = 8.0;
/// What is free on a node that has not joined yet, so that no pod fits it.
const NOT_JOINED: f32 = -1.0;

/// The new nodes. Each property has an array of its own, so that scoring runs on vector instructions.
#[derive(Debug, Default)]
struct Nodes {
    node_type: Vec<usize>,
    zone: Vec<u32>,
    free_cpu: Vec<f32>,
    free_memory: Vec<f32>,
    free_storage: Vec<f32>,
    free_pods: Vec<f32>,
    /// One over the allocatable amount, since multiplying is faster than dividing.
    share_per_cpu: Vec<f32>,
    share_per_memory: Vec<f32>,
}

impl Nodes {
    /// Starts afresh with these nodes, numbered type by type.
    fn reset(&mut self, model: &Model, counts: &NodeCounts) {
        self.node_type.clear();
        self.zone.clear();
        for (node_type, &count) in counts.0.iter().enumerate() {
            self.node_type.extend(std::iter::repeat_n(node_type, count as usize));
            self.zone.extend(model.node_types[node_type].zones.iter().cycle().take(count as usize));
        }
        let count = self.len();
        let Self { free_cpu, free_memory, free_storage, free_pods, share_per_cpu, share_per_memory, .. } = self;
        for amounts in [free_cpu, free_memory, free_storage, free_pods, share_per_cpu, share_per_memory] {
            amounts.clear();
            amounts.resize(count, NOT_JOINED);
        }
    }

    fn len(&self) -> usize {
        self.node_type.len()
    }

    fn free(&self, node: usize) -> Amounts {
        Amounts {
            cpu: self.free_cpu[node],
            memory: self.free_memory[node],
            storage: self.free_storage[node],
            pods: self.free_pods[node],
        }
    }

    fn set_free(&mut self, node: usize, free: Amounts) {
        self.free_cpu[node] = free.cpu;
        self.free_memory[node] = free.memory;
        self.free_storage[node] = free.storage;
        self.free_pods[node] = free.pods;
    }
}

/// New nodes that are being filled. One scheduler serves many trials, so that they share its allocations.
#[derive(Debug)]
pub(super) struct Scheduler<'a> {
    model: &'a Model,
    nodes: Nodes,
    /// The raw scores of [`default_spread`]: a row for each pod type, with a column for each node.
    spread_scores: Vec<f32>,
    /// The highest in each row, of the nodes that have taken such a pod.
    highest_spread_scores: Vec<f32>,
    /// What a pod adds to the raw spread score of its own node, and of every node in its zone.
    host_weight: f32,
    zone_weight: f32,
}

impl<'a> Scheduler<'a> {
    pub(super) fn new(model: &'a Model) -> Self {
        let last_zone = model.node_types.iter().flat_map(|node_type| &node_type.zones).max();
        let zone_count = last_zone.map_or(0, |last| *last as usize + 1);
        Self {
            model,
            nodes: Nodes::default(),
            spread_scores: Vec::new(),
            highest_spread_scores: Vec::new(),
            host_weight: 0.0,
            zone_weight: default_spread::pod_weight(zone_count),
        }
    }

    /// Starts afresh with these nodes, numbered type by type. None of them has joined yet.
    pub(super) fn start(&mut self, counts: &NodeCounts) {
        self.nodes.reset(self.model, counts);
        self.spread_scores.clear();
        for pod_type in &self.model.pod_types {
            for (node_type, &count) in counts.0.iter().enumerate() {
                let score = if pod_type.suits[node_type] { 0.0 } else { UNSUITABLE };
                self.spread_scores.extend(std::iter::repeat_n(score, count as usize));
            }
        }
        self.highest_spread_scores.clear();
        self.highest_spread_scores.resize(self.model.pod_types.len(), 0.0);
        self.host_weight = default_spread::pod_weight(self.nodes.len());
    }

    /// Opens these nodes to pods.
    pub(super) fn join(&mut self, nodes: impl IntoIterator<Item = usize>) {
        for node in nodes {
            let node_type = &self.model.node_types[self.nodes.node_type[node]];
            self.nodes.set_free(node, node_type.free);
            self.nodes.share_per_cpu[node] = node_type.allocatable.cpu.max(1.0).recip();
            self.nodes.share_per_memory[node] = node_type.allocatable.memory.max(1.0).recip();
        }
    }

    /// Puts a pod of this type on the node that scores best, if any has room.
    pub(super) fn place(&mut self, pod_type: usize) -> Option<usize> {
        let node = self.best_node(pod_type)?;
        let requests = self.model.pod_types[pod_type].requests;
        self.nodes.set_free(node, self.nodes.free(node).combine(requests, |free, requested| free - requested));

        let count = self.nodes.len();
        let spread_scores = &mut self.spread_scores[pod_type * count..][..count];
        let (chosen_zone, zone_weight) = (self.nodes.zone[node], self.zone_weight);
        for (score, &zone) in spread_scores.iter_mut().zip(&self.nodes.zone) {
            *score += if zone == chosen_zone { zone_weight } else { 0.0 };
        }
        spread_scores[node] += self.host_weight;
        self.highest_spread_scores[pod_type] = self.highest_spread_scores[pod_type].max(spread_scores[node]);
        Some(node)
    }

    /// The loop is vectorized only without branches and bounds checks, so every array is first cut to one length.
    fn best_node(&self, pod_type: usize) -> Option<usize> {
        let count = self.nodes.len();
        let cpu = &self.nodes.free_cpu[..count];
        let memory = &self.nodes.free_memory[..count];
        let storage = &self.nodes.free_storage[..count];
        let pods = &self.nodes.free_pods[..count];
        let share_per_cpu = &self.nodes.share_per_cpu[..count];
        let share_per_memory = &self.nodes.share_per_memory[..count];
        let spread_scores = &self.spread_scores[pod_type * count..][..count];
        let requests = self.model.pod_types[pod_type].requests;
        let spread_penalty = default_spread::penalty_per_unit(self.highest_spread_scores[pod_type]);

        let mut best_rank = 0;
        for node in 0..count {
            let free = Amounts { cpu: cpu[node], memory: memory[node], storage: storage[node], pods: pods[node] };
            let shares = FreeShares {
                cpu: (free.cpu - requests.cpu) * share_per_cpu[node],
                memory: (free.memory - requests.memory) * share_per_memory[node],
            };
            let score = SCORE_OFFSET + shares.least_and_balanced_allocation() - spread_scores[node] * spread_penalty;
            let rank = rank(score, node);
            best_rank = best_rank.max(if requests.fit_in(free) { rank } else { 0 });
        }
        (best_rank > 0).then_some(best_rank as usize % MAX_NODES)
    }
}

/// A score and a node in one integer, so that a single maximum finds both. Positive floats sort as their bits do, and
/// the lowest bits, which hardly matter to the score, are replaced by the node. A negative score gives a negative rank.
#[inline]
fn rank(score: f32, node: usize) -> i32 {
    const NODE_BITS: i32 = MAX_NODES as i32 - 1;
    (score.to_bits() as i32 & !NODE_BITS) | node as i32
}
