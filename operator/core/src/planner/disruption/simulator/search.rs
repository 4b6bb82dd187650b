//! Finds the first slot that takes a pod, without asking every slot that comes before it.
//!
//! An open slot only ever gains pods during a pass. So one that was too full for a pod is struck off for all pods of
//! about that size, and one that a [`Bar`] ruled out is struck off for all pods under that bar.

use rustc_hash::FxHashMap;

use super::{labels::LabelIndex, slots::SlotSet};
use crate::{
    model::{Class, Constraints, Node, NodeTerm, Resources, Selector, Toleration},
    scheduler::{Bar, Barred, NodeIx, Simulation},
};

/// The constraints that no other pod bears on.
type Selection = (Selector, Option<Vec<NodeTerm>>, Vec<Toleration>);
/// Millicores, bytes and pod slots.
type Size = [i64; 3];

const CLOSED: Size = [i64::MIN; 3];
/// With company in more domains than this, trying slots in turn finds one sooner than listing them all.
const FEW_DOMAINS: usize = 64;

/// A copy of the simulation's figures for a slot, kept close together for the search.
struct Space {
    index: NodeIx,
    free: Size,
    /// The last attempt that changed it. That attempt may yet be undone, so it must not strike the slot off.
    attempt: u32,
}

/// The slots that may still take pods of one selection and of at least one size.
struct Shortlist {
    selection: usize,
    least: Size,
    slots: SlotSet,
}

/// What is known of the slots that cannot take a pod.
pub(super) struct Search<'a> {
    spaces: Vec<Space>,
    labels: LabelIndex<'a>,
    selections: Vec<SlotSet>,
    selection_of: FxHashMap<Selection, usize>,
    shortlists: Vec<Shortlist>,
    shortlist_of: FxHashMap<(usize, Size), usize>,
    classes: FxHashMap<Class, usize>,
    barred: FxHashMap<Bar, SlotSet>,
    attempt: u32,
}

