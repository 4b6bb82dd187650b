//! The loop. A replica stands by with a warm view, leads for a term, and stands by again.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{mpsc, watch},
    time::{Instant, sleep_until, timeout},
};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::{Shared, leader::Leader, rival::Lookout};
use crate::{
    client::{ApiError, Backoff, REQUEST_TIMEOUT, election::Term},
    watch::{Changes, Update, Versions, View},
};

/// The longest time between turns, which keeps the liveness probe content and notices a silent API server.
const IDLE_TURN: Duration = Duration::from_secs(5);

/// The owner of the view.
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
        while let Some((term, lookout)) = stop.run_until_cancelled(self.stand_by()).await {
            self.lead(term, lookout).await;
        }
    }

    /// Keeps the view warm until we hold a term and may act in it. That takes a first look for another autoscaler.
    async fn stand_by(&mut self) -> (Term, Lookout) {
        let (mut backoff, mut next_try) = (Backoff::default(), Instant::now());
        loop {
            let term = self.terms.borrow_and_update().clone().filter(|term| term.holds() && self.view.is_synced());
            let Some(term) = term else {
                self.wait(None).await;
                self.absorb();
                continue;
            };
            if Instant::now() >= next_try {
                let first_look = Lookout::begin(self.shared.api.clone());
                let (caught_up, lookout) = tokio::join!(self.has_caught_up(), first_look);
                match caught_up {
                    Ok(true) => return (term, lookout),
                    Ok(false) => {}
                    Err(error) => warn!(%error, "cannot read what the last leader stored; retrying"),
                }
                next_try = Instant::now() + backoff.next_delay();
            }
            self.wait(Some(next_try)).await;
            self.absorb();
        }
    }

    /// Whether the view holds the latest version of each of our resources. A watch may lag, and a leader that started
    /// from a status without its predecessor's last write could make that write again.
    async fn has_caught_up(&mut self) -> Result<bool, ApiError> {
        let latest = timeout(REQUEST_TIMEOUT, Versions::read(&self.shared.api)).await;
        self.absorb();
        Ok(latest.map_err(|_| ApiError::timed_out())?? == Versions::of(&self.view))
    }

    async fn lead(&mut self, term: Term, lookout: Lookout) {
        // The first look may have been slow.
        self.absorb();
        let mut leader = Leader::begin(self.shared.clone(), term.clone(), &self.view, lookout);
        let stop = self.stop.clone();
        let mut changes = Changes { cluster: true, specs: true, resources: true };
        while term.holds() {
            let stopping = stop.is_cancelled();
            leader.turn(&self.view, changes, stopping);
            if stopping && leader.is_at_rest() {
                break;
            }
            let next_turn = leader.next_turn();
            tokio::select! {
                () = leader.replied() => {}
                () = self.wait(next_turn) => {}
                () = stop.cancelled(), if !stopping => {}
            }
            self.absorb();
            changes = self.view.take_changes();
        }
    }

    /// Waits for an update, for news of the election, or until the deadline.
    async fn wait(&mut self, deadline: Option<Instant>) {
        let idle = Instant::now() + IDLE_TURN;
        tokio::select! {
            Some(update) = self.updates.recv() => self.view.apply(update),
            Ok(()) = self.terms.changed() => {}
            () = sleep_until(deadline.map_or(idle, |deadline| deadline.min(idle))) => {}
        }
    }

    /// Applies the updates that are waiting, and no later ones, so that a flood cannot keep the loop from stepping.
    fn absorb(&mut self) {
        self.shared.health.beat();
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
