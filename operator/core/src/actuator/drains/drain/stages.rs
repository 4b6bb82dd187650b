//! What each stage of a drain does. Each function returns the next stage, or `None` to stay in this one.

use jiff::{SignedDuration, Timestamp};

use super::{Drain, STAGE_TIMEOUT, Stage};
use crate::{
    actuator::drains::{
        context::DrainContext,
        evictions::Evictions,
        pod_list::{LIST_RETRY, ListedPods},
        successors::{SuccessorState, worst_successor},
        volumes::{DETACH_TIME, has_volume_to_detach},
    },
    eviction::{DrainAction, is_overdue, pods::protection},
    model::{DisruptionReason, Pod, Role, after},
    plan::{drains::Undo, marks::BALANCERS_LABEL, notice::Notice},
};

/// An annotation with this prefix asks for the node's deletion to wait.
const DELAY_PREFIX: &str = "delay-deletion.cluster-autoscaler.kubernetes.io/";
/// Time for the scheduler to see the taint, and to finish the bindings that it had begun.
const SETTLE_TIME: SignedDuration = SignedDuration::from_secs(2);
/// The longest wait for the soft taints on other nodes. Without them a pod may have to move twice, but no worse.
const SOFT_TAINT_WAIT: SignedDuration = SignedDuration::from_secs(30);
/// When a list that showed the node empty is asked for again.
const LIST_RENEWAL: SignedDuration = SignedDuration::from_secs(10);
/// When such a list is too old to terminate the node on.
const LIST_EXPIRY: SignedDuration = SignedDuration::from_secs(20);
/// How long a drained node may wait for its termination.
const TERMINATION_TIMEOUT: SignedDuration = SignedDuration::from_mins(15);
/// How often a node is reviewed. If pods still arrive after that, they tolerate the taint and always will.
const MAX_REVIEWS: u32 = 3;

impl Drain {
    pub(super) fn run_stage(&mut self, context: &mut DrainContext) -> Result<Option<Stage>, Undo> {
        match &mut self.stage {
            Stage::Tainting => Ok(Some(self.announce(context))),
            Stage::Settling => Ok(self.settle(context)),
            Stage::Listing => match self.pod_list.poll(context) {
                Some(listed) => self.ask_for_review(listed.pods),
                None => self.wait(STAGE_TIMEOUT, "its pods could not be listed", context),
            },
            Stage::Review(_) => self.wait(STAGE_TIMEOUT, "no plan confirmed the drain", context),
            Stage::Approved if self.removal.reason == DisruptionReason::ScheduledMaximum && awaits_record(context) => {
                self.wait(STAGE_TIMEOUT, "its pods could not be recorded in the policy's status", context)
            }
            Stage::Approved => Ok(Some(self.begin_evictions(context))),
            Stage::Evicting(evictions) => {
                // While one successor is unschedulable, evicting more pods could only make things worse.
                let is_paused = worst_successor(self.removal.reason, context)? == SuccessorState::Unschedulable;
                let all_gone = evictions.advance(is_paused, context)?;
                Ok(all_gone.then_some(Stage::AwaitingSuccessors))
            }
            Stage::AwaitingSuccessors => {
                let all_scheduled = worst_successor(self.removal.reason, context)? == SuccessorState::Scheduled;
                Ok(all_scheduled.then_some(Stage::Detaching))
            }
            Stage::Detaching => Ok(self.await_detach(context)),
            Stage::EvictingDaemons(evictions) => {
                let all_gone = evictions.advance(false, context)?;
                Ok(all_gone.then_some(Stage::Delayed))
            }
            Stage::Delayed => Ok(self.await_delay(context)),
            &mut Stage::Confirming { empty_at } => self.confirm_empty(empty_at, context),
        }
    }

    /// The guards have written the taint by the time that this runs, so the drain has begun.
    fn announce(&mut self, context: &mut DrainContext) -> Stage {
        if !self.is_announced {
            self.is_announced = true;
            let policy = context.group.policy.name.clone();
            context.effects.notices.push(Notice::DrainStarted { policy, removal: self.removal.clone() });
        }
        Stage::Settling
    }

    fn settle(&self, context: &mut DrainContext) -> Option<Stage> {
        if !context.is_due_or_wake_at(after(self.stage_since, SETTLE_TIME)) {
            return None;
        }
        let awaits_soft_taints =
            self.evicts_workloads && !context.is_interrupted() && !context.mark_writer.has_tried_soft_taints();
        if awaits_soft_taints && !context.is_due_or_wake_at(after(self.stage_since, SOFT_TAINT_WAIT)) {
            return None;
        }
        Some(Stage::Listing)
    }

    fn ask_for_review(&mut self, mut pods: Vec<Pod>) -> Result<Option<Stage>, Undo> {
        self.reviews += 1;
        if self.reviews > MAX_REVIEWS {
            return Err(Undo::Failed("new pods keep arriving in spite of the taint".to_owned()));
        }
        pods.sort_by(|left, right| left.key.cmp(&right.key));
        Ok(Some(Stage::Review(pods)))
    }

