//! Leader election on a Lease.
//!
//! No replica trusts another's clock. A standby takes over once it has itself seen the Lease stand still for its whole
//! duration, and a leader stops writing well before that, counted from when it *sent* its last successful renewal.
//!
//! No library is used, because each write needs that deadline: `kube-lease-manager` only gives a flag.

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
    time::{Instant, sleep},
};
use tracing::{info, warn};

use self::term::Deadline;
pub(crate) use self::term::Term;
use super::{ApiError, ApiServer, Backoff, post_params, request, with_timeout};

/// How long a standby waits for a silent leader.
const LEASE_SECONDS: i32 = 15;
/// How long a renewal lets the leader write. The rest of the Lease's duration lets writes in flight arrive.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
/// The time between renewals.
const RENEW_EVERY: Duration = Duration::from_secs(2);
/// The time between a standby's reads of the Lease, which bounds how long a released Lease stays free.
const POLL_EVERY: Duration = Duration::from_millis(400);
/// How long one attempt may take, so that a lost request leaves time for another before the deadline.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(4);

/// One replica's part in the election.
pub(crate) struct Election {
    leases: Api<Lease>,
    name: String,
    identity: String,
    observed: Option<Observed>,
    terms: watch::Sender<Option<Term>>,
}

/// The Lease as we last read or wrote it.
struct Observed {
    lease: Lease,
    /// Since when it has been unchanged, by our own clock.
    since: Instant,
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
        Self { leases, name: name.into(), identity: identity.into(), observed: None, terms }
    }

    /// Stands for election, and keeps the Lease once it is won. It never returns.
    pub(crate) async fn campaign(&mut self) {
        let mut backoff = Backoff::default();
        loop {
            let attempt = with_timeout(ATTEMPT_TIMEOUT, self.try_acquire_or_renew()).await;
            let has_lost = self.terms.send_if_modified(|term| term.take_if(|term| !term.holds()).is_some());
            if has_lost {
                warn!("lost the leadership; standing by");
            }
            let is_leading = self.terms.borrow().is_some();
            let wait = match attempt {
                Ok(()) => {
                    backoff.reset();
                    if is_leading { RENEW_EVERY } else { POLL_EVERY }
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
        if self.observed.is_none() {
            return Ok(());
        }
        // A renewal that was cut short may still land between the read and the write, but only once.
        match self.release().await {
            Err(error) if error.code() == Some(409) => self.release().await,
            other => other,
        }
    }

    async fn release(&self) -> Result<(), ApiError> {
        if let Some(mut lease) = request(self.leases.get_opt(&self.name)).await?
            && self.is_ours(&lease)
        {
            lease.spec.get_or_insert_default().holder_identity = None;
            request(self.leases.replace(&self.name, &post_params(), &lease)).await?;
            info!("released the Lease");
        }
        Ok(())
    }

    async fn try_acquire_or_renew(&mut self) -> Result<(), ApiError> {
        // A leader renews without reading first, which works unless someone else has written the Lease.
        if let Some(observed) = &self.observed
            && self.is_ours(&observed.lease)
            && self.try_claim(observed.lease.clone()).await?
        {
            return Ok(());
        }
        let lease = match request(self.leases.get_opt(&self.name)).await? {
            Some(lease) => lease,
            // Whoever held a Lease that was deleted may still be writing, so it is waited out like any other.
            None => Lease {
                metadata: ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() },
                spec: self.observed.as_ref().and_then(|observed| observed.lease.spec.clone()),
            },
        };
        let unchanged_for = self.observe(lease.clone());
        if may_claim(&lease, &self.identity, unchanged_for) {
            self.try_claim(lease).await?;
        } else {
            self.end_term();
        }
        Ok(())
    }

    /// Records the Lease, and says for how long it has been unchanged.
    fn observe(&mut self, lease: Lease) -> Duration {
        let previous = self.observed.take();
        let previous_holder = previous.as_ref().and_then(|previous| holder(&previous.lease));
        if let Some(leader) = holder(&lease)
            && leader != self.identity
            && previous_holder != Some(leader)
        {
            info!(leader, "another replica leads; standing by");
        }
        let since = match previous {
            Some(previous) if previous.lease == lease => previous.since,
            _ => Instant::now(),
        };
        self.observed = Some(Observed { lease, since });
        since.elapsed()
    }

    /// Writes our name into the Lease. Returns false if someone else has changed it since it was read.
    async fn try_claim(&mut self, mut lease: Lease) -> Result<bool, ApiError> {
        let deadline = Deadline::after(RENEW_DEADLINE);
        let is_renewal = self.is_ours(&lease);
        lease.spec = Some(claimed(lease.spec.unwrap_or_default(), &self.identity, Timestamp::now()));
        let exists = lease.metadata.resource_version.is_some();
        let written = if exists {
            request(self.leases.replace(&self.name, &post_params(), &lease)).await
        } else {
            request(self.leases.create(&post_params(), &lease)).await
        };
        match written {
            Ok(lease) => self.observe(lease),
            Err(error) if error.code() == Some(409) || (exists && error.code() == Some(404)) => return Ok(false),
            Err(error) => return Err(error),
        };
        let term_goes_on = is_renewal && self.terms.borrow().as_ref().is_some_and(|term| term.extend(deadline));
        if !term_goes_on {
            self.end_term();
            info!(identity = self.identity, "won the leadership");
            self.terms.send_replace(Some(Term::until(deadline)));
        }
        Ok(true)
    }

    fn is_ours(&self, lease: &Lease) -> bool {
        holder(lease) == Some(&self.identity)
    }

    fn end_term(&self) {
        if let Some(term) = &*self.terms.borrow() {
            term.end();
        }
    }
}

fn holder(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

/// Whether the Lease is free, ours, or has run out.
fn may_claim(lease: &Lease, identity: &str, unchanged_for: Duration) -> bool {
    if holder(lease).is_none_or(|holder| holder == identity) {
        return true;
    }
    // The holder counts on our own duration, so an edit to the Lease may lengthen the wait but not shorten it.
    let stated_seconds = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds).unwrap_or(0);
    unchanged_for >= Duration::from_secs(stated_seconds.max(LEASE_SECONDS).unsigned_abs().into())
}

/// The spec after `identity` has acquired or renewed the Lease.
fn claimed(mut spec: LeaseSpec, identity: &str, now: Timestamp) -> LeaseSpec {
    if spec.holder_identity.as_deref() != Some(identity) {
        spec.holder_identity = Some(identity.into());
        spec.acquire_time = Some(MicroTime(now));
        spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
    }
    LeaseSpec { renew_time: Some(MicroTime(now)), lease_duration_seconds: Some(LEASE_SECONDS), ..spec }
}
