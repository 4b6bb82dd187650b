//! One node on its way from being chosen to being handed over for termination.
//!
//! ```text
//! Tainting ─► Settling ─► Listing ─► Review ─► Approved ─► Evicting ─► AwaitingSuccessors ─► Detaching
//!                                      ▲                                                        │
//!                              a new pod is there                                               ▼
//!                                      │                                                 EvictingDaemons
//!                 handed over ◄─── Confirming ◄─── Delayed ◄────────────────────────────────────┘
//! ```
//!
//! `stages` has what each stage does, and `guards` has what can stop the drain at any stage.

mod guards;
mod stages;

use jiff::{SignedDuration, Timestamp};

use super::{context::DrainContext, evictions::Evictions, pod_list::PodList};
use crate::{
    actuator::calls::ClusterError,
    eviction::DrainAction,
    model::{DisruptionReason, Node, Pod, Uid},
    node_group::MemberState,
    plan::{
        Inputs, Removal, UnremovableReason,
        drains::{DrainInProgress, Review, Undo},
        marks::{Marks, taint_value},
    },
};

/// How long a drain may wait for the API server, for a plan, or for a halt to end.
const STAGE_TIMEOUT: SignedDuration = SignedDuration::from_mins(1);

/// Where a drain has got to at the end of a step.
pub(super) enum Progress {
    Waiting,
    AwaitsReview,
    Drained,
}

#[derive(Debug)]
enum Stage {
    /// The hard taint is being written.
    Tainting,
    /// The scheduler gets time to see the taint.
    Settling,
    /// The API server is asked which pods are really on the node.
    Listing,
    /// The next plan decides whether these pods may be evicted.
    Review(Vec<Pod>),
    Approved,
    Evicting(Evictions),
    /// The pods have gone, and their successors need a node.
    AwaitingSuccessors,
    /// The pods' volumes are detaching.
    Detaching,
    /// DaemonSet pods go last, because the CSI node plug-in that unmounts the volumes is one of them.
    EvictingDaemons(Evictions),
    /// Another controller may have asked, with an annotation, for the deletion to wait.
    Delayed,
    /// The last check, which is repeated until the instance is terminated.
    Confirming {
        /// When we asked for the last list that showed the node empty, for as long as that list can be trusted.
        empty_at: Option<Timestamp>,
    },
}

/// The drain of one node.
#[derive(Debug)]
pub(super) struct Drain {
    pub node_uid: Uid,
    pub removal: Removal,
    pub pod_list: PodList,
    /// Whether the node has workload pods to evict, and so counts against the drain budgets.
    evicts_workloads: bool,
    started: Timestamp,
    stage: Stage,
    /// When the stage began, or last had a good reason to take long.
    stage_since: Timestamp,
    /// Since when a halt or a missing mark has paused the drain.
    paused_since: Option<Timestamp>,
    /// Until the taint is sent, the node is as the drain found it.
    has_sent_taint: bool,
    is_announced: bool,
    has_left_balancers: bool,
    /// Whether the drain has come as far as the last check. A review can send it back, but this stays set.
    has_reached_last_check: bool,
    /// Whether the node has ever been offered for termination.
    is_handed_over: bool,
    reviews: u32,
    /// The pods that passed the last review.
    approved_pods: Vec<Pod>,
    /// When the wait for the volumes ends, once it has begun.
    detach_deadline: Option<Timestamp>,
    /// Why a plan has called the drain off. The next step undoes it.
    called_off: Option<UnremovableReason>,
}

impl Drain {
    pub(super) fn new(removal: Removal, node: &Node, inputs: &Inputs) -> Self {
        let pods = &inputs.cluster.node_pods(&node.name).pods;
        Self {
            node_uid: node.uid.clone(),
            removal,
            pod_list: PodList::new(inputs.now),
            evicts_workloads: pods.iter().any(|pod| DrainAction::of(pod, inputs.config).is_eviction()),
            started: inputs.now,
            stage: Stage::Tainting,
            stage_since: inputs.now,
            paused_since: None,
            has_sent_taint: false,
            is_announced: false,
            has_left_balancers: false,
            has_reached_last_check: false,
            is_handed_over: false,
            reviews: 0,
            approved_pods: Vec::new(),
            detach_deadline: None,
            called_off: None,
        }
    }

