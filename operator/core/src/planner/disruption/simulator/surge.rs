//! Finds room for the pods of a due node in steps: on the nodes that are ready, on those that are on their way, where
//! other pods are stopping, and on new nodes. The caller decides after each step whether to go on.

use super::{Placements, PodKind, PodToMove, RemovalSimulator, UpcomingNode};
use crate::{
    model::{Name, NodeTemplate, Pod},
    node_group::GroupIx,
    plan::UnremovableReason,
    planner::price::worth,
    scheduler::{Checkpoint, FilterFailure, NodeIx},
};

/// One node's pods on their way to other nodes. It ends with `commit` or `abort`.
pub(crate) struct Move<'p> {
    checkpoint: Checkpoint,
    upcoming_before: Vec<UpcomingNode>,
    pub(super) avoids_rolled: bool,
    /// The pods that have room on a ready node.
    pub(super) placed: Vec<(NodeIx, PodKind<'p>)>,
    pub(super) unplaced: Vec<PodToMove<'p>>,
}

impl<'p> Move<'p> {
    /// Whether every pod has room.
    pub(crate) fn is_complete(&self) -> bool {
        self.unplaced.is_empty()
    }

    /// The node's own pods that have no room so far.
    pub(crate) fn unplaced_pods(&self) -> Vec<&'p Pod> {
        let mut pods = Vec::new();
        for pod in &self.unplaced {
            if let PodKind::Running(running) = pod.kind {
                pods.push(running);
            }
        }
        pods
    }
}

impl<'a> RemovalSimulator<'a, '_, '_> {
    /// Takes note of the destinations that are `rolled`, and of the nodes that are on their way. `bought` has the group
    /// of each such node that this pass has bought so far.
    pub(crate) fn prepare_for_surges<'n>(&mut self, rolled: impl Iterator<Item = &'n Name>, bought: &[GroupIx]) {
        self.rolled = rolled.filter_map(|name| self.simulation.find(name)).collect();
        for index in self.simulation.nodes() {
            if let Some(group) = self.simulation.group(index) {
                let is_free = self.simulation.placed(index).next().is_none();
                self.upcoming.push(UpcomingNode { index, group: GroupIx(group), is_free });
            }
        }
        for &group in bought {
            if let Some(template) = &self.inputs.node_groups[group].template {
                let index = self.simulation.add_node(&template.node);
                self.upcoming.push(UpcomingNode { index, group, is_free: true });
            }
        }
    }

    /// How many empty nodes are on their way in a group, for which no due node waits yet.
    pub(crate) fn free_upcoming(&self, group: GroupIx) -> usize {
        self.upcoming.iter().filter(|node| node.group == group && node.is_free).count()
    }

    /// Takes a node's pods off it, and gives as many as possible room on the ready nodes.
    pub(crate) fn begin_move<'p>(&mut self, node: &Name, pods: &[&'p Pod], avoids_rolled: bool) -> Move<'p>
    where
        'a: 'p,
    {
        let mut moving = Move {
            checkpoint: self.simulation.checkpoint(),
            upcoming_before: self.upcoming.clone(),
            avoids_rolled,
            placed: Vec::new(),
            unplaced: Vec::new(),
        };
        // A node whose instance is being terminated has been taken out of the simulation already.
        let mut assumed = Vec::new();
        if let Some(index) = self.simulation.find(node) {
            self.destinations.close(index);
            assumed = self.drain(node, index);
        }
        for pod in self.pods_to_move(node, pods, assumed) {
            match self.place(&pod, avoids_rolled) {
                Some(destination) => moving.placed.push((destination, pod.kind)),
                None => moving.unplaced.push(pod),
            }
        }
        moving
    }

    /// Claims an empty node that is on its way in this group, and fills it. Says whether there was one.
    pub(crate) fn claim_upcoming(&mut self, moving: &mut Move, group: GroupIx) -> bool {
        let Some(node) = self.upcoming.iter_mut().find(|node| node.group == group && node.is_free) else {
            return false;
        };
        node.is_free = false;
        let index = node.index;
        self.fill(moving, index, group);
        true
    }

    /// Gives pods the room on the nodes that are on their way. Returns the group of one that took any.
    /// Such a node stays free to claim, since it counts towards its group's size whatever runs on it.
    pub(crate) fn place_on_upcoming(&mut self, moving: &mut Move) -> Option<GroupIx> {
        let mut awaited = None;
        for position in 0..self.upcoming.len() {
            let UpcomingNode { index, group, .. } = self.upcoming[position];
            if self.fill(moving, index, group) {
                awaited = Some(group);
            }
        }
        awaited
    }

    /// What the pods are worth that a new node would take, or why it would take none. Nothing is changed.
    pub(crate) fn try_new_node(
        &mut self,
        moving: &Move,
        group: GroupIx,
        template: &NodeTemplate,
    ) -> Result<f64, Option<FilterFailure>> {
        let checkpoint = self.simulation.checkpoint();
        let node = self.simulation.add_node(template);
        let (mut taken, mut first_failure) = (None, None);
        for pod in &moving.unplaced {
            if !self.may_go_to(pod, group) {
                continue;
            }
            match self.simulation.check(&pod.class, node) {
                Ok(()) => {
                    self.simulation.place(&pod.class, node);
                    *taken.get_or_insert(0.0) += worth(&pod.class.requests);
                }
                Err(failure) => first_failure = first_failure.or(Some(failure)),
            }
        }
        self.simulation.undo(checkpoint);
        taken.ok_or(first_failure)
    }

    /// Adds a node that the plan buys, and fills it.
    pub(crate) fn add_new_node(&mut self, moving: &mut Move, group: GroupIx, template: &NodeTemplate) {
        let index = self.simulation.add_node(template);
        self.upcoming.push(UpcomingNode { index, group, is_free: false });
        self.fill(moving, index, group);
    }

    /// Whether this pass has a use for a ready node.
    pub(crate) fn is_used(&self, node: &Name) -> bool {
        self.simulation.find(node).is_some_and(|index| self.simulation.placed(index).next().is_some())
    }

    /// Why the first pod that has no room has none on the ready nodes.
    pub(crate) fn why_incomplete(&mut self, moving: &Move) -> UnremovableReason {
        match moving.unplaced.first() {
            Some(pod) => self.why_no_room(pod),
            None => UnremovableReason::NeededForOtherPods,
        }
    }

    /// Keeps the room that the pods have been given.
    pub(crate) fn commit<'p>(&mut self, moving: Move<'p>) -> Placements<'p> {
        self.keep(Placements(moving.placed))
    }

    /// Puts the pods back on their node.
    pub(crate) fn abort(&mut self, moving: Move) {
        self.simulation.undo(moving.checkpoint);
        self.destinations.revert(self.simulation);
        self.upcoming = moving.upcoming_before;
    }

    /// Puts every pod that fits on a node that is not ready yet. Says whether any did.
    fn fill(&mut self, moving: &mut Move, node: NodeIx, group: GroupIx) -> bool {
        let before = moving.unplaced.len();
        moving.unplaced.retain(|pod| {
            let fits = self.may_go_to(pod, group) && self.simulation.fits(&pod.class, node);
            if fits {
                self.simulation.place(&pod.class, node);
            }
            !fits
        });
        moving.unplaced.len() < before
    }

    fn may_go_to(&self, pod: &PodToMove, group: GroupIx) -> bool {
        pod.kind.may_be_under(Some(&self.inputs.node_groups[group].policy.name))
    }
}
