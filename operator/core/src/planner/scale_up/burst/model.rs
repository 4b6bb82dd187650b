//! A burst's nodes and pods as plain numbers, and the nodes that a tight packing of some of the pods would take.
//!
//! The packing here follows the same idea as the packer's [`fill`](crate::planner::scale_up::fill), but cannot be the
//! same routine: a search runs it thousands of times, which rules out asking the simulation about each pod.

use crate::{model::Resources, planner::scale_up::fill::MAX_COMPARED};

/// What a core's worth of capacity adds to a price, so that of two purchases that cost the same the smaller one wins.
const WASTE_PRICE: f64 = 1e-7;

/// An index into [`Model::node_types`].
pub(super) type NodeTypeIx = usize;
/// An index into [`Model::pod_types`]. A list of these is a list of pods.
pub(super) type PodTypeIx = usize;

/// The resources that every node has. Rounding to `f32` keeps amounts in order, so what fits an empty node still does.
#[derive(Debug, Clone, Copy)]
pub(super) struct Amounts {
    pub(super) cpu: f32,
    pub(super) memory: f32,
    pub(super) storage: f32,
    pub(super) pods: f32,
}

impl Amounts {
    pub(super) fn of(resources: &Resources) -> Self {
        let [cpu, memory, storage, pods] =
            [resources.cpu, resources.memory, resources.storage, resources.pods].map(|amount| amount.max(0) as f32);
        Self { cpu, memory, storage, pods }
    }

    /// Applies an operation to the two amounts of each resource.
    pub(super) fn combine(self, other: Self, operation: impl Fn(f32, f32) -> f32) -> Self {
        Self {
            cpu: operation(self.cpu, other.cpu),
            memory: operation(self.memory, other.memory),
            storage: operation(self.storage, other.storage),
            pods: operation(self.pods, other.pods),
        }
    }

    /// This uses `&` and not `&&`, so that it has no branches and a loop over nodes can be vectorised.
    #[inline]
    pub(super) fn fit_in(self, free: Self) -> bool {
        (self.cpu <= free.cpu)
            & (self.memory <= free.memory)
            & (self.storage <= free.storage)
            & (self.pods <= free.pods)
    }
}

/// The new nodes of one family of similar groups.
#[derive(Debug)]
pub(super) struct NodeType {
    pub(super) allocatable: Amounts,
    /// What DaemonSets and static pods leave free.
    pub(super) free: Amounts,
    /// What the free resources are worth.
    pub(super) worth: f64,
    /// The zones that its nodes go to in turn, each as a number.
    pub(super) zones: Vec<u32>,
    pub(super) price: f64,
    /// How many nodes come whatever is bought.
    pub(super) upcoming: u32,
    /// How many more may be bought.
    pub(super) available: u32,
}

impl NodeType {
    fn cost(&self) -> f64 {
        self.price + self.worth * WASTE_PRICE
    }

    /// Some resources as shares of the empty node.
    fn cpu_and_memory_shares(&self, amounts: Amounts) -> (f32, f32) {
        (amounts.cpu / self.free.cpu.max(1.0), amounts.memory / self.free.memory.max(1.0))
    }
}

/// The pods of one pod group.
#[derive(Debug)]
pub(super) struct PodType {
    pub(super) requests: Amounts,
    pub(super) worth: f64,
    pub(super) priority: i32,
    /// For each node type, whether an empty node takes such a pod.
    pub(super) suits: Vec<bool>,
}

/// A number of nodes for each node type.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct NodeCounts(pub(super) Vec<u32>);

impl NodeCounts {
    pub(super) fn total(&self) -> u32 {
        self.0.iter().sum()
    }

    pub(super) fn plus(&self, other: &Self) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(left, right)| left + right).collect())
    }
}

/// The nodes that can be had, and the pods that need them.
#[derive(Debug)]
pub(super) struct Model {
    pub(super) node_types: Vec<NodeType>,
    /// The highest priority comes first, and within a priority the largest pods.
    pub(super) pod_types: Vec<PodType>,
}

