//! Finds the machine types that might run a group's pods for less. No cloud is asked, so only those in use are known.

use std::collections::BTreeMap;

use super::change::{Change, MachineType};
use crate::{
    cloud::GroupId,
    cost::group::{Machine, machines},
    model::{INSTANCE_TYPE_LABEL, Labels, Resources, Role},
    node_group::Group,
    plan::Inputs,
};

/// An image runs only where these are the same.
const PLATFORM_LABELS: [&str; 2] = ["kubernetes.io/arch", "kubernetes.io/os"];
/// How many types are tried for each family of similar groups.
const TYPES_PER_FAMILY: usize = 3;

/// The groups that are worth trying, the most promising first.
pub(super) fn find(inputs: &Inputs) -> Vec<Change> {
    let known = known_types(inputs);
    let mut families = BTreeMap::<&GroupId, Vec<&Group>>::new();
    for group in inputs.node_groups.groups.iter().filter(|group| !group.members.is_empty()) {
        families.entry(group.family()).or_default().push(group);
    }
    let mut promising = Vec::new();
    for family in families.into_values() {
        let load = Load::of(&family, inputs);
        let mut savings: Vec<(f64, &MachineType)> = Vec::new();
        for (machine, labels) in &known {
            let saving = load.hourly - load.cost_on(machine);
            if saving > 0.0 && family.iter().all(|group| could_launch(group, machine, labels)) {
                savings.push((saving, machine));
            }
        }
        savings.sort_by(|(left, _), (right, _)| right.total_cmp(left));
        savings.dedup_by_key(|(_, machine)| &machine.name);
        for (saving, machine) in savings.into_iter().take(TYPES_PER_FAMILY) {
            let like = family.iter().map(|group| group.id.clone()).collect();
            promising.push((saving, Change::AddGroups { like, machine: machine.clone() }));
        }
    }
    promising.sort_by(|(left, _), (right, _)| right.total_cmp(left));
    promising.into_iter().map(|(_, change)| change).collect()
}

/// Each type that a group launches, with the labels of such a node.
fn known_types<'a>(inputs: &Inputs<'a>) -> Vec<(MachineType, &'a Labels)> {
    let mut known = Vec::new();
    // The template and the price of a group with several types are those of no one type.
    for group in inputs.node_groups.groups.iter().filter(|group| !group.description.mixes_types) {
        let Some(node) = group.template.as_ref().map(|template| &template.node) else { continue };
        let name = group.description.machine_type.as_ref().or(node.labels.value(INSTANCE_TYPE_LABEL));
        // Machines that are paid for already cost nothing more, but further ones would.
        if let Some((name, hourly_price)) = name.zip(group.hourly_price().filter(|price| *price > 0.0)) {
            let machine = MachineType {
                name: name.clone(),
                hourly_price,
                seen_in: group.id.clone(),
                capacity: node.capacity.clone(),
                allocatable: node.allocatable.clone(),
            };
            known.push((machine, &node.labels));
        }
    }
    known
}

fn could_launch(group: &Group, machine: &MachineType, labels: &Labels) -> bool {
    let Some(own) = group.template.as_ref().map(|template| &template.node.labels) else { return false };
    let own_type = group.description.machine_type.as_ref().or(own.value(INSTANCE_TYPE_LABEL));
    machine.seen_in.scope == group.id.scope
        && own_type != Some(&machine.name)
        && PLATFORM_LABELS.iter().all(|key| own.value(key) == labels.value(key))
}

/// What the priced nodes of some groups cost, and what their workloads request.
#[derive(Default)]
struct Load {
    hourly: f64,
    requests: Resources,
}

impl Load {
    fn of(groups: &[&Group], inputs: &Inputs) -> Self {
        let mut load = Self::default();
        for machine in groups.iter().flat_map(|group| machines(group, inputs.cluster)) {
            let Machine { node: Some(node), price: Some(price) } = machine else { continue };
            load.hourly += price;
            for pod in inputs.cluster.node_pods(&node.name).pods.iter().filter(|pod| pod.class.role == Role::Workload) {
                load.requests += &pod.class.requests;
            }
        }
        load
    }

    /// The least that it would cost on machines of this type alone.
    fn cost_on(&self, machine: &MachineType) -> f64 {
        let needed = self.requests.iter().map(|(name, amount)| amount as f64 / machine.allocatable.get(name) as f64);
        needed.fold(0.0, f64::max).ceil() * machine.hourly_price
    }
}
