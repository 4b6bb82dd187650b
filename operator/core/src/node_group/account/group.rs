//! One group's purchases: follows each to its instances, and keeps those that were in vain.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use rustc_hash::{FxHashMap, FxHashSet};

use super::verdict::{Case, Judge, MISSED_FOR, Progress, Verdict};
use crate::{
    cloud::Description,
    cluster::Cluster,
    model::Name,
    node_group::{
        Group, Member, MemberState,
        memory::GroupMemory,
        purchases::{Attribute, DemandKey, Fault, LaunchReason, Outcome, Purchase, VainCause, VainPurchase},
    },
    settings::Policy,
};

/// The most purchases, and the most vain ones, that status holds for a group. The newest are kept.
const MAX_RECORDS: usize = 24;
/// The least time for which a vain purchase is kept. With less, the first could be forgotten before the third is made.
const SHORTEST_MEMORY: SignedDuration = SignedDuration::from_hours(2);
/// How many instances a vain purchase names.
const MAX_NAMED: usize = 8;
/// Status holds the message, so it is bounded.
const LONGEST_MESSAGE: usize = 300;

/// One group's purchases.
#[derive(Debug, Default)]
pub(super) struct GroupPurchases {
    /// Oldest first.
    pub open: Vec<Purchase>,
    /// Oldest first.
    pub vain: Vec<VainPurchase>,
    progress: FxHashMap<Name, Progress>,
    /// The instances of the last look, so that new ones can be told. `None` after a restart.
    seen: Option<FxHashSet<Name>>,
    /// Since when fewer instances have been on their way than the purchases still lack.
    excess_since: Option<Timestamp>,
    /// What the group was at the last look.
    settings: Option<(Arc<Policy>, Arc<Description>)>,
}

/// So many nodes of one purchase have ended in one way.
#[derive(Debug)]
pub(super) struct Ending {
    pub bought: Timestamp,
    pub reason: LaunchReason,
    pub outcome: Outcome,
    pub nodes: u32,
}

fn add_ending(endings: &mut Vec<Ending>, purchase: &Purchase, outcome: Outcome, nodes: u32) {
    for ending in endings.iter_mut() {
        if (ending.bought, &ending.reason, ending.outcome.as_str())
            == (purchase.since, &purchase.reason, outcome.as_str())
        {
            ending.nodes += nodes;
            return;
        }
    }
    endings.push(Ending { bought: purchase.since, reason: purchase.reason.clone(), outcome, nodes });
}

impl GroupPurchases {
    pub fn restore(open: Vec<Purchase>, vain: Vec<VainPurchase>) -> Self {
        Self { open, vain, ..Self::default() }
    }

    pub fn remember(&self, memory: &mut GroupMemory) {
        memory.purchases = self.open[self.open.len().saturating_sub(MAX_RECORDS)..].to_vec();
        memory.vain_purchases.clone_from(&self.vain);
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty() && self.vain.is_empty()
    }

    pub fn buy(&mut self, group: &Group, reason: LaunchReason, nodes: u32, now: Timestamp) {
        self.seen.get_or_insert_with(|| instances_of(group));
        // An increase that is dropped before it is sent is planned anew, and must not be counted twice.
        let earlier = self.open.partition_point(|purchase| purchase.since < now);
        let unfilled: u32 = self.open[..earlier].iter().map(|purchase| purchase.unfilled).sum();
        let mut superseded = unfilled.saturating_sub(to_launch(group)).min(nodes);
        for purchase in self.open[..earlier].iter_mut().rev() {
            let taken = purchase.unfilled.min(superseded);
            purchase.unfilled -= taken;
            superseded -= taken;
        }
        self.open.push(Purchase { since: now, reason, unfilled: nodes, instances: Vec::new() });
    }

    /// How many nodes are in use that were bought since this time, for the demands that a key selects.
    pub fn in_use(&self, demand: &DemandKey, since: Timestamp) -> u32 {
        let purchases = self.open.iter().filter(|it| it.since >= since && demand.selects(&it.reason.demand));
        let instances = purchases.flat_map(|purchase| &purchase.instances);
        instances.filter(|instance| self.progress.get(*instance).is_some_and(|it| it.in_use)).count() as u32
    }

