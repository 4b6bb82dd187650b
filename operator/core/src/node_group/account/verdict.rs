//! Judges one bought node by what is on it, and by what is still pending.

use std::cell::OnceCell;

use jiff::{SignedDuration, Timestamp};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    cluster::Cluster,
    model::{Class, DRAINING_TAINT, Effect, Name, Node, Placement, Pod, Role},
    node_group::{
        Blocked, Group, Member, MemberState,
        purchases::{Attribute, DemandKey, Fault, IncreaseCause, LaunchReason, Outcome, VainCause, needs_of},
    },
    scheduler::{FilterFailure, NodeIx, Simulation},
    settings::Config,
};

/// The least time that a node must last. The scheduler may take some seconds to notice it.
const SHORTEST_PROOF: SignedDuration = SignedDuration::from_mins(1);
/// How long reads must lack an instance that has no Node before it is given up. An old read may follow a new one.
pub(super) const MISSED_FOR: SignedDuration = SignedDuration::from_secs(30);
/// So many new pods on one node are ordinary work, and no agents that come with every node.
const CROWD: usize = 3;
/// How many kinds of pending pod are tried on one node.
const MAX_TRIED: usize = 8;

/// What has been seen of one bought instance. A restart forgets it, and so watches the node for longer.
#[derive(Debug, Clone, Default)]
pub(super) struct Progress {
    node: Option<Name>,
    /// When its Node was first seen.
    pub joined: Option<Timestamp>,
    usable_since: Option<Timestamp>,
    pub was_used: bool,
    /// Whether it was in use at the last look.
    pub in_use: bool,
    drained: bool,
    unlisted_since: Option<Timestamp>,
}

impl Progress {
    pub fn is_missed_for_good(&self, now: Timestamp) -> bool {
        self.unlisted_since.is_some_and(|since| now >= since + MISSED_FOR)
    }
}

/// How a bought node stands.
#[derive(Debug)]
pub(super) enum Verdict {
    /// It is too early to say.
    Open,
    /// The instance has gone before it had a Node. The cloud may put another in its place.
    Vanished,
    Ended(Outcome),
}

/// One instance that is to be judged.
pub(super) struct Case<'a> {
    pub group: &'a Group,
    /// `None` if the cloud no longer lists it.
    pub member: Option<&'a Member>,
    pub reason: &'a LaunchReason,
    pub bought: Timestamp,
    /// When the oldest purchase for such a demand was made that still has a node to come.
    pub others_starting_since: Option<Timestamp>,
}

/// One unschedulable pod of each class with its key, by what it needs.
type PendingPods<'a> = FxHashMap<Attribute, Vec<(DemandKey, &'a Pod)>>;

/// Looks at the cluster on behalf of all cases, and works out nothing until one needs it.
pub(super) struct Judge<'a> {
    cluster: &'a Cluster,
    config: &'a Config,
    now: Timestamp,
    needs: FxHashMap<&'a Class, Attribute>,
    pending: OnceCell<PendingPods<'a>>,
    simulation: Option<Simulation<'a>>,
}

impl<'a> Judge<'a> {
    pub fn new(cluster: &'a Cluster, config: &'a Config, now: Timestamp) -> Self {
        Self { cluster, config, now, needs: FxHashMap::default(), pending: OnceCell::new(), simulation: None }
    }

    pub fn judge(&mut self, case: &Case, progress: &mut Progress) -> Verdict {
        if let Some(name) = case.member.and_then(|member| member.node.as_ref()) {
            progress.node = Some(name.clone());
            progress.joined.get_or_insert(self.now);
        }
        let node = progress.node.as_ref().and_then(|name| self.cluster.node(name));
        progress.in_use = false;
        progress.unlisted_since = case.member.is_none().then(|| progress.unlisted_since.unwrap_or(self.now));
        match (case.member.map(|member| member.state), node) {
            (Some(MemberState::Stuck), _) if matches!(case.group.blocked, Some(Blocked::BackedOff(_))) => {
                Verdict::Ended(Outcome::NeverUsable)
            }
            (Some(MemberState::Starting), _) => Verdict::Open,
            (None | Some(MemberState::Leaving), _) if progress.node.is_none() => Verdict::Vanished,
            (Some(MemberState::Leaving | MemberState::Stuck), _) | (_, None) => self.gone(case, progress),
            (_, Some(node)) if !node.ready => vain(VainCause::Failed, format!("node {} is no longer ready", node.name)),
            (_, Some(node)) => self.ready(case, node, progress),
        }
    }

    /// Whether a ready node that was bought in vain has come into use after all.
    pub fn has_recovered(&mut self, reason: &LaunchReason, fault: &Fault, group: &Group, node: &'a Node) -> bool {
        // A node that was too small for headroom only seems to do once the template has been corrected.
        let stays_too_small = reason.cause == IncreaseCause::Headroom && fault.cause == VainCause::DoesNotFit;
        !stays_too_small && node.taint(DRAINING_TAINT).is_none() && self.is_in_use(reason, group, node)
    }

