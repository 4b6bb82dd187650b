//! Finds the budgets and annotations that hold nodes.

use std::{
    collections::{BTreeMap, BTreeSet},
    iter,
};

use super::change::Pin;
use crate::{
    cost::workload::Workload,
    eviction::{
        RecentEvictions,
        pods::{DrainabilityRules, SpentBudgets},
    },
    model::{Node, Pod},
    node_group::Group,
    plan::{BlockingPodReason, Inputs, ScaleDownPlan, UnremovableReason},
    planner::price::node_price_or_guess,
    settings::Consolidation,
};

/// Nobody will change more things than this at once to free a node.
const MAX_PINS: usize = 3;

/// Each set of pins that is all that holds some node. The sets that hold the dearest nodes come first.
pub(super) fn find(inputs: &Inputs, plan: &ScaleDownPlan) -> Vec<BTreeSet<Pin>> {
    let recent_evictions = RecentEvictions::default();
    let mut rules = DrainabilityRules::new(*inputs, &recent_evictions);
    let mut held = BTreeMap::<BTreeSet<Pin>, (f64, f64)>::new();
    for (node, group, _) in inputs.managed_nodes() {
        let is_too_busy = match plan.why_kept(&node.name) {
            Some(
                UnremovableReason::Annotated(_)
                | UnremovableReason::BlockedByPod { .. }
                | UnremovableReason::DisruptionBudget { .. },
            ) => false,
            // A busy node could still be replaced, and the plan does not say what has prevented that.
            Some(UnremovableReason::Utilized { .. }) if group.scale_down.consolidation == Consolidation::Replace => {
                true
            }
            _ => continue,
        };
        let Some(pins) = pins_on(node, group, &mut rules, inputs) else { continue };
        if (1..=MAX_PINS).contains(&pins.len()) {
            // This only orders the trials, so a guess at the price will do.
            let (quiet, busy) = held.entry(pins).or_default();
            *(if is_too_busy { busy } else { quiet }) += node_price_or_guess(group, node);
        }
    }
    let mut held: Vec<_> = held.into_iter().collect();
    held.sort_by(|(_, left), (_, right)| right.0.total_cmp(&left.0).then(right.1.total_cmp(&left.1)));
    held.into_iter().map(|(pins, _)| pins).collect()
}

/// All that pins a node, or `None` if one of its pods holds it in a way that no budget or annotation changes.
fn pins_on(node: &Node, group: &Group, rules: &mut DrainabilityRules, inputs: &Inputs) -> Option<BTreeSet<Pin>> {
    let mut pins = BTreeSet::new();
    pins.extend(node.protection().map(|annotation| Pin::NodeAnnotation(group.id.clone(), annotation)));
    for pod in &inputs.cluster.node_pods(&node.name).pods {
        if let Err(UnremovableReason::BlockedByPod { why, .. }) = rules.check(iter::once(&**pod), SpentBudgets::Block) {
            pins.insert(pin_for(pod, &why)?);
        }
        if let Some(budget) = rules.budget_of(pod).filter(|budget| budget.allowed == 0) {
            pins.insert(Pin::Budget(budget.key.clone()));
        }
    }
    Some(pins)
}

fn pin_for(pod: &Pod, why: &BlockingPodReason) -> Option<Pin> {
    let workload = Workload::of(pod);
    match why {
        BlockingPodReason::NotSafeToEvict => Some(Pin::NotSafeToEvict(workload)),
        BlockingPodReason::DoNotDisrupt(None) => Some(Pin::DoNotDisrupt(workload)),
        // An eviction is the end of a pod that has no controller, so that is never advised.
        BlockingPodReason::LocalStorage(_)
        | BlockingPodReason::CustomController(_)
        | BlockingPodReason::SystemPod(None) => Some(Pin::NeedsSafeToEvict(workload, why.to_string())),
        _ => None,
    }
}
