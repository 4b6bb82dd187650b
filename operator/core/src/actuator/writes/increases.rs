//! Works out the write for an increase: a launch where the group takes one, and otherwise a new size.

use jiff::{SignedDuration, Timestamp};

use super::{Executor, RESEND_AFTER};
use crate::{
    actuator::{
        context::Context,
        intent::{Intent, Purpose},
    },
    cloud::{GroupReading, Launch},
    model::Name,
    node_group::{
        Group,
        ledger::{Ledger, SizeEstimate, TrackedWrite},
        memory::Change,
    },
};

/// How long sizes are written after a launch was refused, before another is tried.
pub(crate) const LAUNCH_RETRY: SignedDuration = SignedDuration::from_mins(15);

impl Executor {
    pub(super) fn increase(
        &self,
        ledger: &Ledger,
        reading: &GroupReading,
        group: &Group,
        context: &Context,
    ) -> Option<Intent> {
        let stored = self.stored.as_ref().map(|stored| &stored.intent);
        // Increases that come after a write was stored wait for the next, or a stream of them would starve it.
        let parts = match stored {
            Some(Intent::Resize { purpose: Purpose::Planned(parts), .. }) => self.planned.len().min(*parts),
            _ => self.planned.len(),
        };
        let count: u32 = self.planned[..parts].iter().map(|increase| increase.to - increase.from).sum();
        let (from, to) = raise(ledger, reading, group, count)?;
        if !self.launches(reading, context.may_launch, context.now) {
            return Some(Intent::set_size(from, to, Purpose::Planned(parts)));
        }
        let count = count.min(to - from);
        let unsent = stored.filter(|intent| !intent.is_repeat()).and_then(Intent::launch);
        let launch = unsent.filter(|launch| launch.count() == count).cloned().unwrap_or_else(|| Launch {
            token: format!("{:032x}", context.nonce).into(),
            zones: spread(ledger, reading, count),
        });
        Some(Intent::Resize { from, to: from + count, purpose: Purpose::Planned(parts), launch: Some(launch) })
    }

    /// Whether the group is asked for instances, and not given a size.
    pub(super) fn launches(&self, reading: &GroupReading, may_launch: bool, now: Timestamp) -> bool {
        let description = &reading.description;
        may_launch
            && description.supports_launch
            && !description.zones.is_empty()
            && self.launch_refused_at.is_none_or(|at| now >= at + LAUNCH_RETRY)
    }
}

/// The sizes before and after adding `count` nodes, if that can be written without lowering the true size.
pub(super) fn raise(ledger: &Ledger, reading: &GroupReading, group: &Group, count: u32) -> Option<(u32, u32)> {
    let from = ledger.writes.size(reading, SizeEstimate::High);
    let ceiling = if reading.version.is_some() { from } else { ledger.writes.size(reading, SizeEstimate::Ceiling) };
    let to = from.saturating_add(count).max(ceiling).min(group.bounds.max);
    (count > 0 && to > from && to >= ceiling).then_some((from, to))
}

/// Gives each new instance to the emptiest zone, as the cloud would. It evens zones out by terminating instances.
fn spread(ledger: &Ledger, reading: &GroupReading, count: u32) -> Vec<(Name, u32)> {
    let zones = &reading.description.zones;
    let in_zone = |zone: &Name| {
        let listed = ledger.writes.staying(reading).filter(|instance| instance.zone.as_ref() == Some(zone));
        let unshown = ledger.writes.iter().filter(|entry| !entry.write.shown).flat_map(|entry| &entry.write.launch);
        let asked = unshown.flat_map(|launch| &launch.zones).filter(|(other, _)| other == zone);
        listed.count() as u32 + asked.map(|(_, count)| count).sum::<u32>()
    };
    let present: Vec<u32> = zones.iter().map(in_zone).collect();
    let mut added = vec![0; zones.len()];
    for _ in 0..count {
        if let Some(emptiest) = (0..zones.len()).min_by_key(|&zone| present[zone] + added[zone]) {
            added[emptiest] += 1;
        }
    }
    zones.iter().cloned().zip(added).collect()
}

/// An increase that neither a reply nor a read has confirmed.
pub(super) fn repeated_increase(
    ledger: &Ledger,
    reading: &GroupReading,
    group: &Group,
    now: Timestamp,
) -> Option<Intent> {
    if reading.description.cannot_launch.is_some() {
        return None;
    }
    // A size that was written later was computed with it. A launch that was sent later only adds its own instances.
    let last = ledger.writes.iter().next_back()?;
    let launches = ledger.writes.iter().rev().map_while(|entry| entry.write.launch.as_ref().map(|_| entry));
    launches.chain([last]).find_map(|entry| repeat(entry, reading, group, now))
}

fn repeat(entry: &TrackedWrite, reading: &GroupReading, group: &Group, now: Timestamp) -> Option<Intent> {
    let Change::Resize { from, to } = entry.write.change else { return None };
    let is_due = to > from && entry.is_in_doubt() && !entry.write.shown && now >= entry.write.at + RESEND_AFTER;
    let launch = entry.write.launch.clone();
    let would_lower = launch.is_none() && to < reading.size;
    (is_due && !would_lower && to <= group.bounds.max).then_some(Intent::Resize {
        from,
        to,
        purpose: Purpose::Repeat,
        launch,
    })
}
