//! Follows one kind for ever: lists it, watches it, and lists it again when the watch cannot be resumed.

use std::{sync::Arc, time::Duration};

use futures::{AsyncBufRead, AsyncBufReadExt};
use kube::{api::WatchParams, core::Status};
use nodetide_core::model::Key;
use rustc_hash::FxHashSet;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, timeout, timeout_at},
};
use tracing::{debug, info, warn};

use super::{
    Urgency,
    kind::{Head, Kind, Object},
    list::Pages,
    view::{Lag, Update},
};
use crate::{
    api_server::{ApiError, ApiServer, REQUEST_TIMEOUT},
    pace::Backoff,
};

/// The API server is asked to end each watch after so many seconds. One that does not end is on a dead connection, and
/// nothing else would show that. Resuming costs one small request.
const WATCH_SECONDS: std::ops::Range<u32> = 30..45;
/// How late that end may be.
const END_GRACE: Duration = Duration::from_secs(5);
/// How long a watch must last to count as working. It is refused, or replays what we missed, in its first moments.
const SETTLING: Duration = Duration::from_secs(1);
/// How often a failure that goes on is logged again.
const COMPLAIN_EVERY: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

/// The task that follows one kind.
pub(super) struct Follower {
    api: ApiServer,
    kind: Arc<Kind>,
    updates: mpsc::Sender<Update>,
    urgency: Urgency,
    /// Where to resume, or `None` if the kind must be listed.
    version: Option<String>,
    lag: Option<Lag>,
    backoff: Backoff,
    complained: Option<Instant>,
    /// Pods that are known to be unschedulable, so that only new ones count as urgent.
    unschedulable: FxHashSet<Key>,
}

impl Follower {
    pub(super) fn new(api: ApiServer, kind: Arc<Kind>, updates: mpsc::Sender<Update>, urgency: Urgency) -> Self {
        let (backoff, unschedulable) = Default::default();
        Self { api, kind, updates, urgency, version: None, lag: None, backoff, complained: None, unschedulable }
    }

    /// Runs until nobody takes its updates.
    pub(super) async fn run(mut self) {
        while !self.updates.is_closed() {
            let outcome = match self.version.clone() {
                None => self.list().await,
                Some(version) => self.watch(&version).await,
            };
            if let Err(error) = outcome {
                self.failed(&error).await;
                sleep(self.backoff.failed()).await;
            }
        }
    }

    async fn failed(&mut self, error: &ApiError) {
        let listing = self.version.is_none();
        // The version is not understood, belongs to a CRD that was deleted, has expired, or is ahead of a restored etcd.
        if matches!(error.code(), Some(400 | 404 | 410 | 504)) {
            self.version = None;
        }
        if error.code() == Some(410) {
            debug!(kind = self.kind.plural, "the watch has expired; listing again");
            return self.lags(Some(Lag::Relisting)).await;
        }
        if self.complained.is_none_or(|at| at.elapsed() >= COMPLAIN_EVERY) {
            self.complained = Some(Instant::now());
            let what = if listing { self.kind.cannot_list() } else { format!("cannot watch {}", self.kind.plural) };
            warn!(%error, "{what}; retrying");
        }
        self.lags(Some(Lag::Failing)).await;
    }

    async fn list(&mut self) -> Result<(), ApiError> {
        let mut pages = Pages::new(self.kind.objects.clone(), self.kind.fields);
        let (mut listed, began) = (FxHashSet::default(), Instant::now());
        while let Some(page) = pages.next(&self.api).await? {
            for json in page {
                if let Some(object) = self.kind.read(json.get()) {
                    listed.insert(object.key.clone());
                    self.put(object).await;
                }
            }
        }
        debug!(kind = self.kind.plural, objects = listed.len(), "listed");
        self.unschedulable.retain(|key| listed.contains(key));
        // A list shows how things stood when it began. After a long one, the watch has to catch up first.
        if began.elapsed() < SETTLING {
            self.lags(None).await;
        }
        self.send(Update::Listed(self.kind.clone(), listed)).await;
        self.version = Some(pages.version);
        Ok(())
    }

