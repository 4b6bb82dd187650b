//! Holds one pod's eviction back until its successor is ready: releases the pod, and then waits as a rollout would.
//!
//! If the successor does not come, the drain is undone and `put_back` does the rest. Only a node that goes in any case
//! has the pod evicted regardless.

use jiff::{SignedDuration, Timestamp};

use super::{context::DrainContext, releases::REPEAT_AFTER};
use crate::{
    actuator::calls::ClusterError,
    eviction::{
        budgets::budgets_covering,
        last_moment,
        new_pod_first::{NewPodFirst, Owners, has_same_owner},
    },
    model::{DisruptionReason, Pod, RolloutSettings, after},
    plan::{
        Inputs,
        drains::Undo,
        notice::{Notice, ReleaseStep},
    },
};

/// How long a release may keep failing, and a ReplicaSet may keep being refused its pod.
const FAILURE_TIME: SignedDuration = SignedDuration::from_secs(30);
/// The longest wait for a pod to be ready. A Deployment can turn its own deadline off.
const LONGEST_WAIT: SignedDuration = SignedDuration::from_hours(1);

/// What a pod's eviction waits for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Awaited {
    Nothing,
    /// The end of a rollout.
    Rollout,
    /// The pod's release, which may yet be refused.
    Release,
    Successor,
}

/// One pod's wait for its successor.
#[derive(Debug, Default)]
pub(super) struct SuccessorWait {
    /// What it waits for, and since when.
    stage: Option<Stage>,
    last_call: Option<Timestamp>,
    /// Why the last release failed, if it did.
    error: Option<ClusterError>,
    /// Since when we have seen the successor ready.
    ready_since: Option<Timestamp>,
    is_given_up: bool,
}

#[derive(Debug, Clone, Copy)]
struct Stage {
    awaited: Awaited,
    since: Timestamp,
}

impl SuccessorWait {
    pub(super) fn release_replied(&mut self, reply: Result<(), ClusterError>) {
        self.error = reply.err();
    }

    /// Takes the next step for a pod whose turn it is, and says what its eviction still waits for.
    pub(super) fn advance(&mut self, listed: &Pod, context: &mut DrainContext) -> Result<Awaited, Undo> {
        let Inputs { cluster, now, .. } = *context.inputs;
        let pod = cluster.pod(&listed.key).filter(|pod| pod.uid == listed.uid).unwrap_or(listed);
        let standing = NewPodFirst::of(pod, context.inputs);
        let is_untouched = standing == NewPodFirst::DoesNotApply && !context.releases.is_changing(&pod.uid);
        if is_untouched || self.is_given_up || self.error == Some(ClusterError::Gone) {
            return Ok(Awaited::Nothing);
        }
        let Some(owners) = Owners::of(&pod.class) else { return Ok(Awaited::Nothing) };
        // The Eviction API would let a released pod go under such a budget, since it counts two healthy pods of one.
        if let Some(budget) = budgets_covering(cluster, &pod.class).find(|budget| budget.forbids_disruption)
            && !context.is_forced()
        {
            return self.give_up(pod, format!("the PodDisruptionBudget {} allows no disruption", budget.key), context);
        }

        let awaited = match standing {
            NewPodFirst::AwaitsRollout => Awaited::Rollout,
            NewPodFirst::Releasable | NewPodFirst::DoesNotApply => Awaited::Release,
            NewPodFirst::Released => Awaited::Successor,
        };
        let since = self.stage.filter(|stage| stage.awaited == awaited).map_or(now, |stage| stage.since);
        let stage = *self.stage.insert(Stage { awaited, since });
        let is_changing = context.releases.is_changing(&pod.uid);
        if awaited == Awaited::Successor && self.is_available(&owners, context) && !is_changing {
            return Ok(Awaited::Nothing);
        }
        if let Err(why) = check_time_is_left(pod, context).and_then(|()| self.check_progress(stage, &owners, context)) {
            return self.give_up(pod, why, context);
        }
        let next_call = self.last_call.map_or(now, |time| after(time, REPEAT_AFTER));
        if standing == NewPodFirst::Releasable && !is_changing && context.is_due_or_wake_at(next_call) {
            self.last_call = Some(now);
            context.releases.release(pod, &context.node.name, context.effects);
        }
        Ok(awaited)
    }

