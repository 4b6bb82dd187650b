//! Waiting: for a turn at the API server.

use std::{sync::Mutex, time::Duration};

use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::Instant,
};

/// Bounds one kind of request, both how many run at once and how many start in a second.
/// Each kind has a lane of its own, so that a flood of one never delays another.
#[derive(Debug)]
pub(crate) struct RateLimiter {
    running: Semaphore,
    spacing: Duration,
    burst: Duration,
    /// When the requests so far would all have started, had they been evenly spaced.
    booked_until: Mutex<Instant>,
}

impl RateLimiter {
    /// A lane that, after a rest, lets `burst` requests start with no spacing.
    pub(crate) fn new(at_once: usize, per_second: u32, burst: u32) -> Self {
        let spacing = Duration::from_secs(1) / per_second.max(1);
        let burst = spacing * burst.saturating_sub(1);
        Self { running: Semaphore::new(at_once), spacing, burst, booked_until: Mutex::new(Instant::now()) }
    }

    /// Waits for a turn, first come first served. The turn lasts while the result is held.
    pub(crate) async fn turn(&self) -> Option<SemaphorePermit<'_>> {
        let permit = self.running.acquire().await.ok();
        let wait = self.book();
        if !wait.is_zero() {
            tokio::time::sleep(wait).await;
        }
        permit
    }

    fn book(&self) -> Duration {
        let now = Instant::now();
        let mut booked_until = self.booked_until.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let start = now.max(*booked_until);
        *booked_until = start + self.spacing;
        (start - now).saturating_sub(self.burst)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_lane_lets_a_burst_through_and_spaces_the_rest() {
        let (lane, start) = (RateLimiter::new(1, 10, 5), Instant::now());
        for _ in 0..5 {
            lane.turn().await;
        }
        assert_eq!(start.elapsed(), Duration::ZERO);
        for _ in 0..20 {
            lane.turn().await;
        }
        assert_eq!(start.elapsed(), Duration::from_secs(2));
    }
}
