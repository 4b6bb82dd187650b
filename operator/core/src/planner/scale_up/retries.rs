//! Buys for the demands that nodes have been bought for in vain, after all others have been served.

use std::collections::BTreeMap;

use super::{equivalence::PodEquivalenceGroup, pack::Packer, stages, supply::Supply};
use crate::{
    cloud::GroupId,
    node_group::purchases::{DemandKey, IncreaseCause, LaunchReason},
    plan::Inputs,
    scheduler::{NodeIx, Simulation},
};

/// Notes on each demand the backoffs that hold for it, and the groups that it should try last.
pub(super) fn restrain(supply: &Supply, demands: &mut [PodEquivalenceGroup]) {
    let Inputs { node_groups, .. } = supply.inputs;
    let restrictions = &node_groups.restrictions;
    if restrictions.backoffs.is_empty() && restrictions.avoided.is_empty() {
        return;
    }
    for demand in demands {
        let key = match &demand.policy {
            Some(policy) => LaunchReason::headroom(policy).demand,
            None => DemandKey::of_pods(&demand.class),
        };
        demand.backoffs = restrictions.selecting(&key);
        let failed = key.needs().and_then(|needs| restrictions.avoided.get(&needs)).map_or(&[][..], Vec::as_slice);
        demand.avoided = places(supply, failed.iter());
        // Similar groups are mostly made the same way, so after two failures the next try goes to one that is not.
        if failed.len() > 1 {
            let groups = failed.iter().filter_map(|id| node_groups.group(id));
            demand.doubted = places(supply, groups.flat_map(|group| &group.similarity.similar));
        }
        demand.sits_out = !demand.backoffs.is_empty();
    }
}

/// The places of these groups in the fleet. A group that has nodes on their way is left out, because those still count:
/// otherwise one odd node would have a whole burst bought twice.
fn places<'g>(supply: &Supply, groups: impl Iterator<Item = &'g GroupId>) -> Vec<usize> {
    groups
        .filter_map(|id| supply.inputs.node_groups.position(id))
        .map(|group| group.0)
        .filter(|&at| supply.accounts[at].stock == 0)
        .collect()
}

/// Serves the restrained demands that still have pods left, as far as their backoffs allow.
pub(super) fn provide<'a>(
    supply: &mut Supply<'a>,
    simulation: &mut Simulation,
    demands: &mut Vec<PodEquivalenceGroup<'a>>,
    cause: IncreaseCause,
) {
    let is_restrained = |demand: &mut PodEquivalenceGroup| {
        demand.left > 0 && (demand.sits_out || !demand.avoided.is_empty() || !demand.doubted.is_empty())
    };
    let mut by_backoffs = BTreeMap::<Vec<usize>, Vec<PodEquivalenceGroup>>::new();
    for demand in demands.extract_if(.., is_restrained) {
        by_backoffs.entry(demand.backoffs.clone()).or_default().push(demand);
    }
    for (backoffs, mut alike) in by_backoffs {
        supply.heeded = backoffs;
        for demand in &mut alike {
            demand.sits_out = false;
        }
        pack(supply, simulation, &mut alike, cause);
        while open_more_groups(&mut alike) {
            pack(supply, simulation, &mut alike, cause);
        }
        demands.append(&mut alike);
    }
    supply.heeded.clear();
}

/// Lets each demand that has pods left try its next choice, and says whether any had one. The groups that have failed
/// it come last, and of those the one that failed longest ago comes first, so that trials go round.
fn open_more_groups(demands: &mut [PodEquivalenceGroup]) -> bool {
    let mut opened = false;
    for demand in demands.iter_mut().filter(|demand| demand.left > 0) {
        if !demand.doubted.is_empty() {
            demand.doubted.clear();
            opened = true;
        } else if !demand.avoided.is_empty() {
            demand.avoided.remove(0);
            opened = true;
        }
    }
    opened
}

fn pack<'a>(
    supply: &mut Supply<'a>,
    simulation: &mut Simulation,
    demands: &mut [PodEquivalenceGroup<'a>],
    cause: IncreaseCause,
) {
    // Headroom has been tried on these already, and only on its own policy's.
    if cause == IncreaseCause::Pods {
        let mut new_nodes: Vec<NodeIx> = supply.added.keys().copied().collect();
        new_nodes.sort_unstable();
        for demand in demands.iter_mut().filter(|demand| demand.left > 0) {
            demand.refused_by.extend(&new_nodes);
            demand.retry(simulation);
        }
    }
    let (reaches, tiers) = stages::arrange(supply, simulation, demands);
    Packer::run(supply, simulation, demands, (&reaches, tiers), cause);
}