    /// Whether the Deployment has had another pod ready for its `minReadySeconds`. If it has been rolled or scaled
    /// since the release, any of its pods will do.
    fn is_available(&mut self, owners: &Owners, context: &mut DrainContext) -> bool {
        if !context.inputs.cluster.has_ready_pod(&owners.deployment) {
            self.ready_since = None;
            return false;
        }
        let ready_since = *self.ready_since.get_or_insert(context.inputs.now);
        let min_ready = SignedDuration::from_secs(rollout_settings(owners, context).min_ready_seconds.into());
        context.is_due_or_wake_at(after(ready_since, min_ready))
    }

    /// Checks that it is worth waiting on.
    fn check_progress(&self, stage: Stage, owners: &Owners, context: &mut DrainContext) -> Result<(), String> {
        let cluster = context.inputs.cluster;
        let seconds = rollout_settings(owners, context).progress_deadline_seconds;
        let patience = SignedDuration::from_secs(seconds.into()).min(LONGEST_WAIT);
        let is_overdue = context.is_due_or_wake_at(after(stage.since, patience));
        let has_had_time = context.is_due_or_wake_at(after(stage.since, FAILURE_TIME));
        match (stage.awaited, &self.error) {
            (Awaited::Release, Some(ClusterError::Refused(why))) => Err(why.clone()),
            (Awaited::Release, Some(error)) if has_had_time => Err(format!("it could not be released: {error}")),
            (Awaited::Release, _) if is_overdue => Err("its release has not shown".to_owned()),
            (Awaited::Rollout, _) if is_overdue => Err("the rollout of its Deployment has not ended".to_owned()),
            // A successor that is ready only has `minReadySeconds` to sit out.
            (Awaited::Successor, _) if self.ready_since.is_none() => {
                let is_refused = cluster.controllers.get(&owners.replica_set).is_some_and(|its| its.stalled)
                    && cluster.pods_owned_by(&owners.replica_set) == 0;
                if is_refused && has_had_time {
                    Err("its ReplicaSet cannot create a second pod, as when a quota is used up".to_owned())
                } else if is_overdue {
                    Err(format!("the new pod was not ready within {patience:#}"))
                } else {
                    Ok(())
                }
            }
            _ => Ok(()),
        }
    }

    /// The pod keeps its node, unless the node goes in any case.
    fn give_up(&mut self, pod: &Pod, why: String, context: &mut DrainContext) -> Result<Awaited, Undo> {
        if !context.is_interrupted() && !context.is_forced() && !is_left_without_room(pod, context) {
            return Err(Undo::NoRoom(format!("pod {} could not have its successor started first: {why}", pod.key)));
        }
        self.is_given_up = true;
        let step = ReleaseStep::CannotWait { node: context.node.name.clone(), why };
        context.effects.notices.push(Notice::Release { pod: pod.key.clone(), uid: pod.uid.clone(), step });
        Ok(Awaited::Nothing)
    }
}

fn rollout_settings(owners: &Owners, context: &DrainContext) -> RolloutSettings {
    let deployment = context.inputs.cluster.controllers.get(&owners.deployment);
    deployment.and_then(|deployment| deployment.rollout).unwrap_or_default()
}

/// Checks that the node can wait for the successor.
fn check_time_is_left(pod: &Pod, context: &mut DrainContext) -> Result<(), String> {
    let Inputs { cluster, config, .. } = *context.inputs;
    if is_left_without_room(pod, context) {
        return Err("a schedule has lowered the maximum, and the new pod has no room".to_owned());
    }
    // A closed budget would refuse the eviction, and only the successor can open it.
    let is_held = !context.is_forced() && budgets_covering(cluster, &pod.class).any(|budget| budget.allowed == 0);
    if context.is_interrupted() && !is_held && context.is_due_or_wake_at(last_moment(pod, context.node, config)) {
        return Err("the cloud is about to take the node".to_owned());
    }
    Ok(())
}

/// Whether a schedule has lowered the maximum so far that the successor has no node, and so is meant not to run.
fn is_left_without_room(pod: &Pod, context: &DrainContext) -> bool {
    let mut unschedulable = context.successors.iter().filter(|successor| successor.is_unschedulable());
    context.due.is_some_and(|due| due.reason == DisruptionReason::ScheduledMaximum)
        && unschedulable.any(|successor| has_same_owner(&successor.class, &pod.class))
}
