//! Finds the pods that a forecast can cover, with the groups that they have to themselves.

use std::{cmp::Reverse, collections::BTreeMap, rc::Rc};

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    market::{Amounts, Kind, Machine, Market},
    scheduler::MAX_NODES,
};
use crate::{
    model::{Class, ZONE_LABEL},
    planner::price::worth,
    planner::scale_up::{equivalence::PodEquivalenceGroup, stages::Reach, supply::Supply},
    scheduler::Simulation,
    settings::Expander,
};

/// The most kinds of pod in a pool, and the most pods. They bound the work that comes before and after the search.
const MAX_KINDS: usize = 1000;
const MAX_PODS: u32 = 20_000;

/// Some demands, and all the families that any of them can use. No other demand can use those.
#[derive(Debug, Default)]
pub(super) struct Pool {
    /// By place in the demands, largest first.
    pub(super) demands: Vec<usize>,
    /// The offers of each family.
    pub(super) families: Vec<Vec<usize>>,
}

/// The pools that the model of the scheduler holds for.
pub(super) fn find(
    supply: &Supply,
    simulation: &mut Simulation,
    demands: &[PodEquivalenceGroup],
    reaches: &[Reach],
) -> Vec<Pool> {
    let mut pools = connected(&supply.families, demands, reaches);
    pools.retain(|pool| {
        pool.is_plain(supply, demands, reaches) && pool.is_welcome(supply, simulation, demands, reaches)
    });
    pools
}

/// Joins the families that one demand has a choice between.
fn connected(families: &[Vec<usize>], demands: &[PodEquivalenceGroup], reaches: &[Reach]) -> Vec<Pool> {
    let mut pool_of: Vec<_> = (0..families.len()).collect();
    let mut first_family = FxHashMap::default();
    let mut members = Vec::new();
    for (at, reach) in reaches.iter().enumerate().filter(|(at, _)| demands[*at].left > 0) {
        let first = first_family.entry(Rc::as_ptr(&reach.possible)).or_insert_with(|| {
            let usable = (0..families.len()).filter(|&family| families[family].iter().any(|&it| reach.possible[it]));
            let usable: Vec<_> = usable.collect();
            let joined: FxHashSet<_> = usable.iter().map(|&family| pool_of[family]).collect();
            let into = pool_of[*usable.first()?];
            pool_of.iter_mut().filter(|pool| joined.contains(pool)).for_each(|pool| *pool = into);
            Some(usable[0])
        });
        members.extend(first.map(|family| (family, at)));
    }
    let mut pools = BTreeMap::<_, Pool>::new();
    members.into_iter().for_each(|(family, at)| pools.entry(pool_of[family]).or_default().demands.push(at));
    for (family, pool) in families.iter().zip(&pool_of) {
        pools.entry(*pool).and_modify(|pool| pool.families.push(family.clone()));
    }
    pools.into_values().collect()
}

/// Whether only its size and a node's labels and taints say where a pod may go.
fn is_plain(class: &Class) -> bool {
    let rules = &class.constraints;
    rules.host_ports.is_empty()
        && rules.affinity.is_empty()
        && rules.anti_affinity.is_empty()
        && rules.spread.is_empty()
        && class.volumes.is_empty()
        && class.requests.extended.is_empty()
}

impl Pool {
    fn offers(&self) -> impl Iterator<Item = usize> {
        self.families.iter().flatten().copied()
    }

    /// Whether the pods are plain, of several sizes, and take the groups of a family alike. Pods of one size go wherever
    /// there is room, so the packer is exact for them. Headroom needs the packer too, which leaves its room in one piece.
    fn is_plain(&self, supply: &Supply, demands: &[PodEquivalenceGroup], reaches: &[Reach]) -> bool {
        let chosen = || self.demands.iter().map(|&at| &demands[at]);
        let takes_alike = |reach: &Reach, family: &Vec<usize>| {
            family.iter().all(|&offer| reach.certain[offer]) || !family.iter().any(|&offer| reach.possible[offer])
        };
        let groups = || self.families.iter().flat_map(|family| supply.one_for_each_group(family)).map(|it| it.group);
        let stock: u64 = groups().map(|group| u64::from(supply.accounts[group].stock)).sum();
        self.demands.len() <= MAX_KINDS
            && chosen().map(|demand| demand.left).sum::<u32>() <= MAX_PODS
            && chosen().all(|demand| is_plain(&demand.class))
            && chosen().any(|demand| demand.class.requests != demands[self.demands[0]].class.requests)
            && stock <= MAX_NODES as u64 / 2
            && groups().all(|group| supply.group(group).policy.headroom.is_empty())
            && self.demands.iter().all(|&at| self.families.iter().all(|family| takes_alike(&reaches[at], family)))
    }

