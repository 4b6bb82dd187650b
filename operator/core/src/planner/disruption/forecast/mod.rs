//! Forecasts whether headroom outlasts a drain.
//!
//! A plan packs pods tightly, but the scheduler sends each to the emptiest node, which is just where headroom is.
//! If a drain used it up, scale-up would buy a node, and that node would make the next one look unneeded, for ever.

mod remaining_nodes;

use std::{cmp::Reverse, collections::BTreeMap};

use self::remaining_nodes::{RemainingNode, RemainingNodes, TieBreak};
use crate::{
    eviction::DrainAction,
    model::{Class, Name, Node, Pod, Resources},
    plan::{Inputs, UnremovableReason},
    planner::headroom::{Reserved, has_extra_taint},
    scheduler::Simulation,
};

/// The replicas of one entry of a policy's headroom that have room now.
struct PlacedHeadroom {
    requests: Resources,
    replicas: usize,
}

/// Where the scheduler is expected to put a pod.
struct ExpectedPod {
    class: Class,
    /// The position of its node among the remaining ones.
    node: usize,
}

/// The nodes that remain, as the scheduler will fill them. It goes by selectors, taints and requests only.
pub(super) struct HeadroomForecast<'a> {
    inputs: Inputs<'a>,
    nodes: RemainingNodes<'a>,
    /// By policy, in the order in which scale-up places it.
    headroom: BTreeMap<Name, Vec<PlacedHeadroom>>,
}

impl<'a> HeadroomForecast<'a> {
    /// Starts from a simulation in which `reserved` has just been placed.
    pub(super) fn new(
        inputs: Inputs<'a>,
        simulation: &Simulation,
        reserved: &[Reserved],
        staying: impl Iterator<Item = &'a Node>,
    ) -> Self {
        let mut headroom = BTreeMap::<_, Vec<_>>::new();
        for entry in reserved.iter().filter(|entry| !entry.nodes.is_empty()) {
            let placed = PlacedHeadroom { requests: entry.class.requests.clone(), replicas: entry.nodes.len() };
            headroom.entry(entry.policy.clone()).or_default().push(placed);
        }
        let mut nodes = Vec::new();
        // Without headroom there is nothing to forecast, and no nodes make every call cheap.
        if !headroom.is_empty() {
            nodes.extend(staying.filter_map(|node| remaining_node(node, inputs, simulation, reserved)));
        }
        Self { inputs, nodes: RemainingNodes::new(nodes), headroom }
    }

    /// Counts a drain that is under way.
    pub(super) fn add_drain(&mut self, pods: &[&Pod]) {
        self.schedule(pods, TieBreak::Last, None);
    }

    /// Counts one more drain, unless its pods would take a policy's headroom.
    pub(super) fn admit(&mut self, node: &Name, pods: &[&Pod]) -> Result<(), UnremovableReason> {
        self.check(node, pods)?;
        self.set_draining(node, true);
        self.add_drain(pods);
        Ok(())
    }

    /// Checks that a drain can take no policy's headroom, without counting the drain. Each policy is tried with every
    /// tie going against it.
    pub(super) fn check(&mut self, node: &Name, pods: &[&Pod]) -> Result<(), UnremovableReason> {
        let policies: Vec<Name> = self.headroom.keys().cloned().collect();
        self.set_draining(node, true);
        let harmed = policies.into_iter().find(|policy| {
            self.would_take_headroom(policy, pods, TieBreak::First)
                || self.would_take_headroom(policy, pods, TieBreak::Last)
        });
        self.set_draining(node, false);
        match harmed {
            Some(policy) => Err(UnremovableReason::Headroom(policy)),
            None => Ok(()),
        }
    }

    fn set_draining(&mut self, name: &Name, is_draining: bool) {
        if let Some(position) = self.nodes.all().iter().position(|remaining| remaining.node.name == *name) {
            self.nodes.update(position, |node| node.is_draining = is_draining);
        }
    }

    fn would_take_headroom(&mut self, policy: &Name, pods: &[&Pod], tie_break: TieBreak) -> bool {
        let expected = self.schedule(pods, tie_break, Some(policy));
        let uses_its_nodes = expected.iter().any(|pod| self.nodes.all()[pod.node].policy == Some(policy));
        let takes_headroom = uses_its_nodes && !self.headroom_fits(policy);
        for pod in expected {
            self.nodes.update(pod.node, |node| node.free += &pod.class.requests);
        }
        takes_headroom
    }

    /// Puts the replacements of these pods where the scheduler would, largest first.
    fn schedule(&mut self, pods: &[&Pod], tie_break: TieBreak, favoured_policy: Option<&Name>) -> Vec<ExpectedPod> {
        let moving = pods.iter().filter(|pod| DrainAction::of(pod, self.inputs.config) == DrainAction::Move);
        let mut classes: Vec<Class> = moving.map(|pod| self.inputs.cluster.successor(pod)).collect();
        classes.sort_by_key(|class| Reverse((class.requests.cpu, class.requests.memory)));
        let mut expected = Vec::new();
        for class in classes {
            if let Some(position) = self.nodes.emptiest(&class, tie_break, favoured_policy) {
                self.nodes.update(position, |node| node.free -= &class.requests);
                expected.push(ExpectedPod { class, node: position });
            }
        }
        expected
    }

    /// Whether a policy's headroom fits, placed as scale-up places it.
    fn headroom_fits(&self, policy: &Name) -> bool {
        let own_nodes = self.nodes.all().iter().filter(|node| !node.is_draining && node.policy == Some(policy));
        let mut free_by_node: Vec<Resources> = own_nodes.map(|node| node.free.clone()).collect();
        free_by_node.sort_by_key(|free| free.cpu);
        for PlacedHeadroom { requests, replicas } in &self.headroom[policy] {
            let mut unplaced = *replicas;
            for free in &mut free_by_node {
                while unplaced > 0 && requests.fits_in(free) {
                    *free -= requests;
                    unplaced -= 1;
                }
            }
            if unplaced > 0 {
                return false;
            }
        }
        true
    }
}

fn remaining_node<'a>(
    node: &'a Node,
    inputs: Inputs<'a>,
    simulation: &Simulation,
    reserved: &[Reserved],
) -> Option<RemainingNode<'a>> {
    let index = simulation.find(&node.name)?;
    // The scheduler does not know of headroom, so to it that room is free.
    let mut free = simulation.free(index).clone();
    for class in simulation.placed(index) {
        if reserved.iter().any(|entry| entry.class == *class) {
            free += &class.requests;
        }
    }
    let policy = match inputs.node_groups.member(&node.name) {
        Some((group, _)) if !has_extra_taint(node, group) => Some(&group.policy.name),
        _ => None,
    };
    Some(RemainingNode { node, policy, free, is_draining: false })
}
