//! Finds the first node of an ordered list that takes a pod, without asking every node that comes before it.
//!
//! Three things narrow the search, and [`Simulation::fits`] has the last word on each node that is left:
//!
//! 1. An index of labels gives the nodes that a pod's selectors and tolerations admit.
//! 2. A node that was too full for a pod is struck off for all pods of about that size.
//! 3. A node that a [`SharedRule`] ruled out is struck off for all pods under that rule.
//!
//! The last two hold because open nodes only ever gain pods. A caller that takes pods off a node closes it first, and
//! reports every change that it may yet undo, so that nothing is struck off on the strength of it.
//!
//! Sets of nodes are bit sets over their positions in the list.

mod labels;
mod shared_rules;

use fixedbitset::{Block, FixedBitSet};
use rustc_hash::FxHashMap;

use self::{
    labels::LabelIndex,
    shared_rules::{RuledOut, SharedRule},
};
use super::{NodeIx, selection::Selection, simulation::Simulation};
use crate::model::{Class, Resources};

/// If affinity allows more domains than this, trying nodes in turn finds one sooner than listing all their nodes.
const MAX_AFFINITY_DOMAINS: usize = 64;

/// The resources that nearly every pod requests. Sizes are ordered by CPU first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Size {
    cpu: i64,
    memory: i64,
    pods: i64,
}

impl Size {
    /// An overcommitted node counts as merely full, since it still takes a pod that asks for none of that resource.
    pub fn of(resources: &Resources) -> Self {
        Self { cpu: resources.cpu.max(0), memory: resources.memory.max(0), pods: resources.pods.max(0) }
    }

    fn fits_in(self, free: Self) -> bool {
        self.cpu <= free.cpu && self.memory <= free.memory && self.pods <= free.pods
    }

    /// Keeps three significant bits, so that the shortlists stay few even if no two pods request the same.
    fn rounded_down(self) -> Self {
        let round = |amount: i64| {
            let dropped_bits = (i64::BITS - amount.leading_zeros()).saturating_sub(3);
            amount >> dropped_bits << dropped_bits
        };
        Self { cpu: round(self.cpu), memory: round(self.memory), pods: round(self.pods) }
    }
}

/// A node of the list. It has a copy of the simulation's figures, so that a scan stays in the processor's cache.
#[derive(Debug)]
struct Entry {
    node: NodeIx,
    free: Size,
    is_open: bool,
    /// Whether it has changed since the last commit. The change may yet be undone, so it must not strike the node off.
    is_uncommitted: bool,
}

impl Entry {
    fn has_room_for(&self, size: Size) -> bool {
        self.is_open && size.fits_in(self.free)
    }
}

/// The nodes that may still take pods of one selection and of at least one size.
#[derive(Debug)]
struct Shortlist {
    selection: SelectionIx,
    min_size: Size,
    nodes: FixedBitSet,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
struct SelectionIx(usize);

#[derive(Debug, Clone, Copy)]
struct ShortlistIx(usize);

/// An ordered list of nodes, with what is known of the pods that each cannot take.
#[derive(Debug)]
pub(crate) struct NodeSearch {
    entries: Vec<Entry>,
    /// The position in `entries` of each node, by [`NodeIx`].
    positions: Vec<Option<u32>>,
    /// The positions of the entries that have changed since the last commit.
    uncommitted: Vec<usize>,
    labels: LabelIndex,
    /// The nodes that admit each selection.
    admitting: Vec<FixedBitSet>,
    selections: FxHashMap<Selection, SelectionIx>,
    shortlists: Vec<Shortlist>,
    shortlist_by_size: FxHashMap<(SelectionIx, Size), ShortlistIx>,
    shortlist_by_class: FxHashMap<Class, ShortlistIx>,
    ruled_out_by: FxHashMap<SharedRule, FixedBitSet>,
}

impl NodeSearch {
    /// A search that tries these nodes in this order.
    pub fn new(nodes: &[NodeIx], simulation: &Simulation) -> Self {
        let mut entries = Vec::with_capacity(nodes.len());
        let mut positions = vec![None; nodes.iter().max().map_or(0, |last| last.index() + 1)];
        for (&node, position) in nodes.iter().zip(0..) {
            entries.push(Entry { node, free: Size::of(simulation.free(node)), is_open: true, is_uncommitted: false });
            positions[node.index()] = Some(position);
        }
        Self {
            entries,
            positions,
            uncommitted: Vec::new(),
            labels: LabelIndex::new(nodes, simulation),
            admitting: Vec::new(),
            selections: FxHashMap::default(),
            shortlists: Vec::new(),
            shortlist_by_size: FxHashMap::default(),
            shortlist_by_class: FxHashMap::default(),
            ruled_out_by: FxHashMap::default(),
        }
    }

