//! Tells a node that is still starting from one that is usable.

use super::{declared::is_of_other_type, keys::is_startup_taint};
use crate::{
    cloud::Description,
    model::{Effect, Node, Taint, is_device, is_same_device},
    settings::{Config, Policy, TemplateOverrides},
};

/// What a node of this group still lacks to be usable: readiness, the end of a startup taint, or a declared device.
pub fn lacking(node: &Node, description: &Description, policy: &Policy, config: &Config) -> Option<String> {
    if !node.ready {
        return Some("it is not Ready".to_owned());
    }
    let is_starting = |taint: &&Taint| taint.effect != Effect::PreferNoSchedule && is_startup_taint(&taint.key, config);
    if let Some(taint) = node.taints.iter().find(is_starting) {
        return Some(format!("it has the startup taint {}", taint.key));
    }
    missing_device(node, description, &policy.template).map(|device| format!("it offers no {device}"))
}

fn missing_device<'a>(node: &Node, description: &'a Description, overrides: &'a TemplateOverrides) -> Option<&'a str> {
    let offered = || node.allocatable.extended.iter().map(|(name, _)| &**name);
    let is_missing = |device: &str, amount: i64| {
        amount > 0 && is_device(device) && !offered().any(|name| is_same_device(name, device))
    };

    let declared = &description.template;
    for (device, amount) in &declared.allocatable.extended {
        // A node of another type is left from an earlier launch template, which may have declared no devices.
        if is_missing(device, *amount) && overrides.amount_of(device).is_none() && !is_of_other_type(node, declared) {
            return Some(device);
        }
    }
    for (device, amount) in &overrides.allocatable {
        if is_missing(device, *amount) {
            return Some(device);
        }
    }
    // A label does not name the resource, so any device will do. It may be an accelerator that we do not know as one.
    let has_gpu_label = description.conventions.gpu_labels.iter().any(|label| node.labels.get(label).is_some());
    let is_waived = overrides.allocatable.iter().any(|(name, amount)| *amount == 0 && is_device(name));
    (has_gpu_label && !is_waived && !offered().any(is_device)).then_some("GPU")
}
