//! Tells a nomination that holds from one that is stale.
//!
//! A pod that is nominated to a node gets no new one. But the node may have gone, been cordoned or been filled since,
//! anyone may write a nomination, and kube-scheduler does not always clear one. The pod would then wait for ever.

use std::cmp::Reverse;

use crate::{
    cluster::Cluster,
    model::{DRAINING_TAINT, Name, Placement, Pod},
    scheduler::{NodeIx, Simulation},
};

impl Cluster {
    /// Makes each pod unschedulable whose nomination is stale, and nominated again if it holds once more. Says whether
    /// anything changed. Call it only when every kind has been listed, or a node that is not seen yet counts as gone.
    pub fn review_nominations(&mut self) -> bool {
        let changes = self.misplaced_nominees();
        let changed = !changes.is_empty();
        for (pod, node) in changes {
            let key = pod.key.clone();
            self.put_pod(pod);
            self.nominations.insert(key, node);
        }
        changed
    }

    /// The nominated pods whose placement must change, as they should be, each with its node.
    fn misplaced_nominees(&self) -> Vec<(Pod, Name)> {
        let nominees = self.nominations.iter().filter_map(|(key, node)| Some((self.pod(key)?, node)));
        let mut nominees: Vec<_> = nominees.filter(|(pod, _)| pod.is_running_workload()).collect();
        if nominees.is_empty() {
            return Vec::new();
        }
        // The scheduler gives a node's room to the nominee of the highest priority.
        nominees.sort_by_key(|(pod, _)| Reverse(pod.class.priority));
        let mut simulation = Simulation::new(self);
        for (pod, _) in &nominees {
            if let Some(node) = pod.placement.nominated_node().and_then(|name| simulation.find(name)) {
                simulation.unplace(&pod.class, node);
            }
        }
        let mut changes = Vec::new();
        for (pod, name) in nominees {
            let placement = match simulation.find(name) {
                Some(node) if self.can_get_there(pod, node, &mut simulation) => {
                    simulation.place(&pod.class, node);
                    Placement::Nominated(name.clone())
                }
                _ => Placement::Unschedulable,
            };
            if placement != pod.placement {
                changes.push((Pod { placement, ..pod.clone() }, name.clone()));
            }
        }
        changes
    }

    /// Whether the pod fits the node now, or will when those have left that are stopping or that it can preempt.
    fn can_get_there(&self, pod: &Pod, node: NodeIx, simulation: &mut Simulation) -> bool {
        let (class, host) = (&pod.class, simulation.node(node));
        if !host.ready {
            return false;
        }
        // A binding that began before our taint goes ahead all the same, and calls the drain off.
        if host.taint(DRAINING_TAINT).is_some() {
            return true;
        }
        let residents = &self.node_pods(&host.name).pods;
        // The scheduler knows better about what we do not simulate, and about a claim that it is just binding.
        if simulation.pre_filter_failure(class).is_some() || simulation.fits(class, node) {
            return true;
        }
        let mark = simulation.checkpoint();
        for stopping in residents.iter().filter(|other| other.deleting.is_some()) {
            simulation.evict(stopping, node);
        }
        let mut fits = simulation.fits(class, node);
        // kube-scheduler nominates first, and deletes its victims a moment later.
        if !fits && class.has_default_scheduler() && !class.never_preempts {
            for victim in residents.iter().filter(|other| other.class.priority < class.priority) {
                simulation.evict(victim, node);
            }
            fits = simulation.fits(class, node);
        }
        simulation.undo(mark);
        fits
    }
}