    /// The first open node that is allowed and takes the pod.
    pub fn first_fit(
        &mut self,
        pod: &Class,
        simulation: &mut Simulation,
        is_allowed: impl Fn(NodeIx) -> bool,
    ) -> Option<NodeIx> {
        self.fit_from(0, pod, simulation, is_allowed)
    }

    /// The next open node that takes the pod, after the one that the last call found.
    pub fn next_fit(&mut self, pod: &Class, simulation: &mut Simulation, after: Option<NodeIx>) -> Option<NodeIx> {
        self.fit_from(self.position_after(after), pod, simulation, |_| true)
    }

    /// The next open node whose labels and taints admit the pod, and that has the CPU and memory for it. Other filters
    /// may still refuse the pod there.
    pub fn next_with_room(&mut self, pod: &Class, simulation: &Simulation, after: Option<NodeIx>) -> Option<NodeIx> {
        let shortlist = self.shortlist_for(pod, simulation);
        let start = self.position_after(after);
        let position = self.first_with_room(shortlist, Size::of(&pod.requests), start, &FixedBitSet::new())?;
        Some(self.entries[position].node)
    }

    /// The open node that comes closest to taking a pod: one with room for it, else one that admits it, else any.
    pub fn closest_match(&mut self, pod: &Class, simulation: &Simulation) -> Option<NodeIx> {
        if let Some(node) = self.next_with_room(pod, simulation, None) {
            return Some(node);
        }
        let shortlist = self.shortlist_for(pod, simulation);
        let selection = self.shortlists[shortlist.0].selection;
        let admitting = self.admitting[selection.0].ones().map(|position| &self.entries[position]);
        admitting.chain(&self.entries).find(|entry| entry.is_open).map(|entry| entry.node)
    }

    /// Whether a node is in the search, and has not been closed.
    pub fn is_open(&self, node: NodeIx) -> bool {
        self.position(node).is_some_and(|position| self.entries[position].is_open)
    }

    /// Takes a node out of the search, if it is in it.
    pub fn close(&mut self, node: NodeIx) {
        if let Some(entry) = self.change(node) {
            entry.is_open = false;
        }
    }

    /// Reads a node's free resources again, after pods have been placed on it.
    pub fn refresh(&mut self, node: NodeIx, simulation: &Simulation) {
        if let Some(entry) = self.change(node) {
            entry.free = Size::of(simulation.free(node));
        }
    }

    /// Notes that the changes so far will not be undone.
    pub fn commit(&mut self) {
        for position in self.uncommitted.drain(..) {
            self.entries[position].is_uncommitted = false;
        }
    }

    /// Notes that the simulation has undone every change since the last commit. Nodes closed since then open again.
    pub fn revert(&mut self, simulation: &Simulation) {
        for position in self.uncommitted.drain(..) {
            let entry = &mut self.entries[position];
            entry.free = Size::of(simulation.free(entry.node));
            entry.is_open = true;
            entry.is_uncommitted = false;
        }
    }

    /// A node's entry, marked as uncommitted. A node that is closed stays as it is.
    fn change(&mut self, node: NodeIx) -> Option<&mut Entry> {
        let position = self.position(node).filter(|position| self.entries[*position].is_open)?;
        let entry = &mut self.entries[position];
        if !entry.is_uncommitted {
            entry.is_uncommitted = true;
            self.uncommitted.push(position);
        }
        Some(entry)
    }

    fn position(&self, node: NodeIx) -> Option<usize> {
        let position = (*self.positions.get(node.index())?)?;
        Some(position as usize)
    }

    fn position_after(&self, node: Option<NodeIx>) -> usize {
        node.and_then(|node| self.position(node)).map_or(0, |position| position + 1)
    }

