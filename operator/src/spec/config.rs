//! Parses the config, and the per-group settings that it shares with policies.

use kube::ResourceExt;
use nodetide_core::settings::{
    Config, Consolidation, DrainBudget, DrainSettings, Expander, Mode, NodeCount, ScaleDownSettings, ScaleUpSettings,
};
use nodetide_crds as api;

use super::{
    faults::{ENDLESS, Faults},
    values::{amount, budget_nodes, budget_window, interval, names, require},
};

pub(super) fn parse(resource: &api::AutoscalerConfig, faults: &mut Faults) -> Config {
    let (spec, base) = (&resource.spec, Config::default());
    let named =
        require(resource.name_any() == api::CONFIG_NAME, "metadata.name", "an AutoscalerConfig must be named default");
    if faults.note(named, "it is ignored").is_none() {
        return Config { mode: Mode::DryRun, ..base };
    }
    let expanders = spec.expanders.as_ref().filter(|list| {
        faults.note(require(!list.is_empty(), "spec.expanders", "must not be empty"), "the default holds").is_some()
    });
    let limit = |(resource, most): (&String, _)| {
        let most = faults.note(amount("spec.limits.resources", resource, most), "no node that has any is bought");
        (resource.as_str().into(), most.unwrap_or(0))
    };
    let max_resources = spec.limits.resources.iter().map(limit).collect();
    Config {
        mode: match spec.mode {
            Some(api::Mode::Active) => Mode::Active,
            Some(api::Mode::DryRun) => Mode::DryRun,
            None => base.mode,
        },
        expanders: expanders.map_or(base.expanders, |list| list.iter().map(expander).collect()),
        scan_interval: faults.interval("spec.scanInterval", &spec.scan_interval, base.scan_interval),
        refresh_interval: faults.interval(
            "spec.cloud.refreshInterval",
            &spec.cloud.refresh_interval,
            base.refresh_interval,
        ),
        max_nodes: spec.limits.nodes,
        max_resources,
        balancing: spec.balancing.enabled.unwrap_or(base.balancing),
        ignore_labels: names(&spec.balancing.ignore_labels),
        only_labels: names(&spec.balancing.only_labels),
        expendable_below: spec.expendable_pods_priority_cutoff.unwrap_or(base.expendable_below),
        startup_taints: names(&spec.startup_taints),
        status_taints: names(&spec.status_taints),
        max_unready_nodes: spec.health.max_unready_nodes.unwrap_or(base.max_unready_nodes),
        max_unready_share: faults
            .share("spec.health.maxUnreadyShare", spec.health.max_unready_share, 0.0)
            .unwrap_or(base.max_unready_share),
        waits_for_rival: spec.wait_for_rival_autoscaler.unwrap_or(base.waits_for_rival),
        scale_up: scale_up(&scale_up_overrides(spec.scale_up.clone()), &base.scale_up, faults),
        scale_down: scale_down(&scale_down_overrides(spec.scale_down.clone()), &base.scale_down, faults),
        budgets: match &spec.scale_down.budgets {
            Some(list) => budgets(list, faults),
            None => base.budgets,
        },
        drain: drain(&spec.scale_down.drain, &base.drain, faults),
    }
}

fn expander(expander: &api::Expander) -> Expander {
    match expander {
        api::Expander::Priority => Expander::Priority,
        api::Expander::Price => Expander::Price,
        api::Expander::LeastWaste => Expander::LeastWaste,
        api::Expander::MostPods => Expander::MostPods,
        api::Expander::LeastNodes => Expander::LeastNodes,
        api::Expander::Random => Expander::Random,
    }
}

/// The config overrides the built-in defaults just as a policy overrides the config, so one parser serves both.
fn scale_up_overrides(spec: api::ScaleUp) -> api::PolicyScaleUp {
    let api::Backoff { initial, max, reset } = spec.backoff;
    api::PolicyScaleUp {
        max_node_provision_time: spec.max_node_provision_time,
        new_pod_delay: spec.new_pod_delay,
        backoff: api::PolicyBackoff { initial, max, reset },
    }
}

fn scale_down_overrides(spec: api::ScaleDown) -> api::PolicyScaleDown {
    api::PolicyScaleDown {
        enabled: spec.enabled,
        consolidation: spec.consolidation,
        utilization_threshold: spec.utilization_threshold,
        gpu_utilization_threshold: spec.gpu_utilization_threshold,
        ignore_daemon_sets_utilization: spec.ignore_daemon_sets_utilization,
        ignore_mirror_pods_utilization: spec.ignore_mirror_pods_utilization,
        unneeded_time: spec.unneeded_time,
        unready_enabled: spec.unready_enabled,
        unready_time: spec.unready_time,
        delay_after_add: spec.delay_after_add,
        delay_after_failure: spec.delay_after_failure,
        replace: api::PolicyReplace { min_saving: spec.replace.min_saving, min_node_age: spec.replace.min_node_age },
        budgets: Vec::new(),
    }
}

pub(super) fn scale_up(spec: &api::PolicyScaleUp, base: &ScaleUpSettings, faults: &mut Faults) -> ScaleUpSettings {
    let backoff = &spec.backoff;
    ScaleUpSettings {
        max_node_provision_time: faults.interval(
            "spec.scaleUp.maxNodeProvisionTime",
            &spec.max_node_provision_time,
            base.max_node_provision_time,
        ),
        new_pod_delay: faults.duration("spec.scaleUp.newPodDelay", &spec.new_pod_delay, base.new_pod_delay),
        backoff_initial: faults.interval("spec.scaleUp.backoff.initial", &backoff.initial, base.backoff_initial),
        backoff_max: faults.interval("spec.scaleUp.backoff.max", &backoff.max, base.backoff_max),
        backoff_reset: faults.duration("spec.scaleUp.backoff.reset", &backoff.reset, base.backoff_reset),
    }
}

