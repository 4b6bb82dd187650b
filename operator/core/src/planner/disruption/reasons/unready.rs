//! A node that once worked and is no longer Ready.

use super::{DisruptionRules, Trigger, Wait};
use crate::{model::DisruptionReason, node_group::MemberState};

pub(super) static RULES: DisruptionRules = DisruptionRules {
    reason: DisruptionReason::Unready,
    trigger: Trigger::ScaleDown(|node| node.state == MemberState::Unready),
    wait: Wait::UnreadyTime,
    is_consolidation: false,
    // Only the kubelet may be cut off, with the pods still at work. So it goes on the terms of a sound node.
    needs_low_utilization: true,
    needs_room_for_pods: true,
    needs_replacement: false,
    yields_to_headroom: false,
};