    fn fit_from(
        &mut self,
        mut start: usize,
        pod: &Class,
        simulation: &mut Simulation,
        is_allowed: impl Fn(NodeIx) -> bool,
    ) -> Option<NodeIx> {
        let shortlist = self.shortlist_for(pod, simulation);
        let size = Size::of(&pod.requests);
        let rules = SharedRule::all_of(pod, simulation);
        let mut ruled_out = self.ruled_out_by_affinity(pod, simulation);
        for rule in &rules {
            if let Some(nodes) = self.ruled_out_by.get(rule) {
                ruled_out.union_with(nodes);
            }
        }
        loop {
            let position = self.first_with_room(shortlist, size, start, &ruled_out)?;
            let node = self.entries[position].node;
            if is_allowed(node) && simulation.fits(pod, node) {
                return Some(node);
            }
            for rule in &rules {
                self.learn_from_refusal(rule, position, simulation, &mut ruled_out);
            }
            start = position + 1;
        }
    }

    /// The nodes outside the domains that the pod's affinity allows just now, if those domains are few.
    fn ruled_out_by_affinity(&mut self, pod: &Class, simulation: &mut Simulation) -> FixedBitSet {
        let Some(counter) = simulation.filters.required_affinity(pod, &simulation.nodes) else {
            return FixedBitSet::new();
        };
        let counters = &simulation.filters.counters;
        let domains = counters.occupied_domains(counter);
        if domains.len() > MAX_AFFINITY_DOMAINS {
            return FixedBitSet::new();
        }
        let mut nodes = FixedBitSet::with_capacity(self.entries.len());
        self.labels.add_nodes_with(&mut nodes, counters.topology_key(counter), domains, simulation);
        nodes.toggle_range(..);
        nodes
    }

    /// The first position from `start` on that has room. Full nodes on the way are struck off the shortlist.
    fn first_with_room(
        &mut self,
        shortlist: ShortlistIx,
        size: Size,
        mut start: usize,
        ruled_out: &FixedBitSet,
    ) -> Option<usize> {
        let shortlist = &mut self.shortlists[shortlist.0];
        loop {
            let position = first_in_difference(&shortlist.nodes, ruled_out, start)?;
            let entry = &self.entries[position];
            if entry.has_room_for(size) {
                return Some(position);
            }
            if !entry.is_uncommitted && !entry.has_room_for(shortlist.min_size) {
                shortlist.nodes.remove(position);
            }
            start = position + 1;
        }
    }

    /// If this rule is what kept a pod off the node at a position, notes all that the rule rules out.
    fn learn_from_refusal(
        &mut self,
        rule: &SharedRule,
        position: usize,
        simulation: &Simulation,
        ruled_out: &mut FixedBitSet,
    ) {
        let entry = &self.entries[position];
        match rule.rules_out(entry.node, simulation) {
            Some(RuledOut::Domain { key, value }) => self.labels.add_nodes_with(ruled_out, key, [value], simulation),
            Some(RuledOut::Node) if !entry.is_uncommitted => {
                self.ruled_out_by.entry(rule.clone()).or_default().grow_and_insert(position);
            }
            Some(RuledOut::Node) | None => {}
        }
    }

    fn shortlist_for(&mut self, pod: &Class, simulation: &Simulation) -> ShortlistIx {
        if let Some(known) = self.shortlist_by_class.get(pod) {
            return *known;
        }
        let selection = *self.selections.entry(Selection::of(pod)).or_insert_with(|| {
            self.admitting.push(self.labels.nodes_admitting(&pod.constraints, simulation));
            SelectionIx(self.admitting.len() - 1)
        });
        let min_size = Size::of(&pod.requests).rounded_down();
        let shortlist = *self.shortlist_by_size.entry((selection, min_size)).or_insert_with(|| {
            self.shortlists.push(Shortlist { selection, min_size, nodes: self.admitting[selection.0].clone() });
            ShortlistIx(self.shortlists.len() - 1)
        });
        self.shortlist_by_class.insert(pod.clone(), shortlist);
        shortlist
    }
}

/// The first member of `set` from `start` on that is not in `except`.
///
/// [`FixedBitSet::difference`] cannot start in the middle, and it tests one member at a time rather than a block.
fn first_in_difference(set: &FixedBitSet, except: &FixedBitSet, start: usize) -> Option<usize> {
    const BITS: usize = Block::BITS as usize;
    let (blocks, excepted_blocks) = (set.as_slice(), except.as_slice());
    let mut mask = Block::MAX << (start % BITS);
    for (index, block) in blocks.iter().enumerate().skip(start / BITS) {
        let found = block & !excepted_blocks.get(index).unwrap_or(&0) & mask;
        if found != 0 {
            return Some(index * BITS + found.trailing_zeros() as usize);
        }
        mask = Block::MAX;
    }
    None
}
