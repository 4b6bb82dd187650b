//! Evicts one node's pods and waits for them to stop.
//!
//! Pods go in order of priority, the lowest first, and those of one priority are gone before the next are evicted. The
//! planner can take a pod out of that order, so that no pod takes the only room of another.

use std::cmp::Reverse;

use jiff::{SignedDuration, Timestamp};

use super::{
    context::DrainContext,
    new_pod_first::{Awaited, SuccessorWait},
};
use crate::{
    actuator::calls::{ClusterCall, ClusterError},
    cloud::retry::doubling_pause,
    cluster::Cluster,
    eviction::{
        DrainAction,
        budgets::budgets_covering,
        overdue_at,
        pods::{protection, stays_on_interrupted_node},
    },
    model::{DisruptionBudget, Key, Pod, Role, Uid, after},
    plan::{
        Inputs,
        drains::{Turn, Undo},
        notice::Notice,
    },
};

/// The pause after a refusal, which doubles up to the longest. The longest also applies while the budget is at zero.
const FIRST_RETRY: SignedDuration = SignedDuration::from_millis(250);
const LONGEST_RETRY: SignedDuration = SignedDuration::from_secs(10);
/// The most evictions in flight for one node.
const MAX_IN_FLIGHT: usize = 16;
/// How often a forced drain repeats a deletion that fails, as it does without the right to delete pods.
const MAX_DELETIONS: u32 = 3;

/// A pod that must be gone before its node is.
#[derive(Debug)]
struct PodEviction {
    pod: Pod,
    budget: Option<Key>,
    grace_period: SignedDuration,
    last_refusal: Option<Refusal>,
    /// How often the eviction has been refused since the pod's budget was last seen at zero.
    refusals: u32,
    /// How often a forced drain has tried to delete it.
    deletions: u32,
    /// When the grace period ends, once it has begun.
    deadline: Option<Timestamp>,
    successor_wait: SuccessorWait,
}

#[derive(Debug)]
struct Refusal {
    time: Timestamp,
    message: String,
}

impl PodEviction {
    fn new(pod: &Pod, inputs: &Inputs) -> Self {
        let max_grace_period = inputs.config.drain.max_grace_period.unwrap_or(SignedDuration::MAX);
        Self {
            pod: pod.clone(),
            budget: budgets_covering(inputs.cluster, &pod.class).next().map(|budget| budget.key.clone()),
            grace_period: pod.class.eviction.grace_period.min(max_grace_period),
            last_refusal: None,
            refusals: 0,
            deletions: 0,
            deadline: pod.deleting,
            successor_wait: SuccessorWait::default(),
        }
    }

    fn priority(&self) -> i32 {
        self.pod.class.priority
    }

    fn is_terminating(&self) -> bool {
        self.deadline.is_some()
    }

    fn budget<'c>(&self, cluster: &'c Cluster) -> Option<&'c DisruptionBudget> {
        cluster.budgets.get(self.budget.as_ref()?)
    }

    /// When to send the eviction: soon if the budget seems to allow it, and otherwise only now and then.
    fn next_attempt(&mut self, cluster: &Cluster) -> Timestamp {
        let Some(refusal) = &self.last_refusal else { return Timestamp::MIN };
        if self.budget(cluster).is_some_and(|budget| budget.allowed == 0) {
            self.refusals = 0;
            return after(refusal.time, LONGEST_RETRY);
        }
        after(refusal.time, doubling_pause(FIRST_RETRY, self.refusals.saturating_sub(1), LONGEST_RETRY))
    }

    /// Whether a forced drain stops asking. A budget that our own evictions have used up is given time to refill, until
    /// the drain `is_stalled`.
    fn must_be_deleted(&self, is_stalled: bool, context: &DrainContext) -> bool {
        let is_closed =
            |budget: &DisruptionBudget| budget.allowed == 0 && !context.recent_evictions.has_spent(&budget.key);
        context.is_forced()
            && self.last_refusal.is_some()
            && (is_stalled || self.budget(context.inputs.cluster).is_some_and(is_closed))
    }

    /// Whether the pod is to be left on its node. Only the drain of an interrupted node meets such a pod.
    fn must_stay(&self, context: &DrainContext) -> bool {
        let watched = context.inputs.cluster.pod(&self.pod.key).filter(|pod| pod.uid == self.pod.uid);
        context.is_interrupted()
            && !context.is_forced()
            && stays_on_interrupted_node(watched.unwrap_or(&self.pod), context.node, context.inputs)
    }

    fn send(&mut self, is_stalled: bool, context: &mut DrainContext) {
        let must_be_deleted = self.must_be_deleted(is_stalled, context);
        self.deletions += u32::from(must_be_deleted);
        let Inputs { cluster, config, now, .. } = *context.inputs;
        let pod = &self.pod;
        let recent = &mut *context.recent_evictions;
        if let Some(budget) = self.budget(cluster)
            && budget.allowed > 0
        {
            recent.spend(&budget.key, now);
        }
        if DrainAction::of(pod, config) == DrainAction::Move {
            recent.evicted.add(pod, &context.node.name, after(now, self.grace_period), cluster);
        }
        recent.job_retries.charge(pod, self.grace_period, context.inputs);
        context.in_flight.evictions.insert(pod.uid.clone(), context.node.name.clone());
        let is_shortened = self.grace_period < pod.class.eviction.grace_period;
        let grace_period = is_shortened.then_some(self.grace_period);
        let (pod, uid) = (pod.key.clone(), pod.uid.clone());
        context.effects.cluster.push(if must_be_deleted {
            ClusterCall::DeletePod { pod, uid, grace_period }
        } else {
            ClusterCall::Evict { pod, uid, grace_period }
        });
    }
}

