//! The half of a plan that removes nodes.

use super::{Increase, UnremovableReason};
use crate::{
    cloud::GroupId,
    model::{Key, Name},
};

/// What to remove, and why every other managed node stays.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ScaleDownPlan {
    /// Nodes to remove now.
    pub removals: Vec<Removal>,
    /// Nodes that can go as soon as a timer or a drain budget allows. Each is in `kept` too, with what it waits for.
    pub unneeded: Vec<Removal>,
    /// Nodes that are being drained already.
    pub draining: Vec<Name>,
    /// Cheaper nodes to buy in place of dearer ones.
    pub replacements: Vec<Increase>,
    /// Every other managed node, by name.
    pub kept: Vec<(Name, UnremovableReason)>,
}

/// A node to remove.
#[derive(Debug, Clone, PartialEq)]
pub struct Removal {
    /// Which node.
    pub node: Name,
    /// Its group.
    pub group: GroupId,
    /// Why it can go.
    pub reason: DisruptionReason,
    /// The pods that must move.
    pub pods: Vec<Key>,
}

/// Why a node can go. The terms of each reason are in the planner's `disruption/reasons`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DisruptionReason {
    /// No pod on it needs another place.
    Empty,
    /// Its pods fit elsewhere.
    Underutilized,
    /// It has not been ready for long.
    Unready,
    /// It never became usable.
    NeverUsable,
    /// A cheaper node takes its pods.
    Replaced,
}

impl DisruptionReason {
    /// Every reason.
    pub const ALL: [Self; 5] = [Self::Empty, Self::Underutilized, Self::Unready, Self::NeverUsable, Self::Replaced];

    /// The reason that [`Self::as_str`] gives this word for.
    pub(crate) fn parse(word: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|reason| reason.as_str() == word)
    }

    /// Whether the node goes for being broken, and not to save its cost.
    pub fn is_for_broken_node(self) -> bool {
        matches!(self, Self::Unready | Self::NeverUsable)
    }

    /// Its name in events, metrics and the annotation on the node. Users rely on these.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Empty => "Empty",
            Self::Underutilized => "Underutilized",
            Self::Unready => "Unready",
            Self::NeverUsable => "NeverUsable",
            Self::Replaced => "Replaced",
        }
    }
}
