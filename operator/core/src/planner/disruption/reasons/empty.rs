//! A node that has no pod to move.

use super::{DisruptionRules, Trigger, Wait};
use crate::model::DisruptionReason;

pub(super) static RULES: DisruptionRules = DisruptionRules {
    reason: DisruptionReason::Empty,
    trigger: Trigger::ScaleDown(|node| node.pods_to_move == 0),
    wait: Wait::UnneededTime,
    is_consolidation: true,
    // A pod that arrives during the drain could make it a busy node.
    needs_low_utilization: true,
    // Pending pods and headroom may have been promised its room.
    needs_room_for_pods: true,
    needs_replacement: false,
    yields_to_headroom: false,
};
