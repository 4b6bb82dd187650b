//! Puts a group's next node together from its samples and from what was promised.

use std::collections::BTreeMap;

use super::{
    Difference,
    declared::{has_size, is_location, is_platform},
    evidence::Evidence,
    mixed,
    promise::Promise,
    sample::Sample,
};
use crate::model::{Labels, Name, NodeTemplate, Taint};

/// The next node, given at least one sample.
pub(super) fn next_node(samples: &[Sample], promise: &Promise, evidence: &Evidence) -> NodeTemplate {
    let is_confirmed = |resource: Name| evidence.confirmed.contains(&Difference::Resource(resource));
    let is_typical = |sample: &&Sample| promise.other_resources(&sample.shown).into_iter().all(is_confirmed);
    let typical: Vec<_> = samples.iter().filter(is_typical).collect();
    // What is confirmed is taken from the newest node, and only the lesson is left of one that has gone.
    let gone = promise.earlier.filter(|_| samples[0].node.created < evidence.newest);
    let newest = gone.unwrap_or(&samples[0].shown);

    let is_resized = evidence.confirmed.iter().any(|difference| matches!(difference, Difference::Resource(_)));
    let machine = gone.filter(|_| is_resized).or(typical.first().map(|sample| &sample.shown));
    let declared = Some(&promise.declared).filter(|declared| has_size(declared));
    let machine = machine.or(promise.earlier).or(declared).unwrap_or(newest);

    // A driver registers its limit some time after the node is ready.
    let limits = samples.iter().map(|sample| &sample.shown).chain(promise.earlier).chain([&promise.declared]);
    let limits = limits.map(|node| &node.attach_limits).find(|limits| !limits.is_empty());
    let mut node = NodeTemplate {
        labels: labels(samples, machine, newest, promise, evidence),
        taints: taints(newest, promise, evidence),
        static_pods: samples[0].shown.static_pods.clone(),
        daemon_pods: samples[0].shown.daemon_pods.clone(),
        attach_limits: limits.cloned().unwrap_or_default(),
        ..machine.clone()
    };
    if promise.group.description.mixes_types {
        mixed::keep_what_all_types_have(&mut node, &typical, promise);
    }
    node
}

fn taints(newest: &NodeTemplate, promise: &Promise, evidence: &Evidence) -> Vec<Taint> {
    let is_confirmed = |taint: &Taint| evidence.confirmed.contains(&Difference::Taint(taint.key.clone()));
    let declared = promise.declared.taints.iter().filter(|taint| !is_confirmed(taint));
    let by_policy = &promise.group.policy.template.taints;
    let shown = newest.taints.iter().filter(|taint| is_confirmed(taint) || by_policy.contains(taint));
    let mut taints: Vec<_> = declared.chain(shown).cloned().collect();
    taints.sort();
    taints.dedup();
    taints
}

fn labels(
    samples: &[Sample],
    machine: &NodeTemplate,
    newest: &NodeTemplate,
    promise: &Promise,
    evidence: &Evidence,
) -> Labels {
    let (description, declared) = (&promise.group.description, &promise.declared.labels);
    let conventions = &description.conventions;
    let mut labels = BTreeMap::new();
    // Storage drivers add their location labels late, so the declared ones stand in.
    labels.extend(declared.iter().filter(|(key, _)| is_location(key, conventions) || !is_platform(key, conventions)));
    labels
        .extend(machine.labels.iter().filter(|(key, _)| is_platform(key, conventions) && declared.get(key).is_some()));
    // One that a person put on a single node is not the group's.
    for (key, value) in samples[0].shown.labels.iter().filter(|(key, _)| declared.get(key).is_none()) {
        if samples.iter().all(|sample| sample.shown.labels.get(key) == Some(value)) {
            labels.insert(key, value);
        }
    }
    // Nor does a single node take away one that the group is known to have.
    for (key, value) in promise.learned_labels() {
        let values: Vec<_> = samples.iter().filter_map(|sample| sample.shown.labels.get(key)).collect();
        let is_withdrawn = values.is_empty() && !evidence.suspected.contains(&Difference::Label(key.clone()));
        if !is_withdrawn && values.iter().all(|other| *other == value) {
            labels.insert(key, value);
        }
    }
    for difference in &evidence.confirmed {
        if let Difference::Label(key) = difference {
            labels.remove(key);
            labels.extend(newest.labels.get(key).map(|value| (key, value)));
        }
    }
    labels.into_iter().map(|(key, value)| (key.clone(), value.clone())).collect()
}
