//! Client-side limits on requests to the API server.

use std::{num::NonZeroU32, time::Instant};

use governor::{
    Quota,
    clock::Clock,
    middleware::NoOpMiddleware,
    state::{InMemoryState, NotKeyed},
};
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};

/// The limits on one kind of request. Each is at least 1.
#[derive(Debug, Clone, Copy)]
pub(crate) struct RateLimit {
    /// How many may run at once.
    pub(crate) concurrent: usize,
    /// How many may start in a second.
    pub(crate) per_second: u32,
    /// How many may start together after a quiet spell.
    pub(crate) burst: u32,
}

/// Enforces a [`RateLimit`]. Each kind of request has its own, so that a flood of one never delays another.
pub(crate) struct RateLimiter {
    running: Semaphore,
    /// governor keeps no order among those who wait. tokio's mutex does, so they queue for it.
    starts: Mutex<governor::RateLimiter<NotKeyed, InMemoryState, TokioClock, NoOpMiddleware<Instant>>>,
}

impl RateLimiter {
    pub(crate) fn new(limit: RateLimit) -> Self {
        let at_least_one = |count| NonZeroU32::new(count).unwrap_or(NonZeroU32::MIN);
        let quota = Quota::per_second(at_least_one(limit.per_second)).allow_burst(at_least_one(limit.burst));
        Self {
            running: Semaphore::new(limit.concurrent),
            starts: Mutex::new(governor::RateLimiter::direct_with_clock(quota, TokioClock)),
        }
    }

    /// Waits until a request may start, first come first served. It counts as running while the permit is held.
    pub(crate) async fn acquire(&self) -> Option<SemaphorePermit<'_>> {
        let permit = self.running.acquire().await.ok();
        let starts = self.starts.lock().await;
        while let Err(not_until) = starts.check() {
            tokio::time::sleep_until(not_until.earliest_possible().into()).await;
        }
        permit
    }
}

/// Tells governor the time by tokio's clock, which tests pause.
struct TokioClock;

impl Clock for TokioClock {
    type Instant = Instant;

    fn now(&self) -> Instant {
        tokio::time::Instant::now().into_std()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_goes_through_and_the_rest_is_spaced() {
        let limiter = RateLimiter::new(RateLimit { concurrent: 1, per_second: 10, burst: 5 });
        // The second round shows that a rest saves up no more than one burst.
        for _ in 0..2 {
            let start = tokio::time::Instant::now();
            for _ in 0..5 {
                limiter.acquire().await;
            }
            assert_eq!(start.elapsed(), Duration::ZERO);
            for _ in 0..20 {
                limiter.acquire().await;
            }
            assert_eq!(start.elapsed(), Duration::from_secs(2));
            tokio::time::sleep(Duration::from_mins(1)).await;
        }
    }
}
