//! Why a request failed, in words that quote no credential.

use kube::core::Status;

use super::redact;

/// A request that failed.
#[derive(Debug, Clone, thiserror::Error)]
pub(crate) enum ApiError {
    /// The API server said no.
    #[error("{} (HTTP {})", .0.message, .0.code)]
    Refused(Box<Status>),
    /// There was no usable answer. A write may or may not have taken effect.
    #[error("{0}")]
    Unanswered(String),
}

impl ApiError {
    /// The HTTP status, if there was an answer.
    pub(crate) fn code(&self) -> Option<u16> {
        match self {
            Self::Refused(status) => Some(status.code),
            Self::Unanswered(_) => None,
        }
    }

    /// The error for a request that ran out of time.
    pub(crate) fn timed_out() -> Self {
        Self::Unanswered("the API server did not answer in time".into())
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Refused(redact::refusal(status)),
            // The connection broke, the login failed, or the answer could not be decoded.
            other => Self::Unanswered(format!("no usable answer from the API server: {}", redact::cause(&other))),
        }
    }
}
