//! Ranks the nodes that could be added next, by the config's chain of expanders.

use std::hash::{Hash, Hasher};

use rustc_hash::FxHasher;

use super::{equivalence::PodEquivalenceGroup, fill::PackedNode, supply::ExpansionOption};
use crate::{node_group::Group, settings::Expander};

/// Scores closer than one part in this many are a tie, which the next expander breaks.
const RESOLUTION: f64 = 1000.0;
/// How far a node is expected to get the average pod rather than those planned for it. This and the next were tuned
/// on the bursts of `tests/scale_up/packing.rs`.
const DEALT_SHARE: f64 = 0.6;
/// The gap that is expected on each node, in standard deviations of the pods' worth.
const GAP_IN_DEVIATIONS: f64 = 2.5;

/// The average of some pods, and how much they differ.
#[derive(Debug, Clone, Copy)]
pub(super) struct Mix {
    cpu: f64,
    memory: f64,
    worth: f64,
    deviation: f64,
}

impl Mix {
    /// The mix of the pods that these demands have left.
    pub(super) fn of(demands: &[PodEquivalenceGroup], chosen: &[usize]) -> Self {
        let total = |amount: &dyn Fn(&PodEquivalenceGroup) -> f64| -> f64 {
            chosen.iter().map(|&at| amount(&demands[at]) * f64::from(demands[at].left)).sum()
        };
        let pods = total(&|_| 1.0).max(1.0);
        let worth = total(&|demand| demand.worth) / pods;
        Self {
            cpu: total(&|demand| demand.class.requests.cpu as f64) / pods,
            memory: total(&|demand| demand.class.requests.memory as f64) / pods,
            worth,
            deviation: (total(&|demand| (demand.worth - worth).powi(2)) / pods).sqrt(),
        }
    }
}

/// One score for each expander of the chain, which has no use for more than the six that there are. Higher wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank([i64; 6]);

impl Rank {
    /// Above every real rank.
    pub(super) const UNKNOWN: Self = Self([i64::MAX; 6]);
}

/// A node that could be added, and the pods that it would take.
#[derive(Debug, Clone, Copy)]
pub(super) struct Candidate<'a> {
    /// The first of the similar groups that it is from, so that its rank is the same whichever of them is next.
    pub(super) group: &'a Group,
    pub(super) offer: &'a ExpansionOption,
    pub(super) load: &'a PackedNode,
    /// Its price, if the price of each of its rivals is known too.
    pub(super) price: Option<f64>,
    /// The pods that are being packed.
    pub(super) mix: Mix,
    /// What `Random` draws from. It follows from the pods, so that planning again gives the same answer.
    pub(super) seed: u64,
}

impl Candidate<'_> {
    pub(super) fn rank(&self, chain: &[Expander]) -> Rank {
        let mut rank = Rank([0; 6]);
        let distinct = chain.iter().enumerate().filter(|(at, expander)| !chain[..*at].contains(expander));
        for (score, (_, expander)) in rank.0.iter_mut().zip(distinct) {
            *score = self.score(*expander);
        }
        rank
    }

    fn score(&self, expander: Expander) -> i64 {
        let relative = |amount: f64| (amount.max(f64::MIN_POSITIVE).ln() * RESOLUTION).round() as i64;
        match expander {
            Expander::Priority => self.group.policy.priority.into(),
            Expander::Price => self.price.map_or(0, |price| relative(self.expected_worth()) - relative(price)),
            Expander::LeastWaste => -(self.waste() * RESOLUTION).round() as i64,
            Expander::MostPods => self.load.pods.into(),
            Expander::LeastNodes => relative(self.load.worth),
            Expander::Random => {
                let mut hasher = FxHasher::default();
                (self.seed, &*self.group.id.name).hash(&mut hasher);
                fastrand::Rng::with_seed(hasher.finish()).i64(0..i64::MAX)
            }
        }
    }

    /// What the node will hold once the scheduler has placed the pods in its own way. It deals each workload out over
    /// all nodes, so a node gets something like the average pod, and it leaves a gap on each, which costs a small node
    /// more than a large one. With pods that are all alike, this is what was planned.
    fn expected_worth(&self) -> f64 {
        let (free, mix, planned) = (&self.offer.free, self.mix, self.load.worth);
        let average_pods = (free.cpu as f64 / mix.cpu).min(free.memory as f64 / mix.memory);
        let dealt = planned.min(average_pods * mix.worth);
        let filled = planned + (dealt - planned) * DEALT_SHARE;
        filled / (1.0 + GAP_IN_DEVIATIONS * mix.deviation / planned)
    }

    /// The unused shares of CPU, of memory and of the GPUs, added up. What the node itself reserves counts as unused.
    fn waste(&self) -> f64 {
        let capacity = &self.offer.template.capacity;
        let unused = |name: &str| {
            let used = self.offer.free.get(name).saturating_sub(self.load.room.get(name));
            1.0 - used as f64 / capacity.get(name).max(1) as f64
        };
        let gpus = capacity.accelerators().map(|(name, _)| &**name);
        ["cpu", "memory"].into_iter().chain(gpus).map(unused).sum()
    }
}
