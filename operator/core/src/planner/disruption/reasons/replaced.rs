//! A node whose pods all fit on cheaper or preferred nodes, alone or with those of others, under
//! `consolidation: Replace`.
//!
//! One plan orders the new nodes, and a later one drains the old node when they are ready.

use super::{DisruptionRules, Trigger, Wait};
use crate::model::DisruptionReason;

pub(super) static RULES: DisruptionRules = DisruptionRules {
    reason: DisruptionReason::Replaced,
    trigger: Trigger::ScaleDown(|node| node.has_replacement),
    // Both nodes are paid for until the old one has gone.
    wait: Wait::None,
    is_consolidation: false,
    needs_low_utilization: false,
    needs_room_for_pods: true,
    needs_replacement: true,
    yields_to_headroom: false,
};
