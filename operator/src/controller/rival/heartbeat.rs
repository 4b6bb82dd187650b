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

/// How far a writer's own timestamp may be from the API server's record, and still be of the same write.
const MAX_CLOCK_SKEW: Duration = Duration::from_secs(10);
/// The longest wait for a second write, when the first may have been a restore from a backup or an edit of a label.
const MAX_UNCERTAIN: Duration = Duration::from_mins(1);

/// What one read of the object shows.
pub(super) struct Observation<'a> {
    pub(super) metadata: &'a ObjectMeta,
    /// The time that the writer put in it, such as a Lease's `renewTime`.
    pub(super) timestamp: Option<Timestamp>,
    /// For how long one write shows that the writer is active.
    pub(super) ttl: Duration,
}

/// Whether the writer is active.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Liveness {
    Alive,
    /// The object was written lately, but the timestamp in it says otherwise. The next write would settle it.
    Uncertain,
    Expired,
}

/// A moment in the past. A plain `Instant` may not be able to reach back before the machine started.
#[derive(Clone, Copy)]
pub(super) struct PastInstant {
    noted: Instant,
    age_when_noted: Duration,
}

impl PastInstant {
    pub(super) fn now() -> Self {
        Self::ago(Duration::ZERO)
    }

    fn ago(age: Duration) -> Self {
        Self { noted: Instant::now(), age_when_noted: age }
    }

    pub(super) fn elapsed(self) -> Duration {
        self.age_when_noted + self.noted.elapsed()
    }
}

/// Follows the writes to one object.
#[derive(Default)]
pub(super) struct Heartbeat {
    /// `None` while the object does not exist.
    last_write: Option<LastWrite>,
}

struct LastWrite {
    timestamp: Option<Timestamp>,
    time: PastInstant,
    ttl: Duration,
    /// Whether it is known to have renewed the timestamp, and not only to have touched the object.
    is_renewal: bool,
}

impl Heartbeat {
    /// Takes the result of a read. Only at the first sight of the object is the API server asked for the time.
    pub(super) async fn observe(
        &mut self,
        observation: Option<Observation<'_>>,
        api: &ApiServer,
    ) -> Result<(), ApiError> {
        let Some(Observation { metadata, timestamp, ttl }) = observation else {
            self.last_write = None;
            return Ok(());
        };
        if let Some(last) = &mut self.last_write {
            if last.timestamp != timestamp {
                *last = LastWrite { timestamp, time: PastInstant::now(), ttl, is_renewal: true };
            }
            last.ttl = ttl;
            return Ok(());
        }
        let now = api.time().await?;
        let managers = metadata.managed_fields.iter().flatten();
        let written = managers.filter_map(|entry| Some(entry.time.as_ref()?.0)).max().unwrap_or(now);
        let age = now.duration_since(written).try_into().unwrap_or(Duration::ZERO);
        let is_renewal =
            timestamp.is_some_and(|timestamp| timestamp.duration_since(written).unsigned_abs() <= MAX_CLOCK_SKEW);
        self.last_write = Some(LastWrite { timestamp, time: PastInstant::ago(age), ttl, is_renewal });
        Ok(())
    }

    pub(super) fn last_written(&self) -> Option<PastInstant> {
        self.last_write.as_ref().map(|write| write.time)
    }

    pub(super) fn liveness(&self) -> Liveness {
        match &self.last_write {
            Some(write) if write.is_renewal && write.time.elapsed() < write.ttl => Liveness::Alive,
            Some(write) if write.time.elapsed() < write.ttl.min(MAX_UNCERTAIN) => Liveness::Uncertain,
            _ => Liveness::Expired,
        }
    }
}
