//! Parses the scale-up and scale-down settings that both the config and a policy can set.
//!
//! Each function lays a spec over the settings that it inherits: a policy's over the config's, and the config's over
//! the defaults.

use nodetide_core::{
    model::DisruptionReason,
    settings::{Consolidation, DrainBudget, NodeCount, ScaleDownSettings, ScaleUpSettings},
};
use nodetide_crds as api;

use super::{
    errors::FieldErrors,
    values::{budget_nodes, budget_window},
};

pub(super) fn scale_up(
    spec: &api::PolicyScaleUp,
    inherited: &ScaleUpSettings,
    errors: &mut FieldErrors,
) -> ScaleUpSettings {
    let backoff = &spec.backoff;
    ScaleUpSettings {
        max_node_provision_time: errors.interval(
            "spec.scaleUp.maxNodeProvisionTime",
            &spec.max_node_provision_time,
            inherited.max_node_provision_time,
        ),
        new_pod_delay: errors.duration("spec.scaleUp.newPodDelay", &spec.new_pod_delay, inherited.new_pod_delay),
        backoff_initial: errors.interval("spec.scaleUp.backoff.initial", &backoff.initial, inherited.backoff_initial),
        backoff_max: errors.interval("spec.scaleUp.backoff.max", &backoff.max, inherited.backoff_max),
        backoff_reset: errors.duration("spec.scaleUp.backoff.reset", &backoff.reset, inherited.backoff_reset),
    }
}

pub(super) fn scale_down(
    spec: &api::PolicyScaleDown,
    inherited: &ScaleDownSettings,
    errors: &mut FieldErrors,
) -> ScaleDownSettings {
    ScaleDownSettings {
        enabled: spec.enabled.unwrap_or(inherited.enabled),
        consolidation: match spec.consolidation {
            Some(api::Consolidation::Empty) => Consolidation::Empty,
            Some(api::Consolidation::Underutilized) => Consolidation::Underutilized,
            Some(api::Consolidation::Replace) => Consolidation::Replace,
            None => inherited.consolidation,
        },
        utilization_threshold: errors
            .share("spec.scaleDown.utilizationThreshold", spec.utilization_threshold, 0.0)
            .unwrap_or(inherited.utilization_threshold),
        gpu_utilization_threshold: errors
            .share("spec.scaleDown.gpuUtilizationThreshold", spec.gpu_utilization_threshold, 0.0)
            .unwrap_or(inherited.gpu_utilization_threshold),
        ignore_daemon_sets_utilization: spec
            .ignore_daemon_sets_utilization
            .unwrap_or(inherited.ignore_daemon_sets_utilization),
        ignore_mirror_pods_utilization: spec
            .ignore_mirror_pods_utilization
            .unwrap_or(inherited.ignore_mirror_pods_utilization),
        unneeded_time: errors.wait("spec.scaleDown.unneededTime", &spec.unneeded_time, inherited.unneeded_time),
        unready_enabled: spec.unready_enabled.unwrap_or(inherited.unready_enabled),
        unready_time: errors.wait("spec.scaleDown.unreadyTime", &spec.unready_time, inherited.unready_time),
        delay_after_add: errors.wait("spec.scaleDown.delayAfterAdd", &spec.delay_after_add, inherited.delay_after_add),
        delay_after_failure: errors.wait(
            "spec.scaleDown.delayAfterFailure",
            &spec.delay_after_failure,
            inherited.delay_after_failure,
        ),
        replace_min_saving: errors
            .share("spec.scaleDown.replace.minSaving", spec.replace.min_saving, 1.0)
            .unwrap_or(inherited.replace_min_saving),
        replace_min_node_age: errors.wait(
            "spec.scaleDown.replace.minNodeAge",
            &spec.replace.min_node_age,
            inherited.replace_min_node_age,
        ),
    }
}

/// A budget with a bad window applies at all times. That is safe, because the strictest budget that applies holds.
pub(super) fn budgets(specs: &[api::Budget], errors: &mut FieldErrors) -> Vec<DrainBudget> {
    let mut budgets = Vec::new();
    for (index, spec) in specs.iter().enumerate() {
        let path = format!("spec.scaleDown.budgets[{index}]");
        let nodes = errors.check(budget_nodes(&path, spec), "the budget allows no drain");
        let window = errors.check(budget_window(&path, spec), "the budget applies at all times");
        let reasons = spec.reasons.iter().map(budget_reason).collect();
        budgets.push(DrainBudget { nodes: nodes.unwrap_or(NodeCount::Exactly(0)), window: window.flatten(), reasons });
    }
    budgets
}

fn budget_reason(reason: &api::BudgetReason) -> DisruptionReason {
    match reason {
        api::BudgetReason::Empty => DisruptionReason::Empty,
        api::BudgetReason::Underutilized => DisruptionReason::Underutilized,
        api::BudgetReason::Unready => DisruptionReason::Unready,
        api::BudgetReason::NeverUsable => DisruptionReason::NeverUsable,
        api::BudgetReason::Replaced => DisruptionReason::Replaced,
        api::BudgetReason::Unhealthy => DisruptionReason::Unhealthy,
        api::BudgetReason::ReplaceRequested => DisruptionReason::ReplaceRequested,
        api::BudgetReason::RemoveRequested => DisruptionReason::RemoveRequested,
        api::BudgetReason::ScheduledMaximum => DisruptionReason::ScheduledMaximum,
        api::BudgetReason::OutOfDate => DisruptionReason::OutOfDate,
        api::BudgetReason::Expired => DisruptionReason::Expired,
    }
}
