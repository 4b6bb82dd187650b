//! One scale-down pass: screen every node, make room for the drains under way, then choose among the candidates.

mod drains;
mod minimum;
mod swaps;

use std::cmp::Reverse;

use jiff::Timestamp;
use rustc_hash::{FxHashMap, FxHashSet};

use self::minimum::Sizes;
use super::{
    ScaleDown, Timer,
    drain::{Drain, Verdict},
    forecast::HeadroomForecast,
    order::{self, Candidate},
    pace::{self, DisruptionBudgets},
    replace::{Market, Replacement},
    rules::{PodRules, Utilization, in_use, kept_for, node_objection},
    simulator::{RemovalSimulator, Turn},
    slice::Slice,
};
use crate::{
    eviction::{DrainAction, bindings::Bindings},
    model::{Name, Node, Pod, Uid, after},
    node_group::{Group, GroupIx, Member, MemberState},
    plan::{Inputs, Removal, RemovalCause, ScaleDownPlan, UnremovableReason},
    planner::{destinations::may_take_evicted_pods, headroom::place_headroom},
    scheduler::Simulation,
};

/// A finished pass: the plan, and what to remember of it.
#[derive(Default)]
pub(super) struct Outcome {
    pub plan: ScaleDownPlan,
    pub timers: FxHashMap<Name, Timer>,
    pub held_for_headroom: FxHashSet<Name>,
    pub verdicts: Vec<(Name, Verdict)>,
    pub turns: FxHashMap<Uid, Turn>,
    pub proposed: Vec<(Name, Replacement)>,
    /// The nodes whose replacement is given up.
    pub abandoned: Vec<Name>,
    pub plan_at: Option<Timestamp>,
}

/// The plan that keeps every node.
pub(super) fn halted(memory: &ScaleDown, inputs: &Inputs, why: &str) -> ScaleDownPlan {
    let (mut plan, why) = (ScaleDownPlan::default(), Name::from(why));
    for (node, _, member) in managed(inputs) {
        match (member.state, &member.hold) {
            (MemberState::Leaving, _) => plan.kept.push((node.name.clone(), UnremovableReason::Leaving)),
            _ if memory.drains.contains_key(&node.name) => plan.draining.push(node.name.clone()),
            // It outlasts the halt, and stopped instances may be the very cause of that.
            (_, Some(hold)) => plan.kept.push((node.name.clone(), kept_for(hold))),
            _ => plan.kept.push((node.name.clone(), UnremovableReason::Halted(why.clone()))),
        }
    }
    plan
}

/// Makes a pass over a slice or else over all nodes, unless it is interrupted.
pub(super) fn plan(
    memory: &ScaleDown,
    inputs: &Inputs,
    simulation: &mut Simulation,
    slice: Option<&Slice>,
    interrupted: &dyn Fn() -> bool,
) -> Option<Outcome> {
    let mut pass = Pass::new(memory, *inputs);
    for (node, group, member) in managed(inputs) {
        if interrupted() {
            return None;
        }
        if slice.is_none_or(|slice| slice.contains(&node.name)) {
            pass.screen(node, group, member);
        } else {
            pass.pass_over(node, group, member);
        }
    }
    let mut market = Market::new(*inputs, memory);
    pass.replaceable.retain(|candidate| market.has_offers_for(candidate));
    if pass.candidates.is_empty() && pass.drains.is_empty() && pass.replaceable.is_empty() {
        return Some(pass.finish());
    }
    let mut candidates = std::mem::take(&mut pass.candidates);
    order::sort(&mut candidates, pass.sizes.totals(), inputs);
    // A drain that may never start must not keep other nodes for its pods, so it has the last claim on room.
    candidates.sort_by_key(|candidate| pass.is_held_for_headroom(candidate));
    let destinations = pass.destinations(&candidates);
    let successors = memory.traffic.on_their_way(inputs.cluster);
    pass.pace_evictions(simulation, &destinations, &successors);
    let headroom = place_headroom(inputs, simulation);
    let staying = destinations.iter().copied().filter(|node| !memory.timers.contains_key(&node.name));
    let mut pace = DisruptionBudgets::new(inputs, HeadroomForecast::new(*inputs, simulation, &headroom, staying));
    let mut room = RemovalSimulator::new(*inputs, simulation, destinations.into_iter());
    pass.follow_drains(&mut room, &mut pace, &successors, interrupted)?;
    // Only now, so that no drain is undone for the sake of a node that merely may go.
    for (position, node) in pass.passed_over.values() {
        pass.sizes.remove(*position, node);
    }
    for candidate in &candidates {
        if interrupted() {
            return None;
        }
        pass.choose(candidate, &mut room, &mut pace);
    }
    pass.replace(&mut market, &mut room, &mut pace, interrupted)?;
    Some(pass.finish())
}

