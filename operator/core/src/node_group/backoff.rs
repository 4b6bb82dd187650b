//! The backoff of a group whose scale-up has failed.

use jiff::Timestamp;

use crate::cloud::LaunchFault;

/// A time in which a group is not asked for nodes.
#[derive(Debug, Clone, PartialEq)]
pub struct Backoff {
    /// When it last failed.
    pub since: Timestamp,
    /// When it may be tried again.
    pub until: Timestamp,
    /// How many backoffs in a row this makes.
    pub failures: u32,
    /// What kind of failure it was.
    pub cause: BackoffCause,
    /// The cloud's words, or ours.
    pub message: String,
}

/// Why a group is backed off.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BackoffCause {
    /// The cloud could not give it working machines.
    Launch(LaunchFault),
    /// A node was not usable in time.
    Timeout,
    /// The cloud refused the increase.
    Refused,
}

impl BackoffCause {
    /// Every cause, with the fixed word that stands for it in status and metrics.
    pub const ALL: [(Self, &'static str); 6] = [
        (Self::Launch(LaunchFault::NoCapacity), "NoCapacity"),
        (Self::Launch(LaunchFault::Quota), "QuotaExceeded"),
        (Self::Launch(LaunchFault::Bootstrap), "BootstrapFailed"),
        (Self::Launch(LaunchFault::Other), "LaunchFailed"),
        (Self::Timeout, "Timeout"),
        (Self::Refused, "Refused"),
    ];

    /// Its fixed word.
    pub fn as_str(self) -> &'static str {
        Self::ALL.iter().find(|(cause, _)| *cause == self).map_or("", |(_, word)| word)
    }
}
