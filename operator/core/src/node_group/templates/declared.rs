//! What the cloud and the policy say of a node.

use super::{Difference, taints::is_listed};
use crate::{
    cloud::{Conventions, Description},
    model::{HOSTNAME_LABEL, INSTANCE_TYPE_LABEL, Name, NodeTemplate, ZONE_LABEL},
    settings::TemplateOverrides,
};

const LOCATION_LABELS: [&str; 4] = [
    ZONE_LABEL,
    "topology.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region",
];

/// The standard labels that follow from the machine type.
pub(super) const MACHINE_LABELS: [&str; 4] =
    [INSTANCE_TYPE_LABEL, "beta.kubernetes.io/instance-type", "kubernetes.io/arch", "beta.kubernetes.io/arch"];

const KUBELET_LABELS: [&str; 3] = [HOSTNAME_LABEL, "kubernetes.io/os", "beta.kubernetes.io/os"];

/// The kubelet's own default for `maxPods`.
const DEFAULT_POD_SLOTS: i64 = 110;

/// Whether a label follows from where a node is.
pub(super) fn is_location(key: &Name, conventions: &Conventions) -> bool {
    LOCATION_LABELS.contains(&&**key) || conventions.location_labels.contains(key)
}

/// Whether Kubernetes or the cloud sets this label. What a template says of it is our estimate, and nobody's promise.
pub(super) fn is_platform(key: &Name, conventions: &Conventions) -> bool {
    is_listed(key, &KUBELET_LABELS, &conventions.platform_labels)
        || is_listed(key, &MACHINE_LABELS, &conventions.per_node_labels)
        || is_location(key, conventions)
}

/// Whether enough is known of a node to plan with it.
pub(super) fn has_size(node: &NodeTemplate) -> bool {
    node.allocatable.cpu > 0 && node.allocatable.memory > 0
}

/// The node that the cloud declares, with the memory reserved that goes with the policy's number of pods.
pub(super) fn estimated(description: &Description, overrides: &TemplateOverrides) -> NodeTemplate {
    let mut node = description.template.clone();
    if let Some(reserved) = description.conventions.reserved_memory.filter(|_| has_size(&node))
        && let Some((_, pods)) = overrides.allocatable.iter().find(|(resource, _)| *resource == "pods")
    {
        let freed = reserved.of(&node.capacity, node.capacity.pods) - reserved.of(&node.capacity, *pods);
        node.allocatable.memory = (node.allocatable.memory + freed).max(0);
    }
    node
}

/// The node with the policy's word on top, but for the labels and amounts that real nodes have disproved.
pub(super) fn overridden(
    mut node: NodeTemplate,
    overrides: &TemplateOverrides,
    disproved: &[Difference],
) -> NodeTemplate {
    let labels = overrides.labels.iter().filter(|(key, _)| !disproved.contains(&Difference::Label((*key).clone())));
    node.labels = node.labels.with(labels.map(|(key, value)| (key.clone(), value.clone())));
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
        if *amount > node.allocatable.get(resource) && disproved.contains(&Difference::Resource(resource.clone())) {
            continue;
        }
        node.allocatable.set(resource, *amount);
        node.capacity.set(resource, if *amount == 0 { 0 } else { node.capacity.get(resource).max(*amount) });
    }
    node
}
