//! Our own writes, replayed over a reading that may not show them yet.

use std::cell::LazyCell;

use jiff::{SignedDuration, Timestamp};

use super::{READ_LAG, risks::LANDS_WITHIN};
use crate::{
    cloud::{GroupReading, Instance, InstanceState},
    model::Name,
    node_group::memory::{Change, Write},
};

/// How long a write that no read has shown is believed. After that the reads are right and someone has undone it.
const UNSHOWN_FOR: SignedDuration = SignedDuration::from_mins(10);

/// A write, and what we have seen of it.
#[derive(Debug, Clone)]
pub(crate) struct TrackedWrite {
    pub write: Write,
    /// Whether its reply or its operation is outstanding.
    pub open: bool,
    /// The version on which it was conditional.
    pub version: Option<Name>,
    /// For a launch that was answered, one of its instances.
    pub launched: Option<Name>,
}

impl TrackedWrite {
    /// Whether it may never have reached the cloud, and nothing will tell us but a read.
    pub fn is_in_doubt(&self) -> bool {
        !self.write.done && !self.open
    }

    /// Whether it is a lowering that is in doubt. Nothing rests on such a write, and it is simply made again.
    pub fn is_doubtful_lowering(&self) -> bool {
        self.is_in_doubt() && is_resize(self) && !is_raise(self)
    }
}

/// Which way to err where the true size is not known.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum SizeEstimate {
    /// Every increase and removal takes effect, and a size that others set afterwards stands. Plans use this.
    Likely,
    /// The same, but a removal counts only once it is certain. An increase is added to this.
    High,
    /// Also, a recent increase that a read no longer shows still stands. Writing less could make the cloud pick victims.
    Ceiling,
}

/// A group's recent writes, oldest first.
#[derive(Debug, Clone, Default)]
pub(crate) struct Writes(Vec<TrackedWrite>);