/// The pods of one node that have not gone yet, in the order in which they go.
#[derive(Debug)]
pub(super) struct Evictions {
    pods: Vec<PodEviction>,
    /// When a pod was last seen to be terminating, or had a good reason to wait.
    last_progress: Timestamp,
}

impl Evictions {
    /// A protected DaemonSet pod is among them, so that an interrupted node waits for it as for any protected pod.
    pub(super) fn of_workloads(pods: &[Pod], inputs: &Inputs) -> Self {
        let is_protected_daemon = |pod: &Pod| pod.class.role == Role::Daemon && protection(pod, inputs.now).is_some();
        Self::new(pods.iter().filter(|pod| pod.class.role == Role::Workload || is_protected_daemon(pod)), inputs)
    }

    /// DaemonSet pods that come back after their eviction are not in this list, and are left on the node.
    pub(super) fn of_daemons(pods: &[Pod], node_had_workloads: bool, inputs: &Inputs) -> Self {
        let settings = &inputs.config.drain;
        let by_default = if node_had_workloads {
            settings.evict_daemon_sets_from_occupied_nodes
        } else {
            settings.evict_daemon_sets_from_empty_nodes
        };
        let must_go = |pod: &Pod| pod.deleting.is_some() || pod.class.eviction.evict_daemon.unwrap_or(by_default);
        Self::new(pods.iter().filter(|pod| pod.class.role == Role::Daemon && must_go(pod)), inputs)
    }

