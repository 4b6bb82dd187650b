//! The reasons to remove a node, a file for each. A file says which nodes its reason applies to, and states as data on
//! what terms they go. The one term that the actuator needs too is [`DisruptionReason::is_for_broken_node`].

mod empty;
mod never_usable;
mod replaced;
mod underutilized;
mod unready;

use crate::{node_group::MemberState, plan::DisruptionReason};

/// Every reason. A node gets the first that applies to it, and candidates are tried in this order too.
static ALL_RULES: [&DisruptionRules; 5] =
    [&never_usable::RULES, &unready::RULES, &replaced::RULES, &empty::RULES, &underutilized::RULES];

/// One reason to remove a node, and its terms.
#[derive(Debug)]
pub(super) struct DisruptionRules {
    pub reason: DisruptionReason,
    applies_to: fn(&NodeSummary) -> bool,
    /// How long the reason must have held before the drain begins.
    pub wait: Wait,
    /// Whether the node is sound, and goes only because other nodes can do its work. Such a node is tried after all
    /// others, and stays while its group is being grown to replace some other node.
    pub is_consolidation: bool,
    /// Whether the node stays when it is above its group's utilization threshold.
    pub needs_low_utilization: bool,
    /// Whether the node stays when one of its pods fits nowhere else.
    pub needs_room_for_pods: bool,
    /// Whether a new node must be bought, and be ready, before the drain begins.
    pub needs_replacement: bool,
    /// Whether the node stops counting as unneeded when its pods would take a policy's headroom.
    pub yields_to_headroom: bool,
}

/// Which of its group's settings a node waits for.
#[derive(Debug, Clone, Copy)]
pub(super) enum Wait {
    None,
    /// `unneededTime`, and `delayAfterAdd`.
    UnneededTime,
    /// `unreadyTime`, and `delayAfterAdd`.
    UnreadyTime,
}

/// What the reasons know of a node.
pub(super) struct NodeSummary {
    pub state: MemberState,
    /// How many of its pods would need room on another node.
    pub pods_to_move: u32,
    /// Whether a replacement has been ordered for it, and can still come.
    pub has_replacement: bool,
}

impl DisruptionRules {
    /// The reason for which this node could go.
    pub(super) fn for_node(node: &NodeSummary) -> &'static Self {
        ALL_RULES.into_iter().find(|rules| (rules.applies_to)(node)).expect("a node has pods to move or has none")
    }

    pub(super) fn of(reason: DisruptionReason) -> &'static Self {
        ALL_RULES.into_iter().find(|rules| rules.reason == reason).expect("every reason has its rules")
    }

    /// Its place in the order in which candidates are tried.
    pub(super) fn precedence(&self) -> usize {
        ALL_RULES.iter().take_while(|rules| rules.reason != self.reason).count()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_reason_is_listed_once() {
        for reason in DisruptionReason::ALL {
            assert_eq!(ALL_RULES.iter().filter(|rules| rules.reason == reason).count(), 1, "{reason:?}");
        }
    }
}
