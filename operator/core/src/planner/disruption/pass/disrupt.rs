//! The one path that every candidate takes, whatever its reason: check, simulate, budget, and then into the plan.

use jiff::SignedDuration;

use super::{Pass, Reservations};
use crate::{
    eviction::{DrainAction, pods::SpentBudgets},
    model::{DisruptionReason, Pod, after},
    node_group::MemberState,
    plan::{Increase, Inputs, Removal, UnremovableReason, pending_removals::Replacement},
    planner::disruption::{candidate::Candidate, replacement, simulator::RemovalSimulator},
};

/// A pod that has run for longer than this is not taken for one of a stream.
const SHORT_POD_AGE: SignedDuration = SignedDuration::from_mins(30);

/// Nodes that go together, and the nodes that must be bought first.
pub(super) struct Disruption<'a> {
    pub reason: DisruptionReason,
    pub nodes: Vec<Candidate<'a>>,
    /// If there are any, only they are ordered now. The nodes are drained once their replacements are ready.
    pub replacements: Vec<Increase>,
}

impl<'a> Pass<'a> {
    /// Decides whether a candidate is unneeded and, if so, whether its disruption begins now.
    pub(super) fn try_to_disrupt(&mut self, candidate: &Candidate<'a>, reserved: &mut Reservations<'a, '_, '_>) {
        let pods: Vec<&Pod> = self.pods_on(candidate.node).collect();
        if self.is_held_for_headroom(candidate) {
            self.result.held_for_headroom.insert(candidate.node.name.clone());
        }
        if let Err(reason) = self.check(candidate, &pods, reserved) {
            return self.keep(candidate, reason);
        }
        let replacements = match self.simulate(candidate, &pods, &mut reserved.simulator) {
            Ok(replacements) => replacements,
            Err(reason) => return self.keep(candidate, reason),
        };
        self.count_as_going(candidate);

        let disruption = Disruption { reason: candidate.rules.reason, nodes: vec![*candidate], replacements };
        // Where a replacement is ordered, `check` has seen to the budgets already.
        if disruption.replacements.is_empty()
            && let Err(reason) = self.admit_drain(candidate, &pods, reserved)
        {
            return self.postpone(candidate, reason, reserved);
        }
        reserved.budgets.add(candidate.drain_request(&pods), &mut self.drainability);
        self.begin(disruption);
    }

    /// Checks what may have changed since the screening, through the candidates that were chosen before this one.
    pub(super) fn check(
        &mut self,
        candidate: &Candidate,
        pods: &[&Pod],
        reserved: &mut Reservations,
    ) -> Result<(), UnremovableReason> {
        let node = candidate.node;
        self.remaining.check(candidate)?;
        self.drainability.job_retries.check(pods.iter().copied())?;
        reserved.simulator.check_not_destination(&node.name)?;
        let has_timer = candidate.rank.is_some();
        if self.is_held_for_headroom(candidate) && !has_timer {
            reserved.headroom.check(&node.name, pods)?;
        }
        if candidate.must_order_replacement() {
            // A new node costs money from its first minute, so it is bought only for a drain that could begin now.
            self.bindings.check(node)?;
            self.drainability.check(pods.iter().copied(), SpentBudgets::Block)?;
            self.check_budgets(candidate, pods, reserved)?;
            reserved.headroom.check(&node.name, pods)?;
        }
        Ok(())
    }

    /// Moves the node's pods in the simulation, and returns the nodes that must be bought for that.
    fn simulate(
        &mut self,
        candidate: &Candidate,
        pods: &[&Pod],
        simulator: &mut RemovalSimulator,
    ) -> Result<Vec<Increase>, UnremovableReason> {
        if candidate.must_order_replacement() {
            return match self.replacement_options.order(candidate, pods, simulator) {
                Some(increase) => Ok(vec![increase]),
                // The node stays for the reason that made it worth trying to replace.
                None => Err(self.kept[&candidate.node.name].clone()),
            };
        }
        if let Some(ordered) = candidate.replacement
            && !replacement::has_arrived(ordered, candidate.node, &self.inputs)
        {
            return Err(UnremovableReason::AwaitsReplacement(ordered.group.clone()));
        }
        if !self.move_with_next_pods(candidate, pods, simulator)? {
            move_pods(candidate, pods, simulator)?;
        }
        Ok(Vec::new())
    }

    /// Short pods that are left to finish tend to be followed by more. If all their nodes counted as unneeded, the soft
    /// taint would steer those nowhere, and no node would ever be empty. So room is kept for them on nodes that stay.
    /// Says whether it has been.
    fn move_with_next_pods(
        &mut self,
        candidate: &Candidate,
        pods: &[&Pod],
        simulator: &mut RemovalSimulator,
    ) -> Result<bool, UnremovableReason> {
        let Inputs { config, now, .. } = self.inputs;
        let mut finishing = pods.to_vec();
        finishing.retain(|pod| {
            DrainAction::of(pod, config) == DrainAction::AwaitCompletion && now < after(pod.created, SHORT_POD_AGE)
        });
        if finishing.is_empty() || !candidate.rules.is_consolidation {
            return Ok(false);
        }
        match simulator.vacate_with(&candidate.node.name, pods, &finishing) {
            Ok(()) => self.steers_short_pods = true,
            // The node must then take the next pods itself, or they would go to the nodes that are to empty.
            Err(reason) if self.steers_short_pods => return Err(reason),
            Err(_) => return Ok(false),
        }
        Ok(true)
    }

