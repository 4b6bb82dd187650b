//! Keeps the machines of a group that has dropped out of the fleet under the cluster's limits.
//!
//! What a cloud was asked for still comes when its group cannot be read, or its policy turns invalid or is deleted.

use jiff::Timestamp;

use super::Autoscaler;
use crate::node_group::{NodeGroups, ledger::NodeIndex};

impl Autoscaler {
    /// Fills in `node_groups.unattended`. A group counts for as long as a boot may take, and after that only its Nodes do.
    pub(super) fn count_unattended(&mut self, node_groups: &mut NodeGroups, nodes: &NodeIndex, now: Timestamp) {
        for (id, account) in &mut self.accounts {
            if node_groups.group(id).is_some() {
                account.unattended_since = None;
                continue;
            }
            let policy = self.policies.iter().find(|policy| policy.name == account.policy).map(|policy| &**policy);
            let boot = policy.map_or(&self.config.scale_up, |policy| &policy.scale_up).max_node_provision_time;
            let until = account.unattended_since.get_or_insert(now).checked_add(boot).unwrap_or(Timestamp::MAX);
            let reading = account.observed.as_ref().map(|observed| &observed.reading);
            let machines = account.ledger.outstanding(reading, nodes);
            if machines > 0 && now < until {
                let declared = reading.map(|reading| &reading.description.template);
                node_groups.unattended.push((self.templates.capacity(id, declared, policy), machines));
                self.pace.look_by(until);
            }
        }
    }
}
