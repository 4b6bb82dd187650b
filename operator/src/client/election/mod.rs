//! Leader election on a Lease.
//!
//! No replica trusts another's clock. A standby takes over once it has itself seen the Lease stand still for its whole
//! duration, and a leader stops writing well before that, counted from when it *sent* its last successful renewal.

mod term;
#[cfg(test)]
mod tests;

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::{Api, api::ObjectMeta};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};
use tracing::{info, warn};

use self::term::Clocks;
pub(crate) use self::term::Term;
use super::{ApiError, ApiServer, Backoff, post_params, request};

/// How long a standby waits for a silent leader.
const LEASE_SECONDS: i32 = 15;
/// How long a renewal lets the leader write. The rest of the Lease is for writes on their way to arrive.
const TERM: Duration = Duration::from_secs(10);
/// The time between renewals.
const RENEW_EVERY: Duration = Duration::from_secs(2);
/// The time between a standby's looks at the Lease, which bounds how long a released one lies free.
const LOOK_EVERY: Duration = Duration::from_millis(400);
/// How long one round may take, so that a lost request leaves time for another within the term.
const ROUND_TIMEOUT: Duration = Duration::from_secs(4);

/// One replica's part in the election.
pub(crate) struct Election {
    leases: Api<Lease>,
    name: String,
    identity: String,
    /// The Lease as last seen, and since when it has been so.
    seen: Option<(Lease, Instant)>,
    terms: watch::Sender<Option<Term>>,
}

impl Election {
    /// Each term that this replica wins is announced on `terms`.
    pub(crate) fn new(
        api: &ApiServer,
        namespace: &str,
        name: &str,
        identity: &str,
        terms: watch::Sender<Option<Term>>,
    ) -> Self {
        let leases = api.namespaced(namespace);
        Self { leases, name: name.into(), identity: identity.into(), seen: None, terms }
    }

    /// Stands for election, and keeps the Lease once it is won. It never returns.
    pub(crate) async fn campaign(&mut self) {
        let mut backoff = Backoff::default();
        loop {
            let round = timeout(ROUND_TIMEOUT, self.round()).await.unwrap_or_else(|_| Err(ApiError::timed_out()));
            if self.terms.send_if_modified(|term| term.take_if(|term| !term.holds()).is_some()) {
                warn!("lost the leadership; standing by");
            }
            let leading = self.terms.borrow().is_some();
            let wait = match round {
                Ok(()) => {
                    backoff.reset();
                    if leading { RENEW_EVERY } else { LOOK_EVERY }
                }
                Err(error) => {
                    if !backoff.is_failing() {
                        warn!(lease = self.name, %error, "cannot read or renew the Lease; retrying");
                    }
                    backoff.next_delay().min(RENEW_EVERY)
                }
            };
            sleep(wait).await;
        }
    }

    /// Ends our term and frees the Lease, so that a standby need not wait for it to run out.
    pub(crate) async fn resign(&mut self) -> Result<(), ApiError> {
        self.end_term();
        if self.seen.is_none() {
            return Ok(());
        }
        // A renewal that was cut short may still land between the read and the write, but only once.
        match self.release().await {
            Err(error) if error.code() == Some(409) => self.release().await,
            other => other,
        }
    }

    async fn release(&self) -> Result<(), ApiError> {
        let lease: Option<Lease> = request(self.leases.get_opt(&self.name)).await?;
        if let Some(mut lease) = lease.filter(|lease| holder(lease) == Some(&self.identity)) {
            lease.spec.get_or_insert_default().holder_identity = None;
            request(self.leases.replace(&self.name, &post_params(), &lease)).await?;
            info!("released the Lease");
        }
        Ok(())
    }

    async fn round(&mut self) -> Result<(), ApiError> {
        if let Some((ours, _)) = self.seen.as_ref().filter(|(lease, _)| holder(lease) == Some(&self.identity))
            && self.claim(ours.clone()).await?
        {
            return Ok(());
        }
        let lease = match request(self.leases.get_opt(&self.name)).await? {
            Some(lease) => lease,
            // Whoever held a Lease that was deleted may still be writing, so it is waited out like any other.
            None => Lease {
                metadata: ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() },
                spec: self.seen.as_ref().and_then(|(lease, _)| lease.spec.clone()),
            },
        };
        let unchanged_for = self.see(lease.clone());
        if may_claim(&lease, &self.identity, unchanged_for) {
            self.claim(lease).await?;
        } else {
            self.end_term();
        }
        Ok(())
    }

    /// Notes the Lease, and says for how long it has stood still.
    fn see(&mut self, lease: Lease) -> Duration {
        let before = self.seen.take();
        let changed_hands = before.as_ref().map(|(before, _)| holder(before)) != Some(holder(&lease));
        if let Some(leader) = holder(&lease).filter(|leader| changed_hands && **leader != self.identity) {
            info!(leader, "another replica leads; standing by");
        }
        let since = before.filter(|(before, _)| *before == lease).map_or_else(Instant::now, |(_, since)| since);
        self.seen = Some((lease, since));
        since.elapsed()
    }

    /// Writes our name into the Lease, and says whether it was still as we saw it.
    async fn claim(&mut self, mut lease: Lease) -> Result<bool, ApiError> {
        let deadline = Clocks::now().plus(TERM);
        let renewal = holder(&lease) == Some(&self.identity);
        lease.spec = Some(claimed(lease.spec.unwrap_or_default(), &self.identity, Timestamp::now()));
        let exists = lease.metadata.resource_version.is_some();
        let written = match exists {
            true => request(self.leases.replace(&self.name, &post_params(), &lease)).await,
            false => request(self.leases.create(&post_params(), &lease)).await,
        };
        match written {
            Ok(lease) => self.see(lease),
            Err(error) if error.code() == Some(409) || (exists && error.code() == Some(404)) => return Ok(false),
            Err(error) => return Err(error),
        };
        if !(renewal && self.terms.borrow().as_ref().is_some_and(|term| term.extend(deadline))) {
            self.end_term();
            info!(identity = self.identity, "won the leadership");
            self.terms.send_replace(Some(Term::until(deadline)));
        }
        Ok(true)
    }

    fn end_term(&self) {
        if let Some(term) = &*self.terms.borrow() {
            term.end();
        }
    }
}

fn holder(lease: &Lease) -> Option<&String> {
    lease.spec.as_ref()?.holder_identity.as_ref().filter(|holder| !holder.is_empty())
}

/// Whether the Lease is free, ours, or has run out.
fn may_claim(lease: &Lease, identity: &str, unchanged_for: Duration) -> bool {
    let seconds = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds).unwrap_or(0).max(LEASE_SECONDS);
    holder(lease).is_none_or(|holder| holder == identity) || unchanged_for.as_secs() >= seconds.unsigned_abs().into()
}

fn claimed(mut spec: LeaseSpec, identity: &str, now: Timestamp) -> LeaseSpec {
    if spec.holder_identity.as_deref() != Some(identity) {
        spec.holder_identity = Some(identity.into());
        spec.acquire_time = Some(MicroTime(now));
        spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
    }
    LeaseSpec { renew_time: Some(MicroTime(now)), lease_duration_seconds: Some(LEASE_SECONDS), ..spec }
}
