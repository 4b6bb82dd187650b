//! A group of several machine types promises only what it has whichever of them the cloud picks.

use super::{
    declared::{MACHINE_LABELS, has_size},
    promise::Promise,
    sample::Sample,
    taints::is_listed,
};
use crate::model::{Name, NodeTemplate, is_accelerator, is_same_device};

/// Prefixes of the labels that node agents derive from the hardware.
const HARDWARE_LABELS: [&str; 3] = ["feature.node.kubernetes.io/", "nvidia.com/", "amd.com/"];

/// Cuts a learned node down to what the smallest type gives, and to the labels that all types share.
pub(super) fn keep_what_all_types_have(node: &mut NodeTemplate, samples: &[&Sample], promise: &Promise) {
    let (declared, conventions) = (&promise.declared, &promise.group.description.conventions);
    let has_two_types = samples.iter().any(|sample| sample.machine_type() != samples[0].machine_type());
    let is_shared = |key: &Name, value: &Name| {
        let may_follow_type = is_listed(key, &HARDWARE_LABELS, &conventions.platform_labels)
            || conventions.gpu_labels.contains(key)
            || samples.iter().any(|sample| sample.machine_type() == Some(value));
        let was_shared = !samples.is_empty() && promise.earlier.is_some_and(|it| it.labels.get(key) == Some(value));
        declared.labels.get(key).is_some()
            || (!MACHINE_LABELS.contains(&&**key) && (!may_follow_type || has_two_types || was_shared))
    };
    let labels = node.labels.iter().filter(|(key, value)| is_shared(key, value));
    node.labels = labels.map(|(key, value)| (key.clone(), value.clone())).collect();

    let resources: Vec<Name> = node.capacity.iter().map(|(resource, _)| resource.into()).collect();
    for resource in &resources {
        let mut nodes: Vec<&NodeTemplate> = samples.iter().map(|sample| &sample.shown).collect();
        nodes.push(node);
        nodes.extend(stand_in_for_smallest(resource, &nodes, promise));
        let capacity = nodes.iter().map(|it| it.capacity.get(resource)).min().unwrap_or(0);
        let allocatable = nodes.iter().map(|it| it.allocatable.get(resource)).min().unwrap_or(0);
        node.capacity.set(resource, capacity);
        node.allocatable.set(resource, allocatable);
    }
    for (driver, limit) in &mut node.attach_limits {
        let others = samples.iter().map(|sample| &sample.shown).chain([declared]).flat_map(|it| &it.attach_limits);
        *limit = others.filter(|(other, _)| other == driver).fold(*limit, |least, (_, other)| least.min(*other));
    }
}

/// What speaks for the type with the least of a resource, if none of these nodes is of that type.
fn stand_in_for_smallest<'a>(
    resource: &str,
    nodes: &[&NodeTemplate],
    promise: &'a Promise,
) -> Option<&'a NodeTemplate> {
    let declared = &promise.declared;
    if !has_size(declared) {
        return promise.earlier;
    }
    let least = declared.capacity.get(resource);
    if least == 0 {
        let is_renamed = declared.capacity.extended.iter().any(|(name, _)| is_same_device(resource, name));
        return (is_accelerator(resource) && !is_renamed).then_some(declared);
    }
    // The disk comes from the launch template, whatever the type.
    if resource == "ephemeral-storage" {
        return None;
    }
    // The declared memory is an estimate of what the kernel leaves, and may be a little low.
    let is_smallest = |node: &NodeTemplate| node.capacity.get(resource) <= least.saturating_add(least / 50);
    if nodes.iter().any(|node| is_smallest(node)) {
        return None;
    }
    promise.earlier.filter(|earlier| is_smallest(earlier) && earlier.allocatable.get(resource) > 0).or(Some(declared))
}
