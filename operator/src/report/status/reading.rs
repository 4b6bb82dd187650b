//! Keeps enough of each group in status to plan without cloud credentials, and rebuilds readings from it.
//!
//! It is stored as one line of JSON a group: no person reads it, and typed fields would fill `kubectl describe`.

use std::{collections::BTreeMap, sync::Arc};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use nodetide_core::{
    cloud::{
        Bounds, Conventions, Description, GroupId, GroupReading, Instance, InstanceState, ReservedMemory, TagOptions,
    },
    cluster::Cluster,
    model::{Name, Node, NodeTemplate},
    node_group::{Blocked, Group, Hold, MemberState, memory::GroupMemory},
    settings::Policy,
};
use nodetide_crds::{GroupState, NodeGroupPolicy, NodeGroupPolicyStatus, NodeShape};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{memory, shape};

/// The characters in a [`digest`].
const DIGEST_LENGTH: usize = 8;

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    size: u32,
    /// The digests of the nodes that are or were usable, run together.
    #[serde(default, skip_serializing_if = "is_default")]
    nodes: String,
    /// Every other instance: its uid, its node's digest or nothing, and its state.
    #[serde(default, skip_serializing_if = "is_default")]
    others: Vec<(Name, String, State)>,
    #[serde(default, skip_serializing_if = "is_default")]
    tags: BTreeMap<String, String>,
    hard_bounds: (u32, u32),
    #[serde(skip_serializing_if = "Option::is_none")]
    default_min: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    default_max: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    zones: Vec<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    machine_type: Option<Name>,
    #[serde(default, skip_serializing_if = "is_default")]
    mixes_types: bool,
    template: NodeShape,
    #[serde(default, skip_serializing_if = "is_default")]
    failed_lookups: Vec<Name>,
    #[serde(default, skip_serializing_if = "is_default")]
    zone_labels: Vec<String>,
    /// As text, since JSON does not promise to give a float back exactly.
    #[serde(skip_serializing_if = "Option::is_none")]
    hourly_price: Option<String>,
    #[serde(default, with = "StoredOptions", skip_serializing_if = "is_default")]
    options: TagOptions,
    #[serde(skip_serializing_if = "Option::is_none")]
    cannot_launch: Option<String>,
    /// Only where they differ from those that the status holds for the whole policy.
    #[serde(skip_serializing_if = "Option::is_none")]
    conventions: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum State {
    Live,
    Held,
    Stopped,
    Stuck,
    Leaving,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "TagOptions", rename_all = "camelCase")]
