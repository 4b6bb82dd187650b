//! Writes the statuses of one kind: only on change, one write at a time for each object, and at a steady pace.
//!
//! A status is rendered only when its turn has come, so a busy cluster costs no more rendering than a calm one.

#[cfg(test)]
mod tests;

use std::{borrow::Cow, collections::BTreeMap, fmt::Debug, time::Duration};

use kube::{Resource, ResourceExt, core::PartialObjectMeta};
use nodetide_crds::{AutoscalerConfig, AutoscalerConfigStatus, NodeGroupPolicy, NodeGroupPolicyStatus};
use serde::Serialize;
use tokio::time::Instant;
use tracing::warn;

use crate::client::{ApiError, ApiServer, Backoff, request};

/// The least time between routine writes to one object.
const PACE: Duration = Duration::from_secs(1);
/// How long a routine write lets things settle. It also keeps it out of the way of the urgent one that may follow.
const SETTLE: Duration = Duration::from_millis(250);
/// Writes at once beyond which routine ones wait, and beyond which even urgent ones do.
const ROUTINE_AT_ONCE: usize = 8;
const URGENT_AT_ONCE: usize = 64;
/// Tries at one write while others keep changing the object.
const WRITE_TRIES: usize = 3;

/// A resource whose status we own.
pub(super) trait Reported: Resource<DynamicType = ()> + Debug + Clone + 'static {
    type Status: Debug + Clone + PartialEq + Serialize + Send + Sync + 'static;

    fn status(&self) -> Option<&Self::Status>;
    fn set_status(&mut self, status: Self::Status);
}

/// The status writes of one kind.
pub(super) struct Statuses<K: Reported> {
    slots: BTreeMap<String, Slot<K::Status>>,
    writing: usize,
}

#[derive(Debug)]
struct Slot<S> {
    uid: Option<String>,
    /// Our last write and the resource version that it made, which the watch may not have shown yet.
    written: Option<(String, S)>,
    writing: bool,
    /// When to render next, if anything has happened since the last time.
    due: Option<Instant>,
    rendered: Option<Instant>,
    /// While it is failing, what the object holds is unknown, and even urgent writes wait until they are due.
    backoff: Backoff,
}

/// What became of an object's turn.
#[derive(Debug, PartialEq)]
pub(super) enum Turn<S> {
    NotYet,
    /// The object holds this status already.
    Stored,
    /// Send this, and pass the outcome to [`Statuses::finished`].
    Write(Write<S>),
}

/// One status to write.
#[derive(Debug, PartialEq)]
pub(super) struct Write<S> {
    pub(super) name: String,
    uid: Option<String>,
    version: String,
    status: S,
}

impl<K: Reported> Statuses<K> {
    pub(super) fn new() -> Self {
        Self { slots: BTreeMap::new(), writing: 0 }
    }

