//! Pods.

use jiff::SignedDuration;
use k8s_openapi::api::core::v1 as api;
use nodetide_core::{
    cluster::Cluster,
    model::{
        self, Class, Eviction, Interned, Key, OTHER_SCHEDULER_LABEL, Placement, PodClass, Role, SafeToEvict,
        units::parse_duration,
    },
};

use super::{
    Watched,
    constraints::{Affinity, Port, SpreadConstraint, Toleration, constraints},
    features::RestartRule,
    fields::{Amounts, Condition, TextMap, condition, given, kind, slim},
    metadata::{AUTOSCALER_PREFIX, DO_NOT_DISRUPT, INDEX_FAILURES, MIRROR, Metadata},
    requests::{ContainerStatus, Requirements, container_requests, requests},
    volumes::PodVolumes,
};

kind! {
    /// A Pod. One without a uid is taken as written by hand: it gets the API's defaults, and waits for a node.
    pub struct Pod: api::Pod {
        spec: PodSpec,
        status: PodStatus,
    }
}

slim! {
    pub(super) struct PodSpec {
        pub node_name: String,
        pub containers: Vec<Container>,
        pub init_containers: Vec<Container>,
        pub resources: Requirements,
        pub overhead: Amounts,
        pub resource_claims: Vec<Named>,
        pub node_selector: TextMap,
        pub affinity: Affinity,
        pub tolerations: Vec<Toleration>,
        pub topology_spread_constraints: Vec<SpreadConstraint>,
        pub host_network: bool,
        pub host_users: Option<bool>,
        pub volumes: PodVolumes,
        scheduling_gates: Vec<Named>,
        scheduler_name: String,
        priority: Option<i32>,
        priority_class_name: String,
        preemption_policy: String,
        termination_grace_period_seconds: Option<i64>,
    }

    pub(super) struct Container {
        pub name: String,
        pub resources: Requirements,
        pub ports: Vec<Port>,
        restart_policy: String,
        pub restart_policy_rules: Vec<RestartRule>,
    }

    pub(super) struct Named {
        name: String,
    }

    pub(super) struct PodStatus {
        phase: String,
        nominated_node_name: String,
        pub conditions: Vec<Condition>,
        pub container_statuses: Vec<ContainerStatus>,
        pub init_container_statuses: Vec<ContainerStatus>,
        pub resources: Option<Requirements>,
        pub allocated_resources: Amounts,
    }
}

impl Container {
    /// Whether this init container keeps running.
    pub fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }
}

impl Watched for Pod {
    /// `None` once the pod has finished.
    type Model = Option<model::Pod>;

    fn key(&self) -> Key {
        self.metadata.key()
    }

    fn model(&self) -> Self::Model {
        let Self { metadata, spec, status, .. } = self;
        let finished = matches!(status.phase.as_str(), "Succeeded" | "Failed");
        (!finished).then(|| pod(metadata, spec, status, Class::new(class(metadata, spec, status))))
    }

    fn put(cluster: &mut Cluster, key: Key, model: Self::Model) -> bool {
        match model {
            Some(pod) => cluster.put_pod(pod),
            None => cluster.remove_pod(&key),
        }
    }

    fn remove(cluster: &mut Cluster, key: &Key) -> bool {
        cluster.remove_pod(key)
    }

    fn keys(cluster: &Cluster) -> Vec<Key> {
        cluster.pods().map(|pod| pod.key.clone()).collect()
    }
}

pub(super) fn pod(metadata: &Metadata, spec: &PodSpec, status: &PodStatus, class: Class) -> model::Pod {
    let written_by_hand = !metadata.is_stored() && status.conditions.is_empty();
    let refused = condition(&status.conditions, "PodScheduled", "False").is_some_and(|c| c.reason == "Unschedulable");
    let placement = if let Some(node) = given(&spec.node_name) {
        Placement::Bound(node.into())
    } else if !spec.scheduling_gates.is_empty() {
        Placement::Gated
    } else if let Some(node) = given(&status.nominated_node_name) {
        if refused { Placement::Nominated(node.into()) } else { Placement::Binding(node.into()) }
    } else if refused || written_by_hand {
        Placement::Unschedulable
    } else {
        Placement::Queued
    };
    let assumed_ready = written_by_hand && matches!(placement, Placement::Bound(_));
    let resized = matches!(placement, Placement::Bound(_)) && may_be_resized(metadata, status);
    model::Pod {
        key: metadata.key(),
        uid: metadata.uid(),
        class,
        placement,
        created: metadata.created(),
        deleting: metadata.deleting(),
        ready: assumed_ready || condition(&status.conditions, "Ready", "True").is_some(),
        phase_pending: status.phase == "Pending",
        resized: resized.then(|| container_requests(spec, status)),
    }
}

