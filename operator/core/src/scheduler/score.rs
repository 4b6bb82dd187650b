//! How kube-scheduler's default profile scores the nodes that pass its filters.
//!
//! A plan chooses its own nodes for pods, and so needs no score. These are for forecasts of what the real scheduler
//! will do. Each plugin's score is on a scale of 0 to 1 here, where kube-scheduler's is 0 to 100.

use std::ops::Add;

/// The shares of a node's allocatable CPU and memory that would be left with the pod on it.
///
/// The type of float is the caller's choice, because one that scores many nodes at once is twice as fast with `f32`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct FreeShares<F> {
    pub cpu: F,
    pub memory: F,
}

impl<F: Copy + PartialOrd + Add<Output = F>> FreeShares<F> {
    /// Twice the score of `NodeResourcesFit` with its default strategy, `LeastAllocated`, which is their mean.
    #[inline]
    pub fn twice_least_allocated(self) -> F {
        self.cpu + self.memory
    }

    /// The sum of that plugin's score and `NodeResourcesBalancedAllocation`'s, less a constant. The second takes off
    /// half the difference between the shares, and their mean less that is the smaller share.
    #[inline]
    pub fn least_and_balanced_allocation(self) -> F {
        if self.cpu < self.memory { self.cpu } else { self.memory }
    }
}

/// `PodTopologySpread` with its built-in constraints, which softly spread each workload over hosts and zones.
///
/// A node's raw score is the weighted count of the workload's pods on it and in its zone. Lower is better.
pub(crate) mod default_spread {
    /// The plugin's weight in the default profile. The two plugins for resources have a weight of 1 each.
    const PLUGIN_WEIGHT: f32 = 2.0;
    /// What the plugin adds to every raw score: the `maxSkew` of 3 for hosts and of 5 for zones, less one each.
    const RAW_SCORE_OFFSET: f32 = 6.0;

    /// What one pod adds to the raw score, for a topology key with this many domains.
    pub fn pod_weight(domains: usize) -> f32 {
        (domains as f32 + 2.0).ln()
    }

    /// What each unit of raw score takes off a node's total. The plugin normalizes by the highest raw score.
    #[inline]
    pub fn penalty_per_unit(highest_raw_score: f32) -> f32 {
        PLUGIN_WEIGHT / (RAW_SCORE_OFFSET + highest_raw_score)
    }
}
