//! One pool's machines and pods as plain numbers, and what a tight packing of some of the pods would cost.

use crate::model::Resources;

/// How many of the largest kinds that fit are compared for each place on a node.
const CHOICES: usize = 24;
/// What a core's worth of capacity adds to a price, so that of two fleets that cost the same the smaller one wins.
const WASTE_PRICE: f64 = 1e-7;

/// The resources that every node has. Rounding keeps their order, so what fits an empty node still does.
#[derive(Debug, Clone, Copy)]
pub(super) struct Amounts {
    pub(super) cpu: f32,
    pub(super) memory: f32,
    pub(super) storage: f32,
    pub(super) pods: f32,
}

impl Amounts {
    pub(super) fn of(resources: &Resources) -> Self {
        let [cpu, memory, storage, pods] =
            [resources.cpu, resources.memory, resources.storage, resources.pods].map(|amount| amount.max(0) as f32);
        Self { cpu, memory, storage, pods }
    }

    /// Applies an operation to each resource.
    pub(super) fn zip(self, other: Self, operation: impl Fn(f32, f32) -> f32) -> Self {
        Self {
            cpu: operation(self.cpu, other.cpu),
            memory: operation(self.memory, other.memory),
            storage: operation(self.storage, other.storage),
            pods: operation(self.pods, other.pods),
        }
    }

    #[inline]
    pub(super) fn fit_in(self, room: Self) -> bool {
        (self.cpu <= room.cpu)
            & (self.memory <= room.memory)
            & (self.storage <= room.storage)
            & (self.pods <= room.pods)
    }
}

/// The new nodes of a family of similar groups.
#[derive(Debug)]
pub(super) struct Machine {
    pub(super) allocatable: Amounts,
    /// What DaemonSets and static pods leave.
    pub(super) free: Amounts,
    /// What that is worth.
    pub(super) worth: f64,
    /// The zones that its nodes go round, by number.
    pub(super) zones: Vec<u32>,
    pub(super) price: f64,
    /// How many come whatever is bought.
    pub(super) stock: u32,
    /// How many more may be bought.
    pub(super) for_sale: u32,
}

impl Machine {
    fn cost(&self) -> f64 {
        self.price + self.worth * WASTE_PRICE
    }
}

/// Identical pods.
#[derive(Debug)]
pub(super) struct Kind {
    pub(super) requests: Amounts,
    pub(super) worth: f64,
    pub(super) priority: i32,
    /// Whether an empty node of each machine takes one.
    pub(super) suits: Vec<bool>,
}

/// A number of nodes for each machine.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Order(pub(super) Vec<u32>);

impl Order {
    pub(super) fn nodes(&self) -> u32 {
        self.0.iter().sum()
    }

    pub(super) fn plus(&self, other: &Self) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(one, other)| one + other).collect())
    }
}

/// What can be had, and what needs a place.
#[derive(Debug)]
pub(super) struct Market {
    pub(super) machines: Vec<Machine>,
    pub(super) kinds: Vec<Kind>,
}

impl Market {
    pub(super) fn nothing(&self) -> Order {
        Order(vec![0; self.machines.len()])
    }

    /// Every node that comes if this is bought.
    pub(super) fn with_stock(&self, order: &Order) -> Order {
        Order(self.machines.iter().zip(&order.0).map(|(machine, bought)| machine.stock + bought).collect())
    }

    pub(super) fn cost(&self, order: &Order) -> f64 {
        self.machines.iter().zip(&order.0).map(|(machine, nodes)| machine.cost() * f64::from(*nodes)).sum()
    }

    /// What these pods, given by kind, are worth.
    pub(super) fn worth(&self, pods: &[usize]) -> f64 {
        pods.iter().map(|&kind| self.kinds[kind].worth).sum()
    }

    /// Nodes that hold these pods if they are packed tightly, each the best value for the pods that are then left.
    /// `None` if more are needed than `for_sale` has.
    pub(super) fn pack(&self, pods: &[usize], for_sale: &Order) -> Option<Order> {
        let mut sorted = pods.to_vec();
        sorted.sort_unstable();
        let mut left: Vec<_> = sorted.chunk_by(usize::eq).map(|same| (same[0], same.len())).collect();
        let (mut order, mut best, mut load) = (self.nothing(), Vec::new(), Vec::new());
        while !left.is_empty() {
            let mut choice = (None, 0.0);
            for machine in (0..self.machines.len()).filter(|&at| order.0[at] < for_sale.0[at]) {
                let value = self.fill(machine, &left, &mut load) / self.machines[machine].cost();
                if value > choice.1 {
                    choice = (Some(machine), value);
                    std::mem::swap(&mut best, &mut load);
                }
            }
            order.0[choice.0?] += 1;
            left.iter_mut().zip(&best).for_each(|((_, count), taken)| *count -= taken);
            left.retain(|(_, count)| *count > 0);
        }
        Some(order)
    }

    /// Fills one node so that CPU and memory run out together, and returns what it holds. `load` gets how many it takes
    /// of each entry of `left`.
    fn fill(&self, machine: usize, left: &[(usize, usize)], load: &mut Vec<usize>) -> f64 {
        load.clear();
        load.resize(left.len(), 0);
        let size = self.machines[machine].free;
        let shares = |amounts: Amounts| (amounts.cpu / size.cpu.max(1.0), amounts.memory / size.memory.max(1.0));
        let (mut room, mut worth) = (size, 0.0);
        loop {
            let (cpu_room, memory_room) = shares(room);
            let open = left.iter().enumerate().filter(|&(at, &(kind, count))| {
                load[at] < count && self.kinds[kind].suits[machine] && self.kinds[kind].requests.fit_in(room)
            });
            let scored = open.take(CHOICES).map(|(at, &(kind, _))| {
                let (cpu, memory) = shares(self.kinds[kind].requests);
                let size = (cpu * cpu + memory * memory).max(f32::MIN_POSITIVE);
                ((cpu * cpu_room + memory * memory_room) / size.sqrt().sqrt(), at)
            });
            let Some((_, at)) = scored.reduce(|best, next| if next.0 > best.0 { next } else { best }) else {
                return worth;
            };
            let kind = &self.kinds[left[at].0];
            load[at] += 1;
            room = room.zip(kind.requests, |room, taken| room - taken);
            worth += kind.worth;
        }
    }
}
