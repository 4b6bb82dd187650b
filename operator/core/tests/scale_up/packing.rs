//! What a burst of assorted pods costs once the scheduler has placed them.

use nodetide_core::{
    model::{DaemonSet, Key},
    settings::Expander,
    testing::class,
};

use crate::world::{AGENT_MEBIBYTES, AGENT_MILLICORES, Deployment, MACHINES, World, floor, zonal};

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

/// What the nodes cost, over the floor.
fn over_floor(world: &World, deployments: &[Deployment]) -> f64 {
    let groups = world.node_groups.groups.iter();
    groups.map(|group| f64::from(group.target) * group.hourly_price().unwrap()).sum::<f64>() / floor(deployments)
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
