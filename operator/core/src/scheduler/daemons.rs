//! The DaemonSet pods that a node gets.

use super::selection::{admits, admits_new};
use crate::{
    cluster::{Cluster, daemon_pods::daemon_set_of},
    model::{Class, Key, Node, NodeTemplate, PodClass, Role},
};

/// A pod for each DaemonSet that selects a new node of this template.
///
/// Admission may change a pod's requests and priority, so those of a real pod count for more than the DaemonSet's.
pub(super) fn daemon_pods_for(template: &NodeTemplate, cluster: &Cluster) -> Vec<Class> {
    let mut pods = Vec::new();
    for (key, daemon_set) in &cluster.daemon_sets {
        let declared = &daemon_set.pod;
        if !admits_new(template, &declared.constraints) {
            continue;
        }
        let remembered = template.daemon_pods.iter().find(|(other, _)| other == key).map(|(_, requests)| requests);
        let (requests, priority) = match cluster.daemon_pods.newest(key) {
            Some(real) => (&real.requests, real.priority),
            None => (remembered.unwrap_or(&declared.requests), declared.priority),
        };
        if *requests == declared.requests && priority == declared.priority {
            pods.push(declared.clone());
        } else {
            pods.push(Class::new(PodClass { requests: requests.clone(), priority, ..PodClass::clone(declared) }));
        }
    }
    pods
}

/// Whether a DaemonSet has yet to put its pod on a real node, and that pod would find room or preempt for it.
pub(crate) fn awaits_daemon_pod(cluster: &Cluster, node: &Node) -> bool {
    let bound_pods = &cluster.node_pods(&node.name).pods;
    let present: Vec<Key> = bound_pods.iter().filter_map(|pod| daemon_set_of(pod)).collect();
    for (key, daemon_set) in &cluster.daemon_sets {
        if present.contains(key) || !admits(node, &daemon_set.pod.constraints) {
            continue;
        }
        let daemon = cluster.daemon_pods.newest(key).unwrap_or(&daemon_set.pod);
        let mut free = node.allocatable.clone();
        for other in bound_pods {
            let can_be_preempted = other.class.priority < daemon.priority && other.class.role != Role::Mirror;
            if !can_be_preempted {
                free -= &other.class.requests;
            }
        }
        if daemon.requests.fits_in(&free) {
            return true;
        }
    }
    false
}
