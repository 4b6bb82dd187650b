//! What a group's nodes are expected to be, and how a real one differs from that.

use super::{
    Difference, Learned,
    declared::{estimated, has_size, is_platform},
    digest::was_whole,
    taints::is_temporary,
};
use crate::{
    model::{Name, NodeTemplate, Taint, is_device, is_same_device},
    node_group::Group,
    settings::Config,
};

/// How far an amount may be from the declared one, as a share of that, and only show that our estimate was rough.
const TOLERANCE: f64 = 0.1;

/// The same for what is allocatable, since what a kubelet reserves varies far more than a machine does.
const RESERVATION_TOLERANCE: f64 = 0.25;

/// Whether an amount is clearly below the promised one.
fn is_short(real: i64, promised: i64) -> bool {
    (real as f64) < promised as f64 * (1.0 - TOLERANCE)
}

/// Whether an amount is clearly above the promised one.
fn exceeds(real: i64, promised: i64) -> bool {
    real as f64 > promised as f64 * (1.0 + TOLERANCE)
}

/// What the cloud, the policy and earlier nodes lead us to expect of a group's nodes.
pub(super) struct Promise<'a> {
    pub group: &'a Group,
    /// The node that the cloud declares, without temporary taints.
    pub declared: NodeTemplate,
    /// The node that was learned before.
    pub earlier: Option<&'a NodeTemplate>,
    config: &'a Config,
}

impl<'a> Promise<'a> {
    pub fn new(group: &'a Group, before: Option<&'a Learned>, config: &'a Config) -> Self {
        let mut declared = estimated(&group.description, &group.policy.template);
        // The look-up that failed may be the one that declared the lesson's taints.
        if let Some(before) = before.filter(|before| before.newest.is_some() && was_whole(&before.declared))
            && !group.description.failed_lookups.is_empty()
        {
            for taint in &before.node.taints {
                let is_undeclared = before.confirmed.contains(&Difference::Taint(taint.key.clone()));
                if !is_undeclared && !declared.taints.contains(taint) {
                    declared.taints.push(taint.clone());
                }
            }
        }
        declared.taints.retain(|taint| !is_temporary(&taint.key, config));
        Self { group, declared, earlier: before.map(|before| &before.node), config }
    }

    /// Whether the cloud has said nothing that a node could overrule, as of a group that was inferred from its nodes.
    pub fn is_empty(&self) -> bool {
        !has_size(&self.declared) && self.group.description.failed_lookups.is_empty()
    }

    /// The labels that only earlier nodes promise. With several types, the next node may rightly lack them.
    pub fn learned_labels(&self) -> impl Iterator<Item = (&Name, &Name)> {
        let description = &self.group.description;
        let earlier = self.earlier.filter(|_| !description.mixes_types || !description.failed_lookups.is_empty());
        let labels = earlier.into_iter().flat_map(|earlier| earlier.labels.iter());
        labels.filter(|(key, _)| self.declared.labels.get(key).is_none() && !is_platform(key, &description.conventions))
    }

    /// All in which a node differs, in order.
    pub fn differences(&self, node: &NodeTemplate) -> Vec<Difference> {
        let mut found: Vec<_> = self.other_resources(node).into_iter().map(Difference::Resource).collect();
        let (overrides, conventions) = (&self.group.policy.template, &self.group.description.conventions);
        for (resource, amount) in &overrides.allocatable {
            if is_short(node.allocatable.get(resource), *amount) && !is_renamed(resource, node) {
                found.push(Difference::Resource(resource.clone()));
            }
        }
        for (key, value) in self.declared.labels.iter().chain(overrides.labels.iter()) {
            let promised = overrides.labels.get(key).unwrap_or(value);
            if node.labels.get(key) != Some(promised) && !is_platform(key, conventions) {
                found.push(Difference::Label(key.clone()));
            }
        }
        for (key, _) in self.learned_labels().filter(|(key, _)| node.labels.get(key).is_none()) {
            found.push(Difference::Label(key.clone()));
        }
        let is_declared = |taint: &Taint| self.declared.taints.contains(taint) || overrides.taints.contains(taint);
        let added = node.taints.iter().filter(|taint| !is_declared(taint) && !is_temporary(&taint.key, self.config));
        let missing = self.declared.taints.iter().filter(|taint| !node.taints.contains(taint));
        found.extend(added.chain(missing).map(|taint| Difference::Taint(taint.key.clone())));
        found.sort();
        found.dedup();
        found
    }

    /// The resources in which a node is not the machine that the cloud declares or that earlier nodes were.
    pub fn other_resources(&self, node: &NodeTemplate) -> Vec<Name> {
        let mixes_types = self.group.description.mixes_types;
        let mut found = Vec::new();
        for resource in ["cpu", "memory"].into_iter().filter(|_| has_size(&self.declared)) {
            let (real, promised) = (node.capacity.get(resource), self.declared.capacity.get(resource));
            let expected = self.declared.allocatable.get(resource) as f64;
            let is_cramped = (node.allocatable.get(resource) as f64) < expected * (1.0 - RESERVATION_TOLERANCE);
            if is_short(real, promised) || is_cramped || (exceeds(real, promised) && !mixes_types) {
                found.push(resource.into());
            }
        }
        let waived = |name: &Name| self.group.policy.template.allocatable.contains(&(name.clone(), 0));
        let declared = self.declared.allocatable.extended.iter();
        let short = declared.filter(|(name, amount)| is_short(node.allocatable.get(name), *amount));
        let learned = self.earlier.filter(|_| !mixes_types).into_iter().flat_map(|it| &it.allocatable.extended);
        let gone = learned.filter(|(name, _)| node.allocatable.get(name) == 0);
        let names = short.chain(gone).map(|(name, _)| name);
        found.extend(names.filter(|name| !waived(name) && !is_renamed(name, node)).cloned());
        found
    }
}

/// Whether a node offers a device under another name than the promised one.
fn is_renamed(promised: &str, node: &NodeTemplate) -> bool {
    let mut offered = node.allocatable.extended.iter();
    is_device(promised) && offered.any(|(name, _)| *name != promised && is_same_device(name, promised))
}