    fn new<'p>(pods: impl Iterator<Item = &'p Pod>, inputs: &Inputs) -> Self {
        let mut pods: Vec<PodEviction> = pods.map(|pod| PodEviction::new(pod, inputs)).collect();
        // The largest of a priority go first, so that the scheduler places them before small pods split up the room.
        pods.sort_by_key(|eviction| {
            let requests = &eviction.pod.class.requests;
            (eviction.priority(), Reverse((requests.cpu, requests.memory)))
        });
        Self { pods, last_progress: inputs.now }
    }

    pub(super) fn replied(&mut self, pod: &Uid, reply: Result<(), ClusterError>, now: Timestamp) {
        let Some(index) = self.pods.iter().position(|eviction| eviction.pod.uid == *pod) else { return };
        let eviction = &mut self.pods[index];
        match reply {
            Ok(()) => eviction.deadline = Some(after(now, eviction.grace_period)),
            Err(ClusterError::Gone) => {
                self.pods.remove(index);
                self.last_progress = now;
            }
            Err(ClusterError::Refused(message) | ClusterError::Failed(message)) => {
                eviction.last_refusal = Some(Refusal { time: now, message });
                eviction.refusals += 1;
            }
        }
    }

    pub(super) fn release_replied(&mut self, pod: &Uid, reply: Result<(), ClusterError>) {
        if let Some(eviction) = self.pods.iter_mut().find(|eviction| eviction.pod.uid == *pod) {
            eviction.successor_wait.release_replied(reply);
        }
    }

    /// Sends the evictions that are due, unless the drain `is_paused`, and says whether every pod is gone.
    pub(super) fn advance(&mut self, is_paused: bool, context: &mut DrainContext) -> Result<bool, Undo> {
        self.drop_stopped_pods(context);
        let Some(lowest_priority) = self.pods.first().map(PodEviction::priority) else { return Ok(true) };
        let inputs = context.inputs;
        let next = if is_paused { Vec::new() } else { self.next_to_evict(lowest_priority, context) };
        let next = self.start_new_pods_first(next, context)?;
        let awaits_termination =
            self.pods.iter().any(|eviction| eviction.priority() == lowest_priority && eviction.is_terminating());
        let mut in_flight =
            self.pods.iter().filter(|eviction| context.in_flight.evictions.contains_key(&eviction.pod.uid)).count();
        let mut is_stalled = false;
        if awaits_termination || next.is_empty() {
            self.last_progress = inputs.now;
        } else if next.iter().all(|&index| self.pods[index].last_refusal.is_some()) {
            is_stalled = context.is_due_or_wake_at(after(self.last_progress, inputs.config.drain.max_eviction_time));
        }
        let is_graceful = !context.is_interrupted() && !context.is_forced();
        let deletions_fail =
            context.is_forced() && next.iter().all(|&index| self.pods[index].deletions > MAX_DELETIONS);
        if is_stalled && !context.is_interrupted() && (is_graceful || deletions_fail) {
            // An eviction that is still in flight may yet succeed.
            return if in_flight == 0 { self.give_up(&next, context) } else { Ok(false) };
        }
        for index in next {
            let eviction = &mut self.pods[index];
            if in_flight < MAX_IN_FLIGHT
                && !context.in_flight.evictions.contains_key(&eviction.pod.uid)
                && context.is_due_or_wake_at(eviction.next_attempt(inputs.cluster))
            {
                // Minutes can pass after the review, in which other pods of the same Job may fail.
                if !context.is_forced()
                    && let Err(reason) = context.recent_evictions.job_retries.check(&eviction.pod, 0, inputs)
                {
                    // The eviction would fail the Job for certain, while the pod may yet finish before the deadline.
                    if context.is_interrupted() {
                        continue;
                    }
                    return Err(Undo::Outdated(reason.to_string()));
                }
                eviction.send(is_stalled, context);
                in_flight += 1;
            }
        }
        Ok(false)
    }

    /// The indexes of the pods whose turn it is.
    fn next_to_evict(&self, lowest_priority: i32, context: &DrainContext) -> Vec<usize> {
        let mut next = Vec::new();
        for (index, eviction) in self.pods.iter().enumerate() {
            let is_its_turn = match context.eviction_order.get(&eviction.pod.uid) {
                Some(Turn::Early) => true,
                Some(Turn::Later) => false,
                // An interrupted node has no time for one priority to wait for another.
                None => eviction.priority() == lowest_priority || context.is_interrupted(),
            };
            if is_its_turn && !eviction.is_terminating() && !eviction.must_stay(context) {
                next.push(index);
            }
        }
        next
    }

    /// Starts the successors that must be ready first, and returns those of these indexes whose pods may go now.
    fn start_new_pods_first(&mut self, indexes: Vec<usize>, context: &mut DrainContext) -> Result<Vec<usize>, Undo> {
        let mut may_go = Vec::new();
        let mut awaits_release = false;
        for index in indexes {
            let PodEviction { pod, successor_wait, .. } = &mut self.pods[index];
            let is_being_evicted = context.in_flight.evictions.contains_key(&pod.uid);
            match if is_being_evicted { Awaited::Nothing } else { successor_wait.advance(pod, context)? } {
                Awaited::Nothing => may_go.push(index),
                Awaited::Release => awaits_release = true,
                Awaited::Rollout | Awaited::Successor => {}
            }
        }
        // A release that is refused undoes the drain, and the other pods would then have moved in vain.
        if awaits_release && !context.is_interrupted() {
            may_go.clear();
        }
        Ok(may_go)
    }

    /// Drops the pods that have stopped or are overdue.
    fn drop_stopped_pods(&mut self, context: &mut DrainContext) {
        let inputs = context.inputs;
        let before = self.pods.len();
        self.pods.retain_mut(|eviction| {
            let watched = inputs.cluster.pod(&eviction.pod.key).filter(|pod| pod.uid == eviction.pod.uid);
            eviction.deadline = watched.and_then(|pod| pod.deleting).or(eviction.deadline);
            match eviction.deadline {
                Some(deadline) => watched.is_some() && !context.is_due_or_wake_at(overdue_at(deadline, context.node)),
                // If the watch lacks a pod that nobody has evicted, the pod may just be too new for the watch.
                None => true,
            }
        });
        if self.pods.len() < before {
            self.last_progress = inputs.now;
        }
    }

    /// Gives up on the pods with these indexes. A workload pod keeps its node. A DaemonSet pod does not, because it has
    /// no other place to go to.
    fn give_up(&mut self, indexes: &[usize], context: &mut DrainContext) -> Result<bool, Undo> {
        let mut undo = None;
        for (already_removed, index) in indexes.iter().enumerate() {
            let PodEviction { pod, last_refusal, .. } = self.pods.remove(index - already_removed);
            let why = last_refusal.map(|refusal| refusal.message).unwrap_or_default();
            if pod.class.role == Role::Workload && undo.is_none() {
                undo = Some(Undo::Failed(format!("pod {} could not be evicted: {why}", pod.key)));
            }
            let node = context.node.name.clone();
            context.effects.notices.push(Notice::EvictionFailed { pod: pod.key, uid: pod.uid, node, why });
        }
        self.last_progress = context.inputs.now;
        match undo {
            Some(undo) => Err(undo),
            None => self.advance(false, context),
        }
    }
}
