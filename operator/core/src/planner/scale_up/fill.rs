//! Chooses the pods for one new node.

use super::equivalence::{PodEquivalenceGroup, PodGroupIx};
use crate::{
    model::Resources,
    planner::price::worth,
    scheduler::{NodeIx, Simulation},
};

/// How many of the largest pod groups that fit are compared for each place on a node. This keeps the work for a node
/// the same however many kinds of pod are pending.
pub(super) const MAX_COMPARED: usize = 24;
/// How much a pod's shape counts against its size, from 0 to 1. Going by shape alone would pack tighter than the
/// scheduler can follow.
const SHAPE_OVER_SIZE: f64 = 0.8;
/// How many zones pods are taken to spread over when room is reserved for them. If there are fewer, later pods use what
/// is left.
const USUAL_ZONES: u32 = 3;

/// A new node and the pods that it has been given.
#[derive(Debug)]
pub(super) struct PackedNode {
    pub(super) node: NodeIx,
    /// What was free before the first pod.
    initially_free: Resources,
    /// What is neither taken nor reserved.
    pub(super) free: Resources,
    /// What the pods are worth, including those that room is only reserved for.
    pub(super) worth: f64,
    /// How many pods there are, including those that room is only reserved for.
    pub(super) pods: u32,
    /// The pod group of each pod that was placed.
    pub(super) placed: Vec<PodGroupIx>,
}

/// Fills one node after another. It is reused so that a fill allocates next to nothing.
#[derive(Debug)]
pub(super) struct Filler {
    /// One for each pod group.
    progress: Vec<Progress>,
    /// Counts the fills. Progress from an earlier fill is ignored, which saves clearing it.
    generation: u32,
}

/// How one pod group has fared on the node that is being filled.
#[derive(Debug, Clone, Copy, Default)]
struct Progress {
    generation: u32,
    placed: u32,
    /// For how many pods room is reserved that cannot be placed yet.
    reserved: u32,
    /// The pod group is not tried again until the node has this many pods.
    retry_at_pods: u32,
}

impl Filler {
    pub(super) fn new(pod_groups: usize) -> Self {
        Self { progress: vec![Progress::default(); pod_groups], generation: 0 }
    }

    /// Fills a node with one pod from `first` and then with the best from `rest`. Both are sorted largest first.
    /// Returns `None` if no pod of `first` fits.
    ///
    /// The pods are placed in the simulation only. Their pod groups learn of it in [`PackedNode::commit`].
    pub(super) fn fill(
        &mut self,
        simulation: &mut Simulation,
        pod_groups: &[PodEquivalenceGroup],
        node: NodeIx,
        first: &[PodGroupIx],
        rest: &[PodGroupIx],
    ) -> Option<PackedNode> {
        self.generation += 1;
        let mut packed = PackedNode::empty(node, simulation.free(node));
        let mut choices = first;
        while let Some(index) = self.pick(pod_groups, choices, &packed) {
            let pod_group = &pod_groups[index];
            let mut progress = self.progress_of(index);
            let class = pod_group.next_class(progress.placed as usize);
            if progress.reserved == 0 && simulation.fits(class, node) {
                simulation.place(class, node);
                packed.count(pod_group);
                packed.placed.push(index);
                progress.placed += 1;
                choices = rest;
            } else if progress.may_reserve(pod_group) {
                packed.count(pod_group);
                progress.reserved += 1;
            } else if pod_group.has_pod_affinity() {
                // The next pod may be the one that these pods must be near.
                progress.retry_at_pods = packed.pods + 1;
            } else {
                progress.retry_at_pods = u32::MAX;
            }
            self.progress[index] = progress;
        }
        (!packed.placed.is_empty()).then_some(packed)
    }

    fn progress_of(&self, pod_group: PodGroupIx) -> Progress {
        let progress = self.progress[pod_group];
        if progress.generation == self.generation {
            progress
        } else {
            Progress { generation: self.generation, ..Progress::default() }
        }
    }

