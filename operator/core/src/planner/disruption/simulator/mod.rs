//! Finds room for the pods of nodes that go, in one simulation, so that no room is promised twice.
//!
//! Each pod takes the first place that fits, and the nodes that are surest to stay come first. `search` finds that
//! place quickly.

mod labels;
mod search;
mod slots;
#[cfg(test)]
mod tests;
mod turns;

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use self::search::{Search, size};
pub(super) use self::turns::DisplacedPod;
use crate::{
    eviction::DrainAction,
    model::{Class, DRAINING_TAINT, Effect, Name, Node, NodeTemplate, Pod, Role, Taint},
    plan::{Inputs, UnremovableReason},
    planner::headroom::is_set_aside,
    scheduler::{FilterFailure, NodeIx, Simulation},
    settings::Policy,
};

/// A node that may take pods.
struct Slot<'a> {
    node: &'a Node,
    index: NodeIx,
    /// The policy whose headroom it may hold.
    policy: Option<&'a Policy>,
    /// Why it must stay, once it has taken a pod.
    needed: Option<UnremovableReason>,
}

/// A pod that needs a place.
struct Mover<'p> {
    class: Class,
    /// The running pod, unless it is pending or stands for headroom.
    pod: Option<&'p Pod>,
    /// The policy whose headroom it stands for.
    headroom: Option<&'p Name>,
}

/// The free room on the nodes that may take pods.
pub(super) struct RemovalSimulator<'a, 's, 'c> {
    inputs: Inputs<'a>,
    simulation: &'s mut Simulation<'c>,
    slots: Vec<Slot<'a>>,
    slot_of: FxHashMap<&'a Name, usize>,
    search: Search<'a>,
    taint: Taint,
}

