//! Plans which nodes to remove, and drains them.
//!
//! [`ScaleDown::plan`] decides: `rules` screens each node, `order` ranks the candidates, `room` moves their pods in one
//! simulation, `pace` says which may start now, and `replace` looks for cheaper nodes. [`ScaleDown::act`] carries that
//! out: a `drain` takes one node through its steps, and `sweep` keeps on the nodes the `marks` that a restart needs.
//! [`ScaleDown::plan_slice`] decides for one `slice` of the nodes, when there is no time for them all.

mod act;
mod drain;
mod evictions;
mod forecast;
mod jobs;
mod marks;
mod order;
mod pace;
mod planner;
mod replace;
mod rollouts;
mod rules;
mod simulator;
mod slice;
mod successors;
mod sweep;
mod takeover;

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use rustc_hash::{FxHashMap, FxHashSet};

use self::{
    drain::Drain,
    evictions::Traffic,
    marks::Marker,
    planner::Outcome,
    replace::{Replacement, TrackRecords},
    slice::Slice,
    sweep::Standing,
};
use crate::{
    cloud::{GroupId, retry::doubling_pause},
    model::after,
    model::{Name, UNNEEDED_TAINT, Uid},
    plan::{Inputs, ScaleDownPlan, ScaleUpPlan, notice::Notice},
    scheduler::Simulation,
};

/// The timers and the drains in progress. A restart rebuilds them from what was written on the nodes.
#[derive(Debug, Default)]
pub struct ScaleDown {
    timers: FxHashMap<Name, Timer>,
    /// When each of these nodes stopped being unneeded, and the rank that it had then.
    lost_timers: FxHashMap<Name, (Timestamp, usize)>,
    /// The candidates whose pods were found to threaten headroom when their drain was due.
    held_for_headroom: FxHashSet<Name>,
    drains: BTreeMap<Name, Drain>,
    replacements: BTreeMap<Name, Replacement>,
    /// The replacements that the last plan asked for. They begin only if that plan is acted on.
    proposed: Vec<(Name, Replacement)>,
    failures: FxHashMap<Name, Failure>,
    /// When the replacement of each of these nodes may be tried again.
    replace_pauses: FxHashMap<Name, Timestamp>,
    replaced: TrackRecords,
    /// How many nodes the last scale-up plan adds to each group. The fleet does not show them yet.
    growth: Vec<(GroupId, u32)>,
    /// The groups whose nodes' marks have been read back. For these, memory is the truth and the marks follow it.
    adopted: FxHashSet<GroupId>,
    /// How each marked node stood at the last sweep.
    standings: FxHashMap<Name, Standing>,
    /// The mode of the last call.
    dry_run: bool,
    /// Whether the last `act` was during a halt.
    halted: bool,
    no_policies: bool,
    marker: Marker,
    traffic: Traffic,
    /// What has happened since the last `act`.
    notices: Vec<Notice>,
    /// The node that the next slice starts from.
    next_slice: Option<Name>,
    plan_at: Option<Timestamp>,
    sweep_at: Option<Timestamp>,
}

/// A node that has been unneeded without a break.
#[derive(Debug)]
struct Timer {
    uid: Uid,
    since: Timestamp,
    /// Its place among the last plan's choices. The next plan tries them in the same order, so that they stay.
    rank: usize,
}

/// A drain or a termination that went wrong.
#[derive(Debug)]
struct Failure {
    at: Timestamp,
    why: String,
    /// How many of the node's drains have moved pods and then been called off for want of room.
    in_vain: u32,
}

impl Failure {
    /// When the node may be tried again. Each drain in vain has disturbed pods, so the pause doubles up to 32 times.
    fn until(&self, delay: SignedDuration) -> Timestamp {
        after(self.at, doubling_pause(delay, self.in_vain.saturating_sub(1), delay.saturating_mul(32)))
    }
}

impl ScaleDown {
    /// Takes note of whether any policy exists. An empty fleet does not tell: its groups may not be listed yet.
    pub fn set_has_policies(&mut self, has_policies: bool) {
        self.no_policies = !has_policies;
        self.sweep_at = Some(Timestamp::MIN);
    }

    /// Takes each scale-up plan, before the pass that follows it, if any. The drains whose nodes it needs are called
    /// off, and replacements get only what it leaves of the maximums and limits.
    pub fn give_way_to(&mut self, up: &ScaleUpPlan) {
        self.growth = up.increases.iter().map(|one| (one.group.clone(), one.to.saturating_sub(one.from))).collect();
        for (node, why) in &up.called_off {
            if let Some(drain) = self.drains.get_mut(node).filter(|drain| !drain.is_handed_over()) {
                drain.call_off(why.clone());
            }
        }
    }

