//! Finds the pods that a cluster needs in order to wake up: nodetide's own, and those of the cluster's DNS.

use crate::{
    cluster::Cluster,
    model::{EssentialService, Name, Placement, Pod},
};

pub(super) struct EssentialPod<'a> {
    pub pod: &'a Pod,
    pub service: EssentialService,
}

impl EssentialPod<'_> {
    /// The node that it is bound to, if any.
    pub(super) fn node(&self) -> Option<&Name> {
        match &self.pod.placement {
            Placement::Bound(node) => Some(node),
            _ => None,
        }
    }
}

/// The essential pods that are not terminating, by key.
pub(super) struct EssentialPods<'a>(Vec<EssentialPod<'a>>);

impl<'a> EssentialPods<'a> {
    pub(super) fn find(cluster: &'a Cluster) -> Self {
        let mut found = Vec::new();
        for pod in cluster.pods().filter(|pod| pod.deleting.is_none()) {
            if let Some(service) = EssentialService::of(&pod.class) {
                found.push(EssentialPod { pod, service });
            }
        }
        found.sort_by_key(|essential| &essential.pod.key);
        Self(found)
    }

    pub(super) fn on(&self, node: &Name) -> impl Iterator<Item = &EssentialPod<'a>> {
        self.0.iter().filter(move |essential| essential.node() == Some(node))
    }

    pub(super) fn pending(&self) -> impl Iterator<Item = &EssentialPod<'a>> {
        self.0.iter().filter(|essential| essential.node().is_none())
    }

    /// The nodes on which a pod's service is ready. A pod in another namespace may only look alike, and does not count.
    pub(super) fn nodes_serving(&self, like: &EssentialPod) -> impl Iterator<Item = &Name> {
        let is_replica = |other: &&EssentialPod| {
            other.service == like.service && other.pod.key.namespace == like.pod.key.namespace && other.pod.ready
        };
        self.0.iter().filter(is_replica).filter_map(EssentialPod::node)
    }
}
