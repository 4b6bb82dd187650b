//! PodDisruptionBudgets.

use k8s_openapi::{api::policy::v1 as api, apimachinery::pkg::util::intstr::IntOrString};
use nodetide_core::{
    cluster::Cluster,
    model::{DisruptionBudget, Key},
};

use super::{
    Watched,
    fields::{is_all, is_zero, kind, slim, unsigned},
    selectors::LabelSelector,
    upsert,
};

kind! {
    /// A PodDisruptionBudget. Until its controller has written a status, it allows nothing.
    pub struct PodDisruptionBudget: api::PodDisruptionBudget {
        spec: BudgetSpec,
        status: BudgetStatus,
    }
}

slim! {
    struct BudgetSpec {
        selector: Option<LabelSelector>,
        min_available: Option<IntOrString>,
        max_unavailable: Option<IntOrString>,
        unhealthy_pod_eviction_policy: String,
    }

    struct BudgetStatus {
        observed_generation: i64,
        disruptions_allowed: i32,
        current_healthy: i32,
        desired_healthy: i32,
    }
}

impl Watched for PodDisruptionBudget {
    type Model = DisruptionBudget;

    fn key(&self) -> Key {
        self.metadata.key()
    }

    fn model(&self) -> DisruptionBudget {
        let is_current = self.status.observed_generation >= self.metadata.generation.unwrap_or(0);
        let is_met =
            is_current && self.status.desired_healthy > 0 && self.status.current_healthy >= self.status.desired_healthy;
        DisruptionBudget {
            key: self.key(),
            // A selector that we cannot read covers every pod, which errs towards keeping nodes.
            selector: self.spec.selector.as_ref().map(|selector| selector.model().unwrap_or_default()),
            allowed: if is_current { unsigned(self.status.disruptions_allowed) } else { 0 },
            evicts_unhealthy: self.spec.unhealthy_pod_eviction_policy == "AlwaysAllow" || is_met,
            is_met,
            forbids_disruption: self.spec.max_unavailable.as_ref().is_some_and(is_zero)
                || self.spec.min_available.as_ref().is_some_and(is_all),
        }
    }

    fn put(cluster: &mut Cluster, key: Key, model: DisruptionBudget) -> bool {
        upsert!(cluster.budgets, key, model)
    }

    fn remove(cluster: &mut Cluster, key: &Key) -> bool {
        cluster.budgets.remove(key).is_some()
    }

    fn keys(cluster: &Cluster) -> Vec<Key> {
        cluster.budgets.keys().cloned().collect()
    }
}
