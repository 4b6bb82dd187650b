//! What the cloud and the policy say of a node: overrides, location labels, and the digest that tells of a change.

use crate::{
    cloud::Conventions,
    model::{Name, NodeTemplate, ZONE_LABEL},
    settings::TemplateOverrides,
};

const LOCATION_LABELS: [&str; 4] = [
    ZONE_LABEL,
    "topology.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region",
];

/// The kubelet's own default for `maxPods`.
const DEFAULT_POD_SLOTS: i64 = 110;

/// Whether a label follows from where a node is.
pub(super) fn is_location(key: &Name, conventions: &Conventions) -> bool {
    LOCATION_LABELS.contains(&&**key) || conventions.location_labels.contains(key)
}

/// Whether enough is known of a node to plan with it.
pub(super) fn has_size(node: &NodeTemplate) -> bool {
    node.allocatable.cpu > 0 && node.allocatable.memory > 0
}

/// The node with the policy's word on top.
pub(super) fn overridden(mut node: NodeTemplate, overrides: &TemplateOverrides) -> NodeTemplate {
    node.labels = node.labels.with(overrides.labels.iter().map(|(key, value)| (key.clone(), value.clone())));
    for taint in &overrides.taints {
        node.taints.retain(|other| (&other.key, other.effect) != (&taint.key, taint.effect));
        node.taints.push(taint.clone());
    }
    node.taints.sort();
    if node.allocatable.pods == 0 {
        node.allocatable.pods = DEFAULT_POD_SLOTS;
        node.capacity.pods = DEFAULT_POD_SLOTS;
    }
    for (resource, amount) in &overrides.allocatable {
        node.allocatable.set(resource, *amount);
        node.capacity.set(resource, if *amount == 0 { 0 } else { node.capacity.get(resource).max(*amount) });
    }
    node
}

/// A digest of a declared node. It is kept in status, so it is FNV-1a, which no release of a library can change.
/// Allocatable amounts are left out: they are our own estimate, and a better one must not discard what was learned.
pub(super) fn digest(node: &NodeTemplate) -> String {
    let labels = node.labels.iter().map(|(key, value)| format!("{key}={value},"));
    let taints = node.taints.iter().map(|taint| format!("{taint};"));
    let capacity = node.capacity.iter().map(|(resource, amount)| format!("{resource}:{amount},"));
    let text: String = labels.chain(taints).chain(capacity).collect();
    let mix = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    format!("{:016x}", text.bytes().fold(0xcbf2_9ce4_8422_2325, mix))
}
