//! Which pods a drain may evict, and how many drains may run at once.

use jiff::SignedDuration;

use super::schedule::Window;
use crate::model::DisruptionReason;

/// Which pods may be evicted, and how.
#[derive(Debug, Clone, PartialEq)]
pub struct DrainSettings {
    /// Whether a `kube-system` pod without a disruption budget keeps its node.
    pub skip_nodes_with_system_pods: bool,
    /// The age at which such a pod stops doing so; `None` is never.
    pub system_pod_timeout: Option<SignedDuration>,
    /// Whether a pod with local storage keeps its node.
    pub skip_nodes_with_local_storage: bool,
    /// Whether a pod of a controller that we do not know, or cannot find, keeps its node.
    pub skip_nodes_with_custom_controller_pods: bool,
    /// A pod of a ReplicaSet or ReplicationController with fewer replicas keeps its node.
    pub min_replica_count: u32,
    /// Whether DaemonSet pods are evicted from nodes that had other pods.
    pub evict_daemon_sets_from_occupied_nodes: bool,
    /// Whether DaemonSet pods are evicted from empty nodes.
    pub evict_daemon_sets_from_empty_nodes: bool,
    /// A cap on each pod's grace period; `None` gives each its own.
    pub max_grace_period: Option<SignedDuration>,
    /// How long evictions may be refused, with no progress, before the drain is undone.
    pub max_eviction_time: SignedDuration,
    /// How long `delay-deletion` annotations can hold a drained node.
    pub max_deletion_delay: SignedDuration,
}

impl Default for DrainSettings {
    fn default() -> Self {
        Self {
            skip_nodes_with_system_pods: true,
            system_pod_timeout: Some(SignedDuration::from_mins(60)),
            skip_nodes_with_local_storage: true,
            skip_nodes_with_custom_controller_pods: true,
            min_replica_count: 0,
            evict_daemon_sets_from_occupied_nodes: true,
            evict_daemon_sets_from_empty_nodes: false,
            max_grace_period: None,
            max_eviction_time: SignedDuration::from_mins(2),
            max_deletion_delay: SignedDuration::from_mins(2),
        }
    }
}

/// A limit on how many drains run at once.
#[derive(Debug, Clone, PartialEq)]
pub struct DrainBudget {
    /// How many nodes may be drained at once.
    pub nodes: NodeCount,
    /// When it applies; `None` is always.
    pub window: Option<Window>,
    /// The drains that it limits. With none listed, it limits all but those of empty nodes and of interruptions.
    pub reasons: Vec<DisruptionReason>,
}

impl DrainBudget {
    /// A budget for all reasons at all times.
    pub fn of(nodes: NodeCount) -> Self {
        Self { nodes, window: None, reasons: Vec::new() }
    }
}

/// A number of nodes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NodeCount {
    /// This many.
    Exactly(u32),
    /// This share of the managed nodes, rounded up.
    Percent(u32),
}
