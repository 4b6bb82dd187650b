//! Tells a nomination (`status.nominatedNodeName`) that holds from one that is stale.
//!
//! We buy no node for a pod that is nominated to one. But that node may have gone, been cordoned or been filled since,
//! anyone may write a nomination, and kube-scheduler does not always clear one. The pod would then wait for ever.

use std::cmp::Reverse;

use super::{NodeIx, simulation::Simulation};
use crate::{
    cluster::Cluster,
    model::{DRAINING_TAINT, Name, Placement, Pod},
};

/// A nominated pod whose placement must change.
struct Correction {
    /// The pod as it should be.
    pod: Pod,
    nominated_node: Name,
}

impl Cluster {
    /// Makes each pod unschedulable whose nomination is stale, and nominated again if it holds once more. Says whether
    /// anything changed. Call it only when every kind has been listed, or a node that is not seen yet counts as gone.
    pub fn review_nominations(&mut self) -> bool {
        let corrections = corrections(self);
        let changed = !corrections.is_empty();
        for Correction { pod, nominated_node } in corrections {
            let key = pod.key.clone();
            self.put_pod(pod);
            // `put_pod` forgets the nomination of an unschedulable pod, but it may hold again later.
            self.nominations.insert(key, nominated_node);
        }
        changed
    }
}

fn corrections(cluster: &Cluster) -> Vec<Correction> {
    let mut nominees = Vec::new();
    for (key, node_name) in &cluster.nominations {
        if let Some(pod) = cluster.pod(key)
            && pod.is_running_workload()
        {
            nominees.push((pod, node_name));
        }
    }
    if nominees.is_empty() {
        return Vec::new();
    }
    // The scheduler gives a node's room to the nominee of the highest priority, so we place them anew in that order.
    nominees.sort_by_key(|(pod, _)| Reverse(pod.class.priority));
    let mut simulation = Simulation::new(cluster);
    for (pod, _) in &nominees {
        if let Some(node) = pod.placement.nominated_node().and_then(|name| simulation.find(name)) {
            simulation.unplace(&pod.class, node);
        }
    }
    let mut corrections = Vec::new();
    for (pod, node_name) in nominees {
        let placement = match simulation.find(node_name) {
            Some(node) if nomination_holds(pod, node, &mut simulation) => {
                simulation.place(&pod.class, node);
                Placement::Nominated(node_name.clone())
            }
            _ => Placement::Unschedulable,
        };
        if placement != pod.placement {
            corrections.push(Correction { pod: Pod { placement, ..pod.clone() }, nominated_node: node_name.clone() });
        }
    }
    corrections
}

/// Whether the pod fits the node now, or will once the pods have left that are terminating or that it can preempt.
fn nomination_holds(pod: &Pod, node: NodeIx, simulation: &mut Simulation) -> bool {
    let class = &pod.class;
    if !simulation.node(node).ready {
        return false;
    }
    // A binding that began before our taint goes ahead all the same, and calls the drain off.
    if simulation.node(node).taint(DRAINING_TAINT).is_some() {
        return true;
    }
    // The scheduler knows better about what we do not simulate, and about a claim that it is just binding.
    if simulation.pre_filter_failure(class).is_some() || simulation.fits(class, node) {
        return true;
    }
    let bound_pods = simulation.nodes[node].bound_pods();
    let checkpoint = simulation.checkpoint();
    for terminating in bound_pods.iter().filter(|other| other.deleting.is_some()) {
        simulation.evict(terminating, node);
    }
    let mut fits = simulation.fits(class, node);
    // kube-scheduler nominates first, and deletes its victims a moment later.
    if !fits && class.has_default_scheduler() && !class.never_preempts {
        for victim in bound_pods.iter().filter(|other| other.class.priority < class.priority) {
            simulation.evict(victim, node);
        }
        fits = simulation.fits(class, node);
    }
    simulation.undo(checkpoint);
    fits
}
