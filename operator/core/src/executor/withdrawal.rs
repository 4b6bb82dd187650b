//! Takes back capacity that the cloud could not deliver: the only time that we lower a size without naming an instance.
//!
//! A launch can succeed between our read and our write, and the cloud then trims the surplus by picking a victim. So
//! every instance is protected first, and a read must show that. Then the size is lowered, a latecomer is adopted by
//! raising it again, and only after a quiet while is the protection cleared.

use jiff::{SignedDuration, Timestamp};

use super::{
    Context,
    intent::{Intent, Purpose},
};
use crate::{
    cloud::{GroupReading, Instance},
    fleet::Group,
    ledger::{Estimate, Ledger},
    memory::Change,
    model::{Name, ZONE_LABEL},
};

/// How long after lowering a size we watch for a latecomer. Clouds trim a surplus in about a third of this.
const WATCH: SignedDuration = SignedDuration::from_secs(60);
/// The time between reads meanwhile: a latecomer must be adopted before it is trimmed.
const WATCH_READS: SignedDuration = SignedDuration::from_secs(2);
/// How long protection gets to show in reads before it is set again.
const PROTECT_AGAIN: SignedDuration = SignedDuration::from_secs(30);

/// How long a Node that no read lists may be a latecomer. After that it is taken to be someone else's.
const STRANGER_FOR: SignedDuration = SignedDuration::from_mins(5);

/// How long a read may still show a protection that we have cleared. After that, one that shows is a person's.
const RELEASE_SHOWS: SignedDuration = SignedDuration::from_mins(3);

/// What a withdrawal knows beyond the ledger.
#[derive(Debug, Default)]
pub(super) struct Withdrawal {
    /// When protection was last set.
    protected_at: Option<Timestamp>,
    /// Instances whose protection we have cleared, although an old read may still show it.
    released: Vec<Name>,
    released_at: Timestamp,
}

impl Withdrawal {
    /// The next step towards withdrawing what has failed.
    pub fn next(&self, ledger: &Ledger, reading: &GroupReading, context: &Context) -> Option<Intent> {
        let (from, to) = lowering(ledger, reading, context.group?)?;
        let doubted = if context.now < self.released_at + RELEASE_SHOWS { &self.released[..] } else { &[] };
        let exposed = |instance: &&Instance| !instance.protected || doubted.contains(&instance.id);
        let instances: Vec<Name> = ledger.writes.staying(reading).filter(exposed).map(|one| one.id.clone()).collect();
        if instances.is_empty() {
            let lately = context.now - STRANGER_FOR;
            let safe = strangers(reading, context, lately) == 0 && ledger.instance_missed_at < Some(lately);
            return safe.then_some(Intent::Resize { from, to, purpose: Purpose::Withdraw });
        }
        let asked = instances.iter().all(|id| ledger.protected.contains(id))
            && self.protected_at.is_some_and(|at| context.now < at + PROTECT_AGAIN);
        (!asked).then_some(Intent::Protect { instances, protected: true })
    }

    /// Raises the size again if an instance was launched while it was being lowered.
    pub fn adoption(&self, ledger: &Ledger, reading: &GroupReading, context: &Context) -> Option<Intent> {
        let (at, before, lowered) = last_lowering(ledger)?;
        let unconfirmed =
            ledger.writes.iter().next_back().is_some_and(|last| last.is_doubtful_lowering() && !last.write.shown);
        let size = if unconfirmed { lowered } else { ledger.writes.size(reading, Estimate::Likely) };
        let listed = ledger.writes.staying(reading).count() as u32;
        let unlisted = if context.now < at + WATCH { strangers(reading, context, at - STRANGER_FOR) } else { 0 };
        let present = (listed + unlisted).min(before);
        // Any other size or surplus is someone else's doing, and theirs to keep.
        let to = present.max(ledger.writes.size(reading, Estimate::Ceiling));
        ((lowered..before).contains(&size) && present > size).then_some(Intent::Resize {
            from: size,
            to,
            purpose: Purpose::Adopt,
        })
    }

    /// Clears our protection once reads have shown, for a while, that there is no surplus.
    pub fn release(&self, ledger: &Ledger, reading: &GroupReading, context: &Context) -> Option<Intent> {
        let busy = ledger.protected.is_empty()
            || ledger.writes.is_resizing()
            || last_lowering(ledger).is_some_and(|(at, ..)| context.now < at + WATCH)
            || context.group.is_some_and(|group| lowering(ledger, reading, group).is_some());
        if busy {
            return None;
        }
        let listed = ledger.writes.staying(reading).map(|instance| instance.id.clone());
        let instances: Vec<Name> = listed.filter(|id| ledger.protected.contains(id)).collect();
        // The rest seem to be gone, and naming none forgets them. But a read may only be too old to list them yet.
        let are_gone =
            ledger.writes.iter().next().is_none() && self.protected_at.is_none_or(|at| context.now > at + STRANGER_FOR);
        (!instances.is_empty() || are_gone).then_some(Intent::Protect { instances, protected: false })
    }

    /// When to read next, while protection or a latecomer is awaited.
    pub fn next_read(&self, ledger: &Ledger, read_at: Timestamp) -> Option<Timestamp> {
        let latest = last_lowering(ledger).map(|(at, ..)| at).max(self.protected_at);
        latest.filter(|at| read_at < *at + WATCH).map(|_| read_at + WATCH_READS)
    }

    /// Notes that protection was set.
    pub fn protected(&mut self, instances: &[Name], now: Timestamp) {
        self.released.retain(|id| !instances.contains(id));
        self.protected_at = Some(now);
    }

    /// Notes that protection is being cleared.
    pub fn releasing(&mut self, instances: &[Name], reading: &GroupReading, now: Timestamp) {
        self.released_at = now;
        self.released.retain(|id| !instances.contains(id) && reading.instances.iter().any(|listed| listed.id == *id));
        self.released.extend_from_slice(instances);
    }
}

/// The sizes before and after withdrawing our failed requests, as far as the minimum lets us.
fn lowering(ledger: &Ledger, reading: &GroupReading, group: &Group) -> Option<(u32, u32)> {
    let failed = ledger.requests.unfilled(|request| request.ours && request.failed);
    let settled = || ledger.writes.iter().all(|entry| entry.write.shown && !entry.open || entry.is_doubtful_lowering());
    if failed == 0 || !reading.description.conventions.size_is_goal || !settled() {
        return None;
    }
    let from = reading.size;
    let to = from.saturating_sub(failed).max(ledger.writes.staying(reading).count() as u32).max(group.bounds.min);
    // A read that misses any write that we know of may miss instances too, and those would go unprotected.
    let current = [Estimate::Likely, Estimate::Ceiling].iter().all(|kind| ledger.writes.size(reading, *kind) == from);
    (to < from && current).then_some((from, to))
}

/// When we last lowered the size, from what and to what.
fn last_lowering(ledger: &Ledger) -> Option<(Timestamp, u32, u32)> {
    ledger.writes.iter().rev().find_map(|entry| match entry.write.change {
        Change::Resize { from, to } if to < from => Some((entry.write.at, from, to)),
        _ => None,
    })
}

/// How many Nodes have lately joined in the group's zones without any read listing them. Reads can lag, so these
/// may be its latecomers.
fn strangers(reading: &GroupReading, context: &Context, since: Timestamp) -> u32 {
    let zones = &reading.description.zones;
    let new =
        context.cluster.nodes().filter(|node| node.created >= since && context.fleet.member(&node.name).is_none());
    new.filter(|node| node.labels.value(ZONE_LABEL).is_none_or(|zone| zones.contains(zone))).count() as u32
}
