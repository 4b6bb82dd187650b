//! Remembers that a cloud refuses a call that we can do without, such as a launch or scale-in protection.

use jiff::{SignedDuration, Timestamp};

use crate::cloud::CloudError;

/// The denials of one optional call since it last succeeded.
#[derive(Debug, Default)]
pub(crate) enum Denial {
    #[default]
    None,
    Denied {
        /// Later errors differ only in their request id, and each would rewrite the status that shows it.
        first_error: CloudError,
        last_at: Timestamp,
    },
}

impl Denial {
    pub fn record(&mut self, error: &CloudError, now: Timestamp) {
        match self {
            Self::None => *self = Self::Denied { first_error: error.clone(), last_at: now },
            Self::Denied { last_at, .. } => *last_at = now,
        }
    }

    /// Records that the call has succeeded.
    pub fn clear(&mut self) {
        *self = Self::None;
    }

    /// Whether the call was denied within the last `period`.
    pub fn is_within(&self, period: SignedDuration, now: Timestamp) -> bool {
        matches!(self, Self::Denied { last_at, .. } if now < *last_at + period)
    }

    pub fn error(&self) -> Option<&CloudError> {
        match self {
            Self::None => None,
            Self::Denied { first_error, .. } => Some(first_error),
        }
    }
}
