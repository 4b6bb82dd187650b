//! Gives each node that a plan buys the reason by which it will be judged.

use std::collections::BTreeMap;

use super::{equivalence::PodEquivalenceGroup, supply::Supply};
use crate::{node_group::purchases::LaunchReason, plan::PlannedPurchase, scheduler::NodeIx};

/// The plan's purchases. A node that is bought for pods is bought for the largest of them.
pub(super) fn purchases(supply: &Supply, demands: &[PodEquivalenceGroup]) -> Vec<PlannedPurchase> {
    if supply.accounts.iter().all(|account| account.bought == 0) {
        return Vec::new();
    }
    let mut largest = BTreeMap::<(usize, NodeIx), &PodEquivalenceGroup>::new();
    for demand in demands {
        for home in &demand.homes {
            if let Some(&(group, true)) = supply.added.get(home) {
                let held = largest.entry((group, *home)).or_insert(demand);
                if demand.worth > held.worth {
                    *held = demand;
                }
            }
        }
    }
    let mut all = Vec::new();
    for (at, account) in supply.accounts.iter().enumerate().filter(|(_, account)| account.bought > 0) {
        let group = supply.group(at);
        let on_new_nodes = largest.range((at, NodeIx(0))..=(at, NodeIx(u32::MAX))).map(|(_, demand)| *demand);
        // A forecast can buy a node that it expects no pod on. Such nodes are shared out among the same demands.
        let mut bought_for: Vec<&PodEquivalenceGroup> = on_new_nodes.collect();
        if bought_for.is_empty() {
            bought_for.extend(demands.iter().filter(|demand| !demand.homes.is_empty()).take(1));
        }
        let for_pods = account.bought - account.for_minimum - account.for_headroom;
        let mut reasons = for_demands(bought_for.iter().copied().cycle().take(for_pods as usize));
        reasons.push((LaunchReason::minimum(&group.id), account.for_minimum));
        reasons.push((LaunchReason::headroom(&group.policy.name), account.for_headroom));
        for (reason, nodes) in reasons.into_iter().filter(|(_, nodes)| *nodes > 0) {
            all.push(PlannedPurchase { group: group.id.clone(), reason, nodes });
        }
    }
    all
}

/// Counts nodes by workload, given the demand of each. The pods of a StatefulSet are each a demand of their own.
fn for_demands<'a>(demands: impl Iterator<Item = &'a PodEquivalenceGroup<'a>>) -> Vec<(LaunchReason, u32)> {
    let mut by_workload = BTreeMap::new();
    for pod in demands.filter_map(|demand| demand.pods.first()) {
        let reason = LaunchReason::pod(pod);
        let bare_key = pod.class.owner.is_none().then(|| reason.demand.clone());
        let workload = (&pod.key.namespace, &pod.class.owner, reason.demand.needs(), bare_key);
        let (shared, nodes) = by_workload.entry(workload).or_insert((reason.clone(), 0));
        shared.demand = shared.demand.in_common_with(&reason.demand);
        *nodes += 1;
    }
    by_workload.into_values().collect()
}
