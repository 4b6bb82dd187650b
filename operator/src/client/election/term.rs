//! One unbroken period of leadership, and the fence that keeps every write inside it.

use std::{
    future::poll_fn,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    task::Poll,
    time::{Duration, SystemTime},
};

use tokio::time::Instant;

/// A point in time by two clocks, which has passed once either says so. The monotonic clock cannot be set back, and
/// the wall clock also counts the time for which the machine was suspended.
#[derive(Debug, Clone, Copy)]
pub(super) struct Deadline {
    monotonic: Instant,
    wall: SystemTime,
}

impl Deadline {
    pub(super) fn after(duration: Duration) -> Self {
        Self { monotonic: Instant::now() + duration, wall: SystemTime::now() + duration }
    }

    fn has_passed(self) -> bool {
        Instant::now() >= self.monotonic || SystemTime::now() >= self.wall
    }
}

#[derive(Debug, Clone, Copy)]
enum State {
    Unlimited,
    Until(Deadline),
    Ended,
}

/// The right to write. It runs out by the local clock, with no need to hear from anyone, and never comes back:
/// to lead again is to begin a new term, which starts again from what is stored.
#[derive(Debug, Clone)]
pub(crate) struct Term(Arc<Mutex<State>>);

impl Term {
    /// The term of an operator that runs without an election.
    pub(crate) fn without_election() -> Self {
        Self(Arc::new(Mutex::new(State::Unlimited)))
    }

    pub(super) fn until(deadline: Deadline) -> Self {
        Self(Arc::new(Mutex::new(State::Until(deadline))))
    }

    pub(crate) fn holds(&self) -> bool {
        !matches!(*self.state(), State::Ended)
    }

    /// Moves the deadline unless it has passed, and says whether the term goes on.
    pub(super) fn extend(&self, deadline: Deadline) -> bool {
        let mut state = self.state();
        if let State::Until(current) = &mut *state {
            *current = deadline;
        }
        !matches!(*state, State::Ended)
    }

    pub(crate) fn end(&self) {
        *self.state() = State::Ended;
    }

    /// Runs `work` for as long as the term holds. The term is checked each time that the work resumes, so a write that
    /// waited in a queue, for a token or through a pause of the whole process is dropped and not sent.
    pub(crate) async fn fence<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = std::pin::pin!(work);
        poll_fn(|context| if self.holds() { work.as_mut().poll(context).map(Some) } else { Poll::Ready(None) }).await
    }

    /// The state as of now. Once a deadline is seen to have passed, the term has ended for good.
    fn state(&self) -> MutexGuard<'_, State> {
        let mut state = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if matches!(*state, State::Until(deadline) if deadline.has_passed()) {
            *state = State::Ended;
        }
        state
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_hours(1);

    #[tokio::test(start_paused = true)]
    async fn work_that_outwaits_the_term_never_reaches_its_write() {
        let term = Term::until(Deadline::after(HOUR));
        let mut writes = 0;
        let work = async {
            for _ in 0..2 {
                tokio::time::sleep(HOUR.mul_f64(0.6)).await;
                writes += 1;
            }
        };
        assert_eq!(term.fence(work).await, None);
        assert_eq!(writes, 1);
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_term_that_holds_can_be_extended() {
        let term = Term::until(Deadline::after(HOUR));
        assert!(term.extend(Deadline::after(HOUR * 2)));
        tokio::time::advance(HOUR).await;
        assert!(term.holds());
        tokio::time::advance(HOUR).await;
        assert!(!term.extend(Deadline::after(HOUR)));
        assert!(!term.holds());
    }

    #[test]
    fn a_suspended_machine_loses_its_term_by_the_wall_clock() {
        assert!(!Term::until(Deadline { monotonic: Instant::now() + HOUR, wall: SystemTime::now() - HOUR }).holds());
    }
}
