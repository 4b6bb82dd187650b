//! What a burst of assorted pods costs once the scheduler has placed them.

use nodetide_core::{
    model::{DaemonSet, Key},
    settings::Expander,
    testing::class,
};

use crate::world::{MACHINES, World, zonal};

/// What the DaemonSet takes of each node.
const AGENT_MILLICORES: i64 = 200;
const AGENT_MEBIBYTES: i64 = 300;

#[derive(Clone, Copy)]
pub struct Deployment {
    pub replicas: usize,
    pub millicores: i64,
    pub mebibytes: i64,
}

/// Two dozen deployments of assorted shapes.
pub fn deployments(rng: &mut fastrand::Rng) -> Vec<Deployment> {
    let draw = |_| {
        let millicores = [250, 250, 500, 500, 1000, 1000, 1500, 2000, 3000][rng.usize(..9)];
        let replicas = rng.usize(5..=40);
        Deployment { replicas, millicores, mebibytes: millicores * [1, 2, 2, 4, 4, 8][rng.usize(..6)] }
    };
    (0..24).map(draw).collect()
}

/// Six machine types in three zones, all at zero, and the deployments pending.
pub fn burst(deployments: &[Deployment], rng: &mut fastrand::Rng) -> World {
    let mut world = World::new(MACHINES.into_iter().flat_map(|machine| zonal(machine.name, machine)));
    world.config.expanders = vec![Expander::Price, Expander::LeastWaste];
    let agent = class("agent", AGENT_MILLICORES, AGENT_MEBIBYTES).daemon().build().0;
    world.cluster.daemon_sets.insert(Key::new("default", "agent"), DaemonSet { pod: agent });
    // The controller manager works on five ReplicaSets at a time.
    let mut order = Vec::new();
    for (number, deployment) in deployments.iter().enumerate() {
        let class = class(&format!("app-{number}"), deployment.millicores, deployment.mebibytes).build();
        order.extend((0..deployment.replicas).map(|_| (number * 10 + rng.usize(..50), class.clone())));
    }
    order.sort_by_key(|(turn, _)| *turn);
    order.iter().for_each(|(_, class)| world.create(class, 1));
    world
}

/// What the nodes cost, over the cheapest fractional mix of two machine types that covers all CPU and memory.
fn over_floor(world: &World, deployments: &[Deployment]) -> f64 {
    let (mut cpu, mut memory) = (0.0, 0.0);
    for deployment in deployments {
        cpu += deployment.replicas as f64 * deployment.millicores as f64;
        memory += deployment.replicas as f64 * deployment.mebibytes as f64;
    }
    let types = MACHINES.map(|machine| {
        let free = machine.template("a").allocatable;
        ((free.cpu - AGENT_MILLICORES) as f64, ((free.memory >> 20) - AGENT_MEBIBYTES) as f64, machine.hourly_price)
    });
    let mut floor = f64::INFINITY;
    for (cpu_a, memory_a, price_a) in types {
        floor = floor.min(price_a * (cpu / cpu_a).max(memory / memory_a));
        for (cpu_b, memory_b, price_b) in types {
            // The numbers of nodes of the two types that cover both resources exactly.
            let determinant = cpu_a * memory_b - cpu_b * memory_a;
            let nodes_a = (cpu * memory_b - memory * cpu_b) / determinant;
            let nodes_b = (memory * cpu_a - cpu * memory_a) / determinant;
            if determinant != 0.0 && nodes_a >= 0.0 && nodes_b >= 0.0 {
                floor = floor.min(nodes_a * price_a + nodes_b * price_b);
            }
        }
    }
    let groups = world.node_groups.groups.iter();
    groups.map(|group| f64::from(group.target) * group.hourly_price().unwrap()).sum::<f64>() / floor
}

#[derive(Debug)]
struct Outcome {
    over_floor: f64,
    boots: u32,
}

/// Runs the burst of this seed to its end.
fn outcome(seed: u64) -> Outcome {
    let mut rng = fastrand::Rng::with_seed(seed);
    let deployments = deployments(&mut rng);
    let mut world = burst(&deployments, &mut rng);
    world.grown();
    world.boot();
    let boots = 1 + world.settle();
    assert_eq!(world.cluster.pending().len(), 0, "seed {seed}");
    Outcome { over_floor: over_floor(&world, &deployments), boots }
}

fn mean_cost(outcomes: &[Outcome]) -> f64 {
    outcomes.iter().map(|outcome| outcome.over_floor).sum::<f64>() / outcomes.len() as f64
}

#[test]
fn bursts_end_near_the_floor_and_starting_nodes_change_nothing() {
    let outcomes: Vec<_> = (30..36).map(outcome).collect();
    assert!(mean_cost(&outcomes) <= 1.12 && outcomes.iter().all(|outcome| outcome.boots <= 2), "{outcomes:?}");
}

/// The source of the figures in `docs/performance.md`. No tuning was done on these seeds.
#[test]
#[ignore = "takes minutes unless it is optimised"]
fn a_hundred_bursts() {
    let outcomes: Vec<_> = (7000..7100).map(outcome).collect();
    let (mean, worst) = (mean_cost(&outcomes), outcomes.iter().map(|outcome| outcome.over_floor).fold(0.0, f64::max));
    let slow = outcomes.iter().filter(|outcome| outcome.boots > 2).count();
    println!("mean {mean:.3}, worst {worst:.3}, {slow} took a third boot");
    assert!(mean <= 1.11 && slow <= 5);
}