    /// The purchases that still have a node to come.
    pub fn starting<'a>(&'a self, group: &Group) -> Vec<&'a Purchase> {
        let starting = group.members.iter().filter(|member| member.state == MemberState::Starting);
        let starting: FxHashSet<&Name> = starting.map(|member| &member.instance).collect();
        let is_starting = |it: &&Purchase| it.unfilled > 0 || it.instances.iter().any(|uid| starting.contains(uid));
        self.open.iter().filter(is_starting).collect()
    }

    /// Takes in that a node has served a demand, which clears what that demand has in common with those that failed.
    /// It says nothing of nodes that were bought after it, since the group may have gone wrong in between.
    pub fn acquit(&mut self, served: &Ending, same_group: bool) {
        for record in self.vain.iter_mut().filter(|record| record.since <= served.bought) {
            if same_group {
                record.suspect = record.suspect.without(&served.reason.demand);
            } else if record.reason.demand.in_common_with(&served.reason.demand).marks().next().is_some() {
                record.served_elsewhere = true;
            }
        }
        self.vain.retain(|record| !record.suspect.is_empty());
    }

    /// Forgets the vain purchases that are old, or were made before the policy or the declared node changed.
    pub fn forget_outdated(&mut self, group: &Group, now: Timestamp) {
        let before = self.settings.replace((Arc::clone(&group.policy), Arc::clone(&group.description)));
        if before.is_some_and(|(policy, old)| policy != group.policy || old.template != group.description.template) {
            self.vain.clear();
        }
        let memory = group.policy.scale_up.backoff_reset.max(SHORTEST_MEMORY);
        self.vain.retain(|record| now.duration_since(record.judged) < memory);
    }

    /// Gives each new instance to the oldest purchase that lacks one, or whose instance has gone before it had a Node.
    pub fn assign_new_instances(&mut self, group: &Group, cluster: &Cluster) {
        let seen = self.seen.replace(instances_of(group)).unwrap_or_else(|| self.seen_before_restart(group, cluster));
        let mut known: FxHashSet<&Name> = self.progress.keys().collect();
        known.extend(self.vain.iter().flat_map(|record| &record.instances));
        let listed = group.members.iter().map(|member| &member.instance);
        let mut new = listed.filter(|instance| !seen.contains(*instance) && !known.contains(instance)).cloned();
        for purchase in &mut self.open {
            for instance in new.by_ref().take(purchase.unfilled as usize) {
                purchase.instances.push(instance);
                purchase.unfilled -= 1;
            }
        }
        let members = members_of(group);
        for instance in self.open.iter_mut().flat_map(|purchase| &mut purchase.instances) {
            let is_gone = members.get(instance).is_none_or(|member| member.state == MemberState::Leaving);
            let never_joined = self.progress.get(instance).is_some_and(|progress| progress.joined.is_none());
            if is_gone
                && never_joined
                && let Some(replacement) = new.next()
            {
                *instance = replacement;
            }
        }
    }

    fn seen_before_restart(&self, group: &Group, cluster: &Cluster) -> FxHashSet<Name> {
        let oldest = self.open.iter().find(|it| it.unfilled > 0).map_or(Timestamp::MAX, |purchase| purchase.since);
        let mut seen = FxHashSet::default();
        seen.extend(self.open.iter().flat_map(|purchase| &purchase.instances).cloned());
        seen.extend(self.vain.iter().flat_map(|record| &record.instances).cloned());
        for member in &group.members {
            let is_older = match member.node.as_ref().and_then(|name| cluster.node(name)) {
                Some(node) => node.created.as_second() < oldest.as_second(),
                None => member.state != MemberState::Starting,
            };
            if is_older {
                seen.insert(member.instance.clone());
            }
        }
        seen
    }

    /// Opens the purchase of a node again if it has come into use after all, as when someone lifts a cordon.
    pub fn reopen_recovered<'a>(&mut self, group: &Group, cluster: &'a Cluster, judge: &mut Judge<'a>, now: Timestamp) {
        let members = members_of(group);
        for record in &mut self.vain {
            let has_recovered = |instance: &mut Name| {
                let member = members.get(instance).filter(|member| member.state == MemberState::Ready);
                let node = member.and_then(|member| cluster.node(member.node.as_ref()?));
                node.is_some_and(|node| judge.has_recovered(&record.reason, &record.fault, group, node))
            };
            let instances: Vec<Name> = record.instances.extract_if(.., has_recovered).collect();
            if !instances.is_empty() {
                record.nodes = record.nodes.saturating_sub(instances.len() as u32);
                // It is news of how the group's nodes are now, and so counts as the latest.
                self.open.push(Purchase { since: now, reason: record.reason.clone(), unfilled: 0, instances });
            }
        }
        self.vain.retain(|record| record.nodes > 0);
    }

    /// Judges every open purchase. `starting` says since when a node has been on its way for each kind of need.
    pub fn review(
        &mut self,
        group: &Group,
        judge: &mut Judge,
        starting: &FxHashMap<Attribute, Timestamp>,
        now: Timestamp,
    ) -> Vec<Ending> {
        let mut endings = Vec::new();
        let members = members_of(group);
        let to_launch = to_launch(group);
        let (mut open, mut progresses) = (std::mem::take(&mut self.open), std::mem::take(&mut self.progress));
        let mut unfilled: u32 = open.iter().map(|purchase| purchase.unfilled).sum();
        for purchase in &mut open {
            for instance in std::mem::take(&mut purchase.instances) {
                let case = Case {
                    group,
                    member: members.get(&instance).copied(),
                    reason: &purchase.reason,
                    bought: purchase.since,
                    others_starting_since: purchase.reason.demand.needs().and_then(|it| starting.get(&it)).copied(),
                };
                let mut progress = progresses.remove(&instance).unwrap_or_default();
                let verdict = judge.judge(&case, &mut progress);
                let outcome = match verdict {
                    Verdict::Ended(outcome) => outcome,
                    Verdict::Vanished if unfilled < to_launch => {
                        (unfilled, purchase.unfilled) = (unfilled + 1, purchase.unfilled + 1);
                        continue;
                    }
                    Verdict::Vanished if case.member.is_some() || progress.is_missed_for_good(now) => {
                        Outcome::Vain(Fault {
                            cause: VainCause::Lost,
                            message: format!("instance {instance} was lost before it became a node"),
                        })
                    }
                    Verdict::Open | Verdict::Vanished => {
                        self.progress.insert(instance.clone(), progress);
                        purchase.instances.push(instance);
                        continue;
                    }
                };
                if let Outcome::Vain(fault) = &outcome {
                    self.record_vain(purchase, instance, fault, &progress, now);
                }
                add_ending(&mut endings, purchase, outcome, 1);
            }
        }
        let excess = unfilled.saturating_sub(to_launch);
        self.drop_unlaunched(&mut open, excess, &mut endings, now);
        open.retain(|purchase| purchase.unfilled > 0 || !purchase.instances.is_empty());
        self.open = open;
        endings
    }

    /// Ends so many places that the cloud has given up on or was never asked for, once reads have agreed on that.
    fn drop_unlaunched(&mut self, open: &mut [Purchase], mut excess: u32, endings: &mut Vec<Ending>, now: Timestamp) {
        self.excess_since = (excess > 0).then(|| self.excess_since.unwrap_or(now));
        if self.excess_since.take_if(|since| now >= *since + MISSED_FOR).is_none() {
            return;
        }
        for purchase in open {
            let dropped = purchase.unfilled.min(excess);
            if dropped > 0 {
                excess -= dropped;
                purchase.unfilled -= dropped;
                add_ending(endings, purchase, Outcome::NotLaunched, dropped);
            }
        }
    }

    fn record_vain(&mut self, purchase: &Purchase, instance: Name, fault: &Fault, progress: &Progress, now: Timestamp) {
        let is_same = |record: &VainPurchase| {
            (record.since, &record.reason, record.fault.cause) == (purchase.since, &purchase.reason, fault.cause)
        };
        let earlier = self.vain.iter().position(is_same).map(|at| self.vain.remove(at));
        let mut instances = earlier.as_ref().map_or_else(Vec::new, |record| record.instances.clone());
        if instances.len() < MAX_NAMED {
            instances.push(instance);
        }
        self.vain.push(VainPurchase {
            since: purchase.since,
            reason: purchase.reason.clone(),
            judged: now,
            nodes: earlier.as_ref().map_or(0, |record| record.nodes).saturating_add(1),
            instances,
            fault: Fault { cause: fault.cause, message: fault.message.chars().take(LONGEST_MESSAGE).collect() },
            was_used: progress.was_used || earlier.is_some_and(|record| record.was_used),
            suspect: purchase.reason.demand.clone(),
            served_elsewhere: false,
        });
        self.vain.drain(..self.vain.len().saturating_sub(MAX_RECORDS));
    }
}

/// How many nodes are on their way that have no instance yet.
fn to_launch(group: &Group) -> u32 {
    let booting = group.members.iter().filter(|member| member.state == MemberState::Starting && member.node.is_none());
    group.upcoming.saturating_sub(booting.count() as u32)
}

fn instances_of(group: &Group) -> FxHashSet<Name> {
    group.members.iter().map(|member| member.instance.clone()).collect()
}

fn members_of(group: &Group) -> FxHashMap<&Name, &Member> {
    group.members.iter().map(|member| (&member.instance, member)).collect()
}
