//! How a group shrinks. The config sets this, and a policy or the group's tags can override it.

use jiff::SignedDuration;

use crate::cloud::TagOptions;

/// Which nodes may go.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Consolidation {
    /// Those with no pod to move.
    Empty,
    /// Also those at or below the threshold.
    Underutilized,
    /// Also those that a cheaper node can replace.
    Replace,
}

/// How a group shrinks.
#[derive(Debug, Clone, PartialEq)]
pub struct ScaleDownSettings {
    /// Whether it shrinks at all.
    pub enabled: bool,
    /// Which nodes may go.
    pub consolidation: Consolidation,
    /// A node is underused at or below this share of its CPU and memory.
    pub utilization_threshold: f64,
    /// A GPU node is underused at or below this share of its GPUs.
    pub gpu_utilization_threshold: f64,
    /// Whether DaemonSet pods are left out of the utilization.
    pub ignore_daemon_sets_utilization: bool,
    /// Whether mirror pods are left out of the utilization.
    pub ignore_mirror_pods_utilization: bool,
    /// How long a node must be unneeded before it is removed.
    pub unneeded_time: SignedDuration,
    /// Whether nodes that are not ready are removed.
    pub unready_enabled: bool,
    /// How long a node that is not ready must be unneeded.
    pub unready_time: SignedDuration,
    /// How long nothing is removed after our last increase of the group.
    pub delay_after_add: SignedDuration,
    /// How long a node is left alone after a failed drain or removal.
    pub delay_after_failure: SignedDuration,
    /// The least share of a node's price that replacing it must save.
    pub replace_min_saving: f64,
    /// How old a node must be before it is replaced.
    pub replace_min_node_age: SignedDuration,
}

impl Default for ScaleDownSettings {
    fn default() -> Self {
        Self {
            enabled: true,
            consolidation: Consolidation::Underutilized,
            utilization_threshold: 0.5,
            gpu_utilization_threshold: 0.5,
            ignore_daemon_sets_utilization: false,
            ignore_mirror_pods_utilization: false,
            unneeded_time: SignedDuration::from_mins(10),
            unready_enabled: true,
            unready_time: SignedDuration::from_mins(20),
            delay_after_add: SignedDuration::from_mins(10),
            delay_after_failure: SignedDuration::from_mins(3),
            replace_min_saving: 0.15,
            replace_min_node_age: SignedDuration::from_mins(30),
        }
    }
}

impl ScaleDownSettings {
    /// These settings with the given options on top.
    pub(super) fn with(self, options: &TagOptions) -> Self {
        Self {
            utilization_threshold: options.utilization_threshold.unwrap_or(self.utilization_threshold),
            gpu_utilization_threshold: options.gpu_utilization_threshold.unwrap_or(self.gpu_utilization_threshold),
            unneeded_time: options.unneeded_time.unwrap_or(self.unneeded_time),
            unready_time: options.unready_time.unwrap_or(self.unready_time),
            ignore_daemon_sets_utilization: options
                .ignore_daemon_sets_utilization
                .unwrap_or(self.ignore_daemon_sets_utilization),
            ..self
        }
    }
}
