//! Recurring windows of time: a cron schedule, a duration and a time zone.

use jiff::{SignedDuration, Timestamp};

/// A window that opens on a schedule.
#[derive(Debug, Clone, PartialEq)]
pub struct Window {}

/// A schedule or time zone that cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct WindowError(String);

impl Window {
    /// The window that opens at the five-field cron `schedule` in this IANA time zone, or in UTC.
    pub fn new(_schedule: &str, _duration: SignedDuration, _time_zone: Option<&str>) -> Result<Self, WindowError> {
        todo!()
    }

    /// Whether it is open.
    pub fn is_open(&self, _now: Timestamp) -> bool {
        todo!()
    }
}
