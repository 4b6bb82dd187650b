//! Follows up on what earlier plans did for due nodes: judges their surges, and tops up the groups that had none.

use jiff::SignedDuration;

use super::Pass;
use crate::{
    cloud::LaunchFault,
    model::after,
    node_group::{BackoffCause, Blocked, Group, MemberState},
    plan::{UnremovableReason, pending_removals::Surge},
    planner::disruption::{
        candidate::Candidate,
        lifecycle::{Due, TopUp},
    },
};

/// How long a group may take to have room for a top-up.
const TOP_UP_TIME: SignedDuration = SignedDuration::from_hours(24);

impl<'a> Pass<'a> {
    /// Pauses the groups whose new nodes have failed, and forgets the surges that the cloud could not fill.
    pub(super) fn review_surges(&mut self) {
        let now = self.inputs.now;
        for Due { managed, rules, .. } in self.due.iter() {
            // A new node that fails with its zone says nothing of what its group launches.
            if self.inputs.node_groups.trouble_at(managed.node).is_none() {
                self.result.lifecycle.of_mut(&managed.group.id).note_due(managed.node, rules.reason, now);
            }
        }
        self.result.lifecycle.spares.retain(|name| self.due.get(name).is_some());
        let surged: Vec<Due> = self.due.iter().filter(|due| due.timer.surge.is_some()).cloned().collect();
        for due in surged {
            let name = &due.managed.node.name;
            let Some(surge) = due.timer.surge.as_ref().filter(|_| !self.drains.contains_key(name)) else { continue };
            let Some(group) = self.inputs.node_groups.group(&surge.group) else { continue };
            // It waits for a node that was on its way when others failed. Each plan would count that failure anew.
            if matches!(&group.blocked, Some(Blocked::BackedOff(backoff)) if backoff.since < surge.ordered_at) {
                continue;
            }
            let has_lost_successor = self.note_spare(&due, surge);
            if let Some(why) = self.why_surge_failed(&due, surge, group) {
                self.result.lifecycle.of_mut(&group.id).failed(surge.ordered_at, why, now);
                self.due.set_surge(name, None);
            } else if has_lost_successor
                || (matches!(group.blocked, Some(Blocked::BackedOff(_) | Blocked::ZoneInTrouble(_)))
                    && self.due.arrived(surge).is_empty())
            {
                self.due.set_surge(name, None);
            }
        }
    }

    /// Says whether the node that was bought to keep a group's size is due itself. The old node then gets another. If
    /// both did, the group would end up larger.
    fn note_spare(&mut self, due: &Due, surge: &Surge) -> bool {
        if !due.keeps_size() || surge.group != due.managed.group.id || !self.due.arrived(surge).is_empty() {
            return false;
        }
        for (node, _) in self.due.joined(surge) {
            let is_due = node.created > surge.ordered_at && self.due.get(&node.name).is_some();
            if is_due && self.result.lifecycle.spares.insert(node.name.clone()) {
                return true;
            }
        }
        false
    }

    /// Whether a due node's group is to have another node in its place, needed or not.
    pub(super) fn keeps_size(&self, due: &Due) -> bool {
        due.keeps_size() && !self.result.lifecycle.spares.contains(&due.managed.node.name)
    }

    /// What was wrong with the machines of a surge, if anything was. It is no such failure if the cloud gave none.
    fn why_surge_failed(&mut self, due: &Due, surge: &Surge, group: &'a Group) -> Option<String> {
        let has_arrived = !self.due.arrived(surge).is_empty();
        if let Some(Blocked::BackedOff(backoff)) = &group.blocked {
            let is_paid_for =
                matches!(backoff.cause, BackoffCause::Timeout | BackoffCause::Launch(LaunchFault::Bootstrap));
            return (is_paid_for && !has_arrived).then(|| backoff.message.clone());
        }
        for (node, _) in self.due.joined(surge) {
            let is_rolled = self.due.get(&node.name).is_some_and(|new| new.reason().is_roll());
            if is_rolled && !has_arrived && node.created > surge.ordered_at {
                return Some(format!("the new node {} is due to be replaced itself", node.name));
            }
        }
        if due.reason().is_roll() && self.due.is_overdue(surge) {
            let history = self.result.lifecycle.of(&group.id);
            if let Err(UnremovableReason::NewNodesFailing { why, .. }) =
                self.new_node_health.check(group, history, &self.due, &self.inputs)
            {
                return Some(why);
            }
        }
        None
    }