    /// Plans on the simulation that scale-up left, and leaves that changed. With `halt`, which says why nothing may be
    /// removed, every node is kept. Gives up, with no timer changed, as soon as `interrupted` says that more urgent
    /// work is waiting.
    pub fn plan(
        &mut self,
        inputs: &Inputs,
        simulation: &mut Simulation,
        halt: Option<&str>,
        interrupted: &dyn Fn() -> bool,
    ) -> Option<ScaleDownPlan> {
        if let Some(halted) = self.begin_pass(inputs, halt) {
            return Some(halted);
        }
        let outcome = planner::plan(self, inputs, simulation, None, interrupted)?;
        Some(self.end_pass(outcome, inputs))
    }

    /// Plans for the drains under way and for the next few nodes in turn, which is too short to need interrupting.
    /// No other node is removed or has its timer changed, and each keeps the reason that it has in the `last` plan.
    pub fn plan_slice(
        &mut self,
        inputs: &Inputs,
        simulation: &mut Simulation,
        halt: Option<&str>,
        last: ScaleDownPlan,
    ) -> ScaleDownPlan {
        if let Some(halted) = self.begin_pass(inputs, halt) {
            return halted;
        }
        let slice = Slice::new(self, inputs);
        let mut outcome =
            planner::plan(self, inputs, simulation, Some(&slice), &|| false).expect("nothing interrupts it");
        slice::keep_ranks(&mut outcome.timers, &self.timers);
        slice.fill_in(&mut outcome.plan, last, inputs);
        self.next_slice = slice.next;
        self.end_pass(outcome, inputs)
    }

    /// Brings memory up to date. During a halt there is no more to do, and this is the plan.
    fn begin_pass(&mut self, inputs: &Inputs, halt: Option<&str>) -> Option<ScaleDownPlan> {
        self.follow_mode(inputs);
        self.adopt(inputs);
        self.forget_the_past(inputs);
        self.traffic.rollouts.observe(inputs);
        for node in self.drains.keys() {
            self.traffic.successors.expect_for_stopping_pods(node, inputs);
        }
        let why = halt?;
        if !self.dry_run {
            // No node is judged during a halt. If another autoscaler lifts the taint meanwhile, the node was needed.
            self.timers
                .retain(|name, _| inputs.cluster.node(name).is_some_and(|it| it.taint(UNNEEDED_TAINT).is_some()));
        }
        self.proposed.clear();
        self.plan_at = None;
        Some(planner::halted(self, inputs, why))
    }

    fn end_pass(&mut self, outcome: Outcome, inputs: &Inputs) -> ScaleDownPlan {
        for (node, timer) in &self.timers {
            if !outcome.timers.contains_key(node) {
                self.lost_timers.insert(node.clone(), (inputs.now, timer.rank));
            }
        }
        self.timers = outcome.timers;
        self.held_for_headroom = outcome.held_for_headroom;
        self.traffic.turns = outcome.turns;
        self.proposed = outcome.proposed;
        self.plan_at = outcome.plan_at;
        for node in outcome.abandoned {
            self.abandon_replacement(&node, inputs.now);
        }
        for (node, verdict) in outcome.verdicts {
            if let Some(drain) = self.drains.get_mut(&node) {
                drain.judged(verdict, inputs.now);
            }
        }
        outcome.plan
    }

    /// When to plan again even if nothing changes: a timer or window ends, or a drain waits for a second look.
    /// A time that has passed means at once. Ask after every `plan` and `act`.
    pub fn next_plan(&self) -> Option<Timestamp> {
        self.plan_at
    }

    /// Whether a drain is in progress, so that changes in the cluster should be followed closely.
    pub fn is_draining(&self) -> bool {
        !self.drains.is_empty()
    }

    /// Drops what is about nodes that are gone, or has run out, so that nothing here outgrows the cluster.
    fn forget_the_past(&mut self, inputs: &Inputs) {
        let is_there = |name: &Name, uid: &Uid| inputs.cluster.node(name).is_some_and(|node| node.uid == *uid);
        self.drains.retain(|name, drain| is_there(name, &drain.uid));
        self.timers.retain(|name, timer| is_there(name, &timer.uid));
        self.replacements
            .retain(|name, replacement| is_there(name, &replacement.uid) && inputs.node_groups.member(name).is_some());
        self.lost_timers.retain(|name, _| inputs.cluster.node(name).is_some());
        self.failures.retain(|name, _| inputs.cluster.node(name).is_some());
        self.replace_pauses.retain(|_, until| *until > inputs.now);
        self.replaced.forget_the_past(inputs);
        self.traffic.forget_the_past(inputs);
    }

    fn abandon_replacement(&mut self, node: &Name, now: Timestamp) {
        if let Some(replacement) = self.replacements.remove(node) {
            self.replaced.failed(&replacement.group, now);
            self.replace_pauses.insert(node.clone(), after(now, replace::PAUSE));
        }
    }
}
