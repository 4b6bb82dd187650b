//! Recurring windows of time: a cron schedule, a duration and a time zone.
//!
//! A window opens by the wall clock and lasts for elapsed time. An opening that a daylight-saving change skips happens
//! at the change. One that the change repeats happens once if the schedule names a single time of day, else both times.

use croner::{
    Cron,
    parser::{CronParser, Seconds, Year},
};
use jiff::{SignedDuration, Timestamp, civil::DateTime, tz::TimeZone};

/// Room for every minute and hour to be listed one by one.
const MAX_SCHEDULE_BYTES: usize = 512;
/// Where the search begins that shows whether a schedule ever fires. The cron library gives up at the year 5000, so
/// from here it ends soon, and still covers every kind of calendar year.
const LAST_DECADES: DateTime = DateTime::constant(4950, 1, 1, 0, 0, 0, 0);

/// A window that opens on a schedule.
#[derive(Debug, Clone, PartialEq)]
pub struct Window {
    cron: Box<Cron>,
    duration: SignedDuration,
    zone: TimeZone,
}

/// A schedule or time zone that cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct WindowError(String);

impl Window {
    /// The window that opens at the five-field cron `schedule` in this IANA time zone, or in UTC.
    pub fn new(schedule: &str, duration: SignedDuration, time_zone: Option<&str>) -> Result<Self, WindowError> {
        if schedule.len() > MAX_SCHEDULE_BYTES {
            return Err(WindowError(format!("the schedule is longer than {MAX_SCHEDULE_BYTES} bytes")));
        }
        let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true);
        let cron = parser.build().parse(schedule).map_err(|error| {
            // The library ends its messages with a full stop, and ours go on.
            let error = error.to_string();
            let why = error.trim_end_matches('.');
            WindowError(format!("{schedule:?} is not a five-field cron schedule such as \"0 8 * * 1-5\": {why}"))
        })?;
        if cron.find_next_occurrence(&LAST_DECADES, true).is_err() {
            return Err(WindowError(format!("the schedule {schedule:?} never fires")));
        }
        if !duration.is_positive() {
            return Err(WindowError("the duration must be above zero".to_owned()));
        }
        let name = time_zone.unwrap_or("UTC");
        let Some(zone) = TimeZone::get(name).ok().filter(|zone| !zone.is_unknown()) else {
            return Err(WindowError(format!("{name:?} is not an IANA time zone such as Europe/Berlin")));
        };
        Ok(Self { cron: Box::new(cron), duration, zone })
    }

    /// Whether it is open.
    pub fn is_open(&self, now: Timestamp) -> bool {
        self.first_unfinished(now).is_some_and(|opening| opening <= now)
    }

    /// The first time after `now` at which it opens or closes. Where windows overlap, it may turn out to stay open.
    pub fn next_change(&self, now: Timestamp) -> Option<Timestamp> {
        let opening = self.first_unfinished(now)?;
        if opening > now { Some(opening) } else { opening.checked_add(self.duration).ok() }
    }

    /// When the earliest window that has not closed by `now` opens.
    fn first_unfinished(&self, now: Timestamp) -> Option<Timestamp> {
        let after = Timestamp::from_second(now.checked_sub(self.duration).ok()?.as_second()).ok()?;
        let next = self.cron.find_next_occurrence(&after.to_zoned(self.zone.clone()), false).ok()?.timestamp();
        // The library drops a skipped opening when the schedule has several a day, which would lose a whole window.
        let changes = self.zone.following(after).map(|change| change.timestamp());
        let skipped = changes.take_while(|change| *change < next).find(|change| self.skips_an_opening(*change));
        Some(skipped.unwrap_or(next))
    }

    /// Whether the clock jumps over an opening at this change of the zone's offset.
    fn skips_an_opening(&self, change: Timestamp) -> bool {
        let Ok(just_before) = change.checked_sub(SignedDuration::from_secs(1)) else { return false };
        let opening = self.cron.find_next_occurrence(&self.zone.to_datetime(just_before), false);
        opening.is_ok_and(|opening| opening < self.zone.to_datetime(change))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn berlin(schedule: &str, minutes: i64) -> Window {
        Window::new(schedule, SignedDuration::from_mins(minutes), Some("Europe/Berlin")).unwrap()
    }

    /// The next changes in UTC, each checked to be a real one that holds to the nanosecond.
    fn changes(window: &Window, from: &str, count: usize) -> Vec<String> {
        let times = std::iter::successors(from.parse().ok(), |at| window.next_change(*at)).skip(1).take(count);
        let show = |at: Timestamp| {
            assert_ne!(window.is_open(at), window.is_open(at - SignedDuration::from_nanos(1)), "{at}");
            format!("{} {}", if window.is_open(at) { "opens" } else { "closes" }, at.strftime("%d %H:%M"))
        };
        times.map(show).collect()
    }

    #[test]
    fn office_hours_follow_the_wall_clock_across_a_change() {
        assert_eq!(
            changes(&berlin("0 8 * * 1-5", 600), "2026-03-27T00:00Z", 4),
            ["opens 27 07:00", "closes 27 17:00", "opens 30 06:00", "closes 30 16:00"]
        );
    }

    #[test]
    fn a_skipped_opening_happens_at_the_change() {
        for schedule in ["30 2 * * *", "30 2,14 * * *", "0 2,14 * * *"] {
            let seen = changes(&berlin(schedule, 60), "2026-03-28T20:00Z", 2);
            assert_eq!(seen, ["opens 29 01:00", "closes 29 02:00"], "{schedule}");
        }
    }

    #[test]
    fn a_repeated_time_of_day_opens_once() {
        assert_eq!(
            changes(&berlin("30 2 * * *", 10), "2026-10-24T20:00Z", 3),
            ["opens 25 00:30", "closes 25 00:40", "opens 26 01:30"]
        );
    }

    #[test]
    fn a_window_lasts_for_elapsed_time() {
        assert_eq!(changes(&berlin("0 22 * * *", 480), "2026-10-24T12:00Z", 2), ["opens 24 20:00", "closes 25 04:00"]);
    }

    #[test]
    fn windows_that_touch_stay_open_through_both_changes() {
        let always = berlin("0 * * * *", 60);
        for night in ["2026-03-28T23:00Z", "2026-10-24T23:00Z"] {
            let start: Timestamp = night.parse().unwrap();
            assert!((0..48).all(|step| always.is_open(start + SignedDuration::from_mins(5 * step))), "{night}");
        }
    }

    #[test]
    fn what_cannot_work_is_refused_with_its_cause() {
        let hour = SignedDuration::from_hours(1);
        let error = |schedule, duration, zone| Window::new(schedule, duration, zone).unwrap_err().to_string();
        assert!(error("0 0 30 2 *", hour, None).contains("never fires"));
        for schedule in ["0 0 8 * * *", "61 * * * *", "*/0 * * * *", "é", ""] {
            assert!(error(schedule, hour, None).contains("five-field"), "{schedule}");
        }
        assert!(error("0 8 * * *", SignedDuration::ZERO, None).contains("above zero"));
        assert!(error("0 8 * * *", hour, Some("Mars/Olympus")).contains("Mars/Olympus"));
        for schedule in ["0 0 29 2 *", "@daily", "0/15 8-17 * * MON-FRI"] {
            assert!(Window::new(schedule, hour, None).is_ok(), "{schedule}");
        }
    }

    #[test]
    fn an_error_can_be_part_of_a_sentence() {
        let error = Window::new("0 25 * * *", SignedDuration::from_hours(1), None).unwrap_err().to_string();
        assert!(error.ends_with("out of bounds"), "{error}");
    }
}