    /// Remembers to top up a group that is to keep its size, and is about to lose a node with none bought for it.
    pub(super) fn note_top_up(&mut self, candidate: &Candidate) {
        let Candidate { node, group, state, .. } = *candidate;
        let due = self.due_of(candidate);
        // Whoever has begun to terminate the instance has also decided on the size.
        if self.keeps_size(&due) && due.timer.surge.is_none() && state != MemberState::Leaving {
            // An earlier top-up may be for a node that the group still lacks.
            let earlier = self.result.lifecycle.top_ups.values().filter(|earlier| earlier.group == group.id);
            let size = earlier.map(|earlier| earlier.size).fold(self.size_without_surges(group), u32::max);
            let top_up = TopUp { group: group.id.clone(), size, since: self.inputs.now };
            self.result.lifecycle.top_ups.insert(node.name.clone(), top_up);
        }
    }

    /// The size that a group will have once the due nodes that it has been grown for have gone.
    fn size_without_surges(&self, group: &Group) -> u32 {
        let mut size = group.target;
        for (node, surge) in self.due.surges_in(group) {
            let member = self.inputs.node_groups.member(node).filter(|(its, _)| its.id == group.id);
            // The target does not show yet what this plan buys.
            if surge.ordered_at < self.inputs.now && member.is_some_and(|(_, it)| it.state != MemberState::Leaving) {
                size = size.saturating_sub(1);
            }
        }
        size
    }

    /// Makes the top-ups whose old nodes have gone, and drops those whose drains were undone.
    pub(super) fn top_up(&mut self) {
        let node_groups = self.inputs.node_groups;
        for (old_node, top_up) in std::mem::take(&mut self.result.lifecycle.top_ups) {
            let Some(group) = node_groups.position(&top_up.group) else { continue };
            let is_open = match node_groups.member(&old_node) {
                Some((_, member)) if member.state != MemberState::Leaving => self.drains.contains_key(&old_node),
                _ => {
                    // A size that can never be reached would buy back each node that scale-down removes.
                    let size = top_up.size.min(node_groups[group].bounds.max);
                    self.purchases.top_up(group, size);
                    self.may_still_be_short(&node_groups[group], size) && !self.is_shrinking(&node_groups[group])
                }
            };
            if is_open && self.inputs.now < after(top_up.since, TOP_UP_TIME) {
                self.result.lifecycle.top_ups.insert(old_node, top_up);
            }
        }
    }

    /// Whether scale-down is removing a sound node of this group, which then has more than it needs.
    fn is_shrinking(&self, group: &Group) -> bool {
        let mut unneeded =
            self.drains.iter().filter(|(_, it)| !it.reason.is_lifecycle() && !it.reason.is_for_broken_node());
        unneeded.any(|(node, _)| self.inputs.node_groups.member(node).is_some_and(|(its, _)| its.id == group.id))
    }

    /// The next due node may take the node of a top-up for its own, and the group is then short again once it has gone.
    fn may_still_be_short(&self, group: &Group, size: u32) -> bool {
        let mut surges = self.due.surges_in(group);
        let is_growing = group.upcoming + group.count(MemberState::Starting) > 0;
        group.target < size
            || is_growing
            || surges.any(|(node, surge)| self.drains.contains_key(node) || !self.due.is_overdue(surge))
    }
}
