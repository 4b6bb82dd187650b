//! Arithmetic on times.

use jiff::{SignedDuration, Timestamp};

/// Adds a duration to a time. Users and pods choose durations, so a sum that overflows becomes the latest time.
pub fn after(time: Timestamp, duration: SignedDuration) -> Timestamp {
    time.checked_add(duration).unwrap_or(Timestamp::MAX)
}
