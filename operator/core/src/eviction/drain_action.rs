//! What a drain does with one pod, and how long it waits for the pod to stop.

use jiff::{SignedDuration, Timestamp};

use crate::{
    model::{Node, Pod, Role, SafeToEvict, after},
    settings::Config,
};

/// How long a drain waits for a pod beyond its grace period. A working kubelet has killed the pod long before that.
const OVERDUE: SignedDuration = SignedDuration::from_mins(5);
/// The same wait on a node that is not ready, whose kubelet may never report again.
const OVERDUE_ON_UNREADY_NODE: SignedDuration = SignedDuration::from_secs(30);
/// How long before an interruption a pod should have stopped. It allows for clocks, and for a refused eviction or two.
const MARGIN: SignedDuration = SignedDuration::from_secs(15);

/// What a drain does with a pod.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum DrainAction {
    /// Evicts the pod, which needs room on another node.
    Move,
    /// Evicts the pod. Its priority is so low that no room is kept for it.
    EvictExpendable,
    /// Evicts the pod once its successor is ready. It has been released, so it is the successor that has the room.
    EvictReleased,
    /// Lets the pod run to its end first.
    AwaitCompletion,
    /// Waits for the pod, which is terminating already.
    AwaitTermination,
    /// Does not move the pod, because it belongs to the node: a DaemonSet pod or a mirror pod.
    Ignore,
}

impl DrainAction {
    pub(crate) fn of(pod: &Pod, config: &Config) -> Self {
        if pod.deleting.is_some() {
            Self::AwaitTermination
        } else if pod.class.role != Role::Workload {
            Self::Ignore
        } else if pod.class.eviction.safe_to_evict == Some(SafeToEvict::OnCompletion) {
            Self::AwaitCompletion
        } else if pod.is_released() {
            Self::EvictReleased
        } else if config.is_expendable(&pod.class) {
            Self::EvictExpendable
        } else {
            Self::Move
        }
    }

    pub(crate) fn is_eviction(self) -> bool {
        matches!(self, Self::Move | Self::EvictExpendable | Self::EvictReleased)
    }
}

/// When a drain stops waiting for a pod whose grace period ends at `deadline`.
pub(crate) fn overdue_at(deadline: Timestamp, node: &Node) -> Timestamp {
    after(deadline, if node.ready { OVERDUE } else { OVERDUE_ON_UNREADY_NODE })
}

/// Whether a pod whose grace period ends at `deadline` has been waited for long enough.
pub(crate) fn is_overdue(deadline: Timestamp, node: &Node, now: Timestamp) -> bool {
    now >= overdue_at(deadline, node)
}

/// When a pod must be evicted to have its grace period before the cloud takes its node. If the cloud has named no
/// time, that is at once.
pub(crate) fn last_moment(pod: &Pod, node: &Node, config: &Config) -> Timestamp {
    let Some(deadline) = node.interruption.as_ref().and_then(|notice| notice.deadline) else { return Timestamp::MIN };
    let longest = config.drain.max_grace_period.unwrap_or(SignedDuration::MAX);
    let needed = pod.class.eviction.grace_period.min(longest).saturating_add(MARGIN);
    deadline.checked_sub(needed).unwrap_or(Timestamp::MIN)
}
