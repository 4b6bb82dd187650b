//! Takes the chosen nodes away one by one, and keeps room on the others for the pods that must run again.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    BudgetedPod, SleepCandidate,
    essential::{EssentialPod, EssentialPods},
};
use crate::{
    model::{DisruptionReason, EssentialService, Key, Name, Placement, Pod, Role},
    node_group::MemberState,
    plan::{Inputs, UnremovableReason},
    planner::{destinations::may_take_evicted_pods, disruption::PlanInputs},
    scheduler::{NodeIx, Simulation, search::NodeSearch},
};

/// The cluster without the nodes that have been chosen so far.
pub(super) struct RemainingRoom<'a, 'e> {
    inputs: Inputs<'a>,
    essential: &'e EssentialPods<'a>,
    simulation: Simulation<'a>,
    destinations: NodeSearch,
    /// The nodes that are being drained or have been chosen.
    going: FxHashSet<&'a Name>,
    /// The pods that are pending or on the chosen nodes, and have no room kept for them. They take what they find.
    unplaced: Vec<&'a Pod>,
    /// Why each node whose room is kept for a pod must stay.
    needed: FxHashMap<NodeIx, UnremovableReason>,
}

/// What the removal of one node asks of the others.
#[derive(Default)]
struct Moves<'a> {
    needed: Vec<(NodeIx, UnremovableReason)>,
    /// The pods that have had their turn in the simulation.
    placed: FxHashSet<&'a Key>,
}

