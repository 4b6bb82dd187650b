//! Keeps drains from making a Job, or one of its indexes, fail for good.
//!
//! The Job controller takes an evicted pod for a failed one, whatever the pod's `restartPolicy`. So retries are a
//! budget that all drains share, like a PodDisruptionBudget, but one that never refills.

use jiff::{SignedDuration, Timestamp};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    eviction::DrainAction,
    model::{ControllerKey, JobRetries, OnEviction, OwnerKind, Pod, SafeToEvict, Uid, after},
    plan::{BlockingPodReason, Inputs, UnremovableReason},
};

/// How long after an evicted pod's grace period its Job's status may take to show the failure.
const STATUS_LAG: SignedDuration = SignedDuration::from_mins(2);

/// The Job for which a drain of this pod would be a failure.
fn job_of(pod: &Pod, inputs: &Inputs) -> Option<(ControllerKey, JobRetries)> {
    let owner = pod.class.owner.as_ref().filter(|owner| owner.kind == OwnerKind::Job)?;
    let job = ControllerKey { namespace: pod.key.namespace.clone(), owner: owner.clone() };
    let retries = inputs.cluster.controllers.get(&job)?.retries?;
    (DrainAction::of(pod, inputs.config).is_eviction() && retries.on_eviction != OnEviction::Ignore)
        .then_some((job, retries))
}

/// The retries that our own evictions have used lately. A Job's status shows them only some time afterwards.
#[derive(Debug, Default)]
pub(super) struct UsedRetries(FxHashMap<ControllerKey, Used>);

#[derive(Debug)]
struct Used {
    /// The most retries that the Job can have left.
    left: u32,
    /// The pods whose eviction has been taken off `left`.
    pods: FxHashSet<Uid>,
    until: Timestamp,
}

impl UsedRetries {
    /// Why a pod may not be evicted once `ahead` more pods of its Job have been.
    pub(super) fn objection(&self, pod: &Pod, ahead: u32, inputs: &Inputs) -> Option<UnremovableReason> {
        let (job, retries) = job_of(pod, inputs)?;
        // What lets a pod with no controller be evicted does so here too.
        if pod.class.eviction.safe_to_evict == Some(SafeToEvict::Yes)
            || DrainAction::of(pod, inputs.config) != DrainAction::Move
        {
            return None;
        }
        let left = match self.0.get(&job) {
            Some(used) => retries.left.min(used.left.saturating_add(used.pods.contains(&pod.uid).into())),
            None => retries.left,
        };
        let why = if retries.on_eviction == OnEviction::Fail {
            BlockingPodReason::JobFailsOnEviction(job.owner.name)
        } else if retries.per_index.is_some_and(|limit| pod.class.eviction.index_failures >= limit) {
            BlockingPodReason::IndexOutOfRetries(job.owner.name)
        } else if left <= ahead {
            BlockingPodReason::JobOutOfRetries(job.owner.name)
        } else {
            return None;
        };
        Some(UnremovableReason::Pod { pod: pod.key.clone(), why })
    }

    /// Counts an eviction as it is sent, because it may take effect even if no reply comes.
    pub(super) fn charge(&mut self, pod: &Pod, grace: SignedDuration, inputs: &Inputs) {
        let Some((job, retries)) = job_of(pod, inputs) else { return };
        let until = after(after(inputs.now, grace), STATUS_LAG);
        let used = self.0.entry(job).or_insert_with(|| Used { left: retries.left, pods: FxHashSet::default(), until });
        used.until = used.until.max(until);
        if used.pods.insert(pod.uid.clone()) {
            used.left = used.left.min(retries.left).saturating_sub(1);
        }
    }

    /// Takes back an eviction that the API server has refused.
    pub(super) fn refund(&mut self, pod: &Uid) {
        for used in self.0.values_mut() {
            if used.pods.remove(pod) {
                used.left = used.left.saturating_add(1);
            }
        }
    }

    pub(super) fn forget_the_past(&mut self, now: Timestamp) {
        self.0.retain(|_, used| now < used.until);
    }

    /// The Job from which this pod's eviction has yet to take a retry.
    fn owing(&self, pod: &Pod, inputs: &Inputs) -> Option<ControllerKey> {
        let (job, _) = job_of(pod, inputs)?;
        self.0.get(&job).is_none_or(|used| !used.pods.contains(&pod.uid)).then_some(job)
    }
}

/// The retries that one pass has promised to the drains under way and to the nodes that it has chosen.
pub(super) struct PromisedRetries<'a> {
    inputs: Inputs<'a>,
    used: &'a UsedRetries,
    promised: FxHashMap<ControllerKey, u32>,
}

impl<'a> PromisedRetries<'a> {
    pub(super) fn new(inputs: Inputs<'a>, used: &'a UsedRetries) -> Self {
        Self { inputs, used, promised: FxHashMap::default() }
    }

    /// Why these pods may not all be evicted, on top of those that are promised.
    pub(super) fn objection<'p>(&self, pods: impl Iterator<Item = &'p Pod>) -> Option<UnremovableReason> {
        let mut ahead = FxHashMap::<ControllerKey, u32>::default();
        for pod in pods {
            let Some(job) = self.used.owing(pod, &self.inputs) else { continue };
            let ahead = ahead.entry(job).or_insert_with_key(|job| self.promised.get(job).copied().unwrap_or(0));
            if let Some(kept) = self.used.objection(pod, *ahead, &self.inputs) {
                return Some(kept);
            }
            *ahead += 1;
        }
        None
    }

    /// Sets a retry aside for each of these pods that will need one.
    pub(super) fn promise<'p>(&mut self, pods: impl Iterator<Item = &'p Pod>) {
        for job in pods.filter_map(|pod| self.used.owing(pod, &self.inputs)) {
            *self.promised.entry(job).or_default() += 1;
        }
    }
}
