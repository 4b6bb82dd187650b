//! Puts a group's next node together from its samples and from what was expected of them.

use std::collections::BTreeMap;

use super::{
    consensus::Consensus,
    declared::has_size,
    expected::Expected,
    keys::{is_location_label, is_platform_label},
    mixed,
    sample::Sample,
};
use crate::{
    model::{Labels, Name, NodeTemplate, Taint},
    node_group::Difference,
};

/// The next node. There is at least one sample, and the newest comes first.
pub(super) fn next_node(samples: &[Sample], expected: &Expected, consensus: &Consensus) -> NodeTemplate {
    let newest_sample = &samples[0];
    // What is confirmed is taken from the newest node. If that has gone, what was learned from it stands in.
    let gone_node = expected.learned.filter(|_| newest_sample.node.created < consensus.newest);
    let newest = gone_node.unwrap_or(&newest_sample.template);

    // A typical sample has the expected resources, or differs only as other nodes do.
    let is_confirmed = |resource: Name| consensus.confirmed.contains(&Difference::Resource(resource));
    let is_typical = |sample: &&Sample| expected.differing_resources(&sample.template).into_iter().all(is_confirmed);
    let typical: Vec<_> = samples.iter().filter(is_typical).collect();

    // The resources come from the first of these that there is.
    let machine = gone_node
        .filter(|_| consensus.confirmed.iter().any(Difference::is_resource))
        .or(typical.first().map(|sample| &sample.template))
        .or(expected.learned)
        .or(has_size(&expected.declared).then_some(&expected.declared))
        .unwrap_or(newest);

    let mut node = NodeTemplate {
        labels: labels(samples, machine, newest, expected, consensus),
        taints: taints(newest, expected, consensus),
        static_pods: newest_sample.template.static_pods.clone(),
        daemon_pods: newest_sample.template.daemon_pods.clone(),
        attach_limits: attach_limits(samples, expected),
        ..machine.clone()
    };
    if expected.group.description.mixes_types {
        mixed::keep_what_all_types_have(&mut node, &typical, expected);
    }
    node
}

/// The first limits that are known. A driver registers its limit some time after the node is ready.
fn attach_limits(samples: &[Sample], expected: &Expected) -> Vec<(Name, u32)> {
    let nodes = samples.iter().map(|sample| &sample.template).chain(expected.learned).chain([&expected.declared]);
    nodes.map(|node| &node.attach_limits).find(|limits| !limits.is_empty()).cloned().unwrap_or_default()
}

/// The declared taints, but for the keys at which nodes are confirmed to differ. There the newest node's count.
fn taints(newest: &NodeTemplate, expected: &Expected, consensus: &Consensus) -> Vec<Taint> {
    let is_confirmed = |taint: &Taint| consensus.confirmed.contains(&Difference::Taint(taint.key.clone()));
    let overrides = &expected.group.policy.template.taints;
    let declared = expected.declared.taints.iter().filter(|taint| !is_confirmed(taint));
    let real = newest.taints.iter().filter(|taint| is_confirmed(taint) || overrides.contains(taint));
    let mut taints: Vec<_> = declared.chain(real).cloned().collect();
    taints.sort();
    taints.dedup();
    taints
}

/// Each step here overrides those before it.
fn labels(
    samples: &[Sample],
    machine: &NodeTemplate,
    newest: &NodeTemplate,
    expected: &Expected,
    consensus: &Consensus,
) -> Labels {
    let (declared, conventions) = (&expected.declared.labels, &expected.group.description.conventions);
    let mut labels = BTreeMap::new();
    // Of the labels that the platform sets, only those of location are taken as declared. Storage drivers add theirs
    // late, so a real node may still lack them.
    for (key, value) in declared.iter() {
        if is_location_label(key, conventions) || !is_platform_label(key, conventions) {
            labels.insert(key, value);
        }
    }
    // A single node corrects our estimate of what the platform sets.
    for (key, value) in machine.labels.iter() {
        if is_platform_label(key, conventions) && declared.get(key).is_some() {
            labels.insert(key, value);
        }
    }
    // An undeclared label must be on every sample, since a person may have put it on a single node.
    for (key, value) in samples[0].template.labels.iter() {
        if declared.get(key).is_none() && samples.iter().all(|sample| sample.template.labels.get(key) == Some(value)) {
            labels.insert(key, value);
        }
    }
    // Nor does a single node take away a label that the group is known to have.
    for (key, value) in expected.learned_labels() {
        let values: Vec<_> = samples.iter().filter_map(|sample| sample.template.labels.get(key)).collect();
        let is_dropped = values.is_empty() && !consensus.suspected.contains(&Difference::Label(key.clone()));
        if !is_dropped && values.iter().all(|other| *other == value) {
            labels.insert(key, value);
        }
    }
    for difference in &consensus.confirmed {
        if let Difference::Label(key) = difference {
            match newest.labels.get(key) {
                Some(value) => labels.insert(key, value),
                None => labels.remove(key),
            };
        }
    }
    labels.into_iter().collect()
}
