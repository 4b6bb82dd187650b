//! When a group whose scale-up has failed may be asked again.

use jiff::{SignedDuration, Timestamp};

use super::Ledger;
use crate::{
    model::after,
    node_group::{Backoff, BackoffCause},
    settings::ScaleUpSettings,
};

/// How long a backoff lasts beyond the failure of the group that was tried next: enough to ask a third.
const EXTENSION: SignedDuration = SignedDuration::from_mins(1);
/// Status holds the message, so it is bounded.
const LONGEST_MESSAGE: usize = 400;

/// A group did not deliver what was asked of it.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct ScaleUpFailure {
    /// When the group was asked.
    pub asked: Timestamp,
    pub cause: BackoffCause,
    pub message: String,
}

impl Ledger {
    /// The backoff that is in force.
    pub fn backoff(&self, now: Timestamp) -> Option<&Backoff> {
        self.backoff.as_ref().filter(|backoff| now < backoff.until)
    }

    /// Starts a backoff, twice as long as the last, and returns it. It does nothing while one is in force.
    pub fn back_off(
        &mut self,
        failure: &ScaleUpFailure,
        settings: &ScaleUpSettings,
        now: Timestamp,
    ) -> Option<&Backoff> {
        if self.backoff(now).is_some() {
            return None;
        }
        let earlier_failures = match &self.backoff {
            Some(last) if now.duration_since(last.since) < settings.backoff_reset => last.failures,
            _ => 0,
        };
        Some(self.backoff.insert(Backoff {
            since: now,
            until: after(now, settings.backoff_after(earlier_failures)),
            failures: earlier_failures.saturating_add(1),
            cause: failure.cause,
            message: failure.message.chars().take(LONGEST_MESSAGE).collect(),
        }))
    }

    /// Keeps this group backed off a little longer if another, which was asked in its place, has failed too.
    ///
    /// Otherwise two groups whose time-out is as long as their backoff would take turns for ever, and a third would
    /// never be tried.
    pub fn extend_backoff(&mut self, other: &ScaleUpFailure, now: Timestamp) {
        if let Some(backoff) = &mut self.backoff
            && (backoff.since..backoff.until).contains(&other.asked)
        {
            backoff.until = backoff.until.max(now + EXTENSION);
        }
    }
}
