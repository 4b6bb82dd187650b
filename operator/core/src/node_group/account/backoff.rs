//! Works out from the vain purchases which demands are backed off, where, and until when.
//!
//! Nothing is kept here. The same records always give the same backoffs, so a restart changes nothing.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use jiff::Timestamp;

use crate::{
    cloud::GroupId,
    model::after,
    node_group::{
        Group,
        purchases::{Attribute, BackoffPhase, DemandBackoff, DemandKey, VainPurchase},
    },
};

/// How many vain nodes start a backoff in their group, and how many vain attempts start one in every group.
const THRESHOLD: u32 = 3;

/// A vain purchase, with the group that it was made in.
#[derive(Clone, Copy)]
pub(super) struct GroupRecord<'a> {
    pub group: &'a Group,
    pub vain: &'a VainPurchase,
}

impl<'a> GroupRecord<'a> {
    fn demand(&self) -> &'a DemandKey {
        &self.vain.reason.demand
    }
}

/// Where a backoff holds.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Extent {
    OneGroup,
    AllGroups,
}

impl Extent {
    /// Whether these records are enough for a backoff of this extent.
    fn is_reached_by(self, records: &[GroupRecord]) -> bool {
        match self {
            Self::OneGroup => {
                // One wave of spot interruptions can take any number of sound nodes.
                let may_be_chance = records.iter().all(|record| record.vain.may_be_chance());
                count_nodes(records) >= THRESHOLD && (!may_be_chance || count_attempts(records) > 1)
            }
            Self::AllGroups => {
                let has_several_groups = records.iter().any(|record| record.group.id != records[0].group.id);
                has_several_groups && count_attempts(records) >= THRESHOLD
            }
        }
    }
}

/// The backoffs that these records, oldest first, call for. Open purchases are not taken into account.
pub(super) fn backoffs(records: &[GroupRecord], now: Timestamp) -> Vec<DemandBackoff> {
    let mut by_attribute = BTreeMap::<Attribute, Vec<GroupRecord>>::new();
    let mut by_group = BTreeMap::<&GroupId, Vec<GroupRecord>>::new();
    for &record in records {
        by_group.entry(&record.group.id).or_default().push(record);
        if !record.vain.served_elsewhere {
            for attribute in record.demand().identifying_attributes() {
                by_attribute.entry(attribute).or_default().push(record);
            }
        }
    }
    let mut backoffs: Vec<DemandBackoff> = Vec::new();
    for records in by_attribute.values() {
        // Records that share several attributes lead to the same backoff for each of them.
        for backoff in backoffs_among(records, Extent::AllGroups, now) {
            if backoffs.iter().all(|other| other.demand != backoff.demand) {
                backoffs.push(backoff);
            }
        }
    }
    for records in by_group.values() {
        backoffs.extend(backoffs_among(records, Extent::OneGroup, now));
    }
    backoffs
}

/// The backoffs of one extent that some records, oldest first, call for.
fn backoffs_among(records: &[GroupRecord], extent: Extent, now: Timestamp) -> Vec<DemandBackoff> {
    let mut backoffs: Vec<DemandBackoff> = Vec::new();
    let mut seen = BTreeSet::new();
    for key in records.iter().rev().map(GroupRecord::demand) {
        if !seen.insert(key) || backoffs.iter().any(|backoff| backoff.demand.selects(key)) {
            continue;
        }
        if let Some(demand) = narrowest_failing_demand(key, records, extent) {
            backoffs.extend(backoff_of(demand, records, extent, now));
        }
    }
    backoffs
}

/// Finds the narrowest demand that includes `key` and has failed often enough, so that no other is held up.
///
/// It takes records in the order of their likeness to `key` until there are enough, and returns what those have in
/// common.
fn narrowest_failing_demand(key: &DemandKey, records: &[GroupRecord], extent: Extent) -> Option<DemandKey> {
    let mut nearest: Vec<GroupRecord> = records.iter().rev().copied().collect();
    nearest.sort_by_cached_key(|record| (record.demand() != key, Reverse(key.likeness(record.demand()))));

    let mut common = key.clone();
    // The attributes that may be to blame in every record that is taken. At least one must be left.
    let mut suspect = key.clone();
    let mut taken = Vec::new();
    let mut demands = BTreeSet::new();
    for record in nearest {
        let still_suspect = suspect.in_common_with(&record.vain.suspect);
        if still_suspect.is_empty() {
            continue;
        }
        suspect = still_suspect;
        common = common.in_common_with(record.demand());
        demands.insert(record.demand());
        taken.push(record);
        // Two unrelated workloads are no pattern: one of them may merely have been unlucky.
        let is_one_workload = demands.len() == 1 || (common.needs().is_some() && common.has_label());
        if extent.is_reached_by(&taken) && (is_one_workload || demands.len() >= THRESHOLD as usize) {
            return Some(common);
        }
    }
    None
}

fn backoff_of(demand: DemandKey, records: &[GroupRecord], extent: Extent, now: Timestamp) -> Option<DemandBackoff> {
    let records: Vec<GroupRecord> = records.iter().filter(|record| demand.selects(record.demand())).copied().collect();
    let GroupRecord { group, vain: last } = *records.last()?;

    // Each attempt that has failed since the backoff began doubles its length.
    let first_enough =
        (1..records.len()).find(|&count| extent.is_reached_by(&records[..count])).unwrap_or(records.len());
    let failed_trials = count_attempts(&records).saturating_sub(count_attempts(&records[..first_enough]));
    let until = after(last.judged, group.policy.scale_up.backoff_after(failed_trials));
    Some(DemandBackoff {
        demand,
        subject: last.reason.subject.clone(),
        group: group.id.clone(),
        everywhere: extent == Extent::AllGroups,
        nodes: count_nodes(&records),
        failed_in_use: records.iter().filter(|record| record.vain.was_used).map(|record| record.vain.nodes).sum(),
        fault: last.fault.clone(),
        bought: records.iter().map(|record| record.vain.since).max()?,
        since: last.judged,
        until,
        phase: if now < until { BackoffPhase::Paused } else { BackoffPhase::TrialDue },
    })
}

fn count_nodes(records: &[GroupRecord]) -> u32 {
    records.iter().fold(0, |sum, record| sum.saturating_add(record.vain.nodes))
}

/// How many of the purchases were each made after the one before had failed.
fn count_attempts(records: &[GroupRecord]) -> u32 {
    let mut purchases: Vec<&VainPurchase> = records.iter().map(|record| record.vain).collect();
    purchases.sort_by_key(|purchase| (purchase.judged, purchase.since));
    let mut attempts = 0;
    let mut last_failure = Timestamp::MIN;
    for purchase in purchases {
        if purchase.since >= last_failure {
            attempts += 1;
            last_failure = purchase.judged;
        }
    }
    attempts
}