    /// Takes note of which objects there are.
    pub(super) fn track<'a>(&mut self, objects: impl IntoIterator<Item = &'a K>) {
        let mut before = std::mem::take(&mut self.slots);
        for object in objects {
            let (name, uid) = (object.name_any(), object.uid());
            let known = before.remove(&name).filter(|slot| slot.uid == uid);
            let backoff = Backoff::default();
            let new = Slot { uid, written: None, writing: false, due: None, rendered: None, backoff };
            self.slots.insert(name, known.unwrap_or(new));
        }
    }

    /// Notes that any status may have changed.
    pub(super) fn touch(&mut self, now: Instant) {
        for slot in self.slots.values_mut() {
            slot.due.get_or_insert((now + SETTLE).max(slot.rendered.map_or(now, |at| at + PACE)));
        }
    }

    /// When an object's turn comes next, unless it takes the end of a write first.
    pub(super) fn next_due(&self) -> Option<Instant> {
        let waiting = self.slots.values().filter(|slot| !slot.writing && self.writing < ROUTINE_AT_ONCE);
        waiting.filter_map(|slot| slot.due).min()
    }

    /// Renders the object's status if it is due or urgent. `render` gets the object with the status that it holds.
    pub(super) fn turn(
        &mut self,
        object: &K,
        urgent: bool,
        now: Instant,
        render: impl FnOnce(&K) -> K::Status,
    ) -> Turn<K::Status> {
        let name = object.meta().name.as_deref().unwrap_or_default();
        let Some(slot) = self.slots.get_mut(name) else { return Turn::NotYet };
        let due = slot.due.is_some_and(|due| due <= now) || (urgent && !slot.backoff.is_failing());
        if !due || slot.writing || self.writing >= if urgent { URGENT_AT_ONCE } else { ROUTINE_AT_ONCE } {
            return Turn::NotYet;
        }
        (slot.due, slot.rendered) = (None, Some(now));
        // Once the watch shows our write as it was sent, there is nothing to lay over the object.
        let is_shown = |(version, status): &mut (String, K::Status)| {
            object.meta().resource_version.as_ref() == Some(version) && object.status() == Some(status)
        };
        slot.written.take_if(is_shown);
        let stored = as_stored(object, slot.written.as_ref());
        let status = render(&stored);
        if stored.status() == Some(&status) && !slot.backoff.is_failing() {
            return Turn::Stored;
        }
        slot.writing = true;
        self.writing += 1;
        let version = stored.resource_version().unwrap_or_default();
        Turn::Write(Write { name: name.into(), uid: slot.uid.clone(), version, status })
    }

    /// Takes the outcome of a write, and says whether the object now holds its status.
    pub(super) fn finished(
        &mut self,
        write: Write<K::Status>,
        version: Result<String, ApiError>,
        now: Instant,
    ) -> bool {
        self.writing -= 1;
        let Some(slot) = self.slots.get_mut(&write.name).filter(|slot| slot.uid == write.uid) else { return false };
        slot.writing = false;
        match version {
            Ok(version) => {
                slot.written = Some((version, write.status));
                slot.backoff.reset();
                true
            }
            Err(error) => {
                // An object that was deleted is about to leave the view.
                if error.code() != Some(404) {
                    warn!(kind = %K::kind(&()), name = write.name, %error, "cannot write a status; retrying");
                }
                slot.due = Some(now + slot.backoff.next_delay());
                false
            }
        }
    }
}

/// The watched object with our last write laid over it, unless the watch has moved past that write.
fn as_stored<'a, K: Reported>(object: &'a K, written: Option<&(String, K::Status)>) -> Cow<'a, K> {
    // Resource versions are decimal numbers of any length.
    let watched = object.meta().resource_version.as_deref().unwrap_or_default();
    let Some((version, status)) = written.filter(|(ours, _)| (ours.len(), ours.as_str()) >= (watched.len(), watched))
    else {
        return Cow::Borrowed(object);
    };
    let mut object = object.clone();
    object.meta_mut().resource_version = Some(version.clone());
    object.set_status(status.clone());
    Cow::Owned(object)
}

/// Sends a write, and returns the resource version that it made.
///
/// Run it inside the term's fence. A deposed leader's write then either names a version that its successor has since
/// replaced, or is stopped by the fence after reading the successor's.
pub(super) async fn send<K: Reported>(api: &ApiServer, write: &Write<K::Status>) -> Result<String, ApiError> {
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

impl Reported for NodeGroupPolicy {
    type Status = NodeGroupPolicyStatus;

    fn status(&self) -> Option<&Self::Status> {
        self.status.as_ref()
    }

    fn set_status(&mut self, status: Self::Status) {
        self.status = Some(status);
    }
}

impl Reported for AutoscalerConfig {
    type Status = AutoscalerConfigStatus;

    fn status(&self) -> Option<&Self::Status> {
        self.status.as_ref()
    }

    fn set_status(&mut self, status: Self::Status) {
        self.status = Some(status);
    }
}