/// The managed nodes, by name.
pub(super) fn managed<'a>(inputs: &Inputs<'a>) -> impl Iterator<Item = (&'a Node, &'a Group, &'a Member)> + use<'a> {
    let node_groups = inputs.node_groups;
    inputs
        .cluster
        .nodes()
        .filter_map(|node| node_groups.member(&node.name).map(|(group, member)| (node, group, member)))
}

struct Pass<'a> {
    memory: &'a ScaleDown,
    inputs: Inputs<'a>,
    rules: PodRules<'a>,
    sizes: Sizes,
    bindings: Bindings<'a>,
    candidates: Vec<Candidate<'a>>,
    drains: Vec<(Candidate<'a>, &'a Drain)>,
    /// Nodes that stay for being busy or for want of room, unless a cheaper node can be had.
    replaceable: Vec<Candidate<'a>>,
    /// The ready nodes outside the slice that were unneeded when last judged, each with its group's place in the fleet.
    passed_over: FxHashMap<&'a Name, (GroupIx, &'a Node)>,
    /// Whether a node has lost its timer in this pass because its pods could take headroom.
    has_held_one: bool,
    kept: FxHashMap<&'a Name, UnremovableReason>,
    outcome: Outcome,
}

impl<'a> Pass<'a> {
    fn new(memory: &'a ScaleDown, inputs: Inputs<'a>) -> Self {
        Self {
            memory,
            inputs,
            rules: PodRules::new(inputs, &memory.traffic),
            sizes: Sizes::new(&inputs, memory.drains.keys()),
            bindings: Bindings::new(inputs.cluster),
            candidates: Vec::new(),
            drains: Vec::new(),
            replaceable: Vec::new(),
            passed_over: FxHashMap::default(),
            has_held_one: false,
            kept: FxHashMap::default(),
            outcome: Outcome::default(),
        }
    }

    fn residents(&self, node: &Node) -> impl Iterator<Item = &'a Pod> + Clone + use<'a> {
        self.inputs.cluster.node_pods(&node.name).pods.iter().map(|pod| &**pod)
    }

    /// Leaves a node as it was last judged. If it was unneeded, its timer runs on and it counts as going.
    fn pass_over(&mut self, node: &'a Node, group: &Group, member: &Member) {
        self.outcome.held_for_headroom.extend(self.memory.held_for_headroom.get(&node.name).cloned());
        if self.memory.timers.contains_key(&node.name) {
            self.run_timer(node);
            if let (MemberState::Ready, Some(position)) = (member.state, self.inputs.node_groups.position(&group.id)) {
                self.passed_over.insert(&node.name, (position, node));
            }
        }
    }

