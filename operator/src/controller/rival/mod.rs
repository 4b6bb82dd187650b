//! Looks for a Cluster Autoscaler that is active in the same cluster, by the two objects that it keeps touching.

mod heartbeat;
#[cfg(test)]
mod tests;

use std::{fmt::Debug, time::Duration};

use jiff::Timestamp;
use k8s_openapi::{
    NamespaceResourceScope,
    api::{coordination::v1::Lease, core::v1::ConfigMap},
};
use kube::core::PartialObjectMeta;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout};
use tracing::{info, warn};

use self::heartbeat::{Beat, Heartbeat, Past, Pulse};
use crate::{
    client::{ApiError, ApiServer, request},
    report::status::Rival,
};

const NAMESPACE: &str = "kube-system";
const LEASE: &str = "cluster-autoscaler";
const STATUS: &str = "cluster-autoscaler-status";
const UPDATED: &str = "cluster-autoscaler.kubernetes.io/last-updated";

/// The time between looks at the Lease, and at the ConfigMap, which can be large.
const LEASE_EVERY: Duration = Duration::from_secs(2);
const STATUS_EVERY: Duration = Duration::from_secs(10);
/// How long a look may take. A new leader waits for the first, and scale-up with it.
const LOOK_TIMEOUT: Duration = Duration::from_secs(3);
/// How long an answer stands while looks fail, so that one lost request raises no alarm.
const ANSWER_STANDS: Duration = Duration::from_secs(6);
/// The Cluster Autoscaler's default, for a Lease that names no duration.
const DEFAULT_LEASE_SECONDS: u64 = 15;
/// It rewrites its status with every loop, and a loop can take minutes in a large cluster.
const STATUS_LASTS: Duration = Duration::from_mins(5);
/// How long after the end of its Lease we may still come upon the holder's last status.
const LAST_STATUS_WITHIN: Duration = Duration::from_secs(20);

/// What has been seen of a Cluster Autoscaler so far.
pub(super) struct Lookout {
    api: ApiServer,
    lease: Heartbeat,
    /// When the Lease was last known to be in use.
    lease_used: Option<Past>,
    status: Heartbeat,
    status_due: Instant,
    /// The objects that RBAC has hidden from us, each of which is worth one warning.
    hidden: Vec<&'static str>,
    answer: Rival,
    answered: Option<Instant>,
}

impl Lookout {
    /// Takes the first look.
    pub(super) async fn begin(api: ApiServer) -> Self {
        let mut lookout = Self {
            api,
            lease: Heartbeat::default(),
            lease_used: None,
            status: Heartbeat::default(),
            status_due: Instant::now(),
            hidden: Vec::new(),
            answer: Rival::Absent,
            answered: None,
        };
        lookout.look().await;
        lookout
    }

    /// The latest answer.
    pub(super) fn answer(&self) -> &Rival {
        &self.answer
    }

    /// Keeps looking until the answer changes, and returns the new one.
    pub(super) async fn changed(&mut self) -> Rival {
        let before = self.answer.clone();
        while self.answer == before {
            // Each refusal is a line in the cluster's audit log.
            tokio::time::sleep(if self.hidden.contains(&LEASE) { STATUS_EVERY } else { LEASE_EVERY }).await;
            self.look().await;
        }
        self.answer.clone()
    }

    async fn look(&mut self) {
        let read = timeout(LOOK_TIMEOUT, self.read()).await.unwrap_or_else(|_| Err(ApiError::timed_out()));
        let answer = match &read {
            Ok(()) => {
                self.answered = Some(Instant::now());
                self.judge()
            }
            Err(_) if self.answered.is_some_and(|at| at.elapsed() < ANSWER_STANDS) => return,
            // The words reach a status, so they stay the same whatever the error is.
            Err(_) => Rival::Possible(format!(
                "A Cluster Autoscaler may be active: its Lease or its ConfigMap in {NAMESPACE} cannot be read."
            )),
        };
        if answer != self.answer {
            match answer.evidence() {
                Some(evidence) => warn!(error = read.err().map(|error| error.to_string()), "{evidence}"),
                None => info!("no Cluster Autoscaler is active any more"),
            }
            self.answer = answer;
        }
    }

