//! The part of a pass that picks the nodes to replace.

use jiff::Timestamp;

use super::Pass;
use crate::{
    cloud::retry::keep_earliest,
    model::{Pod, after},
    node_group::MemberState,
    plan::{RemovalCause, UnremovableReason},
    planner::disruption::{
        order::{self, Candidate},
        pace::DisruptionBudgets,
        replace::Market,
        simulator::RemovalSimulator,
    },
    settings::Consolidation,
};

impl<'a> Pass<'a> {
    /// Notes a node that cannot just be removed, if it is old enough to be replaced.
    pub(super) fn offer_for_replacement(&mut self, candidate: &Candidate<'a>) {
        let (settings, now) = (&candidate.group.scale_down, self.inputs.now);
        if settings.consolidation != Consolidation::Replace || candidate.state != MemberState::Ready {
            return;
        }
        let due = after(candidate.node.created, settings.replace_min_node_age.max(settings.delay_after_add))
            .max(candidate.group.last_increase.map_or(Timestamp::MIN, |at| after(at, settings.delay_after_add)))
            .max(self.memory.replace_pauses.get(&candidate.node.name).copied().unwrap_or(Timestamp::MIN));
        if due <= now { self.replaceable.push(*candidate) } else { keep_earliest(&mut self.outcome.plan_at, due) }
    }

    /// Asks for cheaper nodes in place of the dearest, but only for nodes whose drain could start now.
    pub(super) fn replace(
        &mut self,
        market: &mut Market<'a>,
        room: &mut RemovalSimulator,
        pace: &mut DisruptionBudgets<'a>,
        interrupted: &dyn Fn() -> bool,
    ) -> Option<()> {
        let mut replaceable = std::mem::take(&mut self.replaceable);
        replaceable.iter_mut().for_each(|candidate| candidate.cause = RemovalCause::Replaced);
        order::sort(&mut replaceable, self.sizes.totals(), &self.inputs);
        for name in self.memory.replacements.keys().filter(|name| !self.memory.drains.contains_key(*name)) {
            if let Some((group, _)) = self.inputs.node_groups.member(name) {
                pace.admit(group, &[], true, &mut self.rules);
            }
        }
        market.leave_out_shrinking(self.outcome.timers.keys().chain(self.memory.drains.keys()));
        for candidate in &replaceable {
            if interrupted() {
                return None;
            }
            let Candidate { node, group, position, .. } = *candidate;
            let proposed = self.outcome.proposed.iter().map(|(_, replacement)| replacement);
            if self.memory.replacements.values().chain(proposed).any(|replacement| replacement.group == group.id) {
                continue;
            }
            let pods: Vec<&Pod> = self.residents(node).collect();
            let objection = (self.sizes.objection(candidate))
                .or_else(|| self.spoken_for(candidate))
                .or_else(|| room.needed(&node.name))
                .or_else(|| pace.objection(group, &pods, true, &mut self.rules))
                .or_else(|| self.rules.objection(pods.iter().copied(), false))
                .or_else(|| self.unfinished(&pods))
                // A drain that headroom would hold up is not worth a new node.
                .or_else(|| pace.forecast.objection(&node.name, &pods));
            if objection.is_none()
                && let Some(replacement) = market.buy(candidate, &pods, room)
            {
                self.sizes.remove(position, node);
                self.rules.retries.promise(pods.iter().copied());
                market.leave_out_shrinking([&node.name].into_iter());
                pace.admit(group, &pods, true, &mut self.rules);
                self.kept.insert(&node.name, UnremovableReason::AwaitsReplacement(replacement.group.clone()));
                self.outcome.proposed.push((node.name.clone(), replacement));
            }
        }
        self.outcome.plan.replacements = market.increases();
        Some(())
    }
}