/// The pods of one type that a packing has yet to place.
struct Unpacked {
    pod_type: PodTypeIx,
    count: usize,
}

impl Model {
    pub(super) fn no_nodes(&self) -> NodeCounts {
        NodeCounts(vec![0; self.node_types.len()])
    }

    pub(super) fn upcoming(&self) -> NodeCounts {
        NodeCounts(self.node_types.iter().map(|node_type| node_type.upcoming).collect())
    }

    pub(super) fn cost(&self, nodes: &NodeCounts) -> f64 {
        self.node_types.iter().zip(&nodes.0).map(|(node_type, count)| node_type.cost() * f64::from(*count)).sum()
    }

    pub(super) fn worth(&self, pods: &[PodTypeIx]) -> f64 {
        pods.iter().map(|&pod_type| self.pod_types[pod_type].worth).sum()
    }

    /// The nodes that hold these pods if they are packed tightly. Each node is the best value for the pods that are
    /// left at that point. Returns `None` if that takes more nodes than are `available`.
    pub(super) fn pack(&self, pods: &[PodTypeIx], available: &NodeCounts) -> Option<NodeCounts> {
        let mut sorted = pods.to_vec();
        sorted.sort_unstable();
        let mut unpacked: Vec<_> =
            sorted.chunk_by(usize::eq).map(|same| Unpacked { pod_type: same[0], count: same.len() }).collect();
        let mut nodes = self.no_nodes();
        let (mut taken, mut taken_by_best) = (Vec::new(), Vec::new());
        while !unpacked.is_empty() {
            let (mut best, mut best_value) = (None, 0.0);
            for node_type in (0..self.node_types.len()).filter(|&index| nodes.0[index] < available.0[index]) {
                let value = self.fill(node_type, &unpacked, &mut taken) / self.node_types[node_type].cost();
                if value > best_value {
                    (best, best_value) = (Some(node_type), value);
                    std::mem::swap(&mut taken_by_best, &mut taken);
                }
            }
            nodes.0[best?] += 1;
            for (pods, taken) in unpacked.iter_mut().zip(&taken_by_best) {
                pods.count -= taken;
            }
            unpacked.retain(|pods| pods.count > 0);
        }
        Some(nodes)
    }

    /// Fills one node so that CPU and memory run out together, and returns what its pods are worth. `taken` is set to
    /// how many pods the node takes of each entry of `unpacked`.
    fn fill(&self, node_type: NodeTypeIx, unpacked: &[Unpacked], taken: &mut Vec<usize>) -> f64 {
        taken.clear();
        taken.resize(unpacked.len(), 0);
        let node = &self.node_types[node_type];
        let (mut free, mut worth) = (node.free, 0.0);
        loop {
            let fitting = unpacked.iter().enumerate().filter(|&(entry, pods)| {
                let pod = &self.pod_types[pods.pod_type];
                taken[entry] < pods.count && pod.suits[node_type] && pod.requests.fit_in(free)
            });
            let (free_cpu, free_memory) = node.cpu_and_memory_shares(free);
            let (mut best, mut best_score) = (None, f32::NEG_INFINITY);
            for (entry, pods) in fitting.take(MAX_COMPARED) {
                let (cpu, memory) = node.cpu_and_memory_shares(self.pod_types[pods.pod_type].requests);
                // Dividing the dot product by the root of the length makes shape and size count alike.
                let length = (cpu * cpu + memory * memory).max(f32::MIN_POSITIVE).sqrt();
                let score = (cpu * free_cpu + memory * free_memory) / length.sqrt();
                if score > best_score {
                    (best, best_score) = (Some(entry), score);
                }
            }
            let Some(entry) = best else { return worth };
            let pod = &self.pod_types[unpacked[entry].pod_type];
            taken[entry] += 1;
            free = free.combine(pod.requests, |free, requested| free - requested);
            worth += pod.worth;
        }
    }
}