    async fn read(&mut self) -> Result<(), ApiError> {
        let lease = self.get::<Lease>(LEASE).await?;
        self.lease.note(lease.as_ref().map(lease_beat), &self.api).await?;
        if self.lease.pulse() != Pulse::Stopped {
            self.lease_used = Some(Past::now());
        } else if self.lease_used.is_none() {
            self.lease_used = self.lease.last();
        }
        if Instant::now() >= self.status_due {
            let status = self.get::<PartialObjectMeta<ConfigMap>>(STATUS).await?;
            self.status.note(status.as_ref().and_then(status_beat), &self.api).await?;
            self.status_due = Instant::now() + STATUS_EVERY;
        }
        Ok(())
    }

    /// What we may not read counts as absent, or an install without the permission would never remove a node.
    async fn get<K>(&mut self, name: &'static str) -> Result<Option<K>, ApiError>
    where
        K: kube::Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned,
    {
        match request(self.api.namespaced::<K>(NAMESPACE).get_opt(name)).await {
            Err(error) if error.code() == Some(403) => {
                if !self.hidden.contains(&name) {
                    warn!(%error, "may not read {NAMESPACE}/{name}, so a Cluster Autoscaler could go unnoticed");
                    self.hidden.push(name);
                }
                Ok(None)
            }
            Err(error) => Err(error),
            Ok(found) => {
                self.hidden.retain(|hidden| *hidden != name);
                Ok(found)
            }
        }
    }

    fn judge(&self) -> Rival {
        // The status counts only if it has outlived the Lease, as that of an autoscaler with no election does.
        let is_leftover = match (self.status.last(), self.lease_used) {
            (Some(status), Some(lease)) => status.age() + LAST_STATUS_WITHIN > lease.age(),
            _ => false,
        };
        let status = if is_leftover { Pulse::Stopped } else { self.status.pulse() };
        let lease_name = format!("the Lease {NAMESPACE}/{LEASE}");
        let status_name = format!("the ConfigMap {NAMESPACE}/{STATUS}");
        let possible = |name| Rival::Possible(format!("A Cluster Autoscaler may be active: {name} was just written."));
        match (self.lease.pulse(), status) {
            (Pulse::Beating, _) => Rival::Active(format!("A Cluster Autoscaler is active: it holds {lease_name}.")),
            (_, Pulse::Beating) => Rival::Active(format!("A Cluster Autoscaler is active: it updates {status_name}.")),
            (Pulse::Unsure, _) => possible(lease_name),
            (_, Pulse::Unsure) => possible(status_name),
            (Pulse::Stopped, Pulse::Stopped) if self.hidden.contains(&LEASE) => Rival::Hidden,
            (Pulse::Stopped, Pulse::Stopped) => Rival::Absent,
        }
    }
}

fn lease_beat(lease: &Lease) -> Beat<'_> {
    let spec = lease.spec.clone().unwrap_or_default();
    let seconds = spec.lease_duration_seconds.and_then(|seconds| u64::try_from(seconds).ok());
    let seconds = seconds.filter(|seconds| *seconds > 0).unwrap_or(DEFAULT_LEASE_SECONDS);
    let is_held = spec.holder_identity.is_some_and(|holder| !holder.is_empty());
    Beat {
        metadata: &lease.metadata,
        stamp: spec.renew_time.or(spec.acquire_time).map(|time| time.0),
        lasts: Duration::from_secs(if is_held { seconds } else { 0 }),
    }
}

fn status_beat(status: &PartialObjectMeta<ConfigMap>) -> Option<Beat<'_>> {
    let updated = go_time(status.metadata.annotations.as_ref()?.get(UPDATED)?)?;
    Some(Beat { metadata: &status.metadata, stamp: Some(updated), lasts: STATUS_LASTS })
}

/// Parses Go's `2026-08-01 12:00:00.123 +0000 UTC`.
fn go_time(text: &str) -> Option<Timestamp> {
    let mut words = text.split(' ');
    format!("{}T{}{}", words.next()?, words.next()?, words.next()?).parse().ok()
}
