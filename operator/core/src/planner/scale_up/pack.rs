//! Adds nodes one at a time until every demand has a place or nothing more can be added.
//!
//! Each step fills a node of each family of similar groups, and keeps the one that the expanders rank highest. A
//! family's rank depends only on the pods that are left, never on which other families take part. So when the same
//! pods are planned again while their nodes are starting, the same steps come out, and nothing more is bought.
//! The exceptions are nodes that were asked for in separate plans, and pods that a family's zones treat differently.

use std::{
    cmp::Reverse,
    collections::BinaryHeap,
    hash::{BuildHasher, BuildHasherDefault},
};

use rustc_hash::{FxHashMap, FxHasher};

use super::{
    equivalence::PodEquivalenceGroup,
    expanders::{Candidate, Mix, Rank},
    fill::{Filler, PackedNode},
    stages::{Reach, Stage, Tier},
    supply::Supply,
};
use crate::{
    model::{Constraints, Interned},
    node_group::purchases::IncreaseCause,
    scheduler::Simulation,
    settings::Expander,
};

/// How often all stages are gone through. A further round only helps pods that must be near or level with others.
const ROUNDS: usize = 4;
/// A family that led stays in the lead while its nodes are worth this share of the one that it was ranked by.
/// Otherwise every family would be filled anew for every node.
const STILL_LEADS: f64 = 0.99;

/// The state of one packing.
pub(super) struct Packer<'p, 'a, 's> {
    supply: &'p mut Supply<'a>,
    simulation: &'p mut Simulation<'s>,
    demands: &'p mut [PodEquivalenceGroup<'a>],
    cause: IncreaseCause,
    reaches: &'p [Reach],
    filler: Filler,
    /// The demands that have pods left and an offer to use, in order.
    open: Vec<usize>,
    /// The demands that depend on others, by their rules. Those with the same rules hold one another up.
    peers: FxHashMap<Interned<Constraints>, Vec<usize>>,
    /// The demands that must be near other pods.
    followers: Vec<usize>,
    seed: u64,
}

/// Where a pass takes its nodes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Draw {
    Stock,
    Purchase,
}

/// A family in the running, ordered by the rank of the last node that it filled.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    rank: Rank,
    family: Reverse<usize>,
    /// The bits of what that node's pods were worth.
    worth: u64,
}

impl<'p, 'a, 's> Packer<'p, 'a, 's> {
    /// Places what is left of the demands on new nodes.
    pub(super) fn run(
        supply: &'p mut Supply<'a>,
        simulation: &'p mut Simulation<'s>,
        demands: &'p mut [PodEquivalenceGroup<'a>],
        (reaches, mut tiers): (&'p [Reach], Vec<Tier>),
        cause: IncreaseCause,
    ) {
        let Some(first) = demands.iter().find(|demand| demand.left > 0) else { return };
        let seed = BuildHasherDefault::<FxHasher>::default().hash_one(first.pods.last().map(|pod| &pod.uid));
        let open: Vec<_> = (0..demands.len()).filter(|&at| reaches[at].possible.contains(&true)).collect();
        let mut peers = FxHashMap::<_, Vec<_>>::default();
        let mut followers = Vec::new();
        for (at, demand) in demands.iter().enumerate().filter(|(_, it)| it.left > 0 && it.depends_on_others()) {
            peers.entry(demand.class.constraints.clone()).or_default().push(at);
            followers.extend((!demand.class.constraints.affinity.is_empty()).then_some(at));
        }
        let filler = Filler::new(demands.len());
        let mut packer = Self { supply, simulation, demands, cause, reaches, filler, open, peers, followers, seed };
        for _ in 0..ROUNDS {
            if !packer.round(&mut tiers) {
                break;
            }
        }
    }

