//! The template of a group of several machine types has only what a node has whichever of them the cloud picks.

use super::{
    declared::has_size,
    expected::Expected,
    keys::{MACHINE_LABELS, is_listed},
    sample::Sample,
};
use crate::model::{Name, NodeTemplate, is_accelerator, is_same_device};

/// Prefixes of the labels that node agents derive from the hardware.
const HARDWARE_LABELS: [&str; 3] = ["feature.node.kubernetes.io/", "nvidia.com/", "amd.com/"];

/// Cuts a learned node down to what the smallest type gives, and to the labels that all types share.
pub(super) fn keep_what_all_types_have(node: &mut NodeTemplate, samples: &[&Sample], expected: &Expected) {
    node.labels = node.labels.iter().filter(|(key, value)| is_on_all_types(key, value, samples, expected)).collect();

    let resources: Vec<Name> = node.capacity.iter().map(|(resource, _)| resource.into()).collect();
    for resource in &resources {
        let mut nodes: Vec<&NodeTemplate> = samples.iter().map(|sample| &sample.template).collect();
        nodes.push(node);
        nodes.extend(stand_in_for_smallest(resource, &nodes, expected));
        let capacity = nodes.iter().map(|other| other.capacity.get(resource)).min().unwrap_or(0);
        let allocatable = nodes.iter().map(|other| other.allocatable.get(resource)).min().unwrap_or(0);
        node.capacity.set(resource, capacity);
        node.allocatable.set(resource, allocatable);
    }

    for other in samples.iter().map(|sample| &sample.template).chain([&expected.declared]) {
        for (driver, other_limit) in &other.attach_limits {
            if let Some((_, limit)) = node.attach_limits.iter_mut().find(|(name, _)| name == driver) {
                *limit = (*limit).min(*other_limit);
            }
        }
    }
}

/// Whether a label that all the samples have can be expected on a node of any type.
fn is_on_all_types(key: &Name, value: &Name, samples: &[&Sample], expected: &Expected) -> bool {
    if expected.declared.labels.get(key).is_some() {
        return true;
    }
    if MACHINE_LABELS.contains(&&**key) {
        return false;
    }
    let conventions = &expected.group.description.conventions;
    let may_depend_on_type = is_listed(key, &HARDWARE_LABELS, &conventions.platform_labels)
        || conventions.gpu_labels.contains(key)
        || samples.iter().any(|sample| sample.machine_type() == Some(value));
    if !may_depend_on_type {
        return true;
    }
    let is_on_two_types = samples.iter().any(|sample| sample.machine_type() != samples[0].machine_type());
    let was_learned = expected.learned.is_some_and(|learned| learned.labels.get(key) == Some(value));
    is_on_two_types || (was_learned && !samples.is_empty())
}

/// A node to stand for the type with the least of a resource, if none of these nodes is of that type.
fn stand_in_for_smallest<'a>(
    resource: &str,
    nodes: &[&NodeTemplate],
    expected: &'a Expected,
) -> Option<&'a NodeTemplate> {
    let declared = &expected.declared;
    if !has_size(declared) {
        return expected.learned;
    }
    let least = declared.capacity.get(resource);
    if least == 0 {
        // A cloud declares the accelerators that every type has, so some type lacks one that is not declared.
        let is_renamed = declared.capacity.extended.iter().any(|(name, _)| is_same_device(resource, name));
        return (is_accelerator(resource) && !is_renamed).then_some(declared);
    }
    // The disk comes from the launch template, whatever the type.
    if resource == "ephemeral-storage" {
        return None;
    }
    // The declared memory is an estimate of what the kernel leaves, and may be up to 2% too low.
    let is_smallest = |node: &NodeTemplate| node.capacity.get(resource) <= least.saturating_add(least / 50);
    if nodes.iter().any(|node| is_smallest(node)) {
        return None;
    }
    let learned = expected.learned.filter(|learned| is_smallest(learned) && learned.allocatable.get(resource) > 0);
    Some(learned.unwrap_or(declared))
}
