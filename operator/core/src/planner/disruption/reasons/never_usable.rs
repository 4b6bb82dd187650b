//! A node that registered but did not become usable within `maxNodeProvisionTime`.

use super::{DisruptionRules, Trigger, Wait};
use crate::{model::DisruptionReason, node_group::MemberState};

pub(super) static RULES: DisruptionRules = DisruptionRules {
    reason: DisruptionReason::NeverUsable,
    trigger: Trigger::ScaleDown(|node| node.state == MemberState::Stuck),
    // It has had its time already.
    wait: Wait::None,
    is_consolidation: false,
    needs_low_utilization: false,
    // Its pods cannot work where they are. Once they are pending, scale-up finds them a node.
    needs_room_for_pods: false,
    needs_replacement: false,
    yields_to_headroom: false,
};
