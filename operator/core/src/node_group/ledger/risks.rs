//! For how long a write of ours could leave a group with more instances than its size.
//!
//! The cloud trims such a surplus by picking victims. Without conditional writes, any new size or decrement can cause
//! one: it may cross a change by someone else, or take effect long after we have given up on it.

use jiff::{SignedDuration, Timestamp};

use super::READ_LAG;
use crate::{
    cloud::GroupReading,
    node_group::memory::{Change, GroupMemory},
};

/// How long after a write a surplus is watched for. Clouds trim one in about a third of this.
pub(crate) const SURPLUS_WATCH: SignedDuration = SignedDuration::from_secs(60);
/// How long after it was signed AWS still accepts a request.
pub(super) const LANDS_WITHIN: SignedDuration = SignedDuration::from_mins(15);
/// How often in a row a surplus is held. A size that holds one can cross another change too. But an instance refresh
/// makes a surplus of its own at any size, so holding one after another would have no end.
const MAX_HOLDS: u32 = 2;

/// The writes to one group that may have caused a surplus, or still may.
#[derive(Debug, Default)]
pub(crate) struct Risks {
    /// Until when we watch after writes that the cloud has answered.
    watched_until: Option<Timestamp>,
    /// The lowest size that those writes can have left. A lower one is someone else's doing.
    lowest_size: u32,
    /// How many of the last of them were written to hold a surplus.
    holds: u32,
    /// The size that the last one set, once there have been [`MAX_HOLDS`].
    kept_at: Option<u32>,
    unanswered: Vec<Unanswered>,
    /// Until when a call to protect instances that got no answer may take effect. It can cause no surplus.
    protecting_until: Option<Timestamp>,
}

/// A write that got no answer.
#[derive(Debug)]
struct Unanswered {
    until: Timestamp,
    /// When it was sent and the size that it sets, if no other write of ours could explain that size in a read.
    telltale: Option<(Timestamp, u32)>,
}

impl Risks {
    pub fn restore(memory: &GroupMemory) -> Self {
        let mut risks = Self { watched_until: memory.watched_until, ..Self::default() };
        risks.unanswered.extend(memory.in_doubt_until.map(|until| Unanswered { until, telltale: None }));
        // The last process may have sent these just before it ended.
        for write in memory.writes.iter().filter(|write| !write.done && write.launch.is_none()) {
            if !matches!(write.change, Change::Remove { shrink: false, .. }) {
                risks.unanswered(write.at, None);
            }
        }
        risks
    }

    pub fn remember(&self, memory: &mut GroupMemory) {
        memory.watched_until = self.watched_until;
        memory.in_doubt_until = self.in_doubt_until();
    }

    pub fn is_open(&self) -> bool {
        self.watched_until.or(self.in_doubt_until()).is_some()
    }

    /// Until when a write may still take effect unseen.
    pub fn in_doubt_until(&self) -> Option<Timestamp> {
        self.unanswered.iter().map(|write| write.until).max().max(self.protecting_until)
    }

    /// Whether a surplus in a group of this size may be our doing.
    pub fn may_have_caused(&self, size: u32) -> bool {
        let is_watched =
            self.watched_until.is_some() && (self.lowest_size..self.kept_at.unwrap_or(u32::MAX)).contains(&size);
        is_watched || !self.unanswered.is_empty()
    }

    /// Notes that a write is being sent. A size that it can lead to no longer tells of an earlier write.
    pub fn sending(&mut self, change: &Change) {
        for write in &mut self.unanswered {
            write.telltale.take_if(|(_, awaited)| !matches!(change, Change::Resize { to, .. } if to != awaited));
        }
    }

    /// Notes that the cloud has set this size.
    pub fn resized(&mut self, size: u32, keeps_surplus: bool, now: Timestamp) {
        self.holds = if keeps_surplus { self.holds + 1 } else { 0 };
        self.kept_at = (self.holds >= MAX_HOLDS).then_some(size);
        self.watch(size, now + SURPLUS_WATCH);
    }

    /// Notes that the cloud has carried out a decrement. That applies to whatever size it finds, so no read is sure
    /// to be of a time after it until the stalest would be.
    pub fn decremented(&mut self, now: Timestamp) {
        (self.holds, self.kept_at) = (0, None);
        self.watch(0, now + READ_LAG);
    }

    fn watch(&mut self, lowest_size: u32, until: Timestamp) {
        self.lowest_size = if self.watched_until.is_some() { self.lowest_size.min(lowest_size) } else { lowest_size };
        self.watched_until = self.watched_until.max(Some(until));
    }

    /// Notes that a write got no answer. A read with the `telltale` size would show that it has taken effect.
    pub fn unanswered(&mut self, sent_at: Timestamp, telltale: Option<u32>) {
        let until = sent_at + LANDS_WITHIN + READ_LAG;
        if telltale.is_none() {
            self.unanswered.retain(|earlier| earlier.until > until);
        }
        self.unanswered.push(Unanswered { until, telltale: telltale.map(|size| (sent_at, size)) });
    }

    /// Notes that a call to protect instances got no answer.
    pub fn protection_unanswered(&mut self, sent_at: Timestamp) {
        self.protecting_until = Some(sent_at + LANDS_WITHIN + READ_LAG);
    }

    /// Takes in a reading. Only a read can end a risk, so that an outage of ours or the cloud's ends none.
    pub fn observe(&mut self, reading: &GroupReading, has_surplus: bool, is_resizing: bool, read_at: Timestamp) {
        if !reading.description.conventions.size_is_goal {
            *self = Self::default();
        }
        // A surplus over the cloud's own maximum is there because someone has lowered that, and cannot be held.
        let can_be_held = reading.size < reading.description.hard_bounds.max;
        if has_surplus && can_be_held && self.may_have_caused(reading.size) {
            // The next read may be an older one that shows no surplus.
            self.watch(reading.size, read_at + READ_LAG);
        }
        for write in &mut self.unanswered {
            if let Some((sent_at, _)) = write.telltale.take_if(|(_, size)| *size == reading.size) {
                write.until = (sent_at + READ_LAG).max(read_at + SURPLUS_WATCH);
            }
        }
        self.unanswered.retain(|write| read_at < write.until);
        self.protecting_until.take_if(|until| read_at >= *until);
        // A read from before our new size cannot show what came of it.
        self.watched_until.take_if(|until| read_at >= *until && !is_resizing);
    }
}