impl<'a, 'e> RemainingRoom<'a, 'e> {
    /// `candidates` are in the order in which they are tried, so the last of them are the likeliest to stay.
    pub(super) fn new(
        state: PlanInputs<'a>,
        essential: &'e EssentialPods<'a>,
        candidates: &[SleepCandidate<'a>],
    ) -> Self {
        let inputs = state.inputs;
        let simulation = Simulation::new(inputs.cluster);
        let going: FxHashSet<&Name> = state.drains.keys().copied().collect();
        let names: FxHashSet<&Name> = candidates.iter().map(|candidate| &candidate.node.name).collect();
        let others = inputs.cluster.nodes().filter(|node| !names.contains(&node.name));
        let mut nodes = Vec::new();
        for node in others.chain(candidates.iter().rev().map(|candidate| candidate.node)) {
            if may_take_evicted_pods(inputs.node_groups, node) && !going.contains(&node.name) {
                nodes.extend(simulation.find(&node.name));
            }
        }
        let destinations = NodeSearch::new(&nodes, &simulation);
        let mut unplaced = Vec::new();
        for pod in inputs.cluster.pending().filter(|pod| EssentialService::of(&pod.class).is_none()) {
            if matches!(pod.placement, Placement::Queued | Placement::Unschedulable) {
                unplaced.push(pod);
            }
        }
        let needed = FxHashMap::default();
        let mut room = Self { inputs, essential, simulation, destinations, going, unplaced, needed };
        room.keep_room_for_pending_essential_pods();
        room
    }

    /// An essential pod that a drain has evicted is on no node for a moment, and its room must not go meanwhile.
    fn keep_room_for_pending_essential_pods(&mut self) {
        let mut provided_for = Vec::new();
        for essential in self.essential.pending().filter(|essential| essential.pod.class.role == Role::Workload) {
            let service = (essential.service, &essential.pod.key.namespace);
            if !provided_for.contains(&service)
                && !self.is_served_without(essential, None)
                && let Some(node) = self.place(essential.pod)
            {
                self.needed.insert(node, last_node_for(essential));
                provided_for.push(service);
            }
        }
        self.destinations.commit();
    }

    /// Takes a node away, or says why it must stay and changes nothing.
    pub(super) fn remove(&mut self, candidate: &SleepCandidate<'a>) -> Result<(), UnremovableReason> {
        let Some(index) = self.simulation.find(&candidate.node.name) else { return Ok(()) };
        // A drain for another reason has made room for all its pods.
        if candidate.drain.is_some_and(|reason| reason != DisruptionReason::ScheduledMaximum) {
            return Ok(());
        }
        let checkpoint = self.simulation.checkpoint();
        self.destinations.close(index);
        for pod in candidate.pods.iter().filter(|pod| pod.class.role == Role::Workload) {
            self.simulation.evict(pod, index);
        }
        let moves = match self.make_moves(candidate, index) {
            Ok(moves) => moves,
            Err(reason) => {
                self.simulation.undo(checkpoint);
                self.destinations.revert(&self.simulation);
                return Err(reason);
            }
        };
        self.destinations.commit();
        self.going.insert(&candidate.node.name);
        self.unplaced.extend(candidate.pods.iter().filter(|pod| pod.is_running_workload()));
        if !moves.placed.is_empty() {
            self.unplaced.retain(|pod| !moves.placed.contains(&pod.key));
        }
        for (node, reason) in moves.needed {
            self.needed.entry(node).or_insert(reason);
        }
        Ok(())
    }

    fn make_moves(&mut self, candidate: &SleepCandidate<'a>, index: NodeIx) -> Result<Moves<'a>, UnremovableReason> {
        let mut moves = Moves::default();
        self.move_essential_pods(candidate, &mut moves)?;
        if let Some(reason) = self.needed.get(&index).or(candidate.blocker.as_ref()) {
            return Err(reason.clone());
        }
        // Without room for these pods the drain would stop half-way. It would be undone, the evicted pods would come
        // back, and that would go on for as long as the window lasts.
        for &BudgetedPod { pod, budget } in &candidate.beyond_budget {
            if !moves.placed.insert(&pod.key) {
                continue;
            }
            let reason = UnremovableReason::DisruptionBudget { pod: pod.key.clone(), budget: budget.clone() };
            match self.place(pod) {
                Some(node) => moves.needed.push((node, reason)),
                // The watches may show what a drain has used of a budget before they show which pod it has evicted.
                None if candidate.drain.is_some() => {}
                None => return Err(reason),
            }
        }
        Ok(moves)
    }

    /// Finds room for one pod of each essential service that is ready on no other node that stays.
    fn move_essential_pods(
        &mut self,
        candidate: &SleepCandidate<'a>,
        moves: &mut Moves<'a>,
    ) -> Result<(), UnremovableReason> {
        let name = &candidate.node.name;
        let mut provided_for = Vec::new();
        for essential in self.essential.on(name) {
            let (pod, service) = (essential.pod, (essential.service, &essential.pod.key.namespace));
            if provided_for.contains(&service) || self.is_served_without(essential, Some(name)) {
                continue;
            }
            // A DaemonSet pod or a static pod cannot move.
            if pod.class.role != Role::Workload {
                return Err(last_node_for(essential));
            }
            // The scheduler may give the room to any other pod first, unless this one can preempt it.
            let others = self.unplaced.iter().chain(&candidate.pods).copied();
            let is_rival = |other: &&Pod| pod.class.never_preempts || other.class.priority >= pod.class.priority;
            let rivals: Vec<&Pod> = others.filter(|other| other.is_running_workload()).filter(is_rival).collect();
            moves.placed.insert(&pod.key);
            for rival in rivals {
                if self.essential.on(name).all(|other| other.pod.key != rival.key) && moves.placed.insert(&rival.key) {
                    self.place(rival);
                }
            }
            let node = self.place(pod).ok_or_else(|| last_node_for(essential))?;
            moves.needed.push((node, last_node_for(essential)));
            provided_for.push(service);
        }
        Ok(())
    }

    /// Whether a pod's service is ready on a node that stays, other than this one.
    fn is_served_without(&self, essential: &EssentialPod, node: Option<&Name>) -> bool {
        let Inputs { cluster, node_groups, .. } = self.inputs;
        self.essential.nodes_serving(essential).any(|other| {
            Some(other) != node
                && !self.going.contains(other)
                && cluster.node(other).is_some_and(|other| other.ready && other.interruption.is_none())
                && node_groups.member(other).is_none_or(|(_, member)| member.state == MemberState::Ready)
        })
    }

    /// Puts a pod's successor on the first node that takes it.
    fn place(&mut self, pod: &Pod) -> Option<NodeIx> {
        let class = self.inputs.cluster.successor(pod);
        let node = self.destinations.first_fit(&class, &mut self.simulation, |_| true)?;
        self.simulation.place(&class, node);
        self.destinations.refresh(node, &self.simulation);
        Some(node)
    }
}

fn last_node_for(essential: &EssentialPod) -> UnremovableReason {
    UnremovableReason::LastNodeFor { service: essential.service, pod: essential.pod.key.clone() }
}
