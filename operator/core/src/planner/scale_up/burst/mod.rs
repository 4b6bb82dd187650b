//! Buys for a burst of assorted pods by what the scheduler will make of the nodes.
//!
//! The scheduler deals each workload out over all nodes and does not follow a packing, so for pods of several sizes the
//! tightest fleet is neither the cheapest in the end nor sure to be enough. Here the groups that such pods can use
//! ([`pool`]) are reduced to plain numbers ([`market`]), fleets are tried on a model of the scheduler ([`scheduler`],
//! [`forecast`]), and the best one is bought ([`search`]). All that this passes over is left to the packer.

mod forecast;
mod market;
mod pool;
mod round;
mod scheduler;
mod search;

use self::{
    forecast::Forecast,
    market::{Market, Order},
    pool::Pool,
    round::Round,
};
use super::{equivalence::PodEquivalenceGroup, stages::Reach, supply::Supply};
use crate::{
    scheduler::{NodeIx, Simulation},
    settings::Expander,
};

/// How much searching one plan may do, in looks at a node for a pod.
const EFFORT: u64 = 100_000_000;

/// Provides for the demands that a forecast covers, which then have no pods left.
pub(super) fn provide(
    supply: &mut Supply,
    simulation: &mut Simulation,
    demands: &mut [PodEquivalenceGroup],
    reaches: &[Reach],
) {
    if !price_decides(&supply.inputs.config.expanders) {
        return;
    }
    let pools = pool::find(supply, simulation, demands, reaches);
    let effort = EFFORT / pools.len().max(1) as u64;
    for pool in pools {
        let market = pool.market(supply, demands, reaches);
        let queue = pool.queue(supply, demands);
        let mut forecast = Forecast::new(&market, &queue, effort);
        let Some(order) = search::choose(&mut forecast, Round::of(&pool, supply, demands)) else { continue };
        if supply.buy_all(pool.families.iter().map(Vec::as_slice).zip(order.0.iter().copied())) {
            seat(&pool, &market, &queue, &order, (supply, simulation, demands));
        }
    }
}

/// Whether the expanders ask, among groups of one priority, for the cheapest fleet and then for the least waste.
fn price_decides(chain: &[Expander]) -> bool {
    let chain = chain.strip_prefix(&[Expander::Priority]).unwrap_or(chain);
    matches!(chain, [Expander::Price] | [Expander::Price, Expander::LeastWaste, ..])
}

/// Puts the pool's new nodes into the simulation, and its pods where the scheduler is expected to.
fn seat(
    pool: &Pool,
    market: &Market,
    queue: &[usize],
    order: &Order,
    (supply, simulation, demands): (&mut Supply, &mut Simulation, &mut [PodEquivalenceGroup]),
) {
    let node_groups = market.with_stock(order);
    // Pods that are left over are said to wait for the first group with a new node that would take them.
    let mut waits_for = vec![None; market.kinds.len()];
    let mut nodes: Vec<NodeIx> = Vec::new();
    for (machine, family) in pool.families.iter().enumerate() {
        while let Some(offer) = supply.next_in_stock(family) {
            let node = simulation.add_node(&supply.offers[offer].template);
            supply.draw(simulation, offer, node);
            nodes.push(node);
            for (group, _) in waits_for.iter_mut().zip(&market.kinds).filter(|(_, kind)| kind.suits[machine]) {
                group.get_or_insert(supply.offers[offer].group);
            }
        }
    }
    let mut scheduler = scheduler::Scheduler::new(market);
    scheduler.start(&node_groups);
    scheduler.join(0..nodes.len());
    for &kind in queue {
        if let Some(node) = scheduler.place(kind) {
            demands[pool.demands[kind]].place(simulation, nodes[node]);
        }
    }
    for (&at, group) in pool.demands.iter().zip(waits_for) {
        group.into_iter().for_each(|group| demands[at].put_off(group));
    }
}
