//! How long to wait before a failed request is tried again.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

/// The longest wait before the first retry.
const FIRST_DELAY: Duration = Duration::from_millis(200);
/// The longest wait between retries, and so the longest that we take to notice that the API server is back.
const MAX_DELAY: Duration = Duration::from_secs(10);

/// Delays that double, with jitter so that replicas and watches do not all come back at once.
pub(crate) fn retry_delays() -> ExponentialBuilder {
    // backon's jitter can double a delay, even the longest, so it is given half of each bound.
    ExponentialBuilder::new()
        .with_min_delay(FIRST_DELAY / 2)
        .with_max_delay(MAX_DELAY / 2)
        .with_jitter()
        .without_max_times()
}

/// The [`retry_delays`] of a loop that runs for ever, which start over after each success.
#[derive(Debug, Default)]
pub(crate) struct Backoff {
    /// `None` unless the last try failed.
    delays: Option<ExponentialBackoff>,
}

impl Backoff {
    /// Counts a failure, and says how long to wait.
    pub(crate) fn next_delay(&mut self) -> Duration {
        let delays = self.delays.get_or_insert_with(|| retry_delays().build());
        delays.next().unwrap_or(MAX_DELAY)
    }

    /// Whether the last try failed.
    pub(crate) fn is_failing(&self) -> bool {
        self.delays.is_some()
    }

    /// Starts over after a success.
    pub(crate) fn reset(&mut self) {
        self.delays = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_double_up_to_a_limit_and_start_over() {
        let mut backoff = Backoff::default();
        let waits: Vec<_> = (0..100).map(|_| backoff.next_delay()).collect();
        assert!((FIRST_DELAY / 2..=FIRST_DELAY).contains(&waits[0]));
        assert!((FIRST_DELAY * 4..=FIRST_DELAY * 8).contains(&waits[3]));
        assert!(waits[10..].iter().all(|wait| (MAX_DELAY / 2..=MAX_DELAY).contains(wait)));
        assert!(waits[10..].iter().any(|wait| *wait != waits[10]), "there is no jitter");
        backoff.reset();
        assert!(backoff.next_delay() <= FIRST_DELAY);
    }
}
