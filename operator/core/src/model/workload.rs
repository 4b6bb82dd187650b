//! What creates pods, and what limits their disruption.

use super::{Class, Interned, Key, Name, Resources, Selector};

/// A Deployment, ReplicaSet, ReplicationController, StatefulSet or Job.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Controller {
    /// How many pods it wants at once.
    pub replicas: u32,
    /// How many its status says that it has made.
    pub created: u32,
    /// Whether it is creating none for now: paused, suspended, refused by a quota, or starting pods one by one.
    pub stalled: bool,
    /// For a Job that has not ended, how many more of its pods may fail.
    pub retries: Option<JobRetries>,
    /// What its next pod will request. A Deployment leaves that to its ReplicaSets.
    pub template: Option<Interned<TemplateRequests>>,
    /// For a Deployment, how it replaces its pods.
    pub rollout: Option<RolloutSettings>,
}

/// How a Deployment replaces its pods. The defaults are those of the API.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RolloutSettings {
    /// Whether a rollout of one replica would start the new pod before it stops the old one.
    pub surges: bool,
    /// `minReadySeconds`.
    pub min_ready_seconds: u32,
    /// `progressDeadlineSeconds`.
    pub progress_deadline_seconds: u32,
}

impl Default for RolloutSettings {
    fn default() -> Self {
        Self { surges: true, min_ready_seconds: 0, progress_deadline_seconds: 600 }
    }
}

/// What the pod template of a controller requests.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct TemplateRequests {
    /// The whole pod's requests, before admission.
    pub requests: Resources,
    /// The names of its containers. Any other that a pod has was added at admission.
    pub containers: Vec<Name>,
    /// For a StatefulSet, the revision that the template is.
    pub revision: Option<Name>,
}

/// How far a Job is from failing for good.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct JobRetries {
    /// What is left of `backoffLimit`. With none left, the next failure that counts fails the Job.
    pub left: u32,
    /// `backoffLimitPerIndex`.
    pub per_index: Option<u32>,
    /// What its `podFailurePolicy` makes of an evicted pod.
    pub on_eviction: OnEviction,
}

/// What a Job makes of an evicted pod, from the mildest to the worst.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum OnEviction {
    /// It replaces the pod, and uses no retry.
    Ignore,
    /// It uses a retry.
    #[default]
    Count,
    /// It fails, or the pod's index does, whatever retries are left.
    Fail,
}

/// A DaemonSet.
#[derive(Debug, Clone, PartialEq)]
pub struct DaemonSet {
    /// The pod that it puts on a node, with the defaults and tolerations that Kubernetes adds.
    pub pod: Class,
}

/// A PodDisruptionBudget.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct DisruptionBudget {
    /// Its namespace and name.
    pub key: Key,
    /// The pods that it covers; `None` covers none.
    pub selector: Option<Selector>,
    /// `status.disruptionsAllowed`, or zero while the status is behind the spec.
    pub allowed: u32,
    /// Whether pods that are not ready may be evicted now without using it: its policy is `AlwaysAllow`, or it needs
    /// healthy pods and has them all.
    pub evicts_unhealthy: bool,
    /// Whether it needs healthy pods and has them all, so that with one more it would allow a disruption.
    pub is_met: bool,
    /// Whether its spec is meant to allow no disruption at all: `maxUnavailable` is 0, or `minAvailable` is 100%.
    pub forbids_disruption: bool,
}