    fn begin_evictions(&mut self, context: &DrainContext) -> Stage {
        // A resumed drain learns only now which pods it moves.
        if self.removal.pods.is_empty() {
            for pod in &self.approved_pods {
                if DrainAction::of(pod, context.inputs.config) == DrainAction::Move {
                    self.removal.pods.push(pod.key.clone());
                }
            }
        }
        // If someone else has set the label, it is not ours to remove when the drain is undone.
        if context.node.labels.value(BALANCERS_LABEL).is_none() {
            self.has_left_balancers = true;
        }
        Stage::Evicting(Evictions::of_workloads(&self.approved_pods, context.inputs))
    }

    fn await_detach(&mut self, context: &mut DrainContext) -> Option<Stage> {
        if !self.awaits_volumes(context) {
            let evictions = Evictions::of_daemons(&self.approved_pods, self.evicts_workloads, context.inputs);
            return Some(Stage::EvictingDaemons(evictions));
        }
        // The volume of a pod that came after the review will not detach until that pod is evicted too.
        let drain = self.in_progress();
        let has_new_pod = context.watched_pods().any(|pod| pod.is_running_workload() && !drain.has_approved(pod));
        has_new_pod.then_some(Stage::Listing)
    }

    /// Whether a volume is still to detach, and there is time left for that. The first call starts the clock.
    fn awaits_volumes(&mut self, context: &mut DrainContext) -> bool {
        let deadline = *self.detach_deadline.get_or_insert(after(context.inputs.now, DETACH_TIME));
        has_volume_to_detach(&self.approved_pods, context) && !context.is_due_or_wake_at(deadline)
    }

    fn await_delay(&mut self, context: &mut DrainContext) -> Option<Stage> {
        self.pod_list.schedule(context.inputs.now);
        let is_delayed = context.node.annotations.iter().any(|(key, _)| key.starts_with(DELAY_PREFIX));
        let deadline = after(self.stage_since, context.inputs.config.drain.max_deletion_delay);
        if is_delayed && !context.is_due_or_wake_at(deadline) {
            return None;
        }
        self.has_reached_last_check = true;
        Some(Stage::Confirming { empty_at: None })
    }

    /// The last check: both the API server and the watch must show that nothing is left to die with the node.
    fn confirm_empty(
        &mut self,
        mut empty_at: Option<Timestamp>,
        context: &mut DrainContext,
    ) -> Result<Option<Stage>, Undo> {
        let (node, now) = (context.node, context.inputs.now);
        let is_terminating = |pod: &Pod| {
            pod.class.role != Role::Mirror && pod.deleting.is_some_and(|deadline| !is_overdue(deadline, node, now))
        };
        if let Some(ListedPods { asked_at, pods }) = self.pod_list.poll(context) {
            let is_protected = |pod: &Pod| protection(pod, now).is_some() && !context.is_forced();
            if pods.iter().any(|pod| pod.is_running_workload() || is_protected(pod)) {
                return self.ask_for_review(pods);
            }
            if pods.iter().any(is_terminating) {
                empty_at = None;
                self.stage_since = now;
            } else {
                empty_at = Some(asked_at);
            }
            self.pod_list.schedule(after(now, LIST_RENEWAL));
        }

        // The watch of attachments may have been behind when the drain first looked.
        if self.awaits_volumes(context) {
            empty_at = None;
            self.stage_since = now;
        }
        if context.watched_pods().any(|pod| pod.is_running_workload() || is_terminating(pod)) {
            empty_at = None;
        }
        if empty_at.is_some_and(|asked_at| context.is_due_or_wake_at(after(asked_at, LIST_EXPIRY))) {
            empty_at = None;
        }
        self.stage = Stage::Confirming { empty_at };

        if empty_at.is_none() {
            self.pod_list.schedule_by(after(now, LIST_RETRY));
        }
        if let Some(due) = self.pod_list.due() {
            context.effects.wake_by(due);
        }
        if self.is_handed_over || empty_at.is_some() {
            self.wait(TERMINATION_TIMEOUT, "it was drained, but not terminated", context)
        } else {
            self.wait(STAGE_TIMEOUT, "it could not be confirmed empty", context)
        }
    }

    /// Stays in this stage, and fails with this `message` once that has taken longer than `timeout`.
    fn wait(&self, timeout: SignedDuration, message: &str, context: &mut DrainContext) -> Result<Option<Stage>, Undo> {
        if !context.is_due_or_wake_at(after(self.stage_since, timeout)) {
            return Ok(None);
        }
        match &self.pod_list.error {
            Some(error) => Err(Undo::Failed(format!("{message}: {error}"))),
            None => Err(Undo::Failed(message.to_owned())),
        }
    }
}

/// Whether the record of the pods that are displaced from the node's group has yet to be saved.
fn awaits_record(context: &DrainContext) -> bool {
    context.inputs.node_groups.displaced.iter().any(|record| record.group == context.group.id && !record.is_saved)
}