impl<'a> Search<'a> {
    /// Takes the node of each slot.
    pub fn new(nodes: impl Iterator<Item = (&'a Node, NodeIx)>, simulation: &Simulation) -> Self {
        let space = |index| Space { index, free: size(simulation.free(index)), attempt: 0 };
        let (nodes, spaces) = nodes.map(|(node, index)| (node, space(index))).unzip();
        Self {
            spaces,
            labels: LabelIndex::new(nodes),
            selections: Vec::new(),
            selection_of: FxHashMap::default(),
            shortlists: Vec::new(),
            shortlist_of: FxHashMap::default(),
            classes: FxHashMap::default(),
            barred: FxHashMap::default(),
            attempt: 0,
        }
    }

    /// Starts changes that may be undone together. Those before are for good.
    pub fn begin_attempt(&mut self) {
        self.attempt += 1;
    }

    /// Takes a slot out of the search.
    pub fn close(&mut self, slot: usize) {
        (self.spaces[slot].free, self.spaces[slot].attempt) = (CLOSED, self.attempt);
    }

    /// Reads a slot's room again after this attempt has changed it. That opens it, too.
    pub fn refresh(&mut self, slot: usize, simulation: &Simulation) {
        let space = &mut self.spaces[slot];
        (space.free, space.attempt) = (size(simulation.free(space.index)), self.attempt);
    }

    /// The first open slot that is `allowed` and takes the pod.
    pub fn first_fit(
        &mut self,
        class: &Class,
        simulation: &mut Simulation,
        allowed: impl Fn(usize) -> bool,
    ) -> Option<usize> {
        self.next_fit(class, simulation, 0, allowed)
    }

    /// The same from the slot `start` on.
    pub fn next_fit(
        &mut self,
        class: &Class,
        simulation: &mut Simulation,
        mut start: usize,
        allowed: impl Fn(usize) -> bool,
    ) -> Option<usize> {
        let (list, wanted, bars) = (self.shortlist(class), size(&class.requests), simulation.bars(class));
        let company = simulation.company(class).filter(|(_, values)| values.len() <= FEW_DOMAINS);
        let mut ruled_out = company.map(|(key, values)| self.labels.lacking(key, values)).unwrap_or_default();
        bars.iter().filter_map(|bar| self.barred.get(bar)).for_each(|slots| ruled_out.insert_all(slots));
        loop {
            let slot = self.first_with_room(list, wanted, start, &ruled_out)?;
            if allowed(slot) && simulation.fits(class, self.spaces[slot].index) {
                return Some(slot);
            }
            bars.iter().for_each(|bar| self.learn(bar, slot, simulation, &mut ruled_out));
            start = slot + 1;
        }
    }

    /// An open node that has room for a pod, else one that the pod selects, else any.
    pub fn likeliest(&mut self, class: &Class) -> Option<NodeIx> {
        let list = self.shortlist(class);
        let roomy = self.first_with_room(list, size(&class.requests), 0, &SlotSet::default());
        let selected = self.selections[self.shortlists[list].selection].iter();
        let mut spaces = roomy.into_iter().chain(selected).chain(0..self.spaces.len()).map(|at| &self.spaces[at]);
        spaces.find(|space| space.free != CLOSED).map(|space| space.index)
    }

    fn first_with_room(&mut self, list: usize, wanted: Size, mut start: usize, except: &SlotSet) -> Option<usize> {
        let list = &mut self.shortlists[list];
        loop {
            let slot = list.slots.first(start, except)?;
            let space = &self.spaces[slot];
            if holds(space.free, wanted) {
                return Some(slot);
            }
            if space.attempt != self.attempt && !holds(space.free, list.least) {
                list.slots.remove(slot);
            }
            start = slot + 1;
        }
    }

    /// Rules out what a bar does, if it is what kept a pod off this slot.
    fn learn(&mut self, bar: &Bar, slot: usize, simulation: &Simulation, ruled_out: &mut SlotSet) {
        let space = &self.spaces[slot];
        match simulation.barred(bar, space.index) {
            Some(Barred::Domain { key, value }) => ruled_out.insert_all(&self.labels.having(key, [value])),
            Some(Barred::Node) if space.attempt != self.attempt => {
                self.barred.entry(bar.clone()).or_default().insert(slot);
            }
            Some(Barred::Node) | None => {}
        }
    }

    fn shortlist(&mut self, class: &Class) -> usize {
        if let Some(known) = self.classes.get(class) {
            return *known;
        }
        let Constraints { node_selector, node_affinity, tolerations, .. } = &*class.constraints;
        let key = (node_selector.clone(), node_affinity.clone(), tolerations.clone());
        let selection = *self.selection_of.entry(key).or_insert_with(|| {
            self.selections.push(self.labels.admitting(&class.constraints));
            self.selections.len() - 1
        });
        let least = size(&class.requests).map(round_down);
        let list = *self.shortlist_of.entry((selection, least)).or_insert_with(|| {
            self.shortlists.push(Shortlist { selection, least, slots: self.selections[selection].clone() });
            self.shortlists.len() - 1
        });
        self.classes.insert(class.clone(), list);
        list
    }
}

/// An overcommitted node counts as full, since it still takes a pod that asks for none of that resource.
pub(super) fn size(resources: &Resources) -> Size {
    [resources.cpu, resources.memory, resources.pods].map(|amount| amount.max(0))
}

fn holds(free: Size, wanted: Size) -> bool {
    wanted[0] <= free[0] && wanted[1] <= free[1] && wanted[2] <= free[2]
}

/// Keeps three significant bits, so that the shortlists stay few even if no two pods request the same.
fn round_down(amount: i64) -> i64 {
    let shift = (i64::BITS - amount.leading_zeros()).saturating_sub(3);
    amount >> shift << shift
}