    /// Whether a ready node does what it was bought for.
    fn is_in_use(&mut self, reason: &LaunchReason, group: &Group, node: &'a Node) -> bool {
        if reason.cause != IncreaseCause::Pods {
            return closed(node, group).is_none() && self.headroom_fault(reason, group, node).is_none();
        }
        let wanted = reason.demand.needs();
        self.workload(node).any(|pod| {
            wanted.is_none_or(|wanted| *self.needs.entry(&pod.class).or_insert_with(|| needs_of(&pod.class)) == wanted)
        })
    }

    fn gone(&self, case: &Case, progress: &Progress) -> Verdict {
        let Some(node) = &progress.node else {
            return vain(VainCause::Lost, "an instance was lost before it became a node".to_owned());
        };
        if !progress.drained {
            return vain(VainCause::Lost, format!("node {node} was lost soon after it joined"));
        }
        match self.still_pending(case).first() {
            Some(pod) => vain(VainCause::Drained, format!("node {node} was drained, and pod {} is pending", pod.key)),
            // Headroom, for one, is in use from the start, and is not what scale-down takes away.
            None if progress.was_used && case.reason.cause == IncreaseCause::Pods => Verdict::Ended(Outcome::Served),
            None => Verdict::Ended(Outcome::Unneeded),
        }
    }

    fn ready(&mut self, case: &Case, node: &'a Node, progress: &mut Progress) -> Verdict {
        let usable_for = self.now.duration_since(*progress.usable_since.get_or_insert(self.now));
        progress.drained = node.taint(DRAINING_TAINT).is_some();
        if progress.drained {
            return Verdict::Open;
        }
        progress.in_use = self.is_in_use(case.reason, case.group, node);
        let fault = if progress.in_use { None } else { self.fault(case, node, progress) };
        if let Some(fault) = fault {
            return Verdict::Ended(Outcome::Vain(fault));
        }
        progress.was_used |= progress.in_use;
        // Whatever takes longer than a backoff to go wrong is at the backoff's pace already.
        if usable_for < case.group.policy.scale_up.backoff_initial.max(SHORTEST_PROOF) {
            return Verdict::Open;
        }
        if progress.was_used {
            return Verdict::Ended(Outcome::Served);
        }
        match self.still_pending(case).into_iter().find(|pod| pod.created <= node.created) {
            Some(pod) => vain(
                VainCause::NotScheduled,
                format!("the scheduler has not put pod {} on node {}", pod.key, node.name),
            ),
            None => Verdict::Ended(Outcome::Unneeded),
        }
    }

    /// What is wrong with a ready node that is not in use, if anything is. One that other pods have taken has served.
    fn fault(&mut self, case: &Case, node: &'a Node, progress: &mut Progress) -> Option<Fault> {
        let pending = self.still_pending(case);
        let is_empty = self.workload(node).next().is_none();
        let Some(&pod) = pending.first() else {
            progress.was_used |= !is_empty;
            let fault = closed(node, case.group).or_else(|| self.headroom_fault(case.reason, case.group, node));
            return fault.filter(|_| is_empty);
        };
        let misfit = self.misfit(&pending, node)?;
        let cause = match misfit {
            FilterFailure::Cordoned => VainCause::Cordoned,
            FilterFailure::Taint(_) => VainCause::Tainted,
            FilterFailure::NodeLabel { .. } | FilterFailure::NodeAffinity => VainCause::DoesNotFit,
            _ if self.is_taken_by_others(node, pod) => {
                progress.was_used = true;
                return None;
            }
            FilterFailure::Insufficient { .. } if is_empty => VainCause::DoesNotFit,
            // A spread, for one, opens this node once the other zones have theirs.
            _ if case.others_starting_since.is_some_and(|since| Some(since) < progress.joined) => return None,
            _ => VainCause::DoesNotFit,
        };
        Some(Fault { cause, message: format!("pod {} cannot use node {}: {misfit}", pod.key, node.name) })
    }

    /// Why the first of these pods cannot go on the node, unless any of them can.
    fn misfit(&mut self, pods: &[&Pod], node: &Node) -> Option<FilterFailure> {
        let cluster = self.cluster;
        let simulation = self.simulation.get_or_insert_with(|| Simulation::new(cluster));
        let index = simulation.find(&node.name)?;
        let mark = simulation.checkpoint();
        for stopping in cluster.node_pods(&node.name).pods.iter().filter(|pod| pod.deleting.is_some()) {
            simulation.evict(stopping, index);
        }
        let misfit = first_misfit(simulation, pods, index);
        simulation.undo(mark);
        misfit
    }

