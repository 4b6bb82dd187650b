//! Keeps drains from making a Job, or one of its indexes, fail for good.
//!
//! The Job controller takes an evicted pod for a failed one, whatever the pod's `restartPolicy`. So retries are a
//! budget that all drains share, like a PodDisruptionBudget, but one that never refills.

use jiff::{SignedDuration, Timestamp};
use rustc_hash::{FxHashMap, FxHashSet};

use super::DrainAction;
use crate::{
    model::{ControllerKey, JobRetries, OnEviction, OwnerKind, Pod, SafeToEvict, Uid, after},
    plan::{BlockingPodReason, Inputs, UnremovableReason},
};

/// How long after an evicted pod's grace period its Job's status may take to show the failure.
const STATUS_LAG: SignedDuration = SignedDuration::from_mins(2);

/// The Job that would count this pod's eviction as a failure, with the retries that its status shows.
fn job_of(pod: &Pod, inputs: &Inputs) -> Option<(ControllerKey, JobRetries)> {
    if pod.class.owner.as_ref()?.kind != OwnerKind::Job {
        return None;
    }
    let job = pod.class.controller_key()?;
    let retries = inputs.cluster.controllers.get(&job)?.retries?;
    let counts = DrainAction::of(pod, inputs.config).is_eviction() && retries.on_eviction != OnEviction::Ignore;
    counts.then_some((job, retries))
}

/// The retries that our own evictions have used lately. A Job's status shows them only some time afterwards.
#[derive(Debug, Default)]
pub(crate) struct UsedRetries(FxHashMap<ControllerKey, JobUsage>);

#[derive(Debug)]
struct JobUsage {
    /// The most retries that the Job can have left.
    left: u32,
    /// The pods whose eviction has been taken off `left`.
    evicted: FxHashSet<Uid>,
    /// When the Job's own status will have caught up.
    expires: Timestamp,
}

impl UsedRetries {
    /// Checks that a pod may be evicted after `evicted_first` more pods of its Job.
    pub(crate) fn check(&self, pod: &Pod, evicted_first: u32, inputs: &Inputs) -> Result<(), UnremovableReason> {
        let Some((job, retries)) = job_of(pod, inputs) else { return Ok(()) };
        // An annotated or expendable pod may be evicted even with no controller, so its Job's limits do not keep it.
        let is_safe_to_evict = pod.class.eviction.safe_to_evict == Some(SafeToEvict::Yes);
        if is_safe_to_evict || DrainAction::of(pod, inputs.config) != DrainAction::Move {
            return Ok(());
        }
        let mut left = retries.left;
        if let Some(usage) = self.0.get(&job) {
            // A second attempt to evict the same pod uses no second retry.
            let own_retry = u32::from(usage.evicted.contains(&pod.uid));
            left = left.min(usage.left.saturating_add(own_retry));
        }
        let why = if retries.on_eviction == OnEviction::Fail {
            BlockingPodReason::JobFailsOnEviction(job.owner.name)
        } else if retries.per_index.is_some_and(|limit| pod.class.eviction.index_failures >= limit) {
            BlockingPodReason::IndexOutOfRetries(job.owner.name)
        } else if left <= evicted_first {
            BlockingPodReason::JobOutOfRetries(job.owner.name)
        } else {
            return Ok(());
        };
        Err(UnremovableReason::BlockedByPod { pod: pod.key.clone(), why })
    }

    /// Counts an eviction as it is sent, because it may take effect even if no reply comes.
    pub(crate) fn charge(&mut self, pod: &Pod, grace_period: SignedDuration, inputs: &Inputs) {
        let Some((job, retries)) = job_of(pod, inputs) else { return };
        let expires = after(after(inputs.now, grace_period), STATUS_LAG);
        let unused = || JobUsage { left: retries.left, evicted: FxHashSet::default(), expires };
        let usage = self.0.entry(job).or_insert_with(unused);
        usage.expires = usage.expires.max(expires);
        if usage.evicted.insert(pod.uid.clone()) {
            usage.left = usage.left.min(retries.left).saturating_sub(1);
        }
    }

    pub(super) fn refund(&mut self, pod: &Uid) {
        for usage in self.0.values_mut() {
            if usage.evicted.remove(pod) {
                usage.left = usage.left.saturating_add(1);
            }
        }
    }

    pub(super) fn drop_expired(&mut self, now: Timestamp) {
        self.0.retain(|_, usage| now < usage.expires);
    }

    /// The Job from which this pod's eviction has yet to take a retry.
    fn job_to_charge(&self, pod: &Pod, inputs: &Inputs) -> Option<ControllerKey> {
        let (job, _) = job_of(pod, inputs)?;
        let is_charged = self.0.get(&job).is_some_and(|usage| usage.evicted.contains(&pod.uid));
        if is_charged { None } else { Some(job) }
    }
}

/// The retries that one plan has set aside for the drains in progress and for the nodes that it has chosen.
pub(crate) struct ReservedRetries<'a> {
    inputs: Inputs<'a>,
    used: &'a UsedRetries,
    reserved: FxHashMap<ControllerKey, u32>,
}

impl<'a> ReservedRetries<'a> {
    pub(super) fn new(inputs: Inputs<'a>, used: &'a UsedRetries) -> Self {
        Self { inputs, used, reserved: FxHashMap::default() }
    }

    /// Checks that all these pods may be evicted, on top of those that have a retry set aside.
    pub(crate) fn check<'p>(&self, pods: impl Iterator<Item = &'p Pod>) -> Result<(), UnremovableReason> {
        let mut evictions = FxHashMap::<ControllerKey, u32>::default();
        for pod in pods {
            let Some(job) = self.used.job_to_charge(pod, &self.inputs) else { continue };
            let reserved = self.reserved.get(&job).copied().unwrap_or(0);
            let evicted_first = evictions.entry(job).or_insert(reserved);
            self.used.check(pod, *evicted_first, &self.inputs)?;
            *evicted_first += 1;
        }
        Ok(())
    }

    /// Sets a retry aside for each of these pods that will need one.
    pub(crate) fn reserve<'p>(&mut self, pods: impl Iterator<Item = &'p Pod>) {
        for pod in pods {
            if let Some(job) = self.used.job_to_charge(pod, &self.inputs) {
                *self.reserved.entry(job).or_default() += 1;
            }
        }
    }
}