    /// The pod group whose shape is most like that of the free room, so that CPU and memory run out together.
    fn pick(
        &self,
        pod_groups: &[PodEquivalenceGroup],
        choices: &[PodGroupIx],
        packed: &PackedNode,
    ) -> Option<PodGroupIx> {
        if packed.free.pods <= 0 {
            return None;
        }
        let free_worth = worth(&packed.free);
        let too_large = choices.partition_point(|&index| pod_groups[index].worth > free_worth);
        let candidates = choices[too_large..].iter().copied().filter(|&index| {
            let pod_group = &pod_groups[index];
            pod_group.class.requests.fits_in(&packed.free) && self.progress_of(index).may_try(pod_group, packed)
        });
        let (free_cpu, free_memory) = packed.cpu_and_memory_shares(&packed.free);
        let (mut best, mut best_score) = (None, f64::NEG_INFINITY);
        for index in candidates.take(MAX_COMPARED) {
            let (cpu, memory) = packed.cpu_and_memory_shares(&pod_groups[index].class.requests);
            // The dot product favours large pods. Dividing by the whole length would leave only the angle.
            let length_squared = (cpu * cpu + memory * memory).max(f64::MIN_POSITIVE);
            let score = (cpu * free_cpu + memory * free_memory) / length_squared.powf(SHAPE_OVER_SIZE / 2.0);
            if score > best_score {
                (best, best_score) = (Some(index), score);
            }
        }
        best
    }
}

impl Progress {
    fn may_try(self, pod_group: &PodEquivalenceGroup, packed: &PackedNode) -> bool {
        self.placed + self.reserved < pod_group.unplaced && self.retry_at_pods <= packed.pods
    }

    /// Whether a pod that the node refuses now can follow once other zones have their nodes. If no room were reserved
    /// for such pods, the node would be ranked by a single one, and the smallest machine would always win.
    fn may_reserve(self, pod_group: &PodEquivalenceGroup) -> bool {
        self.placed > 0
            && pod_group.only_spreads_over_zones()
            && self.placed + self.reserved < pod_group.unplaced.div_ceil(USUAL_ZONES)
    }
}

impl PackedNode {
    fn empty(node: NodeIx, free: &Resources) -> Self {
        Self { node, initially_free: free.clone(), free: free.clone(), worth: 0.0, pods: 0, placed: Vec::new() }
    }

    /// Counts one more pod, placed or reserved for.
    fn count(&mut self, pod_group: &PodEquivalenceGroup) {
        self.free -= &pod_group.class.requests;
        self.worth += pod_group.worth;
        self.pods += 1;
    }

    /// Some resources as shares of the empty node.
    fn cpu_and_memory_shares(&self, resources: &Resources) -> (f64, f64) {
        let share = |amount: i64, whole: i64| amount.max(0) as f64 / whole.max(1) as f64;
        (share(resources.cpu, self.initially_free.cpu), share(resources.memory, self.initially_free.memory))
    }

    /// Tells the pod groups which of their pods have been placed.
    pub(super) fn commit(&self, pod_groups: &mut [PodEquivalenceGroup]) {
        for &index in &self.placed {
            pod_groups[index].record_placement(self.node);
        }
    }

    /// Gives the room that is left on a committed node to as many pods of one pod group as it takes.
    pub(super) fn top_up(
        &mut self,
        simulation: &mut Simulation,
        index: PodGroupIx,
        pod_group: &mut PodEquivalenceGroup,
    ) {
        while pod_group.class.requests.fits_in(&self.free) && pod_group.next_fits(simulation, self.node) {
            pod_group.place(simulation, self.node);
            self.count(pod_group);
            self.placed.push(index);
        }
        if pod_group.unplaced > 0
            && pod_group.depends_on_others()
            && pod_group.class.requests.fits_in(simulation.free(self.node))
        {
            pod_group.refused_by.push(self.node);
        }
    }
}
