//! The pods that are stopping, and which of them will be gone sooner than a new node could come.

use jiff::{SignedDuration, Timestamp};
use rustc_hash::FxHashSet;

use super::backlog::candidates;
use crate::{
    eviction::is_overdue,
    model::{Class, Key, Placement, Pod, Role},
    node_group::{Group, MemberState},
    plan::Inputs,
    scheduler::{NodeIx, Simulation},
};

/// What a boot is taken to last, unless one was seen to be quicker.
const BOOT: SignedDuration = SignedDuration::from_mins(1);
/// No real node boots faster, so a quicker increase was served by one that was on its way already.
const QUICKEST_BOOT: SignedDuration = SignedDuration::from_secs(15);
/// How far our clock may be behind the API server's.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(15);
/// How long after the grace period the kubelet may take to kill a pod and report that.
const KILLING: SignedDuration = SignedDuration::from_secs(5);

/// The workload pods that are stopping on ready nodes. A DaemonSet takes the room of its own pods again.
pub(super) struct Stopping<'a> {
    pods: Vec<StoppingPod<'a>>,
    /// How long each group was last seen to take for a boot, by place in the fleet.
    boots: Vec<Option<SignedDuration>>,
}

struct StoppingPod<'a> {
    pod: &'a Pod,
    node: NodeIx,
    gone: Gone,
}

/// When a stopping pod can be expected to have gone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Gone {
    /// Within the time of a boot.
    Soon,
    /// Later than that.
    Eventually,
    /// It is stuck.
    Never,
}

impl<'a> Stopping<'a> {
    pub(super) fn new(inputs: &Inputs<'a>, simulation: &Simulation) -> Self {
        let mut stopping = inputs.cluster.stopping().filter(|pod| pod.class.role == Role::Workload).peekable();
        let (mut pods, mut boots) = (Vec::new(), Vec::new());
        if stopping.peek().is_some() {
            boots.extend(inputs.node_groups.groups.iter().map(|group| last_boot(group, inputs)));
        }
        for pod in stopping {
            if let (Placement::Bound(name), Some(deadline)) = (&pod.placement, pod.deleting)
                && let Some(node) = simulation.find(name).filter(|node| simulation.node(*node).ready)
            {
                // Whatever could use this room could use another node of the same group.
                let group =
                    inputs.node_groups.member(name).and_then(|(group, _)| inputs.node_groups.position(&group.id));
                let boot = group.and_then(|at| boots[at]).unwrap_or(BOOT);
                let gone = if is_about_to_go(pod, deadline, boot, inputs.now) {
                    Gone::Soon
                } else if is_overdue(deadline, simulation.node(node), inputs.now) {
                    Gone::Never
                } else {
                    Gone::Eventually
                };
                pods.push(StoppingPod { pod, node, gone });
            }
        }
        Self { pods, boots }
    }

    /// The longest that a pending pod waits for stopping pods: the quickest boot of a group that it could use.
    pub(super) fn boot_for(&self, class: &Class, inputs: &Inputs, simulation: &mut Simulation) -> SignedDuration {
        let mut quickest = BOOT;
        for (group, boot) in inputs.node_groups.groups.iter().zip(&self.boots) {
            if let (Some(boot), Some(template)) = (*boot, &group.template)
                && boot < quickest
                && simulation.check_template(class, &template.node).is_ok()
            {
                quickest = boot;
            }
        }
        quickest
    }

    /// Whether any pod will be gone by then.
    pub(super) fn any(&self, by: Gone) -> bool {
        self.pods.iter().any(|one| one.gone <= by)
    }

    /// Does some planning as if the pods that will be gone by then had gone. They are put back afterwards, since no
    /// drain may count on their room.
    pub(super) fn without<R>(
        &self,
        by: Gone,
        simulation: &mut Simulation,
        plan: impl FnOnce(&mut Simulation) -> R,
    ) -> R {
        let gone = || self.pods.iter().filter(|one| one.gone <= by);
        gone().for_each(|one| simulation.evict(one.pod, one.node));
        let result = plan(simulation);
        gone().for_each(|one| simulation.restore(one.pod, one.node));
        result
    }

    /// Takes the pods that have preempted others off their nominated nodes, if those others are slow to go. Returns
    /// them, since they need a place like any pending pod.
    pub(super) fn release_preemptors(&self, inputs: &Inputs<'a>, simulation: &mut Simulation) -> FxHashSet<&'a Key> {
        let (slow, mut released): (Vec<_>, _) =
            (self.pods.iter().filter(|one| one.gone > Gone::Soon).collect(), FxHashSet::default());
        if slow.is_empty() {
            return released;
        }
        for pod in candidates(inputs) {
            if let Placement::Nominated(name) = &pod.placement
                && let Some(node) = simulation.find(name)
                && slow.iter().any(|one| one.node == node && one.pod.class.priority < pod.class.priority)
            {
                simulation.unplace(&pod.class, node);
                released.insert(&pod.key);
            }
        }
        released
    }
}

/// A grace period says only how long a pod may take, so the pod gets all of it, or as long as a boot if that is less.
fn is_about_to_go(pod: &Pod, deadline: Timestamp, boot: SignedDuration, now: Timestamp) -> bool {
    let grace = pod.class.eviction.grace_period;
    let stopping_for = grace.saturating_sub(deadline.duration_since(now));
    // It is negative if our clock is behind, or far more so if the pod was deleted with a longer period than its own.
    -CLOCK_SKEW < stopping_for && stopping_for < grace.saturating_add(KILLING).min(boot)
}

/// How long a group's last increase took, from the request until the last node was ready.
fn last_boot(group: &Group, inputs: &Inputs) -> Option<SignedDuration> {
    let asked = group.last_increase.filter(|_| group.upcoming + group.count(MemberState::Starting) == 0)?;
    let nodes = group.members.iter().filter_map(|member| inputs.cluster.node(member.node.as_ref()?));
    let ready = nodes.filter(|node| node.ready && node.created > asked).map(|node| node.ready_changed).max()?;
    Some(ready.duration_since(asked).clamp(QUICKEST_BOOT, BOOT))
}