    /// Sorts a node into the drains, the candidates or the kept, with no simulation.
    fn screen(&mut self, node: &'a Node, group: &'a Group, member: &Member) {
        let timer = self.memory.timers.get(&node.name);
        let mut candidate = Candidate {
            node,
            group,
            position: self.inputs.node_groups.position(&group.id).unwrap_or_default(),
            state: member.state,
            cause: RemovalCause::Empty,
            load: Utilization::default(),
            rank: timer.map(|timer| timer.rank),
        };
        if let Some(drain) = self.memory.drains.get(&node.name).filter(|_| member.state != MemberState::Leaving) {
            self.outcome.plan.draining.push(node.name.clone());
            return self.drains.push((Candidate { cause: drain.removal.cause, ..candidate }, drain));
        }
        let Some(kept) = node_objection(group, member, node).or_else(|| self.examine(&mut candidate)) else {
            return self.candidates.push(candidate);
        };
        match kept {
            UnremovableReason::Leaving => {}
            // Nothing is known against it, so its timer runs on.
            UnremovableReason::Unreadable if timer.is_some() => drop(self.run_timer(node)),
            UnremovableReason::Unreadable => {}
            // A budget often closes for a moment, and the new node is paid for. The time-out still runs.
            UnremovableReason::DisruptionBudget { .. } => {}
            _ if self.memory.replacements.contains_key(&node.name) => self.outcome.abandoned.push(node.name.clone()),
            UnremovableReason::Utilized { .. } => self.offer_for_replacement(&candidate),
            _ => {}
        }
        self.kept.insert(&node.name, kept);
    }

    /// Fills in a candidate's load and cause, and says what keeps it.
    fn examine(&mut self, candidate: &mut Candidate<'a>) -> Option<UnremovableReason> {
        let (Candidate { node, group, state, .. }, Inputs { config, now, .. }) = (*candidate, self.inputs);
        if let Some(kept) = self.sizes.objection(candidate) {
            return Some(kept);
        }
        if let Some(failure) = self.memory.failures.get(&node.name) {
            let until = failure.until(group.scale_down.delay_after_failure);
            if now < until {
                return Some(UnremovableReason::RecentlyFailed { until, why: failure.why.clone() });
            }
        }
        candidate.load = Utilization::of(self.residents(node), node, group, config);
        let replacement = self.memory.replacements.get(&node.name);
        candidate.cause = match state {
            MemberState::Stuck => RemovalCause::NeverUsable,
            MemberState::Unready => RemovalCause::Unready,
            _ if replacement.is_some_and(|one| one.is_alive(node, group, &self.inputs)) => RemovalCause::Replaced,
            _ if candidate.load.moves == 0 => RemovalCause::Empty,
            _ => RemovalCause::Underutilized,
        };
        if replacement.is_some() && candidate.cause != RemovalCause::Replaced {
            self.outcome.abandoned.push(node.name.clone());
        }
        in_use(candidate.cause, node, self.residents(node))
            .or_else(|| self.too_busy(candidate))
            .or_else(|| self.spoken_for(candidate))
            .or_else(|| self.rules.objection(self.residents(node), candidate.rank.is_some()))
    }

    fn too_busy(&self, candidate: &Candidate) -> Option<UnremovableReason> {
        let goes_however_full = matches!(candidate.cause, RemovalCause::NeverUsable | RemovalCause::Replaced);
        if goes_however_full { None } else { candidate.load.objection(candidate.group) }
    }

    /// A node that was bought as a replacement is empty until the old one drains, and must not be removed for that.
    fn spoken_for(&self, candidate: &Candidate) -> Option<UnremovableReason> {
        if let Some(kept) = self.bindings.objection(candidate.node) {
            return Some(kept);
        }
        let (old, _) = self.memory.replacements.iter().find(|(_, one)| one.group == candidate.group.id)?;
        matches!(candidate.cause, RemovalCause::Empty | RemovalCause::Underutilized)
            .then(|| UnremovableReason::Replaces(old.clone()))
    }

