//! Whether an instance that seems to have no working Node could have one after all.
//!
//! A `providerID` can be missing, be of another scheme such as `k3s://`, or be left from the instance that last had the
//! Node's name. So that no Node names an instance proves nothing. Each Node that may have pods must be shown to run
//! somewhere else.

use jiff::{SignedDuration, Timestamp};

use crate::{
    cloud::{Description, GroupId, Identity, Instance, InstanceState, LaunchFault},
    cluster::Cluster,
    model::{HOSTNAME_LABEL, INSTANCE_TYPE_LABEL, Name, Node, ZONE_LABEL},
    node_group::{Group, MemberState, NodeGroups, ledger::was_never_ready},
};

/// Allows for times that are cut to whole seconds. Clocks may be further apart, by as much as a boot takes.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(2);
/// A Node that has been Ready since this soon after it registered has not been taken over by another machine.
const FIRST_BOOT: SignedDuration = SignedDuration::from_mins(10);

/// An instance that is about to be removed.
pub(super) struct Subject<'a> {
    pub instance: &'a Instance,
    /// The Node that names it.
    pub node: Option<&'a Node>,
    /// What the cloud tells of it, if anything.
    pub identity: Option<&'a Identity>,
    /// A time before which it did not run, if one is known.
    pub launched_after: Option<Timestamp>,
    pub group: &'a Group,
}

impl Subject<'_> {
    /// For an instance that has no ready Node, names a Node that could be running on it after all.
    pub fn doubt<'n>(
        &self,
        nodes: impl Iterator<Item = &'n Node>,
        node_groups: &NodeGroups,
        cluster: &Cluster,
        now: Timestamp,
    ) -> Option<Name> {
        // The cloud says that these do not run.
        match self.instance.state {
            InstanceState::Failed(fault, _) if fault != LaunchFault::Bootstrap => return None,
            InstanceState::Evicted => return None,
            _ => {}
        }
        let may_have_pods = |node: &Node| {
            node.ready
                || self.may_recover(node)
                || cluster.node_pods(&node.name).pods.iter().any(|pod| pod.may_be_at_work(now))
        };
        let mut likely = None;
        for node in nodes.filter(|node| self.node.is_none_or(|own| own.name != node.name)) {
            if self.has_name_of(node) && may_have_pods(node) {
                return Some(describe(node, "has its name or address"));
            }
            if likely.is_none() && !is_joined(node, node_groups, cluster) && may_have_pods(node) && self.could_run(node)
            {
                likely = Some(node);
            }
        }
        likely.map(|node| describe(node, "could be running on it"))
    }

    /// Whether an unready Node may have worked since the instance was launched. It has no taint of ours, so it could
    /// get pods before a termination lands.
    fn may_recover(&self, node: &Node) -> bool {
        !was_never_ready(node) && Some(node.ready_changed + CLOCK_SKEW) >= self.launched_after
    }

    /// Whether a Node has a name or an address of the instance.
    pub fn has_name_of(&self, node: &Node) -> bool {
        let known = self.identity.map_or(&[][..], |identity| &identity.names);
        names_of(node).any(|name| mentions(name, &self.instance.id) || known.contains(name))
    }

    /// Whether nothing shows that this Node runs on another machine.
    fn could_run(&self, node: &Node) -> bool {
        let ready_since = node.ready_changed.max(node.created);
        let named = named_instance(node, &self.group.description);
        // A Node has named this instance, so the only other is one that its kubelet has registered since.
        if let Some(own) = self.node
            && (named.is_some() || ready_since + FIRST_BOOT < own.ready_changed)
        {
            return false;
        }
        if let Some(other) = named {
            // A second witness must agree with the providerID: the Node's own name, or the cloud.
            let has_other_names = self.identity.is_some_and(|identity| !identity.names.is_empty());
            if has_other_names || mentions(&node.name, other) {
                return false;
            }
        }
        let is_older = node.ready && Some(ready_since + CLOCK_SKEW) < self.launched_after;
        !is_older && !self.labels_differ(node)
    }

    fn labels_differ(&self, node: &Node) -> bool {
        let description = &self.group.description;
        // An instance stays in its zone when that is taken from its group.
        let zones = if self.instance.zone.is_some() { self.instance.zone.as_slice() } else { &description.zones };
        if node.labels.value(ZONE_LABEL).is_some_and(|zone| !zones.is_empty() && !zones.contains(zone)) {
            return true;
        }
        // A Node that another machine takes over keeps its labels. Only the zone must still be right, since the name
        // comes from an address in that zone.
        if node.ready_changed > node.created + FIRST_BOOT {
            return false;
        }
        // Whoever sets a providerID of another scheme makes up the machine type too.
        let has_true_type = node.provider_id.is_empty() || named_instance(node, description).is_some();
        let machine_type = self.identity.and_then(|identity| identity.machine_type.as_ref());
        (has_true_type && label_differs(node, INSTANCE_TYPE_LABEL, machine_type))
            || names_another_group(node, &self.group.id, description)
            || has_foreign_label(node, description)
    }
}

