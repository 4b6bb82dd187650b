//! The half of a plan that removes nodes.

use jiff::Timestamp;

use super::{Increase, UnremovableReason};
use crate::{
    cloud::GroupId,
    model::{DisruptionReason, Key, Name},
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
    /// The nodes that must go even if they are needed, by name. Each is in `removals`, `draining` or `kept` too.
    pub due: Vec<DueNode>,
    /// Nodes to buy in place of those that are due, or are dearer.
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

/// A node that must go even if it is needed.
#[derive(Debug, Clone, PartialEq)]
pub struct DueNode {
    /// Which node.
    pub node: Name,
    /// Its group.
    pub group: GroupId,
    /// Why it must go.
    pub reason: DisruptionReason,
    /// The evidence, as a clause such as `it has the condition KernelDeadlock=True`.
    pub evidence: String,
    /// Since when it has been due.
    pub since: Timestamp,
    /// When `forceAfter` stops its pods from holding it, if that is set.
    pub forced_from: Option<Timestamp>,
}
