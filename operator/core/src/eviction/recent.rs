//! What our recent evictions have set in motion. The watches show the effects late, so the planner and the actuator
//! both go by this record in the meantime.

use jiff::{SignedDuration, Timestamp};
use rustc_hash::FxHashMap;

use super::{
    jobs::UsedRetries,
    new_pod_first,
    rollouts::Rollouts,
    successors::{EvictedPods, Successor},
};
use crate::{
    cluster::Cluster,
    model::{Key, Uid, after},
    plan::Inputs,
};

/// For how long after our last eviction a PodDisruptionBudget at zero is expected to refill.
const REFILL_TIME: SignedDuration = SignedDuration::from_mins(5);

/// The budgets and Job retries that we have lately spent, and the pods that are on the move. It outlives each drain.
#[derive(Debug, Default)]
pub(crate) struct RecentEvictions {
    /// When we last evicted a pod under each PodDisruptionBudget.
    spent_budgets: FxHashMap<Key, Timestamp>,
    pub job_retries: UsedRetries,
    pub evicted: EvictedPods,
    rollouts: Rollouts,
}

impl RecentEvictions {
    pub(crate) fn spend(&mut self, budget: &Key, now: Timestamp) {
        self.spent_budgets.insert(budget.clone(), now);
    }

    pub(crate) fn has_spent(&self, budget: &Key) -> bool {
        self.spent_budgets.contains_key(budget)
    }

    /// Takes back an eviction that the API server has refused.
    pub(crate) fn cancel(&mut self, pod: &Uid) {
        self.job_retries.refund(pod);
        self.evicted.remove(pod);
    }

    /// The pods that take the place of stopped or released ones and have no node yet, even if they do not exist yet.
    pub(crate) fn unscheduled_successors<'a>(&self, cluster: &'a Cluster) -> Vec<Successor<'a>> {
        let mut successors = self.evicted.unscheduled_successors(cluster);
        successors.extend(self.rollouts.unscheduled_successors(cluster));
        successors.extend(new_pod_first::unscheduled_successors(cluster));
        successors
    }

    /// Drops what has run out, and notes the rollouts that have begun.
    pub(crate) fn update(&mut self, inputs: &Inputs) {
        self.spent_budgets.retain(|_, spent_at| inputs.now < after(*spent_at, REFILL_TIME));
        self.job_retries.drop_expired(inputs.now);
        self.evicted.drop_expired(inputs);
        self.rollouts.update(inputs);
    }
}
