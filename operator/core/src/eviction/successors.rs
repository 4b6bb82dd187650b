//! Follows each evicted pod's successor, which is the pod that its controller creates in its place, until the scheduler
//! has found the successor a node. Until then its room must not be given away, and its old node must not be terminated.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::{SignedDuration, Timestamp};

use crate::{
    cluster::Cluster,
    model::{Class, ControllerKey, Key, Name, Placement, Pod, Role, Uid, after},
    plan::Inputs,
};

/// How long after a pod has stopped we wait for its successor. Some controllers never create one.
pub(super) const SUCCESSOR_TIME: SignedDuration = SignedDuration::from_mins(1);

/// A successor that has no node yet.
#[derive(Debug)]
pub(crate) struct Successor<'a> {
    /// The node that the old pod was on. In a rollout, all the nodes that it may have been on.
    pub old_nodes: Arc<BTreeSet<Name>>,
    /// Whether it was we who told the old pod to stop.
    pub evicted_by_us: bool,
    pub class: Class,
    /// The new pod, once it has been created.
    pub pod: Option<&'a Pod>,
    /// When the old pod went, or is due to go.
    pub old_pod_gone_at: Timestamp,
}

impl Successor<'_> {
    /// Whether the scheduler has tried it and found no node. Scale-up plans for such a pod, and knows nothing of the
    /// other successors.
    pub(crate) fn is_unschedulable(&self) -> bool {
        self.pod.is_some_and(|pod| pod.placement == Placement::Unschedulable)
    }

    /// When we stop waiting for it.
    pub(crate) fn awaited_until(&self) -> Timestamp {
        after(self.old_pod_gone_at, SUCCESSOR_TIME)
    }
}

/// The pods that are leaving the nodes that we drain, or have lately left them. Each controller's oldest comes first.
#[derive(Debug, Default)]
pub(crate) struct EvictedPods(BTreeMap<ControllerKey, Vec<EvictedPod>>);

#[derive(Debug)]
struct EvictedPod {
    key: Key,
    uid: Uid,
    successor_class: Class,
    node: Name,
    evicted_by_us: bool,
    /// How many pods the controller had before the eviction.
    replicas_before: u32,
    /// Pending pods up to this [`Cluster::sequence_number`] were there before the eviction, so none is the successor.
    last_sequence_number: u64,
    /// When it was seen to have gone or, until then, when its grace period ends.
    gone_at: Timestamp,
}

impl EvictedPods {
    /// Notes an eviction as it is sent, because the watch may show its effect before the reply comes.
    pub(crate) fn add(&mut self, pod: &Pod, node: &Name, deadline: Timestamp, cluster: &Cluster) {
        self.insert(pod, node, deadline, true, cluster);
    }

    /// Notes the pods on a draining node that someone else has told to stop, as a rollout does.
    pub(crate) fn add_terminating_pods(&mut self, node: &Name, inputs: &Inputs) {
        for pod in &inputs.cluster.node_pods(node).pods {
            if let Some(deadline) = deadline_if_successor_expected(pod, inputs)
                && !self.contains(pod)
            {
                self.insert(pod, node, deadline, false, inputs.cluster);
            }
        }
    }

    fn insert(&mut self, pod: &Pod, node: &Name, deadline: Timestamp, evicted_by_us: bool, cluster: &Cluster) {
        let Some(controller) = pod.class.controller_key() else { return };
        let (replicas_before, last_sequence_number) = if pod.deleting.is_none() {
            (cluster.pods_owned_by(&controller), cluster.last_sequence_number())
        } else {
            // The pod is terminating already, so any pending pod of its controller may be its successor.
            (cluster.controllers.get(&controller).map_or(0, |controller| controller.replicas), 0)
        };
        let evicted = self.0.entry(controller).or_default();
        evicted.retain(|earlier| earlier.uid != pod.uid);
        evicted.push(EvictedPod {
            key: pod.key.clone(),
            uid: pod.uid.clone(),
            successor_class: cluster.successor(pod),
            node: node.clone(),
            evicted_by_us,
            replicas_before,
            last_sequence_number,
            gone_at: deadline,
        });
    }

    pub(super) fn remove(&mut self, pod: &Uid) {
        for evicted in self.0.values_mut() {
            evicted.retain(|old| old.uid != *pod);
        }
    }

