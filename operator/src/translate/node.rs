//! Nodes and namespaces.

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as api;
use nodetide_core::{
    cluster::Cluster,
    model::{self, ConditionStatus, Key, Labels, Resources},
};

use super::{
    Watched, cluster_scoped_keys,
    fields::{Amounts, Condition, kind, slim},
    metadata::to_labels,
    upsert,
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

struct Readiness {
    is_ready: bool,
    since: Timestamp,
}

impl Node {
    /// A node is unready since the first of the faults that it still has, or else ready since the last one ended.
    fn readiness(&self) -> Readiness {
        let conditions = &self.status.conditions;
        let created = self.metadata.created();
        if !conditions.iter().any(|condition| condition.r#type == "Ready") {
            let is_written_by_hand = conditions.is_empty() && !self.metadata.is_stored();
            return Readiness { is_ready: is_written_by_hand, since: created };
        }
        let mut first_fault: Option<Timestamp> = None;
        let mut last_recovery = Timestamp::MIN;
        for condition in conditions {
            let is_healthy = match condition.r#type.as_str() {
                "Ready" => condition.status == "True",
                "DiskPressure" | "NetworkUnavailable" => condition.status != "True",
                _ => continue,
            };
            let since = condition.last_transition_time.map_or(created, |time| time.0);
            if is_healthy {
                last_recovery = last_recovery.max(since);
            } else if first_fault.is_none_or(|first| since < first) {
                first_fault = Some(since);
            }
        }
        Readiness { is_ready: first_fault.is_none(), since: first_fault.unwrap_or(last_recovery) }
    }
}

impl Taint {
    /// `None` if we do not know its effect.
    fn model(&self) -> Option<model::Taint> {
        Some(model::Taint::new(self.key.as_str(), self.value.as_str(), self.effect.parse().ok()?))
    }
}

/// `None` if we do not know its status.
fn node_condition(condition: &Condition) -> Option<model::NodeCondition> {
    let status = match condition.status.as_str() {
        "True" => ConditionStatus::True,
        "False" => ConditionStatus::False,
        "Unknown" => ConditionStatus::Unknown,
        _ => return None,
    };
    let since = condition.last_transition_time.map(|time| time.0);
    Some(model::NodeCondition { name: condition.r#type.as_str().into(), status, since })
}

/// A node that is written by hand may give only one of `capacity` and `allocatable`, which then stands for both.
fn resources(amounts: &Amounts, fallback: &Amounts) -> Resources {
    let amounts = if amounts.is_empty() { fallback } else { amounts };
    amounts.iter().map(|(name, amount)| (name, amount.in_units_of(name))).collect()
}

impl Watched for Node {
    type Model = model::Node;

    fn key(&self) -> Key {
        self.metadata.cluster_scoped_key()
    }

    fn model(&self) -> model::Node {
        let Self { metadata, spec, status, .. } = self;
        let readiness = self.readiness();
        model::Node {
            name: metadata.name().into(),
            uid: metadata.uid(),
            provider_id: spec.provider_id.to_lowercase().into(),
            addresses: status.addresses.iter().map(|entry| entry.address.to_lowercase().into()).collect(),
            created: metadata.created(),
            labels: metadata.labels(),
            annotations: metadata.annotations.as_ref().map(to_labels).unwrap_or_default(),
            taints: spec.taints.iter().filter_map(Taint::model).collect(),
            unschedulable: spec.unschedulable,
            capacity: resources(&status.capacity, &status.allocatable),
            allocatable: resources(&status.allocatable, &status.capacity),
            features: status.declared_features.iter().map(String::as_str).collect(),
            ready: readiness.is_ready,
            ready_changed: readiness.since,
            conditions: status.conditions.iter().filter_map(node_condition).collect(),
            interruption: None,
        }
    }

    fn put(cluster: &mut Cluster, _: Key, node: model::Node) -> bool {
        cluster.put_node(node)
    }

    fn remove(cluster: &mut Cluster, key: &Key) -> bool {
        cluster.remove_node(&key.name)
    }

    fn keys(cluster: &Cluster) -> Vec<Key> {
        cluster_scoped_keys(cluster.nodes().map(|node| &node.name))
    }
}

impl Watched for Namespace {
    type Model = Labels;

    fn key(&self) -> Key {
        self.metadata.cluster_scoped_key()
    }

    fn model(&self) -> Labels {
        self.metadata.labels().with([("kubernetes.io/metadata.name", self.metadata.name())])
    }

    fn put(cluster: &mut Cluster, key: Key, labels: Labels) -> bool {
        upsert!(cluster.namespaces, key.name, labels)
    }

    fn remove(cluster: &mut Cluster, key: &Key) -> bool {
        cluster.namespaces.remove(&key.name).is_some()
    }

    fn keys(cluster: &Cluster) -> Vec<Key> {
        cluster_scoped_keys(cluster.namespaces.keys())
    }
}
