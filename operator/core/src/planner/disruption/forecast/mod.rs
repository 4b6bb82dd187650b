//! Whether headroom outlasts a drain.
//!
//! A plan packs pods tightly, but the scheduler sends each to the emptiest node, which is just where headroom is.
//! If a drain used it up, scale-up would buy a node, and that node would make the next one look unneeded, for ever.

mod stayers;

use std::{cmp::Reverse, collections::BTreeMap};

use self::stayers::{Stayer, Stayers, Tie};
use crate::{
    eviction::DrainAction,
    model::{Class, Name, Node, Pod, Resources},
    plan::{Inputs, UnremovableReason},
    planner::headroom::{Reserved, is_set_aside},
    scheduler::Simulation,
};

/// The nodes that stay, as the scheduler will fill them. It goes by selectors, taints and requests only.
pub(super) struct HeadroomForecast<'a> {
    inputs: Inputs<'a>,
    stayers: Stayers<'a>,
    /// For each policy, what each entry requests and how many replicas have room now, in scale-up's order.
    headroom: BTreeMap<Name, Vec<(Resources, usize)>>,
}

impl<'a> HeadroomForecast<'a> {
    /// Starts from a simulation in which `reserved` has just been placed.
    pub(super) fn new(
        inputs: Inputs<'a>,
        simulation: &Simulation,
        reserved: &[Reserved],
        staying: impl Iterator<Item = &'a Node>,
    ) -> Self {
        let stayer = |node: &'a Node| {
            let index = simulation.find(&node.name)?;
            let mut free = simulation.free(index).clone();
            let held = simulation.placed(index).filter(|class| reserved.iter().any(|one| one.class == **class));
            held.for_each(|class| free += &class.requests);
            let group = inputs.node_groups.member(&node.name).filter(|(group, _)| !is_set_aside(node, group));
            let policy = group.map(|(group, _)| &group.policy.name);
            Some(Stayer { node, policy, free, goes: false })
        };
        let mut headroom = BTreeMap::<_, Vec<_>>::new();
        for one in reserved.iter().filter(|one| !one.nodes.is_empty()) {
            headroom.entry(one.policy.clone()).or_default().push((one.class.requests.clone(), one.nodes.len()));
        }
        let stayers = if headroom.is_empty() { Vec::new() } else { staying.filter_map(stayer).collect() };
        Self { inputs, stayers: Stayers::new(stayers), headroom }
    }

    /// Counts a drain that is under way.
    pub(super) fn expect(&mut self, pods: &[&Pod]) {
        self.scatter(pods, Tie::Last, None);
    }

    /// Counts one more drain, unless its pods would take a policy's headroom.
    pub(super) fn admit(&mut self, node: &Name, pods: &[&Pod]) -> Result<(), UnremovableReason> {
        if let Some(kept) = self.objection(node, pods) {
            return Err(kept);
        }
        self.set_going(node, true);
        self.expect(pods);
        Ok(())
    }

    /// Whose headroom a drain could take, without counting it. Each policy is tried with every tie going against it.
    pub(super) fn objection(&mut self, node: &Name, pods: &[&Pod]) -> Option<UnremovableReason> {
        let policies: Vec<Name> = self.headroom.keys().cloned().collect();
        self.set_going(node, true);
        let short = policies
            .into_iter()
            .find(|policy| self.takes_from(policy, pods, Tie::First) || self.takes_from(policy, pods, Tie::Last));
        self.set_going(node, false);
        short.map(UnremovableReason::Headroom)
    }

    fn set_going(&mut self, node: &Name, goes: bool) {
        if let Some(at) = self.stayers.iter().position(|stayer| stayer.node.name == *node) {
            self.stayers.change(at, |stayer| stayer.goes = goes);
        }
    }

    fn takes_from(&mut self, policy: &Name, pods: &[&Pod], tie: Tie) -> bool {
        let landed = self.scatter(pods, tie, Some(policy));
        let is_hit = landed.iter().any(|(at, _)| self.stayers[*at].policy == Some(policy));
        let is_short = is_hit && !self.holds(policy);
        for (at, class) in landed {
            self.stayers.change(at, |stayer| stayer.free += &class.requests);
        }
        is_short
    }

    fn scatter(&mut self, pods: &[&Pod], tie: Tie, favoured: Option<&Name>) -> Vec<(usize, Class)> {
        let moving = pods.iter().filter(|pod| DrainAction::of(pod, self.inputs.config) == DrainAction::Move);
        let mut classes: Vec<Class> = moving.map(|pod| self.inputs.cluster.successor(pod)).collect();
        classes.sort_by_key(|class| Reverse((class.requests.cpu, class.requests.memory)));
        let land = |class: Class| {
            let at = self.stayers.emptiest(&class, tie, favoured)?;
            self.stayers.change(at, |stayer| stayer.free -= &class.requests);
            Some((at, class))
        };
        classes.into_iter().filter_map(land).collect()
    }

    /// Whether a policy's headroom fits, placed as scale-up places it.
    fn holds(&self, policy: &Name) -> bool {
        let own = self.stayers.iter().filter(|stayer| !stayer.goes && stayer.policy == Some(policy));
        let mut rooms: Vec<Resources> = own.map(|stayer| stayer.free.clone()).collect();
        rooms.sort_by_key(|free| free.cpu);
        self.headroom[policy].iter().all(|(requests, replicas)| {
            let mut left = *replicas;
            for free in &mut rooms {
                while left > 0 && requests.fits_in(free) {
                    *free -= requests;
                    left -= 1;
                }
            }
            left == 0
        })
    }
}