    /// Serves every stage once, and says whether another round might place more.
    fn round(&mut self, tiers: &mut [Tier]) -> bool {
        let nodes = self.supply.added.len();
        for Tier { demands: tier, stages } in tiers {
            for stage in stages {
                // A trial is given first where it is the only hope, before other pods use up the group's stock.
                if !(0..stage.offers.len()).any(|offer| stage.offers[offer] && self.has_more(offer)) {
                    self.try_zones(stage, tier);
                }
                self.serve(stage, tier, Draw::Stock);
                self.serve(stage, tier, Draw::Purchase);
                self.try_zones(stage, tier);
            }
        }
        let mut progress = self.supply.added.len() > nodes;
        for demand in self.demands.iter_mut() {
            progress |= demand.retry(self.simulation);
        }
        progress && self.demands.iter().any(|demand| demand.left > 0 && demand.depends_on_others())
    }

    fn serve(&mut self, stage: &mut Stage, tier: &mut Vec<usize>, draw: Draw) {
        self.prune(stage, tier);
        if stage.demands.is_empty() {
            return;
        }
        let priced = self.priced(stage);
        let mix = Mix::of(self.demands, tier);
        let entry = |family| Entry { rank: Rank::UNKNOWN, family: Reverse(family), worth: f64::INFINITY.to_bits() };
        let mut running: BinaryHeap<_> = (0..self.supply.families.len()).map(entry).collect();
        let mut resting = Vec::new();
        while let Some(mut entry) = running.pop().filter(|_| !stage.demands.is_empty() && !self.supply.is_exhausted()) {
            let family = entry.family.0;
            let mark = self.simulation.checkpoint();
            let Some((offer, load)) = self.fill_next(family, stage, tier, draw) else {
                resting.push(entry);
                continue;
            };
            let price = priced[family].then(|| self.price(family, stage)).flatten();
            let offered = &self.supply.offers[offer];
            let group = self.supply.group(self.supply.offers[self.supply.families[family][0]].group);
            let rank = Candidate { group, offer: offered, load: &load, price, mix, seed: self.seed }
                .rank(&self.supply.inputs.config.expanders);
            let still_leads = load.worth >= f64::from_bits(entry.worth) * STILL_LEADS;
            if !still_leads || rank > entry.rank {
                entry = Entry { rank, worth: load.worth.to_bits(), ..entry };
            }
            if running.peek().is_some_and(|rival| *rival > entry) {
                self.simulation.undo(mark);
            } else {
                if self.keep(offer, load) {
                    // A zone that was ahead may have been caught up with.
                    running.extend(resting.drain(..));
                }
                self.prune(stage, tier);
            }
            running.push(entry);
        }
    }

    fn prune(&self, stage: &mut Stage, tier: &mut Vec<usize>) {
        stage.demands.retain(|&at| self.demands[at].left > 0);
        tier.retain(|&at| self.demands[at].left > 0);
    }

    /// Adds a node to the family's smallest group that any of the stage's pods can use, and fills it.
    fn fill_next(&mut self, family: usize, stage: &Stage, tier: &[usize], draw: Draw) -> Option<(usize, PackedNode)> {
        let supply = &*self.supply;
        let available = |&offer: &usize| {
            let group = supply.offers[offer].group;
            let can_draw = || match draw {
                Draw::Stock => supply.accounts[group].stock > 0,
                Draw::Purchase => supply.group(group).blocked.is_none() && supply.can_buy(group).is_ok(),
            };
            stage.offers[offer] && can_draw() && supply.is_next(offer)
        };
        let mut offers: Vec<_> = self.supply.families[family].iter().copied().filter(available).collect();
        offers.sort_by_key(|&offer| supply.accounts[supply.offers[offer].group].size);
        offers.into_iter().find_map(|offer| Some((offer, self.fill(offer, &stage.demands, tier)?)))
    }

    fn fill(&mut self, offer: usize, anchors: &[usize], others: &[usize]) -> Option<PackedNode> {
        let mark = self.simulation.checkpoint();
        let node = self.simulation.add_node(&self.supply.offers[offer].template);
        let load = self.filler.fill(self.simulation, self.demands, node, anchors, others);
        if load.is_none() {
            self.simulation.undo(mark);
        }
        load
    }

