//! One view of a real node and of a template's node, for the filters that read labels and taints.

use std::sync::LazyLock;

use crate::model::{
    Effect, Features, HOSTNAME_LABEL, Labels, Name, Node, NodeTemplate, NodeTerm, Requirement, Selector, Taint,
    Toleration,
};

/// No node name or label value can start like this, so a new node is never taken for a real one.
const NEW_NODE_PREFIX: &str = "(new node ";

/// The name of a node that exists only in the simulation.
pub(super) fn new_node_name(number: usize) -> Name {
    format!("{NEW_NODE_PREFIX}{number})").into()
}

/// The properties of a node that no pod can change.
#[derive(Debug, Clone, Copy)]
pub(super) struct NodeView<'n> {
    pub name: &'n Name,
    pub taints: &'n [Taint],
    pub features: &'n Features,
    pub unschedulable: bool,
    labels: &'n Labels,
    /// Whether the name stands in for the hostname label, so that new nodes can share their template's labels.
    name_is_hostname: bool,
}

impl<'n> NodeView<'n> {
    pub fn of_node(node: &'n Node) -> Self {
        let Node { name, labels, taints, features, .. } = node;
        Self { name, labels, taints, features, unschedulable: node.unschedulable, name_is_hostname: false }
    }

    /// A template's node that has not been added to a simulation.
    pub fn of_template(template: &'n NodeTemplate) -> Self {
        static NAME: LazyLock<Name> = LazyLock::new(|| new_node_name(0));
        Self::of_new_node(&NAME, template)
    }

    pub fn of_new_node(name: &'n Name, template: &'n NodeTemplate) -> Self {
        let NodeTemplate { labels, taints, features, .. } = template;
        Self { name, labels, taints, features, unschedulable: false, name_is_hostname: true }
    }

    /// The same node with other taints.
    pub fn with_taints(self, taints: &'n [Taint]) -> Self {
        Self { taints, ..self }
    }

    /// Whether the node exists only in the simulation.
    pub fn is_new(&self) -> bool {
        self.name.starts_with(NEW_NODE_PREFIX)
    }

    #[inline]
    pub fn label(&self, key: &Name) -> Option<&'n Name> {
        if self.name_is_hostname && *key == HOSTNAME_LABEL { Some(self.name) } else { self.labels.get(key) }
    }

    /// The first requirement that the node's labels fail.
    pub fn unmet_requirement<'s>(&self, selector: &'s Selector) -> Option<&'s Requirement> {
        selector.0.iter().find(|requirement| !requirement.test.passes(self.label(&requirement.key)))
    }

    pub fn matches(&self, selector: &Selector) -> bool {
        self.unmet_requirement(selector).is_none()
    }

    /// Whether the node matches one of the terms of a node affinity. Without an affinity, every node does.
    pub fn matches_affinity(&self, terms: Option<&[NodeTerm]>) -> bool {
        let Some(terms) = terms else { return true };
        terms.iter().any(|term| self.matches(&term.labels) && term.name.iter().all(|test| test.passes(Some(self.name))))
    }

    /// The first taint that keeps off a pod with these tolerations.
    pub fn untolerated_taint(&self, tolerations: &[Toleration]) -> Option<&'n Taint> {
        let is_tolerated = |taint| tolerations.iter().any(|toleration| toleration.tolerates(taint));
        self.taints.iter().find(|taint| taint.effect != Effect::PreferNoSchedule && !is_tolerated(taint))
    }
}
