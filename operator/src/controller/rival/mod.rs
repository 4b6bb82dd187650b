//! Looks for a Cluster Autoscaler that is active in the same cluster, by the two objects that it keeps writing.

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

use self::heartbeat::{Heartbeat, Liveness, Observation, PastInstant};
use crate::{
    client::{ApiError, ApiServer, request},
    report::status::RivalState,
};

const NAMESPACE: &str = "kube-system";
const LEASE: &str = "cluster-autoscaler";
const STATUS: &str = "cluster-autoscaler-status";
const LAST_UPDATED: &str = "cluster-autoscaler.kubernetes.io/last-updated";

/// The time between reads of the Lease, and of the ConfigMap, which can be large.
const LEASE_INTERVAL: Duration = Duration::from_secs(2);
const STATUS_INTERVAL: Duration = Duration::from_secs(10);
/// How long a check may take. A new leader waits for the first, and scale-up with it.
const CHECK_TIMEOUT: Duration = Duration::from_secs(3);
/// How long the last result stands while checks fail, so that one lost request raises no alarm.
const FAILURE_TOLERANCE: Duration = Duration::from_secs(6);
/// The Cluster Autoscaler's default, for a Lease that names no duration.
const DEFAULT_LEASE_SECONDS: u64 = 15;
/// The Cluster Autoscaler rewrites its status with every loop, and a loop can take minutes in a large cluster.
const STATUS_TTL: Duration = Duration::from_mins(5);
/// How long after the end of a Lease we may still see its holder's last status for the first time.
const LAST_STATUS_WITHIN: Duration = Duration::from_secs(20);

/// Polls a Cluster Autoscaler's Lease and status ConfigMap.
pub(super) struct RivalDetector {
    api: ApiServer,
    lease: Heartbeat,
    /// When the Lease was last known to be in use.
    lease_last_used: Option<PastInstant>,
    status: Heartbeat,
    status_due: Instant,
    /// The objects that RBAC does not let us read. Each is warned about once.
    forbidden: Vec<&'static str>,
    state: RivalState,
    last_success: Option<Instant>,
}

impl RivalDetector {
    /// Makes the first check.
    pub(super) async fn start(api: ApiServer) -> Self {
        let mut detector = Self {
            api,
            lease: Heartbeat::default(),
            lease_last_used: None,
            status: Heartbeat::default(),
            status_due: Instant::now(),
            forbidden: Vec::new(),
            state: RivalState::Absent,
            last_success: None,
        };
        detector.check().await;
        detector
    }

    /// The result of the last check.
    pub(super) fn state(&self) -> &RivalState {
        &self.state
    }

    /// Keeps checking until the result changes, and returns the new one.
    pub(super) async fn changed(&mut self) -> RivalState {
        let before = self.state.clone();
        while self.state == before {
            // Each refusal is a line in the cluster's audit log.
            tokio::time::sleep(if self.forbidden.contains(&LEASE) { STATUS_INTERVAL } else { LEASE_INTERVAL }).await;
            self.check().await;
        }
        self.state.clone()
    }

    async fn check(&mut self) {
        let read = timeout(CHECK_TIMEOUT, self.read()).await.unwrap_or_else(|_| Err(ApiError::timed_out()));
        let state = match &read {
            Ok(()) => {
                self.last_success = Some(Instant::now());
                self.evaluate()
            }
            Err(_) if self.last_success.is_some_and(|time| time.elapsed() < FAILURE_TOLERANCE) => return,
            // The message goes into a status, so it stays the same whatever the error is.
            Err(_) => RivalState::Possible(format!(
                "A Cluster Autoscaler may be active: its Lease or its ConfigMap in {NAMESPACE} cannot be read."
            )),
        };
        if state != self.state {
            match state.evidence() {
                Some(evidence) => warn!(error = read.err().map(|error| error.to_string()), "{evidence}"),
                None => info!("no Cluster Autoscaler is active any more"),
            }
            self.state = state;
        }
    }

