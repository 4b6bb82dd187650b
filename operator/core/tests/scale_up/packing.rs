//! What a burst of assorted pods costs once the scheduler has placed them.

use nodetide_core::{
    model::{DaemonSet, Key},
    settings::Expander,
    testing::class,
};

use crate::world::{MACHINES, World, zonal};

/// What the DaemonSet takes of each node, in millicores and MiB.
const AGENT: (i64, i64) = (200, 300);

/// A deployment's replicas, millicores and MiB.
pub type Deployment = (usize, i64, i64);

pub fn deployments(rng: &mut fastrand::Rng) -> Vec<Deployment> {
    let draw = |_| {
        let cpu = [250, 250, 500, 500, 1000, 1000, 1500, 2000, 3000][rng.usize(..9)];
        (rng.usize(5..=40), cpu, cpu * [1, 2, 2, 4, 4, 8][rng.usize(..6)])
    };
    (0..24).map(draw).collect()
}

/// Six machine types in three zones, all at zero, and the deployments pending.
pub fn burst(deployments: &[Deployment], rng: &mut fastrand::Rng) -> World {
    let mut world = World::new(MACHINES.into_iter().flat_map(|machine| zonal(machine.0, machine)));
    world.config.expanders = vec![Expander::Price, Expander::LeastWaste];
    let agent = class("agent", AGENT.0, AGENT.1).daemon().build().0;
    world.cluster.daemon_sets.insert(Key::new("default", "agent"), DaemonSet { pod: agent });
    // The controller manager works on five ReplicaSets at a time.
    let mut order = Vec::new();
    for (at, &(replicas, cpu, memory)) in deployments.iter().enumerate() {
        let class = class(&format!("app-{at}"), cpu, memory).build();
        order.extend((0..replicas).map(|_| (at * 10 + rng.usize(..50), class.clone())));
    }
    order.sort_by_key(|(turn, _)| *turn);
    order.iter().for_each(|(_, class)| world.create(class, 1));
    world
}

/// The fleet's cost over that of the cheapest fractional mix of two types that covers all CPU and memory.
pub fn over_floor(world: &World, deployments: &[Deployment]) -> f64 {
    let total =
        |amount: fn(&Deployment) -> i64| deployments.iter().map(|it| it.0 as f64 * amount(it) as f64).sum::<f64>();
    let (cpu, memory) = (total(|it| it.1), total(|it| it.2));
    let shapes = MACHINES.map(|machine| {
        let free = machine.template("a").allocatable;
        ((free.cpu - AGENT.0) as f64, ((free.memory >> 20) - AGENT.1) as f64, machine.4)
    });
    let mut floor = f64::INFINITY;
    for (c1, m1, p1) in shapes {
        floor = floor.min(p1 * (cpu / c1).max(memory / m1));
        for (c2, m2, p2) in shapes {
            let determinant = c1 * m2 - c2 * m1;
            let (x, y) = ((cpu * m2 - memory * c2) / determinant, (memory * c1 - cpu * m1) / determinant);
            if determinant != 0.0 && x >= 0.0 && y >= 0.0 {
                floor = floor.min(x * p1 + y * p2);
            }
        }
    }
    let groups = world.node_groups.groups.iter();
    groups.map(|group| f64::from(group.target) * group.hourly_price().unwrap()).sum::<f64>() / floor
}

/// What the burst of this seed costs over the floor, and how many boots it takes.
fn outcome(seed: u64) -> (f64, u32) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let deployments = deployments(&mut rng);
    let mut world = burst(&deployments, &mut rng);
    world.grown();
    world.boot();
    let boots = 1 + world.settle();
    assert_eq!(world.cluster.pending().len(), 0, "seed {seed}");
    (over_floor(&world, &deployments), boots)
}

fn mean_cost(outcomes: &[(f64, u32)]) -> f64 {
    outcomes.iter().map(|(cost, _)| cost).sum::<f64>() / outcomes.len() as f64
}

#[test]
fn bursts_end_near_the_floor_and_starting_nodes_change_nothing() {
    let outcomes: Vec<_> = (30..36).map(outcome).collect();
    assert!(mean_cost(&outcomes) <= 1.12 && outcomes.iter().all(|(_, boots)| *boots <= 2), "{outcomes:?}");
}

/// The source of the figures in `docs/performance.md`. No tuning was done on these seeds.
#[test]
#[ignore = "takes minutes unless it is optimised"]
fn a_hundred_bursts() {
    let outcomes: Vec<_> = (7000..7100).map(outcome).collect();
    let (mean, worst) = (mean_cost(&outcomes), outcomes.iter().map(|(cost, _)| *cost).fold(0.0, f64::max));
    let slow = outcomes.iter().filter(|(_, boots)| *boots > 2).count();
    println!("mean {mean:.3}, worst {worst:.3}, {slow} took a third boot");
    assert!(mean <= 1.11 && slow <= 5);
}
