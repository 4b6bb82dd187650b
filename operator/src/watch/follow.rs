//! Follows one kind for ever: lists it, watches it, and lists it again when the watch cannot be resumed or trusted.
//!
//! Silence proves nothing. The API server is silent about a kind that has not changed, and also to a watch from a
//! version that it has not reached, as after etcd is restored. A proxy is silent when it holds events back or drops
//! them. So a watch counts as current only if it brings its closing bookmark and ends on time. After any other,
//! [`Follower::verify`] compares our resource version with the API server's.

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
    version,
    view::{Lag, Update},
};
use crate::client::{ApiError, ApiServer, Backoff, REQUEST_TIMEOUT};

/// The API server is asked to end each watch after so many seconds. One that does not end is on a dead connection, and
/// nothing else would show that. Resuming costs one small request.
const WATCH_SECONDS: std::ops::Range<u32> = 30..45;
/// The length of a watch that is only to prove itself. The API server aims its last bookmark at two seconds before the
/// end, on a timer that ticks about once a second, so a shorter one may get none.
const PROOF_SECONDS: u32 = 5;
/// How late an end may be, and so how far a watch may lag.
const END_GRACE: Duration = Duration::from_secs(5);
/// When any watch is given up. Until then even a late one is read, since scale-up has a use for late news.
const HANG_UP_AFTER: Duration = Duration::from_secs(WATCH_SECONDS.end as u64).saturating_add(END_GRACE);
/// What counts as no time at all, for a list or for the life of a watch.
const MOMENT: Duration = Duration::from_secs(1);
/// The pause between audits grows with the cost of a list, within these bounds. An API server without a watch cache
/// sends no bookmarks, and would otherwise be asked for all of a quiet kind after every watch.
const AUDIT_PAUSE_PER_OBJECT: Duration = Duration::from_millis(100);
const MIN_AUDIT_PAUSE: Duration = Duration::from_mins(2);
const MAX_AUDIT_PAUSE: Duration = Duration::from_mins(15);
/// How often a failure that goes on is logged again.
const COMPLAIN_EVERY: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

/// What one watch request has shown.
#[derive(Default)]
struct Evidence {
    /// It brought an event or a bookmark.
    spoke: bool,
    /// It brought a bookmark, which comes last, so nothing before it is missing.
    bookmarked: bool,
    /// It ended well after the time that we asked for.
    late: bool,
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
    next_audit: Instant,
    backoff: Backoff,
    complained: Option<Instant>,
    /// Pods that are known to be unschedulable, so that only new ones count as urgent.
    unschedulable: FxHashSet<Key>,
}

impl Follower {
    pub(super) fn new(api: ApiServer, kind: Arc<Kind>, updates: mpsc::Sender<Update>, urgency: Urgency) -> Self {
        Self {
            api,
            kind,
            updates,
            urgency,
            version: None,
            lag: None,
            next_audit: Instant::now(),
            backoff: Backoff::default(),
            complained: None,
            unschedulable: FxHashSet::default(),
        }
    }

    /// Runs until nobody takes its updates.
    pub(super) async fn run(mut self) {
        while !self.updates.is_closed() {
            let outcome = match (&self.version, self.lag) {
                (None, _) => self.list(|_| ()).await,
                (Some(_), None) => self.follow().await,
                (Some(_), Some(_)) => self.verify().await,
            };
            if let Err(error) = outcome {
                self.failed(&error).await;
                sleep(self.backoff.next_delay()).await;
            }
        }
    }

    async fn failed(&mut self, error: &ApiError) {
        let listing = self.version.is_none();
        // The version is not understood, belongs to a CRD that was deleted, or has expired.
        if matches!(error.code(), Some(400 | 404 | 410)) {
            self.version = None;
        }
        if error.code() == Some(410) {
            debug!(kind = self.kind.plural, "the watch has expired; listing again");
            return self.lags(Some(Lag::Relisting)).await;
        }
        let what = if listing { self.kind.cannot_list() } else { format!("cannot watch {}", self.kind.plural) };
        self.complain(&what, error);
        self.lags(Some(Lag::Failing)).await;
    }

    fn complain(&mut self, what: &str, error: &ApiError) {
        if self.complained.is_none_or(|at| at.elapsed() >= COMPLAIN_EVERY) {
            self.complained = Some(Instant::now());
            warn!(%error, "{what}; retrying");
        }
    }

    /// One ordinary watch of a kind that is current.
    async fn follow(&mut self) -> Result<(), ApiError> {
        let evidence = self.watch(fastrand::u32(WATCH_SECONDS)).await?;
        if evidence.bookmarked { Ok(()) } else { self.verify().await }
    }

    /// Looks for proof that the kind is current: we must be at its watch cache's version, or a short watch must take us
    /// there. After a failure it takes that watch in any case, and its end on time.
    async fn verify(&mut self) -> Result<(), ApiError> {
        let owed = version::cached(&self.api, &self.kind).await?;
        let stored = version::stored(&self.api, &self.kind).await?;
        let ours = self.version.clone().unwrap_or_default();
        if version::is_before(&stored, &ours) {
            warn!(kind = self.kind.plural, ours, stored, "the resource version has gone back; listing again");
            self.version = None;
            self.lags(Some(Lag::Relisting)).await;
            return Ok(());
        }
        let audit_is_due = Instant::now() >= self.next_audit;
        // Either there was nothing to deliver, or a recent audit has found such silence to be honest.
        if self.lag.is_none() && (version::has_reached(&ours, &owed) || !audit_is_due) {
            return Ok(());
        }
        let evidence = self.watch(PROOF_SECONDS).await?;
        if evidence.late {
            return Ok(());
        }
        let reached = self.version.as_ref().is_some_and(|ours| version::has_reached(ours, &owed));
        match self.lag {
            // A watch that has been caught losing changes must speak to be believed.
            Some(Lag::Missing) if !evidence.spoke && audit_is_due => self.audit(&owed).await?,
            Some(Lag::Missing) if !evidence.spoke => {}
            _ if reached => self.caught_up().await,
            // It is still replaying what we missed.
            Some(_) if evidence.spoke => {}
            _ => self.audit(&owed).await?,
        }
        Ok(())
    }