    /// A drain that an earlier process began. It takes every step again, as none does harm the second time.
    pub(super) fn resume(removal: Removal, node: &Node, started: Timestamp, marks: &Marks, inputs: &Inputs) -> Self {
        let drain = Self::new(removal, node, inputs);
        Self {
            // The pods may all have been evicted by now, so an empty node proves nothing.
            evicts_workloads: drain.evicts_workloads || drain.removal.reason != DisruptionReason::Empty,
            started,
            has_sent_taint: true,
            is_announced: true,
            has_left_balancers: marks.left_balancers,
            has_reached_last_check: marks.drained,
            ..drain
        }
    }

    /// Takes every step that can be taken now.
    pub(super) fn advance(&mut self, context: &mut DrainContext) -> Result<Progress, Undo> {
        if context.is_interrupted() {
            self.removal.reason = DisruptionReason::Interrupted;
        }
        self.check_still_wanted(context)?;
        loop {
            // A stage can change the marks that the node needs, so they are checked before each one.
            if self.must_pause(context)? {
                return Ok(Progress::Waiting);
            }
            let Some(next) = self.run_stage(context)? else { break };
            self.stage = next;
            self.stage_since = context.inputs.now;
        }
        match self.stage {
            Stage::Review(_) => Ok(Progress::AwaitsReview),
            Stage::Confirming { empty_at: Some(_) } => {
                self.is_handed_over = true;
                Ok(Progress::Drained)
            }
            _ => Ok(Progress::Waiting),
        }
    }

    /// Whether the drain goes on while its instance is in this state. A cloud that terminates an instance by itself may
    /// leave it running for a while, and that time is used to move the pods.
    pub(super) fn goes_on_in(&self, state: MemberState) -> bool {
        state != MemberState::Leaving || (self.removal.reason == DisruptionReason::Interrupted && !self.is_handed_over)
    }

    /// The marks that the node should have, with the planner's `annotations`.
    pub(super) fn marks(&self, annotations: Marks) -> Marks {
        Marks {
            unneeded: None,
            draining: Some(taint_value(self.started)),
            state: Some(self.removal.reason.as_str().into()),
            left_balancers: self.has_left_balancers,
            drained: self.has_reached_last_check,
            ..annotations
        }
    }

    pub(super) fn in_progress(&self) -> DrainInProgress<'_> {
        DrainInProgress {
            reason: self.removal.reason,
            evicts_workloads: self.evicts_workloads,
            review: self.review(),
            approved_pods: &self.approved_pods,
            is_called_off: self.called_off.is_some(),
        }
    }

    fn review(&self) -> Review<'_> {
        match &self.stage {
            Stage::Tainting | Stage::Settling | Stage::Listing => Review::NotYetDue,
            Stage::Review(pods) => Review::Due(pods),
            _ => Review::Passed,
        }
    }

    /// The pods that it is about to evict for a scheduled maximum.
    pub(super) fn pods_to_displace(&self) -> &[Pod] {
        let is_about_to = matches!(self.stage, Stage::Approved) && self.called_off.is_none();
        if is_about_to && self.removal.reason == DisruptionReason::ScheduledMaximum { &self.approved_pods } else { &[] }
    }

    pub(super) fn has_sent_taint(&self) -> bool {
        self.has_sent_taint
    }

    pub(super) fn is_handed_over(&self) -> bool {
        self.is_handed_over
    }

    /// Lets the drain evict the pods that were listed for its review.
    pub(super) fn approve(&mut self, now: Timestamp) {
        if let Stage::Review(pods) = &mut self.stage {
            self.approved_pods = std::mem::take(pods);
            self.stage = Stage::Approved;
            self.stage_since = now;
            self.detach_deadline = None;
        }
    }

    /// Has the next step undo the drain. The first reason stands.
    pub(super) fn call_off(&mut self, reason: UnremovableReason) {
        self.called_off.get_or_insert(reason);
    }

    pub(super) fn release_replied(&mut self, pod: &Uid, reply: Result<(), ClusterError>) {
        if let Stage::Evicting(evictions) = &mut self.stage {
            evictions.release_replied(pod, reply);
        }
    }

    pub(super) fn eviction_replied(&mut self, pod: &Uid, reply: Result<(), ClusterError>, now: Timestamp) {
        if let Stage::Evicting(evictions) | Stage::EvictingDaemons(evictions) = &mut self.stage {
            evictions.replied(pod, reply, now);
        }
    }
}