impl Writes {
    pub fn restore(writes: Vec<Write>) -> Self {
        Self(
            writes
                .into_iter()
                .map(|write| TrackedWrite { write, open: false, version: None, launched: None })
                .collect(),
        )
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &TrackedWrite> {
        self.0.iter()
    }

    /// Enters a write that is being sent. A repeat takes the place of the first, whose time this returns.
    pub fn begin(&mut self, write: Write, version: Option<Name>) -> Option<Timestamp> {
        let entry = TrackedWrite { write, open: true, version, launched: None };
        // A resize that a read has shown is over, and the same sizes again are a write of their own.
        let is_open = |old: &TrackedWrite| old.is_in_doubt() && !(old.write.shown && is_resize(old));
        let is_same = |old: &Write| old.change == entry.write.change && old.launch == entry.write.launch;
        let first = self.0.iter().position(|old| is_open(old) && is_same(&old.write));
        match first {
            Some(at) => Some(std::mem::replace(&mut self.0[at], entry).write.at),
            None => {
                self.0.push(entry);
                None
            }
        }
    }

    /// Enters an increase that someone else made, so that an older read cannot lead us to write less.
    pub fn witness(&mut self, from: u32, to: u32, now: Timestamp) {
        let write = Write { at: now, change: Change::Resize { from, to }, launch: None, done: true, shown: true };
        self.0.push(TrackedWrite { write, open: false, version: None, launched: None });
    }

    /// The latest entry for this change.
    pub fn find(&mut self, change: &Change) -> Option<&mut TrackedWrite> {
        self.0.iter_mut().rev().find(|entry| entry.write.change == *change)
    }

    /// The entry for the launch with this token.
    pub fn find_launch(&mut self, token: &Name) -> Option<&mut TrackedWrite> {
        self.0.iter_mut().find(|entry| entry.write.launch.as_ref().is_some_and(|launch| launch.token == *token))
    }

    /// Takes out a write that is known to have had no effect.
    pub fn forget(&mut self, change: &Change) {
        if let Some(at) = self.0.iter().rposition(|entry| entry.write.change == *change) {
            self.0.remove(at);
        }
    }

    /// Whether we are removing this instance, or have removed it.
    pub fn removes(&self, uid: &Name) -> bool {
        self.0.iter().any(|entry| matches!(&entry.write.change, Change::Remove { instance, .. } if instance == uid))
    }

    /// Whether we are removing this instance, and that can still fail.
    pub fn may_keep(&self, uid: &Name) -> bool {
        let mut open = self.0.iter().filter(|entry| !entry.write.done);
        open.any(|entry| matches!(&entry.write.change, Change::Remove { instance, .. } if instance == uid))
    }

    /// The greatest size that the cloud may still fill. A lowering counts only once a read shows it, since that read
    /// also lists an instance that was launched just before.
    pub fn greatest_size(&self, reading: &GroupReading) -> u32 {
        match self.0.iter().rfind(|entry| is_resize(entry)) {
            Some(TrackedWrite { write: Write { change: Change::Resize { from, to }, shown, .. }, .. }) if to < from => {
                self.size(reading, SizeEstimate::High).max(if *shown { 0 } else { *from })
            }
            _ if reading.version.is_some() => self.size(reading, SizeEstimate::High),
            _ => self.size(reading, SizeEstimate::Ceiling),
        }
    }

    /// Whether a resize that we count on has not been seen to take effect.
    pub fn is_resizing(&self) -> bool {
        self.0.iter().any(|entry| !entry.write.shown && is_resize(entry) && !entry.is_doubtful_lowering())
    }

    /// The instances that count towards the size and that we are not removing.
    pub fn staying<'a>(&'a self, reading: &'a GroupReading) -> impl Iterator<Item = &'a Instance> {
        reading.instances.iter().filter(|instance| is_counted(instance) && !self.removes(&instance.uid))
    }

    /// Notes which writes this reading shows.
    pub fn confirm(&mut self, reading: &GroupReading) {
        // A read that misses a removal is older than every resize after it, whatever size it has.
        let mut behind = false;
        for entry in &mut self.0 {
            match &entry.write.change {
                Change::Remove { instance, .. } if counts_towards_size(reading, instance) => behind |= entry.write.done,
                Change::Remove { .. } => entry.write.shown = true,
                Change::Resize { from, to } => {
                    let reached = if to >= from { reading.size >= *to } else { reading.size != *from };
                    let superseded = entry.write.done && entry.version.is_some() && entry.version != reading.version;
                    let listed =
                        entry.launched.as_ref().is_some_and(|id| reading.instances.iter().any(|it| it.id == *id));
                    entry.write.shown |= listed || !behind && (reached || superseded);
                }
            }
        }
        // A resize is absolute, so one that has been seen says all about those before it.
        if let Some(last) = self.0.iter().rposition(|entry| entry.write.shown && is_raise(entry)) {
            self.0[..last].iter_mut().filter(|entry| is_resize(entry)).for_each(|entry| entry.write.shown = true);
        }
    }

    /// Drops what has been kept for long enough. `read_at` is when the latest good read began, so an outage
    /// of the cloud does not run the clock down.
    pub fn expire(&mut self, read_at: Timestamp) {
        self.0.retain(|entry| {
            let kept_for = match entry.write {
                // The next read may come from a replica that lags.
                Write { shown: true, .. } => READ_LAG,
                // Its node must not be put back in service while the termination can still arrive.
                Write { change: Change::Remove { .. }, done: false, .. } => LANDS_WITHIN,
                Write { .. } => UNSHOWN_FOR,
            };
            entry.open || read_at.duration_since(entry.write.at) < kept_for
        });
    }

    /// The group's size, with the writes that this reading misses.
    pub fn size(&self, reading: &GroupReading, estimate: SizeEstimate) -> u32 {
        // Going by the reading is right if someone has raised the size since our writes, and going by our last
        // increase is right if the reading is older than that. Too high is the safe side.
        let size = self.replay(reading, estimate, false).max(self.replay(reading, estimate, true));
        // A conditional write only succeeds if the size that was read still stands, however old the instances are.
        if estimate != SizeEstimate::Likely && reading.version.is_some() { size.max(reading.size) } else { size }
    }

    fn replay(&self, reading: &GroupReading, estimate: SizeEstimate, with_increases: bool) -> u32 {
        let mut size = reading.size;
        // Once a resize has replaced the reading's size, the reading has no say in what came after.
        let mut replaced = false;
        let staying = LazyCell::new(|| self.staying(reading).count());
        // A read with the version that a write has replaced is older than that write, even if a later read came first.
        let mut is_older = false;
        for entry in &self.0 {
            is_older |= entry.write.done && entry.version.is_some() && entry.version == reading.version;
            match entry.write.change {
                Change::Remove { ref instance, shrink } => {
                    let lowers = shrink && (entry.write.done || estimate == SizeEstimate::Likely);
                    // A cloud may lower the size before it stops listing the instance. The others then show that.
                    if lowers && (replaced || counts_towards_size(reading, instance) && size as usize > *staying) {
                        size = size.saturating_sub(1);
                    }
                }
                Change::Resize { from, to } if to >= from => {
                    if with_increases
                        && size < to
                        && (!entry.write.shown || is_older || estimate == SizeEstimate::Ceiling)
                    {
                        (size, replaced) = (to, true);
                    }
                }
                Change::Resize { from, to } => {
                    if entry.write.done && size == from && (replaced || !entry.write.shown) {
                        (size, replaced) = (to, true);
                    }
                }
            }
        }
        size
    }
}

fn is_resize(entry: &TrackedWrite) -> bool {
    matches!(entry.write.change, Change::Resize { .. })
}

fn is_raise(entry: &TrackedWrite) -> bool {
    matches!(entry.write.change, Change::Resize { from, to } if to >= from)
}

/// Whether the reading lists this instance as part of the group's size.
pub(crate) fn counts_towards_size(reading: &GroupReading, uid: &Name) -> bool {
    reading.instances.iter().any(|instance| instance.uid == *uid && is_counted(instance))
}

pub(super) fn is_counted(instance: &Instance) -> bool {
    !matches!(instance.state, InstanceState::Leaving | InstanceState::Parked)
}
