//! Keeps a value that cannot be used from stopping more than what depends on it.
//!
//! Each is replaced by one on the safe side: it buys no node that was not asked for, and removes none that may have
//! been meant to stay. The rest of its resource is in force.

use jiff::SignedDuration;
use nodetide_core::model::units::format_duration;
use nodetide_crds::Duration;

use super::values::{Result, duration, interval, share};

/// Stands in for a wait of unknown length. Unlike the longest duration, it can be added to a time.
pub(super) const ENDLESS: SignedDuration = SignedDuration::from_hours(100 * 365 * 24);

/// What is wrong with one resource. Each sentence names a field, its fault, and what holds in its place.
#[derive(Debug, Default)]
pub(super) struct Faults(pub Vec<String>);

impl Faults {
    /// The value, or else `None` and a note that ends in the `consequence`.
    pub(super) fn note<T>(&mut self, value: Result<T>, consequence: &str) -> Option<T> {
        value.map_err(|invalid| self.0.push(format!("{invalid}, so {consequence}"))).ok()
    }

    /// A time that paces reads or purchases, and is at least a second.
    pub(super) fn interval(&mut self, path: &str, value: &Option<Duration>, base: SignedDuration) -> SignedDuration {
        self.or_inherited(interval(path, value), base)
    }

    /// The same, but it may be zero.
    pub(super) fn duration(&mut self, path: &str, value: &Option<Duration>, base: SignedDuration) -> SignedDuration {
        self.or_inherited(duration(path, value), base)
    }

    /// A time that must pass before something is removed.
    pub(super) fn wait(&mut self, path: &str, value: &Option<Duration>) -> Option<SignedDuration> {
        self.note(duration(path, value), "that wait never ends").unwrap_or(Some(ENDLESS))
    }

    /// A share that decides what is removed. `strictest` removes the least.
    pub(super) fn share(&mut self, path: &str, value: Option<f64>, strictest: f64) -> Option<f64> {
        self.note(share(path, value), &format!("{strictest} holds")).unwrap_or(Some(strictest))
    }

    fn or_inherited(&mut self, value: Result<Option<SignedDuration>>, base: SignedDuration) -> SignedDuration {
        self.note(value, &format!("{} holds", format_duration(base))).flatten().unwrap_or(base)
    }
}
