//! What vain purchases mean for the next ones.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{
    key::{Attribute, DemandKey},
    record::Fault,
};
use crate::{cloud::GroupId, model::Name};

/// What the account of purchases tells a plan.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct PurchaseRestrictions {
    /// The demands that are backed off.
    pub backoffs: Vec<DemandBackoff>,
    /// For each kind of need, the groups that have lately failed it, in the order in which they did. They are its last choice.
    pub avoided: BTreeMap<Attribute, Vec<GroupId>>,
    /// The nodes that were bought in vain and are still there. What they have taught is tested again.
    pub vain_nodes: BTreeSet<Name>,
}

impl PurchaseRestrictions {
    /// Where in `backoffs` those are that hold for this demand.
    pub fn selecting(&self, demand: &DemandKey) -> Vec<usize> {
        (0..self.backoffs.len()).filter(|&at| self.backoffs[at].demand.selects(demand)).collect()
    }

    /// The backoffs that hold something up for what happened in this group, one for each demand.
    pub fn in_force_for(&self, group: &GroupId) -> Vec<&DemandBackoff> {
        let mut found: Vec<&DemandBackoff> = Vec::new();
        for backoff in self.backoffs.iter().filter(|backoff| backoff.group == *group && backoff.allowance() == 0) {
            match found.iter_mut().find(|other| other.subject == backoff.subject) {
                Some(other) if backoff.until > other.until => *other = backoff,
                Some(_) => {}
                None => found.push(backoff),
            }
        }
        found
    }

    /// The backoff that forbids a node of this group for this demand just now, if one does.
    pub fn forbids(&self, demand: &DemandKey, group: &GroupId) -> Option<&DemandBackoff> {
        let mut in_force = self.backoffs.iter().filter(|backoff| backoff.allowance() == 0);
        in_force.find(|backoff| backoff.holds_in(group) && backoff.demand.selects(demand))
    }
}

/// A time in which nothing is bought for a demand, after which it gets one node on trial.
#[derive(Debug, Clone, PartialEq)]
pub struct DemandBackoff {
    /// Selects the demands that it holds for.
    pub demand: DemandKey,
    /// The last of them, in words.
    pub subject: String,
    /// The group of the last vain node.
    pub group: GroupId,
    /// Whether it holds in every group, and not only in that one.
    pub everywhere: bool,
    /// How many nodes were bought in vain.
    pub nodes: u32,
    /// How many of them had been in use.
    pub failed_in_use: u32,
    /// What was wrong with the last.
    pub fault: Fault,
    /// When it was bought.
    pub bought: Timestamp,
    /// When it was judged.
    pub since: Timestamp,
    /// When a node may be tried again.
    pub until: Timestamp,
    /// How far it has come.
    pub phase: BackoffPhase,
}

/// How far a [`DemandBackoff`] has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BackoffPhase {
    /// Its time is not over.
    Paused,
    /// One node may be bought.
    TrialDue,
    /// That node has been bought, and has not been judged yet.
    OnTrial,
}

impl DemandBackoff {
    /// Whether it bears on purchases in this group.
    pub fn holds_in(&self, group: &GroupId) -> bool {
        self.everywhere || self.group == *group
    }

    /// How many nodes may be bought now.
    pub fn allowance(&self) -> u32 {
        u32::from(self.phase == BackoffPhase::TrialDue)
    }
}
