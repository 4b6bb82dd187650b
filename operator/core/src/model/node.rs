//! Nodes, their taints, and templates of nodes that do not exist yet.

use std::{fmt, str::FromStr};

use jiff::Timestamp;

use super::{Features, Key, Labels, Name, Resources, Uid};

/// Marks a node that is being drained. The value is the start in Unix seconds.
pub const DRAINING_TAINT: &str = "ToBeDeletedByClusterAutoscaler";
/// Marks a node that is not needed. The value is since when, in Unix seconds.
pub const UNNEEDED_TAINT: &str = "DeletionCandidateOfClusterAutoscaler";
/// The cloud controller sets the first on a node whose machine is off, and a person the second.
const SHUTDOWN_TAINTS: [&str; 2] = ["node.cloudprovider.kubernetes.io/shutdown", "node.kubernetes.io/out-of-service"];
/// Node annotations that keep it when they are `true`.
const PROTECTIONS: [&str; 2] = ["cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt"];

/// A registered node.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Node {
    /// Its name.
    pub name: Name,
    /// Its uid.
    pub uid: Uid,
    /// `spec.providerID` in lower case, or empty.
    pub provider_id: Name,
    /// Its host names and IP addresses from `status.addresses`, in lower case.
    pub addresses: Vec<Name>,
    /// When it registered.
    pub created: Timestamp,
    /// Its labels.
    pub labels: Labels,
    /// Only the annotations that the autoscaler reads or writes.
    pub annotations: Labels,
    /// Its taints.
    pub taints: Vec<Taint>,
    /// Whether it is cordoned.
    pub unschedulable: bool,
    /// What the machine has.
    pub capacity: Resources,
    /// What pods may have.
    pub allocatable: Resources,
    /// `status.declaredFeatures`.
    pub features: Features,
    /// Whether `Ready` is true while `DiskPressure` and `NetworkUnavailable` are not.
    pub ready: bool,
    /// When `ready` took its value.
    pub ready_changed: Timestamp,
}

impl Node {
    /// The first taint with this key.
    pub fn taint(&self, key: &str) -> Option<&Taint> {
        self.taints.iter().find(|taint| taint.key == key)
    }

    /// Whether it is not ready because its machine is known to be off.
    pub fn is_shut_down(&self) -> bool {
        !self.ready && SHUTDOWN_TAINTS.iter().any(|key| self.taint(key).is_some())
    }

    /// The annotation that forbids its removal, if it has one.
    pub fn protection(&self) -> Option<&'static str> {
        PROTECTIONS.into_iter().find(|key| self.annotations.value(key).is_some_and(|value| value == "true"))
    }
}

/// What a group's next node will look like, before any DaemonSet has placed a pod on it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct NodeTemplate {
    /// Its labels, without a hostname.
    pub labels: Labels,
    /// Its lasting taints.
    pub taints: Vec<Taint>,
    /// What the machine has.
    pub capacity: Resources,
    /// What pods may have.
    pub allocatable: Resources,
    /// What its static pods request.
    pub static_pods: Resources,
    /// What the pods of these DaemonSets requested on its last node. It counts while they have no pod to learn from.
    pub daemon_pods: Vec<(Key, Resources)>,
    /// The most volumes that each CSI driver can attach.
    pub attach_limits: Vec<(Name, u32)>,
    /// What its kubelet will declare.
    pub features: Features,
}

/// A taint.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Taint {
    /// Its key.
    pub key: Name,
    /// Its value, which may be empty.
    pub value: Name,
    /// What it does to pods that do not tolerate it.
    pub effect: Effect,
}

impl Taint {
    /// The taint `key=value:effect`.
    pub fn new(key: impl Into<Name>, value: impl Into<Name>, effect: Effect) -> Self {
        Self { key: key.into(), value: value.into(), effect }
    }

    /// Reads a taint whose key is given apart from its `VALUE:EFFECT`, as in a tag. The value may be left out.
    pub fn with_key(key: &str, value_and_effect: &str) -> Result<Self, TaintError> {
        let (value, effect) = value_and_effect.rsplit_once(':').unwrap_or(("", value_and_effect));
        Ok(Self::new(key, value, effect.parse()?))
    }
}

/// The text is no taint, or names no effect that we know.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("a taint is not KEY=VALUE:EFFECT")]
pub struct TaintError;

/// Reads `KEY=VALUE:EFFECT` or `KEY:EFFECT`, as `kubectl taint` does.
impl FromStr for Taint {
    type Err = TaintError;

    fn from_str(text: &str) -> Result<Self, TaintError> {
        let (pair, effect) = text.rsplit_once(':').ok_or(TaintError)?;
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        Ok(Self::new(key, value, effect.parse()?))
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{}", self.key, self.value, self.effect.as_str())
    }
}

/// The effect of a taint.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Effect {
    /// Keeps new pods off.
    NoSchedule,
    /// Only lowers the node's score.
    PreferNoSchedule,
    /// Keeps new pods off and evicts the others.
    NoExecute,
}

impl FromStr for Effect {
    type Err = TaintError;

    fn from_str(text: &str) -> Result<Self, TaintError> {
        let effects = [Self::NoSchedule, Self::PreferNoSchedule, Self::NoExecute];
        effects.into_iter().find(|effect| effect.as_str() == text).ok_or(TaintError)
    }
}

impl Effect {
    /// How Kubernetes spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NoSchedule => "NoSchedule",
            Self::PreferNoSchedule => "PreferNoSchedule",
            Self::NoExecute => "NoExecute",
        }
    }
}

/// A toleration. A part that is `None` matches anything.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Toleration {
    /// The taint's key.
    pub key: Option<Name>,
    /// The taint's value; `None` is the operator `Exists`.
    pub value: Option<Name>,
    /// The taint's effect.
    pub effect: Option<Effect>,
}

impl Toleration {
    /// Whether it tolerates this taint.
    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.key.as_ref().is_none_or(|key| *key == taint.key)
            && self.value.as_ref().is_none_or(|value| *value == taint.value)
            && self.effect.is_none_or(|effect| effect == taint.effect)
    }
}
