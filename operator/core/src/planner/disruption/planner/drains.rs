//! The part of a pass that is about the drains under way.

use super::{Pass, vacate};
use crate::{
    eviction::DrainAction,
    model::{Name, Node, Pod},
    node_group::MemberState,
    plan::UnremovableReason,
    planner::disruption::{
        drain::{Drain, Verdict},
        order::Candidate,
        pace::DisruptionBudgets,
        rules::{Utilization, in_use},
        simulator::{DisplacedPod, RemovalSimulator},
        successors::Successor,
    },
    scheduler::Simulation,
};

impl<'a> Pass<'a> {
    /// Says which pods may be evicted now, and calls off the drains whose remaining pods no longer have room. Headroom
    /// is not placed yet, since the scheduler knows nothing of it.
    pub(super) fn pace_evictions(
        &mut self,
        simulation: &mut Simulation,
        destinations: &[&'a Node],
        successors: &[Successor],
    ) {
        let drains = self.drains.iter().filter(|(_, drain)| !drain.is_called_off());
        let mut travellers = Vec::new();
        for (Candidate { node, cause, .. }, drain) in drains.clone() {
            let pods: Vec<&Pod> = match drain.listed() {
                Some(pods) => pods.iter().collect(),
                None => self.residents(node).filter(|pod| drain.is_approved(pod)).collect(),
            };
            for pod in pods.into_iter().filter(|pod| DrainAction::of(pod, self.inputs.config).is_eviction()) {
                // A pod on a broken node has nothing to lose by going.
                let can_wait = !cause.is_breakage() && !self.memory.traffic.successors.is_expected(pod);
                let class = self.inputs.cluster.successor(pod);
                travellers.push(DisplacedPod { class, waiting: can_wait.then_some((pod, &node.name)) });
            }
        }
        if travellers.iter().all(|traveller| traveller.waiting.is_none()) {
            return;
        }
        let unplanned = successors.iter().filter(|successor| !successor.is_refused());
        travellers
            .extend(unplanned.clone().map(|successor| DisplacedPod { class: successor.class.clone(), waiting: None }));
        let draining: Vec<&Name> = drains.clone().map(|(candidate, _)| &candidate.node.name).collect();
        let mark = simulation.checkpoint();
        let mut room = RemovalSimulator::new(self.inputs, simulation, destinations.iter().copied());
        self.outcome.turns = room.turns(&draining, travellers);
        unplanned.for_each(|successor| room.reserve(&successor.class));
        for (Candidate { node, cause, .. }, _) in drains.filter(|(_, drain)| drain.is_past_review()) {
            let pods: Vec<&Pod> = self.residents(node).collect();
            if cause.is_breakage() {
                room.vacate_anyway(&node.name, &pods);
            } else if let Err(kept) = room.vacate(&node.name, &pods) {
                self.outcome.verdicts.push((node.name.clone(), Err(kept)));
            }
        }
        simulation.undo(mark);
    }

    /// Gives room to the pods that are on the move, and judges each drain on what is known now.
    pub(super) fn follow_drains(
        &mut self,
        room: &mut RemovalSimulator,
        pace: &mut DisruptionBudgets<'a>,
        successors: &[Successor],
        interrupted: &dyn Fn() -> bool,
    ) -> Option<()> {
        let mut drains = std::mem::take(&mut self.drains);
        // Those that have begun to evict get their room first.
        drains.sort_by_key(|(_, drain)| !drain.is_past_review());
        let begun = drains.partition_point(|(_, drain)| drain.is_past_review());
        for (candidate, drain) in &drains[..begun] {
            if interrupted() {
                return None;
            }
            let pods: Vec<&Pod> = self.residents(candidate.node).collect();
            room.vacate_anyway(&candidate.node.name, &pods);
            pace.admit(candidate.group, &pods, drain.occupied, &mut self.rules);
            pace.forecast.expect(&pods);
            self.rules.retries.promise(pods.iter().copied());
        }
        for successor in successors.iter().filter(|successor| !successor.is_refused()) {
            room.reserve(&successor.class);
        }
        for (candidate, drain) in &drains[begun..] {
            if interrupted() {
                return None;
            }
            let listed = drain.listed().map(|pods| pods.iter().collect::<Vec<_>>());
            let pods = listed.clone().unwrap_or_else(|| self.residents(candidate.node).collect());
            pace.admit(candidate.group, &pods, drain.occupied, &mut self.rules);
            pace.forecast.expect(&pods);
            if listed.is_some() {
                let verdict = self.review(*candidate, drain, &pods, room);
                self.outcome.verdicts.push((candidate.node.name.clone(), verdict));
            } else {
                room.vacate_anyway(&candidate.node.name, &pods);
            }
            self.rules.retries.promise(pods.iter().copied());
        }
        self.hold_minimums(&drains);
        Some(())
    }

    /// Calls off the drains that take a group below its minimum, the least advanced first. Uncordoned nodes are put
    /// back before cordoned ones, since they can take pods.
    fn hold_minimums(&mut self, drains: &[(Candidate<'a>, &Drain)]) {
        let mut ready: Vec<&Candidate> = drains.iter().rev().map(|(candidate, _)| candidate).collect();
        ready.retain(|candidate| candidate.state == MemberState::Ready);
        ready.sort_by_key(|candidate| candidate.node.unschedulable);
        for candidate in ready {
            self.sizes.put_back(candidate.position, candidate.node);
            match self.sizes.objection(candidate) {
                Some(kept) => self.outcome.verdicts.push((candidate.node.name.clone(), Err(kept))),
                None => self.sizes.remove(candidate.position, candidate.node),
            }
        }
    }

    /// The second look at a tainted node, with the pods that the API server itself lists.
    fn review(
        &mut self,
        mut candidate: Candidate<'a>,
        drain: &Drain,
        pods: &[&Pod],
        room: &mut RemovalSimulator,
    ) -> Verdict {
        candidate.load = Utilization::of(pods.iter().copied(), candidate.node, candidate.group, self.inputs.config);
        let objection = in_use(candidate.cause, candidate.node, pods.iter().copied())
            .or_else(|| self.too_busy(&candidate))
            .or_else(|| self.rules.objection(pods.iter().copied(), true))
            .or_else(|| self.unfinished(pods));
        match objection {
            Some(kept) => Err(kept),
            // It was let past the drain budgets for being empty.
            None if candidate.load.evictions > 0 && !drain.occupied => Err(UnremovableReason::Destination),
            None => vacate(&candidate, pods, room),
        }
    }
}
