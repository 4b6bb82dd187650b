//! The loop. A replica stands by with a warm view, leads for a term, and stands by again.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{mpsc, watch},
    time::{Instant, sleep_until, timeout},
};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::{Shared, leader::Leader, rival::RivalDetector};
use crate::{
    client::{ApiError, Backoff, REQUEST_TIMEOUT, election::Term},
    watch::{Changes, Update, Versions, View},
};

/// The longest time between iterations, so that the liveness probe passes and a silent API server is noticed.
const MAX_IDLE: Duration = Duration::from_secs(5);

/// One process of the operator. It owns the view of the cluster, whether it leads or not.
pub(super) struct Replica {
    shared: Arc<Shared>,
    view: View,
    updates: mpsc::Receiver<Update>,
    terms: watch::Receiver<Option<Term>>,
    stop: CancellationToken,
}

impl Replica {
    pub(super) fn new(
        shared: Arc<Shared>,
        view: View,
        updates: mpsc::Receiver<Update>,
        terms: watch::Receiver<Option<Term>>,
        stop: CancellationToken,
    ) -> Self {
        Self { shared, view, updates, terms, stop }
    }

    /// Runs until it is told to stop.
    pub(super) async fn run(mut self) {
        let stop = self.stop.clone();
        while let Some((term, detector)) = stop.run_until_cancelled(self.stand_by()).await {
            self.lead(term, detector).await;
        }
    }

    /// Keeps the view warm until we hold a term and may act in it. Before that, another autoscaler is checked for.
    async fn stand_by(&mut self) -> (Term, RivalDetector) {
        let mut backoff = Backoff::default();
        let mut next_try = Instant::now();
        loop {
            let term = self.terms.borrow_and_update().clone().filter(|term| term.holds() && self.view.is_synced());
            let Some(term) = term else {
                self.wait(None).await;
                self.apply_updates();
                continue;
            };
            if Instant::now() >= next_try {
                let first_check = RivalDetector::start(self.shared.api.clone());
                let (caught_up, detector) = tokio::join!(self.has_caught_up(), first_check);
                match caught_up {
                    Ok(true) => return (term, detector),
                    Ok(false) => {}
                    Err(error) => warn!(%error, "cannot read what the last leader stored; retrying"),
                }
                next_try = Instant::now() + backoff.next_delay();
            }
            self.wait(Some(next_try)).await;
            self.apply_updates();
        }
    }

    /// Whether the view holds the latest version of each of our resources. A watch may lag, and a leader that started
    /// from a status without its predecessor's last write could make that write again.
    async fn has_caught_up(&mut self) -> Result<bool, ApiError> {
        let latest = timeout(REQUEST_TIMEOUT, Versions::read(&self.shared.api)).await;
        self.apply_updates();
        let latest = latest.unwrap_or_else(|_| Err(ApiError::timed_out()))?;
        Ok(latest == Versions::of(&self.view))
    }

    async fn lead(&mut self, term: Term, detector: RivalDetector) {
        // The check for another autoscaler may have been slow.
        self.apply_updates();
        let mut leader = Leader::start(self.shared.clone(), term.clone(), &self.view, detector);
        let stop = self.stop.clone();
        let mut changes = Changes { cluster: true, specs: true, resources: true };
        while term.holds() {
            let stopping = stop.is_cancelled();
            leader.run_due(&self.view, changes, stopping);
            if stopping && leader.is_idle() {
                break;
            }
            let next_due = leader.next_due();
            tokio::select! {
                () = leader.wait_for_reply() => {}
                () = self.wait(next_due) => {}
                () = stop.cancelled(), if !stopping => {}
            }
            self.apply_updates();
            changes = self.view.take_changes();
        }
    }

    /// Waits for an update, for news of the election, or until the deadline.
    async fn wait(&mut self, deadline: Option<Instant>) {
        let idle = Instant::now() + MAX_IDLE;
        tokio::select! {
            Some(update) = self.updates.recv() => self.view.apply(update),
            Ok(()) = self.terms.changed() => {}
            () = sleep_until(deadline.map_or(idle, |deadline| deadline.min(idle))) => {}
        }
    }

    /// Applies the updates that are waiting, and no later ones, so that a flood cannot keep the loop from stepping.
    fn apply_updates(&mut self) {
        self.shared.health.record_iteration();
        self.shared.urgency.lower();
        for _ in 0..self.updates.len() {
            let Ok(update) = self.updates.try_recv() else { break };
            self.view.apply(update);
        }
        if self.view.is_synced() && self.shared.health.set_synced() {
            info!(nodes = self.view.cluster.nodes().len(), pods = self.view.cluster.pods().len(), "caches have synced");
        }
    }
}
