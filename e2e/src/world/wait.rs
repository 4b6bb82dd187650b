//! Waiting for something to happen, or not to.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::World;
use crate::resources::condition;

/// Far longer than anything should take, so that only a fault, and never a busy machine, fails a test.
const PATIENCE: Duration = Duration::from_secs(120);

const MEMORY_POLL: Duration = Duration::from_millis(20);
const API_POLL: Duration = Duration::from_millis(200);

impl World {
    /// Waits until a claim about the cloud or the kubelet is true.
    pub async fn until(&self, claim: &str, is_true: impl FnMut() -> bool) -> Result<()> {
        self.until_within(PATIENCE, claim, is_true).await
    }

    /// The same, for what may take longer than a test would wait.
    pub async fn until_within(&self, limit: Duration, claim: &str, mut is_true: impl FnMut() -> bool) -> Result<()> {
        let check = async || is_true().then_some(()).context("it is not so");
        self.poll(limit, MEMORY_POLL, claim, check).await
    }

    /// Waits until exactly this many pods of an app are running.
    pub async fn until_running(&self, app: &str, count: usize) -> Result<()> {
        let outcome = self.until(&format!("{count} pods of {app} run"), || self.kubelet.running(app) == count).await;
        outcome.with_context(|| format!("{} pods of {app} run", self.kubelet.running(app)))
    }

    /// Waits until the groups, in the order of their names, have these sizes.
    pub async fn until_sizes(&self, sizes: &[u32]) -> Result<()> {
        self.until(&format!("the sizes are {sizes:?}"), || self.cloud.sizes() == sizes).await
    }

    /// Waits until a claim about what the API server has at a URL is true, and returns that.
    pub async fn until_object(&self, url: &str, claim: &str, is_true: impl Fn(&Value) -> bool) -> Result<Value> {
        self.eventually(claim, async || {
            let object = self.api.get(url).await?;
            ensure!(is_true(&object), "{url} has the status {:#}", object["status"]);
            Ok(object)
        })
        .await
    }

    /// Waits until a resource's condition has this status, or this reason, for its present spec. Returns the condition.
    pub async fn until_condition(&self, url: &str, kind: &str, wanted: &str) -> Result<Value> {
        let is_true =
            |resource: &Value| ["status", "reason"].iter().any(|key| condition(resource, kind)[key] == wanted);
        let resource = self.until_object(url, &format!("{kind} is {wanted}"), is_true).await?;
        Ok(condition(&resource, kind).clone())
    }

    /// Waits for an event with this reason, and returns it.
    pub async fn until_event(&self, reason: &str) -> Result<Value> {
        let url = format!("/api/v1/events?fieldSelector=reason%3D{reason}");
        let newest = async || self.api.list(&url).await?.pop().context("there is none");
        self.eventually(&format!("there is an event {reason}"), newest).await
    }

    /// Waits until the operators' Lease has a holder other than `former`, which may be empty, and returns that.
    pub async fn until_leader_other_than(&self, former: &str) -> Result<String> {
        self.eventually("there is a new leader", async || {
            let leases = self.api.list("/apis/coordination.k8s.io/v1/namespaces/default/leases").await?;
            let mut holders = leases.iter().filter_map(|lease| lease["spec"]["holderIdentity"].as_str());
            holders.find(|holder| !["", former].contains(holder)).map(str::to_owned).context("there is none")
        })
        .await
    }

    /// Repeats a check until it succeeds. If it never does, the error is its last.
    pub async fn eventually<T>(&self, claim: &str, check: impl AsyncFnMut() -> Result<T>) -> Result<T> {
        self.poll(PATIENCE, API_POLL, claim, check).await
    }

    /// Checks that a claim stays true for a while.
    pub async fn hold(&self, seconds: u64, claim: &str, mut is_true: impl FnMut() -> bool) -> Result<()> {
        let start = Instant::now();
        loop {
            self.check_operators()?;
            ensure!(is_true(), "after {:.1?} it was no longer so that {claim}", start.elapsed());
            if start.elapsed().as_secs() >= seconds {
                return Ok(());
            }
            tokio::time::sleep(MEMORY_POLL).await;
        }
    }

    /// Checks that the groups, in the order of their names, keep these sizes for a while.
    pub async fn hold_sizes(&self, seconds: u64, sizes: &[u32]) -> Result<()> {
        self.hold(seconds, &format!("the sizes are {sizes:?}"), || self.cloud.sizes() == sizes).await
    }

    async fn poll<T>(
        &self,
        limit: Duration,
        pause: Duration,
        claim: &str,
        mut check: impl AsyncFnMut() -> Result<T>,
    ) -> Result<T> {
        let deadline = Instant::now() + limit;
        loop {
            self.check_operators().with_context(|| format!("waiting until {claim}"))?;
            match check().await {
                Err(_) if Instant::now() < deadline => tokio::time::sleep(pause).await,
                outcome => return outcome.with_context(|| format!("waited {limit:?} until {claim}")),
            }
        }
    }
}
