//! The half of a plan that removes nodes.

use std::fmt;

use jiff::Timestamp;

use super::Increase;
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
    pub kept: Vec<(Name, Kept)>,
}

/// A node to remove.
#[derive(Debug, Clone, PartialEq)]
pub struct Removal {
    /// Which node.
    pub node: Name,
    /// Its group.
    pub group: GroupId,
    /// Why it can go.
    pub cause: RemovalCause,
    /// The pods that must move.
    pub pods: Vec<Key>,
}

/// Why a node can go.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RemovalCause {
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

/// Why a node stays.
#[derive(Debug, Clone, PartialEq)]
pub enum Kept {
    /// Its group is at this minimum.
    AtMinimum(u32),
    /// It has not been unneeded for long enough; it will have been at this time.
    Unneeded(Timestamp),
}

impl Kept {
    /// A fixed word for it, by which status sums up.
    pub fn reason(&self) -> &'static str {
        todo!()
    }

    /// What would change it, in a few words.
    pub fn remedy(&self) -> String {
        todo!()
    }
}

impl fmt::Display for Kept {
    fn fmt(&self, _f: &mut fmt::Formatter<'_>) -> fmt::Result {
        todo!()
    }
}
