//! Plans which groups to grow.
//!
//! Pending pods are gathered into demands of identical pods ([`demand`]), which first take the room on the nodes that
//! there are ([`existing_nodes`]), then that of pods that are [`stopping`] and of drains that can be called off ([`reclaim`]).
//! The rest gets nodes that are on their way before any is bought ([`supply`]). Plain pods of assorted sizes get the
//! fleet that does best on a model of the scheduler ([`burst`]). All others are sorted into stages, hardest first
//! ([`stages`]), and packed one node at a time ([`pack`], [`fill`]). Demands that nodes were bought for in vain come last
//! ([`retries`]). What is left is explained ([`outcome`]), and remembered if there is much of it ([`no_fit_cache`]). Each
//! node that is bought gets its reason ([`reasons`]).

mod backlog;
mod batch;
mod burst;
mod equivalence;
mod existing_nodes;
mod expanders;
mod fill;
mod filling;
mod no_fit_cache;
mod outcome;
mod pack;
mod reasons;
mod reclaim;
mod retries;
mod stages;
mod stopping;
mod supply;
mod zones;

use std::collections::BTreeMap;

pub use batch::Batch;
pub use no_fit_cache::NoFitCache;

use self::{
    equivalence::PodEquivalenceGroup,
    existing_nodes::ExistingNodes,
    pack::Packer,
    stopping::{Gone, Stopping},
    supply::Supply,
};
use crate::{
    model::Name,
    node_group::purchases::IncreaseCause,
    plan::{Inputs, ScaleUpPlan},
    planner::headroom::place_headroom,
    scheduler::Simulation,
};

/// How often headroom is placed afresh after a purchase. Only a mix of shapes ever needs a second purchase.
const HEADROOM_ROUNDS: usize = 3;

/// Plans for every pending pod, every minimum and all headroom.
///
/// It takes a fresh simulation and leaves it as scale-down must see it: leaving nodes are gone, starting and newly
/// planned nodes are there, and pending pods hold the room that they were given. Headroom holds none.
pub fn plan(inputs: &Inputs, simulation: &mut Simulation) -> ScaleUpPlan {
    plan_with_cache(inputs, simulation, &mut NoFitCache::default())
}

/// The same, but a flood of pods that fit nowhere keeps for ten seconds the reasons that an earlier plan gave it.
pub fn plan_with_cache(inputs: &Inputs, simulation: &mut Simulation, misfits: &mut NoFitCache) -> ScaleUpPlan {
    let mut plan = ScaleUpPlan::default();
    let mut supply = Supply::new(inputs, simulation);
    let stopping = Stopping::new(inputs, simulation);
    let mut demands = equivalence::gather(inputs, &stopping.release_preemptors(inputs, simulation), &mut plan);
    let set_aside = misfits.set_aside(&mut demands, inputs);
    equivalence::screen(inputs, simulation, &mut demands, &mut plan);
    zones::note_misses(&supply, simulation, &mut demands);
    retries::restrain(&supply, &mut demands);

    ExistingNodes::new(inputs.node_groups).place(simulation, &mut demands);
    reclaim::before_buying(inputs, &stopping, simulation, &mut demands, &mut plan);
    let (reaches, tiers) = stages::arrange(&mut supply, simulation, &demands);
    burst::provide(&mut supply, simulation, &mut demands, &reaches);
    Packer::run(&mut supply, simulation, &mut demands, (&reaches, tiers), IncreaseCause::Pods);
    for (demand, reach) in demands.iter_mut().zip(&reaches) {
        demand.fits_no_group = reach.fits_no_group;
    }
    retries::provide(&mut supply, simulation, &mut demands, IncreaseCause::Pods);
    supply.add_spare_nodes(simulation);
    outcome::explain(&supply, simulation, &demands, &mut plan);
    misfits.learn(inputs, &demands, &plan);
    plan.unplaced.extend(set_aside);

    plan.headroom_short = stopping.without(Gone::Soon, simulation, |simulation| {
        reclaim::for_headroom(inputs, simulation, &mut plan);
        keep_headroom(&mut supply, simulation)
    });
    reclaim::as_last_resort(inputs, &stopping, simulation, &demands, &mut plan);
    outcome::record(&supply, simulation, &demands, &mut plan);
    plan.purchases = reasons::purchases(&supply, &demands);
    plan
}

/// Buys until [`place_headroom`], which scale-down also goes by, finds room for all. Returns what is still short.
fn keep_headroom(supply: &mut Supply, simulation: &mut Simulation) -> Vec<(Name, u32)> {
    let mut rounds_left = HEADROOM_ROUNDS;
    loop {
        let mark = simulation.checkpoint();
        let reserved = place_headroom(&supply.inputs, simulation);
        simulation.undo(mark);
        let short = || reserved.iter().filter(|entry| entry.short > 0);
        let mut demands: Vec<_> = short().map(PodEquivalenceGroup::for_headroom).collect();
        if rounds_left > 0 {
            equivalence::sort(&mut demands);
            retries::restrain(supply, &mut demands);
            let (reaches, tiers) = stages::arrange(supply, simulation, &demands);
            Packer::run(supply, simulation, &mut demands, (&reaches, tiers), IncreaseCause::Headroom);
            retries::provide(supply, simulation, &mut demands, IncreaseCause::Headroom);
        }
        if demands.iter().all(|demand| demand.homes.is_empty()) {
            let mut totals = BTreeMap::<Name, u32>::new();
            for entry in short() {
                let total = totals.entry(entry.policy.clone()).or_default();
                *total = total.saturating_add(entry.short);
            }
            return totals.into_iter().collect();
        }
        for demand in &demands {
            demand.homes.iter().for_each(|&node| simulation.unplace(&demand.class, node));
        }
        rounds_left -= 1;
    }
}
