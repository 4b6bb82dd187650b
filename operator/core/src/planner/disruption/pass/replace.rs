//! Finds the nodes that could not simply go, but might go if a better node were bought for their pods.

use super::{Pass, Reservations, disrupt::Disruption};
use crate::{
    cloud::retry::keep_earliest,
    model::{DisruptionReason, Pod, after},
    node_group::{Group, MemberState},
    planner::disruption::{
        budgets::DrainRequest, candidate::Candidate, order, reasons::DisruptionRules, replacement::OldNode,
    },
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
            if self.is_free_to_replace(candidate) {
                self.try_to_disrupt(candidate, reserved);
            }
        }
        self.try_merges(replaceable, reserved, interrupted)
    }

    /// Replaces several nodes by one, for as long as that saves money and the budgets have room.
    fn try_merges(
        &mut self,
        mut candidates: Vec<Candidate<'a>>,
        reserved: &mut Reservations<'a, '_, '_>,
        interrupted: &dyn Fn() -> bool,
    ) -> Option<()> {
        candidates.retain(|candidate| {
            let pods: Vec<&Pod> = self.pods_on(candidate.node).collect();
            self.is_free_to_replace(candidate) && self.check(candidate, &pods, reserved).is_ok()
        });
        let mut old_nodes = OldNode::of_each(&candidates, &self.inputs);
        while old_nodes.len() >= 2 {
            if interrupted() {
                return None;
            }
            let Reservations { simulator, budgets, .. } = reserved;
            let mut may_go = |nodes: &[Candidate]| {
                let drains: Vec<DrainRequest> = nodes.iter().map(|node| node.drain_request(&[])).collect();
                let pods = nodes.iter().flat_map(|old| &self.inputs.cluster.node_pods(&old.node.name).pods);
                budgets.has_places_for(&drains)
                    && self.remaining.can_spare(nodes)
                    && self.drainability.job_retries.check(pods.map(|pod| &**pod)).is_ok()
            };
            let Some((increase, nodes)) = self.replacement_options.order_merge(&old_nodes, simulator, &mut may_go)
            else {
                break;
            };
            // Their PodDisruptionBudgets need not allow all the drains at once, since those can take turns.
            for candidate in &nodes {
                self.count_as_going(candidate);
                reserved.budgets.add(candidate.drain_request(&[]), &mut self.drainability);
            }
            self.begin(Disruption { reason: DisruptionReason::Replaced, nodes, replacements: vec![increase] });
            old_nodes.retain(|old| self.is_free_to_replace(&old.candidate));
        }
        Some(())
    }

    fn is_free_to_replace(&self, candidate: &Candidate) -> bool {
        let has_one_ordered = self.result.proposed_replacements.iter().any(|(node, _)| *node == candidate.node.name);
        !has_one_ordered && !self.supplies_replacement(candidate.group) && !self.is_in_replacement(candidate)
    }

    /// Whether a group is being grown to replace some other node. It must not shrink meanwhile.
    fn supplies_replacement(&self, group: &Group) -> bool {
        self.history.pending.replacements.values().any(|replacement| replacement.group == group.id)
            || self.result.plan.replacements.iter().any(|increase| increase.group == group.id)
    }
}