impl<'a, 's, 'c> RemovalSimulator<'a, 's, 'c> {
    /// The room on these nodes, which are filled in this order.
    pub(super) fn new(
        inputs: Inputs<'a>,
        simulation: &'s mut Simulation<'c>,
        nodes: impl Iterator<Item = &'a Node>,
    ) -> Self {
        let slot = |node: &'a Node| {
            let index = simulation.find(&node.name)?;
            let group = inputs.node_groups.member(&node.name).filter(|(group, _)| !is_set_aside(node, group));
            let policy = group.map(|(group, _)| &*group.policy);
            Some(Slot { node, index, policy, needed: None })
        };
        let slots: Vec<Slot> = nodes.filter_map(slot).collect();
        Self {
            inputs,
            search: Search::new(slots.iter().map(|slot| (slot.node, slot.index)), simulation),
            simulation,
            slot_of: slots.iter().enumerate().map(|(at, slot)| (&slot.node.name, at)).collect(),
            slots,
            taint: Taint::new(DRAINING_TAINT, "0", Effect::NoSchedule),
        }
    }

    /// Why a node must stay for the sake of what was moved onto it. Were it to go, those pods would move twice.
    pub(super) fn needed(&self, node: &Name) -> Option<UnremovableReason> {
        self.slots[*self.slot_of.get(node)?].needed.clone()
    }

    /// Moves all of a node's pods elsewhere, or none. `pods` are those that it really has, which the watch may not
    /// show yet. The node stays in the simulation, empty and tainted, as the scheduler sees it during a drain.
    pub(super) fn vacate(&mut self, node: &Name, pods: &[&Pod]) -> Result<(), UnremovableReason> {
        self.relocate(node, pods, false)
    }

    /// The same for a node that goes in any case: as many of its pods as can find room take it.
    pub(super) fn vacate_anyway(&mut self, node: &Name, pods: &[&Pod]) {
        self.relocate(node, pods, true).ok();
    }

    /// Holds room for a pod that is about to be created, if there is any.
    pub(super) fn reserve(&mut self, class: &Class) {
        self.search.begin_attempt();
        if let Some(at) = self.place(&Mover { class: class.clone(), pod: None, headroom: None }) {
            self.slots[at].needed.get_or_insert(UnremovableReason::Destination);
        }
    }

    /// Whether some of a policy's headroom is on this node.
    pub(super) fn has_headroom_on(&self, node: &Name, policy: &Policy) -> bool {
        let mut placed = self.simulation.find(node).into_iter().flat_map(|index| self.simulation.placed(index));
        placed.any(|class| is_headroom(class, policy))
    }

    /// Adds a node and moves all of another's pods onto it, or changes nothing.
    pub(super) fn swap(&mut self, node: &Name, pods: &[&Pod], template: &NodeTemplate) -> bool {
        let Some(old) = self.simulation.find(node) else { return false };
        let (mark, config) = (self.simulation.checkpoint(), self.inputs.config);
        let promised = self.empty(node, old);
        let new = self.simulation.add_node(template);
        let moving = pods.iter().filter(|pod| DrainAction::of(pod, config) == DrainAction::Move);
        let all_fit = moving.map(|pod| self.inputs.cluster.successor(pod)).chain(promised).all(|class| {
            let fits = self.simulation.fits(&class, new);
            self.simulation.place(&class, new);
            fits
        });
        if !all_fit {
            self.simulation.undo(mark);
        }
        all_fit
    }

    fn relocate(&mut self, node: &Name, pods: &[&Pod], anyway: bool) -> Result<(), UnremovableReason> {
        let Some(index) = self.simulation.find(node) else { return Ok(()) };
        self.search.begin_attempt();
        let mark = self.simulation.checkpoint();
        let own = self.slot_of.get(node).copied();
        if let Some(at) = own {
            self.search.close(at);
        }
        let promised = self.empty(node, index);
        let mut taken = Vec::new();
        for mover in self.movers(node, pods, &promised) {
            match self.place(&mover) {
                Some(at) => taken.push((at, mover.headroom)),
                None if anyway => {}
                None => {
                    let kept = self.explain(&mover);
                    self.simulation.undo(mark);
                    for at in taken.into_iter().map(|(at, _)| at).chain(own) {
                        self.search.refresh(at, self.simulation);
                    }
                    return Err(kept);
                }
            }
        }
        for (at, headroom) in taken {
            self.slots[at].needed.get_or_insert_with(|| {
                headroom.cloned().map_or(UnremovableReason::Destination, UnremovableReason::Headroom)
            });
        }
        Ok(())
    }

    /// Taints a node and takes its workload off. Returns the pending pods and the headroom that had room on it.
    fn empty(&mut self, node: &Name, index: NodeIx) -> Vec<Class> {
        let promised: Vec<Class> = self.simulation.placed(index).cloned().collect();
        promised.iter().for_each(|class| self.simulation.unplace(class, index));
        for pod in self.inputs.cluster.node_pods(node).pods.iter().filter(|pod| pod.class.role == Role::Workload) {
            self.simulation.evict(pod, index);
        }
        self.simulation.taint(index, self.taint.clone());
        promised
    }

    /// The largest first, as they are the likeliest to fail; but those that must follow other pods last.
    fn movers<'p>(&self, node: &Name, pods: &[&'p Pod], promised: &'p [Class]) -> Vec<Mover<'p>>
    where
        'a: 'p,
    {
        let Inputs { cluster, config, node_groups, .. } = self.inputs;
        let running = pods.iter().filter(|pod| DrainAction::of(pod, config) == DrainAction::Move);
        let running = running.map(|pod| Mover { class: cluster.successor(pod), pod: Some(pod), headroom: None });
        let policy = node_groups.member(node).map(|(group, _)| &*group.policy);
        let promised = promised.iter().filter(|class| class.role == Role::Workload).map(|class| {
            let policy = policy.filter(|policy| is_headroom(class, policy));
            Mover { class: class.clone(), pod: None, headroom: policy.map(|policy| &policy.name) }
        });
        let mut movers: Vec<Mover> = running.chain(promised).collect();
        movers
            .sort_by_key(|mover| (!mover.class.constraints.affinity.is_empty(), Reverse(size(&mover.class.requests))));
        movers
    }

    /// Puts a pod in the first slot that takes it.
    fn place(&mut self, mover: &Mover) -> Option<usize> {
        let is_of = |at: usize, name: &Name| self.slots[at].policy.is_some_and(|policy| policy.name == *name);
        let allowed = |at| mover.headroom.is_none_or(|policy| is_of(at, policy));
        let at = self.search.first_fit(&mover.class, self.simulation, allowed)?;
        self.simulation.place(&mover.class, self.slots[at].index);
        self.search.refresh(at, self.simulation);
        Some(at)
    }

    fn explain(&mut self, mover: &Mover) -> UnremovableReason {
        match (mover.pod, mover.headroom) {
            (Some(pod), _) => {
                UnremovableReason::NoRoom { pod: pod.key.clone(), misfit: self.nearest_miss(&mover.class) }
            }
            (None, Some(policy)) => UnremovableReason::Headroom(policy.clone()),
            (None, None) => UnremovableReason::Destination,
        }
    }

    /// What stops a pod on the node that comes nearest to taking it.
    fn nearest_miss(&mut self, class: &Class) -> Option<FilterFailure> {
        self.simulation
            .pre_filter_failure(class)
            .or_else(|| self.simulation.check(class, self.search.likeliest(class)?).err())
    }
}

fn is_headroom(class: &Class, policy: &Policy) -> bool {
    policy.headroom.iter().any(|headroom| headroom.class() == *class)
}
