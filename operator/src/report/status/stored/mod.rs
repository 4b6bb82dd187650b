//! A policy's `status.workingState`: what the operator stores of each group for its own use.
//!
//! The [`memory`](mod@memory) is what the next leader starts from. The [`reading`] is the group as the cloud last
//! showed it, with which the command line can plan. Every form that a release has written must stay readable.

mod conventions;
mod learned;
pub(super) mod memory;
mod purchases;
pub(super) mod reading;

use std::collections::BTreeMap;

pub(super) use conventions::encode as encode_conventions;
use kube::ResourceExt;
use nodetide_core::{
    autoscaler::Autoscaler,
    cloud::{GroupId, GroupReading},
    cluster::Cluster,
    model::{Name, NodeTemplate},
    node_group::{digest, memory::GroupMemory},
};
use nodetide_crds::{GroupState, NodeGroupPolicy, NodeGroupPolicyStatus};

use self::reading::{NodesByDigest, StoredReading};

/// Gives a new autoscaler what a policy's status holds.
pub fn restore(autoscaler: &mut Autoscaler, policy: &NodeGroupPolicy) {
    let name = Name::from(policy.name_any());
    for (group, memory) in memory(policy) {
        autoscaler.restore(&name, group, memory);
    }
    for (group, node) in declared_nodes(policy) {
        autoscaler.restore_declared(group, node);
    }
    for (group, state) in policy.status.iter().flat_map(groups) {
        if let Some(price) = StoredReading::parse(&state.reading).and_then(|stored| stored.hourly_price()) {
            autoscaler.restore_price(&group, price);
        }
    }
}

/// The memory of each of a policy's groups. A part that cannot be read is left out.
pub(super) fn memory(policy: &NodeGroupPolicy) -> Vec<(GroupId, GroupMemory)> {
    policy.status.iter().flat_map(groups).map(|(id, state)| (id, memory::decode(state))).collect()
}

/// The next node that the cloud last declared for each of a policy's groups.
pub(super) fn declared_nodes(policy: &NodeGroupPolicy) -> Vec<(GroupId, NodeTemplate)> {
    let Some(status) = &policy.status else { return Vec::new() };
    let declared_node = |(id, state): (GroupId, &GroupState)| {
        let description = StoredReading::parse(&state.reading)?.description(&status.working_state.conventions)?;
        Some((id, description.template))
    };
    groups(status).filter_map(declared_node).collect()
}

/// What `Autoscaler::preview` takes: every group that these policies' statuses describe, with the autoscaler's own
/// writes already applied. A node that is no longer in the cluster is taken out of its group.
pub fn readings(policies: &[NodeGroupPolicy], cluster: &Cluster) -> Vec<(GroupReading, GroupMemory)> {
    let nodes = NodesByDigest::new(cluster);
    let mut found = BTreeMap::new();
    for status in policies.iter().filter_map(|policy| policy.status.as_ref()) {
        for (id, state) in groups(status) {
            let unreadable = why_unreadable(status, &id);
            // A group that has moved to another policy may linger in the old one's status, where it is not read.
            if unreadable.is_some() && found.contains_key(&id) {
                continue;
            }
            let Some(stored) = StoredReading::parse(&state.reading) else { continue };
            let Some(description) = stored.description(&status.working_state.conventions) else { continue };
            let mut memory = GroupMemory { writes: Vec::new(), ..memory::decode(state) };
            // The instances of these nodes get their nodes' names as uids, so the memory must know them by those.
            memory.worked.extend(stored.usable_nodes(&nodes).map(|node| digest(&node.name)));
            let reading = stored.to_reading(&id, description, &nodes, unreadable);
            found.insert(id, (reading, memory));
        }
    }
    found.into_values().collect()
}

/// The stored groups whose ids can be read.
pub(super) fn groups(status: &NodeGroupPolicyStatus) -> impl Iterator<Item = (GroupId, &GroupState)> {
    status.working_state.groups.iter().filter_map(|state| Some((group_id(state)?, state)))
}

pub(super) fn group_id(state: &GroupState) -> Option<GroupId> {
    Some(GroupId { scope: state.scope.parse().ok()?, name: state.name.as_str().into() })
}

fn why_unreadable<'a>(status: &'a NodeGroupPolicyStatus, id: &GroupId) -> Option<&'a str> {
    let id = id.to_string();
    status.groups.iter().find(|group| group.id == id)?.unreadable.as_deref()
}

fn encode_names(names: &[Name]) -> Vec<String> {
    names.iter().map(Name::to_string).collect()
}

fn decode_names(texts: &[String]) -> Vec<Name> {
    texts.iter().map(|text| text.as_str().into()).collect()
}

/// For `skip_serializing_if`.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
