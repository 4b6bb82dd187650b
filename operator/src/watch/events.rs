//! Reads the events of a watch, one to a line.
//!
//! kube's `Api::watch` does this too, but it takes a broken connection for a clean end, and silently skips a line that
//! was cut short. Either would let a view that has missed a change count as current.

use futures::{AsyncBufRead, AsyncBufReadExt};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::client::ApiError;

/// One event. Its object stays JSON, so that an object that cannot be decoded does not end the watch.
#[derive(Deserialize)]
pub(super) struct WatchEvent<'a> {
    #[serde(rename = "type")]
    pub(super) kind: EventKind,
    #[serde(borrow)]
    pub(super) object: &'a RawValue,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(super) enum EventKind {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
    #[serde(other)]
    Unknown,
}

/// The body of a watch, line by line.
pub(super) struct EventLines<R> {
    body: R,
    /// What has been read of the next line.
    line: Vec<u8>,
}

impl<R: AsyncBufRead + Unpin> EventLines<R> {
    pub(super) fn new(body: R) -> Self {
        Self { body, line: Vec::new() }
    }

    /// The next whole line, or `None` at a clean end. No byte is lost if the call is cancelled.
    pub(super) async fn next(&mut self) -> Result<Option<Vec<u8>>, ApiError> {
        self.body.read_until(b'\n', &mut self.line).await.map_err(|error| kube::Error::Service(error.into()))?;
        // An event that the end cuts short comes again in the next watch, since our version has not moved past it.
        if self.line.last() != Some(&b'\n') {
            return Ok(None);
        }
        Ok(Some(std::mem::take(&mut self.line)))
    }
}
