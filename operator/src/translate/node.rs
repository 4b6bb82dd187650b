//! Nodes and namespaces.

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as api;
use nodetide_core::{
    cluster::Cluster,
    model::{self, Effect, Key, Labels, Resources},
};

use super::{
    Watched,
    fields::{Amounts, Condition, kind, slim},
    metadata::labels,
    store, unscoped,
};

kind! {
    /// A Node. One with neither a uid nor conditions is taken as written by hand, and as ready.
    pub struct Node: api::Node {
        spec: NodeSpec,
        status: NodeStatus,
    }

    /// A Namespace, whose labels affinity terms may select.
    pub struct Namespace: api::Namespace {}
}

slim! {
    struct NodeSpec {
        #[serde(rename = "providerID")]
        provider_id: String,
        unschedulable: bool,
        taints: Vec<Taint>,
    }

    struct Taint {
        key: String,
        value: String,
        effect: String,
    }

    struct NodeStatus {
        capacity: Amounts,
        allocatable: Amounts,
        conditions: Vec<Condition>,
        addresses: Vec<Address>,
        declared_features: Vec<String>,
    }

    struct Address {
        address: String,
    }
}

impl Node {
    /// Whether it is ready, and since when.
    fn readiness(&self) -> (bool, Timestamp) {
        let (conditions, created) = (&self.status.conditions, self.metadata.created());
        if !conditions.iter().any(|condition| condition.r#type == "Ready") {
            return (conditions.is_empty() && !self.metadata.is_stored(), created);
        }
        let verdicts = conditions.iter().filter_map(|condition| {
            let healthy = match condition.r#type.as_str() {
                "Ready" => condition.status == "True",
                "DiskPressure" | "NetworkUnavailable" => condition.status != "True",
                _ => return None,
            };
            Some((healthy, condition.last_transition_time.map_or(created, |time| time.0)))
        });
        // Unready since the first fault that still stands; ready since the last one ended.
        let first_fault = verdicts.clone().filter(|(healthy, _)| !healthy).min();
        first_fault.or_else(|| verdicts.max()).unwrap_or((false, created))
    }
}

fn resources(amounts: &Amounts, fallback: &Amounts) -> Resources {
    let amounts = if amounts.is_empty() { fallback } else { amounts };
    amounts.iter().map(|(name, amount)| (name, amount.of(name))).collect()
}

impl Watched for Node {
    type Model = model::Node;

    fn key(&self) -> Key {
        self.metadata.unscoped_key()
    }

    fn model(&self) -> model::Node {
        let Self { metadata, spec, status, .. } = self;
        let (ready, ready_changed) = self.readiness();
        let taint = |Taint { key, value, effect }: &Taint| {
            Some(model::Taint::new(key.as_str(), value.as_str(), effect.parse::<Effect>().ok()?))
        };
        model::Node {
            name: metadata.name().into(),
            uid: metadata.uid(),
            provider_id: spec.provider_id.to_lowercase().into(),
            addresses: status.addresses.iter().map(|entry| entry.address.to_lowercase().into()).collect(),
            created: metadata.created(),
            labels: metadata.labels(),
            annotations: metadata.annotations.as_ref().map(labels).unwrap_or_default(),
            taints: spec.taints.iter().filter_map(taint).collect(),
            unschedulable: spec.unschedulable,
            capacity: resources(&status.capacity, &status.allocatable),
            allocatable: resources(&status.allocatable, &status.capacity),
            features: status.declared_features.iter().map(String::as_str).collect(),
            ready,
            ready_changed,
        }
    }

    fn put(cluster: &mut Cluster, _: Key, node: model::Node) -> bool {
        cluster.put_node(node)
    }

    fn remove(cluster: &mut Cluster, key: &Key) -> bool {
        cluster.remove_node(&key.name)
    }

    fn keys(cluster: &Cluster) -> Vec<Key> {
        unscoped(cluster.nodes().map(|node| &node.name))
    }
}

impl Watched for Namespace {
    type Model = Labels;

    fn key(&self) -> Key {
        self.metadata.unscoped_key()
    }

    fn model(&self) -> Labels {
        self.metadata.labels().with([("kubernetes.io/metadata.name", self.metadata.name())])
    }

    fn put(cluster: &mut Cluster, key: Key, labels: Labels) -> bool {
        store!(cluster.namespaces, key.name, Some(labels))
    }

    fn remove(cluster: &mut Cluster, key: &Key) -> bool {
        cluster.namespaces.remove(&key.name).is_some()
    }

    fn keys(cluster: &Cluster) -> Vec<Key> {
        unscoped(cluster.namespaces.keys())
    }
}
