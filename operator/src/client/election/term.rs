//! One unbroken spell of leadership, and the fence that keeps every write inside it.

use std::{
    future::poll_fn,
    sync::{Arc, Mutex, MutexGuard},
    task::Poll,
    time::{Duration, SystemTime},
};

use tokio::time::Instant;

/// A reading of both clocks. The monotonic one cannot be set back; the wall clock also counts the time for which the
/// machine was suspended.
#[derive(Debug, Clone, Copy)]
pub(super) struct Clocks {
    monotonic: Instant,
    wall: SystemTime,
}

impl Clocks {
    pub(super) fn now() -> Self {
        Self { monotonic: Instant::now(), wall: SystemTime::now() }
    }

    pub(super) fn plus(self, time: Duration) -> Self {
        Self { monotonic: self.monotonic + time, wall: self.wall + time }
    }

    fn has_passed(self) -> bool {
        Instant::now() >= self.monotonic || SystemTime::now() >= self.wall
    }
}

#[derive(Debug, Clone, Copy)]
enum Lasts {
    UntilEnded,
    Until(Clocks),
    Over,
}

/// The right to write. It runs out by the local clock, with no need to hear from anyone, and never comes back:
/// a later spell is a new term, which starts again from what is stored.
#[derive(Debug, Clone)]
pub(crate) struct Term(Arc<Mutex<Lasts>>);

impl Term {
    /// The term of an operator that runs without an election.
    pub(crate) fn without_election() -> Self {
        Self(Arc::new(Mutex::new(Lasts::UntilEnded)))
    }

    pub(super) fn until(deadline: Clocks) -> Self {
        Self(Arc::new(Mutex::new(Lasts::Until(deadline))))
    }

    pub(crate) fn holds(&self) -> bool {
        !matches!(*self.lasts(), Lasts::Over)
    }

    /// Moves the deadline unless it has passed, and says whether the term goes on.
    pub(super) fn extend(&self, deadline: Clocks) -> bool {
        let mut lasts = self.lasts();
        if let Lasts::Until(current) = &mut *lasts {
            *current = deadline;
        }
        !matches!(*lasts, Lasts::Over)
    }

    pub(crate) fn end(&self) {
        *self.lasts() = Lasts::Over;
    }

    /// Runs `work` for as long as the term holds. The term is checked each time that the work resumes, so a write that
    /// waited in a queue, for a token or through a pause of the whole process is dropped and not sent.
    pub(crate) async fn fence<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = std::pin::pin!(work);
        poll_fn(|context| if self.holds() { work.as_mut().poll(context).map(Some) } else { Poll::Ready(None) }).await
    }

    fn lasts(&self) -> MutexGuard<'_, Lasts> {
        let mut lasts = self.0.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        if matches!(*lasts, Lasts::Until(deadline) if deadline.has_passed()) {
            *lasts = Lasts::Over;
        }
        lasts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_hours(1);

    #[tokio::test(start_paused = true)]
    async fn work_that_outwaits_the_term_never_reaches_its_write() {
        let term = Term::until(Clocks::now().plus(HOUR));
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
        let term = Term::until(Clocks::now().plus(HOUR));
        assert!(term.extend(Clocks::now().plus(HOUR * 2)));
        tokio::time::advance(HOUR).await;
        assert!(term.holds());
        tokio::time::advance(HOUR).await;
        assert!(!term.extend(Clocks::now().plus(HOUR)));
        assert!(!term.holds());
    }

    #[test]
    fn a_suspended_machine_loses_its_term_by_the_wall_clock() {
        assert!(!Term::until(Clocks { monotonic: Instant::now() + HOUR, wall: SystemTime::now() - HOUR }).holds());
    }
}
