//! When a group may be written to: its share of the cloud's rate limit, and a pause for each sort of write that fails.

use jiff::{SignedDuration, Timestamp};

use crate::{
    actuator::intent::Intent,
    cloud::{CloudError, Conventions, retry::RetryState},
};

/// How long a failure is remembered after its pause has ended. If nothing was tried again by then, nothing needs it.
const FORGET_AFTER: SignedDuration = SignedDuration::from_mins(2);

/// The sorts of write. Each needs a permission of its own, so one that fails must not hold up the others.
#[derive(Debug, Clone, Copy)]
pub(super) enum Sort {
    Resize,
    Remove,
    Protect,
}

impl Intent {
    pub(super) fn sort(&self) -> Sort {
        match self {
            Self::Resize { .. } => Sort::Resize,
            Self::Remove { .. } => Sort::Remove,
            Self::Protect(_) | Self::Unprotect(_) => Sort::Protect,
        }
    }
}

/// When a group may be written to.
#[derive(Debug, Default)]
pub(super) struct Pauses {
    troubles: [Option<RetryState>; 3],
    /// When the cloud's budget of writes will be full again.
    rested_at: Timestamp,
}

impl Pauses {
    pub fn troubles(&self) -> impl Iterator<Item = &RetryState> {
        self.troubles.iter().flatten()
    }

    /// The failure that writes of this sort are waiting out. Throttling pauses every sort.
    pub fn of(&self, sort: Sort, now: Timestamp) -> Option<&RetryState> {
        let throttled = self.troubles().filter(|trouble| trouble.is_throttling());
        self.troubles[sort as usize].iter().chain(throttled).find(|trouble| now < trouble.retry_at)
    }

    /// When the next pause ends.
    pub fn next_end(&self, now: Timestamp) -> Option<Timestamp> {
        self.troubles().map(|trouble| trouble.retry_at).filter(|end| *end > now).min()
    }

    /// When the rate limit allows the next write.
    pub fn next_turn(&self, conventions: &Conventions) -> Timestamp {
        self.rested_at - conventions.write_interval * conventions.write_burst.saturating_sub(1).min(1000) as i32
    }

    pub fn sent(&mut self, conventions: &Conventions, now: Timestamp) {
        self.rested_at = self.rested_at.max(now) + conventions.write_interval;
    }

    pub fn succeeded(&mut self, sort: Sort) {
        self.troubles[sort as usize] = None;
    }

    /// Notes a failure, and says whether they have been going on for a while.
    pub fn failed(&mut self, sort: Sort, error: CloudError, now: Timestamp, rng: &mut fastrand::Rng) -> bool {
        let slot = &mut self.troubles[sort as usize];
        RetryState::record(slot, error, now, rng);
        slot.as_ref().is_some_and(RetryState::is_lasting)
    }

    pub fn forget_the_past(&mut self, now: Timestamp) {
        for slot in &mut self.troubles {
            slot.take_if(|trouble| now > trouble.retry_at + FORGET_AFTER);
        }
    }
}
