//! The steps that one node takes from being chosen to being handed over for termination.
//!
//! ```text
//! Tainting ─► Settling ─► Listing ─► Review ─► Approved ─► Evicting ─► Landing ─► Detaching
//!                                      ▲                                             │
//!                              a new pod is there                                    ▼
//!                                      │                                      EvictingDaemons
//!                 handed over ◄─── Checking ◄─── Delayed ◄───────────────────────────┘
//! ```

mod guards;
mod landing;
mod volumes;

use jiff::{SignedDuration, Timestamp};

use self::landing::Successors;
pub(super) use self::volumes::attachments_by_node;
use super::{
    evictions::{Evictions, Traffic},
    marks::{BALANCERS_LABEL, Marker, Marks, stamp},
    rules::protection,
    successors::Successor,
};
use crate::{
    actuator::calls::{ClusterCall, ClusterError, ClusterReply, Effects},
    eviction::{DrainAction, bindings::Bindings, is_overdue},
    model::{Attachment, Name, Node, Pod, Role, Uid, after},
    node_group::{Group, Member},
    plan::{Inputs, Removal, RemovalCause, UnremovableReason, notice::Notice},
};

const DELAY_PREFIX: &str = "delay-deletion.cluster-autoscaler.kubernetes.io/";
/// Time for the scheduler to see the taint, and for the bindings that it had begun to land.
const SETTLE: SignedDuration = SignedDuration::from_secs(2);
/// The longest wait for the soft taints on other nodes. Without them a pod may have to move twice, but no worse.
const SOFT_TAINT_WAIT: SignedDuration = SignedDuration::from_secs(30);
/// How long a step may wait for the API server or for a plan, and how long a drain may be held up by a halt.
const PATIENCE: SignedDuration = SignedDuration::from_mins(1);
/// The pause between lists that fail or still show a pod.
const LIST_RETRY: SignedDuration = SignedDuration::from_secs(1);
/// An empty list is renewed at the first age, and no longer vouches for the node at the second.
const LIST_RENEWAL: SignedDuration = SignedDuration::from_secs(10);
const LIST_EXPIRY: SignedDuration = SignedDuration::from_secs(20);
/// How long a drained node may wait for its termination.
const HANDOVER_TIME: SignedDuration = SignedDuration::from_mins(15);
/// How often a node is reviewed. If pods still arrive after that, they tolerate the taint and always will.
const MAX_REVIEWS: u32 = 3;

/// What a plan says of a drain.
pub(super) type Verdict = Result<(), UnremovableReason>;

/// Why a node is put back in service.
#[derive(Debug)]
pub(super) enum Undo {
    /// The reason for the drain no longer holds.
    Outdated(String),
    /// Something went wrong, so the node is left alone for a while.
    Failed(String),
    /// Pods have been moved in vain, so the node is left alone for longer each time.
    NoRoom(String),
}

/// Where a drain has got to.
pub(super) enum Step {
    Waiting,
    NeedsPlan,
    Drained,
}

/// All that a drain sees and touches in one step.
pub(super) struct Context<'a> {
    pub inputs: &'a Inputs<'a>,
    pub node: &'a Node,
    pub group: &'a Group,
    pub member: &'a Member,
    pub halt: Option<&'a str>,
    pub bindings: &'a Bindings<'a>,
    /// The node's VolumeAttachments.
    pub attachments: &'a [&'a Attachment],
    /// Those of all drains and rollouts that have no node yet.
    pub successors: &'a [Successor<'a>],
    /// The mark of the node's replacement.
    pub replacement: Option<Name>,
    pub marker: &'a mut Marker,
    pub traffic: &'a mut Traffic,
    pub effects: &'a mut Effects,
}

impl Context<'_> {
    /// Whether this time has come. If not, asks for a step when it does.
    pub(super) fn reached(&mut self, time: Timestamp) -> bool {
        if self.inputs.now < time {
            self.effects.wake_by(time);
        }
        self.inputs.now >= time
    }
}