    /// Runs the node's timer, and checks that its drain may begin now.
    fn admit_drain(
        &mut self,
        candidate: &Candidate,
        pods: &[&Pod],
        reserved: &mut Reservations,
    ) -> Result<(), UnremovableReason> {
        let unneeded_since = self.run_timer(candidate.node);
        candidate.check_waits(unneeded_since, self.inputs.now)?;
        self.check_budgets(candidate, pods, reserved)?;
        reserved.headroom.admit(&candidate.node.name, pods)
    }

    fn check_budgets(
        &mut self,
        candidate: &Candidate,
        pods: &[&Pod],
        reserved: &Reservations,
    ) -> Result<(), UnremovableReason> {
        self.drainability.check_none_must_finish(pods)?;
        reserved.budgets.check_drain_budgets(candidate.drain_request(pods))?;
        reserved.budgets.check_pod_budgets(candidate.drain_request(pods), &mut self.drainability)
    }

    /// Puts a disruption into the plan.
    pub(super) fn begin(&mut self, disruption: Disruption<'a>) {
        let Disruption { reason, nodes, replacements } = disruption;
        if replacements.is_empty() {
            for candidate in &nodes {
                self.result.plan.removals.push(self.removal(candidate, reason));
            }
        }
        for increase in replacements {
            for Candidate { node, .. } in &nodes {
                let replacement = Replacement {
                    old_node_uid: node.uid.clone(),
                    ordered_at: self.inputs.now,
                    group: increase.group.clone(),
                    ready_nodes: increase.to,
                    last_progress: None,
                };
                self.result.proposed_replacements.push((node.name.clone(), replacement));
                self.kept.insert(&node.name, UnremovableReason::AwaitsReplacement(increase.group.clone()));
            }
            let ordered = &mut self.result.plan.replacements;
            match ordered.iter_mut().find(|earlier| earlier.group == increase.group) {
                Some(earlier) => earlier.to = increase.to,
                None => ordered.push(increase),
            }
        }
    }

    /// Keeps a candidate that failed the check or the simulation.
    fn keep(&mut self, candidate: &Candidate<'a>, reason: UnremovableReason) {
        // This was the node's second try, and users are told why it failed the first.
        if candidate.must_order_replacement() {
            return;
        }
        match reason {
            UnremovableReason::AwaitsReplacement(_) => {
                self.count_as_going(candidate);
                self.run_timer(candidate.node);
            }
            UnremovableReason::NoRoom { .. } | UnremovableReason::Headroom(_) if candidate.replacement.is_none() => {
                self.note_replaceable(candidate);
            }
            _ => {}
        }
        self.kept.insert(&candidate.node.name, reason);
    }

    /// Keeps a node that is unneeded, but whose drain may not begin yet.
    fn postpone(&mut self, candidate: &Candidate<'a>, reason: UnremovableReason, reserved: &Reservations) {
        let name = &candidate.node.name;
        // While other drains run, the threat to headroom may end with them. And only one node in a pass loses its timer
        // for headroom, because without its soft taint that node may be able to take the pods of the others.
        let yields_to_headroom = matches!(reason, UnremovableReason::Headroom(_))
            && candidate.rules.yields_to_headroom
            && !reserved.budgets.has_disruptive_drain()
            && !self.has_yielded_to_headroom;
        if yields_to_headroom {
            self.has_yielded_to_headroom = true;
            self.result.timers.remove(name);
            self.result.held_for_headroom.insert(name.clone());
        } else {
            self.result.plan.unneeded.push(self.removal(candidate, candidate.rules.reason));
        }
        self.kept.insert(name, reason);
    }

    /// Takes the node off its group's count, and sets aside the Job retries that its drain will use.
    pub(super) fn count_as_going(&mut self, candidate: &Candidate) {
        if candidate.state == MemberState::Ready {
            self.remaining.remove(candidate.group_ix, candidate.node);
        }
        self.drainability.job_retries.reserve(self.pods_on(candidate.node));
    }

    pub(super) fn is_held_for_headroom(&self, candidate: &Candidate) -> bool {
        candidate.rules.yields_to_headroom && self.history.held_for_headroom.contains(&candidate.node.name)
    }

    pub(super) fn removal(&self, candidate: &Candidate, reason: DisruptionReason) -> Removal {
        let mut pods = Vec::new();
        for pod in self.pods_on(candidate.node) {
            if DrainAction::of(pod, self.inputs.config) == DrainAction::Move {
                pods.push(pod.key.clone());
            }
        }
        Removal { node: candidate.node.name.clone(), group: candidate.group.id.clone(), reason, pods }
    }
}

/// Moves a node's pods to the nodes that stay, in the simulation.
pub(super) fn move_pods(
    candidate: &Candidate,
    pods: &[&Pod],
    simulator: &mut RemovalSimulator,
) -> Result<(), UnremovableReason> {
    if candidate.rules.needs_room_for_pods {
        return simulator.vacate(&candidate.node.name, pods);
    }
    simulator.vacate_anyway(&candidate.node.name, pods);
    Ok(())
}
