//! What a dump from kubectl leaves out, and what is assumed in its place.

use std::collections::{BTreeMap, BTreeSet};

use nodetide_core::{
    cluster::Cluster,
    model::{Controller, ControllerKey, OwnerKind, Placement, Role},
};

/// Makes up for the kinds that were not `read`, or of which none was `stored`, and says what that means for the plan.
pub(super) fn fill(cluster: &mut Cluster, read: &BTreeSet<String>, stored: &BTreeSet<String>) -> Vec<String> {
    let assumed = assume_controllers(cluster, stored);
    let has_nodes = cluster.nodes().len() > 0;
    let has_daemons = cluster.pods().any(|pod| pod.class.role == Role::Daemon);
    let lacks_claims = cluster.pods().any(|pod| pod.class.claims().any(|it| !cluster.storage.claims.contains_key(&it)));
    let gaps = [
        ("Node", true, "nodes, so no pod has anywhere to run"),
        ("Pod", has_nodes, "pods, so the nodes count as empty"),
        ("DaemonSet", has_daemons, "DaemonSets, so a new node seems to have more room than it will"),
        ("PodDisruptionBudget", stored.contains("Pod"), "PodDisruptionBudgets, so none keeps a node"),
        ("PersistentVolumeClaim", lacks_claims, "PersistentVolumeClaims, so pods that mount one cannot be placed"),
    ];
    let absent = cluster.pods().filter_map(|pod| match &pod.placement {
        Placement::Bound(node) if has_nodes && cluster.node(node).is_none() => Some(node),
        _ => None,
    });
    let absent = absent.min().map(|node| format!("node {node}, so the pods on it and on any like it do not count"));
    let gaps = gaps.into_iter().filter(|(kind, matters, _)| *matters && !read.contains(*kind));
    let assumed = assumed.into_iter().map(|kind| {
        let retries = if kind == "Job" { " and to have retries left" } else { "" };
        format!("{kind}s, so those that pods name are taken to exist{retries}")
    });
    gaps.map(|(.., gap)| gap.to_owned())
        .chain(assumed)
        .chain(absent)
        .map(|gap| format!("the files hold no {gap}"))
        .collect()
}

/// A pod whose controller is missing keeps its node, which is wrong if controllers were only left out of the dump.
fn assume_controllers(cluster: &mut Cluster, stored: &BTreeSet<String>) -> BTreeSet<&'static str> {
    let (mut kinds, mut missing) = (BTreeSet::new(), BTreeMap::new());
    for pod in cluster.pods() {
        let Some(owner) = &pod.class.owner else { continue };
        let kind = match owner.kind {
            OwnerKind::ReplicaSet => "ReplicaSet",
            OwnerKind::ReplicationController => "ReplicationController",
            OwnerKind::StatefulSet => "StatefulSet",
            OwnerKind::Job => "Job",
            OwnerKind::Deployment | OwnerKind::DaemonSet | OwnerKind::Custom(_) => continue,
        };
        let key = ControllerKey { namespace: pod.key.namespace.clone(), owner: owner.clone() };
        if !stored.contains(kind) && !cluster.controllers.contains_key(&key) {
            let pods = cluster.pods_owned_by(&key);
            missing.insert(key, Controller { replicas: pods, created: pods, ..Controller::default() });
            kinds.insert(kind);
        }
    }
    cluster.controllers.extend(missing);
    kinds
}
