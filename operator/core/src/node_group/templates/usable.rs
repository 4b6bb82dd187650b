//! Tells a node that is still starting from one that is usable.

use super::taints::is_startup;
use crate::{
    cloud::Description,
    model::{Effect, INSTANCE_TYPE_LABEL, Node, Taint, is_device, is_same_device},
    settings::{Config, Policy},
};

/// What a node of this group still lacks to be usable (readiness, promised devices, the end of a startup taint).
pub fn lacking(node: &Node, description: &Description, policy: &Policy, config: &Config) -> Option<String> {
    if !node.ready {
        return Some("it is not Ready".to_owned());
    }
    let starting = |taint: &&Taint| taint.effect != Effect::PreferNoSchedule && is_startup(&taint.key, config);
    if let Some(taint) = node.taints.iter().find(starting) {
        return Some(format!("it has the startup taint {}", taint.key));
    }
    missing_device(node, description, policy).map(|device| format!("it offers no {device}"))
}

fn missing_device<'a>(node: &Node, description: &'a Description, policy: &'a Policy) -> Option<&'a str> {
    let (declared, overrides) = (&description.template, &policy.template.allocatable);
    let offered = || node.allocatable.extended.iter().map(|(name, _)| &**name);
    // A node of another type is left from an earlier launch template, which may have promised no devices.
    let other_type = || {
        let types = node.labels.value(INSTANCE_TYPE_LABEL).zip(declared.labels.value(INSTANCE_TYPE_LABEL));
        types.is_some_and(|(real, declared)| !real.eq_ignore_ascii_case(declared))
    };
    let by_cloud = declared.allocatable.extended.iter();
    let by_cloud = by_cloud.filter(|(name, _)| overrides.iter().all(|(other, _)| other != name) && !other_type());
    let promised = by_cloud.chain(overrides).filter(|(name, amount)| *amount > 0 && is_device(name));
    let absent = |name: &&str| !offered().any(|other| is_same_device(other, name));
    if let Some(device) = promised.map(|(name, _)| &**name).find(absent) {
        return Some(device);
    }
    let labelled = description.conventions.gpu_labels.iter().any(|label| node.labels.get(label).is_some());
    let waived = overrides.iter().any(|(name, amount)| *amount == 0 && is_device(name));
    (labelled && !waived && !offered().any(is_device)).then_some("GPU")
}
