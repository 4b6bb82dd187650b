//! The controllers that keep a number of pods running.

use k8s_openapi::{
    api::{apps::v1 as apps_v1, core::v1 as core_v1},
    apimachinery::pkg::util::intstr::IntOrString,
};
use nodetide_core::{
    cluster::Cluster,
    model::{Controller, ControllerKey, Key, Owner, OwnerKind, RolloutSettings},
};

use super::{
    Job, Watched,
    claims::ClaimTemplate,
    fields::{Condition, TextMap, find_condition, is_all, is_zero, kind, slim, unsigned},
    pod_spec::PodTemplate,
    requests::template_requests,
    selectors::LabelSelector,
    upsert,
};

kind! {
    /// A Deployment.
    pub struct Deployment: apps_v1::Deployment {
        pub(super) spec: ReplicatedSpec,
        status: ReplicatedStatus,
    }

    /// A ReplicaSet.
    pub struct ReplicaSet: apps_v1::ReplicaSet {
        pub(super) spec: ReplicatedSpec,
        status: ReplicatedStatus,
    }

    /// A ReplicationController.
    pub struct ReplicationController: core_v1::ReplicationController {
        spec: ReplicationSpec,
        status: ReplicatedStatus,
    }

    /// A StatefulSet.
    pub struct StatefulSet: apps_v1::StatefulSet {
        pub(super) spec: StatefulSpec,
        status: ReplicatedStatus,
    }
}

slim! {
    pub(super) struct ReplicatedSpec {
        replicas: Option<i32>,
        paused: bool,
        strategy: Strategy,
        min_ready_seconds: i32,
        progress_deadline_seconds: Option<i32>,
        pub selector: LabelSelector,
        pub template: PodTemplate,
    }

    struct Strategy {
        r#type: String,
        rolling_update: RollingUpdate,
    }

    struct RollingUpdate {
        max_unavailable: Option<IntOrString>,
        max_surge: Option<IntOrString>,
    }

    struct ReplicationSpec {
        replicas: Option<i32>,
        selector: TextMap,
        template: PodTemplate,
    }

    pub(super) struct StatefulSpec {
        replicas: Option<i32>,
        pod_management_policy: String,
        pub ordinals: Ordinals,
        selector: LabelSelector,
        pub template: PodTemplate,
        pub volume_claim_templates: Vec<ClaimTemplate>,
    }

    pub(super) struct Ordinals {
        pub start: i32,
    }

    struct ReplicatedStatus {
        replicas: i32,
        update_revision: String,
        conditions: Vec<Condition>,
    }
}

impl Deployment {
    fn controller(&self) -> Controller {
        // Its ReplicaSets own the pods, so their templates count and not its own.
        let mut controller = replicated(self.spec.replicas, None, &self.status);
        controller.stalled |= self.spec.paused;
        let deadline = self.spec.progress_deadline_seconds.map(unsigned);
        controller.rollout = Some(RolloutSettings {
            surges: !self.spec.paused && self.spec.strategy.keeps_one_replica_up(),
            min_ready_seconds: unsigned(self.spec.min_ready_seconds),
            progress_deadline_seconds: deadline.unwrap_or(RolloutSettings::default().progress_deadline_seconds),
        });
        controller
    }
}

impl Strategy {
    /// Whether `maxUnavailable` comes to 0 for one replica. A percentage is rounded down, and both default to 25%.
    fn keeps_one_replica_up(&self) -> bool {
        let RollingUpdate { max_unavailable, max_surge } = &self.rolling_update;
        let allows_unavailable = max_unavailable.as_ref().is_some_and(|amount| match amount {
            IntOrString::Int(pods) => *pods > 0,
            IntOrString::String(_) => is_all(amount),
        });
        // Without a surge the controller takes one pod down, whatever `maxUnavailable` comes to.
        self.r#type != "Recreate" && !allows_unavailable && !max_surge.as_ref().is_some_and(is_zero)
    }
}

impl ReplicaSet {
    fn controller(&self) -> Controller {
        replicated(self.spec.replicas, Some(&self.spec.template), &self.status)
    }
}

impl ReplicationController {
    fn controller(&self) -> Controller {
        replicated(self.spec.replicas, Some(&self.spec.template), &self.status)
    }
}

impl StatefulSet {
    fn controller(&self) -> Controller {
        let mut controller = replicated(self.spec.replicas, Some(&self.spec.template), &self.status);
        // By default it creates each pod only once the one before is ready.
        controller.stalled |= self.spec.pod_management_policy != "Parallel";
        controller
    }
}

fn replicated(replicas: Option<i32>, template: Option<&PodTemplate>, status: &ReplicatedStatus) -> Controller {
    let is_failing = find_condition(&status.conditions, "ReplicaFailure", "True").is_some()
        || find_condition(&status.conditions, "Progressing", "False").is_some();
    Controller {
        replicas: replicas.map_or(1, unsigned),
        created: unsigned(status.replicas),
        stalled: is_failing,
        retries: None,
        rollout: None,
        template: template.map(|template| template_requests(&template.spec, &status.update_revision)),
    }
}

fn controller_key(kind: OwnerKind, key: Key) -> ControllerKey {
    ControllerKey { namespace: key.namespace, owner: Owner { kind, name: key.name } }
}

/// Implements [`Watched`] for a type that has a `controller` method and an [`OwnerKind`] of the same name.
macro_rules! watch_controller {
    ($kind:ident) => {
        impl Watched for $kind {
            type Model = Controller;

            fn key(&self) -> Key {
                self.metadata.key()
            }

            fn model(&self) -> Controller {
                let mut controller = self.controller();
                controller.stalled |= self.metadata.deleting().is_some();
                controller
            }

            fn put(cluster: &mut Cluster, key: Key, model: Controller) -> bool {
                upsert!(cluster.controllers, controller_key(OwnerKind::$kind, key), model)
            }

            fn remove(cluster: &mut Cluster, key: &Key) -> bool {
                cluster.controllers.remove(&controller_key(OwnerKind::$kind, key.clone())).is_some()
            }

            fn keys(cluster: &Cluster) -> Vec<Key> {
                let of_kind = cluster.controllers.keys().filter(|key| key.owner.kind == OwnerKind::$kind);
                of_kind.map(|key| Key::new(key.namespace.clone(), key.owner.name.clone())).collect()
            }
        }
    };
}

watch_controller!(Deployment);
watch_controller!(ReplicaSet);
watch_controller!(ReplicationController);
watch_controller!(StatefulSet);
watch_controller!(Job);
