//! Collects the fields of a resource that cannot be used, so that each stops only what depends on it.
//!
//! A bad value is replaced by one on the safe side: it buys no node that was not asked for, and removes none that may
//! have been meant to stay. The rest of the resource is in force.

use jiff::SignedDuration;
use nodetide_core::model::units::format_duration;
use nodetide_crds::Duration;

use super::values::{self, FieldResult};

/// Stands in for a wait of unknown length. Unlike the longest duration, it can be added to a time.
pub(super) const FOREVER: SignedDuration = SignedDuration::from_hours(100 * 365 * 24);

/// What is wrong with one resource.
#[derive(Debug, Default)]
pub(super) struct FieldErrors {
    /// Each names a field, its problem, and what holds in its place.
    pub messages: Vec<String>,
}

impl FieldErrors {
    /// Passes a value on. An error is recorded together with its `consequence`, and gives `None`.
    pub(super) fn check<T>(&mut self, result: FieldResult<T>, consequence: &str) -> Option<T> {
        match result {
            Ok(value) => Some(value),
            Err(error) => {
                self.messages.push(format!("{error}, so {consequence}"));
                None
            }
        }
    }

    /// A time that paces reads or purchases, and is at least a second. If it is unset or bad, `inherited` holds.
    pub(super) fn interval(
        &mut self,
        path: &str,
        value: &Option<Duration>,
        inherited: SignedDuration,
    ) -> SignedDuration {
        let Some(value) = value else { return inherited };
        self.or_inherited(values::interval(path, value), inherited)
    }

    /// Like [`Self::interval`], but it may be zero.
    pub(super) fn duration(
        &mut self,
        path: &str,
        value: &Option<Duration>,
        inherited: SignedDuration,
    ) -> SignedDuration {
        let Some(value) = value else { return inherited };
        self.or_inherited(values::duration(path, value), inherited)
    }

    /// A time that must pass before something is removed. If it is unset, `inherited` holds; if it is bad, [`FOREVER`].
    pub(super) fn wait(&mut self, path: &str, value: &Option<Duration>, inherited: SignedDuration) -> SignedDuration {
        let Some(value) = value else { return inherited };
        self.check(values::duration(path, value), "that wait never ends").unwrap_or(FOREVER)
    }

    /// A share that decides what is removed, if it is set. If it is bad, `strictest` holds, which removes the least.
    pub(super) fn share(&mut self, path: &str, value: Option<f64>, strictest: f64) -> Option<f64> {
        let share = values::share(path, value?);
        Some(self.check(share, &format!("{strictest} holds")).unwrap_or(strictest))
    }

    fn or_inherited(&mut self, result: FieldResult<SignedDuration>, inherited: SignedDuration) -> SignedDuration {
        self.check(result, &format!("{} holds", format_duration(inherited))).unwrap_or(inherited)
    }
}
