//! What a zone in trouble means for the groups: its nodes are held, and a group that has no other zone is blocked.

use std::sync::Arc;

use super::{
    group::{Blocked, Group},
    groups::NodeGroups,
    member::Hold,
};
use crate::{
    cloud::Instance,
    cluster::Cluster,
    model::{Node, REGION_LABEL, TroubledZone, ZONE_LABEL},
};

impl NodeGroups {
    /// Records which zones are in trouble, and marks the groups and members that are in them.
    pub fn set_troubled_zones(&mut self, zones: Vec<Arc<TroubledZone>>, cluster: &Cluster) {
        if !zones.is_empty() {
            for group in &mut self.groups {
                hold_members(group, &zones, cluster);
                avoid_zones(group, &zones);
            }
        }
        self.troubled_zones = zones;
    }

    /// What is wrong with the zone of a node, managed or not, if anything is.
    pub fn trouble_at(&self, node: &Node) -> Option<&Arc<TroubledZone>> {
        trouble_at(node, &self.troubled_zones)
    }

    /// Whether an instance of this group may be in a zone that is in trouble. Not every cloud tells where one is that
    /// has no Node, and it may then be in any of the group's zones.
    pub(crate) fn may_be_in_troubled_zone(&self, group: &Group, instance: &Instance, node: Option<&Node>) -> bool {
        match (node, &instance.zone) {
            (Some(node), _) if node.labels.value(ZONE_LABEL).is_some() => self.trouble_at(node).is_some(),
            // An instance stays in a zone that is taken from its group, so the group's own zones will not do here.
            (_, Some(zone)) => {
                let region = group.description.template.labels.value(REGION_LABEL);
                self.troubled_zones.iter().any(|troubled| troubled.zone.is(zone, region))
            }
            (_, None) => !group.troubled_zones.is_empty(),
        }
    }
}

fn trouble_at<'z>(node: &Node, zones: &'z [Arc<TroubledZone>]) -> Option<&'z Arc<TroubledZone>> {
    zones.iter().find(|troubled| {
        node.labels.value(ZONE_LABEL).is_some_and(|zone| troubled.zone.is(zone, node.labels.value(REGION_LABEL)))
    })
}

/// A hold that a member has already stays, because it will outlast the trouble.
fn hold_members(group: &mut Group, zones: &[Arc<TroubledZone>], cluster: &Cluster) {
    for member in group.members.iter_mut().filter(|member| member.hold.is_none()) {
        if let Some(node) = member.node.as_ref().and_then(|name| cluster.node(name)) {
            member.hold = trouble_at(node, zones).cloned().map(Hold::ZoneInTrouble);
        }
    }
}

fn avoid_zones(group: &mut Group, zones: &[Arc<TroubledZone>]) {
    let region = group.description.template.labels.value(REGION_LABEL);
    for troubled in zones {
        if group.description.zones.iter().any(|zone| troubled.zone.is(zone, region)) {
            group.troubled_zones.push(Arc::clone(troubled));
        }
    }
    if !group.has_no_sound_zone() {
        return;
    }
    // No pod should wait for a machine that is starting there. The limits still count it.
    group.uncertain = group.uncertain.saturating_add(std::mem::take(&mut group.upcoming));
    if !matches!(group.blocked, Some(Blocked::Unreadable(_))) {
        group.blocked = Some(Blocked::ZoneInTrouble(Arc::clone(&group.troubled_zones[0])));
    }
}
