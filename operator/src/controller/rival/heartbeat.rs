//! Tells whether another process still writes an object, without trusting that process's clock.
//!
//! A change that we see is dated by our own monotonic clock. An object that we see for the first time is dated by the
//! API server, which notes in `managedFields` when it was last written. So a Lease that was left behind long ago holds
//! nothing up, and a live one counts however wrong its holder's clock is.

use std::time::Duration;

use jiff::Timestamp;
use kube::api::ObjectMeta;
use tokio::time::Instant;

use crate::client::{ApiError, ApiServer};

/// How far a writer's stamp may be from the API server's record, and still be of the same write.
const AGREEMENT: Duration = Duration::from_secs(10);
/// The longest wait for a second write, when the first may have been a restore or an edit of a label.
const LONGEST_DOUBT: Duration = Duration::from_mins(1);

/// One reading of the object.
pub(super) struct Beat<'a> {
    pub(super) metadata: &'a ObjectMeta,
    /// The time that its writer put in it.
    pub(super) stamp: Option<Timestamp>,
    /// For how long one write shows that the writer is active.
    pub(super) lasts: Duration,
}

/// Whether the writer is active.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Pulse {
    Beating,
    /// The object was written lately, but its stamp says otherwise. The next write would settle it.
    Unsure,
    Stopped,
}

/// A moment in the past. An `Instant` alone may not reach back before the machine started.
#[derive(Clone, Copy)]
pub(super) struct Past {
    noted: Instant,
    age_then: Duration,
}

impl Past {
    pub(super) fn now() -> Self {
        Self { noted: Instant::now(), age_then: Duration::ZERO }
    }

    pub(super) fn age(self) -> Duration {
        self.age_then + self.noted.elapsed()
    }
}

/// The last write of one object, if it exists.
#[derive(Default)]
pub(super) struct Heartbeat(Option<Write>);

struct Write {
    stamp: Option<Timestamp>,
    at: Past,
    lasts: Duration,
    is_sure: bool,
}

impl Heartbeat {
    /// Takes a reading. Only at the first sight of the object is the API server asked for the time.
    pub(super) async fn note(&mut self, beat: Option<Beat<'_>>, api: &ApiServer) -> Result<(), ApiError> {
        let Some(Beat { metadata, stamp, lasts }) = beat else {
            self.0 = None;
            return Ok(());
        };
        if let Some(last) = &mut self.0 {
            if last.stamp != stamp {
                *last = Write { stamp, at: Past::now(), lasts, is_sure: true };
            }
            last.lasts = lasts;
            return Ok(());
        }
        let now = api.time().await?;
        let managers = metadata.managed_fields.iter().flatten();
        let written = managers.filter_map(|entry| Some(entry.time.as_ref()?.0)).max().unwrap_or(now);
        let age_then = now.duration_since(written).try_into().unwrap_or(Duration::ZERO);
        let is_sure = stamp.is_some_and(|stamp| stamp.duration_since(written).unsigned_abs() <= AGREEMENT);
        self.0 = Some(Write { stamp, at: Past { noted: Instant::now(), age_then }, lasts, is_sure });
        Ok(())
    }

    pub(super) fn last(&self) -> Option<Past> {
        self.0.as_ref().map(|write| write.at)
    }

    pub(super) fn pulse(&self) -> Pulse {
        match &self.0 {
            Some(write) if write.is_sure && write.at.age() < write.lasts => Pulse::Beating,
            Some(write) if write.at.age() < write.lasts.min(LONGEST_DOUBT) => Pulse::Unsure,
            _ => Pulse::Stopped,
        }
    }
}
