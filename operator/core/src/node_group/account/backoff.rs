//! Works out from the vain purchases which demands are backed off, where, and until when.
//!
//! Nothing is kept here. The same records always give the same backoffs, so a restart changes nothing.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use jiff::Timestamp;

use crate::{
    cloud::{GroupId, retry::doubling_pause},
    node_group::{
        Group,
        purchases::{Attribute, BackoffPhase, DemandBackoff, DemandKey, VainPurchase},
    },
};

/// How many vain nodes start a backoff.
const VAIN_NODES: u32 = 3;

/// A vain purchase, with the group that it was made in.
#[derive(Clone, Copy)]
pub(super) struct Evidence<'a> {
    pub group: &'a Group,
    pub record: &'a VainPurchase,
}

/// The backoffs that these records, oldest first, call for as if no purchase were open.
pub(super) fn derive(all: &[Evidence], now: Timestamp) -> Vec<DemandBackoff> {
    let mut by_mark = BTreeMap::<Attribute, Vec<Evidence>>::new();
    let mut by_group = BTreeMap::<&GroupId, Vec<Evidence>>::new();
    for &evidence in all {
        by_group.entry(&evidence.group.id).or_default().push(evidence);
        for mark in evidence.record.reason.demand.marks().filter(|_| !evidence.record.served_elsewhere) {
            by_mark.entry(mark).or_default().push(evidence);
        }
    }
    let mut backoffs: Vec<DemandBackoff> = Vec::new();
    for backoff in by_mark.values().flat_map(|records| among(records, true, now)) {
        if backoffs.iter().all(|other| other.demand != backoff.demand) {
            backoffs.push(backoff);
        }
    }
    for records in by_group.values() {
        backoffs.extend(among(records, false, now));
    }
    backoffs
}

/// The backoffs that some records, oldest first, call for in all groups or in their own.
fn among(records: &[Evidence], everywhere: bool, now: Timestamp) -> Vec<DemandBackoff> {
    let is_enough = if everywhere { is_enough_everywhere } else { is_enough_for_group };
    let mut backoffs: Vec<DemandBackoff> = Vec::new();
    let mut tried = BTreeSet::new();
    for last in records.iter().rev() {
        let key = &last.record.reason.demand;
        if !tried.insert(key) || backoffs.iter().any(|backoff| backoff.demand.selects(key)) {
            continue;
        }
        let Some(demand) = common_demand(key, records, is_enough) else { continue };
        let selected: Vec<Evidence> =
            records.iter().filter(|it| demand.selects(&it.record.reason.demand)).copied().collect();
        let Some(&Evidence { group, record }) = selected.last() else { continue };
        let first = (1..selected.len()).find(|&count| is_enough(&selected[..count])).unwrap_or(selected.len());
        let repeats = tries(&selected).saturating_sub(tries(&selected[..first]));
        let settings = &group.policy.scale_up;
        let pause =
            doubling_pause(settings.backoff_initial, repeats, settings.backoff_max.max(settings.backoff_initial));
        let until = record.judged.saturating_add(pause).unwrap_or(Timestamp::MAX);
        backoffs.push(DemandBackoff {
            demand,
            subject: record.reason.subject.clone(),
            group: group.id.clone(),
            everywhere,
            nodes: nodes(&selected),
            failed_in_use: selected.iter().filter(|it| it.record.was_used).map(|it| it.record.nodes).sum(),
            fault: record.fault.clone(),
            bought: selected.iter().map(|it| it.record.since).fold(record.since, Timestamp::max),
            since: record.judged,
            until,
            phase: if now < until { BackoffPhase::Paused } else { BackoffPhase::TrialDue },
        });
    }
    backoffs
}

/// What the fewest records that are enough, and most like this key, have in common. That is the narrowest demand that
/// can be blamed, so that no other is held up.
fn common_demand(key: &DemandKey, records: &[Evidence], is_enough: fn(&[Evidence]) -> bool) -> Option<DemandKey> {
    let mut nearest: Vec<Evidence> = records.iter().rev().copied().collect();
    nearest.sort_by_cached_key(|it| (it.record.reason.demand != *key, Reverse(key.likeness(&it.record.reason.demand))));
    let (mut common, mut suspect) = (key.clone(), key.clone());
    let (mut taken, mut keys) = (Vec::new(), BTreeSet::new());
    for evidence in nearest {
        let still_suspect = suspect.in_common_with(&evidence.record.suspect);
        if still_suspect.is_empty() {
            continue;
        }
        suspect = still_suspect;
        common = common.in_common_with(&evidence.record.reason.demand);
        keys.insert(&evidence.record.reason.demand);
        taken.push(evidence);
        // Two unrelated workloads are no pattern: one of them may merely have been unlucky.
        let is_one_workload = keys.len() == 1 || (common.needs().is_some() && common.has_label());
        if is_enough(&taken) && (is_one_workload || keys.len() >= VAIN_NODES as usize) {
            return Some(common);
        }
    }
    None
}

/// Three vain nodes close a group, unless they all failed in one go.
fn is_enough_for_group(records: &[Evidence]) -> bool {
    let may_be_chance = records.iter().all(|evidence| evidence.record.may_be_chance());
    nodes(records) >= VAIN_NODES && (!may_be_chance || tries(records) > 1)
}

/// Three tries close every group, unless they were all made in one.
fn is_enough_everywhere(records: &[Evidence]) -> bool {
    records.iter().any(|evidence| evidence.group.id != records[0].group.id) && tries(records) >= VAIN_NODES
}

fn nodes(records: &[Evidence]) -> u32 {
    records.iter().fold(0, |sum, evidence| sum.saturating_add(evidence.record.nodes))
}

/// How many of the purchases were each made after the one before had failed.
fn tries(records: &[Evidence]) -> u32 {
    let mut spans: Vec<_> = records.iter().map(|evidence| (evidence.record.judged, evidence.record.since)).collect();
    spans.sort();
    let (mut count, mut last_failed) = (0, Timestamp::MIN);
    for (judged, bought) in spans {
        if bought >= last_failed {
            (count, last_failed) = (count + 1, judged);
        }
    }
    count
}
