//! Relates Deployments and their ReplicaSets. A Deployment names each `DEPLOYMENT-HASH`, so no owner reference is kept.

use super::Cluster;
use crate::model::{Controller, ControllerKey, Owner, OwnerKind, Selector, TEMPLATE_HASH_LABEL};

impl Cluster {
    /// The ReplicaSets of a Deployment.
    pub(crate) fn replica_sets_of(
        &self,
        deployment: &ControllerKey,
    ) -> impl Iterator<Item = (&ControllerKey, &Controller)> {
        let prefix = format!("{}-", deployment.owner.name);
        let owner = Owner { kind: OwnerKind::ReplicaSet, name: prefix.as_str().into() };
        let onwards = self.controllers.range(ControllerKey { namespace: deployment.namespace.clone(), owner }..);
        // Names with the same prefix stand together in the sorted map.
        let with_prefix = onwards
            .take_while(move |(key, _)| key.namespace == deployment.namespace && key.owner.name.starts_with(&prefix));
        // Some may belong to another Deployment, whose name merely starts like this one's.
        with_prefix.filter(|(key, _)| deployment_name(&key.owner) == Some(&deployment.owner.name))
    }

    /// Whether a Deployment has a ready pod that it means to keep.
    pub(crate) fn has_ready_pod(&self, deployment: &ControllerKey) -> bool {
        self.replica_sets_of(deployment)
            .any(|(key, replica_set)| replica_set.replicas > 0 && self.replica_set_has_ready_pod(key))
    }

    fn replica_set_has_ready_pod(&self, replica_set: &ControllerKey) -> bool {
        let Some(hash) = replica_set.owner.template_hash() else { return false };
        for class in self.pod_index.candidates(&Selector::of([(TEMPLATE_HASH_LABEL, hash)])) {
            if class.eviction.is_released || class.controller_key().as_ref() != Some(replica_set) {
                continue;
            }
            let mut neighbours = self.pod_index.nodes_of(class).flat_map(|(node, _)| &self.node_pods(node).pods);
            if neighbours.any(|pod| pod.class == *class && pod.ready && pod.deleting.is_none()) {
                return true;
            }
        }
        false
    }
}

/// The Deployment that a ReplicaSet belongs to, going by its name. That Deployment need not exist.
pub(crate) fn deployment_of(replica_set: &ControllerKey) -> Option<ControllerKey> {
    let owner = Owner { kind: OwnerKind::Deployment, name: deployment_name(&replica_set.owner)?.into() };
    Some(ControllerKey { namespace: replica_set.namespace.clone(), owner })
}

fn deployment_name(replica_set: &Owner) -> Option<&str> {
    if replica_set.kind != OwnerKind::ReplicaSet {
        return None;
    }
    let (name, _hash) = replica_set.name.rsplit_once('-')?;
    Some(name)
}
