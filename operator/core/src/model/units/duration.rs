//! Go-style durations such as `90s` and `1h30m`.

use jiff::{
    SignedDuration,
    fmt::friendly::{Designator, Spacing, SpanPrinter},
};

use super::decimal::{Decimal, is_numeric};

const SECOND: i128 = 1_000_000_000;
/// Each with its length in nanoseconds. Go accepts both the micro sign and the Greek letter.
const UNITS: [(&str, i128); 8] = [
    ("h", 3600 * SECOND),
    ("m", 60 * SECOND),
    ("s", SECOND),
    ("ms", 1_000_000),
    ("us", 1_000),
    ("µs", 1_000),
    ("μs", 1_000),
    ("ns", 1),
];

/// The text is no Go duration, is negative, or is longer than Go's limit of about 292 years.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a duration such as 90s or 1h30m")]
pub struct DurationError(String);

/// Parses a duration that is not negative.
pub fn parse_duration(text: &str) -> Result<SignedDuration, DurationError> {
    nanoseconds(text).map(SignedDuration::from_nanos).ok_or_else(|| DurationError(text.to_owned()))
}

fn nanoseconds(text: &str) -> Option<i64> {
    let mut rest = text.strip_prefix('+').unwrap_or(text);
    if rest == "0" {
        return Some(0);
    }
    let mut total = 0;
    loop {
        let (Decimal { digits, places }, tail) = Decimal::parse_prefix(rest)?;
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        let (_, unit_nanos) = UNITS.iter().find(|(name, _)| *name == unit)?;
        let nanos = digits.checked_mul(*unit_nanos)? / 10_i128.checked_pow(places)?;
        total = nanos.checked_add(total)?;
        rest = tail;
        if rest.is_empty() {
            return total.try_into().ok();
        }
    }
}

/// Writes a duration the short way (`1h30m`, `10m`, `0s`), so that [`parse_duration`] reads it back.
pub fn format_duration(duration: SignedDuration) -> String {
    // These designators are Go's, with `us` for microseconds.
    const PRINTER: SpanPrinter = SpanPrinter::new().designator(Designator::HumanTime).spacing(Spacing::None);
    PRINTER.duration_to_string(&duration.max(SignedDuration::ZERO))
}