#[derive(Debug)]
enum Stage {
    Tainting,
    Settling,
    Listing,
    /// The next plan judges these pods.
    Review(Vec<Pod>),
    Approved,
    Evicting(Evictions),
    /// The pods have gone, and their successors need a node.
    Landing,
    Detaching,
    /// They go last, because the CSI node plug-in that unmounts the volumes is one of them.
    EvictingDaemons(Evictions),
    Delayed,
    /// With the time at which the last list that showed it empty was asked for.
    Checking(Option<Timestamp>),
}

/// The list of a node's pods from the API server.
#[derive(Debug)]
enum List {
    Due(Timestamp),
    Asked(Timestamp),
    Answered(Timestamp, Vec<Pod>),
}

/// One node on its way out.
#[derive(Debug)]
pub(super) struct Drain {
    pub uid: Uid,
    pub removal: Removal,
    /// Whether it has workload pods to evict, and so counts against the drain budgets.
    pub occupied: bool,
    started: Timestamp,
    /// Whether its taint has been sent. Until then the node is as the drain found it.
    marked: bool,
    announced: bool,
    left_balancers: bool,
    /// Whether it has come as far as the last check.
    drained: bool,
    stage: Stage,
    /// When the stage began, or last had a good reason to take long.
    since: Timestamp,
    /// Since when a halt or a missing mark has held it up.
    held_up: Option<Timestamp>,
    list: List,
    list_error: Option<String>,
    reviews: u32,
    /// The pods that passed the last review.
    approved: Vec<Pod>,
    /// When the wait for its volumes ends.
    detach_by: Option<Timestamp>,
    objection: Option<UnremovableReason>,
    handed_over: bool,
}

impl Drain {
    pub(super) fn new(removal: Removal, node: &Node, inputs: &Inputs) -> Self {
        let pods = &inputs.cluster.node_pods(&node.name).pods;
        Self {
            uid: node.uid.clone(),
            removal,
            occupied: pods.iter().any(|pod| DrainAction::of(pod, inputs.config).is_eviction()),
            started: inputs.now,
            marked: false,
            announced: false,
            left_balancers: false,
            drained: false,
            stage: Stage::Tainting,
            since: inputs.now,
            held_up: None,
            list: List::Due(inputs.now),
            list_error: None,
            reviews: 0,
            approved: Vec::new(),
            detach_by: None,
            objection: None,
            handed_over: false,
        }
    }

    /// A drain that an earlier process began. It takes every step again, as none does harm the second time.
    pub(super) fn resume(removal: Removal, node: &Node, started: Timestamp, marks: &Marks, inputs: &Inputs) -> Self {
        let drain = Self::new(removal, node, inputs);
        // Its pods may all have been evicted by now.
        let occupied = drain.occupied || drain.removal.cause != RemovalCause::Empty;
        let Marks { left_balancers, drained, .. } = *marks;
        Self { occupied, started, marked: true, announced: true, left_balancers, drained, ..drain }
    }

    pub(super) fn marks(&self, replacement: Option<Name>) -> Marks {
        let (draining, state) = (Some(stamp(self.started)), Some(self.removal.cause.as_str().into()));
        Marks {
            unneeded: None,
            draining,
            state,
            left_balancers: self.left_balancers,
            drained: self.drained,
            replacement,
        }
    }

    pub(super) fn has_marked(&self) -> bool {
        self.marked
    }

    pub(super) fn is_handed_over(&self) -> bool {
        self.handed_over
    }

    pub(super) fn is_past_review(&self) -> bool {
        !matches!(self.stage, Stage::Tainting | Stage::Settling | Stage::Listing | Stage::Review(_))
    }

    /// Whether this pod passed the last review.
    pub(super) fn is_approved(&self, pod: &Pod) -> bool {
        self.approved.iter().any(|known| known.uid == pod.uid)
    }

    /// Whether the next step undoes it.
    pub(super) fn is_called_off(&self) -> bool {
        self.objection.is_some()
    }

    pub(super) fn call_off(&mut self, why: UnremovableReason) {
        self.objection.get_or_insert(why);
    }

    /// The pods that wait for a plan's verdict.
    pub(super) fn listed(&self) -> Option<&[Pod]> {
        if let Stage::Review(pods) = &self.stage { Some(pods) } else { None }
    }

