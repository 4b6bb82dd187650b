//! What a node of a template starts with, before any workload pod comes.

use std::cmp::Reverse;

use super::{daemons::daemon_pods_for, filters::node_ports, node_info::TemplateInfo, selection::admits_new};
use crate::{
    cluster::Cluster,
    model::{Class, NodeTemplate, Resources},
};

/// Puts the static pods and the DaemonSet pods on a node of this template.
pub(super) fn template_info(cluster: &Cluster, template: &NodeTemplate) -> TemplateInfo {
    let mut wanted = daemon_pods_for(template, cluster);
    // A DaemonSet pod that finds no room stays pending and takes none. Preemption gives the room to higher priorities.
    wanted.sort_by_key(|pod| Reverse(pod.priority));
    let mut free = template.allocatable.clone();
    free -= &template.static_pods;
    let mut daemon_pods = Vec::new();
    for pod in wanted {
        if pod.requests.fits_in(&free) && node_ports::conflict(&pod.constraints.host_ports, &daemon_pods).is_none() {
            free -= &pod.requests;
            daemon_pods.push(pod);
        }
    }
    TemplateInfo { template: template.clone(), daemon_pods, free }
}

/// What the cluster's DaemonSets would request on a node of this template.
pub fn daemon_requests(cluster: &Cluster, template: &NodeTemplate) -> Resources {
    let mut requests = Resources::default();
    for pod in template_info(cluster, template).daemon_pods {
        requests += &pod.requests;
    }
    requests
}

/// A new node by itself, with no regard to the pods on other nodes. It needs no simulation.
pub(crate) struct NewNode(TemplateInfo);

impl NewNode {
    pub fn new(cluster: &Cluster, template: &NodeTemplate) -> Self {
        Self(template_info(cluster, template))
    }

    /// Whether it has room for a pod, and its labels and taints admit the pod.
    pub fn takes(&self, pod: &Class) -> bool {
        pod.requests.fits_in(&self.0.free) && admits_new(&self.0.template, &pod.constraints)
    }
}
