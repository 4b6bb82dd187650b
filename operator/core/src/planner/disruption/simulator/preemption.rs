//! The room of expendable pods, for the pods that the scheduler would let preempt them.

use std::collections::BTreeMap;

use super::{PodKind, PodToMove, RemovalSimulator};
use crate::{
    eviction::budgets::budgets_covering,
    model::{Class, Pod, PodClass, Resources, Role, SafeToEvict},
    plan::Inputs,
    planner::stopping::DEFAULT_BOOT,
    scheduler::NodeIx,
};

/// For each destination that still has such room, the pods that could be preempted there.
pub(super) type VictimsByNode<'a> = BTreeMap<NodeIx, Victims<'a>>;

#[derive(Default)]
pub(super) struct Victims<'a> {
    pods: Vec<&'a Pod>,
    requests: Resources,
}

impl<'a> RemovalSimulator<'a, '_, '_> {
    /// Puts a pod where it would fit without the expendable pods. They stay in the simulation and overcommit the node,
    /// so that no pod counts on their room unless it can preempt them too.
    pub(super) fn place_by_preemption(&mut self, pod: &PodToMove, avoids_rolled: bool) -> Option<NodeIx> {
        let class = &pod.class;
        // Another scheduler may have other rules for preemption, or none.
        let can_preempt = !class.never_preempts && class.has_default_scheduler();
        if !can_preempt || matches!(pod.kind, PodKind::Headroom(_)) || self.inputs.config.is_expendable(class) {
            return None;
        }
        if self.victims.is_none() {
            self.victims = Some(self.find_victims());
        }
        for (&node, victims) in self.victims.as_ref()? {
            let is_allowed = self.destinations.is_open(node) && !(avoids_rolled && self.rolled.contains(&node));
            if !is_allowed || !victims.leave_room_for(class, self.simulation.free(node)) {
                continue;
            }
            let checkpoint = self.simulation.checkpoint();
            for victim in &victims.pods {
                self.simulation.evict(victim, node);
            }
            let fits = self.simulation.fits(class, node);
            self.simulation.undo(checkpoint);
            if fits {
                self.simulation.place(class, node);
                self.destinations.refresh(node, self.simulation);
                return Some(node);
            }
        }
        None
    }

    /// Stops trying a node once it could not take another pod like the last. That keeps a pass linear, at the price of
    /// a little room.
    pub(super) fn forget_victims_if_full(&mut self, node: NodeIx, last: &Class) {
        if let Some(by_node) = &mut self.victims
            && by_node.get(&node).is_some_and(|victims| !victims.leave_room_for(last, self.simulation.free(node)))
        {
            by_node.remove(&node);
        }
    }

    fn find_victims(&self) -> VictimsByNode<'a> {
        let Inputs { cluster, config, .. } = self.inputs;
        let mut by_node = VictimsByNode::new();
        for class in cluster.pod_index.classes().filter(|class| config.is_expendable(class)) {
            // It is the scheduler that chooses the victims, and it reads no annotation.
            if is_protected(class) {
                return VictimsByNode::new();
            }
            if !is_quickly_preempted(class, &self.inputs) {
                continue;
            }
            for (name, _) in cluster.pod_index.nodes_of(class) {
                let Some(node) = self.simulation.find(name) else { continue };
                let victims = by_node.entry(node).or_default();
                for pod in cluster.node_pods(name).pods.iter().filter(|pod| pod.class == *class) {
                    victims.pods.push(pod);
                    victims.requests += &class.requests;
                }
            }
        }
        by_node
    }
}

impl Victims<'_> {
    fn leave_room_for(&self, class: &Class, free: &Resources) -> bool {
        let mut room = free.clone();
        room += &self.requests;
        class.requests.fits_in(&room)
    }
}

fn is_protected(class: &PodClass) -> bool {
    class.eviction.do_not_disrupt.is_some()
        || matches!(class.eviction.safe_to_evict, Some(SafeToEvict::No | SafeToEvict::OnCompletion))
}

/// Preemption honours a PodDisruptionBudget only if it can. And scale-up buys for a pod whose victims stop slowly.
fn is_quickly_preempted(class: &PodClass, inputs: &Inputs) -> bool {
    class.role == Role::Workload
        && class.eviction.grace_period <= DEFAULT_BOOT
        && budgets_covering(inputs.cluster, class).next().is_none()
}
