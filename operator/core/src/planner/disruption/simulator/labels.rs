//! Finds slots by the labels of their nodes.

use rustc_hash::FxHashMap;

use super::slots::SlotSet;
use crate::{
    cluster::pod_index::required_labels,
    model::{Constraints, Name, Node, Selector},
    scheduler::admits,
};

/// The slots that have each label. A key is indexed when it is first asked for.
pub(super) struct LabelIndex<'a> {
    nodes: Vec<&'a Node>,
    keys: FxHashMap<Name, FxHashMap<&'a Name, SlotSet>>,
}

impl<'a> LabelIndex<'a> {
    /// Takes the node of each slot.
    pub fn new(nodes: Vec<&'a Node>) -> Self {
        Self { nodes, keys: FxHashMap::default() }
    }

    /// The slots whose label has one of these values.
    pub fn having<'v>(&mut self, key: &Name, values: impl IntoIterator<Item = &'v Name>) -> SlotSet {
        let by_value = self.keys.entry(key.clone()).or_insert_with(|| {
            let mut by_value = FxHashMap::<_, SlotSet>::default();
            for (at, node) in self.nodes.iter().enumerate() {
                node.labels.get(key).into_iter().for_each(|value| by_value.entry(value).or_default().insert(at));
            }
            by_value
        });
        let mut slots = SlotSet::default();
        values.into_iter().filter_map(|value| by_value.get(value)).for_each(|more| slots.insert_all(more));
        slots
    }

    /// The slots whose label has none of these values.
    pub fn lacking<'v>(&mut self, key: &Name, values: impl IntoIterator<Item = &'v Name>) -> SlotSet {
        self.having(key, values).complement(self.nodes.len())
    }

    /// The slots that selectors and taints let a pod onto.
    pub fn admitting(&mut self, rules: &Constraints) -> SlotSet {
        let likely = self.anchored(&rules.node_selector).or_else(|| {
            rules.node_affinity.as_ref()?.iter().try_fold(SlotSet::default(), |mut slots, term| {
                slots.insert_all(&self.anchored(&term.labels)?);
                Some(slots)
            })
        });
        let likely = likely.unwrap_or_else(|| (0..self.nodes.len()).collect());
        likely.iter().filter(|at| admits(self.nodes[*at], rules)).collect()
    }

    /// The slots that have all the labels that a selector names by value, if it names any.
    fn anchored(&mut self, selector: &Selector) -> Option<SlotSet> {
        required_labels(selector).map(|(key, values)| self.having(key, values)).reduce(SlotSet::intersection)
    }
}