struct StoredOptions {
    utilization_threshold: Option<f64>,
    gpu_utilization_threshold: Option<f64>,
    unneeded_time: Option<jiff::SignedDuration>,
    unready_time: Option<jiff::SignedDuration>,
    ignore_daemon_sets_utilization: Option<bool>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Conventions", rename_all = "camelCase")]
struct StoredConventions {
    #[serde(default, skip_serializing_if = "is_default")]
    provider_id_scheme: Name,
    identity_labels: Vec<Name>,
    location_labels: Vec<Name>,
    per_node_labels: Vec<Name>,
    #[serde(default, skip_serializing_if = "is_default")]
    platform_labels: Vec<Name>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    reserved_memory: Option<ReservedMemory>,
    pool_labels: Vec<Name>,
    gpu_labels: Vec<Name>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    upgrade_annotation: Option<(Name, Name)>,
    size_is_goal: bool,
    removal_batch: usize,
    write_interval: jiff::SignedDuration,
    write_burst: u32,
    // No plan depends on these.
    #[serde(skip)]
    foreign_labels: Vec<(Name, Name)>,
    #[serde(skip)]
    instance_id_prefix: Name,
    #[serde(skip)]
    read_interval: Option<jiff::SignedDuration>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Stands for a node's name: 48 bits of its FNV-1a hash, which no version of anything will change. Two of 5,000 nodes
/// collide in one cluster of 20 million, and only the command line would be misled.
fn digest(node: &str) -> String {
    let hash = node
        .bytes()
        .fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    URL_SAFE_NO_PAD.encode(&(hash ^ (hash >> 48)).to_le_bytes()[..6])
}

pub(super) fn write_conventions(conventions: &Conventions) -> String {
    let value = StoredConventions::serialize(conventions, serde_json::value::Serializer);
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn read_conventions(text: &str) -> Option<Conventions> {
    StoredConventions::deserialize(&mut serde_json::Deserializer::from_str(text)).ok()
}

/// Encodes a group, whose policy's status holds the `shared` conventions.
pub(super) fn write(group: &Group, shared: &Conventions, policies: &[Policy]) -> String {
    let about = &group.description;
    let (mut nodes, mut others) = (Vec::new(), Vec::new());
    for member in &group.members {
        let node = member.node.as_deref().map(digest).unwrap_or_default();
        let state = match member.state {
            MemberState::Leaving => State::Leaving,
            _ if member.hold == Some(Hold::Cloud) => State::Held,
            _ if member.hold == Some(Hold::Stopped) => State::Stopped,
            MemberState::Stuck => State::Stuck,
            MemberState::Ready | MemberState::Unready if !node.is_empty() => {
                nodes.push(node);
                continue;
            }
            _ => State::Live,
        };
        others.push((member.instance.clone(), node, state));
    }
    // A cloud lists instances in any order, and that must not look like a change.
    nodes.sort_unstable();
    others.sort_by(|one, other| one.0.cmp(&other.0));
    let tags = about.tags.iter().filter(|(key, _)| selects_by(key, &group.id, policies));
    let stored = Stored {
        size: group.target,
        nodes: nodes.concat(),
        others,
        tags: tags.map(|(key, value)| (key.clone(), value.clone())).collect(),
        hard_bounds: (about.hard_bounds.min, about.hard_bounds.max),
        default_min: about.default_min,
        default_max: about.default_max,
        zones: about.zones.clone(),
        machine_type: about.machine_type.clone(),
        mixes_types: about.mixes_types,
        failed_lookups: about.failed_lookups.clone(),
        template: shape::write(&about.template),
        zone_labels: about.zone_labels.iter().map(shape::write_labels).collect(),
        hourly_price: about.hourly_price.map(|price| price.to_string()),
        options: about.options.clone(),
        cannot_launch: match &group.blocked {
            Some(Blocked::CannotLaunch(why)) => Some(why.clone()),
            _ => about.cannot_launch.clone(),
        },
        conventions: (*about.conventions != *shared).then(|| write_conventions(&about.conventions)),
    };
    serde_json::to_string(&stored).unwrap_or_default()
}

/// Whether some policy selects by this tag, or commonly would. Other tags may hold anything, so they stay in the cloud.
fn selects_by(key: &str, group: &GroupId, policies: &[Policy]) -> bool {
    let nearby = policies.iter().filter(|policy| policy.scope == group.scope);
    let used = nearby.map(|policy| &policy.selector).any(|by| by.tags.keys().any(|wanted| by.same(wanted, key)));
    let customary = key.contains("cluster-autoscaler") || key.starts_with("kubernetes.io/cluster/");
    used || (customary && !key.contains("node-template"))
}

/// What `Autoscaler::preview` takes: every group that these policies' statuses describe, with the autoscaler's own
/// writes already applied. A node that is no longer in the cluster is taken out of its group.
pub fn readings(policies: &[NodeGroupPolicy], cluster: &Cluster) -> Vec<(GroupReading, GroupMemory)> {
    let nodes: FxHashMap<_, _> = cluster.nodes().map(|node| (digest(&node.name), node)).collect();
    let mut found = BTreeMap::new();
    for status in policies.iter().filter_map(|policy| policy.status.as_ref()) {
        for state in &status.working_state.groups {
            let Some(id) = memory::id_of(state) else { continue };
            let unreadable = unreadable(status, &id);
            let Some((reading, worked)) = read(&id, state, status, unreadable, &nodes) else { continue };
            // A group that has changed hands may linger in its old policy's status, where it is no longer read.
            if unreadable.is_none() || !found.contains_key(&id) {
                let mut memory = GroupMemory { writes: Vec::new(), ..memory::read(state) };
                memory.worked.extend(worked);
                found.insert(id, (reading, memory));
            }
        }
    }
    found.into_values().collect()
}

/// The next node that the cloud last declared for each of a policy's groups.
pub fn declared_nodes(policy: &NodeGroupPolicy) -> Vec<(GroupId, NodeTemplate)> {
    let Some(status) = &policy.status else { return Vec::new() };
    let declared = |state: &GroupState| {
        let id = memory::id_of(state)?;
        let (reading, _) = read(&id, state, status, None, &FxHashMap::default())?;
        Some((id, reading.description.template.clone()))
    };
    status.working_state.groups.iter().filter_map(declared).collect()
}

fn unreadable<'a>(status: &'a NodeGroupPolicyStatus, id: &GroupId) -> Option<&'a str> {
    let id = id.to_string();
    status.groups.iter().find(|group| group.id == id)?.unreadable.as_deref()
}

/// The reading, and the digests of those of its instances that go by the name of a Node that is or was usable.
fn read(
    id: &GroupId,
    state: &GroupState,
    status: &NodeGroupPolicyStatus,
    unreadable: Option<&str>,
    nodes: &FxHashMap<String, &Node>,
) -> Option<(GroupReading, Vec<u32>)> {
    let stored: Stored = serde_json::from_str(&state.reading).ok()?;
    let instance = |uid: &Name, node: Option<&&Node>, state| Instance {
        id: uid.clone(),
        uid: uid.clone(),
        node_key: node.map_or_else(|| uid.to_lowercase().into(), |node| node.provider_id.clone()),
        state: match state {
            State::Leaving => InstanceState::Leaving,
            // A group that cannot be read neither grows nor shrinks.
            _ if unreadable.is_some() => InstanceState::Held,
            State::Held => InstanceState::Held,
            State::Stopped => InstanceState::Stopped,
            State::Stuck => InstanceState::Evicted,
            State::Live => InstanceState::Live,
        },
        ..Instance::default()
    };
    let digests = stored.nodes.as_bytes().chunks(DIGEST_LENGTH);
    let present = digests.clone().filter_map(|digest| nodes.get(str::from_utf8(digest).ok()?));
    let mut instances: Vec<_> = present.map(|node| instance(&node.name, Some(node), State::Live)).collect();
    let worked = instances.iter().map(|instance| nodetide_core::node_group::digest(&instance.uid)).collect();
    let size = stored.size.saturating_sub((digests.len() - instances.len()) as u32);
    instances.extend(stored.others.iter().map(|(uid, node, state)| instance(uid, nodes.get(node), *state)));
    let conventions = stored.conventions.as_ref().unwrap_or(&status.working_state.conventions);
    let description = Description {
        conventions: Arc::new(read_conventions(conventions)?),
        tags: stored.tags,
        hard_bounds: Bounds { min: stored.hard_bounds.0, max: stored.hard_bounds.1 },
        default_min: stored.default_min,
        default_max: stored.default_max,
        zones: stored.zones,
        machine_type: stored.machine_type,
        mixes_types: stored.mixes_types,
        failed_lookups: stored.failed_lookups,
        template: shape::read(&stored.template)?,
        zone_labels: stored.zone_labels.iter().map(|line| shape::read_labels(line)).collect::<Option<_>>()?,
        hourly_price: stored.hourly_price.and_then(|price| price.parse().ok()),
        options: stored.options,
        unsupported: None,
        cannot_launch: unreadable.map(|why| format!("it cannot be read: {why}")).or(stored.cannot_launch),
        ..Description::default()
    };
    let description = Arc::new(description);
    let reading =
        GroupReading { id: id.clone(), size, version: None, instances, launch_failures: Vec::new(), description };
    Some((reading, worked))
}