fn label_differs(node: &Node, key: &str, ours: Option<&Name>) -> bool {
    ours.zip(node.labels.value(key)).is_some_and(|(ours, theirs)| !ours.eq_ignore_ascii_case(theirs))
}

/// Whether a Node has another group's name in the label that names this group.
pub(super) fn names_another_group(node: &Node, group: &GroupId, description: &Description) -> bool {
    // Only a label that names the group is sure to be on all its nodes. Any other may have been changed since.
    let group_name = |key: &str| description.template.labels.value(key).filter(|name| group.name.contains(&***name));
    description.conventions.identity_labels.iter().any(|key| label_differs(node, key, group_name(key)))
}

/// Whether a Node is of a kind that no group has, such as one of Fargate.
pub(super) fn is_foreign(node: &Node, description: &Description) -> bool {
    let prefix = &*description.conventions.instance_id_prefix;
    has_foreign_label(node, description) || named_instance(node, description).is_some_and(|id| !id.starts_with(prefix))
}

fn has_foreign_label(node: &Node, description: &Description) -> bool {
    let has_label = |(key, value): &(Name, Name)| {
        node.labels.value(key) == Some(value) && description.template.labels.value(key) != Some(value)
    };
    description.conventions.foreign_labels.iter().any(has_label)
}

/// The instance of the group's cloud that a Node's `providerID` names, if it names one.
pub(super) fn named_instance<'a>(node: &'a Node, description: &Description) -> Option<&'a str> {
    let path = node.provider_id.strip_prefix(&*description.conventions.provider_id_scheme)?;
    path.rsplit('/').next().filter(|id| !id.is_empty())
}

/// Whether a Node is the only one to name an instance that a managed group has and is not losing.
fn is_joined(node: &Node, node_groups: &NodeGroups, cluster: &Cluster) -> bool {
    let Some((_, member)) = node_groups.member(&node.name) else { return false };
    member.state != MemberState::Leaving
        && !member.is_in_doubt()
        && cluster.node(&node.name).is_some_and(|watched| watched.uid == node.uid)
}

pub(super) fn names_of(node: &Node) -> impl Iterator<Item = &Name> {
    [&node.name].into_iter().chain(node.labels.value(HOSTNAME_LABEL)).chain(&node.addresses)
}

/// Whether a host name holds an instance's id as a word of its own. A bare number could be anything.
fn mentions(name: &str, id: &str) -> bool {
    let is_edge = |next: Option<char>| next.is_none_or(|next| !next.is_ascii_alphanumeric());
    let stands_alone = |(at, _): (usize, &str)| {
        is_edge(name[..at].chars().next_back()) && is_edge(name[at + id.len()..].chars().next())
    };
    id.contains(|letter: char| letter.is_ascii_alphabetic()) && name.match_indices(id).any(stands_alone)
}

fn describe(node: &Node, relation: &str) -> Name {
    let flaw = if node.provider_id.is_empty() { "has no providerID" } else { "has another providerID" };
    format!("the node {} {relation}, and {flaw}", node.name).into()
}
