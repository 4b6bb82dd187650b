//! Slows replacements down when they fail, since each attempt may have paid for a node.
//!
//! The account of purchases backs off when a bought node is faulty. This also covers the replacements whose new node
//! was sound, but whose old node could not be drained, and those that the cloud soon took back.

use jiff::{SignedDuration, Timestamp};
use rustc_hash::FxHashMap;

use super::progress::new_nodes;
use crate::{
    cloud::{GroupId, retry::doubling_pause},
    model::{Name, Node, after},
    node_group::Blocked,
    plan::{Inputs, pending_removals::Replacement},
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
    /// The last replacement to succeed, until it has lasted as long as a pause.
    on_probation: Option<Success>,
}

#[derive(Debug)]
struct Success {
    replacement: Replacement,
    at: Timestamp,
}

impl GroupBackoff {
    fn pause(&mut self, now: Timestamp) {
        self.on_probation = None;
        // Replacements that were in progress together fail as one.
        if self.paused_until.is_none_or(|until| until <= now) {
            self.paused_until = Some(after(now, doubling_pause(PAUSE, self.failures, LONGEST_PAUSE)));
            self.failures += 1;
        }
    }
}

impl ReplacementBackoff {
    pub(crate) fn succeeded(&mut self, replacement: &Replacement, now: Timestamp) {
        let backoff = self.groups.entry(replacement.group.clone()).or_default();
        backoff.on_probation = Some(Success { replacement: replacement.clone(), at: now });
    }

    pub(crate) fn failed(&mut self, old_node: &Name, group: &GroupId, now: Timestamp) {
        self.paused_nodes.insert(old_node.clone(), after(now, PAUSE));
        self.groups.entry(group.clone()).or_default().pause(now);
    }

    /// Drops what has run out, and pauses the groups whose capacity has not lasted. Otherwise pods would go back and
    /// forth between such a group and its fallback.
    pub(crate) fn update(&mut self, inputs: &Inputs) {
        let now = inputs.now;
        self.paused_nodes.retain(|_, until| *until > now);
        self.groups.retain(|group, _| inputs.node_groups.group(group).is_some());
        for backoff in self.groups.values_mut() {
            let Some(Success { replacement, at }) = &backoff.on_probation else { continue };
            if now >= after(*at, PAUSE) {
                backoff.on_probation = None;
                backoff.failures = 0;
            } else if has_run_short(replacement, inputs) {
                backoff.pause(now);
            }
        }
    }

    pub(crate) fn node_paused_until(&self, node: &Name) -> Option<Timestamp> {
        self.paused_nodes.get(node).copied()
    }

    /// The most replacements from a group that may be in progress now.
    pub(super) fn allowed(&self, group: &GroupId, now: Timestamp) -> u32 {
        match self.groups.get(group) {
            None => MAX_UNPROVEN,
            Some(backoff) if backoff.paused_until > Some(now) => 0,
            Some(backoff) if backoff.failures > 0 && backoff.on_probation.is_none() => 1,
            Some(_) => u32::MAX,
        }
    }
}

/// Whether the group that a replacement came from has failed to launch, or is losing a node that joined since.
fn has_run_short(replacement: &Replacement, inputs: &Inputs) -> bool {
    let Some(group) = inputs.node_groups.group(&replacement.group) else { return false };
    let is_reclaimed = |node: &&Node| node.interruption.as_ref().is_some_and(|notice| notice.kind.is_for_capacity());
    matches!(group.blocked, Some(Blocked::BackedOff(_))) || new_nodes(replacement, inputs).iter().any(is_reclaimed)
}
