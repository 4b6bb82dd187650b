//! Cloud failures, sorted by how the core reacts.

use jiff::SignedDuration;

/// A call that failed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct CloudError {
    /// What it means for us.
    pub kind: CloudErrorKind,
    /// The cloud's code and words. It reaches status and logs, so it never holds a credential.
    pub message: String,
}

impl CloudError {
    /// An error of this kind.
    pub fn new(kind: CloudErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }
}

/// What a failure means. After any kind but `Unavailable`, a write is known to have been refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CloudErrorKind {
    /// Too many calls. The cloud may say how long to wait.
    Throttled(Option<SignedDuration>),
    /// The credentials are missing or do not allow it.
    Denied,
    /// The group or the instance is not there.
    NotFound,
    /// Another write got in the way: read again and start over.
    Conflict,
    /// The group cannot get machines.
    Launch(LaunchFault),
    /// The cloud refused for another reason.
    Rejected,
    /// A time-out, a lost reply or a server error. A write may or may not have taken effect.
    Unavailable,
}

/// Why a group cannot get working machines.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LaunchFault {
    /// The cloud has none to give.
    NoCapacity,
    /// The account may not have more.
    Quota,
    /// They start but fail to set themselves up.
    Bootstrap,
    /// Anything else, such as a missing image.
    Other,
}
