//! Node groups, and what a cloud does to them.

use std::sync::Arc;

use jiff::Timestamp;

use crate::{
    cloud::{Description, GroupId, GroupSelector, Scope},
    cluster::Cluster,
    model::Node,
    node_group::{Group, Member, MemberState},
    plan::Increase,
    settings::{Config, Policy},
};

/// The id of a group in a made-up cloud.
pub fn group_id(name: &str) -> GroupId {
    GroupId { scope: Scope::new("cloud", "here"), name: name.into() }
}

/// A policy that has this group's name, and selects it by that.
pub fn policy_for(group: &GroupId, config: &Config) -> Policy {
    let selector = GroupSelector { names: vec![group.name.clone()], ..GroupSelector::default() };
    Policy::new(group.name.clone(), group.scope.clone(), selector, config)
}

/// The group of a policy from [`policy_for`], with no nodes.
pub fn empty_group(policy: Policy, description: Description) -> Group {
    let id = GroupId { scope: policy.scope.clone(), name: policy.name.clone() };
    Group::new(id, Arc::new(policy), Arc::new(description))
}

/// Carries out an increase. The new nodes are upcoming.
pub fn grow(group: &mut Group, increase: &Increase, now: Timestamp) {
    group.upcoming += increase.to - group.target;
    group.target = increase.to;
    group.last_increase = Some(now);
}

/// Adds a node to the cluster, and to a group as a ready member. Its instance has the node's name.
pub fn join(cluster: &mut Cluster, group: &mut Group, node: Node) {
    let name = node.name.clone();
    group.members.push(Member {
        instance: name.clone(),
        node: Some(name),
        state: MemberState::Ready,
        hold: None,
        out_of_date: None,
    });
    cluster.put_node(node);
}

/// The member that [`join`] has made of a node. Panics if there is none.
pub fn member_mut<'a>(groups: impl IntoIterator<Item = &'a mut Group>, node: &str) -> &'a mut Member {
    let mut members = groups.into_iter().flat_map(|group| &mut group.members);
    members.find(|member| member.instance == node).expect("the node is in a group")
}