    async fn read(&mut self) -> Result<(), ApiError> {
        let lease = self.get::<Lease>(LEASE).await?;
        self.lease.observe(lease.as_ref().map(observe_lease), &self.api).await?;
        if self.lease.liveness() != Liveness::Expired {
            self.lease_last_used = Some(PastInstant::now());
        } else if self.lease_last_used.is_none() {
            self.lease_last_used = self.lease.last_written();
        }
        if Instant::now() >= self.status_due {
            let status = self.get::<PartialObjectMeta<ConfigMap>>(STATUS).await?;
            self.status.observe(status.as_ref().and_then(observe_status), &self.api).await?;
            self.status_due = Instant::now() + STATUS_INTERVAL;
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
                if !self.forbidden.contains(&name) {
                    warn!(%error, "may not read {NAMESPACE}/{name}, so a Cluster Autoscaler could go unnoticed");
                    self.forbidden.push(name);
                }
                Ok(None)
            }
            Err(error) => Err(error),
            Ok(found) => {
                self.forbidden.retain(|other| *other != name);
                Ok(found)
            }
        }
    }

    fn evaluate(&self) -> RivalState {
        // The status counts only if it has outlived the Lease, as that of an autoscaler with no election does.
        let is_leftover = match (self.status.last_written(), self.lease_last_used) {
            (Some(status), Some(lease)) => status.elapsed() + LAST_STATUS_WITHIN > lease.elapsed(),
            _ => false,
        };
        let status = if is_leftover { Liveness::Expired } else { self.status.liveness() };
        let lease_name = format!("the Lease {NAMESPACE}/{LEASE}");
        let status_name = format!("the ConfigMap {NAMESPACE}/{STATUS}");
        let possible =
            |name| RivalState::Possible(format!("A Cluster Autoscaler may be active: {name} was just written."));
        match (self.lease.liveness(), status) {
            (Liveness::Alive, _) => {
                RivalState::Active(format!("A Cluster Autoscaler is active: it holds {lease_name}."))
            }
            (_, Liveness::Alive) => {
                RivalState::Active(format!("A Cluster Autoscaler is active: it updates {status_name}."))
            }
            (Liveness::Uncertain, _) => possible(lease_name),
            (_, Liveness::Uncertain) => possible(status_name),
            (Liveness::Expired, Liveness::Expired) if self.forbidden.contains(&LEASE) => RivalState::Forbidden,
            (Liveness::Expired, Liveness::Expired) => RivalState::Absent,
        }
    }
}

fn observe_lease(lease: &Lease) -> Observation<'_> {
    let spec = lease.spec.clone().unwrap_or_default();
    let seconds = spec.lease_duration_seconds.and_then(|seconds| u64::try_from(seconds).ok());
    let seconds = seconds.filter(|seconds| *seconds > 0).unwrap_or(DEFAULT_LEASE_SECONDS);
    let is_held = spec.holder_identity.is_some_and(|holder| !holder.is_empty());
    Observation {
        metadata: &lease.metadata,
        timestamp: spec.renew_time.or(spec.acquire_time).map(|time| time.0),
        ttl: Duration::from_secs(if is_held { seconds } else { 0 }),
    }
}

fn observe_status(status: &PartialObjectMeta<ConfigMap>) -> Option<Observation<'_>> {
    let updated = go_time(status.metadata.annotations.as_ref()?.get(LAST_UPDATED)?)?;
    Some(Observation { metadata: &status.metadata, timestamp: Some(updated), ttl: STATUS_TTL })
}

/// Parses Go's `2026-08-01 12:00:00.123 +0000 UTC`.
fn go_time(text: &str) -> Option<Timestamp> {
    let mut words = text.split(' ');
    format!("{}T{}{}", words.next()?, words.next()?, words.next()?).parse().ok()
}
