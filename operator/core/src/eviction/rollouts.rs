//! Follows the Deployments that stop their old pods before they create new ones, as the `Recreate` strategy does.
//!
//! The old ReplicaSet wants no pods and the new one may not exist yet, so only the Deployment tells this from a
//! workload that is scaled down.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;

use super::successors::{SUCCESSOR_TIME, Successor, deadline_if_successor_expected, needs_node};
use crate::{
    cluster::{Cluster, deployments::deployment_of},
    model::{Class, ControllerKey, Name, Placement, Pod, after},
    plan::Inputs,
};

/// The most pods that are expected of one Deployment. It bounds the work when `replicas` is absurd.
const MAX_EXPECTED_PODS: u32 = 10_000;

/// The Deployments that lacked replicas while their old pods were terminating.
#[derive(Debug, Default)]
pub(super) struct Rollouts(BTreeMap<ControllerKey, Rollout>);

#[derive(Debug)]
struct Rollout {
    /// The class of an old pod, which is the best guess at the new ones.
    class: Class,
    /// Where old pods were seen to terminate.
    old_nodes: Arc<BTreeSet<Name>>,
    /// When the last old pod was seen to have gone or, until then, when its grace period ends.
    gone_at: Timestamp,
}

impl Rollouts {
    /// Notes the rollouts that have begun, and forgets those whose old pods are long gone.
    pub(super) fn update(&mut self, inputs: &Inputs) {
        let Inputs { cluster, now, .. } = *inputs;
        // The old pods count as gone now, unless the loop below finds one that is still terminating.
        for rollout in self.0.values_mut() {
            rollout.gone_at = rollout.gone_at.min(now);
        }
        self.0.retain(|_, rollout| now < after(rollout.gone_at, SUCCESSOR_TIME));
        for pod in cluster.stopping() {
            let Some(deadline) = deadline_if_successor_expected(pod, inputs) else { continue };
            let Placement::Bound(node) = &pod.placement else { continue };
            let Some(deployment) = recreating_deployment(pod, cluster) else { continue };
            let begun = || Rollout { class: cluster.successor(pod), old_nodes: Arc::default(), gone_at: deadline };
            let rollout = self.0.entry(deployment).or_insert_with(begun);
            Arc::make_mut(&mut rollout.old_nodes).insert(node.clone());
            rollout.gone_at = rollout.gone_at.max(deadline);
        }
    }

    /// The rollouts' new pods that are pending, or have yet to be created.
    pub(super) fn unscheduled_successors<'a>(&self, cluster: &'a Cluster) -> Vec<Successor<'a>> {
        let mut successors = Vec::new();
        if self.0.is_empty() {
            return successors;
        }
        for (deployment, rollout) in &self.0 {
            for _ in 0..uncreated_pods(deployment, cluster).min(MAX_EXPECTED_PODS) {
                successors.push(rollout.successor(None));
            }
        }
        for pod in cluster.pending().filter(|pod| pod.deleting.is_none() && needs_node(pod)) {
            if let Some(replica_set) = pod.class.controller_key()
                && let Some(deployment) = deployment_of(&replica_set)
                && let Some(rollout) = self.0.get(&deployment)
            {
                successors.push(rollout.successor(Some(pod)));
            }
        }
        successors
    }
}

impl Rollout {
    fn successor<'a>(&self, pod: Option<&'a Pod>) -> Successor<'a> {
        Successor {
            old_nodes: self.old_nodes.clone(),
            evicted_by_us: false,
            class: pod.map_or(&self.class, |pod| &pod.class).clone(),
            pod,
            old_pod_gone_at: self.gone_at,
        }
    }
}

/// The Deployment of a terminating pod, if it has scaled the pod's ReplicaSet to zero and means to create new pods.
fn recreating_deployment(pod: &Pod, cluster: &Cluster) -> Option<ControllerKey> {
    let replica_set = pod.class.controller_key()?;
    if cluster.controllers.get(&replica_set).is_some_and(|replica_set| replica_set.replicas > 0) {
        return None;
    }
    deployment_of(&replica_set).filter(|deployment| uncreated_pods(deployment, cluster) > 0)
}

/// How many more pods a Deployment means to create. Its status trails its pods, so the pods themselves are counted.
fn uncreated_pods(deployment: &ControllerKey, cluster: &Cluster) -> u32 {
    let mut uncreated = match cluster.controllers.get(deployment) {
        Some(controller) if !controller.stalled && controller.replicas > 0 => controller.replicas,
        _ => return 0,
    };
    for (replica_set, _) in cluster.replica_sets_of(deployment) {
        uncreated = uncreated.saturating_sub(cluster.pods_owned_by(replica_set));
    }
    uncreated
}
