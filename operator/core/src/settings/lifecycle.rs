//! When nodes that are still needed are replaced. The config sets this, and a policy can override it.

use std::fmt;

use jiff::SignedDuration;

use crate::{
    cloud::Scope,
    model::{ConditionStatus, Name, NodeCondition},
};

/// When nodes are replaced, and how far their drains may go. Everything is off by default.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct LifecycleSettings {
    /// Whether nodes that are out of date are replaced, and not only counted.
    pub replace_out_of_date: bool,
    /// The age by which a node is due to be replaced.
    pub max_age: Option<SignedDuration>,
    /// The conditions for which a node is replaced.
    pub repair: Vec<RepairRule>,
    /// Whether the successor of a Deployment's only pod must be ready before that pod is evicted.
    pub start_new_pod_first: bool,
    /// How long a node may be due before its pods and their PodDisruptionBudgets no longer hold it.
    pub force_after: Option<SignedDuration>,
}

/// A node condition that calls for a repair.
#[derive(Debug, Clone, PartialEq)]
pub struct RepairRule {
    /// The condition's type.
    pub condition: Name,
    /// The status that is a fault.
    pub status: ConditionStatus,
    /// How long the fault is given to pass.
    pub after: SignedDuration,
}

impl RepairRule {
    /// Whether the condition shows this fault, for however long.
    pub fn matches(&self, condition: &NodeCondition) -> bool {
        condition.name == self.condition && condition.status == self.status
    }
}

/// A queue in which a cloud gives notice of interruptions.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct InterruptionQueue {
    /// Where it is.
    pub scope: Scope,
    /// Its name.
    pub name: Name,
}

impl fmt::Display for InterruptionQueue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.scope, self.name)
    }
}
