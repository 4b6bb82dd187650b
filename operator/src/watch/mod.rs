//! Keeps a [`View`] of the cluster up to date, or lists its objects once.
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
mod version;
mod view;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::Context;
pub(crate) use list::{Versions, all_nodes, pods_on};
use tokio::{sync::mpsc, task::JoinSet, time::Instant};
pub use view::View;
pub(crate) use view::{Changes, Update};

use self::{follow::Follower, kind::Kind, list::Pages};
use crate::client::ApiServer;

/// Updates that may wait for the loop. Beyond it the watches stop reading, and the API server holds the backlog.
const BACKLOG: usize = 4096;
/// How often the API server is asked whether it is there. A quiet watch looks the same as a dead one.
const PROBE_EVERY: Duration = Duration::from_secs(5);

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

/// Lists everything that the operator watches, once, and hands on each object's JSON with its kind's plural.
/// A cluster that lacks our CRDs has none of our resources.
pub(crate) async fn read_once(
    api: &ApiServer,
    mut each: impl FnMut(&str, &str) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    for kind in Kind::all() {
        let mut pages = Pages::new(kind.objects.clone(), kind.fields);
        loop {
            match pages.next(api).await {
                Ok(Some(page)) => page.iter().try_for_each(|json| each(&kind.plural, json.get()))?,
                Ok(None) => break,
                Err(error) if kind.ours && error.code() == Some(404) => break,
                Err(error) => return Err(error).with_context(|| format!("cannot list {}", kind.plural)),
            }
        }
    }
    Ok(())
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
