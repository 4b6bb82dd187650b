//! Finds the Node of an instance by its `providerID`.

use rustc_hash::FxHashMap;

use crate::{
    cloud::Instance,
    cluster::Cluster,
    model::{Name, Node},
};

/// The Nodes, by the keys that instances have for them. See [`Instance::node_key`].
pub(crate) struct NodeIndex<'a> {
    /// Of the Nodes with one key, the one that is most likely the instance's own.
    best: FxHashMap<&'a str, &'a Node>,
    /// The other Nodes that have the same key.
    others: FxHashMap<&'a str, Vec<&'a Node>>,
}

impl<'a> NodeIndex<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        let nodes = cluster.nodes();
        let best = FxHashMap::with_capacity_and_hasher(2 * nodes.len(), Default::default());
        let mut index = Self { best, others: FxHashMap::default() };
        for node in nodes {
            for key in keys(node) {
                index.insert(key, node);
            }
        }
        index
    }

    fn insert(&mut self, key: &'a str, mut node: &'a Node) {
        let best = self.best.entry(key).or_insert(node);
        if best.name == node.name {
            return;
        }
        // An id can be used again, or a machine renamed, while the earlier Node lingers.
        if (node.ready, node.created) > (best.ready, best.created) {
            std::mem::swap(best, &mut node);
        }
        self.others.entry(key).or_default().push(node);
    }

    /// Whether this Node's `providerID` names this instance.
    pub fn names(node: &Node, instance: &Instance) -> bool {
        keys(node).any(|key| key == &*instance.node_key)
    }

    /// The Node that names this instance; of several, the likeliest.
    pub fn of(&self, instance: &Instance) -> Option<&'a Node> {
        self.by_key(&instance.node_key)
    }

    /// The same for an instance of which only the key is known.
    pub fn by_key(&self, key: &str) -> Option<&'a Node> {
        self.best.get(key).copied()
    }

    /// Whether some Node's `providerID` is this key, or ends in it.
    pub fn has(&self, key: &str) -> bool {
        self.best.contains_key(key)
    }

    /// Explains the ambiguity if a second Node names this instance, and is ready or busy and so no mere leftover.
    pub fn ambiguity(&self, instance: &Instance, cluster: &Cluster) -> Option<Name> {
        let other = self.others.get(&*instance.node_key)?.iter().find(|node| node.ready || is_busy(node, cluster))?;
        Some(format!("the nodes {} and {} have the same providerID", self.of(instance)?.name, other.name).into())
    }
}

/// An instance goes by the whole `providerID`, or by its last segment.
fn keys(node: &Node) -> impl Iterator<Item = &str> {
    let last_segment = node.provider_id.rsplit_once('/').map(|(_, last)| last);
    [&*node.provider_id].into_iter().chain(last_segment).filter(|key| !key.is_empty())
}

/// Whether the watch shows a workload's running pod on this Node.
pub(crate) fn is_busy(node: &Node, cluster: &Cluster) -> bool {
    cluster.node_pods(&node.name).pods.iter().any(|pod| pod.is_running_workload())
}