pub(super) fn scale_down(
    spec: &api::PolicyScaleDown,
    base: &ScaleDownSettings,
    faults: &mut Faults,
) -> ScaleDownSettings {
    ScaleDownSettings {
        enabled: spec.enabled.unwrap_or(base.enabled),
        consolidation: match spec.consolidation {
            Some(api::Consolidation::Empty) => Consolidation::Empty,
            Some(api::Consolidation::Underutilized) => Consolidation::Underutilized,
            Some(api::Consolidation::Replace) => Consolidation::Replace,
            None => base.consolidation,
        },
        utilization_threshold: faults
            .share("spec.scaleDown.utilizationThreshold", spec.utilization_threshold, 0.0)
            .unwrap_or(base.utilization_threshold),
        gpu_utilization_threshold: faults
            .share("spec.scaleDown.gpuUtilizationThreshold", spec.gpu_utilization_threshold, 0.0)
            .unwrap_or(base.gpu_utilization_threshold),
        ignore_daemon_sets_utilization: (spec.ignore_daemon_sets_utilization)
            .unwrap_or(base.ignore_daemon_sets_utilization),
        ignore_mirror_pods_utilization: (spec.ignore_mirror_pods_utilization)
            .unwrap_or(base.ignore_mirror_pods_utilization),
        unneeded_time: faults.wait("spec.scaleDown.unneededTime", &spec.unneeded_time).unwrap_or(base.unneeded_time),
        unready_enabled: spec.unready_enabled.unwrap_or(base.unready_enabled),
        unready_time: faults.wait("spec.scaleDown.unreadyTime", &spec.unready_time).unwrap_or(base.unready_time),
        delay_after_add: faults
            .wait("spec.scaleDown.delayAfterAdd", &spec.delay_after_add)
            .unwrap_or(base.delay_after_add),
        delay_after_failure: faults
            .wait("spec.scaleDown.delayAfterFailure", &spec.delay_after_failure)
            .unwrap_or(base.delay_after_failure),
        replace_min_saving: faults
            .share("spec.scaleDown.replace.minSaving", spec.replace.min_saving, 1.0)
            .unwrap_or(base.replace_min_saving),
        replace_min_node_age: faults
            .wait("spec.scaleDown.replace.minNodeAge", &spec.replace.min_node_age)
            .unwrap_or(base.replace_min_node_age),
    }
}

/// The strictest budget that applies holds, so one that applies more often than was meant allows no further drain.
pub(super) fn budgets(specs: &[api::Budget], faults: &mut Faults) -> Vec<DrainBudget> {
    let mut budgets = Vec::new();
    for (at, spec) in specs.iter().enumerate() {
        let path = format!("spec.scaleDown.budgets[{at}]");
        let nodes = faults.note(budget_nodes(&path, spec), "the budget allows no drain");
        let window = faults.note(budget_window(&path, spec), "the budget applies at all times");
        budgets.push(DrainBudget { nodes: nodes.unwrap_or(NodeCount::Exactly(0)), window: window.flatten() });
    }
    budgets
}

fn drain(spec: &api::Drain, base: &DrainSettings, faults: &mut Faults) -> DrainSettings {
    DrainSettings {
        skip_nodes_with_system_pods: spec.skip_nodes_with_system_pods.unwrap_or(base.skip_nodes_with_system_pods),
        system_pod_timeout: faults
            .wait("spec.scaleDown.drain.systemPodTimeout", &spec.system_pod_timeout)
            .or(base.system_pod_timeout)
            .filter(|timeout| !timeout.is_zero() && *timeout != ENDLESS),
        skip_nodes_with_local_storage: spec.skip_nodes_with_local_storage.unwrap_or(base.skip_nodes_with_local_storage),
        skip_nodes_with_custom_controller_pods: (spec.skip_nodes_with_custom_controller_pods)
            .unwrap_or(base.skip_nodes_with_custom_controller_pods),
        min_replica_count: spec.min_replica_count.unwrap_or(base.min_replica_count),
        evict_daemon_sets_from_occupied_nodes: (spec.evict_daemon_sets_from_occupied_nodes)
            .unwrap_or(base.evict_daemon_sets_from_occupied_nodes),
        evict_daemon_sets_from_empty_nodes: (spec.evict_daemon_sets_from_empty_nodes)
            .unwrap_or(base.evict_daemon_sets_from_empty_nodes),
        max_grace_period: faults
            .note(
                interval("spec.scaleDown.drain.maxGracePeriod", &spec.max_grace_period),
                "each pod gets its own grace period",
            )
            .flatten()
            .or(base.max_grace_period),
        max_eviction_time: faults.duration(
            "spec.scaleDown.drain.maxEvictionTime",
            &spec.max_eviction_time,
            base.max_eviction_time,
        ),
        max_deletion_delay: faults
            .wait("spec.scaleDown.drain.maxDeletionDelay", &spec.max_deletion_delay)
            .unwrap_or(base.max_deletion_delay),
    }
}
