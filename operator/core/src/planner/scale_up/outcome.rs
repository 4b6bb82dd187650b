//! Turns a packing into a plan: the increases, and what becomes of each pending pod.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use rustc_hash::FxHashMap;

use super::{equivalence::PodEquivalenceGroup, supply::Supply};
use crate::{
    model::{Key, Name, Placement},
    plan::{Increase, NoScaleUpReason, Rejection, ScaleUpPlan, Unplaced, Waiting, WaitsFor},
    scheduler::{FilterFailure, Simulation},
};

/// How long a pod may fit a node before we take it that the scheduler sees things otherwise.
const SCHEDULER_PATIENCE: SignedDuration = SignedDuration::from_mins(2);
/// The most pairs of a demand and a group that are explained, so that a flood of pods that all differ and fit nowhere
/// takes neither the time nor the memory of the pods that do fit.
const MAX_EXPLANATIONS: usize = 20_000;

/// Adds the increases to the plan, and the pods that have a place.
pub(super) fn record(
    supply: &Supply,
    simulation: &Simulation,
    demands: &[PodEquivalenceGroup],
    plan: &mut ScaleUpPlan,
) {
    let overdue = |since: Timestamp| supply.inputs.now.duration_since(since) > SCHEDULER_PATIENCE;
    let mut by_group = BTreeMap::<(usize, bool), Vec<Key>>::new();
    let mut by_node = BTreeMap::<_, Vec<Key>>::new();
    for demand in demands {
        for (at, (pod, home)) in demand.pods.iter().zip(&demand.homes).enumerate() {
            let pods = if let Some(origin) = supply.added.get(home) {
                by_group.entry(*origin).or_default()
            } else {
                let refused = at < demand.fitting_now
                    && pod.placement == Placement::Unschedulable
                    && overdue(pod.created.max(simulation.node(*home).ready_changed));
                by_node.entry((*home, refused)).or_default()
            };
            pods.push(pod.key.clone());
        }
        if let Some(group) = demand.waits_for {
            by_group.entry((group, false)).or_default().extend(demand.homeless());
        }
    }
    for ((node, refused), pods) in by_node {
        let node: Name = simulation.node(node).name.clone();
        if refused {
            plan.unplaced.push(Unplaced { pods, reasons: own(NoScaleUpReason::SchedulerRefuses(node)) });
        } else {
            plan.waiting.push(Waiting { pods, until: WaitsFor::Node(node) });
        }
    }
    for (at, account) in supply.accounts.iter().enumerate() {
        let group = supply.group(at);
        if let Some(pods) = by_group.remove(&(at, false)) {
            plan.waiting.push(Waiting { pods, until: WaitsFor::StartingNode(group.id.clone()) });
        }
        if let Some(cause) = account.cause {
            let pods = by_group.remove(&(at, true)).unwrap_or_default();
            let (from, to) = (group.target, group.target + account.bought);
            plan.increases.push(Increase { group: group.id.clone(), from, to, cause, pods });
        }
    }
}

fn own(obstacle: NoScaleUpReason) -> Vec<Rejection> {
    vec![Rejection { groups: Vec::new(), obstacle }]
}

/// Why the pods of one demand got no node.
#[derive(Default)]
struct Verdict {
    reasons: Vec<Rejection>,
    /// Whether some group will take them in a later plan.
    delayed: bool,
}

impl Verdict {
    fn add(&mut self, supply: &Supply, group: usize, obstacle: NoScaleUpReason) {
        let id = supply.group(group).id.clone();
        match self.reasons.iter_mut().rev().find(|rejection| rejection.obstacle == obstacle) {
            Some(rejection) => rejection.groups.push(id),
            None => self.reasons.push(Rejection { groups: vec![id], obstacle }),
        }
    }
}

