//! Chooses the pods for one new node.

use super::equivalence::PodEquivalenceGroup;
use crate::{
    model::Resources,
    planner::price::worth,
    scheduler::{NodeIx, Simulation},
};

/// How many of the largest demands that fit are compared for each place. It keeps the cost of a node the same
/// however many kinds of pod are pending.
const CHOICES: usize = 24;
/// How much a pod's shape counts against its size, from 0 to 1. Shape alone packs tighter than the scheduler can follow.
const SHAPE_OVER_SIZE: f64 = 0.8;
/// How many zones a spread is taken to have when room is promised to it. With fewer, later pods use what is left.
const USUAL_ZONES: u32 = 3;

/// The pods that a new node has been given.
#[derive(Debug)]
pub(super) struct PackedNode {
    pub(super) node: NodeIx,
    /// What is neither taken nor promised.
    pub(super) room: Resources,
    /// What the pods are worth, the promised ones included.
    pub(super) worth: f64,
    /// How many they are.
    pub(super) pods: u32,
    /// The demand of each pod that was placed.
    pub(super) placed: Vec<usize>,
    size: Resources,
}

/// What each demand has been told while one node is filled. It is reused, so that a fill allocates next to nothing.
#[derive(Debug)]
pub(super) struct Filler {
    notes: Vec<Note>,
    fill: u32,
}

#[derive(Debug, Clone, Copy, Default)]
struct Note {
    /// The fill that the rest is about.
    fill: u32,
    placed: u32,
    promised: u32,
    /// It is not tried again until the node has this many pods.
    barred_until: u32,
}

impl Filler {
    pub(super) fn new(demands: usize) -> Self {
        Self { notes: vec![Note::default(); demands], fill: 0 }
    }

    /// Fills a node with one pod of `anchors` and then with the best of `others`, both sorted largest first.
    /// The pods are in the simulation, but their demands do not know it until [`PackedNode::keep`].
    pub(super) fn fill(
        &mut self,
        simulation: &mut Simulation,
        demands: &[PodEquivalenceGroup],
        node: NodeIx,
        anchors: &[usize],
        others: &[usize],
    ) -> Option<PackedNode> {
        self.fill += 1;
        let size = simulation.free(node).clone();
        let mut load = PackedNode { node, room: size.clone(), worth: 0.0, pods: 0, placed: Vec::new(), size };
        while let Some(at) = self.pick(demands, if load.placed.is_empty() { anchors } else { others }, &load) {
            let demand = &demands[at];
            let note = self.note(at);
            self.notes[at] = if note.promised == 0 && simulation.fits(&demand.class, node) {
                simulation.place(&demand.class, node);
                load.add(demand);
                load.placed.push(at);
                Note { placed: note.placed + 1, ..note }
            } else if note.placed > 0
                && demand.only_spreads_over_zones()
                && note.placed + note.promised < demand.left.div_ceil(USUAL_ZONES)
            {
                // It can follow once other zones have their nodes. Without this the node would be judged by one pod,
                // and the smallest machine would always win.
                load.add(demand);
                Note { promised: note.promised + 1, ..note }
            } else {
                // The next pod may be the one that it must be near.
                let seeks_company = !demand.class.constraints.affinity.is_empty();
                Note { barred_until: if seeks_company { load.pods + 1 } else { u32::MAX }, ..note }
            };
        }
        (!load.placed.is_empty()).then_some(load)
    }

    fn note(&self, at: usize) -> Note {
        let note = self.notes[at];
        if note.fill == self.fill { note } else { Note { fill: self.fill, ..Note::default() } }
    }

    /// The demand whose shape is most like that of the room left, which keeps CPU and memory running out together.
    fn pick(&self, demands: &[PodEquivalenceGroup], choices: &[usize], load: &PackedNode) -> Option<usize> {
        if load.room.pods <= 0 {
            return None;
        }
        let shares = |of: &Resources| {
            let share = |amount: i64, size: i64| amount.max(0) as f64 / size.max(1) as f64;
            (share(of.cpu, load.size.cpu), share(of.memory, load.size.memory))
        };
        let (cpu_room, memory_room) = shares(&load.room);
        let room = worth(&load.room);
        let small_enough = &choices[choices.partition_point(|&at| demands[at].worth > room)..];
        let open = small_enough.iter().copied().filter(|&at| {
            demands[at].class.requests.fits_in(&load.room) && {
                let note = self.note(at);
                note.placed + note.promised < demands[at].left && note.barred_until <= load.pods
            }
        });
        let scored = open.take(CHOICES).map(|at| {
            let (cpu, memory) = shares(&demands[at].class.requests);
            let size = (cpu * cpu + memory * memory).max(f64::MIN_POSITIVE);
            ((cpu * cpu_room + memory * memory_room) / size.powf(SHAPE_OVER_SIZE / 2.0), at)
        });
        scored.reduce(|best, next| if next.0 > best.0 { next } else { best }).map(|(_, at)| at)
    }
}

impl PackedNode {
    fn add(&mut self, demand: &PodEquivalenceGroup) {
        self.room -= &demand.class.requests;
        self.worth += demand.worth;
        self.pods += 1;
    }

    /// Tells the demands of their places, and gives what room is left to `riders`, in order.
    pub(super) fn keep(
        &mut self,
        simulation: &mut Simulation,
        demands: &mut [PodEquivalenceGroup],
        riders: impl Iterator<Item = usize>,
    ) {
        for &at in &self.placed {
            demands[at].homes.push(self.node);
            demands[at].left -= 1;
        }
        for at in riders {
            let demand = &mut demands[at];
            while demand.left > 0
                && demand.class.requests.fits_in(&self.room)
                && simulation.fits(&demand.class, self.node)
            {
                demand.place(simulation, self.node);
                self.add(demand);
                self.placed.push(at);
            }
            if demand.left > 0
                && demand.depends_on_others()
                && demand.class.requests.fits_in(simulation.free(self.node))
            {
                demand.refused_by.push(self.node);
            }
        }
    }
}