    /// Lists the kind in place, and so learns whether the watch has left out a change up to the version `owed`.
    async fn audit(&mut self, owed: &str) -> Result<(), ApiError> {
        let ours = self.version.clone().unwrap_or_default();
        let (mut missed, mut objects) = (false, 0);
        self.list(|json| {
            let changed = serde_json::from_str::<Head>(json).unwrap_or_default().metadata.resource_version;
            missed |= version::is_before(&ours, &changed) && version::has_reached(owed, &changed);
            objects += 1;
        })
        .await?;
        self.next_audit = Instant::now() + (AUDIT_PAUSE_PER_OBJECT * objects).clamp(MIN_AUDIT_PAUSE, MAX_AUDIT_PAUSE);
        if missed {
            let error = ApiError::Unanswered("a list holds changes that the watch has not delivered".into());
            self.complain(&format!("cannot watch {}", self.kind.plural), &error);
            self.lags(Some(Lag::Missing)).await;
        } else {
            self.caught_up().await;
        }
        Ok(())
    }

    /// Lists the kind in place, and shows each object's JSON to `inspect`.
    async fn list(&mut self, mut inspect: impl FnMut(&str)) -> Result<(), ApiError> {
        let mut pages = Pages::new(self.kind.objects.clone(), self.kind.fields);
        let (mut listed, began) = (FxHashSet::default(), Instant::now());
        while let Some(page) = pages.next(&self.api).await? {
            for json in page {
                inspect(json.get());
                if let Some(object) = self.kind.read(json.get()) {
                    listed.insert(object.key.clone());
                    self.put(object).await;
                }
            }
        }
        debug!(kind = self.kind.plural, objects = listed.len(), "listed");
        self.unschedulable.retain(|key| listed.contains(key));
        // A list shows how things stood when it began. After a long one, the watch has to catch up first.
        if self.version.is_none() && began.elapsed() < MOMENT {
            self.caught_up().await;
        }
        self.send(Update::Listed(self.kind.clone(), listed)).await;
        self.version = Some(pages.version);
        Ok(())
    }

    /// One watch request, from its start to its end.
    async fn watch(&mut self, seconds: u32) -> Result<Evidence, ApiError> {
        let field_selector = (!self.kind.fields.is_empty()).then(|| self.kind.fields.into());
        let params = WatchParams { field_selector, timeout: Some(seconds), ..WatchParams::default() };
        let request = self.kind.objects.watch(&params, self.version.as_deref().unwrap_or_default());
        let api = self.api.clone();
        let opening = timeout(REQUEST_TIMEOUT, api.open(request));
        let mut stream = std::pin::pin!(opening.await.map_err(|_| ApiError::timed_out())??);
        let (opened, mut line, mut evidence) = (Instant::now(), Vec::new(), Evidence::default());
        let overdue = opened + Duration::from_secs(seconds.into()) + END_GRACE;
        if !self.ends_by(overdue, &mut stream, &mut line, &mut evidence).await? {
            evidence.late = true;
            self.failed(&ApiError::timed_out()).await;
            if !self.ends_by(opened + HANG_UP_AFTER, &mut stream, &mut line, &mut evidence).await? {
                return Err(ApiError::timed_out());
            }
        }
        // A proxy that closes every watch at once must not be asked again at once.
        if opened.elapsed() < MOMENT {
            return Err(ApiError::Unanswered("the watch was closed as soon as it was opened".into()));
        }
        self.backoff.reset();
        Ok(evidence)
    }

    /// Handles events, and says whether the stream ended before the deadline. `line` keeps a half-read event.
    async fn ends_by(
        &mut self,
        deadline: Instant,
        stream: &mut (impl AsyncBufRead + Unpin),
        line: &mut Vec<u8>,
        evidence: &mut Evidence,
    ) -> Result<bool, ApiError> {
        while Instant::now() < deadline {
            let Ok(read) = timeout_at(deadline, stream.read_until(b'\n', line)).await else { break };
            read.map_err(|error| ApiError::broken(&error))?;
            // An event that was cut short comes again, since the version has not moved past it.
            if line.last() != Some(&b'\n') {
                return Ok(true);
            }
            self.handle(line, evidence).await?;
            line.clear();
        }
        Ok(false)
    }

    async fn handle(&mut self, line: &[u8], evidence: &mut Evidence) -> Result<(), ApiError> {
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
            "BOOKMARK" => evidence.bookmarked = true,
            _ => {}
        }
        evidence.spoke = true;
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

    async fn caught_up(&mut self) {
        if self.complained.take().is_some() {
            info!(kind = self.kind.plural, "the watch has recovered");
        }
        self.lags(None).await;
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
