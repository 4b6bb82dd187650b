//! Turns a scale set's VMs into the core's instances.

use std::collections::BTreeMap;

use nodetide_core::cloud::{Instance, InstanceState, LaunchFault};

use crate::{
    errors::{Problem, one_line},
    wire::{Item, Vm, VmProperties, is},
};

/// What one list of a set's VMs showed.
#[derive(Debug, Default)]
pub struct Members {
    pub instances: Vec<Instance>,
    /// Whether any of them is likely to change soon.
    pub in_motion: bool,
    /// How many could not be decoded, and so are held.
    pub odd: usize,
}

impl Members {
    pub fn new(items: Vec<Item<Vm>>) -> Self {
        let mut members = Self::default();
        // A list that shifts between its pages can repeat a VM; the later sighting wins.
        let mut by_key = BTreeMap::new();
        for item in items {
            let (vm, state) = match item {
                Item::Decoded(vm) => {
                    let state = state(&vm.properties);
                    let steady = ["Succeeded", "Failed"].iter().any(|end| is(&vm.properties.provisioning_state, end));
                    members.in_motion |= !steady || !matches!(state, InstanceState::Live | InstanceState::Held);
                    (vm, state)
                }
                // It still counts towards the size, and what we could not read may be its protection.
                Item::Odd { json, .. } => {
                    members.odd += 1;
                    let vm_id = json["properties"]["vmId"].as_str().map(str::to_owned);
                    let id = json["id"].as_str().unwrap_or_default().to_owned();
                    (Vm { id, properties: VmProperties { vm_id, ..Default::default() } }, InstanceState::Held)
                }
            };
            by_key.extend(instance(&vm, state).map(|instance| (instance.node_key.clone(), instance)));
        }
        members.instances = by_key.into_values().collect();
        members
    }

    /// Whether a set of this capacity could have these VMs. Azure may or may not count those that it is deleting.
    pub fn fit(&self, capacity: u32) -> bool {
        let staying = self.instances.iter().filter(|instance| instance.state != InstanceState::Leaving).count();
        (staying..=self.instances.len()).contains(&(capacity as usize))
    }
}

/// The last segment of the resource id is what a deletion takes: a number in a Uniform set, a name in a Flexible one.
fn instance(vm: &Vm, state: InstanceState) -> Option<Instance> {
    let id = vm.id.rsplit('/').next().filter(|id| !id.is_empty())?;
    let node_key = format!("azure://{}", vm.id.to_lowercase());
    let uid = match &vm.properties.vm_id {
        Some(vm_id) if !vm_id.is_empty() => vm_id.to_lowercase(),
        _ => format!("{node_key}@{}", vm.properties.time_created.as_deref().unwrap_or_default()),
    };
    Some(Instance {
        id: id.into(),
        uid: uid.into(),
        node_key: node_key.into(),
        state,
        protected: protected(&vm.properties),
        ..Instance::default()
    })
}

fn protected(vm: &VmProperties) -> bool {
    let policy = &vm.protection_policy;
    policy.protect_from_scale_in == Some(true) || policy.protect_from_scale_set_actions == Some(true)
}

fn state(vm: &VmProperties) -> InstanceState {
    // What follows a prefix in a status code, and that status's message.
    let status = |prefix: &str| {
        vm.instance_view.statuses.iter().find_map(|status| {
            let (start, rest) = status.code.as_ref()?.split_at_checked(prefix.len())?;
            start.eq_ignore_ascii_case(prefix).then(|| (rest, status.message.as_deref().unwrap_or_default()))
        })
    };
    let provisioning = vm.provisioning_state.as_deref().unwrap_or_default().to_lowercase();
    let power = status("PowerState/").map(|(power, _)| power.to_lowercase()).unwrap_or_default();
    match (provisioning.as_str(), power.as_str()) {
        ("deleting", _) => InstanceState::Leaving,
        _ if protected(vm) => InstanceState::Held,
        // `Failed` speaks only of the last operation, which may have been a disk that would not attach.
        (_, "running" | "starting") | ("creating", _) => InstanceState::Live,
        ("failed", _) => {
            let (code, message) = status("ProvisioningState/failed/").unwrap_or(("ProvisioningFailed", ""));
            let problem = Problem::new(code, message);
            InstanceState::Failed(problem.launch_fault().unwrap_or(LaunchFault::Other), one_line(&problem.text(code)))
        }
        // A reimage or a redeployment stops a VM for a while, and one that is being started still shows its old state.
        ("updating" | "migrating", "stopping" | "stopped" | "deallocated") => InstanceState::Held,
        (_, "stopping" | "stopped" | "deallocating" | "deallocated") => InstanceState::Evicted,
        _ => InstanceState::Live,
    }
}

#[cfg(test)]
mod tests {
    use InstanceState::*;
    use serde_json::{Value, json};

    use super::*;

    fn members(vms: Value) -> Members {
        Members::new(serde_json::from_str(&vms.to_string()).unwrap())
    }

    #[test]
    fn provisioning_and_power_decide_the_state() {
        let no_room = Failed(LaunchFault::NoCapacity, "AllocationFailed".to_owned());
        for (provisioning, codes, expected) in [
            ("Succeeded", &["PowerState/running"][..], Live),
            ("succeeded", &[], Live),
            ("Creating", &["PowerState/stopped"], Live),
            ("Failed", &["ProvisioningState/failed/AttachDiskFailed", "PowerState/running"], Live),
            ("Failed", &["ProvisioningState/failed/AllocationFailed", "PowerState/deallocated"], no_room),
            ("Failed", &[], Failed(LaunchFault::Other, "ProvisioningFailed".to_owned())),
            ("Succeeded", &["powerstate/Deallocated"], Evicted),
            ("Updating", &["PowerState/deallocating"], Evicted),
            ("Updating", &["PowerState/stopped"], Held),
            ("Deleting", &["PowerState/running"], Leaving),
        ] {
            let statuses: Vec<_> = codes.iter().map(|code| json!({"code": code})).collect();
            let properties = json!({"provisioningState": provisioning, "instanceView": {"statuses": statuses}});
            let members = members(json!([{"id": "/set/0", "properties": properties}]));
            assert_eq!(members.instances[0].state, expected, "{provisioning} {codes:?}");
        }
    }

    #[test]
    fn odd_vms_are_held_repeats_merged_and_those_without_an_id_skipped() {
        let members = members(json!([
            {"id": "/Set/0", "properties": {"vmId": "A", "protectionPolicy": "yes"}},
            {"id": "/set/1", "properties": {"vmId": "b"}},
            {"id": "/SET/1", "properties": {"vmId": "b", "provisioningState": "Deleting"}},
            {"id": "", "properties": null},
        ]));
        let seen: Vec<_> = members.instances.iter().map(|vm| (&*vm.node_key, &*vm.uid, &vm.state)).collect();
        assert_eq!(seen, [("azure:///set/0", "a", &Held), ("azure:///set/1", "b", &Leaving)]);
        assert_eq!([0, 1, 2, 3].map(|capacity| members.fit(capacity)), [false, true, true, false]);
    }
}