    /// Whether other pods have a fair claim to the room. One that appears on every new node has not, whatever made it.
    fn is_taken_by_others(&self, node: &'a Node, wanting: &Pod) -> bool {
        let nominated = self.cluster.pending().filter(|pod| pod.placement.nominated_node() == Some(&node.name));
        let others: Vec<&Pod> = self.workload(node).chain(nominated.filter(|pod| pod.is_running_workload())).collect();
        let was_waiting = others.iter().any(|pod| pod.created < node.created);
        let came_first = |pod: &&Pod| pod.created <= wanting.created && pod.class.priority <= wanting.class.priority;
        was_waiting || others.len() >= CROWD || (!others.is_empty() && others.iter().all(came_first))
    }

    /// Whether an empty node lacks the room for headroom that its template promised.
    fn headroom_fault(&mut self, reason: &LaunchReason, group: &Group, node: &'a Node) -> Option<Fault> {
        if reason.cause != IncreaseCause::Headroom || self.workload(node).next().is_some() {
            return None;
        }
        let (cluster, template) = (self.cluster, group.template.as_ref()?);
        let simulation = self.simulation.get_or_insert_with(|| Simulation::new(cluster));
        let promised = simulation.free_on_new(&template.node);
        let mut free = node.allocatable.clone();
        for pod in cluster.node_pods(&node.name).pods.iter().filter(|pod| pod.class.role != Role::Workload) {
            free -= &pod.class.requests;
        }
        let mut replicas = group.policy.headroom.iter().map(|entry| &entry.requests);
        let message = format!("node {} has less room than its template, and too little for the headroom", node.name);
        let is_short = replicas.any(|requests| requests.fits_in(&promised) && !requests.fits_in(&free));
        is_short.then_some(Fault { cause: VainCause::DoesNotFit, message })
    }

    /// The pods on a node that a node is ever bought for.
    fn workload(&self, node: &Node) -> impl Iterator<Item = &'a Pod> + use<'a> {
        let cutoff = self.config.expendable_below;
        let pods = self.cluster.node_pods(&node.name).pods.iter().map(|pod| &**pod);
        pods.filter(move |pod| pod.is_running_workload() && pod.class.priority >= cutoff)
    }

    /// A few of the pods that a node was bought for and that are still pending, or else of their successors.
    fn still_pending(&self, case: &Case) -> Vec<&'a Pod> {
        let demand = &case.reason.demand;
        let pending = self.pending.get_or_init(|| unschedulable(self.cluster, self.config));
        let alike = demand.needs().and_then(|needs| pending.get(&needs)).map_or(&[][..], Vec::as_slice);
        let own = alike.iter().filter(|(key, _)| demand.selects(key)).map(|(_, pod)| *pod);
        let own: Vec<&Pod> = own.take(MAX_TRIED).collect();
        if !own.is_empty() {
            return own;
        }
        // Creation times have whole seconds.
        let successors =
            alike.iter().map(|(_, pod)| *pod).filter(|pod| pod.created.as_second() >= case.bought.as_second());
        successors.take(MAX_TRIED).collect()
    }
}

fn vain(cause: VainCause, message: String) -> Verdict {
    Verdict::Ended(Outcome::Vain(Fault { cause, message }))
}

fn unschedulable<'a>(cluster: &'a Cluster, config: &Config) -> PendingPods<'a> {
    let mut by_needs = PendingPods::default();
    let mut classes = FxHashSet::default();
    for pod in cluster.pending().filter(|pod| pod.placement == Placement::Unschedulable) {
        if pod.is_running_workload() && pod.class.priority >= config.expendable_below && classes.insert(&pod.class) {
            by_needs.entry(needs_of(&pod.class)).or_default().push((DemandKey::of_pods(&pod.class), pod));
        }
    }
    by_needs
}

fn first_misfit(simulation: &mut Simulation, pods: &[&Pod], node: NodeIx) -> Option<FilterFailure> {
    let mut first = None;
    for pod in pods {
        // It is no fault of the node if the pod can run nowhere.
        if simulation.pre_filter_failure(&pod.class).is_none() {
            let misfit = simulation.check(&pod.class, node).err()?;
            first.get_or_insert(misfit);
        }
    }
    first
}

/// Whether a node is cordoned, or has a taint that its template has not.
fn closed(node: &Node, group: &Group) -> Option<Fault> {
    if node.unschedulable {
        return Some(Fault { cause: VainCause::Cordoned, message: format!("node {} is cordoned", node.name) });
    }
    let usual = group.template.as_ref().map_or(&[][..], |template| &template.node.taints);
    let taint = node.taints.iter().find(|taint| taint.effect != Effect::PreferNoSchedule && !usual.contains(taint))?;
    Some(Fault { cause: VainCause::Tainted, message: format!("node {} has the taint {taint}", node.name) })
}
