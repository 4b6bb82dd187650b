//! A node whose pods all fit on one cheaper or preferred node, under `consolidation: Replace`.
//!
//! The node takes the path twice: once to have its replacement ordered, and again to be drained when that is ready.

use super::{DisruptionRules, Wait};
use crate::plan::DisruptionReason;

pub(super) static RULES: DisruptionRules = DisruptionRules {
    reason: DisruptionReason::Replaced,
    applies_to: |node| node.has_replacement,
    // Both nodes are paid for until the old one has gone.
    wait: Wait::None,
    is_consolidation: false,
    needs_low_utilization: false,
    needs_room_for_pods: true,
    needs_replacement: true,
    yields_to_headroom: false,
};
