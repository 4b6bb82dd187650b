//! Finds the nodes of a search by their labels.

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use crate::{
    cluster::pod_index::required_labels,
    model::{Constraints, Name, Selector, Taint},
    scheduler::{NodeIx, filters::check_node_properties, simulation::Simulation},
};

#[derive(Debug)]
struct IndexedNode {
    node: NodeIx,
    /// Its taints when the search began. Answers are cached, so they must not rest on a taint that may be undone.
    taints: Vec<Taint>,
}

/// The nodes that have each label. A key is indexed when it is first asked for.
#[derive(Debug)]
pub(super) struct LabelIndex {
    nodes: Vec<IndexedNode>,
    by_key: FxHashMap<Name, FxHashMap<Name, FixedBitSet>>,
}

impl LabelIndex {
    pub fn new(nodes: &[NodeIx], simulation: &Simulation) -> Self {
        let indexed = |&node: &NodeIx| IndexedNode { node, taints: simulation.nodes[node].view().taints.to_vec() };
        Self { nodes: nodes.iter().map(indexed).collect(), by_key: FxHashMap::default() }
    }

    /// Adds to a set the nodes whose label has one of these values.
    pub fn add_nodes_with<'v>(
        &mut self,
        set: &mut FixedBitSet,
        key: &Name,
        values: impl IntoIterator<Item = &'v Name>,
        simulation: &Simulation,
    ) {
        let by_value = self.by_key.entry(key.clone()).or_insert_with(|| index_by_value(&self.nodes, key, simulation));
        for value in values {
            if let Some(nodes) = by_value.get(value) {
                set.union_with(nodes);
            }
        }
    }

    /// The nodes whose labels, features and taints admit a pod.
    pub fn nodes_admitting(&mut self, constraints: &Constraints, simulation: &Simulation) -> FixedBitSet {
        let candidates = self.candidates(constraints, simulation);
        let mut admitting = FixedBitSet::with_capacity(candidates.len());
        for position in candidates.ones() {
            let IndexedNode { node, taints } = &self.nodes[position];
            let view = simulation.nodes[*node].view().with_taints(taints);
            admitting.set(position, check_node_properties::<()>(constraints, view).is_ok());
        }
        admitting
    }

    /// The nodes that may admit a pod, as far as the index can tell.
    fn candidates(&mut self, constraints: &Constraints, simulation: &Simulation) -> FixedBitSet {
        if let Some(nodes) = self.with_required_labels(&constraints.node_selector, simulation) {
            return nodes;
        }
        let Some(terms) = &constraints.node_affinity else { return self.all() };
        let mut candidates = FixedBitSet::new();
        for term in terms {
            let Some(nodes) = self.with_required_labels(&term.labels, simulation) else { return self.all() };
            candidates.union_with(&nodes);
        }
        candidates
    }

    /// The nodes that have all the labels that a selector names by value, if it names any.
    fn with_required_labels(&mut self, selector: &Selector, simulation: &Simulation) -> Option<FixedBitSet> {
        let mut with_all: Option<FixedBitSet> = None;
        for (key, values) in required_labels(selector) {
            let mut with_this = FixedBitSet::new();
            self.add_nodes_with(&mut with_this, key, values, simulation);
            match &mut with_all {
                Some(with_all) => with_all.intersect_with(&with_this),
                None => with_all = Some(with_this),
            }
        }
        with_all
    }

    fn all(&self) -> FixedBitSet {
        let mut all = FixedBitSet::with_capacity(self.nodes.len());
        all.insert_range(..);
        all
    }
}

fn index_by_value(nodes: &[IndexedNode], key: &Name, simulation: &Simulation) -> FxHashMap<Name, FixedBitSet> {
    let mut by_value = FxHashMap::<Name, FixedBitSet>::default();
    // Last first, so that each set is allocated once, at its full length.
    for (position, indexed) in nodes.iter().enumerate().rev() {
        if let Some(value) = simulation.nodes[indexed.node].view().label(key) {
            by_value.entry(value.clone()).or_default().grow_and_insert(position);
        }
    }
    by_value
}
