//! The cluster index: every watched object in its slim form, with the sums that plans need kept up to date.

pub(crate) mod daemon_pods;
pub(crate) mod pod_index;
pub(crate) mod successor;

use std::{collections::BTreeMap, sync::Arc};

use rustc_hash::FxHashMap;

use crate::{
    cluster::{
        daemon_pods::DaemonPods,
        pod_index::{PodCount, PodIndex},
    },
    model::{
        Controller, ControllerKey, DaemonSet, DisruptionBudget, Key, Labels, Name, Node, Placement, Pod, Resources,
        Storage,
    },
};

/// The cluster as the watches last showed it.
#[derive(Debug, Clone, Default)]
pub struct Cluster {
    nodes: BTreeMap<Name, Node>,
    /// Kept apart from the nodes, because a pod may be seen before its node or after it.
    bound: FxHashMap<Name, NodePods>,
    /// Each with its [`Self::sequence_number`].
    pending: BTreeMap<Key, (Arc<Pod>, u64)>,
    turns: u64,
    /// The bound pods that are terminating.
    stopping: BTreeMap<Key, Arc<Pod>>,
    pods: FxHashMap<Key, Arc<Pod>>,
    owned: FxHashMap<ControllerKey, u32>,
    /// The pods of each DaemonSet.
    pub(crate) daemon_pods: DaemonPods,
    /// The bound pods, by class and label.
    pub(crate) pod_index: PodIndex<Name>,
    /// How many bound pods mount each claim.
    pub(crate) mounts: FxHashMap<Key, i32>,
    /// The node that each refused pod is nominated to, whether or not that still holds.
    pub(crate) nominations: BTreeMap<Key, Name>,
    arrivals: u64,
    /// Each namespace's labels.
    pub namespaces: BTreeMap<Name, Labels>,
    /// The controllers that create workload pods.
    pub controllers: BTreeMap<ControllerKey, Controller>,
    /// The DaemonSets.
    pub daemon_sets: BTreeMap<Key, DaemonSet>,
    /// The PodDisruptionBudgets.
    pub budgets: BTreeMap<Key, DisruptionBudget>,
    /// Claims, volumes, classes and drivers.
    pub storage: Storage,
}

/// The pods bound to one node.
#[derive(Debug, Clone, Default)]
pub struct NodePods {
    /// The pods, by key.
    pub pods: Vec<Arc<Pod>>,
    /// The sum of their requests.
    pub requested: Resources,
}

static NO_RESIDENTS: NodePods = NodePods {
    pods: Vec::new(),
    requested: Resources { cpu: 0, memory: 0, storage: 0, pods: 0, extended: Vec::new() },
};

impl Cluster {
    /// Adds or replaces a node, and says whether anything changed.
    pub fn put_node(&mut self, node: Node) -> bool {
        let changed = self.nodes.get(&node.name) != Some(&node);
        self.nodes.insert(node.name.clone(), node);
        changed
    }

    /// Removes a node, and says whether it was there.
    pub fn remove_node(&mut self, name: &Name) -> bool {
        self.nodes.remove(name).is_some()
    }

    /// Adds or replaces a pod, and says whether anything changed.
    pub fn put_pod(&mut self, pod: Pod) -> bool {
        if self.pod(&pod.key) == Some(&pod) {
            if pod.placement == Placement::Unschedulable {
                // A stale nomination has been cleared.
                self.nominations.remove(&pod.key);
            }
            return false;
        }
        let stuck = |pod: &Pod| pod.placement == Placement::Unschedulable;
        self.arrivals += u64::from(stuck(&pod) && !self.pod(&pod.key).is_some_and(stuck));
        let turn = self.sequence_number(&pod.key);
        self.remove_pod(&pod.key);
        let pod = Arc::new(pod);
        if let Placement::Bound(node) = &pod.placement {
            let residents = self.bound.entry(node.clone()).or_default();
            residents.requested += &pod.class.requests;
            residents.pods.insert(residents.pods.partition_point(|other| other.key < pod.key), pod.clone());
            self.count(&pod, node, 1);
            if pod.deleting.is_some() {
                self.stopping.insert(pod.key.clone(), pod.clone());
            }
        } else {
            self.turns += 1;
            self.pending.insert(pod.key.clone(), (pod.clone(), turn.unwrap_or(self.turns)));
        }
        if let Placement::Nominated(node) = &pod.placement {
            self.nominations.insert(pod.key.clone(), node.clone());
        }
        if let Some(controller) = counted_by(&pod) {
            *self.owned.entry(controller).or_default() += 1;
        }
        self.daemon_pods.insert(&pod);
        self.pods.insert(pod.key.clone(), pod);
        true
    }

