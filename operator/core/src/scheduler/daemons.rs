//! The DaemonSet pods that a node gets.

use super::host::{Host, admits};
use crate::{
    cluster::{Cluster, daemon_pods::daemon_set_of},
    model::{Class, Key, Node, NodeTemplate, PodClass, Role},
};

/// The pod of each DaemonSet that selects a new node, with the requests and the priority that real ones have shown.
pub(super) fn wanted_on(host: &Host, template: &NodeTemplate, cluster: &Cluster) -> Vec<Class> {
    let mut wanted = Vec::new();
    for (key, daemon_set) in &cluster.daemon_sets {
        let pod = &daemon_set.pod;
        if host.admits::<()>(&pod.constraints).is_err() {
            continue;
        }
        let remembered = template.daemon_pods.iter().find(|(other, _)| other == key).map(|(_, requests)| requests);
        let (requests, priority) = match cluster.daemon_pods.newest(key) {
            Some(real) => (&real.requests, real.priority),
            None => (remembered.unwrap_or(&pod.requests), pod.priority),
        };
        if (requests, priority) == (&pod.requests, pod.priority) {
            wanted.push(pod.clone());
        } else {
            wanted.push(Class::new(PodClass { requests: requests.clone(), priority, ..PodClass::clone(pod) }));
        }
    }
    wanted
}

/// Whether a DaemonSet has yet to put its pod on a real node, and that pod would find room or make some.
pub(crate) fn awaits_daemon_pod(cluster: &Cluster, node: &Node) -> bool {
    let residents = &cluster.node_pods(&node.name).pods;
    let present: Vec<Key> = residents.iter().filter_map(|pod| daemon_set_of(pod)).collect();
    for (key, daemon_set) in &cluster.daemon_sets {
        if present.contains(key) || !admits(node, &daemon_set.pod.constraints) {
            continue;
        }
        let pod = cluster.daemon_pods.newest(key).unwrap_or(&daemon_set.pod);
        let mut free = node.allocatable.clone();
        for other in residents.iter().filter(|it| it.class.priority >= pod.priority || it.class.role == Role::Mirror) {
            free -= &other.class.requests;
        }
        if pod.requests.fits_in(&free) {
            return true;
        }
    }
    false
}
