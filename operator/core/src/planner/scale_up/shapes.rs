//! Merges the pod groups that the scheduler cannot tell apart, for as long as they are being given nodes.
//!
//! Each pod of a StatefulSet has its own name in a label, and claims of its own, so it is a pod group by itself. Every
//! node that refuses one of them would be tried with all the others, and a plan would take cubic time. Pods have the
//! same *shape* if they differ only in labels that no selector reads, and in claims that are theirs alone and alike.

use std::cell::LazyCell;

use jiff::SignedDuration;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    burst,
    equivalence::{DisplacedFrom, PodEquivalenceGroup},
};
use crate::{
    cluster::Cluster,
    model::{Constraints, Interned, Key, Labels, Name, Owner, Resources, Selector, Test, Volume, VolumeTraits},
    node_group::GroupIx,
};

/// All that decides where the pods of a pod group can go.
#[derive(PartialEq, Eq, Hash)]
struct Shape<'g> {
    namespace: &'g Name,
    /// A label has no value here if selectors ask only whether it exists.
    labels: Vec<(&'g Name, Option<&'g Name>)>,
    requests: &'g Resources,
    constraints: &'g Interned<Constraints>,
    volumes: Vec<VolumeShape<'g>>,
    priority: i32,
    /// The model of the scheduler spreads each workload by itself, so it must be able to tell them apart.
    owner_in_burst: Option<&'g Owner>,

    waited: Option<SignedDuration>,
    displaced_from: Option<&'g DisplacedFrom>,
    avoided_groups: [&'g [GroupIx]; 4],
    backoffs: &'g [usize],
}

#[derive(PartialEq, Eq, Hash)]
enum VolumeShape<'g> {
    /// It matters which volume this is, as when other pods use it too.
    Particular(&'g Volume),
    Bound {
        node_affinity: Option<&'g [Selector]>,
        labels: &'g Labels,
        driver: Option<&'g Name>,
    },
    Unbound {
        wants: &'g VolumeTraits,
        takes_default_class: bool,
        selector: &'g Selector,
    },
}

/// Merges the pod groups of each shape into the first of them. None may have been given a node yet.
pub(super) fn merge<'a>(pod_groups: Vec<PodEquivalenceGroup<'a>>, cluster: &Cluster) -> Vec<PodEquivalenceGroup<'a>> {
    if pod_groups.len() < 2 {
        return pod_groups;
    }
    let positions = positions_by_shape(&pod_groups, cluster);
    let mut merged: Vec<PodEquivalenceGroup> = Vec::new();
    for (pod_group, position) in pod_groups.into_iter().zip(positions) {
        match merged.get_mut(position) {
            Some(first) => pod_group.pods.iter().for_each(|pod| first.add(pod)),
            None => merged.push(pod_group),
        }
    }
    merged
}

