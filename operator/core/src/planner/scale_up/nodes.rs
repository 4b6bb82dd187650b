//! Nodes in the simulation: whose each is, whether pods can count on it, and which pods it suits.

use std::hash::{Hash, Hasher};

use crate::{
    model::{
        Class, Constraints, DRAINING_TAINT, Effect, Interned, Labels, Name, NodeTemplate, NodeTerm, Selector, Taint,
        Toleration,
    },
    node_group::{Group, MemberState, NodeGroups},
    scheduler::{NodeIx, Simulation},
};

/// Holds an imagined node's place in the fleet. No real label can have a space in its key, so no selector sees it.
const GROUP_LABEL: &str = "nodetide group";

/// The next node of the group at this place in the fleet, with `labels` on top and marked for [`group_of`].
pub(super) fn marked_template(node_groups: &NodeGroups, group: usize, labels: &Labels) -> Option<NodeTemplate> {
    let template = &node_groups.groups.get(group)?.template.as_ref()?.node;
    let mark = (GROUP_LABEL.into(), group.to_string().into());
    let more = labels.iter().map(|(key, value)| (key.clone(), value.clone())).chain([mark]);
    Some(NodeTemplate { labels: template.labels.with(more), ..template.clone() })
}

/// The group of a node, real or imagined, if we manage it.
pub(crate) fn group_of<'a>(node_groups: &'a NodeGroups, simulation: &Simulation, node: NodeIx) -> Option<&'a Group> {
    let node = simulation.node(node);
    match node_groups.member(&node.name) {
        Some((group, _)) => Some(group),
        None => node_groups.groups.get(node.labels.value(GROUP_LABEL)?.parse::<usize>().ok()?),
    }
}

/// Whether a plan may put pods on a node. Taints do not settle that, since a pod may tolerate them all.
pub(crate) fn is_destination(node_groups: &NodeGroups, simulation: &Simulation, node: NodeIx) -> bool {
    let node = simulation.node(node);
    let doomed = |state| matches!(state, MemberState::Stuck | MemberState::Leaving);
    node.ready
        && !node.unschedulable
        && node.taint(DRAINING_TAINT).is_none()
        && !node_groups.member(&node.name).is_some_and(|(_, member)| doomed(member.state))
}

/// What some pods ask of a node's labels, taints and features. Classes that differ in all else share one.
#[derive(Debug, Clone)]
pub(super) struct Selection(Interned<Constraints>);

impl Selection {
    pub(super) fn of(class: &Class) -> Self {
        Self(class.constraints.clone())
    }

    pub(super) fn rules(&self) -> &Constraints {
        &self.0
    }

    /// Whether such a node suits the pods. This only narrows a search: the simulation has the last word.
    pub(super) fn accepts(&self, name: &Name, labels: &Labels, taints: &[Taint]) -> bool {
        let Constraints { node_selector, node_affinity, tolerations, .. } = &*self.0;
        let tolerated = |taint: &Taint| {
            taint.effect == Effect::PreferNoSchedule || tolerations.iter().any(|toleration| toleration.tolerates(taint))
        };
        node_selector.matches(labels)
            && node_affinity.as_ref().is_none_or(|terms| terms.iter().any(|term| term.matches(name, labels)))
            && taints.iter().all(tolerated)
    }

    /// The same for a group's next node, whose features count too.
    pub(super) fn accepts_new(&self, name: &Name, node: &NodeTemplate) -> bool {
        self.accepts(name, &node.labels, &node.taints) && node.features.lacks(&self.0.features).is_none()
    }

    fn key(&self) -> (&Selector, &Option<Vec<NodeTerm>>, &[Toleration], &[Name]) {
        (&self.0.node_selector, &self.0.node_affinity, &self.0.tolerations, &self.0.features)
    }
}

impl PartialEq for Selection {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0 || self.key() == other.key()
    }
}

impl Eq for Selection {}

impl Hash for Selection {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}
