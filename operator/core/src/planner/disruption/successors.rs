//! Follows the pods that controllers create in place of those that stop, until the scheduler has found them a node.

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

/// How long after an evicted pod has stopped its successor is waited for. Some controllers never create one.
pub(super) const SUCCESSOR_TIME: SignedDuration = SignedDuration::from_mins(1);

/// The pods that have lately left the nodes that we drain, or are leaving them, by controller and oldest first.
#[derive(Debug, Default)]
pub(super) struct Successors(BTreeMap<ControllerKey, Vec<Evicted>>);

#[derive(Debug)]
struct Evicted {
    key: Key,
    uid: Uid,
    class: Class,
    node: Name,
    /// Whether it was we who told it to stop.
    is_ours: bool,
    /// How many pods the controller had before the eviction.
    siblings: u32,
    /// Pending pods up to this [`Cluster::turn`] were there before it.
    last_turn: u64,
    /// When it was seen to have gone or, until then, when its grace period ends.
    gone_at: Timestamp,
}

/// A successor that has no node yet.
#[derive(Debug)]
pub(super) struct Successor<'a> {
    /// The node that the old pod was on, or the nodes that it may have been on.
    pub nodes: Arc<BTreeSet<Name>>,
    /// Whether it was we who told the old pod to stop.
    pub is_ours: bool,
    pub class: Class,
    /// The pod, once it has been created.
    pub pod: Option<&'a Pod>,
    /// When the old pod went, or is due to.
    pub since: Timestamp,
}

impl Successor<'_> {
    /// Whether the scheduler has found no node for it. Scale-up plans for such a pod, and knows nothing of the others.
    pub(super) fn is_refused(&self) -> bool {
        self.pod.is_some_and(|pod| pod.placement == Placement::Unschedulable)
    }

    /// When it is no longer waited for.
    pub(super) fn until(&self) -> Timestamp {
        after(self.since, SUCCESSOR_TIME)
    }
}

impl Successors {
    /// Notes an eviction as it is sent, because the watch may show its effect before the reply comes.
    pub(super) fn expect(&mut self, pod: &Pod, node: &Name, deadline: Timestamp, cluster: &Cluster) {
        self.note(pod, node, deadline, true, cluster);
    }

    /// Notes the pods on a drain's node that someone else has told to stop, as in a rollout.
    pub(super) fn expect_for_stopping_pods(&mut self, node: &Name, inputs: &Inputs) {
        for pod in &inputs.cluster.node_pods(node).pods {
            if let Some(deadline) = awaited_deadline(pod, inputs).filter(|_| !self.is_expected(pod)) {
                self.note(pod, node, deadline, false, inputs.cluster);
            }
        }
    }

    fn note(&mut self, pod: &Pod, node: &Name, deadline: Timestamp, is_ours: bool, cluster: &Cluster) {
        let Some(controller) = controller_of(pod) else { return };
        let (siblings, last_turn) = match pod.deleting {
            None => (cluster.pods_owned_by(&controller), cluster.last_sequence_number()),
            // Its successor may be there already.
            Some(_) => (cluster.controllers.get(&controller).map_or(0, |controller| controller.replicas), 0),
        };
        let evicted = self.0.entry(controller).or_default();
        evicted.retain(|earlier| earlier.uid != pod.uid);
        let (key, uid, class, node) = (pod.key.clone(), pod.uid.clone(), cluster.successor(pod), node.clone());
        evicted.push(Evicted { key, uid, class, node, is_ours, siblings, last_turn, gone_at: deadline });
    }

    /// Takes back an eviction that the API server has refused.
    pub(super) fn cancel(&mut self, pod: &Uid) {
        self.0.values_mut().for_each(|evicted| evicted.retain(|one| one.uid != *pod));
    }

    /// Whether this pod may have been evicted, whatever the watch shows.
    pub(super) fn is_expected(&self, pod: &Pod) -> bool {
        let evicted = controller_of(pod).and_then(|controller| self.0.get(&controller));
        evicted.is_some_and(|evicted| evicted.iter().any(|one| one.uid == pod.uid))
    }

    pub(super) fn forget_the_past(&mut self, inputs: &Inputs) {
        self.0.retain(|_, evicted| {
            for one in evicted.iter_mut().filter(|one| one.in_watch(inputs.cluster).is_none()) {
                one.gone_at = one.gone_at.min(inputs.now);
            }
            evicted.retain(|one| inputs.now < after(one.gone_at, SUCCESSOR_TIME));
            !evicted.is_empty()
        });
    }

    /// The successors that are pending, or have yet to be created.
    pub(super) fn on_their_way<'a>(&self, cluster: &'a Cluster) -> Vec<Successor<'a>> {
        let mut found = Vec::new();
        if self.0.is_empty() {
            return found;
        }
        let mut pending = BTreeMap::<ControllerKey, Vec<&Pod>>::new();
        for pod in cluster.pending().filter(|pod| pod.deleting.is_none()) {
            // A nominated pod has its room.
            if matches!(pod.placement, Placement::Queued | Placement::Unschedulable)
                && let Some(controller) = controller_of(pod).filter(|controller| self.0.contains_key(controller))
            {
                pending.entry(controller).or_default().push(pod);
            }
        }
        for (controller, evicted) in &self.0 {
            let before = evicted.iter().map(|one| one.siblings).max().unwrap_or(0);
            let wanted = cluster.controllers.get(controller).map_or(before, |known| known.replicas.min(before));
            let mut unborn = wanted.saturating_sub(cluster.pods_owned_by(controller));
            let mut pending = pending.remove(controller).unwrap_or_default();
            // A StatefulSet's successor has the old pod's name. Other pods are taken to follow the latest evictions.
            pending.retain(|pod| evicted.iter().all(|one| one.key != pod.key));
            for one in evicted.iter().rev() {
                let pod = match cluster.pod(&one.key) {
                    Some(old) if old.uid == one.uid && old.deleting.is_none() => continue,
                    Some(new) if new.uid != one.uid => match new.placement {
                        Placement::Queued | Placement::Unschedulable => Some(new),
                        _ => continue,
                    },
                    _ => {
                        let newer =
                            pending.iter().position(|pod| cluster.sequence_number(&pod.key) > Some(one.last_turn));
                        newer.map(|at| pending.swap_remove(at))
                    }
                };
                if pod.is_none() {
                    let Some(fewer) = unborn.checked_sub(1) else { continue };
                    unborn = fewer;
                }
                let class = pod.map_or(&one.class, |pod| &pod.class).clone();
                let nodes = Arc::new(BTreeSet::from([one.node.clone()]));
                found.push(Successor { nodes, is_ours: one.is_ours, class, pod, since: one.gone_at });
            }
        }
        found
    }
}

impl Evicted {
    fn in_watch<'a>(&self, cluster: &'a Cluster) -> Option<&'a Pod> {
        cluster.pod(&self.key).filter(|pod| pod.uid == self.uid)
    }
}

/// When a stopping pod's grace period ends, if a successor would need room and can still be expected.
pub(super) fn awaited_deadline(pod: &Pod, inputs: &Inputs) -> Option<Timestamp> {
    let needs_room = pod.class.role == Role::Workload && pod.class.priority >= inputs.config.expendable_below;
    pod.deleting.filter(|deadline| needs_room && inputs.now < after(*deadline, SUCCESSOR_TIME))
}

pub(super) fn controller_of(pod: &Pod) -> Option<ControllerKey> {
    Some(ControllerKey { namespace: pod.key.namespace.clone(), owner: pod.class.owner.clone()? })
}