/// Adds the pods that have no place to the plan, each with what stopped it in every group.
pub(super) fn explain(
    supply: &Supply,
    simulation: &mut Simulation,
    demands: &[PodEquivalenceGroup],
    plan: &mut ScaleUpPlan,
) {
    // Demands that differ only in name and labels, such as a StatefulSet's pods, are explained once.
    let mut kinds: Vec<(&PodEquivalenceGroup, Vec<Key>)> = Vec::new();
    let mut places = FxHashMap::default();
    for demand in demands.iter().filter(|demand| demand.left > 0) {
        if demand.waited.is_none() {
            plan.waiting.push(Waiting { pods: demand.homeless().collect(), until: WaitsFor::Delay });
            continue;
        }
        let class = &demand.class;
        let kind = (&class.namespace, &class.requests, &class.constraints, &class.volumes, demand.waited);
        let at = *places.entry((kind, &demand.backoffs)).or_insert_with(|| {
            kinds.push((demand, Vec::new()));
            kinds.len() - 1
        });
        kinds[at].1.extend(demand.homeless());
    }
    // The newest, since those are what someone is most likely to be looking at.
    kinds.sort_by_key(|(demand, _)| std::cmp::Reverse(demand.since));
    let rest = kinds.split_off(kinds.len().min((MAX_EXPLANATIONS / supply.accounts.len().max(1)).max(1)));
    let verdicts = judge(supply, simulation, &kinds);
    for ((_, pods), Verdict { mut reasons, delayed }) in kinds.into_iter().zip(verdicts) {
        // A group that would fit the pod is the nearest to a remedy.
        reasons.sort_by_key(|rejection| matches!(rejection.obstacle, NoScaleUpReason::FilterFailure(_)));
        if delayed {
            plan.waiting.push(Waiting { pods, until: WaitsFor::Delay });
        } else {
            plan.unplaced.push(Unplaced {
                pods,
                reasons: if reasons.is_empty() { own(NoScaleUpReason::NoGroups) } else { reasons },
            });
        }
    }
    if !rest.is_empty() {
        let pods = rest.into_iter().flat_map(|(_, pods)| pods).collect();
        plan.unplaced.push(Unplaced { pods, reasons: own(NoScaleUpReason::Unexplained) });
    }
}

fn judge(supply: &Supply, simulation: &mut Simulation, kinds: &[(&PodEquivalenceGroup, Vec<Key>)]) -> Vec<Verdict> {
    let mut verdicts: Vec<_> = kinds.iter().map(|_| Verdict::default()).collect();
    if kinds.is_empty() {
        return verdicts;
    }
    let mut by_group = supply.offers.chunk_by(|one, other| one.group == other.group).peekable();
    for group in 0..supply.accounts.len() {
        let Some(zones) = by_group.next_if(|zones| zones[0].group == group) else {
            verdicts.iter_mut().for_each(|verdict| verdict.add(supply, group, NoScaleUpReason::NoTemplate));
            continue;
        };
        // For each kind, the misfit in the first zone, unless some zone fits.
        let mut misfits: Vec<Option<FilterFailure>> = Vec::new();
        for (zone, offer) in zones.iter().enumerate() {
            let mark = simulation.checkpoint();
            let node = simulation.add_node(&offer.template);
            let checks = kinds.iter().map(|(demand, _)| simulation.check(&demand.class, node).err());
            if zone == 0 {
                misfits.extend(checks);
            } else {
                misfits.iter_mut().zip(checks).filter(|(_, here)| here.is_none()).for_each(|(first, _)| *first = None);
            }
            simulation.undo(mark);
        }
        for (((demand, _), misfit), verdict) in kinds.iter().zip(misfits).zip(&mut verdicts) {
            match misfit.map(NoScaleUpReason::FilterFailure).or_else(|| hindrance(supply, group, zones.len(), demand)) {
                Some(obstacle) => verdict.add(supply, group, obstacle),
                None => verdict.delayed = true,
            }
        }
    }
    verdicts
}

/// What keeps a group from growing for pods that its node would fit, unless it is only a matter of time.
fn hindrance(supply: &Supply, group: usize, zones: usize, demand: &PodEquivalenceGroup) -> Option<NoScaleUpReason> {
    if let Err(obstacle) = supply.within_backoffs(&demand.backoffs, group).and_then(|()| supply.can_buy(group)) {
        return Some(obstacle);
    }
    if demand.waited < Some(supply.group(group).policy.scale_up.new_pod_delay) || supply.is_exhausted() {
        return None;
    }
    (zones > 1).then_some(NoScaleUpReason::ZoneNotChosen)
}