/// Nothing records a finished resize, so this only rules one out where it can.
fn may_be_resized(metadata: &Metadata, status: &PodStatus) -> bool {
    match metadata.generation {
        // Since 1.33 every change to a pod's spec counts.
        Some(generation) => generation > 1,
        // A kubelet that can resize reports what each container has.
        None => {
            let containers = &status.container_statuses;
            containers.is_empty() || containers.iter().any(|container| container.resources.is_some())
        }
    }
}

pub(super) fn class(metadata: &Metadata, spec: &PodSpec, status: &PodStatus) -> PodClass {
    // Daemon controllers of other API groups pin their pods to nodes just the same.
    let is_daemon = metadata.controller().is_some_and(|controller| controller.kind == "DaemonSet")
        || setting(metadata, "daemonset-pod") == Some("true");
    let role = match metadata.annotation(MIRROR) {
        Some(_) => Role::Mirror,
        None if is_daemon => Role::Daemon,
        None => Role::Workload,
    };
    // A template names only its PriorityClass. We watch none, but these two are built in.
    let priority = spec.priority.unwrap_or(match spec.priority_class_name.as_str() {
        "system-node-critical" => 2_000_001_000,
        "system-cluster-critical" => 2_000_000_000,
        _ => 0,
    });
    let delay = setting(metadata, "pod-scale-up-delay").and_then(|text| parse_duration(text).ok());
    let labels = match given(&spec.scheduler_name).filter(|name| *name != "default-scheduler") {
        Some(other) => metadata.labels().with([(OTHER_SCHEDULER_LABEL, other)]),
        None => metadata.labels(),
    };
    PodClass {
        namespace: metadata.namespace().into(),
        labels,
        requests: requests(spec, status),
        constraints: Interned::new(constraints(metadata, spec)),
        volumes: spec.volumes.0.iter().flat_map(|volume| volume.model(metadata)).collect(),
        priority,
        never_preempts: spec.preemption_policy == "Never",
        owner: metadata.owner(),
        role,
        eviction: eviction(metadata, spec),
        scale_up_delay: delay.unwrap_or_default(),
    }
}

fn eviction(metadata: &Metadata, spec: &PodSpec) -> Eviction {
    let safe_to_evict = match setting(metadata, "safe-to-evict") {
        Some("true") => Some(SafeToEvict::Yes),
        Some("false") => Some(SafeToEvict::No),
        Some("on-completion") => Some(SafeToEvict::OnCompletion),
        _ => None,
    };
    // Whoever wrote `1d` or `yes` meant to protect the pod, so what is no duration protects it for good.
    let do_not_disrupt = metadata.annotation(DO_NOT_DISRUPT).filter(|text| *text != "false");
    let exempt = setting(metadata, "safe-to-evict-local-volumes").unwrap_or_default();
    let mut local = spec.volumes.0.iter().filter(|volume| volume.is_local()).map(|volume| volume.name.as_str());
    Eviction {
        safe_to_evict,
        do_not_disrupt: do_not_disrupt.map(|text| parse_duration(text).unwrap_or(SignedDuration::MAX)),
        local_volume: local.find(|name| !exempt.split(',').any(|listed| listed == *name)).map(Into::into),
        evict_daemon: setting(metadata, "enable-ds-eviction").map(|text| text == "true"),
        grace_period: SignedDuration::from_secs(spec.termination_grace_period_seconds.unwrap_or(30).max(0)),
        index_failures: metadata.annotation(INDEX_FAILURES).and_then(|text| text.parse().ok()).unwrap_or(0),
    }
}

/// One of the Cluster Autoscaler's annotations.
fn setting<'m>(metadata: &'m Metadata, name: &str) -> Option<&'m str> {
    let mut annotations = metadata.annotations.iter().flatten();
    annotations.find(|(key, _)| key.strip_prefix(AUTOSCALER_PREFIX) == Some(name)).map(|(_, value)| value.as_str())
}
