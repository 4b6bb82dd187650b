//! A cloud's notice that it will take a node, or may.

use jiff::Timestamp;

/// A notice about one node.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Interruption {
    /// What is going to happen.
    pub kind: InterruptionKind,
    /// When the machine stops. Advice has no such time.
    pub deadline: Option<Timestamp>,
}

/// What a cloud gives notice of.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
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
    /// Whether the machine may run on for long, unless the notice has a deadline.
    pub(crate) fn is_advice(self) -> bool {
        matches!(self, Self::RebalanceRecommendation | Self::ScheduledMaintenance)
    }

    /// Whether it shows that the cloud is short of the group's kind of machine.
    pub fn is_for_capacity(self) -> bool {
        matches!(self, Self::SpotInterruption | Self::RebalanceRecommendation)
    }
}