    /// The nodes that may take pods, those that are surest to stay first. Starting nodes are not among them, so no
    /// node is removed on the strength of one that was just bought.
    fn destinations(&self, candidates: &[Candidate<'a>]) -> Vec<&'a Node> {
        let is_candidate: FxHashSet<&Name> = candidates.iter().map(|candidate| &candidate.node.name).collect();
        let may_go = |node: &Node| is_candidate.contains(&node.name) || self.passed_over.contains_key(&node.name);
        let staying = self.inputs.cluster.nodes().filter(|node| !may_go(node));
        let usable = |node: &&Node| {
            may_take_evicted_pods(self.inputs.node_groups, node) && !self.memory.drains.contains_key(&node.name)
        };
        // What is chosen must not change this order. The pods of a chosen node would be packed differently in the
        // next pass, and it could lose and regain its timer for ever. So a node that loses it keeps its place, too.
        let mut unranked: Vec<Candidate> = candidates.iter().map(|one| Candidate { rank: None, ..*one }).collect();
        order::sort(&mut unranked, self.sizes.totals(), &self.inputs);
        let may_stay = unranked.iter().rev().filter(|candidate| candidate.cause != RemovalCause::Replaced);
        let mut may_stay: Vec<&Node> = may_stay.map(|candidate| candidate.node).collect();
        may_stay.sort_by_key(|node| match self.memory.timers.get(&node.name) {
            Some(timer) => Some((Timestamp::MAX, Reverse(timer.rank))),
            None => self.memory.lost_timers.get(&node.name).map(|(at, rank)| (*at, Reverse(*rank))),
        });
        staying.chain(may_stay).filter(usable).collect()
    }

    fn is_held_for_headroom(&self, candidate: &Candidate) -> bool {
        candidate.cause == RemovalCause::Underutilized && self.memory.held_for_headroom.contains(&candidate.node.name)
    }

    fn unfinished(&self, pods: &[&Pod]) -> Option<UnremovableReason> {
        let pod = pods.iter().find(|pod| DrainAction::of(pod, self.inputs.config) == DrainAction::AwaitCompletion)?;
        Some(UnremovableReason::AwaitsCompletion(pod.key.clone()))
    }

    /// Decides whether a candidate is unneeded and, if so, whether its removal starts now.
    fn choose(&mut self, candidate: &Candidate<'a>, room: &mut RemovalSimulator, pace: &mut DisruptionBudgets<'a>) {
        let (Candidate { node, group, cause, load, .. }, config) = (*candidate, self.inputs.config);
        let pods: Vec<&Pod> = self.residents(node).collect();
        let replacement = self.memory.replacements.get(&node.name).filter(|_| cause == RemovalCause::Replaced);
        let is_held = self.is_held_for_headroom(candidate);
        if is_held {
            self.outcome.held_for_headroom.insert(node.name.clone());
        }
        let is_still_held = is_held && candidate.rank.is_none();
        let objection = (self.sizes.objection(candidate))
            .or_else(|| self.rules.retries.objection(pods.iter().copied()))
            .or_else(|| room.needed(&node.name))
            .or_else(|| if is_still_held { pace.forecast.objection(&node.name, &pods) } else { None });
        let objection = objection.or_else(|| match replacement.filter(|one| !one.has_arrived(node, &self.inputs)) {
            Some(awaited) => Some(UnremovableReason::AwaitsReplacement(awaited.group.clone())),
            None => vacate(candidate, &pods, room).err(),
        });
        if let Some(kept) = objection {
            match kept {
                UnremovableReason::AwaitsReplacement(_) => drop(self.take(candidate)),
                UnremovableReason::NoRoom { .. } | UnremovableReason::Headroom(_) if replacement.is_none() => {
                    self.offer_for_replacement(candidate)
                }
                _ => {}
            }
            self.kept.insert(&node.name, kept);
            return;
        }
        let since = self.take(candidate);
        let moving =
            pods.iter().filter(|pod| DrainAction::of(pod, config) == DrainAction::Move).map(|pod| pod.key.clone());
        let removal = Removal { node: node.name.clone(), group: group.id.clone(), cause, pods: moving.collect() };
        let wait = (self.timer_objection(candidate, since))
            .or_else(|| self.unfinished(&pods))
            .or_else(|| pace.objection(group, &pods, load.evictions > 0, &mut self.rules))
            .or_else(|| pace.forecast.admit(&node.name, &pods).err());
        let Some(kept) = wait else {
            pace.admit(group, &pods, load.evictions > 0, &mut self.rules);
            return self.outcome.plan.removals.push(removal);
        };
        // Beside other drains, the threat to headroom may end with them. And only one node in a pass loses its timer
        // for it: without its soft taint, that node may take the pods of the others.
        if matches!(kept, UnremovableReason::Headroom(_))
            && cause == RemovalCause::Underutilized
            && !pace.is_moving_pods()
            && !self.has_held_one
        {
            self.has_held_one = true;
            self.outcome.timers.remove(&node.name);
            self.outcome.held_for_headroom.insert(node.name.clone());
        } else {
            self.outcome.plan.unneeded.push(removal);
        }
        self.kept.insert(&node.name, kept);
    }

    /// Counts a node as going, and says since when it has been.
    fn take(&mut self, candidate: &Candidate) -> Timestamp {
        if candidate.state == MemberState::Ready {
            self.sizes.remove(candidate.position, candidate.node);
        }
        self.rules.retries.promise(self.residents(candidate.node));
        self.run_timer(candidate.node)
    }

    fn run_timer(&mut self, node: &Node) -> Timestamp {
        let since = self.memory.timers.get(&node.name).map_or(self.inputs.now, |timer| timer.since);
        let timer = Timer { uid: node.uid.clone(), since, rank: self.outcome.timers.len() };
        self.outcome.timers.insert(node.name.clone(), timer);
        since
    }

    fn timer_objection(&self, candidate: &Candidate, since: Timestamp) -> Option<UnremovableReason> {
        let (group, settings) = (candidate.group, &candidate.group.scale_down);
        let own = match candidate.cause {
            RemovalCause::NeverUsable | RemovalCause::Replaced => return None,
            RemovalCause::Unready => {
                UnremovableReason::Unready(after(since.max(candidate.node.ready_changed), settings.unready_time))
            }
            RemovalCause::Empty | RemovalCause::Underutilized => {
                UnremovableReason::Unneeded(after(since, settings.unneeded_time))
            }
        };
        let grown = group.last_increase.map(|at| UnremovableReason::RecentlyGrown(after(at, settings.delay_after_add)));
        // Whoever else adds a node, such as an upgrade, is about to move pods to it.
        let added = UnremovableReason::RecentlyAdded(after(candidate.node.created, settings.delay_after_add));
        let waits = [Some(added), grown, Some(own)].into_iter().flatten();
        waits.max_by_key(UnremovableReason::until).filter(|kept| kept.until() > Some(self.inputs.now))
    }

    fn finish(mut self) -> Outcome {
        let mut outcome = self.outcome;
        let kept = |node: &Node| Some((node.name.clone(), self.kept.remove(&node.name)?));
        outcome.plan.kept = self.inputs.cluster.nodes().filter_map(kept).collect();
        let window = if outcome.plan.unneeded.is_empty() { None } else { pace::next_change(&self.inputs) };
        let waits = outcome.plan.kept.iter().filter_map(|(_, kept)| kept.until());
        outcome.plan_at = waits.chain(window).chain(outcome.plan_at).min();
        outcome
    }
}

/// A node that will never be usable goes even if its pods have no room yet. Once they are pending, they get a node.
fn vacate(candidate: &Candidate, pods: &[&Pod], room: &mut RemovalSimulator) -> Result<(), UnremovableReason> {
    if candidate.cause == RemovalCause::NeverUsable {
        room.vacate_anyway(&candidate.node.name, pods);
        return Ok(());
    }
    room.vacate(&candidate.node.name, pods)
}
