//! Finds the Node of an instance by its `providerID`.

use rustc_hash::FxHashMap;

use crate::{
    cloud::Instance,
    cluster::Cluster,
    model::{Name, Node, Pod, Role},
};

/// Nodes by what their instances call them.
pub(crate) struct NodeIndex<'a> {
    best: FxHashMap<&'a str, &'a Node>,
    /// The other Nodes that have the same key.
    others: FxHashMap<&'a str, Vec<&'a Node>>,
}

impl<'a> NodeIndex<'a> {
    pub fn new(nodes: impl ExactSizeIterator<Item = &'a Node>) -> Self {
        let best = FxHashMap::with_capacity_and_hasher(2 * nodes.len(), Default::default());
        let mut index = Self { best, others: FxHashMap::default() };
        for node in nodes.filter(|node| !node.provider_id.is_empty()) {
            index.insert(&node.provider_id, node);
            if let Some((_, last_segment)) = node.provider_id.rsplit_once('/') {
                index.insert(last_segment, node);
            }
        }
        index
    }

    fn insert(&mut self, key: &'a str, mut node: &'a Node) {
        let known = self.best.entry(key).or_insert(node);
        if known.name == node.name {
            return;
        }
        // An id can be used again, or a machine renamed, while the earlier Node lingers.
        if (node.ready, node.created) > (known.ready, known.created) {
            std::mem::swap(known, &mut node);
        }
        self.others.entry(key).or_default().push(node);
    }

    /// The Node that names this instance; of several, the likeliest.
    pub fn of(&self, instance: &Instance) -> Option<&'a Node> {
        self.best.get(&*instance.node_key).copied()
    }

    /// Says so if a second Node names this instance and is more than a leftover.
    pub fn ambiguity(&self, instance: &Instance, cluster: &Cluster) -> Option<Name> {
        let twin = self.others.get(&*instance.node_key)?.iter().find(|node| may_have_pods(node, cluster))?;
        Some(format!("the nodes {} and {} have the same providerID", self.of(instance)?.name, twin.name).into())
    }
}

/// Whether a pod would be lost with its node: it belongs to a workload, and has not been told to stop.
pub(crate) fn is_live_workload(pod: &Pod) -> bool {
    pod.class.role == Role::Workload && pod.deleting.is_none()
}

/// Whether the watch shows such a pod on this Node.
pub(crate) fn is_busy(node: &Node, cluster: &Cluster) -> bool {
    cluster.residents(&node.name).pods.iter().any(|pod| is_live_workload(pod))
}

/// Whether a Node runs a workload's pod, or could be given one at any moment.
pub(crate) fn may_have_pods(node: &Node, cluster: &Cluster) -> bool {
    node.ready || is_busy(node, cluster)
}
