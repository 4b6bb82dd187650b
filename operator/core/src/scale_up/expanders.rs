//! Ranks the nodes that could be added next, by the config's chain of expanders.

use std::hash::{Hash, Hasher};

use rustc_hash::FxHasher;

use super::{fill::Load, supply::Offer};
use crate::{fleet::Group, settings::Expander};

/// Scores closer than one part in this many are a tie, which the next expander breaks.
const RESOLUTION: f64 = 1000.0;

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
    pub(super) group: &'a Group,
    pub(super) offer: &'a Offer,
    pub(super) load: &'a Load,
    /// Its price, if the price of each of its rivals is known too.
    pub(super) price: Option<f64>,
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
            Expander::Price => self.price.map_or(0, |price| relative(self.load.worth) - relative(price)),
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

    /// The unused shares of CPU, of memory and of the GPUs, added up. What the node itself reserves counts as unused.
    fn waste(&self) -> f64 {
        let capacity = &self.offer.template.capacity;
        let unused = |name: &str| {
            let used = self.offer.free.get(name).saturating_sub(self.load.room.get(name));
            1.0 - used as f64 / capacity.get(name).max(1) as f64
        };
        let gpus = capacity.extended.iter().map(|(name, _)| &**name).filter(|name| name.contains("gpu"));
        ["cpu", "memory"].into_iter().chain(gpus).map(unused).sum()
    }
}
