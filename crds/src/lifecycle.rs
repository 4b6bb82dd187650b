//! `lifecycle`, which both resources have: when nodes that are still needed are replaced.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Duration, is_default, schema::rule};

/// When nodes that are still needed are replaced.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Lifecycle {
    /// What becomes of nodes whose launch template, image or model is not their group's. `Report` only counts them in
    /// status. `Replace` rolls them.
    #[schemars(extend("default" = "Report"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub out_of_date: Option<OutOfDate>,
    /// The age by which a node is due to be replaced, such as `720h`. Each node is due at some time in the last tenth
    /// of it. Without it, or with `0s`, nodes do not expire.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_age: Option<Duration>,
    /// The node conditions for which a node is replaced.
    #[schemars(length(max = 50))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repair: Option<Vec<RepairRule>>,
    /// Whether a drain has the successor of a Deployment's only pod ready before it evicts that pod. It needs the chart
    /// value `rbac.startNewPodFirst`.
    #[schemars(extend("default" = false))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_new_pod_first: Option<bool>,
    /// How long a node may be due before its drain overrides PodDisruptionBudgets and protected pods. Without it, or
    /// with `0s`, nothing ever does. It needs the chart value `rbac.forceAfter`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub force_after: Option<Duration>,
    /// The SQS queues that EventBridge sends interruptions to. Nothing else may read them.
    #[schemars(length(max = 20))]
    #[serde(default, skip_serializing_if = "is_default")]
    pub interruption_queues: Vec<InterruptionQueue>,
}

/// Overrides of the config's `lifecycle`. They have no defaults, so that what is left out is inherited.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicyLifecycle {
    /// What becomes of nodes whose launch template, image or model is not their group's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub out_of_date: Option<OutOfDate>,
    /// The age by which a node is due to be replaced. `0s` turns that off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_age: Option<Duration>,
    /// The node conditions for which a node is replaced, in place of the config's list. `[]` turns repair off.
    #[schemars(length(max = 50))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repair: Option<Vec<RepairRule>>,
    /// Whether a drain has the successor of a Deployment's only pod ready before it evicts that pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_new_pod_first: Option<bool>,
    /// How long a node may be due before its drain overrides PodDisruptionBudgets and protected pods. `0s` turns that
    /// off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub force_after: Option<Duration>,
}

/// What becomes of nodes that are out of date.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OutOfDate {
    /// They are counted in status.
    Report,
    /// They are replaced.
    Replace,
}

/// A node condition that calls for a repair.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = rule(
    "self.condition != 'Ready' || self.status != 'True'", "a node that is Ready needs no repair: use False or Unknown"
))]
pub struct RepairRule {
    /// The condition's type, such as `KernelDeadlock` or `Ready`.
    #[schemars(length(min = 1, max = 317))]
    pub condition: String,
    /// The status that is a fault.
    pub status: ConditionStatus,
    /// How long the fault is given to pass, from the condition's `lastTransitionTime`. Without it, ten minutes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<Duration>,
}

/// The status of a node condition.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ConditionStatus {
    /// The condition holds.
    True,
    /// It does not hold.
    False,
    /// Whatever reports it cannot tell, or has fallen silent.
    Unknown,
}

/// An SQS queue of the account that the autoscaler runs in.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct InterruptionQueue {
    /// The queue's region.
    #[schemars(length(max = 63))]
    #[schemars(transform = rule("self.matches('^[a-z0-9]+(-[a-z0-9]+)*$')", "must be a region such as us-east-1"))]
    pub region: String,
    /// The queue's name.
    #[schemars(length(max = 80))]
    #[schemars(transform = rule(
        "self.matches('^[A-Za-z0-9_-]+([.]fifo)?$')", "must be the name of a queue, not its URL or ARN"
    ))]
    pub name: String,
}
