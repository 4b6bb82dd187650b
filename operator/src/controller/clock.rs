//! The time that the core is told.

use jiff::Timestamp;
use tokio::time::Instant;

/// Follows the wall clock, since times are stored and compared with the cluster's, but never runs backwards.
#[derive(Debug)]
pub(super) struct Clock {
    told: Timestamp,
    told_at: Instant,
}

impl Clock {
    pub(super) fn new() -> Self {
        Self { told: Timestamp::now(), told_at: Instant::now() }
    }

    pub(super) fn now(&mut self) -> Timestamp {
        self.follow(Timestamp::now(), Instant::now())
    }

    /// When it will be `time`, or a day from now if that is sooner.
    pub(super) fn instant_of(&self, time: Timestamp) -> Instant {
        let wait = time.duration_since(self.told).try_into().unwrap_or(std::time::Duration::ZERO);
        self.told_at + wait.min(std::time::Duration::from_hours(24))
    }

    /// After the wall clock was set back, time runs at half speed until it has caught up. Standing still would stop
    /// every timer for as long as the step was.
    fn follow(&mut self, wall: Timestamp, at: Instant) -> Timestamp {
        let slowest = self.told.saturating_add((at - self.told_at) / 2).unwrap_or(self.told);
        (self.told, self.told_at) = (wall.max(slowest), at);
        self.told
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn time_slows_down_when_the_wall_clock_is_set_back() {
        let start = Instant::now();
        let mut clock = Clock { told: Timestamp::from_second(1000).unwrap(), told_at: start };
        let told = [(1010, 10), (1000, 20), (1010, 30), (1040, 60)].map(|(wall, elapsed)| {
            clock.follow(Timestamp::from_second(wall).unwrap(), start + Duration::from_secs(elapsed)).as_second()
        });
        assert_eq!(told, [1010, 1015, 1020, 1040]);
    }

    #[test]
    fn any_time_can_be_waited_for() {
        let clock = Clock::new();
        assert_eq!(clock.instant_of(Timestamp::MIN), clock.told_at);
        assert_eq!(clock.instant_of(clock.told + Duration::from_secs(3)), clock.told_at + Duration::from_secs(3));
        assert_eq!(clock.instant_of(Timestamp::MAX), clock.told_at + Duration::from_hours(24));
    }
}