    pub(super) fn judged(&mut self, verdict: Verdict, now: Timestamp) {
        match (verdict, &mut self.stage) {
            (Err(kept), _) => self.call_off(kept),
            (Ok(()), Stage::Review(pods)) => {
                self.approved = std::mem::take(pods);
                (self.stage, self.since, self.detach_by) = (Stage::Approved, now, None);
            }
            (Ok(()), _) => {}
        }
    }

    pub(super) fn evicted(&mut self, pod: &Uid, reply: Result<(), ClusterError>, now: Timestamp) {
        if let Stage::Evicting(evictions) | Stage::EvictingDaemons(evictions) = &mut self.stage {
            evictions.replied(pod, reply, now);
        }
    }

    pub(super) fn took_list(&mut self, reply: Result<ClusterReply, ClusterError>, now: Timestamp) {
        let List::Asked(asked) = self.list else { return };
        (self.list, self.list_error) = match reply {
            Ok(ClusterReply::Pods(pods)) => (List::Answered(asked, pods), None),
            Ok(_) => (List::Due(after(now, LIST_RETRY)), None),
            Err(error) => (List::Due(after(now, LIST_RETRY)), Some(error.to_string())),
        };
    }

    /// Takes every step that can be taken now.
    pub(super) fn advance(&mut self, context: &mut Context) -> Result<Step, Undo> {
        self.still_holds(context)?;
        loop {
            if self.is_held_up(context)? {
                return Ok(Step::Waiting);
            }
            let Some(next) = self.next_stage(context)? else { break };
            (self.stage, self.since) = (next, context.inputs.now);
        }
        let drained = matches!(self.stage, Stage::Checking(Some(_)));
        self.handed_over |= drained;
        Ok(match self.stage {
            Stage::Review(_) => Step::NeedsPlan,
            _ if drained => Step::Drained,
            _ => Step::Waiting,
        })
    }

    fn next_stage(&mut self, context: &mut Context) -> Result<Option<Stage>, Undo> {
        let (Context { inputs, node, group, .. }, since) = (&*context, self.since);
        let (inputs, node, group) = (*inputs, *node, *group);
        Ok(match &mut self.stage {
            Stage::Tainting => {
                if !std::mem::replace(&mut self.announced, true) {
                    let (policy, removal) = (group.policy.name.clone(), self.removal.clone());
                    context.effects.notices.push(Notice::DrainStarted { policy, removal });
                }
                Some(Stage::Settling)
            }
            Stage::Settling => (context.reached(after(since, SETTLE))
                && (!self.occupied
                    || context.marker.has_caught_up()
                    || context.reached(after(since, SOFT_TAINT_WAIT))))
            .then_some(Stage::Listing),
            Stage::Listing => match self.fetch_list(context) {
                Some((_, pods)) => Some(self.review(pods)?),
                None => self.wait(PATIENCE, "its pods could not be listed", context)?,
            },
            Stage::Review(_) => self.wait(PATIENCE, "no plan confirmed the drain", context)?,
            Stage::Approved => {
                let moving =
                    self.approved.iter().filter(|pod| DrainAction::of(pod, inputs.config) == DrainAction::Move);
                if self.removal.pods.is_empty() {
                    self.removal.pods = moving.map(|pod| pod.key.clone()).collect();
                }
                self.left_balancers |= node.labels.value(BALANCERS_LABEL).is_none();
                Some(Stage::Evicting(Evictions::of_workloads(&self.approved, inputs)))
            }
            Stage::Evicting(evictions) => {
                let is_paused = landing::successors(self.removal.cause, context)? == Successors::Refused;
                evictions.advance(is_paused, context)?.then_some(Stage::Landing)
            }
            Stage::Landing => {
                (landing::successors(self.removal.cause, context)? == Successors::Landed).then_some(Stage::Detaching)
            }
            Stage::Detaching => self.detach(context),
            Stage::EvictingDaemons(evictions) => evictions.advance(false, context)?.then_some(Stage::Delayed),
            Stage::Delayed => {
                let is_delayed = node.annotations.iter().any(|(key, _)| key.starts_with(DELAY_PREFIX));
                self.list = List::Due(inputs.now);
                let is_over = !is_delayed || context.reached(after(since, inputs.config.drain.max_deletion_delay));
                self.drained |= is_over;
                is_over.then_some(Stage::Checking(None))
            }
            Stage::Checking(confirmed) => {
                let confirmed = *confirmed;
                self.check(confirmed, context)?
            }
        })
    }

