//! Keeps a write of ours that comes late, or crosses someone else's, from costing a busy node.
//!
//! The instances are protected from scale-in before such a write, and newcomers too while one has no answer. If a
//! surplus then shows, the size is raised to hold it. When no write can cause one any more, the protection is cleared.

use jiff::{SignedDuration, Timestamp};

use super::withdrawal::last_lowering;
use crate::{
    actuator::{
        context::Context,
        gate::may_unprotect,
        intent::{Intent, Purpose},
    },
    cloud::GroupReading,
    node_group::{
        ledger::{Ledger, SURPLUS_WATCH, SizeEstimate},
        memory::Change,
    },
};

/// The time between reads after a withdrawal, or while one waits: a latecomer must be adopted before it is trimmed.
const CLOSE_READS: SignedDuration = SignedDuration::from_secs(2);
/// The time between reads for as long as anything is protected or at risk. A surplus lasts about twice as long.
const READS: SignedDuration = SignedDuration::from_secs(10);
/// How long a new size gets to show in reads before it is written again for a surplus.
const SIZE_SHOWS: SignedDuration = SignedDuration::from_secs(5);

/// Raises the size to hold a surplus that may be our doing. Scale-down then removes what is not needed, with a drain.
pub(super) fn keep(ledger: &Ledger, reading: &GroupReading, context: &Context) -> Option<Intent> {
    if !ledger.risks.may_have_caused(reading.size) || !ledger.has_surplus(reading) {
        return None;
    }
    let mut recent = ledger.writes.iter().filter(|entry| context.now < entry.write.at + SIZE_SHOWS);
    if recent.any(|entry| !entry.write.shown && matches!(entry.write.change, Change::Resize { from, to } if to > from))
    {
        return None;
    }
    let listed = ledger.writes.staying(reading).count() as u32;
    let to = listed.max(ledger.writes.size(reading, SizeEstimate::Ceiling)).min(reading.description.hard_bounds.max);
    (to > reading.size).then(|| Intent::set_size(reading.size, to, Purpose::KeepSurplus))
}

/// Protects the instances that have come, or lost their protection, while a write may still take effect.
pub(super) fn protect_newcomers(ledger: &Ledger, reading: &GroupReading, context: &Context) -> Option<Intent> {
    ledger.risks.in_doubt_until()?;
    let exposed = ledger.exposed(reading, context.nodes, context.now);
    (!exposed.is_empty()).then_some(Intent::Protect(exposed))
}

/// Clears our protection, which would get in the way of an instance refresh if it stayed.
pub(super) fn unprotect(ledger: &Ledger, now: Timestamp) -> Option<Intent> {
    let is_due = !ledger.protection.is_empty() && may_unprotect(ledger, now);
    is_due.then(|| Intent::Unprotect(ledger.protection.ours().cloned().collect()))
}

/// When to read next for all this. `withdrawing` says that a withdrawal waits for its protection to show.
pub(super) fn next_read(ledger: &Ledger, withdrawing: bool, read_at: Timestamp) -> Option<Timestamp> {
    let protected_at = ledger.protection.set_at().filter(|_| withdrawing);
    let latest = last_lowering(ledger).map(|(at, ..)| at).max(protected_at);
    if latest.is_some_and(|at| read_at < at + SURPLUS_WATCH) {
        return Some(read_at + CLOSE_READS);
    }
    (ledger.risks.is_open() || ledger.protection.needs_reads()).then_some(read_at + READS)
}
