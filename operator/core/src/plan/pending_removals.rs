//! The nodes that the planner means to remove but has not begun to drain. The actuator writes them down as marks on the
//! nodes, so that they outlast a restart.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    Inputs,
    marks::{Marks, time_in_taint},
};
use crate::{
    cloud::GroupId,
    model::{DisruptionReason, Name, Node, Uid, after},
    settings::Policy,
};

/// The removals that wait for a timer or for a replacement, by node. An entry stays while its node is drained.
#[derive(Debug, Default)]
pub(crate) struct PendingRemovals {
    pub timers: FxHashMap<Name, UnneededTimer>,
    pub replacements: BTreeMap<Name, Replacement>,
    pub due: BTreeMap<Name, DueTimer>,
    /// The nodes that will be unneeded once their short pods have ended, if they get no new ones.
    pub steered: FxHashSet<Name>,
}

impl PendingRemovals {
    /// The annotations that a node has for its entries, whether or not it is being drained.
    pub(crate) fn annotations(&self, node: &Name) -> Marks {
        Marks {
            replacement: self.replacements.get(node).map(Replacement::to_annotation),
            due: self.due.get(node).map(DueTimer::to_annotation),
            ..Marks::default()
        }
    }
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

/// The nodes that have been ordered to take the pods of an old one.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Replacement {
    pub old_node_uid: Uid,
    pub ordered_at: Timestamp,
    /// The group that is grown.
    pub group: GroupId,
    /// How many ready nodes that group has once the new ones are there.
    pub ready_nodes: u32,
    /// How many nodes the swap has bought, until its first drain begins. From then on it is carried through whatever it
    /// costs. This and the next are not in the annotation.
    pub unused_nodes: Option<u32>,
    /// When the node last had a good reason to wait for its drain.
    pub last_progress: Option<Timestamp>,
}

impl Replacement {
    /// Whether both old nodes make way for the same new ones.
    pub(crate) fn is_same_swap(&self, other: &Self) -> bool {
        (&self.group, self.ordered_at, self.ready_nodes) == (&other.group, other.ordered_at, other.ready_nodes)
    }

    /// The value of the annotation on the old node: `SECONDS READY GROUP`.
    pub(crate) fn to_annotation(&self) -> Name {
        format!("{} {} {}", self.ordered_at.as_second(), self.ready_nodes, self.group).into()
    }

    /// Reads the annotation back, if we manage the group that it names.
    pub(crate) fn from_annotation(value: &str, old_node: &Node, inputs: &Inputs) -> Option<Self> {
        let mut parts = value.splitn(3, ' ');
        let ordered_at = time_in_taint(parts.next()?, inputs.now)?;
        let ready_nodes = parts.next()?.parse().ok()?;
        let group = managed_group(parts.next()?, inputs)?;
        Some(Self {
            old_node_uid: old_node.uid.clone(),
            ordered_at,
            group,
            ready_nodes,
            unused_nodes: None,
            last_progress: None,
        })
    }
}

/// Says since when a node has had to go even if it is needed, and what has been bought for it.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct DueTimer {
    pub node_uid: Uid,
    pub reason: DisruptionReason,
    /// When we first saw it due, for this reason or for an earlier one.
    pub since: Timestamp,
    pub surge: Option<Surge>,
}

/// The last purchase that a due node has waited for.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Surge {
    pub ordered_at: Timestamp,
    /// The group that is grown.
    pub group: GroupId,
}

impl DueTimer {
    /// When `forceAfter` ends for the node, if that is set. A lower maximum only saves money, so it forces nothing.
    pub(crate) fn forced_from(&self, policy: &Policy) -> Option<Timestamp> {
        if self.reason == DisruptionReason::ScheduledMaximum {
            return None;
        }
        Some(after(self.since, policy.lifecycle.force_after?))
    }

    /// Whether its pods and their PodDisruptionBudgets no longer hold the node.
    pub(crate) fn is_forced(&self, policy: &Policy, now: Timestamp) -> bool {
        self.forced_from(policy).is_some_and(|time| time <= now)
    }

    /// The value of the annotation on the node: `REASON SECONDS`, and then `SECONDS GROUP` for a surge.
    fn to_annotation(&self) -> Name {
        let due = format!("{} {}", self.reason.as_str(), self.since.as_second());
        match &self.surge {
            Some(Surge { ordered_at, group }) => format!("{due} {} {group}", ordered_at.as_second()).into(),
            None => due.into(),
        }
    }

    /// Reads the annotation back. The surge is left out unless we manage the group that it names.
    pub(crate) fn from_annotation(value: &str, node: &Node, inputs: &Inputs) -> Option<Self> {
        let mut parts = value.splitn(4, ' ');
        let reason = DisruptionReason::parse(parts.next()?)?;
        // A copy of another node's annotation must not bring `forceAfter` forward.
        let since = time_in_taint(parts.next()?, inputs.now)?.max(node.created).min(inputs.now);
        let ordered_at = parts.next().and_then(|seconds| time_in_taint(seconds, inputs.now));
        let group = parts.next().and_then(|id| managed_group(id, inputs));
        let surge = ordered_at.zip(group).map(|(ordered_at, group)| Surge { ordered_at, group });
        Some(Self { node_uid: node.uid.clone(), reason, since, surge })
    }
}

fn managed_group(id: &str, inputs: &Inputs) -> Option<GroupId> {
    inputs.node_groups.groups.iter().map(|group| &group.id).find(|known| known.to_string() == id).cloned()
}