    fn detach(&mut self, context: &mut Context) -> Option<Stage> {
        if !self.awaits_volumes(context) {
            return Some(Stage::EvictingDaemons(Evictions::of_daemons(&self.approved, self.occupied, context.inputs)));
        }
        // The volume of a pod that came after the review will not detach until that pod is evicted too.
        let is_new = |pod: &Pod| pod.is_running_workload() && !self.is_approved(pod);
        let residents = &context.inputs.cluster.node_pods(&context.node.name).pods;
        residents.iter().any(|pod| is_new(pod)).then_some(Stage::Listing)
    }

    /// The last check: both the API server and the watch must show that nothing is left to die with the node.
    fn check(&mut self, mut confirmed: Option<Timestamp>, context: &mut Context) -> Result<Option<Stage>, Undo> {
        let (node, now) = (context.node, context.inputs.now);
        let is_stopping =
            |pod: &Pod| pod.class.role != Role::Mirror && pod.deleting.is_some_and(|at| !is_overdue(at, node, now));
        if let Some((asked, pods)) = self.fetch_list(context) {
            if pods.iter().any(|pod| pod.is_running_workload() || protection(pod, now).is_some()) {
                return self.review(pods).map(Some);
            }
            confirmed = (!pods.iter().any(is_stopping)).then_some(asked);
            if confirmed.is_none() {
                self.since = now;
            }
            self.list = List::Due(after(now, if confirmed.is_some() { LIST_RENEWAL } else { LIST_RETRY }));
        }
        let residents = &context.inputs.cluster.node_pods(&node.name).pods;
        // The watch of attachments may have been behind when the drain first looked.
        let is_attached = self.awaits_volumes(context);
        if is_attached {
            self.since = now;
        }
        let is_clear = !is_attached && !residents.iter().any(|pod| pod.is_running_workload() || is_stopping(pod));
        confirmed = confirmed.filter(|asked| is_clear && !context.reached(after(*asked, LIST_EXPIRY)));
        if let List::Due(at) = &mut self.list {
            if confirmed.is_none() {
                *at = after(now, LIST_RETRY).min(*at);
            }
            context.effects.wake_by(*at);
        }
        self.stage = Stage::Checking(confirmed);
        if self.handed_over || confirmed.is_some() {
            self.wait(HANDOVER_TIME, "it was drained, but not terminated", context)
        } else {
            self.wait(PATIENCE, "it could not be confirmed empty", context)
        }
    }

    fn review(&mut self, mut pods: Vec<Pod>) -> Result<Stage, Undo> {
        self.reviews += 1;
        if self.reviews > MAX_REVIEWS {
            return Err(Undo::Failed("new pods keep arriving in spite of the taint".to_owned()));
        }
        pods.sort_by(|one, other| one.key.cmp(&other.key));
        Ok(Stage::Review(pods))
    }

    /// Asks for the list when it is due, and returns it once it has come, with the time of asking.
    fn fetch_list(&mut self, context: &mut Context) -> Option<(Timestamp, Vec<Pod>)> {
        let (node, now) = (&context.node.name, context.inputs.now);
        match std::mem::replace(&mut self.list, List::Due(now)) {
            List::Answered(asked, pods) => return Some((asked, pods)),
            // An earlier drain's call may still be in flight, and its answer is too old for this one.
            List::Due(at) if context.reached(at) && context.traffic.listing.insert(node.clone()) => {
                context.effects.cluster.push(ClusterCall::ListPods { node: node.clone() });
                self.list = List::Asked(now);
            }
            waiting => self.list = waiting,
        }
        None
    }

    /// Stays in this stage, for no longer than `limit`.
    fn wait(&self, limit: SignedDuration, what: &str, context: &mut Context) -> Result<Option<Stage>, Undo> {
        match &self.list_error {
            _ if !context.reached(after(self.since, limit)) => Ok(None),
            Some(error) => Err(Undo::Failed(format!("{what}: {error}"))),
            None => Err(Undo::Failed(what.to_owned())),
        }
    }
}
