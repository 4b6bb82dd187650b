//! Parses the config.

use kube::ResourceExt;
use nodetide_core::{
    cloud::Scope,
    settings::{Config, DrainSettings, Expander, InterruptionQueue, Mode},
};
use nodetide_crds as api;

use super::{
    errors::{FOREVER, FieldErrors},
    lifecycle,
    scaling::{budgets, scale_down, scale_up},
    values::{amount, interval, money, names, require},
};

pub(super) fn parse(resource: &api::AutoscalerConfig, errors: &mut FieldErrors) -> Config {
    let spec = &resource.spec;
    let defaults = Config::default();
    let has_name =
        require(resource.name_any() == api::CONFIG_NAME, "metadata.name", "an AutoscalerConfig must be named default");
    if errors.check(has_name, "it is ignored").is_none() {
        return Config { mode: Mode::DryRun, ..defaults };
    }
    let expanders = expanders(spec, errors).unwrap_or(defaults.expanders);
    let limit = |(resource, limit): (&String, _)| {
        let limit = errors.check(amount("spec.limits.resources", resource, limit), "no node that has any is bought");
        (resource.as_str().into(), limit.unwrap_or(0))
    };
    let max_resources = spec.limits.resources.iter().map(limit).collect();
    let cost_limit = |text| errors.check(money("spec.limits.hourlyCost", text), "no node is bought").unwrap_or(0.0);
    let max_hourly_cost = spec.limits.hourly_cost.as_deref().map(cost_limit);
    Config {
        mode: match spec.mode {
            Some(api::Mode::Active) => Mode::Active,
            Some(api::Mode::DryRun) => Mode::DryRun,
            None => defaults.mode,
        },
        expanders,
        scan_interval: errors.interval("spec.scanInterval", &spec.scan_interval, defaults.scan_interval),
        refresh_interval: errors.interval(
            "spec.cloud.refreshInterval",
            &spec.cloud.refresh_interval,
            defaults.refresh_interval,
        ),
        max_nodes: spec.limits.nodes,
        max_resources,
        max_hourly_cost,
        balancing: spec.balancing.enabled.unwrap_or(defaults.balancing),
        ignore_labels: names(&spec.balancing.ignore_labels),
        only_labels: names(&spec.balancing.only_labels),
        expendable_below: spec.expendable_pods_priority_cutoff.unwrap_or(defaults.expendable_below),
        startup_taints: names(&spec.startup_taints),
        status_taints: names(&spec.status_taints),
        max_unready_nodes: spec.health.max_unready_nodes.unwrap_or(defaults.max_unready_nodes),
        max_unready_share: errors
            .share("spec.health.maxUnreadyShare", spec.health.max_unready_share, 0.0)
            .unwrap_or(defaults.max_unready_share),
        waits_for_rival: spec.wait_for_rival_autoscaler.unwrap_or(defaults.waits_for_rival),
        scale_up: scale_up(&scale_up_overrides(spec.scale_up.clone()), &defaults.scale_up, errors),
        scale_down: scale_down(&scale_down_overrides(spec.scale_down.clone()), &defaults.scale_down, errors),
        budgets: match &spec.scale_down.budgets {
            Some(list) => budgets(list, errors),
            None => defaults.budgets,
        },
        drain: drain(&spec.scale_down.drain, &defaults.drain, errors),
        lifecycle: lifecycle::of_config(&spec.lifecycle, errors),
        interruption_queues: spec.lifecycle.interruption_queues.iter().map(interruption_queue).collect(),
    }
}

fn interruption_queue(spec: &api::InterruptionQueue) -> InterruptionQueue {
    InterruptionQueue { scope: Scope::new("aws", &spec.region), name: spec.name.as_str().into() }
}

/// The expanders, if the spec has a usable list.
fn expanders(spec: &api::AutoscalerConfigSpec, errors: &mut FieldErrors) -> Option<Vec<Expander>> {
    let list = spec.expanders.as_ref()?;
    errors.check(require(!list.is_empty(), "spec.expanders", "must not be empty"), "the default holds")?;
    Some(list.iter().map(expander).collect())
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

fn drain(spec: &api::Drain, defaults: &DrainSettings, errors: &mut FieldErrors) -> DrainSettings {
    let system_pod_timeout = errors.wait(
        "spec.scaleDown.drain.systemPodTimeout",
        &spec.system_pod_timeout,
        defaults.system_pod_timeout.unwrap_or_default(),
    );
    let max_grace_period = spec.max_grace_period.as_ref().and_then(|period| {
        errors.check(interval("spec.scaleDown.drain.maxGracePeriod", period), "each pod gets its own grace period")
    });
    DrainSettings {
        skip_nodes_with_system_pods: spec.skip_nodes_with_system_pods.unwrap_or(defaults.skip_nodes_with_system_pods),
        // Zero means that there is no time-out.
        system_pod_timeout: Some(system_pod_timeout).filter(|timeout| !timeout.is_zero() && *timeout != FOREVER),
        skip_nodes_with_local_storage: spec
            .skip_nodes_with_local_storage
            .unwrap_or(defaults.skip_nodes_with_local_storage),
        skip_nodes_with_custom_controller_pods: spec
            .skip_nodes_with_custom_controller_pods
            .unwrap_or(defaults.skip_nodes_with_custom_controller_pods),
        min_replica_count: spec.min_replica_count.unwrap_or(defaults.min_replica_count),
        evict_daemon_sets_from_occupied_nodes: spec
            .evict_daemon_sets_from_occupied_nodes
            .unwrap_or(defaults.evict_daemon_sets_from_occupied_nodes),
        evict_daemon_sets_from_empty_nodes: spec
            .evict_daemon_sets_from_empty_nodes
            .unwrap_or(defaults.evict_daemon_sets_from_empty_nodes),
        max_grace_period: max_grace_period.or(defaults.max_grace_period),
        max_eviction_time: errors.duration(
            "spec.scaleDown.drain.maxEvictionTime",
            &spec.max_eviction_time,
            defaults.max_eviction_time,
        ),
        max_deletion_delay: errors.wait(
            "spec.scaleDown.drain.maxDeletionDelay",
            &spec.max_deletion_delay,
            defaults.max_deletion_delay,
        ),
    }
}
