//! Keeps the account of purchases in status, and shows the demands that are backed off.

use nodetide_core::{
    model::Name,
    node_group::{
        Group, NodeGroups,
        purchases::{DemandBackoff, Fault, IncreaseCause, LaunchReason, Purchase, VainCause, VainPurchase},
    },
};
use nodetide_crds::{DemandBackoffStatus, Instant, OpenPurchase, PurchaseReason, VainNodes};

use crate::text::whole_seconds;

/// How many backed-off demands a group's entry shows.
const SHOWN_BACKOFFS: usize = 3;

/// The demands that are backed off for what happened in this group.
pub(super) fn backoffs(group: &Group, node_groups: &NodeGroups) -> Vec<DemandBackoffStatus> {
    let render = |backoff: &DemandBackoff| DemandBackoffStatus {
        demand: backoff.subject.clone(),
        nodes: backoff.nodes,
        cause: backoff.fault.cause.as_str().to_owned(),
        message: backoff.fault.message.clone(),
        until: Instant(whole_seconds(backoff.until)),
        all_groups: backoff.everywhere,
    };
    node_groups.restrictions.in_force_for(&group.id).into_iter().take(SHOWN_BACKOFFS).map(render).collect()
}

pub(super) fn write_open(Purchase { since, reason, unfilled, instances }: &Purchase) -> OpenPurchase {
    OpenPurchase {
        since: Instant(*since),
        reason: write_reason(reason),
        unfilled: *unfilled,
        instances: instances.iter().map(Name::to_string).collect(),
    }
}

pub(super) fn read_open(stored: &OpenPurchase) -> Option<Purchase> {
    Some(Purchase {
        since: stored.since.0,
        reason: read_reason(&stored.reason)?,
        unfilled: stored.unfilled,
        instances: stored.instances.iter().map(|uid| uid.as_str().into()).collect(),
    })
}

pub(super) fn write_vain(record: &VainPurchase) -> VainNodes {
    let VainPurchase { since, reason, judged, nodes, instances, fault, was_used, suspect, served_elsewhere } = record;
    VainNodes {
        since: Instant(*since),
        reason: write_reason(reason),
        judged: Instant(*judged),
        nodes: *nodes,
        instances: instances.iter().map(Name::to_string).collect(),
        cause: fault.cause.as_str().to_owned(),
        message: fault.message.clone(),
        was_used: *was_used,
        cleared: reason.demand.without(suspect).to_string(),
        served_elsewhere: *served_elsewhere,
    }
}

pub(super) fn read_vain(stored: &VainNodes) -> Option<VainPurchase> {
    let reason = read_reason(&stored.reason)?;
    let known = VainCause::ALL.iter().find(|(_, word)| *word == stored.cause);
    // A cause that a later version wrote was in vain all the same.
    let cause = known.map_or(VainCause::DoesNotFit, |(cause, _)| *cause);
    Some(VainPurchase {
        since: stored.since.0,
        judged: stored.judged.0,
        nodes: stored.nodes,
        instances: stored.instances.iter().map(|uid| uid.as_str().into()).collect(),
        fault: Fault { cause, message: stored.message.clone() },
        was_used: stored.was_used,
        suspect: reason.demand.without(&stored.cleared.parse().ok()?),
        served_elsewhere: stored.served_elsewhere,
        reason,
    })
}

fn write_reason(LaunchReason { cause, demand, subject }: &LaunchReason) -> PurchaseReason {
    PurchaseReason { cause: cause.as_str().to_owned(), subject: subject.clone(), demand: demand.to_string() }
}

fn read_reason(stored: &PurchaseReason) -> Option<LaunchReason> {
    let (cause, _) = IncreaseCause::ALL.iter().find(|(_, word)| *word == stored.cause)?;
    Some(LaunchReason { cause: *cause, demand: stored.demand.parse().ok()?, subject: stored.subject.clone() })
}
