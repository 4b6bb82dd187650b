//! Finds the pod groups that could use what is left of a new node, without going through all of them for every node.

use std::{cmp::Reverse, collections::BTreeMap};

use super::{
    eligibility::{Eligibility, OptionSet},
    equivalence::{PodEquivalenceGroup, PodGroupIx},
    options::OptionIx,
};
use crate::model::Resources;

/// The pod groups that had pods left when they were last looked at.
pub(super) struct Unfinished(Vec<WithSameOptions>);

struct WithSameOptions {
    options: OptionSet,
    /// The largest CPU request comes first, so that those that fit a nearly full node are at the end.
    pod_groups: Vec<Requests>,
}

/// A copy of a pod group's main requests, which is much quicker to scan than the pod groups are.
#[derive(Clone, Copy)]
struct Requests {
    cpu: i64,
    memory: i64,
    pod_group: PodGroupIx,
}

impl Unfinished {
    pub(super) fn new(pod_groups: &[PodEquivalenceGroup], eligibility: &[Eligibility]) -> Self {
        let mut by_options = BTreeMap::new();
        for (index, (pod_group, Eligibility { certain, .. })) in pod_groups.iter().zip(eligibility).enumerate() {
            let empty = || WithSameOptions { options: certain.clone(), pod_groups: Vec::new() };
            let Resources { cpu, memory, .. } = pod_group.class.requests;
            let same = by_options.entry(certain.number).or_insert_with(empty);
            same.pod_groups.push(Requests { cpu, memory, pod_group: index });
        }
        for same in by_options.values_mut() {
            same.pod_groups.sort_by_key(|requests| Reverse(requests.cpu));
        }
        Self(by_options.into_values().collect())
    }

    /// The pod groups, in order, that can use this option and whose CPU and memory fit in what is `free`. Those
    /// that turn out to be finished are dropped on the way.
    pub(super) fn fitting(
        &mut self,
        option: OptionIx,
        free: &Resources,
        pod_groups: &[PodEquivalenceGroup],
    ) -> Vec<PodGroupIx> {
        let mut fitting = Vec::new();
        for same in self.0.iter_mut().filter(|same| same.options.contains(option)) {
            // A pod that requests none of a resource fits even where that is overcommitted.
            let too_large = same.pod_groups.partition_point(|requests| requests.cpu > free.cpu.max(0));
            let mut kept = too_large;
            for position in too_large..same.pod_groups.len() {
                let requests = same.pod_groups[position];
                if requests.memory <= free.memory.max(0) {
                    if pod_groups[requests.pod_group].unplaced == 0 {
                        continue;
                    }
                    fitting.push(requests.pod_group);
                }
                same.pod_groups[kept] = requests;
                kept += 1;
            }
            same.pod_groups.truncate(kept);
        }
        fitting.sort_unstable();
        fitting
    }
}
