//! Keeps a group as large as it was while its nodes are replaced, where that is wanted: one new node for each old one.
//! A group that could get none before the drain is topped up afterwards.

use jiff::SignedDuration;
use rustc_hash::FxHashSet;

use super::Pass;
use crate::{
    model::{Name, Node, after},
    node_group::{Group, MemberState},
    plan::{UnremovableReason, pending_removals::Surge},
    planner::disruption::{
        candidate::Candidate,
        lifecycle::{Due, DueNodes, TopUp},
    },
};

/// How long a group may take to have room for a top-up.
const TOP_UP_TIME: SignedDuration = SignedDuration::from_hours(24);

impl<'a> Pass<'a> {
    /// Brings up to date which new nodes are spare, and which have taken an old one's place.
    pub(super) fn review_new_nodes(&mut self) {
        let (cluster, due) = (self.inputs.cluster, &self.due);
        let lifecycle = &mut self.result.lifecycle;
        lifecycle.spares.retain(|name| due.get(name).is_some());
        let is_going = |old: &Name| {
            due.get(old).is_some() || self.inputs.node_groups.member(old).is_none_or(|(_, it)| !it.has_started())
        };
        lifecycle.predecessors.retain(|new, old| cluster.node(new).is_some() && is_going(old));

        // When a group goes back to its last version, the old nodes stay and the new ones are out of date.
        for (old, timer) in &self.history.pending.due {
            if !is_going(old) {
                lifecycle.abandoned_surges.extend(timer.surge.clone());
            }
        }
        let spares = &mut lifecycle.spares;
        lifecycle.abandoned_surges.retain(|surge| !add_spare(surge, due, spares) && !due.is_overdue(surge));
    }

    /// The node that has arrived in place of this old one, and of no other.
    pub(super) fn successor_of(&self, old: &Name, surge: &Surge) -> Option<&'a Node> {
        let predecessors = &self.result.lifecycle.predecessors;
        let mut arrived = self.due.arrived(surge);
        arrived.retain(|node| predecessors.get(&node.name).is_none_or(|predecessor| predecessor == old));
        arrived.into_iter().min_by_key(|node| (!predecessors.contains_key(&node.name), node.created))
    }

    /// Checks that no removal is in doubt in a group that keeps its size. One that has to be sent again does not lower
    /// the size, so the cloud then launches a node that can serve instead of a surge.
    pub(super) fn check_size_is_known(&self, candidate: &Candidate) -> Result<(), UnremovableReason> {
        let Candidate { group, .. } = *candidate;
        let due = self.due_of(candidate);
        if group.uncertain == 0 || due.timer.surge.is_some() || !self.keeps_size(&due) {
            return Ok(());
        }
        let mut leaving = group.members.iter().filter(|member| member.state == MemberState::Leaving);
        match leaving.find_map(|member| member.node.clone()) {
            Some(node) => Err(UnremovableReason::AwaitsOtherReplacement(node)),
            None => Ok(()),
        }
    }

    /// Says whether the node that was bought to keep a group's size is due itself. The old node then gets another. If
    /// both did, the group would end up larger.
    pub(super) fn note_spare(&mut self, due: &Due, surge: &Surge) -> bool {
        if !due.keeps_size() || surge.group != due.managed.group.id || !self.due.arrived(surge).is_empty() {
            return false;
        }
        add_spare(surge, &self.due, &mut self.result.lifecycle.spares)
    }

    /// Whether a due node's group is to have another node in its place, needed or not.
    pub(super) fn keeps_size(&self, due: &Due) -> bool {
        due.keeps_size() && !self.result.lifecycle.spares.contains(&due.managed.node.name)
    }

    /// As a drain begins in a group that is to keep its size, takes the node that has come for it, or else remembers to
    /// top the group up.
    pub(super) fn keep_size_through_drain(&mut self, candidate: &Candidate) {
        let Candidate { node, group, state, .. } = *candidate;
        let mut due = self.due_of(candidate);
        if let Some(surge) = due.timer.surge.as_ref().filter(|surge| surge.group == group.id)
            && self.keeps_size(&due)
            && !due.reason().is_interruption()
        {
            if let Some(successor) = self.successor_of(&node.name, surge) {
                self.result.lifecycle.predecessors.insert(successor.name.clone(), node.name.clone());
            } else {
                // The cloud has given fewer nodes than were ordered.
                due.timer.surge = None;
                self.due.set_surge(&node.name, None);
            }
        }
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

/// Counts one node of a surge that is due itself as spare, and says whether there was one.
fn add_spare(surge: &Surge, due: &DueNodes, spares: &mut FxHashSet<Name>) -> bool {
    for (node, _) in due.joined(surge) {
        let is_due = node.created > surge.ordered_at && due.get(&node.name).is_some();
        if is_due && spares.insert(node.name.clone()) {
            return true;
        }
    }
    false
}