    /// Removes a pod, and says whether it was there.
    pub fn remove_pod(&mut self, key: &Key) -> bool {
        let Some(pod) = self.pods.remove(key) else { return false };
        self.daemon_pods.remove(&pod);
        self.pending.remove(key);
        self.nominations.remove(key);
        self.stopping.remove(key);
        if let Placement::Bound(node) = &pod.placement
            && let Some(residents) = self.bound.get_mut(node)
        {
            residents.pods.retain(|other| other.key != *key);
            // Summed afresh: a sum that has saturated cannot be undone by subtraction.
            residents.requested = Resources::default();
            residents.pods.iter().for_each(|other| residents.requested += &other.class.requests);
            if residents.pods.is_empty() {
                self.bound.remove(node);
            }
            self.count(&pod, node, -1);
        }
        if let Some(controller) = counted_by(&pod)
            && let Some(count) = self.owned.get_mut(&controller)
        {
            *count -= 1;
            if *count == 0 {
                self.owned.remove(&controller);
            }
        }
        true
    }

    /// How many times a pod has become unschedulable. When this moves, a plan is urgent.
    pub fn arrivals(&self) -> u64 {
        self.arrivals
    }

    /// Every node, by name.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = &Node> {
        self.nodes.values()
    }

    /// One node.
    pub fn node(&self, name: &Name) -> Option<&Node> {
        self.nodes.get(name)
    }

    /// The pods bound to a node.
    pub fn node_pods(&self, node: &Name) -> &NodePods {
        self.bound.get(node).unwrap_or(&NO_RESIDENTS)
    }

    /// The pods that are bound to a Node that does not exist.
    pub(crate) fn orphans(&self) -> impl Iterator<Item = &Pod> {
        let lost = self.bound.iter().filter(|(node, _)| !self.nodes.contains_key(*node));
        lost.flat_map(|(_, residents)| &residents.pods).map(|pod| &**pod)
    }

    /// The pods that are bound to no node, by key.
    pub fn pending(&self) -> impl ExactSizeIterator<Item = &Pod> {
        self.pending.values().map(|(pod, _)| &**pod)
    }

    /// A number that orders pending pods by when they were first seen, since creation times have only whole seconds.
    pub(crate) fn sequence_number(&self, pod: &Key) -> Option<u64> {
        self.pending.get(pod).map(|(_, turn)| *turn)
    }

    /// A number that every pod seen from now on exceeds with its [`Self::sequence_number`].
    pub(crate) fn last_sequence_number(&self) -> u64 {
        self.turns
    }

    /// The bound pods that are terminating, by key.
    pub(crate) fn stopping(&self) -> impl Iterator<Item = &Pod> {
        self.stopping.values().map(|pod| &**pod)
    }

    /// Every pod, in no fixed order.
    pub fn pods(&self) -> impl ExactSizeIterator<Item = &Pod> {
        self.pods.values().map(|pod| &**pod)
    }

    /// One pod.
    pub fn pod(&self, key: &Key) -> Option<&Pod> {
        self.pods.get(key).map(|pod| &**pod)
    }

    /// How many pods, other than terminating ones, name this controller as their owner.
    pub fn pods_owned_by(&self, controller: &ControllerKey) -> u32 {
        self.owned.get(controller).copied().unwrap_or(0)
    }

    fn count(&mut self, pod: &Pod, node: &Name, change: i32) {
        self.pod_index.add(&pod.class, node, PodCount::of(change, pod.deleting.is_some()));
        self.pod_index.forget_if_gone(&pod.class);
        for claim in pod.class.claims() {
            let mounts = self.mounts.entry(claim.clone()).or_default();
            *mounts += change;
            if *mounts == 0 {
                self.mounts.remove(&claim);
            }
        }
    }
}

fn counted_by(pod: &Pod) -> Option<ControllerKey> {
    let owner = pod.class.owner.clone().filter(|_| pod.deleting.is_none())?;
    Some(ControllerKey { namespace: pod.key.namespace.clone(), owner })
}
