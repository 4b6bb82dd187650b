//! Slows replacements down when they fail, since each attempt may have paid for a node.
//!
//! The account of purchases backs off when a bought node is faulty. This also covers the replacements whose new node
//! was sound, but whose old node could not be drained.

use jiff::{SignedDuration, Timestamp};
use rustc_hash::FxHashMap;

use crate::{
    cloud::{GroupId, retry::doubling_pause},
    model::{Name, after},
    plan::Inputs,
};

/// How long a node is left alone after its replacement was given up.
const PAUSE: SignedDuration = SignedDuration::from_hours(1);
/// The same pause applies to the group that the new node was to come from, and doubles up to this.
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_hours(24);
/// The most replacements in progress from a group that has yet to complete one.
const MAX_UNPROVEN: u32 = 3;

/// How replacements have ended. What failed for one old node is likely to fail for the next.
#[derive(Debug, Default)]
pub(crate) struct ReplacementBackoff {
    /// When the replacement of each of these nodes may be tried again.
    paused_nodes: FxHashMap<Name, Timestamp>,
    /// The groups that new nodes have come from.
    groups: FxHashMap<GroupId, GroupBackoff>,
}

#[derive(Debug, Default)]
struct GroupBackoff {
    /// How many times in a row the group has been paused.
    failures: u32,
    paused_until: Option<Timestamp>,
}

impl ReplacementBackoff {
    pub(crate) fn succeeded(&mut self, group: &GroupId) {
        self.groups.entry(group.clone()).or_default().failures = 0;
    }

    pub(crate) fn failed(&mut self, old_node: &Name, group: &GroupId, now: Timestamp) {
        self.paused_nodes.insert(old_node.clone(), after(now, PAUSE));
        let backoff = self.groups.entry(group.clone()).or_default();
        // Replacements that were in progress together fail as one.
        if backoff.paused_until.is_none_or(|until| until <= now) {
            backoff.paused_until = Some(after(now, doubling_pause(PAUSE, backoff.failures, LONGEST_PAUSE)));
            backoff.failures += 1;
        }
    }

    pub(crate) fn drop_outdated(&mut self, inputs: &Inputs) {
        self.paused_nodes.retain(|_, until| *until > inputs.now);
        self.groups.retain(|group, _| inputs.node_groups.group(group).is_some());
    }

    pub(crate) fn node_paused_until(&self, node: &Name) -> Option<Timestamp> {
        self.paused_nodes.get(node).copied()
    }

    /// The most replacements from a group that may be in progress now.
    pub(super) fn allowed(&self, group: &GroupId, now: Timestamp) -> u32 {
        match self.groups.get(group) {
            None => MAX_UNPROVEN,
            Some(backoff) if backoff.paused_until > Some(now) => 0,
            Some(backoff) if backoff.failures > 0 => 1,
            Some(_) => u32::MAX,
        }
    }
}