    /// One watch request, from its start to its end.
    async fn watch(&mut self, version: &str) -> Result<(), ApiError> {
        let seconds = fastrand::u32(WATCH_SECONDS);
        let field_selector = (!self.kind.fields.is_empty()).then(|| self.kind.fields.into());
        let params = WatchParams { field_selector, timeout: Some(seconds), ..WatchParams::default() };
        let api = self.api.clone();
        let opening = timeout(REQUEST_TIMEOUT, api.open(self.kind.objects.watch(&params, version)));
        let mut stream = std::pin::pin!(opening.await.map_err(|_| ApiError::timed_out())??);
        let settled = Instant::now() + SETTLING;
        let overdue = Instant::now() + Duration::from_secs(seconds.into()) + END_GRACE;
        let mut line = Vec::new();
        if let Some(ended) = self.events_until(settled, &mut stream, &mut line).await {
            // A proxy that closes every watch at once must not be asked again at once.
            ended?;
            return Err(ApiError::Unanswered("the watch was closed as soon as it was opened".into()));
        }
        self.backoff.reset();
        if self.complained.take().is_some() {
            info!(kind = self.kind.plural, "the watch has recovered");
        }
        self.lags(None).await;
        self.events_until(overdue, &mut stream, &mut line).await.unwrap_or_else(|| Err(ApiError::timed_out()))
    }

    /// Handles events until the stream ends, or returns `None` at the deadline. `line` keeps a half-read event.
    async fn events_until(
        &mut self,
        deadline: Instant,
        stream: &mut (impl AsyncBufRead + Unpin),
        line: &mut Vec<u8>,
    ) -> Option<Result<(), ApiError>> {
        while Instant::now() < deadline {
            if let Err(error) = timeout_at(deadline, stream.read_until(b'\n', line)).await.ok()? {
                return Some(Err(ApiError::broken(&error)));
            }
            // An event that was cut short comes again, since the version has not moved past it.
            if line.last() != Some(&b'\n') {
                return Some(Ok(()));
            }
            if let Err(error) = self.handle(line).await {
                return Some(Err(error));
            }
            line.clear();
        }
        None
    }

    async fn handle(&mut self, line: &[u8]) -> Result<(), ApiError> {
        let parsed = serde_json::from_slice::<Event>(line)
            .and_then(|event| Ok((event.kind, event.object.get(), serde_json::from_str::<Head>(event.object.get())?)));
        let (what, json, head) = parsed.map_err(|error| {
            // Resuming would only meet the same line again, and skipping it could lose a change.
            self.version = None;
            ApiError::broken(&error)
        })?;
        match what {
            "ADDED" | "MODIFIED" => {
                if let Some(object) = self.kind.read(json) {
                    self.put(object).await;
                }
            }
            "DELETED" => {
                self.unschedulable.remove(&head.key());
                self.send(Update::Remove(self.kind.clone(), head.key())).await;
            }
            "ERROR" => {
                let status = serde_json::from_str::<Status>(json).map_err(|error| ApiError::broken(&error))?;
                return Err(ApiError::Refused(status.boxed()));
            }
            _ => {}
        }
        // A bookmark brings only this. Watching from an empty version would skip deletions.
        if !head.metadata.resource_version.is_empty() {
            self.version = Some(head.metadata.resource_version);
        }
        Ok(())
    }

    async fn put(&mut self, object: Object) {
        self.send(object.update).await;
        if !object.unschedulable {
            self.unschedulable.remove(&object.key);
        } else if self.unschedulable.insert(object.key) {
            self.urgency.raise();
        }
    }

    async fn lags(&mut self, lag: Option<Lag>) {
        if std::mem::replace(&mut self.lag, lag) != lag {
            self.send(Update::Lags(self.kind.clone(), lag)).await;
        }
    }

    async fn send(&self, update: Update) {
        // It fails only when the loop has ended, which `run` notices.
        let _ = self.updates.send(update).await;
    }
}
