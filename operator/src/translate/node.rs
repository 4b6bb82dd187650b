//! Nodes and namespaces.

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as api;
use nodetide_core::{
    cluster::Cluster,
    model::{self, ConditionStatus, Interruption, InterruptionKind, Key, Labels, Resources},
};
use serde::{Deserialize, Serialize};

use super::{
    Watched, cluster_scoped_keys,
    fields::{Amounts, Time, kind, slim},
    interruptions::{
        ANNOTATION, NodeNotices,
        agents::{self, AKS_PRIORITY_LABEL, AKS_REMEDIATOR_TAINT, SCHEDULED_EVENT_CONDITIONS},
    },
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

    struct ConditionFields {
        r#type: String,
        status: String,
        reason: String,
        message: String,
        last_transition_time: Option<Time>,
    }
}

/// A condition, with its message only if we read that. Any other may quote a log, and must not reach a snapshot.
#[derive(Debug, Clone, PartialEq, Deserialize, Serialize)]
#[serde(from = "ConditionFields")]
struct Condition(ConditionFields);

impl From<ConditionFields> for Condition {
    fn from(mut fields: ConditionFields) -> Self {
        if !SCHEDULED_EVENT_CONDITIONS.contains(&fields.r#type.as_str()) {
            fields.message = String::new();
        }
        Self(fields)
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
        if !conditions.iter().any(|Condition(condition)| condition.r#type == "Ready") {
            let is_written_by_hand = conditions.is_empty() && !self.metadata.is_stored();
            return Readiness { is_ready: is_written_by_hand, since: created };
        }
        let mut first_fault: Option<Timestamp> = None;
        let mut last_recovery = Timestamp::MIN;
        for Condition(condition) in conditions {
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

    /// The notices that have come for it through a queue.
    pub(crate) fn notices(&self) -> NodeNotices {
        let ready_since = self.true_condition("Ready").and_then(|ready| ready.last_transition_time);
        let up_since = ready_since.map_or(Timestamp::MIN, |time| time.0).max(self.metadata.created());
        NodeNotices::read(self.metadata.annotation(ANNOTATION), up_since)
    }

    /// The most pressing of those, and of what other agents report.
    fn interruption(&self, notices: &NodeNotices) -> Option<Interruption> {
        let events = SCHEDULED_EVENT_CONDITIONS.into_iter().filter_map(|name| self.true_condition(name));
        let from_events = events.filter_map(|condition| agents::from_scheduled_event(&condition.message));
        // A taint has no deadline, so it would end the wait for room that an exact notice allows.
        let exact = Interruption::most_pressing(notices.interruptions().chain(from_events));
        let from_taints = self.spec.taints.iter().filter_map(|taint| agents::from_taint(&taint.key));
        let from_taints = from_taints.filter(|tainted| exact.as_ref().is_none_or(|exact| exact.kind != tainted.kind));
        Interruption::most_pressing(from_taints.chain(exact.clone()).chain(self.unexplained_aks_drain()))
    }

    /// AKS's drain of a spot node is for an eviction, unless the node needs repair or names its scheduled event.
    fn unexplained_aks_drain(&self) -> Option<Interruption> {
        let is_eviction = self.spec.taints.iter().any(|taint| taint.key == AKS_REMEDIATOR_TAINT)
            && self.metadata.labels.as_ref()?.get(AKS_PRIORITY_LABEL)? == "spot"
            && self.true_condition("Ready").is_some()
            && SCHEDULED_EVENT_CONDITIONS.into_iter().all(|name| self.true_condition(name).is_none());
        is_eviction.then_some(Interruption { kind: InterruptionKind::SpotInterruption, deadline: None })
    }

    fn true_condition(&self, name: &str) -> Option<&ConditionFields> {
        let mut conditions = self.status.conditions.iter().map(|Condition(condition)| condition);
        conditions.find(|condition| condition.r#type == name && condition.status == "True")
    }
}

impl Taint {
    /// `None` if we do not know its effect.
    fn model(&self) -> Option<model::Taint> {
        Some(model::Taint::new(self.key.as_str(), self.value.as_str(), self.effect.parse().ok()?))
    }
}

/// `None` if we do not know its status.
fn node_condition(Condition(condition): &Condition) -> Option<model::NodeCondition> {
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
        let (readiness, notices) = (self.readiness(), self.notices());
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
            interruption: self.interruption(&notices),
            lifecycle_hooks: notices.lifecycle_hooks(),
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
