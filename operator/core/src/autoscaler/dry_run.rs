//! Announces what `DryRun` would do. As nothing is carried out, each plan repeats the last, so only changes count.

use std::collections::BTreeSet;

use crate::{
    cloud::GroupId,
    model::Name,
    node_group::NodeGroups,
    plan::{Plan, notice::Notice},
};

/// What the last plan in `DryRun` would have done.
#[derive(Debug, Default)]
pub(super) struct DryRunEvents {
    /// Each group that would grow, with its new size.
    increases: BTreeSet<(GroupId, u32)>,
    /// The nodes that would be removed.
    removals: BTreeSet<Name>,
}

impl DryRunEvents {
    /// The notices for what this plan has and the last one had not.
    pub fn announce(&mut self, plan: &Plan, node_groups: &NodeGroups) -> Vec<Notice> {
        let previous = std::mem::take(self);
        let mut notices = Vec::new();
        for increase in plan.up.increases.iter().chain(&plan.down.replacements) {
            let key = (increase.group.clone(), increase.to);
            if !previous.increases.contains(&key)
                && let Some(group) = node_groups.group(&increase.group)
            {
                let policy = group.policy.name.clone();
                notices.push(Notice::WouldScaleUp { policy, increase: increase.clone(), max: group.bounds.max });
            }
            self.increases.insert(key);
        }
        for removal in &plan.down.removals {
            if !previous.removals.contains(&removal.node)
                && let Some(group) = node_groups.group(&removal.group)
            {
                notices.push(Notice::WouldScaleDown { policy: group.policy.name.clone(), removal: removal.clone() });
            }
            self.removals.insert(removal.node.clone());
        }
        notices
    }
}
