//! Evicts one node's pods in order and waits for them to stop.

use std::cmp::Reverse;

use jiff::{SignedDuration, Timestamp};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    drain::{Context, Undo},
    jobs::UsedRetries,
    rollouts::Rollouts,
    rules::budgets_over,
    simulator::Turn,
    successors::{Successor, Successors},
};
use crate::{
    actuator::calls::{ClusterCall, ClusterError},
    cloud::retry::doubling_pause,
    cluster::Cluster,
    eviction::{DrainAction, overdue_at},
    model::{Key, Name, Pod, Role, Uid, after},
    plan::{Inputs, notice::Notice},
};

/// The pause after a refusal, which doubles up to the longest. The longest also applies while the budget is at zero.
const FIRST_RETRY: SignedDuration = SignedDuration::from_millis(250);
const LONGEST_RETRY: SignedDuration = SignedDuration::from_secs(10);
/// The most evictions in flight for one node.
const MAX_IN_FLIGHT: usize = 16;
/// How long after our last eviction a budget at zero is taken to be refilling.
const REFILL_TIME: SignedDuration = SignedDuration::from_mins(5);

/// What outlives a single drain: the calls in flight, the budgets that we spend and the pods on the move.
#[derive(Debug, Default)]
pub(super) struct Traffic {
    /// The nodes whose pods are being listed.
    pub listing: FxHashSet<Name>,
    /// The evictions in flight, each with its pod's node.
    evicting: FxHashMap<Uid, Name>,
    spent: FxHashMap<Key, Timestamp>,
    pub retries: UsedRetries,
    pub successors: Successors,
    pub rollouts: Rollouts,
    /// The pods that the last plan took out of the order of priority.
    pub turns: FxHashMap<Uid, Turn>,
}

impl Traffic {
    pub(super) fn spend(&mut self, budget: &Key, now: Timestamp) {
        self.spent.insert(budget.clone(), now);
    }

    pub(super) fn spent_lately(&self, budget: &Key) -> bool {
        self.spent.contains_key(budget)
    }

    /// The pods that take the place of stopped ones, and have no node yet.
    pub(super) fn on_their_way<'a>(&self, cluster: &'a Cluster) -> Vec<Successor<'a>> {
        let mut successors = self.successors.on_their_way(cluster);
        successors.extend(self.rollouts.on_their_way(cluster));
        successors
    }

    /// Takes the end of an eviction call, and says which node it was for.
    pub(super) fn evicted(&mut self, pod: &Uid) -> Option<Name> {
        self.evicting.remove(pod)
    }

    pub(super) fn forget_the_past(&mut self, inputs: &Inputs) {
        self.spent.retain(|_, at| inputs.now < after(*at, REFILL_TIME));
        self.retries.forget_the_past(inputs.now);
        self.successors.forget_the_past(inputs);
    }
}

/// A pod that must be gone before its node is.
#[derive(Debug)]
struct Leaver {
    pod: Pod,
    budget: Option<Key>,
    /// The grace period that it gets.
    grace: SignedDuration,
    /// When its eviction last failed, and why.
    refusal: Option<(Timestamp, String)>,
    /// How often that has happened since its budget was last seen at zero.
    refusals: u32,
    /// When its grace period ends, once it has begun.
    deadline: Option<Timestamp>,
}

impl Leaver {
    /// Lower bands leave first, and each is gone before the next is touched, unless a [`Turn`] says otherwise.
    fn band(&self) -> i32 {
        self.pod.class.priority
    }

    /// When to ask for its eviction: soon if its budget seems to allow it, else only now and then.
    fn due(&mut self, cluster: &Cluster) -> Timestamp {
        let Some((refused, _)) = self.refusal else { return Timestamp::MIN };
        if self.budget.as_ref().and_then(|key| cluster.budgets.get(key)).is_some_and(|budget| budget.allowed == 0) {
            self.refusals = 0;
            return after(refused, LONGEST_RETRY);
        }
        after(refused, doubling_pause(FIRST_RETRY, self.refusals.saturating_sub(1), LONGEST_RETRY))
    }

    fn evict(&self, context: &mut Context) {
        let (Inputs { cluster, config, now, .. }, pod) = (*context.inputs, &self.pod);
        if let Some(budget) =
            self.budget.as_ref().and_then(|key| cluster.budgets.get(key)).filter(|one| one.allowed > 0)
        {
            context.traffic.spend(&budget.key, now);
        }
        if DrainAction::of(pod, config) == DrainAction::Move {
            context.traffic.successors.expect(pod, &context.node.name, after(now, self.grace), cluster);
        }
        context.traffic.retries.charge(pod, self.grace, context.inputs);
        context.traffic.evicting.insert(pod.uid.clone(), context.node.name.clone());
        let grace_period = (self.grace < pod.class.eviction.grace_period).then_some(self.grace);
        context.effects.cluster.push(ClusterCall::Evict { pod: pod.key.clone(), uid: pod.uid.clone(), grace_period });
    }
}

/// The pods of one node that have not gone yet, in the order in which they go.
#[derive(Debug)]
pub(super) struct Evictions {
    leavers: Vec<Leaver>,
    /// When a pod was last seen to be stopping.
    progress: Timestamp,
}

impl Evictions {
    pub(super) fn of_workloads(pods: &[Pod], inputs: &Inputs) -> Self {
        Self::new(pods.iter().filter(|pod| pod.class.role == Role::Workload), inputs)
    }