    /// Whether this pod may have been evicted, whatever the watch shows.
    pub(crate) fn contains(&self, pod: &Pod) -> bool {
        let evicted = pod.class.controller_key().and_then(|controller| self.0.get(&controller));
        evicted.is_some_and(|evicted| evicted.iter().any(|old| old.uid == pod.uid))
    }

    pub(super) fn drop_expired(&mut self, inputs: &Inputs) {
        for old in self.0.values_mut().flatten() {
            let has_gone = inputs.cluster.pod(&old.key).is_none_or(|pod| pod.uid != old.uid);
            if has_gone {
                old.gone_at = old.gone_at.min(inputs.now);
            }
        }
        self.0.retain(|_, evicted| {
            evicted.retain(|old| inputs.now < after(old.gone_at, SUCCESSOR_TIME));
            !evicted.is_empty()
        });
    }

    /// The successors that are pending, or have yet to be created.
    pub(super) fn unscheduled_successors<'a>(&self, cluster: &'a Cluster) -> Vec<Successor<'a>> {
        let mut successors = Vec::new();
        if self.0.is_empty() {
            return successors;
        }
        let mut pending = BTreeMap::<ControllerKey, Vec<&Pod>>::new();
        for pod in cluster.pending().filter(|pod| pod.deleting.is_none() && needs_node(pod)) {
            if let Some(controller) = pod.class.controller_key()
                && self.0.contains_key(&controller)
            {
                pending.entry(controller).or_default().push(pod);
            }
        }
        for (controller, evicted) in &self.0 {
            let pending = pending.remove(controller).unwrap_or_default();
            successors.extend(match_successors(controller, evicted, pending, cluster));
        }
        successors
    }
}

/// Pairs one controller's evicted pods with its pending pods, or with the pods that it has yet to create.
fn match_successors<'a>(
    controller: &ControllerKey,
    evicted: &[EvictedPod],
    mut pending: Vec<&'a Pod>,
    cluster: &'a Cluster,
) -> Vec<Successor<'a>> {
    let replicas_before = evicted.iter().map(|old| old.replicas_before).max().unwrap_or(0);
    let wanted = cluster.controllers.get(controller).map_or(replicas_before, |now| now.replicas.min(replicas_before));
    let mut uncreated = wanted.saturating_sub(cluster.pods_owned_by(controller));
    // A StatefulSet's successor has the old pod's name, and is found by that below.
    pending.retain(|pod| evicted.iter().all(|old| old.key != pod.key));
    let mut successors = Vec::new();
    // Nothing ties other pods to those that they succeed, so they are taken to follow the latest evictions.
    for old in evicted.iter().rev() {
        let pod = match cluster.pod(&old.key) {
            Some(same) if same.uid == old.uid && same.deleting.is_none() => continue,
            Some(namesake) if namesake.uid != old.uid && !needs_node(namesake) => continue,
            Some(namesake) if namesake.uid != old.uid => Some(namesake),
            _ => {
                let newer =
                    pending.iter().position(|pod| cluster.sequence_number(&pod.key) > Some(old.last_sequence_number));
                newer.map(|index| pending.swap_remove(index))
            }
        };
        if pod.is_none() {
            if uncreated == 0 {
                continue;
            }
            uncreated -= 1;
        }
        successors.push(Successor {
            old_nodes: Arc::new(BTreeSet::from([old.node.clone()])),
            evicted_by_us: old.evicted_by_us,
            class: pod.map_or(&old.successor_class, |pod| &pod.class).clone(),
            pod,
            old_pod_gone_at: old.gone_at,
        });
    }
    successors
}

/// Whether a pod waits for the scheduler to find it a node. A nominated pod has its room already.
pub(super) fn needs_node(pod: &Pod) -> bool {
    matches!(pod.placement, Placement::Queued | Placement::Unschedulable)
}

/// When a terminating pod's grace period ends, if its successor would need room and can still be expected.
pub(super) fn deadline_if_successor_expected(pod: &Pod, inputs: &Inputs) -> Option<Timestamp> {
    let needs_room = pod.class.role == Role::Workload && !inputs.config.is_expendable(&pod.class);
    pod.deleting.filter(|deadline| needs_room && inputs.now < after(*deadline, SUCCESSOR_TIME))
}
