//! A node that registered but did not become usable within `maxNodeProvisionTime`.

use super::{DisruptionRules, Wait};
use crate::{node_group::MemberState, plan::DisruptionReason};

pub(super) static RULES: DisruptionRules = DisruptionRules {
    reason: DisruptionReason::NeverUsable,
    applies_to: |node| node.state == MemberState::Stuck,
    // It has had its time already.
    wait: Wait::None,
    is_consolidation: false,
    needs_low_utilization: false,
    // Its pods cannot work where they are. Once they are pending, scale-up finds them a node.
    needs_room_for_pods: false,
    needs_replacement: false,
    yields_to_headroom: false,
};
