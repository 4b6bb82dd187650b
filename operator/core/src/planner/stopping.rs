//! The pods that are stopping, and which of them will be gone sooner than a new node could boot.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use rustc_hash::FxHashSet;

use crate::{
    eviction::is_overdue,
    model::{Class, Key, Placement, Pod, Role},
    node_group::{Group, MemberState},
    plan::Inputs,
    scheduler::{NodeIx, Simulation},
};

/// How long a boot is taken to last, unless the group was seen to be quicker.
pub(super) const DEFAULT_BOOT: SignedDuration = SignedDuration::from_mins(1);
/// No real node boots faster than this. An increase that seems to was served by a node that was on its way already.
const MIN_BOOT: SignedDuration = SignedDuration::from_secs(15);
/// How far our clock may be behind the API server's.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(15);
/// How long after the grace period the kubelet may take to kill a pod and report that.
const KILL_TIME: SignedDuration = SignedDuration::from_secs(5);

/// The workload pods that are stopping on ready nodes. DaemonSet pods are left out, since their successors take their
/// room.
pub(super) struct StoppingPods<'a> {
    pods: Vec<StoppingPod<'a>>,
    /// How long each group's last boot took, if that is known. The list is empty if no pod is stopping.
    boot_times: Vec<Option<SignedDuration>>,
}

struct StoppingPod<'a> {
    pod: &'a Pod,
    node: NodeIx,
    gone: Gone,
}

/// When a stopping pod can be expected to be gone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Gone {
    /// Within the time of a boot.
    Soon,
    /// Later than that.
    Eventually,
    /// The pod is stuck.
    Never,
}

impl<'a> StoppingPods<'a> {
    pub(super) fn new(inputs: &Inputs<'a>, simulation: &Simulation) -> Self {
        let node_groups = inputs.node_groups;
        let mut stopping = inputs.cluster.stopping().filter(|pod| pod.class.role == Role::Workload).peekable();
        let (mut pods, mut boot_times) = (Vec::new(), Vec::new());
        if stopping.peek().is_some() {
            boot_times.extend(node_groups.groups.iter().map(|group| last_boot_time(group, inputs)));
        }
        for pod in stopping {
            let (Placement::Bound(name), Some(deadline)) = (&pod.placement, pod.deleting) else { continue };
            let Some(node) = simulation.find(name).filter(|node| simulation.node(*node).ready) else { continue };
            // Whatever could use this pod's room could also use a new node of the same group.
            let group = node_groups.member(name).and_then(|(group, _)| node_groups.position(&group.id));
            let boot_time = group.and_then(|group| boot_times[group]).unwrap_or(DEFAULT_BOOT);
            let gone = if is_about_to_go(pod, deadline, boot_time, inputs.now) {
                Gone::Soon
            } else if is_overdue(deadline, simulation.node(node), inputs.now) {
                Gone::Never
            } else {
                Gone::Eventually
            };
            pods.push(StoppingPod { pod, node, gone });
        }
        Self { pods, boot_times }
    }

    /// The quickest boot of any group that a pod could use. The pod waits no longer than that for stopping pods.
    pub(super) fn quickest_boot_for(
        &self,
        class: &Class,
        inputs: &Inputs,
        simulation: &mut Simulation,
    ) -> SignedDuration {
        let mut quickest = DEFAULT_BOOT;
        for (group, boot_time) in inputs.node_groups.groups.iter().zip(&self.boot_times) {
            if let (Some(boot_time), Some(template)) = (*boot_time, &group.template)
                && boot_time < quickest
                && simulation.check_template(class, &template.node).is_ok()
            {
                quickest = boot_time;
            }
        }
        quickest
    }

    /// Whether any pod will be gone by then.
    pub(super) fn any(&self, by: Gone) -> bool {
        self.gone_by(by).next().is_some()
    }

    /// The pods that will be gone by then, for each node that has any.
    pub(super) fn by_node(&self, by: Gone) -> BTreeMap<NodeIx, Vec<&'a Pod>> {
        let mut by_node = BTreeMap::<_, Vec<_>>::new();
        for stopping in self.gone_by(by) {
            by_node.entry(stopping.node).or_default().push(stopping.pod);
        }
        by_node
    }

    /// Does some planning without the pods that will be gone by then. They are put back afterwards, since no drain may
    /// count on their room.
    pub(super) fn without<R>(
        &self,
        by: Gone,
        simulation: &mut Simulation,
        plan: impl FnOnce(&mut Simulation) -> R,
    ) -> R {
        for stopping in self.gone_by(by) {
            simulation.evict(stopping.pod, stopping.node);
        }
        let result = plan(simulation);
        for stopping in self.gone_by(by) {
            simulation.restore(stopping.pod, stopping.node);
        }
        result
    }

    /// Takes the `pending` pods that have preempted others off their nominated nodes, if their victims are slow to go.
    /// Returns those pods, since they now need a node like any other pending pod.
    pub(super) fn release_preemptors(
        &self,
        pending: impl Iterator<Item = &'a Pod>,
        simulation: &mut Simulation,
    ) -> FxHashSet<&'a Key> {
        let slow: Vec<_> = self.pods.iter().filter(|stopping| stopping.gone > Gone::Soon).collect();
        let mut released = FxHashSet::default();
        if slow.is_empty() {
            return released;
        }
        for pod in pending {
            if let Placement::Nominated(name) = &pod.placement
                && let Some(node) = simulation.find(name)
                && slow.iter().any(|victim| victim.node == node && victim.pod.class.priority < pod.class.priority)
            {
                simulation.unplace(&pod.class, node);
                released.insert(&pod.key);
            }
        }
        released
    }

    fn gone_by(&self, by: Gone) -> impl Iterator<Item = &StoppingPod<'a>> {
        self.pods.iter().filter(move |stopping| stopping.gone <= by)
    }
}

/// A grace period says only how long a pod may take, and most pods are quicker. So a pod is expected to go at any
/// moment until its grace period is over, or until it has taken as long as a boot.
fn is_about_to_go(pod: &Pod, deadline: Timestamp, boot_time: SignedDuration, now: Timestamp) -> bool {
    let grace_period = pod.class.eviction.grace_period;
    // This is a little below zero if our clock is behind, and far below if the pod was deleted with a longer grace
    // period than its own.
    let stopping_for = grace_period.saturating_sub(deadline.duration_since(now));
    -CLOCK_SKEW < stopping_for && stopping_for < grace_period.saturating_add(KILL_TIME).min(boot_time)
}

/// How long a group's last increase took, from the request until the last node was ready.
fn last_boot_time(group: &Group, inputs: &Inputs) -> Option<SignedDuration> {
    let requested = group.last_increase?;
    if group.upcoming + group.count(MemberState::Starting) > 0 {
        return None;
    }
    let nodes = group.members.iter().filter_map(|member| inputs.cluster.node(member.node.as_ref()?));
    let last_ready =
        nodes.filter(|node| node.ready && node.created > requested).map(|node| node.ready_changed).max()?;
    Some(last_ready.duration_since(requested).clamp(MIN_BOOT, DEFAULT_BOOT))
}
