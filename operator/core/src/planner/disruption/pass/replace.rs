//! Finds the nodes that could not simply go, but might go if a better node were bought for their pods.

use super::{Pass, Reservations};
use crate::{
    cloud::retry::keep_earliest,
    model::{DisruptionReason, after},
    node_group::{Group, MemberState},
    planner::disruption::{budgets::DrainRequest, candidate::Candidate, order, reasons::DisruptionRules},
    settings::Consolidation,
};

impl<'a> Pass<'a> {
    /// Notes a node that stays for being busy or for want of room, if it may be replaced now.
    pub(super) fn note_replaceable(&mut self, candidate: &Candidate<'a>) {
        let Candidate { node, group, state, .. } = *candidate;
        let settings = &group.scale_down;
        if settings.consolidation != Consolidation::Replace || state != MemberState::Ready {
            return;
        }
        let mut due = after(node.created, settings.replace_min_node_age.max(settings.delay_after_add));
        if let Some(grown_at) = group.last_increase {
            due = due.max(after(grown_at, settings.delay_after_add));
        }
        if let Some(until) = self.history.replacement_backoff.node_paused_until(&node.name) {
            due = due.max(until);
        }
        if due <= self.inputs.now {
            self.replaceable.push(Candidate { rules: DisruptionRules::of(DisruptionReason::Replaced), ..*candidate });
        } else {
            keep_earliest(&mut self.result.next_plan, due);
        }
    }

    /// Tries the replaceable nodes, the dearest first. Returns `None` as soon as it is `interrupted`.
    pub(super) fn try_replacements(
        &mut self,
        reserved: &mut Reservations<'a, '_, '_>,
        interrupted: &dyn Fn() -> bool,
    ) -> Option<()> {
        // The options were worked out from the groups' sizes before anything was bought for due nodes.
        if !self.purchases.bought().is_empty() {
            return Some(());
        }
        let node_groups = self.inputs.node_groups;
        // A node that waits for its replacement has a place in the drain budgets kept for it.
        for name in self.history.pending.replacements.keys() {
            if !self.drains.contains_key(name)
                && let Some((group, _)) = node_groups.member(name)
            {
                let request = DrainRequest::new(group, DisruptionReason::Replaced, &[], true);
                reserved.budgets.add(request, &mut self.drainability);
            }
        }
        for name in self.result.timers.keys().chain(self.drains.keys().copied()) {
            if let Some((group, _)) = node_groups.member(name) {
                self.replacement_options.exclude(&group.id);
            }
        }
        let mut replaceable = std::mem::take(&mut self.replaceable);
        order::sort(&mut replaceable, self.remaining.totals(), &self.inputs);
        for candidate in &replaceable {
            if interrupted() {
                return None;
            }
            if !self.supplies_replacement(candidate.group) && !self.is_in_replacement(candidate) {
                self.try_to_disrupt(candidate, reserved);
            }
        }
        Some(())
    }

    /// Whether a group is being grown to replace some other node. It must not shrink meanwhile.
    fn supplies_replacement(&self, group: &Group) -> bool {
        self.history.pending.replacements.values().any(|replacement| replacement.group == group.id)
            || self.result.plan.replacements.iter().any(|increase| increase.group == group.id)
    }
}
