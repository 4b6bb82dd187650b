//! Which pods the scheduler would leave over, in each of some ways that things may go.
//!
//! The trials follow from the queue alone, so a later plan for the same pods gets the same answers.

use std::{cmp::Reverse, ops::Range};

use fastrand::Rng;

use super::{
    market::{Market, Order},
    scheduler::{MAX_NODES, Scheduler},
};

/// The trials in which all nodes join together and the pods come roughly in the order of the queue.
pub(super) const LIKELY: Range<usize> = 0..10;
/// Those, and others in which the pods come in any order or the nodes join one after another.
pub(super) const ALL: Range<usize> = 0..32;
/// How far a pod strays from its place in a likely trial, as a share of the queue. Retries and back-off do that.
const STRAY: f64 = 0.15;
/// Of a longer queue an even sample is tried, on as much smaller a fleet.
const MOST_PODS: usize = 800;
/// What a pod costs to handle, besides the look at each node.
const EFFORT_PER_POD: usize = 12;

#[derive(Debug)]
struct Trial {
    pods: Vec<usize>,
    /// In how many batches the nodes join.
    waves: usize,
}

/// The trials of one pool. Its orders and pods are those of the sample.
#[derive(Debug)]
pub(super) struct Forecast<'a> {
    pub(super) market: &'a Market,
    /// The pods, by kind.
    pub(super) pods: Vec<usize>,
    /// How many real pods and nodes each one here stands for.
    pub(super) scale: u32,
    stock: Order,
    trials: Vec<Trial>,
    scheduler: Scheduler<'a>,
    effort_left: u64,
}

impl<'a> Forecast<'a> {
    /// `queue` has the kind of each pod, in the order in which the scheduler will take them.
    pub(super) fn new(market: &'a Market, queue: &[usize], effort: u64) -> Self {
        let scale = queue.len().div_ceil(MOST_PODS).max(1) as u32;
        let mut rng = Rng::with_seed(0);
        let pods: Vec<_> = queue.chunks(scale as usize).map(|chunk| chunk[rng.usize(..chunk.len())]).collect();
        let trials = ALL.map(|number| trial(market, &pods, number)).collect();
        let stock = Order(market.machines.iter().map(|machine| (machine.stock + scale / 2) / scale).collect());
        Self { market, pods, scale, stock, trials, scheduler: Scheduler::new(market), effort_left: effort }
    }

    /// Whether a search may go on.
    pub(super) fn has_effort_left(&self) -> bool {
        self.effort_left > 0
    }

    /// How many real nodes come if this is bought.
    pub(super) fn nodes_with(&self, order: &Order) -> u32 {
        (self.stock.nodes() + order.nodes()) * self.scale
    }

    /// What may still be bought after this, or `None` if it is too much itself.
    pub(super) fn for_sale_after(&self, order: &Order) -> Option<Order> {
        let machines = self.market.machines.iter().zip(&order.0);
        let left = machines.map(|(machine, &bought)| (machine.for_sale / self.scale).checked_sub(bought));
        left.collect::<Option<_>>().map(Order).filter(|_| self.nodes_with(order) as usize <= MAX_NODES / 2)
    }

    /// The nodes that would hold these pods in a round after this order.
    pub(super) fn next_round(&mut self, order: &Order, pods: &[usize]) -> Option<Order> {
        self.spend(pods.len() * self.market.machines.len() * EFFORT_PER_POD);
        self.market.pack(pods, &self.for_sale_after(order)?)
    }

    /// The pods that find no place on the stock and this order.
    pub(super) fn left_over(&mut self, order: &Order, trial: usize) -> Vec<usize> {
        let node_groups = self.stock.plus(order);
        let mut nodes: Vec<_> = (0..node_groups.nodes() as usize).collect();
        let Trial { pods, waves } = &self.trials[trial];
        let (mut pods, waves) = (pods.clone(), *waves);
        if waves > 1 {
            Rng::with_seed(trial as u64).shuffle(&mut nodes);
        }
        self.scheduler.start(&node_groups);
        self.spend(self.market.kinds.len() * nodes.len() / 4);
        for wave in nodes.chunks(nodes.len().div_ceil(waves).max(1)) {
            self.spend(pods.len() * (nodes.len() + EFFORT_PER_POD));
            self.scheduler.join(wave.iter().copied());
            pods.retain(|&kind| self.scheduler.place(kind).is_none());
        }
        pods
    }

    fn spend(&mut self, effort: usize) {
        self.effort_left = self.effort_left.saturating_sub(effort as u64);
    }
}

fn trial(market: &Market, queue: &[usize], number: usize) -> Trial {
    let likely = LIKELY.contains(&number);
    let in_order = likely || number % 2 == 1;
    let stray = if in_order { (queue.len() as f64 * STRAY).max(8.0) } else { queue.len() as f64 * 100.0 };
    let mut rng = Rng::with_seed(number as u64);
    let turn = |(place, &kind): (usize, &usize)| {
        (Reverse(market.kinds[kind].priority), (place as f64 + rng.f64() * stray).to_bits(), kind)
    };
    let mut turns: Vec<_> = queue.iter().enumerate().map(turn).collect();
    turns.sort_unstable();
    let waves = if likely { 1 } else { [1, 2, 1, 4, 2, 8][number % 6] };
    Trial { pods: turns.into_iter().map(|(_, _, kind)| kind).collect(), waves }
}
