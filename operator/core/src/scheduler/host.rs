//! The rules that look only at a pod and a node's labels and taints, and what they say about a template.

use std::{
    cmp::Reverse,
    hash::{Hash, Hasher},
    sync::LazyLock,
};

use super::failure::{FilterFailure, Refusal, require};
use crate::{
    cluster::Cluster,
    model::{
        Class, Constraints, Effect, Features, HOSTNAME_LABEL, HostPort, Interned, Labels, Name, Node, NodeTemplate,
        NodeTerm, Requirement, Resources, Selector, Taint, Toleration,
    },
};

const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";

/// What no pod can change about a node, real or imagined.
#[derive(Debug, Clone, Copy)]
pub(super) struct Host<'n> {
    pub name: &'n Name,
    labels: &'n Labels,
    taints: &'n [Taint],
    features: &'n Features,
    cordoned: bool,
    /// The name stands in for the hostname label, so that imagined nodes can share their template's labels.
    imagined: bool,
}

impl<'n> Host<'n> {
    pub fn real(node: &'n Node) -> Self {
        let Node { name, labels, taints, features, .. } = node;
        Self { name, labels, taints, features, cordoned: node.unschedulable, imagined: false }
    }

    pub fn imagined(name: &'n Name, template: &'n NodeTemplate) -> Self {
        let NodeTemplate { labels, taints, features, .. } = template;
        Self { name, labels, taints, features, cordoned: false, imagined: true }
    }

    #[inline]
    pub fn label(&self, key: &Name) -> Option<&'n Name> {
        if self.imagined && *key == HOSTNAME_LABEL { Some(self.name) } else { self.labels.get(key) }
    }

    /// The first requirement that the node fails.
    pub fn unmet<'s>(&self, selector: &'s Selector) -> Option<&'s Requirement> {
        selector.0.iter().find(|requirement| !requirement.test.passes(self.label(&requirement.key)))
    }

    pub fn meets(&self, selector: &Selector) -> bool {
        self.unmet(selector).is_none()
    }

    /// Whether the node meets one of the terms, if there are any to meet.
    pub fn meets_affinity(&self, terms: Option<&[NodeTerm]>) -> bool {
        let named = |term: &NodeTerm| term.name.iter().all(|test| test.passes(Some(self.name)));
        terms.is_none_or(|terms| terms.iter().any(|term| self.meets(&term.labels) && named(term)))
    }

    /// The first taint that keeps off a pod with these tolerations.
    pub fn untolerated(&self, tolerations: &[Toleration]) -> Option<&'n Taint> {
        let tolerated = |taint| tolerations.iter().any(|toleration| toleration.tolerates(taint));
        self.taints.iter().find(|taint| taint.effect != Effect::PreferNoSchedule && !tolerated(taint))
    }

    /// Node selector, node affinity, declared features, taints and cordon.
    pub fn admits<R: Refusal>(&self, rules: &Constraints) -> Result<(), R> {
        if let Some(wanted) = self.unmet(&rules.node_selector) {
            return Err(R::because(|| self.label_misfit(wanted)));
        }
        require(self.meets_affinity(rules.node_affinity.as_deref()), || {
            let wanted = rules.node_affinity.iter().flatten().find_map(|term| self.unmet(&term.labels));
            wanted.map_or(FilterFailure::NodeAffinity, |wanted| self.label_misfit(wanted))
        })?;
        if let Some(feature) = self.features.lacks(&rules.features) {
            return Err(R::because(|| FilterFailure::Feature(feature.clone())));
        }
        require(!self.cordoned || rules.tolerations.iter().any(tolerates_cordon), || FilterFailure::Cordoned)?;
        self.untolerated(&rules.tolerations)
            .map_or(Ok(()), |taint| Err(R::because(|| FilterFailure::Taint(taint.clone()))))
    }

    fn label_misfit(&self, wanted: &Requirement) -> FilterFailure {
        if wanted.key == HOSTNAME_LABEL && self.name.starts_with(IMAGINED_PREFIX) {
            return FilterFailure::NodeAffinity;
        }
        FilterFailure::NodeLabel { wanted: wanted.clone(), found: self.label(&wanted.key).cloned() }
    }
}

