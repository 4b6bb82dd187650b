//! The account of purchases: whether each node that we bought did what it was bought for.
//!
//! A purchase has a reason ([`record`]) that names its demand ([`key`]). It is followed to its instances ([`group`]),
//! and each is watched until it has served or not ([`verdict`]). After one vain node the demand tries other groups
//! first, and after three it is backed off ([`backoff`]). This bounds the buying whatever the cause, so it holds where
//! a template cannot be corrected.

mod backoff;
mod group;
mod verdict;

use std::collections::{BTreeMap, BTreeSet};

use backoff::Evidence;
use group::{Ending, GroupPurchases};
use jiff::Timestamp;
use rustc_hash::FxHashMap;
use verdict::Judge;

use crate::{
    cloud::GroupId,
    cluster::Cluster,
    model::Name,
    node_group::{
        Group, NodeGroups,
        memory::GroupMemory,
        purchases::{Attribute, BackoffPhase, DemandBackoff, LaunchReason, Outcome, Purchase, PurchaseRestrictions},
    },
    settings::Config,
};

/// Nodes of one purchase that have all ended in the same way.
#[derive(Debug)]
pub(crate) struct EndedPurchase {
    pub policy: Name,
    pub group: GroupId,
    pub reason: LaunchReason,
    pub outcome: Outcome,
    pub nodes: u32,
}

/// The purchases of every group.
#[derive(Debug, Default)]
pub(crate) struct Purchases {
    groups: BTreeMap<GroupId, GroupPurchases>,
}

impl Purchases {
    /// Takes the group's purchases out of what was stored before a restart.
    pub fn restore(&mut self, group: GroupId, memory: &mut GroupMemory) {
        let (open, vain) = (std::mem::take(&mut memory.purchases), std::mem::take(&mut memory.vain_purchases));
        self.groups.insert(group, GroupPurchases::restore(open, vain));
    }

    /// Adds the group's purchases to what a restart must know.
    pub fn remember(&self, group: &GroupId, memory: &mut GroupMemory) {
        if let Some(purchases) = self.groups.get(group) {
            purchases.remember(memory);
        }
    }

    /// Forgets every group but these. A group that is merely missing from a fleet is remembered.
    pub fn retain(&mut self, mut keep: impl FnMut(&GroupId) -> bool) {
        self.groups.retain(|group, purchases| keep(group) && !purchases.is_empty());
    }

    /// Opens a purchase that a plan has decided on.
    pub fn buy(&mut self, group: &Group, reason: LaunchReason, nodes: u32, now: Timestamp) {
        self.groups.entry(group.id.clone()).or_default().buy(group, reason, nodes, now);
    }

    /// Judges the open purchases, and tells of those that end.
    pub fn review(
        &mut self,
        node_groups: &NodeGroups,
        cluster: &Cluster,
        config: &Config,
        now: Timestamp,
    ) -> Vec<EndedPurchase> {
        let mut judge = Judge::new(cluster, config, now);
        let mut starting = FxHashMap::<Attribute, Timestamp>::default();
        for (id, purchases) in &mut self.groups {
            let Some(group) = node_groups.group(id) else { continue };
            purchases.forget_outdated(group, now);
            purchases.assign_new_instances(group, cluster);
            purchases.reopen_recovered(group, cluster, &mut judge, now);
            for purchase in purchases.starting(group) {
                if let Some(needs) = purchase.reason.demand.needs() {
                    let since = starting.entry(needs).or_insert(purchase.since);
                    *since = purchase.since.min(*since);
                }
            }
        }
        let mut notices = Vec::new();
        for group in &node_groups.groups {
            let Some(purchases) = self.groups.get_mut(&group.id) else { continue };
            for ending in purchases.review(group, &mut judge, &starting, now) {
                if ending.outcome == Outcome::Served {
                    for (id, purchases) in &mut self.groups {
                        purchases.acquit(&ending, *id == group.id);
                    }
                }
                let Ending { reason, outcome, nodes, .. } = ending;
                let (policy, group) = (group.policy.name.clone(), group.id.clone());
                notices.push(EndedPurchase { policy, group, reason, outcome, nodes });
            }
        }
        notices
    }

    /// What plans must heed now.
    pub fn restrictions(&self, node_groups: &NodeGroups, now: Timestamp) -> PurchaseRestrictions {
        let mut all = Vec::new();
        for (id, purchases) in &self.groups {
            let Some(group) = node_groups.group(id) else { continue };
            all.extend(purchases.vain.iter().map(|record| Evidence { group, record }));
        }
        all.sort_by_key(|evidence| evidence.record.judged);
        let mut backoffs = backoff::derive(&all, now);
        backoffs.retain_mut(|backoff| self.allow_for_open_purchases(backoff));
        let mut avoided = BTreeMap::<Attribute, Vec<GroupId>>::new();
        let mut vain_nodes = BTreeSet::new();
        for Evidence { group, record } in all {
            let members = group.members.iter().filter(|member| record.instances.contains(&member.instance));
            vain_nodes.extend(members.filter_map(|member| member.node.clone()));
            let is_recent = now.duration_since(record.judged) < group.policy.scale_up.backoff_initial;
            // The trial that follows a backoff goes to a group that has not failed yet, if there is one.
            let is_backed_off = backoffs.iter().any(|it| it.everywhere && it.demand.selects(&record.reason.demand));
            if let Some(needs) = record.suspect.needs().filter(|_| is_recent || is_backed_off) {
                let groups = avoided.entry(needs).or_default();
                groups.retain(|other| *other != group.id);
                groups.push(group.id.clone());
            }
        }
        PurchaseRestrictions { backoffs, avoided, vain_nodes }
    }

    /// Notes whether a backoff's trial is under way, and says whether the backoff still holds.
    ///
    /// It ends when the nodes that are in use, and no older than the last vain one, outnumber those that failed in use.
    /// If none did, one node is enough, since it shows that nodes can be used.
    fn allow_for_open_purchases(&self, backoff: &mut DemandBackoff) -> bool {
        let mut in_use = 0;
        for (id, purchases) in &self.groups {
            if !backoff.holds_in(id) {
                continue;
            }
            in_use += purchases.in_use(&backoff.demand, backoff.bought);
            let is_trial = |it: &Purchase| it.since >= backoff.until && backoff.demand.selects(&it.reason.demand);
            if purchases.open.iter().any(is_trial) {
                backoff.phase = BackoffPhase::OnTrial;
            }
        }
        in_use <= backoff.failed_in_use
    }
}
