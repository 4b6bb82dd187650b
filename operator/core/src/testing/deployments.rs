//! Deployments, their ReplicaSets, and the pods that are released from them.

use super::ClassBuilder;
use crate::{
    cluster::deployments::deployment_of,
    model::{Class, Controller, ControllerKey, Owner, OwnerKind, PodClass, RolloutSettings, TEMPLATE_HASH_LABEL},
};

impl ClassBuilder {
    /// Makes them the pods of the ReplicaSet `APP-HASH`, which belongs to the Deployment `APP`.
    pub fn revision(self, hash: &str) -> Self {
        self.label(TEMPLATE_HASH_LABEL, hash).with(|class| {
            let name = |app| format!("{app}-{hash}").into();
            class.owner = class.labels.value("app").map(|app| Owner { kind: OwnerKind::ReplicaSet, name: name(app) });
        })
    }
}

/// The Deployment and the ReplicaSet of such pods, with the default strategy. Panics if they have no `revision`.
pub fn deployment_and_replica_set(pods: &PodClass, replicas: u32) -> [(ControllerKey, Controller); 2] {
    let replica_set = pods.controller_key().expect("the pods have an owner");
    let deployment = deployment_of(&replica_set).expect("the pods have a revision");
    let controller = Controller { replicas, ..Controller::default() };
    [
        (deployment, Controller { rollout: Some(RolloutSettings::default()), ..controller.clone() }),
        (replica_set, controller),
    ]
}

/// What the watch shows of such a pod once it has been released, or put back.
pub fn with_release(pod: &PodClass, is_released: bool) -> Class {
    let mut class = pod.clone();
    class.eviction.is_released = is_released;
    class.labels = pod.labels.iter().filter(|(key, _)| **key != TEMPLATE_HASH_LABEL).collect();
    if !is_released {
        let hash = pod.owner.as_ref().and_then(Owner::template_hash);
        class.labels = class.labels.with(hash.map(|hash| (TEMPLATE_HASH_LABEL, hash)));
    }
    Class::new(class)
}
