//! The nodes that the planner means to remove but has not begun to drain. The actuator writes them down as marks on the
//! nodes, so that they outlast a restart.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rustc_hash::FxHashMap;

use super::Inputs;
use crate::{
    cloud::GroupId,
    model::{Name, Node, Uid},
};

/// The removals that wait for a timer or for a replacement, by node. An entry stays while its node is drained.
#[derive(Debug, Default)]
pub(crate) struct PendingRemovals {
    pub timers: FxHashMap<Name, UnneededTimer>,
    pub replacements: BTreeMap<Name, Replacement>,
}

/// Says since when a node has been unneeded without a break.
#[derive(Debug)]
pub(crate) struct UnneededTimer {
    pub node_uid: Uid,
    pub since: Timestamp,
    /// The node's place among those that the last plan chose. The next plan tries them in the same order, so that it
    /// makes the same choices.
    pub rank: usize,
}

/// A node that has been ordered to take the pods of an old one.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Replacement {
    pub old_node_uid: Uid,
    pub ordered_at: Timestamp,
    /// The group that is grown.
    pub group: GroupId,
    /// How many ready nodes that group has once the new one is there.
    pub ready_nodes: u32,
}

impl Replacement {
    /// The value of the annotation on the old node: `SECONDS READY GROUP`.
    pub(crate) fn to_annotation(&self) -> Name {
        format!("{} {} {}", self.ordered_at.as_second(), self.ready_nodes, self.group).into()
    }

    /// Reads the annotation back, if we manage the group that it names.
    pub(crate) fn from_annotation(value: &str, old_node: &Node, inputs: &Inputs) -> Option<Self> {
        let mut parts = value.splitn(3, ' ');
        let ordered_at = super::marks::time_in_taint(parts.next()?, inputs.now)?;
        let ready_nodes = parts.next()?.parse().ok()?;
        let group_id = parts.next()?;
        let group = inputs.node_groups.groups.iter().find(|group| group.id.to_string() == group_id)?;
        Some(Self { old_node_uid: old_node.uid.clone(), ordered_at, group: group.id.clone(), ready_nodes })
    }
}
