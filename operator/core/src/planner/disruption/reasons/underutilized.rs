//! A node that is at or below its utilization threshold, and whose pods fit on the nodes that stay.

use super::{DisruptionRules, Trigger, Wait};
use crate::model::DisruptionReason;

pub(super) static RULES: DisruptionRules = DisruptionRules {
    reason: DisruptionReason::Underutilized,
    trigger: Trigger::ScaleDown(|node| node.pods_to_move > 0),
    wait: Wait::UnneededTime,
    is_consolidation: true,
    needs_low_utilization: true,
    needs_room_for_pods: true,
    needs_replacement: false,
    // Otherwise it would keep its soft taint for ever, waiting for a drain that may never begin.
    yields_to_headroom: true,
};
