//! Follows the Deployments that stop their old pods before they create new ones, as the `Recreate` strategy does.
//!
//! The old ReplicaSet wants no pods and the new one may not exist yet, so only the Deployment tells this from a
//! workload that is scaled down.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;

use super::successors::{SUCCESSOR_TIME, Successor, awaited_deadline, controller_of};
use crate::{
    cluster::Cluster,
    model::{Class, ControllerKey, Name, Owner, OwnerKind, Placement, Pod, after},
    plan::Inputs,
};

/// The most pods that are expected of one Deployment. It bounds the work when `replicas` is absurd.
const MAX_EXPECTED: u32 = 10_000;

/// The Deployments that lacked replicas while their old pods were stopping.
#[derive(Debug, Default)]
pub(super) struct Rollouts(BTreeMap<ControllerKey, Rollout>);

#[derive(Debug)]
struct Rollout {
    /// That of an old pod, which is the best guess at the new ones.
    class: Class,
    /// Where old pods were seen to stop.
    nodes: Arc<BTreeSet<Name>>,
    /// When the last of them was seen to have gone or, until then, when its grace period ends.
    gone_at: Timestamp,
}

impl Rollouts {
    /// Notes the rollouts that have begun, and forgets those whose old pods are long gone.
    pub(super) fn observe(&mut self, inputs: &Inputs) {
        let (cluster, now) = (inputs.cluster, inputs.now);
        self.0.values_mut().for_each(|rollout| rollout.gone_at = rollout.gone_at.min(now));
        self.0.retain(|_, rollout| now < after(rollout.gone_at, SUCCESSOR_TIME));
        for pod in cluster.stopping() {
            let (Some(deadline), Placement::Bound(node)) = (awaited_deadline(pod, inputs), &pod.placement) else {
                continue;
            };
            let Some(set) = controller_of(pod) else { continue };
            let is_retired = cluster.controllers.get(&set).is_none_or(|set| set.replicas == 0);
            if let Some(deployment) = deployment_of(&set).filter(|key| is_retired && unborn(key, cluster) > 0) {
                let begun = || Rollout { class: cluster.successor(pod), nodes: Arc::default(), gone_at: deadline };
                let rollout = self.0.entry(deployment).or_insert_with(begun);
                Arc::make_mut(&mut rollout.nodes).insert(node.clone());
                rollout.gone_at = rollout.gone_at.max(deadline);
            }
        }
    }

    /// Their new pods that are pending, or have yet to be created.
    pub(super) fn on_their_way<'a>(&self, cluster: &'a Cluster) -> Vec<Successor<'a>> {
        let mut found = Vec::new();
        if self.0.is_empty() {
            return found;
        }
        for (deployment, rollout) in &self.0 {
            found.extend((0..unborn(deployment, cluster).min(MAX_EXPECTED)).map(|_| rollout.successor(None)));
        }
        for pod in cluster.pending().filter(|pod| pod.deleting.is_none()) {
            if matches!(pod.placement, Placement::Queued | Placement::Unschedulable)
                && let Some(rollout) = controller_of(pod).and_then(|set| self.0.get(&deployment_of(&set)?))
            {
                found.push(rollout.successor(Some(pod)));
            }
        }
        found
    }
}

impl Rollout {
    fn successor<'a>(&self, pod: Option<&'a Pod>) -> Successor<'a> {
        let class = pod.map_or(&self.class, |pod| &pod.class).clone();
        Successor { nodes: self.nodes.clone(), is_ours: false, class, pod, since: self.gone_at }
    }
}

/// A Deployment names its ReplicaSets after itself, with a hash at the end.
fn deployment_of(set: &ControllerKey) -> Option<ControllerKey> {
    let (name, _) = set.owner.name.rsplit_once('-').filter(|_| set.owner.kind == OwnerKind::ReplicaSet)?;
    let owner = Owner { kind: OwnerKind::Deployment, name: name.into() };
    Some(ControllerKey { namespace: set.namespace.clone(), owner })
}

/// How many more pods a Deployment means to create. Its status trails its pods, so those are counted.
fn unborn(deployment: &ControllerKey, cluster: &Cluster) -> u32 {
    let Some(wanted) = cluster.controllers.get(deployment).filter(|it| !it.stalled && it.replicas > 0) else {
        return 0;
    };
    let prefix = format!("{}-", deployment.owner.name);
    let owner = Owner { kind: OwnerKind::ReplicaSet, name: prefix.as_str().into() };
    let mut unborn = wanted.replicas;
    for (set, _) in cluster.controllers.range(ControllerKey { namespace: deployment.namespace.clone(), owner }..) {
        if set.namespace != deployment.namespace || !set.owner.name.starts_with(&prefix) {
            break;
        }
        if deployment_of(set).as_ref() == Some(deployment) {
            unborn = unborn.saturating_sub(cluster.pods_owned_by(set));
        }
    }
    unborn
}
