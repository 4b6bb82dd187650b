//! Which pods the scheduler would leave over, in each of several ways that things may go.
//!
//! The trials follow from the queue alone, so a later plan for the same pods gets the same answers.

use std::{cmp::Reverse, ops::Range};

use fastrand::Rng;

use super::{
    model::{Model, NodeCounts, PodTypeIx},
    scheduler::{MAX_NODES, Scheduler},
};

/// The trials in which all nodes join together, and the pods come roughly in the order of the queue.
pub(super) const LIKELY: Range<usize> = 0..10;
/// Those, and others in which the pods come in any order or the nodes join one after another.
pub(super) const ALL: Range<usize> = 0..32;
/// In how many waves the nodes join in those other trials, in turn.
const WAVES: [usize; 6] = [1, 2, 1, 4, 2, 8];
/// How far retries and backoff move a pod from its place in the queue: this share of the queue, or so many places if
/// that is more.
const JITTER_SHARE: f64 = 0.15;
const MIN_JITTER: f64 = 8.0;
/// A jitter of this many times the queue leaves nothing of its order.
const SHUFFLE_SHARE: f64 = 100.0;
/// Of a longer queue, an even sample is tried on correspondingly fewer nodes.
const MAX_SAMPLE: usize = 800;
/// The effort of handling a pod, apart from scoring each node for it.
const EFFORT_PER_POD: usize = 12;

/// The trials of one burst. All pods and counts of nodes here are those of the sample, unless they are called real.
#[derive(Debug)]
pub(super) struct Trials<'a> {
    pub(super) model: &'a Model,
    pub(super) pods: Vec<PodTypeIx>,
    /// How many real pods or nodes each one of the sample stands for.
    pub(super) scale: u32,
    upcoming: NodeCounts,
    trials: Vec<Trial>,
    scheduler: Scheduler<'a>,
    effort_left: u64,
}

impl<'a> Trials<'a> {
    /// `queue` has the real pods, in the order in which the scheduler will take them.
    pub(super) fn new(model: &'a Model, queue: &[PodTypeIx], effort: u64) -> Self {
        let scale = queue.len().div_ceil(MAX_SAMPLE).max(1) as u32;
        let mut rng = Rng::with_seed(0);
        let pods: Vec<_> = queue.chunks(scale as usize).map(|chunk| chunk[rng.usize(..chunk.len())]).collect();
        let trials = ALL.map(|number| Trial::new(model, &pods, number)).collect();
        let rounded = model.node_types.iter().map(|node_type| (node_type.upcoming + scale / 2) / scale);
        let upcoming = NodeCounts(rounded.collect());
        Self { model, pods, scale, upcoming, trials, scheduler: Scheduler::new(model), effort_left: effort }
    }

    /// Whether a search may go on.
    pub(super) fn has_effort_left(&self) -> bool {
        self.effort_left > 0
    }

    /// How many real nodes come if this is bought.
    pub(super) fn real_nodes_with(&self, purchase: &NodeCounts) -> u32 {
        (self.upcoming.total() + purchase.total()) * self.scale
    }

    pub(super) fn can_buy(&self, purchase: &NodeCounts) -> bool {
        self.available_after(purchase).is_some()
    }

    /// What may still be bought after a purchase, or `None` if the purchase itself is too much.
    fn available_after(&self, purchase: &NodeCounts) -> Option<NodeCounts> {
        if self.real_nodes_with(purchase) as usize > MAX_NODES / 2 {
            return None;
        }
        let mut available = Vec::with_capacity(purchase.0.len());
        for (node_type, &bought) in self.model.node_types.iter().zip(&purchase.0) {
            available.push((node_type.available / self.scale).checked_sub(bought)?);
        }
        Some(NodeCounts(available))
    }

    /// The nodes that would hold these pods in a round after this purchase, if they can be had.
    pub(super) fn next_round(&mut self, purchase: &NodeCounts, pods: &[PodTypeIx]) -> Option<NodeCounts> {
        self.spend(pods.len() * self.model.node_types.len() * EFFORT_PER_POD);
        self.model.pack(pods, &self.available_after(purchase)?)
    }

    /// The pods that, in one trial, find no room on the upcoming nodes and this purchase.
    pub(super) fn left_over(&mut self, purchase: &NodeCounts, trial: usize) -> Vec<PodTypeIx> {
        let counts = self.upcoming.plus(purchase);
        let mut nodes: Vec<_> = (0..counts.total() as usize).collect();
        let (mut pods, waves) = (self.trials[trial].queue.clone(), self.trials[trial].waves);
        if waves > 1 {
            Rng::with_seed(trial as u64).shuffle(&mut nodes);
        }
        self.scheduler.start(&counts);
        // Starting clears a number for each pod type and node, which is about a quarter of the work of scoring one.
        self.spend(self.model.pod_types.len() * nodes.len() / 4);
        for wave in nodes.chunks(nodes.len().div_ceil(waves).max(1)) {
            self.spend(pods.len() * (nodes.len() + EFFORT_PER_POD));
            self.scheduler.join(wave.iter().copied());
            pods.retain(|&pod| self.scheduler.place(pod).is_none());
        }
        pods
    }

    /// The pods that are left over in the first trial that leaves any.
    pub(super) fn left_over_in_any(&mut self, purchase: &NodeCounts) -> Option<Vec<PodTypeIx>> {
        ALL.map(|trial| self.left_over(purchase, trial)).find(|pods| !pods.is_empty())
    }

    fn spend(&mut self, effort: usize) {
        self.effort_left = self.effort_left.saturating_sub(effort as u64);
    }
}

/// One way that things may go.
#[derive(Debug)]
struct Trial {
    queue: Vec<PodTypeIx>,
    /// In how many waves the nodes join.
    waves: usize,
}

impl Trial {
    fn new(model: &Model, queue: &[PodTypeIx], number: usize) -> Self {
        let is_likely = LIKELY.contains(&number);
        let keeps_order = is_likely || number % 2 == 1;
        let pods = queue.len() as f64;
        let jitter = if keeps_order { (pods * JITTER_SHARE).max(MIN_JITTER) } else { pods * SHUFFLE_SHARE };
        let mut rng = Rng::with_seed(number as u64);
        let mut sorted = Vec::with_capacity(queue.len());
        for (place, &pod) in queue.iter().enumerate() {
            // The new place is never negative, so its bits sort as it does.
            let new_place = place as f64 + rng.f64() * jitter;
            sorted.push((Reverse(model.pod_types[pod].priority), new_place.to_bits(), pod));
        }
        sorted.sort_unstable();
        Self {
            queue: sorted.into_iter().map(|(_, _, pod)| pod).collect(),
            waves: if is_likely { 1 } else { WAVES[number % WAVES.len()] },
        }
    }
}
