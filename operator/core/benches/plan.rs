//! How long plans take in a large cluster. Each time includes setting up the simulation.
//!
//! The argument is the number of nodes. There are 30 pods on each, a group for every 25, and two pending pods for each.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/scale_up/world.rs"]
mod world;

use divan::Bencher;
use nodetide_core::{
    fit::Simulation,
    model::{Controller, ControllerKey, DaemonSet, HOSTNAME_LABEL, Key, ZONE_LABEL},
    plan::ScaleUpPlan,
    scale_down::ScaleDown,
    scale_up::{self, Batch},
    testing::{ClassBuilder, class},
};
use world::{MACHINES, World, ZONES, group};

const SIZES: [usize; 2] = [500, 5000];
const NODES_PER_GROUP: usize = 25;
const PODS_PER_NODE: usize = 30;
/// Six machine types in three zones.
const GROUPS_PER_POOL: usize = 18;

fn main() {
    divan::main();
}

/// A cluster whose nodes are filled to between these percentages.
fn cluster(nodes: usize, fill: std::ops::Range<i64>) -> World {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut world = World::new((0..nodes / NODES_PER_GROUP).map(|at| {
        let spec = group(&format!("group-{at:03}"), MACHINES[at / 3 % 6], ZONES[at % 3]);
        spec.label("pool", &(at / GROUPS_PER_POOL).to_string()).size(NODES_PER_GROUP as u32)
    }));
    let agent = class("agent", 50, 64).daemon().build();
    world.cluster.daemon_sets.insert(Key::new("default", "agent"), DaemonSet { pod: agent.0.clone() });
    let nodes: Vec<_> = world.cluster.nodes().map(|node| (node.name.clone(), node.allocatable.clone())).collect();
    for (at, neighbours) in nodes.chunks(5).enumerate() {
        let (size, percent) = (&neighbours[0].1, rng.i64(fill.clone()));
        let share = |amount: i64| amount * percent / 100 / PODS_PER_NODE as i64;
        let resident = class(&format!("resident-{at}"), share(size.cpu), share(size.memory >> 20)).build();
        let key = ControllerKey { namespace: resident.namespace.clone(), owner: resident.owner.clone().unwrap() };
        let replicas = (neighbours.len() * (PODS_PER_NODE - 1)) as u32;
        world.cluster.controllers.insert(key, Controller { replicas, created: replicas, stalled: false });
        for (node, _) in neighbours {
            world.cluster.put_pod(agent.on(&format!("agent-{node}"), node));
            for number in 1..PODS_PER_NODE {
                world.cluster.put_pod(resident.on(&format!("resident-{node}-{number}"), node));
            }
        }
    }
    world.wait(1);
    world.resolve();
    world
}

/// Half of the shapes select a pool. A tenth spread over zones, and another tenth keep to a node each.
fn assorted(world: &mut World, shapes: usize, replicas: usize) {
    let mut rng = fastrand::Rng::with_seed(2);
    let pools = (world.fleet.groups.len() / GROUPS_PER_POOL).max(1);
    for at in 0..shapes {
        let (app, cpu) = (format!("app-{at}"), rng.i64(250..3000));
        let mut shape = class(&app, cpu, cpu * rng.i64(1..=6));
        if rng.bool() {
            shape = shape.select("pool", &rng.usize(..pools).to_string());
        }
        let shape = match at % 10 {
            0 => shape.spread(ZONE_LABEL, 1),
            1 => shape.avoid(&app, HOSTNAME_LABEL),
            _ => shape,
        };
        world.create(&shape.build(), replicas);
    }
}

fn plan(world: &World) -> ScaleUpPlan {
    scale_up::plan(&world.inputs(), &mut Simulation::new(&world.cluster))
}

fn bench_plan(bencher: Bencher, world: &World, unplaced: usize) {
    let checked = plan(world);
    assert!(!checked.increases.is_empty());
    assert_eq!(checked.unplaced.iter().map(|it| it.pods.len()).sum::<usize>(), unplaced);
    bencher.bench_local(|| plan(world));
}

#[divan::bench(args = SIZES, sample_count = 10)]
fn burst_of_twenty_to_a_shape(bencher: Bencher, nodes: usize) {
    let mut world = cluster(nodes, 75..100);
    assorted(&mut world, nodes / 10, 20);
    bench_plan(bencher, &world, 0);
}

#[divan::bench(args = SIZES, sample_count = 10)]
fn burst_of_pods_that_all_differ(bencher: Bencher, nodes: usize) {
    let mut world = cluster(nodes, 75..100);
    assorted(&mut world, nodes * 2, 1);
    bench_plan(bencher, &world, 0);
}

/// One pod that needs a node, among misfits of this many shapes. Half are too large, and half select no node.
#[divan::bench(args = [0, 10, 10_000], sample_count = 10)]
fn one_pod_among_ten_thousand_misfits(bencher: Bencher, shapes: usize) {
    let mut world = cluster(5000, 75..100);
    let misfit = |at: usize| -> ClassBuilder {
        let app = format!("misfit-{at}");
        if at.is_multiple_of(2) {
            class(&app, 50_000 + at as i64, 128)
        } else {
            class(&app, 100, 128).select("pool", &app)
        }
    };
    (0..shapes).for_each(|at| world.create(&misfit(at).build(), 10_000 / shapes));
    world.create(&class("web", 7000, 1024).build(), 1);
    bench_plan(bencher, &world, if shapes == 0 { 0 } else { 10_000 });
}

#[divan::bench(args = SIZES, sample_count = 20)]
fn nothing_pending(bencher: Bencher, nodes: usize) {
    let world = cluster(nodes, 75..100);
    bencher.bench_local(|| plan(&world));
}

#[divan::bench(args = SIZES, sample_count = 20)]
fn templates_at_rest(bencher: Bencher, nodes: usize) {
    let mut world = cluster(nodes, 75..100);
    bencher.bench_local(|| world.resolve());
}

#[divan::bench(args = SIZES, sample_count = 20)]
fn batching_with_a_burst_pending(bencher: Bencher, nodes: usize) {
    let mut world = cluster(nodes, 75..100);
    assorted(&mut world, nodes / 10, 20);
    let mut batch = Batch::default();
    bencher.bench_local(|| batch.hold_until(&world.inputs()));
}

/// A little more than half of the nodes are underused, and most of those can go.
#[divan::bench(args = SIZES, sample_count = 10)]
fn scale_down_pass(bencher: Bencher, nodes: usize) {
    let world = cluster(nodes, 15..80);
    let pass = || {
        let mut simulation = Simulation::new(&world.cluster);
        scale_up::plan(&world.inputs(), &mut simulation);
        ScaleDown::default().plan(&world.inputs(), &mut simulation, None, &|| false).expect("nothing interrupts it")
    };
    assert!(pass().unneeded.len() > nodes / 5);
    bencher.bench_local(pass);
}
