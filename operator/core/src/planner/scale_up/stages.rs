//! The order in which pod groups are packed.
//!
//! Higher priority comes first, so that it wins when a limit is reached. Within a priority, the pods with the fewest
//! options come first, since the others can use what is left of the nodes that those need anyway.

use std::{cmp::Reverse, collections::BTreeMap};

use super::{
    eligibility::{Eligibility, OptionSet},
    equivalence::{PodEquivalenceGroup, PodGroupIx},
};

/// Pod groups of one priority that could use the same options, but for their size. They share nodes, and a node is
/// ranked by how well it packs them.
#[derive(Debug)]
pub(super) struct Tier {
    /// The largest pods come first.
    pub(super) pod_groups: Vec<PodGroupIx>,
    /// The pods that the fewest options are large enough for come first.
    pub(super) stages: Vec<Stage>,
}

/// The pod groups of a tier that the same options are large enough for. Every node that is added for a stage takes at
/// least one of the stage's pods, and is then filled from the whole tier.
#[derive(Debug)]
pub(super) struct Stage {
    /// The largest pods come first.
    pub(super) pod_groups: Vec<PodGroupIx>,
    pub(super) options: OptionSet,
}

/// The tiers in the order in which to pack them. Pod groups that can use no option are left out.
pub(super) fn tiers(pod_groups: &[PodEquivalenceGroup], eligibility: &[Eligibility]) -> Vec<Tier> {
    let smallest_first = |options: &OptionSet| (options.len(), options.number);
    let mut by_tier = BTreeMap::<_, Vec<PodGroupIx>>::new();
    for (index, eligibility) in eligibility.iter().enumerate() {
        if !eligibility.possible.is_empty() {
            let key = (Reverse(pod_groups[index].class.priority), smallest_first(&eligibility.at_any_size));
            by_tier.entry(key).or_default().push(index);
        }
    }
    let mut tiers = Vec::new();
    for members in by_tier.into_values() {
        let mut stages = BTreeMap::new();
        for &index in &members {
            let options = &eligibility[index].certain;
            let empty_stage = || Stage { pod_groups: Vec::new(), options: options.clone() };
            stages.entry(smallest_first(options)).or_insert_with(empty_stage).pod_groups.push(index);
        }
        tiers.push(Tier { pod_groups: members, stages: stages.into_values().collect() });
    }
    tiers
}