/// Whether selectors, taints and a cordon let a pod onto a node.
pub(crate) fn admits(node: &Node, rules: &Constraints) -> bool {
    Host::real(node).admits::<()>(rules).is_ok()
}

/// The same for a new node of a template.
pub(crate) fn admits_new(template: &NodeTemplate, rules: &Constraints) -> bool {
    static NAME: LazyLock<Name> = LazyLock::new(|| imagined_name(0));
    Host::imagined(&NAME, template).admits::<()>(rules).is_ok()
}

/// What some pods ask of a node's labels, taints and features. Pods that differ in all else have equal selections, so
/// it is a key under which to cache the answers of [`admits`] and [`admits_new`].
#[derive(Debug, Clone)]
pub(crate) struct Selection(Interned<Constraints>);

impl Selection {
    pub fn of(class: &Class) -> Self {
        Self(class.constraints.clone())
    }

    pub fn rules(&self) -> &Constraints {
        &self.0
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

fn tolerates_cordon(toleration: &Toleration) -> bool {
    toleration.key.as_ref().is_none_or(|key| *key == CORDON_TAINT)
        && toleration.value.as_ref().is_none_or(|value| value.is_empty())
        && toleration.effect.is_none_or(|effect| effect == Effect::NoSchedule)
}

/// No node name or label value can start like this, so an imagined node is never taken for a real one.
const IMAGINED_PREFIX: &str = "(new node ";

pub(super) fn imagined_name(number: usize) -> Name {
    format!("{IMAGINED_PREFIX}{number})").into()
}

pub(super) fn has_room<R: Refusal>(requests: &Resources, free: &Resources) -> Result<(), R> {
    require(requests.fits_in(free), || {
        let short = requests.iter().find(|(resource, requested)| *requested > free.get(resource));
        let (resource, requested) = short.unwrap_or_default();
        FilterFailure::Insufficient { resource: resource.into(), requested, free: free.get(resource).max(0) }
    })
}

/// The first of the wanted ports that one of these pods has.
pub(super) fn taken_port<'p, 'c>(
    wanted: &'p [HostPort],
    pods: impl Iterator<Item = &'c Class>,
) -> Option<&'p HostPort> {
    let mut taken = pods.flat_map(|pod| &pod.constraints.host_ports);
    taken.find_map(|taken| wanted.iter().find(|port| port.collides_with(taken)))
}

/// A template with the pods that every node of it starts with.
#[derive(Debug)]
pub(super) struct Shape {
    pub template: NodeTemplate,
    pub daemons: Vec<Class>,
    pub free: Resources,
}

impl Shape {
    pub fn new(cluster: &Cluster, template: &NodeTemplate) -> Self {
        let name = imagined_name(0);
        let host = Host::imagined(&name, template);
        let mut wanted = super::daemons::wanted_on(&host, template, cluster);
        // A DaemonSet pod that finds no room stays pending and takes none. Higher priority gets there by preemption.
        wanted.sort_by_key(|pod| Reverse(pod.priority));
        let mut free = template.allocatable.clone();
        free -= &template.static_pods;
        let mut daemons = Vec::new();
        for pod in wanted {
            if pod.requests.fits_in(&free) && taken_port(&pod.constraints.host_ports, daemons.iter()).is_none() {
                free -= &pod.requests;
                daemons.push(pod);
            }
        }
        Self { template: template.clone(), daemons, free }
    }
}

/// A new node by itself, with no regard to the pods on other nodes.
pub(crate) struct NewNode(Name, Shape);

impl NewNode {
    pub fn new(cluster: &Cluster, template: &NodeTemplate) -> Self {
        Self(imagined_name(0), Shape::new(cluster, template))
    }

    /// Whether it has the room, the labels and the taints for a pod.
    pub fn takes(&self, pod: &Class) -> bool {
        let Self(name, shape) = self;
        pod.requests.fits_in(&shape.free)
            && Host::imagined(name, &shape.template).admits::<()>(&pod.constraints).is_ok()
    }
}

/// What the cluster's DaemonSets would request on a node of this template.
pub fn daemon_requests(cluster: &Cluster, template: &NodeTemplate) -> Resources {
    let mut requests = Resources::default();
    Shape::new(cluster, template).daemons.iter().for_each(|pod| requests += &pod.requests);
    requests
}