/// Gives each class its own pod group again, with the nodes that its pods have got. What is said and remembered of a
/// pod then goes by its own workload, labels and claims.
pub(super) fn split(merged: Vec<PodEquivalenceGroup<'_>>) -> Vec<PodEquivalenceGroup<'_>> {
    let mut pod_groups = Vec::with_capacity(merged.len());
    for mut whole in merged {
        if whole.pods.iter().all(|pod| pod.class == whole.class) {
            pod_groups.push(whole);
            continue;
        }
        let (pods, placements) = (std::mem::take(&mut whole.pods), std::mem::take(&mut whole.placements));
        let mut positions = FxHashMap::default();
        for (number, pod) in pods.into_iter().enumerate() {
            let position = *positions.entry(&pod.class).or_insert(pod_groups.len());
            if position == pod_groups.len() {
                pod_groups.push(whole.empty_part(&pod.class));
            }
            let part = &mut pod_groups[position];
            part.add(pod);
            if let Some(&node) = placements.get(number) {
                part.record_placement(node);
                part.fitting_now += usize::from(number < whole.fitting_now);
            }
        }
        if let Some(group) = whole.waits_for {
            for position in positions.into_values() {
                pod_groups[position].defer(group);
            }
        }
    }
    pod_groups
}

/// For each pod group, the position of its shape among the shapes, in the order in which they first occur.
fn positions_by_shape(pod_groups: &[PodEquivalenceGroup], cluster: &Cluster) -> Vec<usize> {
    let selected = SelectedLabels::in_cluster(cluster);
    let particular_claims = LazyCell::new(|| particular_claims(cluster));
    let mut shapes = FxHashMap::default();
    let mut positions = Vec::with_capacity(pod_groups.len());
    for pod_group in pod_groups {
        let class = &pod_group.class;
        let mut volumes = Vec::new();
        for volume in &class.volumes {
            let shape = interchangeable_volume(volume, &class.namespace, &particular_claims, cluster);
            volumes.push(shape.unwrap_or(VolumeShape::Particular(volume)));
        }
        let shape = Shape {
            namespace: &class.namespace,
            labels: selected.among(&class.labels),
            requests: &class.requests,
            constraints: &class.constraints,
            volumes,
            priority: class.priority,
            owner_in_burst: class.owner.as_ref().filter(|_| burst::is_plain(class)),
            waited: pod_group.waited,
            displaced_from: pod_group.displaced_from.as_ref(),
            avoided_groups: [
                &pod_group.in_wrong_zone,
                &pod_group.failed_groups,
                &pod_group.similar_to_failed,
                &pod_group.reclaimed_groups,
            ],
            backoffs: &pod_group.backoffs,
        };
        let next = shapes.len();
        positions.push(*shapes.entry(shape).or_insert(next));
    }
    positions
}

/// The shape of a volume that any other of that shape could stand in for.
fn interchangeable_volume<'c>(
    volume: &Volume,
    namespace: &Name,
    particular_claims: &FxHashSet<Key>,
    cluster: &'c Cluster,
) -> Option<VolumeShape<'c>> {
    let key = Key::new(namespace.clone(), volume.claim()?.clone());
    if particular_claims.contains(&key) || cluster.mounts.contains_key(&key) {
        return None;
    }
    let claim = cluster.storage.claims.get(&key)?;
    if let Some(name) = &claim.volume {
        let volume = cluster.storage.volumes.get(name)?;
        let driver = volume.disk.as_ref().map(|disk| &disk.driver);
        return Some(VolumeShape::Bound {
            node_affinity: volume.node_affinity.as_deref(),
            labels: &volume.labels,
            driver,
        });
    }
    if claim.selected_node.is_some() {
        return None;
    }
    let takes_default_class = claim.takes_default_class;
    Some(VolumeShape::Unbound { wants: &claim.wants, takes_default_class, selector: &claim.selector })
}

/// The claims that several pending pods use, and the unbound ones for which a volume is reserved.
fn particular_claims(cluster: &Cluster) -> FxHashSet<Key> {
    let (mut used, mut particular) = (FxHashSet::default(), FxHashSet::default());
    for claim in cluster.pending().flat_map(|pod| pod.class.claims()) {
        particular.extend(used.replace(claim));
    }
    let storage = &cluster.storage;
    for (key, _) in storage.volumes.values().filter_map(|volume| volume.claim.as_ref()) {
        if used.contains(key) && storage.claims.get(key).is_some_and(|claim| !claim.bound) {
            particular.insert(key.clone());
        }
    }
    particular
}

/// The labels of pods that some affinity, anti-affinity or topology spread could select by.
#[derive(Default)]
struct SelectedLabels<'c> {
    by_value: FxHashSet<(&'c Name, &'c Name)>,
    by_key: FxHashSet<&'c Name>,
}

impl<'c> SelectedLabels<'c> {
    /// Of the rules of pods that have a node, only anti-affinity bears on other pods.
    fn in_cluster(cluster: &'c Cluster) -> Self {
        let mut selected = Self::default();
        for term in cluster.pod_index.terms() {
            selected.add(term.selector.as_ref());
        }
        let daemons = cluster.daemon_sets.values().map(|daemon_set| &daemon_set.pod.constraints);
        let pending = cluster.pending().map(|pod| &pod.class.constraints);
        for constraints in pending.chain(daemons).collect::<FxHashSet<_>>() {
            for term in constraints.affinity.iter().chain(&constraints.anti_affinity) {
                selected.add(term.selector.as_ref());
            }
            for spread in &constraints.spread {
                selected.add(spread.selector.as_ref());
            }
        }
        selected
    }

    /// The API server admits neither `Gt` nor `Lt` in a selector of pods.
    fn add(&mut self, selector: Option<&'c Selector>) {
        for requirement in selector.iter().flat_map(|selector| &selector.0) {
            if let Test::In(values) | Test::NotIn(values) = &requirement.test {
                self.by_value.extend(values.iter().map(|value| (&requirement.key, value)));
            } else {
                self.by_key.insert(&requirement.key);
            }
        }
    }

    fn among<'l>(&self, labels: &'l Labels) -> Vec<(&'l Name, Option<&'l Name>)> {
        let mut found = Vec::new();
        for (key, value) in labels.iter() {
            if self.by_value.contains(&(key, value)) {
                found.push((key, Some(value)));
            } else if self.by_key.contains(key) {
                found.push((key, None));
            }
        }
        found
    }
}
