//! Takes back capacity that the cloud could not deliver: the only time that we lower a size without naming an instance.
//!
//! A launch can succeed between our read and our write, and the cloud then trims the surplus by picking a victim. The
//! gate sees to it that the other instances are protected. A latecomer is then adopted by raising the size again.

use jiff::Timestamp;

use crate::{
    actuator::{
        context::Context,
        gate::Gate,
        intent::{Intent, Purpose},
    },
    cloud::GroupReading,
    node_group::{
        Group,
        ledger::{Ledger, SURPLUS_WATCH, SizeEstimate},
        memory::Change,
    },
};

/// The write that withdraws our failed requests, as far as the minimum lets us.
pub(super) fn lowering(ledger: &Ledger, reading: &GroupReading, group: &Group) -> Option<Intent> {
    let failed = ledger.requests.unfilled(|request| request.ours && request.failed);
    let settled = || ledger.writes.iter().all(|entry| entry.write.shown && !entry.open || entry.is_doubtful_lowering());
    if failed == 0 || !reading.description.conventions.size_is_goal || !settled() {
        return None;
    }
    let from = reading.size;
    let to = from.saturating_sub(failed).max(ledger.writes.staying(reading).count() as u32).max(group.bounds.min);
    // A read that misses any write that we know of may miss instances too, and those would go unprotected.
    let current =
        [SizeEstimate::Likely, SizeEstimate::Ceiling].iter().all(|kind| ledger.writes.size(reading, *kind) == from);
    (to < from && current).then(|| Intent::set_size(from, to, Purpose::Withdraw))
}

/// Raises the size again if an instance was launched while it was being lowered.
pub(super) fn adoption(gate: &mut Gate, ledger: &Ledger, reading: &GroupReading, context: &Context) -> Option<Intent> {
    let (at, before, lowered) = last_lowering(ledger)?;
    let unconfirmed =
        ledger.writes.iter().next_back().is_some_and(|last| last.is_doubtful_lowering() && !last.write.shown);
    let size = if unconfirmed { lowered } else { ledger.writes.size(reading, SizeEstimate::Likely) };
    let mut present = ledger.writes.staying(reading).count() as u32;
    if context.now < at + SURPLUS_WATCH {
        present += gate.latecomers(context.cluster.nodes(), at, reading, context);
    }
    let present = present.min(before);
    // Any other size is someone else's doing, and theirs to keep.
    let to = present.max(ledger.writes.size(reading, SizeEstimate::Ceiling));
    ((lowered..before).contains(&size) && present > size).then(|| Intent::set_size(size, to, Purpose::Adopt))
}

/// When we last lowered the size, from what and to what.
pub(super) fn last_lowering(ledger: &Ledger) -> Option<(Timestamp, u32, u32)> {
    ledger.writes.iter().rev().find_map(|entry| match entry.write.change {
        Change::Resize { from, to } if to < from => Some((entry.write.at, from, to)),
        _ => None,
    })
}
