//! When to try again: deadlines, pauses that double, and a run of failed calls.
//!
//! This is our own because retry libraries sleep and draw their own jitter. The core has no clock, and the simulation
//! runs it in virtual time from a seed.

use jiff::{SignedDuration, Timestamp};

use super::error::{CloudError, CloudErrorKind};

const FIRST_PAUSE: SignedDuration = SignedDuration::from_secs(1);
/// The longest pause that we choose ourselves, so that a cloud that has recovered is noticed soon.
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_secs(60);
/// The longest `Retry-After` that is believed. Beyond it, one bad header could stop scaling for good.
const LONGEST_REQUESTED_PAUSE: SignedDuration = SignedDuration::from_hours(1);
/// Failures that are over within this time are not worth a condition, or sending pods to a worse group.
const BRIEF: SignedDuration = SignedDuration::from_secs(10);

/// Sets a deadline to `time`, unless it is earlier already.
pub(crate) fn keep_earliest(deadline: &mut Option<Timestamp>, time: Timestamp) {
    *deadline = Some(deadline.map_or(time, |earlier| earlier.min(time)));
}

/// The pause after a failure that follows so many `earlier` ones in a row: `first`, doubling up to `longest`.
pub(crate) fn doubling_pause(first: SignedDuration, earlier: u32, longest: SignedDuration) -> SignedDuration {
    first.saturating_mul(1 << earlier.min(30)).min(longest)
}

/// A run of failed calls of one sort, and when to make the next.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct RetryState {
    /// The first failure of the latest kind. Keeping the last would rewrite status for every new request id.
    pub error: CloudError,
    /// When the first call of the run failed.
    pub since: Timestamp,
    pub retry_at: Timestamp,
    failures: u32,
}

impl RetryState {
    /// Adds a failure to the run in `slot`. The pause doubles from about a second, with jitter.
    pub fn record(slot: &mut Option<Self>, error: CloudError, now: Timestamp, rng: &mut fastrand::Rng) {
        let kind = error.kind;
        let run = slot.get_or_insert_with(|| Self { error: error.clone(), since: now, retry_at: now, failures: 0 });
        if std::mem::discriminant(&run.error.kind) != std::mem::discriminant(&kind) {
            run.error = error;
        }
        let pause = doubling_pause(FIRST_PAUSE, run.failures, LONGEST_PAUSE).mul_f64(0.5 + rng.f64() / 2.0);
        run.retry_at = run.retry_at.max(match kind {
            CloudErrorKind::Throttled(Some(wait)) => now + wait.clamp(pause, LONGEST_REQUESTED_PAUSE),
            // Losing one race is normal, and the read that follows tells what to do.
            CloudErrorKind::Conflict if run.failures == 0 => now,
            _ => now + pause,
        });
        run.failures += 1;
    }

    /// Whether it is unlikely to pass by itself within seconds.
    pub fn is_lasting(&self) -> bool {
        matches!(self.error.kind, CloudErrorKind::Denied | CloudErrorKind::Rejected)
            || self.retry_at.duration_since(self.since) > BRIEF
    }

    /// Whether the cloud has asked us to slow down.
    pub fn is_throttling(&self) -> bool {
        matches!(self.error.kind, CloudErrorKind::Throttled(_))
    }
}
