//! The part of a pass that is about the drains under way.

use super::{Pass, vacate};
use crate::{
    fleet::MemberState,
    model::Pod,
    plan::Kept,
    scale_down::{
        drain::{Drain, Verdict},
        order::Candidate,
        pace::Pace,
        room::Room,
        rules::{Load, in_use},
    },
};

impl<'a> Pass<'a> {
    /// Gives room to the pods that are on the move, and judges each drain on what is known now.
    pub(super) fn follow_drains(
        &mut self,
        room: &mut Room,
        pace: &mut Pace<'a>,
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
        self.memory.traffic.unborn(self.inputs.cluster).for_each(|class| room.reserve(class));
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
    fn review(&mut self, mut candidate: Candidate<'a>, drain: &Drain, pods: &[&Pod], room: &mut Room) -> Verdict {
        candidate.load = Load::of(pods.iter().copied(), candidate.node, candidate.group, self.inputs.config);
        let objection = in_use(candidate.cause, candidate.node, pods.iter().copied())
            .or_else(|| self.too_busy(&candidate))
            .or_else(|| self.rules.objection(pods.iter().copied(), true))
            .or_else(|| self.unfinished(pods));
        match objection {
            Some(kept) => Err(kept),
            // It was let past the drain budgets for being empty.
            None if candidate.load.evictions > 0 && !drain.occupied => Err(Kept::Destination),
            None => vacate(&candidate, pods, room),
        }
    }
}
