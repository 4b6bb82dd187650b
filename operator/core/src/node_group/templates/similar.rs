//! Which groups are alike, and what an empty group may borrow from one that has had a node.

use super::{
    Similarity,
    declared::{estimated, has_size, is_location, overridden},
};
use crate::{
    model::{HOSTNAME_LABEL, Name, NodeTemplate, Resources, ZONE_LABEL},
    node_group::Group,
    settings::Config,
};

/// Labels that may always differ, besides those of location.
const IGNORED_LABELS: [&str; 3] = [HOSTNAME_LABEL, "beta.kubernetes.io/fluentd-ds-ready", "kops.k8s.io/instancegroup"];
/// How far two amounts may be apart, as a share of the larger. Machines of one nominal size differ by a few percent.
const TOLERANCE: f64 = 0.05;
/// The most near misses that are kept for a group, since they go into status.
const NEAR_MISSES: usize = 3;

/// A group as it is compared with others.
#[derive(Debug)]
pub(super) struct Profile<'a> {
    pub(super) group: &'a Group,
    /// Its declared node with the policy's overrides. Only if the cloud declares none is it the learned one.
    node: NodeTemplate,
    is_declared: bool,
    /// The labels of `node` that no list ignores whatever the other group is.
    telling: Vec<(Name, Name)>,
}

/// What keeps two groups from being similar.
#[derive(Debug, Clone, Copy)]
enum Difference<'a> {
    Label(&'a str),
    Resource(&'a str),
    Priority,
}

impl Difference<'_> {
    fn describe(self) -> String {
        match self {
            Self::Label(key) => format!("label {key}"),
            Self::Resource(name) => format!("resource {name}"),
            Self::Priority => "priority".to_owned(),
        }
    }
}

impl<'a> Profile<'a> {
    pub(super) fn new(group: &'a Group, learned: Option<&NodeTemplate>, config: &Config) -> Self {
        let overrides = &group.policy.template;
        let declared = overridden(estimated(&group.description, overrides), overrides, &[]);
        let is_declared = has_size(&declared);
        let learned = learned.filter(|_| !is_declared);
        let node = learned.map_or(declared, |learned| overridden(learned.clone(), overrides, &[]));
        let conventions = &group.description.conventions;
        let ignored = |key: &Name| {
            IGNORED_LABELS.contains(&&**key)
                || is_location(key, conventions)
                || [&conventions.identity_labels, &conventions.per_node_labels, &config.ignore_labels]
                    .iter()
                    .any(|list| list.contains(key))
        };
        let telling = node.labels.iter().filter(|(key, _)| !ignored(key));
        let telling = telling.map(|(key, value)| (key.clone(), value.clone())).collect();
        Self { group, node, is_declared, telling }
    }

    fn is_comparable(&self, other: &Self) -> bool {
        self.is_declared == other.is_declared && has_size(&self.node) && has_size(&other.node)
    }

    /// Whether the two groups launch the same machine with the same labels, wherever that is.
    pub(super) fn is_alike(&self, other: &Self) -> bool {
        self.is_comparable(other) && self.differences(other).next().is_none()
    }

    fn differences<'b>(&'b self, other: &'b Self) -> impl Iterator<Item = Difference<'b>> {
        let changed = self.telling.iter().filter(|(key, value)| other.node.labels.get(key) != Some(value));
        let added = other.telling.iter().filter(|(key, _)| self.node.labels.get(key).is_none());
        let labels = changed.chain(added).map(|(key, _)| key).filter(|key| !self.either_ignores(other, key));

        let (one, two) = (&self.node, &other.node);
        let names =
            one.allocatable.iter().chain(two.allocatable.iter().filter(|(name, _)| one.allocatable.get(name) == 0));
        let resources = names.map(|(name, _)| name).filter(|name| {
            !is_close(&one.capacity, &two.capacity, name) || !is_close(&one.allocatable, &two.allocatable, name)
        });
        labels.map(|key| Difference::Label(key)).chain(resources.map(Difference::Resource))
    }

    fn either_ignores(&self, other: &Self, key: &Name) -> bool {
        self.group.policy.ignore_labels.contains(key) || other.group.policy.ignore_labels.contains(key)
    }

    fn agrees_on(&self, other: &Self, key: &Name) -> bool {
        self.node.labels.get(key).is_some_and(|value| !value.is_empty() && other.node.labels.get(key) == Some(value))
    }

