//! An HTTP reply that has been read whole.

use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;
use reqwest::{StatusCode, header::HeaderMap};

/// Azure asks for up to twenty minutes. A wild figure must not stop our calls for good.
const MAX_RETRY_AFTER: Duration = Duration::from_hours(1);

/// A whole HTTP reply.
pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// `Retry-After`, which is seconds or a date.
    pub fn retry_after(&self) -> Option<Duration> {
        let text = self.header("retry-after")?.trim();
        let until_date = || {
            let date = jiff::fmt::rfc2822::parse(text).ok()?.timestamp();
            Duration::try_from(date.duration_since(Timestamp::now())).ok()
        };
        Some(text.parse().ok().map(Duration::from_secs).or_else(until_date)?.min(MAX_RETRY_AFTER))
    }
}
