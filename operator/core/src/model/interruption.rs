//! A cloud's notice that it will take a node, or may.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Name;

/// A notice about one node.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Interruption {
    /// What is going to happen.
    pub kind: InterruptionKind,
    /// When the machine stops. Advice has no such time.
    pub deadline: Option<Timestamp>,
}

impl Interruption {
    /// The one that leaves the least time. Without a deadline, a warning leaves none, and advice leaves any amount.
    pub fn most_pressing(interruptions: impl IntoIterator<Item = Self>) -> Option<Self> {
        interruptions.into_iter().min_by_key(|interruption| match interruption.deadline {
            Some(deadline) => deadline,
            None if interruption.kind.is_advice() => Timestamp::MAX,
            None => Timestamp::MIN,
        })
    }
}

/// What a message in an interruption queue says of one machine. It is kept on the Node, as JSON.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct InterruptionNotice {
    /// What is going to happen.
    pub kind: InterruptionKind,
    /// When the cloud sent it.
    pub sent: Timestamp,
    /// When the machine stops, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Timestamp>,
    /// The lifecycle hook that holds the termination back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hook: Option<Name>,
    /// The cloud's id of an event that later messages can move or close.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub event: Option<Name>,
    /// Whether that event has been completed or cancelled.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub closed: bool,
}

impl InterruptionNotice {
    /// A notice that says no more than this.
    pub fn new(kind: InterruptionKind, sent: Timestamp) -> Self {
        Self { kind, sent, deadline: None, hook: None, event: None, closed: false }
    }
}

/// What a cloud gives notice of. The names are stored on nodes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum InterruptionKind {
    /// It takes a spot machine back.
    SpotInterruption,
    /// It is likely to take a spot machine back soon.
    RebalanceRecommendation,
    /// It stops or restarts the machine for maintenance.
    ScheduledMaintenance,
    /// The machine is being stopped or terminated for another reason.
    Termination,
}

impl InterruptionKind {
    /// Its name in metrics.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::SpotInterruption => "SpotInterruption",
            Self::RebalanceRecommendation => "RebalanceRecommendation",
            Self::ScheduledMaintenance => "ScheduledMaintenance",
            Self::Termination => "Termination",
        }
    }

    /// Whether the machine may run on for long, unless the notice has a deadline.
    pub(crate) fn is_advice(self) -> bool {
        matches!(self, Self::RebalanceRecommendation | Self::ScheduledMaintenance)
    }

    /// Whether it shows that the cloud is short of the group's kind of machine.
    pub fn is_for_capacity(self) -> bool {
        matches!(self, Self::SpotInterruption | Self::RebalanceRecommendation)
    }
}
