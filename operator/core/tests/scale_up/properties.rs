//! What holds for every plan, on groups and pods drawn from seeds.

use fastrand::Rng;
use nodetide_core::{
    model::{HOSTNAME_LABEL, ZONE_LABEL},
    node_group::Blocked,
    settings::Expander::{LeastNodes, LeastWaste, MostPods, Price, Priority, Random},
    testing::class,
};

use crate::world::{MACHINES, World, zonal};

const SEEDS: u64 = 150;

fn draw(rng: &mut Rng) -> World {
    let mut specs = Vec::new();
    for pool in 0..rng.u32(1..4) {
        let (priority, label) = (rng.i32(0..2), rng.u32(..2).to_string());
        for spec in zonal(&format!("pool-{pool}"), MACHINES[rng.usize(..6)]).into_iter().take(rng.usize(1..=3)) {
            let size = rng.u32(..2);
            specs.push(spec.priority(priority).label("pool", &label).size(size).max(size + rng.u32(..12)));
        }
    }
    let mut world = World::new(specs);
    for group in &mut world.node_groups.groups {
        group.bounds.min = rng.u32(..12).saturating_sub(9).min(group.bounds.max);
        group.blocked = (rng.u32(..10) == 0).then(|| Blocked::CannotLaunch("suspended".to_owned()));
    }
    world.config.max_nodes = (rng.u32(..4) == 0).then(|| rng.u32(9..20));
    world.config.expanders = vec![Priority, Price, LeastWaste, MostPods, LeastNodes, Random];
    rng.shuffle(&mut world.config.expanders);
    for app in (0..rng.u32(1..8)).map(|number| format!("app-{number}")) {
        let shape = class(&app, rng.i64(50..5000), rng.i64(64..12_000)).with(|class| class.priority = rng.i32(0..2));
        let shape = match rng.u32(..10) {
            0 => shape.spread(ZONE_LABEL, rng.u32(1..3)),
            1 => shape.spread(HOSTNAME_LABEL, 2),
            2 => shape.avoid(&app, HOSTNAME_LABEL),
            3 => shape.near("app-0", ZONE_LABEL),
            4 => shape.select("pool", "1"),
            5 => shape.host_port(80),
            _ => shape,
        };
        world.create(&shape.build(), rng.usize(1..12));
    }
    world
}

#[test]
fn bounds_hold_and_every_pod_is_accounted_for_once() {
    for seed in 0..SEEDS {
        let mut world = draw(&mut Rng::with_seed(seed));
        let plan = world.order();
        for increase in &plan.increases {
            let group = world.group(&increase.group.name);
            assert!(increase.from < increase.to && increase.to <= group.bounds.max, "seed {seed}");
            assert_eq!(group.blocked, None, "seed {seed}");
        }
        match world.config.max_nodes {
            Some(limit) => assert!(world.sizes().iter().sum::<u32>() <= limit, "seed {seed}"),
            None => {
                assert!(
                    world
                        .node_groups
                        .groups
                        .iter()
                        .all(|group| group.blocked.is_some() || group.target >= group.bounds.min)
                )
            }
        }
        let lists = plan.increases.iter().map(|entry| &entry.pods).chain(plan.waiting.iter().map(|entry| &entry.pods));
        let mut listed: Vec<_> = lists.chain(plan.unplaced.iter().map(|entry| &entry.pods)).flatten().collect();
        listed.sort();
        assert!(listed.into_iter().eq(world.cluster.pending().map(|pod| &pod.key)), "seed {seed}");
    }
}

#[test]
fn planning_again_asks_for_nothing_more() {
    for seed in 0..SEEDS * 2 {
        let mut world = draw(&mut Rng::with_seed(seed));
        world.node_groups.groups.iter_mut().for_each(|group| group.bounds.min = 0);
        for pod in &world.queue {
            if !pod.class.constraints.spread.is_empty() || !pod.class.constraints.affinity.is_empty() {
                world.cluster.remove_pod(&pod.key);
            }
        }
        world.order();
        assert_eq!(world.plan().increases, [], "seed {seed}");
    }
}

/// Nodes for a minimum are filled before the others, and a spread tells a family's zones apart. In both cases a later
/// plan can pack in another order.
#[test]
fn with_minimums_and_spreads_planning_again_seldom_asks_for_more() {
    let buys_again = |seed: &u64| {
        let mut world = draw(&mut Rng::with_seed(*seed));
        world.order();
        !world.plan().increases.is_empty()
    };
    let seeds: Vec<_> = (0..SEEDS * 2).filter(buys_again).collect();
    assert!(seeds.len() <= 9, "{seeds:?}");
}

#[test]
fn at_rest_every_pod_runs_or_has_a_reason() {
    for seed in 0..SEEDS {
        let mut world = draw(&mut Rng::with_seed(seed));
        world.settle();
        assert_eq!(world.plan().waiting, [], "seed {seed}");
    }
}
