//! Parses the config, and the per-group settings that it shares with policies.

use kube::ResourceExt;
use nodetide_core::settings::{
    Config, Consolidation, DrainSettings, Expander, Mode, ScaleDownSettings, ScaleUpSettings,
};
use nodetide_crds as api;

use super::values::{Result, amounts, budget, duration, each, interval, names, require, share};

pub(super) fn parse(resource: &api::AutoscalerConfig) -> Result<Config> {
    let (spec, base) = (&resource.spec, Config::default());
    require(resource.name_any() == api::CONFIG_NAME, "metadata.name", "an AutoscalerConfig must be named default")?;
    require(spec.expanders.as_ref().is_none_or(|list| !list.is_empty()), "spec.expanders", "must not be empty")?;
    Ok(Config {
        mode: match spec.mode {
            Some(api::Mode::Active) => Mode::Active,
            Some(api::Mode::DryRun) => Mode::DryRun,
            None => base.mode,
        },
        expanders: spec.expanders.as_ref().map_or(base.expanders, |list| list.iter().map(expander).collect()),
        scan_interval: interval("spec.scanInterval", &spec.scan_interval)?.unwrap_or(base.scan_interval),
        refresh_interval: interval("spec.cloud.refreshInterval", &spec.cloud.refresh_interval)?
            .unwrap_or(base.refresh_interval),
        max_nodes: spec.limits.nodes,
        max_resources: amounts("spec.limits.resources", &spec.limits.resources)?.into_iter().collect(),
        balancing: spec.balancing.enabled.unwrap_or(base.balancing),
        ignore_labels: names(&spec.balancing.ignore_labels),
        only_labels: names(&spec.balancing.only_labels),
        expendable_below: spec.expendable_pods_priority_cutoff.unwrap_or(base.expendable_below),
        startup_taints: names(&spec.startup_taints),
        status_taints: names(&spec.status_taints),
        max_unready_nodes: spec.health.max_unready_nodes.unwrap_or(base.max_unready_nodes),
        max_unready_share: share("spec.health.maxUnreadyShare", spec.health.max_unready_share)?
            .unwrap_or(base.max_unready_share),
        waits_for_rival: spec.wait_for_rival_autoscaler.unwrap_or(base.waits_for_rival),
        scale_up: scale_up(&scale_up_overrides(spec.scale_up.clone()), &base.scale_up)?,
        scale_down: scale_down(&scale_down_overrides(spec.scale_down.clone()), &base.scale_down)?,
        budgets: match &spec.scale_down.budgets {
            Some(budgets) => each("spec.scaleDown.budgets", budgets, budget)?,
            None => base.budgets,
        },
        drain: drain(&spec.scale_down.drain, &base.drain)?,
    })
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

pub(super) fn scale_up(spec: &api::PolicyScaleUp, base: &ScaleUpSettings) -> Result<ScaleUpSettings> {
    let backoff = &spec.backoff;
    Ok(ScaleUpSettings {
        max_node_provision_time: interval("spec.scaleUp.maxNodeProvisionTime", &spec.max_node_provision_time)?
            .unwrap_or(base.max_node_provision_time),
        new_pod_delay: duration("spec.scaleUp.newPodDelay", &spec.new_pod_delay)?.unwrap_or(base.new_pod_delay),
        backoff_initial: interval("spec.scaleUp.backoff.initial", &backoff.initial)?.unwrap_or(base.backoff_initial),
        backoff_max: interval("spec.scaleUp.backoff.max", &backoff.max)?.unwrap_or(base.backoff_max),
        backoff_reset: duration("spec.scaleUp.backoff.reset", &backoff.reset)?.unwrap_or(base.backoff_reset),
    })
}

pub(super) fn scale_down(spec: &api::PolicyScaleDown, base: &ScaleDownSettings) -> Result<ScaleDownSettings> {
    Ok(ScaleDownSettings {
        enabled: spec.enabled.unwrap_or(base.enabled),
        consolidation: match spec.consolidation {
            Some(api::Consolidation::Empty) => Consolidation::Empty,
            Some(api::Consolidation::Underutilized) => Consolidation::Underutilized,
            Some(api::Consolidation::Replace) => Consolidation::Replace,
            None => base.consolidation,
        },
        utilization_threshold: share("spec.scaleDown.utilizationThreshold", spec.utilization_threshold)?
            .unwrap_or(base.utilization_threshold),
        gpu_utilization_threshold: share("spec.scaleDown.gpuUtilizationThreshold", spec.gpu_utilization_threshold)?
            .unwrap_or(base.gpu_utilization_threshold),
        ignore_daemon_sets_utilization: (spec.ignore_daemon_sets_utilization)
            .unwrap_or(base.ignore_daemon_sets_utilization),
        ignore_mirror_pods_utilization: (spec.ignore_mirror_pods_utilization)
            .unwrap_or(base.ignore_mirror_pods_utilization),
        unneeded_time: duration("spec.scaleDown.unneededTime", &spec.unneeded_time)?.unwrap_or(base.unneeded_time),
        unready_enabled: spec.unready_enabled.unwrap_or(base.unready_enabled),
        unready_time: duration("spec.scaleDown.unreadyTime", &spec.unready_time)?.unwrap_or(base.unready_time),
        delay_after_add: duration("spec.scaleDown.delayAfterAdd", &spec.delay_after_add)?
            .unwrap_or(base.delay_after_add),
        delay_after_failure: duration("spec.scaleDown.delayAfterFailure", &spec.delay_after_failure)?
            .unwrap_or(base.delay_after_failure),
        replace_min_saving: share("spec.scaleDown.replace.minSaving", spec.replace.min_saving)?
            .unwrap_or(base.replace_min_saving),
        replace_min_node_age: duration("spec.scaleDown.replace.minNodeAge", &spec.replace.min_node_age)?
            .unwrap_or(base.replace_min_node_age),
    })
}

fn drain(spec: &api::Drain, base: &DrainSettings) -> Result<DrainSettings> {
    Ok(DrainSettings {
        skip_nodes_with_system_pods: spec.skip_nodes_with_system_pods.unwrap_or(base.skip_nodes_with_system_pods),
        system_pod_timeout: duration("spec.scaleDown.drain.systemPodTimeout", &spec.system_pod_timeout)?
            .or(base.system_pod_timeout)
            .filter(|timeout| !timeout.is_zero()),
        skip_nodes_with_local_storage: spec.skip_nodes_with_local_storage.unwrap_or(base.skip_nodes_with_local_storage),
        skip_nodes_with_custom_controller_pods: (spec.skip_nodes_with_custom_controller_pods)
            .unwrap_or(base.skip_nodes_with_custom_controller_pods),
        min_replica_count: spec.min_replica_count.unwrap_or(base.min_replica_count),
        evict_daemon_sets_from_occupied_nodes: (spec.evict_daemon_sets_from_occupied_nodes)
            .unwrap_or(base.evict_daemon_sets_from_occupied_nodes),
        evict_daemon_sets_from_empty_nodes: (spec.evict_daemon_sets_from_empty_nodes)
            .unwrap_or(base.evict_daemon_sets_from_empty_nodes),
        max_grace_period: interval("spec.scaleDown.drain.maxGracePeriod", &spec.max_grace_period)?
            .or(base.max_grace_period),
        max_eviction_time: duration("spec.scaleDown.drain.maxEvictionTime", &spec.max_eviction_time)?
            .unwrap_or(base.max_eviction_time),
        max_deletion_delay: duration("spec.scaleDown.drain.maxDeletionDelay", &spec.max_deletion_delay)?
            .unwrap_or(base.max_deletion_delay),
    })
}