    /// Makes a filled node part of the plan, and says whether it has pods that others may have been waiting for.
    fn keep(&mut self, offer: usize, mut load: PackedNode) -> bool {
        let group = self.supply.offers[offer].group;
        if self.supply.accounts[group].stock == 0 {
            self.supply.buy(group, self.cause);
        }
        self.supply.draw(self.simulation, offer, load.node);
        let riders = self.open.iter().copied().filter(|&at| self.reaches[at].certain[offer]);
        load.keep(self.simulation, self.demands, riders);

        load.placed.sort_unstable();
        load.placed.dedup();
        let placed = || load.placed.iter().map(|&at| &self.demands[at].class);
        let mut woken: Vec<_> =
            placed().filter_map(|class| self.peers.get(&class.constraints)).flatten().copied().collect();
        woken.extend(self.followers.iter().filter(|&&at| {
            let mut selectors = self.demands[at].class.constraints.affinity.iter().flat_map(|term| &term.selector);
            selectors.any(|selector| placed().any(|class| selector.matches(&class.labels)))
        }));
        woken.sort_unstable();
        woken.dedup();
        // Peers take turns, so one's place can open another's.
        while woken.iter().fold(false, |moved, &at| self.demands[at].retry(self.simulation) | moved) && woken.len() > 1
        {
        }
        self.open.retain(|&at| self.demands[at].left > 0);
        !woken.is_empty()
    }

    /// For pods that only some zones of a group would suit, hopes for one node in each such zone. Whether a trial has
    /// been made is read from when the group last grew, which a restart does not lose.
    fn try_zones(&mut self, stage: &Stage, tier: &[usize]) {
        for offer in 0..self.supply.offers.len() {
            let offered = &self.supply.offers[offer];
            if offered.zones.len() == 1 || offered.on_trial || !self.has_more(offer) || self.supply.is_exhausted() {
                continue;
            }
            let last_increase = self.supply.group(offered.group).last_increase;
            let is_free = self.supply.accounts[offered.group].stock > 0 || offered.had_newest;
            let wants = |&at: &usize| self.demands[at].left > 0 && self.reaches[at].possible[offer];
            let is_due = |&at: &usize| is_free || last_increase.is_none_or(|grew| grew < self.demands[at].since);
            let anchors: Vec<_> = stage.demands.iter().copied().filter(wants).filter(is_due).collect();
            if anchors.is_empty() {
                continue;
            }
            let others: Vec<_> = tier.iter().copied().filter(wants).collect();
            if let Some(load) = self.fill(offer, &anchors, &others) {
                self.supply.offers[offer].on_trial = true;
                self.keep(offer, load);
            }
        }
    }

    /// Whether the offer's group has stock or may grow.
    fn has_more(&self, offer: usize) -> bool {
        let group = self.supply.offers[offer].group;
        self.supply.accounts[group].stock > 0 || self.supply.can_buy(group).is_ok()
    }

    /// The lowest price among the family's groups that have more to give. They grow evenly whatever their prices.
    fn price(&self, family: usize, stage: &Stage) -> Option<f64> {
        let offers = self.supply.families[family].iter().filter(|&&offer| stage.offers[offer] && self.has_more(offer));
        offers.filter_map(|&offer| self.supply.group(self.supply.offers[offer].group).hourly_price()).reduce(f64::min)
    }

    /// For each family, whether every family that `Price` would compare it with has a price.
    fn priced(&self, stage: &Stage) -> Vec<bool> {
        let mut earlier = self.supply.inputs.config.expanders.iter().take_while(|it| **it != Expander::Price);
        let by_priority = earlier.any(|expander| *expander == Expander::Priority);
        let league = |family: usize| {
            let group = self.supply.group(self.supply.offers[self.supply.families[family][0]].group);
            by_priority.then_some(group.policy.priority)
        };
        let takes_part =
            |family: &usize| self.supply.families[*family].iter().any(|&it| stage.offers[it] && self.has_more(it));
        let unpriced =
            (0..self.supply.families.len()).filter(takes_part).filter(|&family| self.price(family, stage).is_none());
        let unpriced: Vec<_> = unpriced.map(league).collect();
        (0..self.supply.families.len()).map(|family| !unpriced.contains(&league(family))).collect()
    }
}
