//! Keeps a [`View`] of the cluster up to date, or reads one once.
//!
//! ```text
//! one task per kind: list in pages, then watch ─► decode, translate ─► bounded channel ─► View::apply
//! ```
//!
//! The view is the only copy. No API object outlives its translation, and a relist is applied in place: what it brings
//! is put over what is there, and what it did not bring is swept out at its end.

mod follow;
mod kind;
mod list;
#[cfg(test)]
mod tests;
mod view;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::Context;
use futures::{StreamExt, TryStreamExt};
pub(crate) use list::{Versions, pods_on};
use tokio::{sync::mpsc, task::JoinSet, time::Instant};
pub use view::View;
pub(crate) use view::{Changes, Update};

use self::{follow::Follower, kind::Kind, list::Pages};
use crate::api_server::ApiServer;

/// Updates that may wait for the loop. Beyond it the watches stop reading, and the API server holds the backlog.
const BACKLOG: usize = 4096;
/// How often the API server is asked whether it is there. A quiet watch looks the same as a dead one.
const PROBE_EVERY: Duration = Duration::from_secs(5);
/// Kinds that a one-off read lists side by side.
const LISTS_AT_ONCE: usize = 4;

/// Raised when something is waiting that should not wait for a scale-down pass.
#[derive(Debug, Clone, Default)]
pub(crate) struct Urgency(Arc<AtomicBool>);

impl Urgency {
    /// Call it after sending what is urgent, or the loop may lower it and then not find the cause.
    pub(crate) fn raise(&self) {
        self.0.store(true, Ordering::Release);
    }

    /// Call it before taking what is waiting.
    pub(crate) fn lower(&self) {
        self.0.swap(false, Ordering::AcqRel);
    }

    pub(crate) fn is_raised(&self) -> bool {
        self.0.load(Ordering::Acquire)
    }
}

/// Starts every watch in `tasks`. Returns an empty view, and the updates to apply to it.
pub(crate) fn start(api: &ApiServer, urgency: &Urgency, tasks: &mut JoinSet<()>) -> (View, mpsc::Receiver<Update>) {
    let (updates, received) = mpsc::channel(BACKLOG);
    let kinds = Kind::all();
    for kind in &kinds {
        tasks.spawn(Follower::new(api.clone(), kind.clone(), updates.clone(), urgency.clone()).run());
    }
    tasks.spawn(probe(api.clone(), updates));
    (View::awaiting(&kinds), received)
}

/// Lists everything that the operator watches, once. An object that cannot be read is logged and left out.
pub async fn read_once(api: &ApiServer) -> anyhow::Result<View> {
    let mut view = View::default();
    let pages = futures::stream::iter(Kind::all()).flat_map_unordered(LISTS_AT_ONCE, |kind| {
        let pages = Pages::new(kind.objects.clone(), kind.fields);
        Box::pin(futures::stream::try_unfold((kind, pages), move |(kind, mut pages)| async move {
            let page = pages.next(api).await.with_context(|| kind.cannot_list())?;
            let updates: Option<Vec<_>> =
                page.map(|objects| objects.iter().filter_map(|json| kind.read(json.get())).collect());
            anyhow::Ok(updates.map(|updates| (updates, (kind, pages))))
        }))
    });
    let mut pages = std::pin::pin!(pages);
    while let Some(objects) = pages.try_next().await? {
        objects.into_iter().for_each(|object| view.apply(object.update));
    }
    Ok(view)
}

/// The news goes through the same channel as the changes, so a loop that has fallen behind also counts as stale.
async fn probe(api: ApiServer, updates: mpsc::Sender<Update>) {
    let mut body = Vec::new();
    loop {
        let asked = Instant::now();
        let request = http::Request::get("/version").body(Vec::new());
        let answer = api.read(request.map_err(kube::core::request::Error::BuildRequest), PROBE_EVERY, &mut body).await;
        // Some clusters hide their version. The refusal is an answer all the same.
        let heard = answer.map_or_else(|error| error.code() == Some(403), |()| true);
        if heard && updates.send(Update::Heard(asked)).await.is_err() {
            return;
        }
        tokio::time::sleep_until(asked + PROBE_EVERY).await;
    }
}
