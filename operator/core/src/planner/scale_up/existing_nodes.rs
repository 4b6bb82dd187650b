//! The room on nodes that exist, indexed so that a pod is tried only where it has a chance.

use rustc_hash::FxHashMap;

use super::equivalence::PodEquivalenceGroup;
use crate::{
    model::{Class, Name, Resources, Test, ZONE_LABEL},
    node_group::NodeGroups,
    planner::destinations::may_take_pods,
    scheduler::{NodeIx, Selection, Simulation, admits},
};

/// The nodes that pods can count on.
#[derive(Debug)]
pub(super) struct ExistingNodes<'a> {
    node_groups: &'a NodeGroups,
    /// Listed on first use, with the zones taking turns so that one pass places many pods that spread.
    all: Option<Vec<NodeIx>>,
    /// For each label that a selector has asked for, the nodes by value.
    by_label: FxHashMap<Name, FxHashMap<Name, Vec<NodeIx>>>,
    selected: FxHashMap<Selection, Selected>,
}

/// The nodes whose labels and taints suit some pods.
#[derive(Debug)]
struct Selected {
    rooms: Vec<Room>,
    most_cpu: i64,
    most_memory: i64,
}

/// At least what a node has free. It is kept apart from the simulation's figure so that a scan stays in the cache.
#[derive(Debug, Clone, Copy)]
struct Room {
    node: NodeIx,
    cpu: i64,
    memory: i64,
}

impl Room {
    fn new(node: NodeIx, free: &Resources) -> Self {
        let left = |amount: i64| if free.pods > 0 { amount.max(0) } else { -1 };
        Self { node, cpu: left(free.cpu), memory: left(free.memory) }
    }
}

impl Selected {
    fn that_may_hold(&mut self, requests: &Resources) -> impl Iterator<Item = &mut Room> {
        let (cpu, memory) = (requests.cpu, requests.memory);
        let end = if cpu <= self.most_cpu && memory <= self.most_memory { self.rooms.len() } else { 0 };
        self.rooms[..end].iter_mut().filter(move |room| (cpu <= room.cpu) & (memory <= room.memory))
    }
}

impl<'a> ExistingNodes<'a> {
    pub(super) fn new(node_groups: &'a NodeGroups) -> Self {
        Self { node_groups, all: None, by_label: FxHashMap::default(), selected: FxHashMap::default() }
    }

    /// Places as many as `most` pods of a class, and returns the node of each.
    pub(super) fn fill(&mut self, simulation: &mut Simulation, class: &Class, most: usize) -> Vec<NodeIx> {
        let (selected, mut homes) = (self.select(simulation, Selection::of(class)), Vec::new());
        loop {
            let before = homes.len();
            for room in selected.that_may_hold(&class.requests) {
                while homes.len() < most && simulation.fits(class, room.node) {
                    simulation.place(class, room.node);
                    homes.push(room.node);
                }
            }
            // Pods that spread may fit a node in the next round, once other nodes have caught up.
            if homes.len() == most || homes.len() == before {
                return homes;
            }
        }
    }

    /// Gives each demand, in order, the room that there is.
    pub(super) fn place(&mut self, simulation: &mut Simulation, demands: &mut [PodEquivalenceGroup]) {
        for demand in demands.iter_mut() {
            let class = demand.class.clone();
            for room in self.select(simulation, Selection::of(&class)).that_may_hold(&class.requests) {
                while demand.unplaced > 0 && simulation.fits(&class, room.node) {
                    demand.place(simulation, room.node);
                }
                let free = simulation.free(room.node);
                *room = Room::new(room.node, free);
                if demand.unplaced == 0 {
                    demand.refused_by = Vec::new();
                    break;
                } else if demand.depends_on_others() && class.requests.fits_in(free) {
                    demand.refused_by.push(room.node);
                }
            }
            if !demand.placements.is_empty() {
                demand.retry(simulation);
            }
        }
        for demand in demands {
            demand.retry(simulation);
            demand.fitting_now = demand.placements.len();
        }
    }

    fn select(&mut self, simulation: &Simulation, selection: Selection) -> &mut Selected {
        let all = self.all.get_or_insert_with(|| destinations(self.node_groups, simulation));
        self.selected.entry(selection).or_insert_with_key(|selection| {
            let mut wanted = selection.rules().node_selector.0.iter().filter_map(|wanted| match &wanted.test {
                Test::In(values) if values.len() == 1 => Some((&wanted.key, &values[0])),
                _ => None,
            });
            let candidates = wanted.next().map_or(&all[..], |(key, value)| {
                let index = self.by_label.entry(key.clone()).or_insert_with(|| by_value(simulation, all, key));
                index.get(value).map_or(&[], Vec::as_slice)
            });
            let suitable = candidates.iter().filter(|&&node| admits(simulation.node(node), selection.rules()));
            let rooms: Vec<_> = suitable.map(|&node| Room::new(node, simulation.free(node))).collect();
            let most = |amount: fn(&Room) -> i64| rooms.iter().map(amount).max().unwrap_or(0);
            Selected { most_cpu: most(|room| room.cpu), most_memory: most(|room| room.memory), rooms }
        })
    }
}

fn destinations(node_groups: &NodeGroups, simulation: &Simulation) -> Vec<NodeIx> {
    let zone = Name::from(ZONE_LABEL);
    let mut turns = FxHashMap::<_, u32>::default();
    let mut nodes = Vec::new();
    for node in simulation.nodes().filter(|&node| may_take_pods(node_groups, simulation.node(node))) {
        let turn = turns.entry(simulation.node(node).labels.get(&zone)).or_default();
        *turn += 1;
        nodes.push((*turn, node));
    }
    nodes.sort_unstable();
    nodes.into_iter().map(|(_, node)| node).collect()
}

fn by_value(simulation: &Simulation, nodes: &[NodeIx], key: &Name) -> FxHashMap<Name, Vec<NodeIx>> {
    let mut index = FxHashMap::<_, Vec<_>>::default();
    for &node in nodes {
        if let Some(value) = simulation.node(node).labels.get(key) {
            index.entry(value.clone()).or_default().push(node);
        }
    }
    index
}
