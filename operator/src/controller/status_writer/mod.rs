//! Writes the statuses of one kind: only on change, one write at a time for each object, and at a steady pace.
//!
//! A status is rendered only when a write is due, so a busy cluster costs no more rendering than a calm one.

#[cfg(test)]
mod tests;

use std::{borrow::Cow, collections::BTreeMap, fmt::Debug, time::Duration};

use kube::{Resource, ResourceExt, core::PartialObjectMeta};
use nodetide_crds::{AutoscalerConfig, AutoscalerConfigStatus, NodeGroupPolicy, NodeGroupPolicyStatus};
use serde::Serialize;
use tokio::time::Instant;
use tracing::warn;

use crate::{
    client::{ApiError, ApiServer, Backoff, request},
    watch::version,
};

/// The least time between routine writes to one object.
const MIN_INTERVAL: Duration = Duration::from_secs(1);
/// How long a routine write waits for further changes. That also keeps it out of the way of an urgent one.
const DEBOUNCE: Duration = Duration::from_millis(250);
/// With this many writes in flight routine ones wait, and with this many urgent ones do too.
const MAX_ROUTINE_WRITES: usize = 8;
const MAX_URGENT_WRITES: usize = 64;
/// Tries at one write while others keep changing the object.
const WRITE_TRIES: usize = 3;

/// A resource whose status we own.
pub(super) trait HasStatus: Resource<DynamicType = ()> + Debug + Clone + 'static {
    type Status: Debug + Clone + PartialEq + Serialize + Send + Sync + 'static;

    fn status(&self) -> Option<&Self::Status>;
    fn set_status(&mut self, status: Self::Status);
}

/// The status writes of one kind.
pub(super) struct StatusWriter<K: HasStatus> {
    objects: BTreeMap<String, ObjectState<K::Status>>,
    in_flight: usize,
}

#[derive(Debug)]
struct ObjectState<S> {
    uid: Option<String>,
    /// The resource version that the watch last showed.
    watched_version: Option<String>,
    /// Our last write, which the watch may not have shown yet.
    written: Option<Written<S>>,
    writing: bool,
    /// When to render next, if anything has happened since the last time.
    due: Option<Instant>,
    rendered: Option<Instant>,
    /// While it is failing, what the object holds is unknown, and even urgent writes wait until they are due.
    backoff: Backoff,
}

impl<S> ObjectState<S> {
    fn mark_dirty(&mut self, now: Instant) {
        let earliest = self.rendered.map_or(now, |rendered| rendered + MIN_INTERVAL);
        self.render_by(earliest.max(now + DEBOUNCE));
    }

    fn render_by(&mut self, time: Instant) {
        let due = self.due.get_or_insert(time);
        // The pause after a failed write is never cut short.
        if !self.backoff.is_failing() {
            *due = time.min(*due);
        }
    }
}

#[derive(Debug)]
struct Written<S> {
    resource_version: String,
    status: S,
}

/// The result of [`StatusWriter::poll`].
#[derive(Debug, PartialEq)]
pub(super) enum Outcome<S> {
    /// No write is due, or none can start now.
    NotYet,
    /// The object holds this status already.
    Stored,
    /// Send this, and pass the outcome to [`StatusWriter::finished`].
    Write(StatusWrite<S>),
}

/// One status to write.
#[derive(Debug, PartialEq)]
pub(super) struct StatusWrite<S> {
    pub(super) name: String,
    uid: Option<String>,
    version: String,
    status: S,
}

impl<K: HasStatus> StatusWriter<K> {
    pub(super) fn new() -> Self {
        Self { objects: BTreeMap::new(), in_flight: 0 }
    }

