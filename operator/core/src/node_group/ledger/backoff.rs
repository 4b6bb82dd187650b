//! When a group that failed may be asked again.

use jiff::{SignedDuration, Timestamp};

use super::Ledger;
use crate::{
    cloud::retry::doubling_pause,
    node_group::{Backoff, BackoffCause},
    settings::ScaleUpSettings,
};

/// How long a backoff outlasts the failure of the group that was tried next: enough to ask a third.
const OUTLAST: SignedDuration = SignedDuration::from_mins(1);
/// Status holds the message, so it is bounded.
const LONGEST_MESSAGE: usize = 400;

/// A group did not deliver what was asked of it.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct ScaleUpFailure {
    pub asked: Timestamp,
    pub cause: BackoffCause,
    pub message: String,
}

impl Ledger {
    /// The backoff that is in force.
    pub fn backoff(&self, now: Timestamp) -> Option<&Backoff> {
        self.backoff.as_ref().filter(|backoff| now < backoff.until)
    }

    /// Starts a backoff, twice as long as the last, unless one is in force.
    pub fn back_off(
        &mut self,
        failure: &ScaleUpFailure,
        settings: &ScaleUpSettings,
        now: Timestamp,
    ) -> Option<&Backoff> {
        if self.backoff(now).is_some() {
            return None;
        }
        let earlier = self.backoff.take().filter(|last| now.duration_since(last.since) < settings.backoff_reset);
        let failures = earlier.map_or(0, |last| last.failures);
        let first = settings.backoff_initial;
        let length = doubling_pause(first, failures, settings.backoff_max.max(first));
        Some(self.backoff.insert(Backoff {
            since: now,
            until: now.saturating_add(length).unwrap_or(Timestamp::MAX),
            failures: failures.saturating_add(1),
            cause: failure.cause,
            message: failure.message.chars().take(LONGEST_MESSAGE).collect(),
        }))
    }

    /// Another group has failed. If it was asked in this one's stead, this one stays backed off for now. Otherwise
    /// two groups whose time-out is as long as their backoff would take turns for ever, and a third never be tried.
    pub fn extend_backoff(&mut self, other: &ScaleUpFailure, now: Timestamp) {
        if let Some(backoff) = &mut self.backoff
            && (backoff.since..backoff.until).contains(&other.asked)
        {
            backoff.until = backoff.until.max(now + OUTLAST);
        }
    }
}