    /// DaemonSet pods that come back after their eviction are not in this list, and are left on the node.
    pub(super) fn of_daemons(pods: &[Pod], occupied: bool, inputs: &Inputs) -> Self {
        let by_default = match occupied {
            true => inputs.config.drain.evict_daemon_sets_from_occupied_nodes,
            false => inputs.config.drain.evict_daemon_sets_from_empty_nodes,
        };
        let leaves = |pod: &&Pod| pod.deleting.is_some() || pod.class.eviction.evict_daemon.unwrap_or(by_default);
        Self::new(pods.iter().filter(|pod| pod.class.role == Role::Daemon).filter(leaves), inputs)
    }

    fn new<'p>(pods: impl Iterator<Item = &'p Pod>, inputs: &Inputs) -> Self {
        let settings = &inputs.config.drain;
        let leaver = |pod: &Pod| Leaver {
            pod: pod.clone(),
            budget: budgets_over(inputs.cluster, &pod.class).next().map(|budget| budget.key.clone()),
            grace: pod.class.eviction.grace_period.min(settings.max_grace_period.unwrap_or(SignedDuration::MAX)),
            refusal: None,
            refusals: 0,
            deadline: pod.deleting,
        };
        let mut leavers: Vec<Leaver> = pods.map(leaver).collect();
        // The largest of a band first, so that the scheduler places them before small pods split up the room.
        leavers.sort_by_key(|one| (one.band(), Reverse((one.pod.class.requests.cpu, one.pod.class.requests.memory))));
        Self { leavers, progress: inputs.now }
    }

    pub(super) fn replied(&mut self, pod: &Uid, reply: Result<(), ClusterError>, now: Timestamp) {
        let Some(at) = self.leavers.iter().position(|leaver| leaver.pod.uid == *pod) else { return };
        let leaver = &mut self.leavers[at];
        match reply {
            Ok(()) => leaver.deadline = Some(after(now, leaver.grace)),
            Err(ClusterError::Gone) => {
                self.leavers.remove(at);
                self.progress = now;
            }
            Err(ClusterError::Refused(why) | ClusterError::Failed(why)) => {
                leaver.refusal = Some((now, why));
                leaver.refusals += 1;
            }
        }
    }

    /// Evicts what is due, unless the drain `is_paused`, and says whether every pod is gone.
    pub(super) fn advance(&mut self, is_paused: bool, context: &mut Context) -> Result<bool, Undo> {
        self.observe(context);
        let Some(band) = self.leavers.first().map(Leaver::band) else { return Ok(true) };
        let inputs = context.inputs;
        let has_its_turn = |leaver: &Leaver| match context.traffic.turns.get(&leaver.pod.uid) {
            Some(Turn::Early) => true,
            Some(Turn::Later) => false,
            None => leaver.band() == band,
        };
        let is_stopping = self.leavers.iter().any(|leaver| leaver.band() == band && leaver.deadline.is_some());
        let is_next = |leaver: &Leaver| !is_paused && leaver.deadline.is_none() && has_its_turn(leaver);
        let next: Vec<usize> = (0..self.leavers.len()).filter(|at| is_next(&self.leavers[*at])).collect();
        if is_stopping || next.is_empty() {
            self.progress = inputs.now;
        }
        let mut in_flight =
            self.leavers.iter().filter(|one| context.traffic.evicting.contains_key(&one.pod.uid)).count();
        let is_stalled = !is_stopping
            && !next.is_empty()
            && next.iter().all(|at| self.leavers[*at].refusal.is_some())
            && context.reached(after(self.progress, inputs.config.drain.max_eviction_time));
        if is_stalled {
            return if in_flight == 0 { self.give_up(&next, context) } else { Ok(false) };
        }
        for at in next {
            let leaver = &mut self.leavers[at];
            if in_flight < MAX_IN_FLIGHT
                && !context.traffic.evicting.contains_key(&leaver.pod.uid)
                && context.reached(leaver.due(inputs.cluster))
            {
                // Minutes can pass after the review, in which other pods of the Job may fail.
                if let Some(kept) = context.traffic.retries.objection(&leaver.pod, 0, inputs) {
                    return Err(Undo::Outdated(kept.to_string()));
                }
                leaver.evict(context);
                in_flight += 1;
            }
        }
        Ok(false)
    }

    /// Drops the pods that have stopped. One that the watch lacks and we have not evicted may just be too new for it.
    fn observe(&mut self, context: &mut Context) {
        let (inputs, before) = (context.inputs, self.leavers.len());
        self.leavers.retain_mut(|leaver| {
            let seen = inputs.cluster.pod(&leaver.pod.key).filter(|pod| pod.uid == leaver.pod.uid);
            leaver.deadline = seen.and_then(|pod| pod.deleting).or(leaver.deadline);
            leaver.deadline.is_none_or(|at| seen.is_some() && !context.reached(overdue_at(at, context.node)))
        });
        if self.leavers.len() < before {
            self.progress = inputs.now;
        }
    }

    /// Gives up on the pods at these places. A DaemonSet pod has no other place to go to, so it does not keep its node.
    fn give_up(&mut self, places: &[usize], context: &mut Context) -> Result<bool, Undo> {
        let mut undo = None;
        for (removed, at) in places.iter().enumerate() {
            let Leaver { pod, refusal, .. } = self.leavers.remove(at - removed);
            let why = refusal.map(|(_, why)| why).unwrap_or_default();
            if pod.class.role == Role::Workload {
                undo.get_or_insert_with(|| Undo::Failed(format!("pod {} could not be evicted: {why}", pod.key)));
            }
            let node = context.node.name.clone();
            context.effects.notices.push(Notice::EvictionFailed { pod: pod.key, uid: pod.uid, node, why });
        }
        self.progress = context.inputs.now;
        undo.map_or_else(|| self.advance(false, context), Err)
    }
}
