//! Stores a group's purchases: those that are still open, and those that were in vain.

use nodetide_core::node_group::purchases::{Fault, IncreaseCause, LaunchReason, Purchase, VainCause, VainPurchase};
use nodetide_crds::{Instant, OpenPurchase, PurchaseReason, VainNodes};

use super::{decode_names, encode_names};

pub(super) fn encode_open(Purchase { since, reason, unfilled, instances }: &Purchase) -> OpenPurchase {
    OpenPurchase {
        since: Instant(*since),
        reason: encode_reason(reason),
        unfilled: *unfilled,
        instances: encode_names(instances),
    }
}

pub(super) fn decode_open(stored: &OpenPurchase) -> Option<Purchase> {
    Some(Purchase {
        since: stored.since.0,
        reason: decode_reason(&stored.reason)?,
        unfilled: stored.unfilled,
        instances: decode_names(&stored.instances),
    })
}

pub(super) fn encode_vain(record: &VainPurchase) -> VainNodes {
    let VainPurchase { since, reason, judged, nodes, instances, fault, was_used, suspect, served_elsewhere } = record;
    VainNodes {
        since: Instant(*since),
        reason: encode_reason(reason),
        judged: Instant(*judged),
        nodes: *nodes,
        instances: encode_names(instances),
        cause: fault.cause.as_str().to_owned(),
        message: fault.message.clone(),
        was_used: *was_used,
        cleared: reason.demand.without(suspect).to_string(),
        served_elsewhere: *served_elsewhere,
    }
}

pub(super) fn decode_vain(stored: &VainNodes) -> Option<VainPurchase> {
    let reason = decode_reason(&stored.reason)?;
    let known = VainCause::ALL.iter().find(|(_, word)| *word == stored.cause);
    // A later release may have written a cause that this one does not know. The purchase was still in vain.
    let cause = known.map_or(VainCause::DoesNotFit, |(cause, _)| *cause);
    Some(VainPurchase {
        since: stored.since.0,
        judged: stored.judged.0,
        nodes: stored.nodes,
        instances: decode_names(&stored.instances),
        fault: Fault { cause, message: stored.message.clone() },
        was_used: stored.was_used,
        suspect: reason.demand.without(&stored.cleared.parse().ok()?),
        served_elsewhere: stored.served_elsewhere,
        reason,
    })
}

fn encode_reason(LaunchReason { cause, demand, subject }: &LaunchReason) -> PurchaseReason {
    PurchaseReason { cause: cause.as_str().to_owned(), subject: subject.clone(), demand: demand.to_string() }
}

fn decode_reason(stored: &PurchaseReason) -> Option<LaunchReason> {
    let (cause, _) = IncreaseCause::ALL.iter().find(|(_, word)| *word == stored.cause)?;
    Some(LaunchReason { cause: *cause, demand: stored.demand.parse().ok()?, subject: stored.subject.clone() })
}