    /// Takes note of which objects there are.
    pub(super) fn track<'a>(&mut self, objects: impl IntoIterator<Item = &'a K>) {
        let mut before = std::mem::take(&mut self.objects);
        for object in objects {
            let (name, uid) = (object.name_any(), object.uid());
            let known = before.remove(&name).filter(|state| state.uid == uid);
            let backoff = Backoff::default();
            let new = ObjectState {
                uid,
                watched_version: None,
                written: None,
                writing: false,
                due: None,
                rendered: None,
                backoff,
            };
            self.objects.insert(name, known.unwrap_or(new));
        }
    }

    /// Notes that any status may have changed.
    pub(super) fn mark_dirty(&mut self, now: Instant) {
        for state in self.objects.values_mut() {
            state.mark_dirty(now);
        }
    }

    /// Notes that one status may have changed.
    pub(super) fn mark_one_dirty(&mut self, name: &str, now: Instant) {
        if let Some(state) = self.objects.get_mut(name) {
            state.mark_dirty(now);
        }
    }

    /// Has the status of each object checked that the watch shows in a new version. Someone else may have written it.
    pub(super) fn note_versions<'a>(&mut self, objects: impl IntoIterator<Item = &'a K>, now: Instant) {
        for object in objects {
            let version = &object.meta().resource_version;
            if let Some(state) = self.objects.get_mut(&object.name_any())
                && state.watched_version != *version
            {
                state.watched_version.clone_from(version);
                state.mark_dirty(now);
            }
        }
    }

    /// Has every status rendered at this time, unless there is cause to do so earlier.
    pub(super) fn render_by(&mut self, time: Instant) {
        for state in self.objects.values_mut() {
            state.render_by(time);
        }
    }

    /// When the next status is due. Those that must first wait for a write to end are left out.
    pub(super) fn next_due(&self) -> Option<Instant> {
        let waiting = self.objects.values().filter(|state| !state.writing && self.in_flight < MAX_ROUTINE_WRITES);
        waiting.filter_map(|state| state.due).min()
    }

    /// Renders the object's status if it is due or urgent. `render` gets the object with the status that it holds.
    pub(super) fn poll(
        &mut self,
        object: &K,
        urgent: bool,
        now: Instant,
        render: impl FnOnce(&K) -> K::Status,
    ) -> Outcome<K::Status> {
        let name = object.meta().name.as_deref().unwrap_or_default();
        let Some(state) = self.objects.get_mut(name) else { return Outcome::NotYet };
        let due = state.due.is_some_and(|due| due <= now) || (urgent && !state.backoff.is_failing());
        let max_in_flight = if urgent { MAX_URGENT_WRITES } else { MAX_ROUTINE_WRITES };
        if !due || state.writing || self.in_flight >= max_in_flight {
            return Outcome::NotYet;
        }
        state.due = None;
        state.rendered = Some(now);
        // Once the watch shows our write as it was sent, there is nothing to lay over the object.
        state.written.take_if(|written| {
            object.meta().resource_version.as_ref() == Some(&written.resource_version)
                && object.status() == Some(&written.status)
        });
        let stored = as_stored(object, state.written.as_ref());
        let status = render(&stored);
        if stored.status() == Some(&status) && !state.backoff.is_failing() {
            return Outcome::Stored;
        }
        state.writing = true;
        self.in_flight += 1;
        let version = stored.resource_version().unwrap_or_default();
        Outcome::Write(StatusWrite { name: name.into(), uid: state.uid.clone(), version, status })
    }

    /// Takes the outcome of a write, and says whether the object now holds its status.
    pub(super) fn finished(
        &mut self,
        write: StatusWrite<K::Status>,
        version: Result<String, ApiError>,
        now: Instant,
    ) -> bool {
        self.in_flight -= 1;
        let Some(state) = self.objects.get_mut(&write.name).filter(|state| state.uid == write.uid) else {
            return false;
        };
        state.writing = false;
        match version {
            Ok(resource_version) => {
                state.written = Some(Written { resource_version, status: write.status });
                state.backoff.reset();
                true
            }
            Err(error) => {
                // An object that was deleted is about to leave the view.
                if error.code() != Some(404) {
                    warn!(kind = %K::kind(&()), name = write.name, %error, "cannot write a status; retrying");
                }
                state.due = Some(now + state.backoff.next_delay());
                false
            }
        }
    }
}

/// The watched object with our last write laid over it, unless the watch has moved past that write.
fn as_stored<'a, K: HasStatus>(object: &'a K, written: Option<&Written<K::Status>>) -> Cow<'a, K> {
    let watched_version = object.meta().resource_version.as_deref().unwrap_or_default();
    match written {
        Some(written) if !version::is_before(&written.resource_version, watched_version) => {
            let mut object = object.clone();
            object.meta_mut().resource_version = Some(written.resource_version.clone());
            object.set_status(written.status.clone());
            Cow::Owned(object)
        }
        _ => Cow::Borrowed(object),
    }
}

/// Sends a write, and returns the resource version that it made.
///
/// Run it inside the term's fence. A deposed leader's write then either names a version that its successor has since
/// replaced, or is stopped by the fence after reading the successor's.
pub(super) async fn send<K: HasStatus>(api: &ApiServer, write: &StatusWrite<K::Status>) -> Result<String, ApiError> {
    let mut version = write.version.clone();
    for _ in 0..WRITE_TRIES {
        match api.replace_status::<K>(&write.name, &version, &write.status).await {
            Err(error) if error.code() == Some(409) => {}
            outcome => return outcome,
        }
        let latest = request(api.all::<PartialObjectMeta<K>>().get_opt(&write.name)).await?;
        let Some(latest) = latest.filter(|latest| latest.metadata.uid == write.uid) else { break };
        version = latest.metadata.resource_version.unwrap_or_default();
    }
    Err(ApiError::Unanswered("it keeps changing, or was replaced".into()))
}

impl HasStatus for NodeGroupPolicy {
    type Status = NodeGroupPolicyStatus;

    fn status(&self) -> Option<&Self::Status> {
        self.status.as_ref()
    }

    fn set_status(&mut self, status: Self::Status) {
        self.status = Some(status);
    }
}

impl HasStatus for AutoscalerConfig {
    type Status = AutoscalerConfigStatus;

    fn status(&self) -> Option<&Self::Status> {
        self.status.as_ref()
    }

    fn set_status(&mut self, status: Self::Status) {
        self.status = Some(status);
    }
}