    /// Whether no pod that runs already keeps one of these off a new node.
    fn is_welcome(
        &self,
        supply: &Supply,
        simulation: &mut Simulation,
        demands: &[PodEquivalenceGroup],
        reaches: &[Reach],
    ) -> bool {
        self.offers().all(|offer| {
            let mark = simulation.checkpoint();
            let node = simulation.add_node(&supply.offers[offer].template);
            let mut suited = self.demands.iter().filter(|&&at| reaches[at].certain[offer]);
            let welcome = suited.all(|&at| simulation.fits(&demands[at].class, node));
            simulation.undo(mark);
            welcome
        })
    }

    /// The kind of each pod that is left, in the order in which the scheduler will take them.
    pub(super) fn queue(&self, supply: &Supply, demands: &[PodEquivalenceGroup]) -> Vec<usize> {
        let mut queue = Vec::new();
        for (kind, demand) in self.demands.iter().map(|&at| &demands[at]).enumerate() {
            let pods = demand.pods.iter().skip(demand.homes.len());
            let turn = |pod| supply.inputs.cluster.sequence_number(pod);
            queue.extend(pods.map(|pod| (Reverse(pod.class.priority), pod.created, turn(&pod.key), kind)));
        }
        queue.sort_unstable();
        queue.into_iter().map(|(.., kind)| kind).collect()
    }

    /// The families as machines and the demands as kinds, each in the same order.
    pub(super) fn market(&self, supply: &Supply, demands: &[PodEquivalenceGroup], reaches: &[Reach]) -> Market {
        let kinds = self.demands.iter().map(|&at| Kind {
            requests: Amounts::of(&demands[at].class.requests),
            worth: demands[at].worth,
            priority: demands[at].class.priority,
            suits: self.families.iter().map(|family| reaches[at].certain[family[0]]).collect(),
        });
        let mut zones = FxHashMap::default();
        let mut zone_of = |offer: usize| {
            let next = zones.len() as u32;
            *zones.entry(supply.offers[offer].template.labels.value(ZONE_LABEL)).or_insert(next)
        };
        let machines = self.families.iter().zip(self.prices(supply)).map(|(family, price)| {
            let offers = || family.iter().map(|&offer| &supply.offers[offer]);
            let groups = || supply.one_for_each_group(family).map(|offer| offer.group);
            let first = &supply.offers[family[0]];
            let for_sale = groups().map(|group| supply.room_to_grow(group).min(MAX_NODES as u32)).sum();
            Machine {
                allocatable: Amounts::of(&first.template.allocatable),
                free: offers().fold(Amounts::of(&first.free), |least, it| least.zip(Amounts::of(&it.free), f32::min)),
                worth: worth(&first.free),
                zones: family.iter().map(|&offer| zone_of(offer)).collect(),
                price: price.unwrap_or(0.0),
                stock: groups().map(|group| supply.accounts[group].stock).sum(),
                for_sale: if price.is_some() { for_sale } else { 0 },
            }
        });
        Market { machines: machines.collect(), kinds: kinds.collect() }
    }

    /// The price of each family that the expanders would choose among by price. None is if one of them has no price.
    fn prices(&self, supply: &Supply) -> Vec<Option<f64>> {
        let by_priority = supply.inputs.config.expanders.first() == Some(&Expander::Priority);
        let terms = self.families.iter().map(|family| {
            let growing = supply.one_for_each_group(family).filter(|offer| supply.room_to_grow(offer.group) > 0);
            let groups: Vec<_> = growing.map(|offer| supply.group(offer.group)).collect();
            let priority = groups.first().map(|group| if by_priority { group.policy.priority } else { 0 });
            (priority, groups.iter().filter_map(|group| group.hourly_price()).reduce(f64::min))
        });
        let terms: Vec<_> = terms.collect();
        let top = terms.iter().map(|(priority, _)| *priority).max().flatten();
        let all_priced = terms.iter().all(|(priority, price)| *priority != top || price.is_some());
        terms.into_iter().map(|(priority, price)| price.filter(|_| all_priced && priority == top)).collect()
    }
}
