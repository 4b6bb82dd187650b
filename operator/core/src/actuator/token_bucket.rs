//! Keeps our calls within a cloud's rate limit.

use jiff::{SignedDuration, Timestamp};

/// A token bucket that gains one token in each `interval`. It reads no clock, so that it can run in simulated time.
#[derive(Debug, Default)]
pub(crate) struct TokenBucket {
    full_at: Timestamp,
}

impl TokenBucket {
    /// When a bucket that holds `burst` tokens next has one. The time may be in the past.
    pub fn next_token(&self, interval: SignedDuration, burst: u32) -> Timestamp {
        // The cap keeps the arithmetic in range for a provider that declares no real limit.
        let spare_tokens = burst.saturating_sub(1).min(1000);
        self.full_at - interval * spare_tokens as i32
    }

    pub fn take(&mut self, interval: SignedDuration, now: Timestamp) {
        self.full_at = self.full_at.max(now) + interval;
    }
}