    /// The first two things that keep the groups from balancing, or `None` if they cannot be compared.
    fn compare<'b>(&'b self, other: &'b Self, config: &'b Config) -> Option<[Option<Difference<'b>>; 2]> {
        let priority = (self.group.policy.priority != other.group.policy.priority).then_some(Difference::Priority);
        let first_two = |differences: &mut dyn Iterator<Item = Difference<'b>>| {
            let mut all = differences.chain(priority).fuse();
            [all.next(), all.next()]
        };
        if !config.only_labels.is_empty() {
            let differing = config.only_labels.iter().filter(|key| !self.agrees_on(other, key));
            return Some(first_two(&mut differing.map(|key| Difference::Label(key))));
        }
        let mut pools = self.group.description.conventions.pool_labels.iter();
        if self.group.id.scope == other.group.id.scope && pools.any(|key| self.agrees_on(other, key)) {
            return Some([priority, None]);
        }
        self.is_comparable(other).then(|| first_two(&mut self.differences(other)))
    }

    /// The node that was learned in a like group, as it would be in this one.
    ///
    /// Taints and declared features are not borrowed. A wrong label costs one node, which then teaches better; a wrong
    /// taint or a missing feature would keep the group from ever getting that node.
    pub(super) fn borrow(&self, lender: &Self, learned: &NodeTemplate) -> NodeTemplate {
        let own = &self.group.description.template;
        let conventions = &self.group.description.conventions;
        let (their_zone, our_zone) = (learned.labels.value(ZONE_LABEL), own.labels.value(ZONE_LABEL));
        let lent = learned.labels.iter().filter_map(|(key, value)| {
            if is_location(key, conventions) && their_zone != our_zone {
                return Some((key, our_zone.filter(|_| Some(value) == their_zone)?));
            }
            let theirs = lender.node.labels.get(key).is_some()
                || IGNORED_LABELS.contains(&&**key)
                || conventions.identity_labels.contains(key)
                || self.either_ignores(lender, key);
            (!theirs).then_some((key, value))
        });
        let labels = lent.chain(own.labels.iter()).map(|(key, value)| (key.clone(), value.clone())).collect();
        let mut node =
            NodeTemplate { labels, taints: own.taints.clone(), features: own.features.clone(), ..learned.clone() };
        // What the lender's real node lacks may be a fault of that group alone.
        for (resource, amount) in own.allocatable.iter().filter(|(name, _)| learned.allocatable.get(name) == 0) {
            node.allocatable.set(resource, amount);
            node.capacity.set(resource, own.capacity.get(resource));
        }
        node
    }
}

fn is_close(one: &Resources, other: &Resources, resource: &str) -> bool {
    let (one, other) = (one.get(resource) as f64, other.get(resource) as f64);
    (one - other).abs() <= TOLERANCE * one.max(other)
}

/// For each group, those that it balances with.
pub(super) fn similarities(profiles: &[Profile], config: &Config) -> Vec<Similarity> {
    let mut all = vec![Similarity::default(); profiles.len()];
    if !config.balancing {
        return all;
    }
    // Each group starts as a family of its own, and two families merge when any of their groups are alike.
    let mut family: Vec<usize> = (0..profiles.len()).collect();
    for (first, one) in profiles.iter().enumerate() {
        for (second, other) in profiles.iter().enumerate().skip(first + 1) {
            let (kept, merged) = (family[first], family[second]);
            if kept == merged {
                continue;
            }
            match one.compare(other, config) {
                Some([None, _]) => {
                    family.iter_mut().filter(|number| **number == merged).for_each(|number| *number = kept)
                }
                Some([Some(difference), None]) => {
                    for (index, id) in [(first, &other.group.id), (second, &one.group.id)] {
                        if all[index].near_misses.len() < NEAR_MISSES {
                            all[index].near_misses.push((id.clone(), difference.describe()));
                        }
                    }
                }
                _ => {}
            }
        }
    }
    for (index, Similarity { similar, near_misses }) in all.iter_mut().enumerate() {
        let others = (0..profiles.len()).filter(|&other| other != index && family[other] == family[index]);
        similar.extend(others.map(|other| profiles[other].group.id.clone()));
        near_misses.retain(|(id, _)| !similar.contains(id));
    }
    all
}
