//! Sorts nodes into topology domains, such as zones or hosts.

use rustc_hash::FxHashMap;

use crate::{
    cluster::pod_index::{distinct, required_labels},
    model::{Name, NodeTerm, Selector, Toleration},
    scheduler::{NodeIx, node_info::NodeInfos, node_view::NodeView},
};

/// A topology key, and the nodes that count for it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Topology {
    /// The label whose values are the domains.
    pub key: Name,
    pub node_selector: Selector,
    pub node_affinity: Option<Vec<NodeTerm>>,
    /// If given, nodes with taints that these do not tolerate are left out.
    pub tolerations: Option<Vec<Toleration>>,
}

impl Topology {
    /// Every node that has the label.
    pub fn of_all_nodes(key: &Name) -> Self {
        Self { key: key.clone(), node_selector: Selector::default(), node_affinity: None, tolerations: None }
    }

    fn includes(&self, node: NodeView) -> bool {
        node.matches(&self.node_selector)
            && node.matches_affinity(self.node_affinity.as_deref())
            && self.tolerations.as_ref().is_none_or(|tolerations| node.untolerated_taint(tolerations).is_none())
    }
}

/// The cluster's own nodes by label. A key is indexed when it is first asked for.
#[derive(Debug, Default)]
pub(super) struct NodesByLabel(FxHashMap<Name, FxHashMap<Name, Vec<NodeIx>>>);

impl NodesByLabel {
    /// The nodes that may count for a topology. Each pool has topologies of its own, and to try every node for each of
    /// them would take quadratic time.
    pub fn candidates(&mut self, topology: &Topology, nodes: &NodeInfos) -> Vec<NodeIx> {
        let only_term = topology.node_affinity.as_deref().filter(|terms| terms.len() == 1);
        let mut selectors = only_term.into_iter().flatten().map(|term| &term.labels).chain([&topology.node_selector]);
        let Some((key, values)) = selectors.find_map(|selector| required_labels(selector).next()) else {
            return nodes.present().collect();
        };
        let by_value = self.0.entry(key.clone()).or_insert_with(|| {
            let mut by_value = FxHashMap::<Name, Vec<NodeIx>>::default();
            for node in nodes.real() {
                if let Some(value) = nodes[node].view().label(key) {
                    by_value.entry(value.clone()).or_default().push(node);
                }
            }
            by_value
        });
        let real = distinct(values).filter_map(|value| by_value.get(value)).flatten().copied();
        real.chain(nodes.added()).filter(|node| nodes.is_present(*node)).collect()
    }
}

/// The number of a label value in [`DomainNames`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct DomainIx(u32);

/// Numbers the label values that are domains.
#[derive(Debug, Default)]
pub(super) struct DomainNames {
    by_value: FxHashMap<Name, DomainIx>,
    values: Vec<Name>,
}

impl DomainNames {
    pub fn value(&self, domain: DomainIx) -> &Name {
        &self.values[domain.0 as usize]
    }

    fn intern(&mut self, value: &Name) -> DomainIx {
        if let Some(known) = self.by_value.get(value) {
            return *known;
        }
        let domain = DomainIx(self.values.len() as u32);
        self.values.push(value.clone());
        self.by_value.insert(value.clone(), domain);
        domain
    }
}

/// The nodes of a [`Topology`], sorted into domains. Counters share it, so a new node costs nothing for each counter.
#[derive(Debug)]
pub(super) struct Partition {
    pub topology: Topology,
    domain_by_node: Vec<Option<DomainIx>>,
    /// Only the domains that have nodes.
    node_counts: FxHashMap<DomainIx, u32>,
}

impl Partition {
    pub fn new(topology: Topology) -> Self {
        Self { topology, domain_by_node: Vec::new(), node_counts: FxHashMap::default() }
    }

    /// A node's domain, unless it lacks the label or does not count.
    pub fn domain_of(&self, node: NodeIx) -> Option<DomainIx> {
        *self.domain_by_node.get(node.index())?
    }

    pub fn domain_count(&self) -> usize {
        self.node_counts.len()
    }

    pub fn is_alone_in_domain(&self, node: NodeIx) -> bool {
        self.domain_of(node).is_some_and(|domain| self.node_counts.get(&domain) == Some(&1))
    }

    pub fn add_node(&mut self, node: NodeIx, view: NodeView, names: &mut DomainNames) {
        if !self.topology.includes(view) {
            return;
        }
        let Some(value) = view.label(&self.topology.key) else { return };
        let domain = names.intern(value);
        if self.domain_by_node.len() <= node.index() {
            self.domain_by_node.resize(node.index() + 1, None);
        }
        self.domain_by_node[node.index()] = Some(domain);
        *self.node_counts.entry(domain).or_default() += 1;
    }

    pub fn remove_node(&mut self, node: NodeIx) {
        let Some(domain) = self.domain_by_node.get_mut(node.index()).and_then(Option::take) else { return };
        if let Some(count) = self.node_counts.get_mut(&domain) {
            *count -= 1;
            if *count == 0 {
                self.node_counts.remove(&domain);
            }
        }
    }
}
