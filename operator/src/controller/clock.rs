//! The clock that the core runs by.

use jiff::Timestamp;
use tokio::time::Instant;

/// Follows the wall clock, since times are stored and compared with the cluster's, but never runs backwards.
#[derive(Debug)]
pub(super) struct Clock {
    last_time: Timestamp,
    last_instant: Instant,
}

impl Clock {
    pub(super) fn new() -> Self {
        Self { last_time: Timestamp::now(), last_instant: Instant::now() }
    }

    pub(super) fn now(&mut self) -> Timestamp {
        self.advance(Timestamp::now(), Instant::now())
    }

    /// When it will be `time`, or a day from now if that is sooner.
    pub(super) fn instant_of(&self, time: Timestamp) -> Instant {
        let wait = time.duration_since(self.last_time).try_into().unwrap_or(std::time::Duration::ZERO);
        self.last_instant + wait.min(std::time::Duration::from_hours(24))
    }

    /// After the wall clock was set back, time runs at half speed until it has caught up. Standing still would stop
    /// every timer for as long as the clock was set back.
    fn advance(&mut self, wall: Timestamp, instant: Instant) -> Timestamp {
        let at_half_speed = self.last_time.saturating_add((instant - self.last_instant) / 2).unwrap_or(self.last_time);
        self.last_time = wall.max(at_half_speed);
        self.last_instant = instant;
        self.last_time
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn time_slows_down_when_the_wall_clock_is_set_back() {
        let start = Instant::now();
        let mut clock = Clock { last_time: Timestamp::from_second(1000).unwrap(), last_instant: start };
        let times = [(1010, 10), (1000, 20), (1010, 30), (1040, 60)].map(|(wall, elapsed)| {
            clock.advance(Timestamp::from_second(wall).unwrap(), start + Duration::from_secs(elapsed)).as_second()
        });
        assert_eq!(times, [1010, 1015, 1020, 1040]);
    }

    #[test]
    fn any_time_can_be_waited_for() {
        let clock = Clock::new();
        assert_eq!(clock.instant_of(Timestamp::MIN), clock.last_instant);
        assert_eq!(
            clock.instant_of(clock.last_time + Duration::from_secs(3)),
            clock.last_instant + Duration::from_secs(3)
        );
        assert_eq!(clock.instant_of(Timestamp::MAX), clock.last_instant + Duration::from_hours(24));
    }
}
