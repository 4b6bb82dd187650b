//! The search against a first fit that asks every node.

use fastrand::Rng;
use jiff::Timestamp;

use super::*;
use crate::{
    cluster::Cluster,
    model::{HOSTNAME_LABEL, Key, NodeTerm, Selector, ZONE_LABEL},
    node_group::NodeGroups,
    settings::Config,
    testing::{ClassBuilder, class, cluster, node},
};

const RACK_LABEL: &str = "rack";
const APPS: usize = 12;

fn some_node(number: usize, rng: &mut Rng) -> Node {
    let mut node = node(&format!("node-{number}"), rng.i64(2..6) * 1000, 8192).resource("gpu", rng.i64(0..4));
    if rng.u8(..20) > 0 {
        node = node.zone(&rng.u8(..3).to_string()).label(RACK_LABEL, &rng.u8(..60).to_string());
    }
    if rng.u8(..10) == 0 { node.taint("dedicated", "") } else { node }.build()
}

fn with_some_rule(class: ClassBuilder, rng: &mut Rng) -> ClassBuilder {
    let (app, key) = (format!("app-{}", rng.usize(..APPS)), [HOSTNAME_LABEL, ZONE_LABEL, RACK_LABEL][rng.usize(..3)]);
    let in_zone = |zone: u8| NodeTerm { labels: Selector::of([(ZONE_LABEL, zone.to_string())]), name: Vec::new() };
    match rng.u8(..14) {
        0 | 1 => class.avoid(&app, key),
        2 => class.near(&app, key),
        3 => class.spread(key, rng.u32(1..4)),
        4 => class.spread(key, 1).constrain(|rules| rules.spread[0].honor_taints = true),
        5 => class.host_port(rng.u16(80..82)),
        6 => class.request("gpu", rng.i64(1..3)),
        7 => class.select(ZONE_LABEL, &rng.u8(..3).to_string()),
        8 => class.constrain(|rules| rules.node_affinity = Some(vec![in_zone(0), in_zone(rng.u8(..3))])),
        9 => class.tolerate("dedicated"),
        _ => class,
    }
}

fn some_cluster(rng: &mut Rng) -> Cluster {
    let nodes: Vec<Node> = (0..rng.usize(2..200)).map(|number| some_node(number, rng)).collect();
    let some_class = |number| {
        let plain = class(&format!("app-{}", number % APPS), rng.i64(1..900), 64);
        with_some_rule(with_some_rule(plain, rng), rng).build()
    };
    let classes: Vec<_> = (0..2 * APPS).map(some_class).collect();
    let some_pod = |number| {
        classes[rng.usize(..classes.len())].on(&format!("pod-{number}"), &nodes[rng.usize(..nodes.len())].name)
    };
    let pods: Vec<Pod> = (0..nodes.len() * 2).map(some_pod).collect();
    cluster(nodes, pods)
}

/// Moves a node's pods to the first of the `open` nodes that takes each, or names the pod that none takes.
fn vacate_slowly(simulator: &mut RemovalSimulator, node: &Name, pods: &[&Pod], open: &[NodeIx]) -> Option<Key> {
    let index = simulator.simulation.find(node).unwrap();
    let checkpoint = simulator.simulation.checkpoint();
    let assumed = simulator.drain(node, index);
    assert_eq!(assumed, []);
    for PodToMove { class, kind } in simulator.pods_to_move(node, pods, assumed) {
        let simulation = &mut *simulator.simulation;
        let Some(first) = open.iter().find(|other| **other != index && simulation.fits(&class, **other)) else {
            simulation.undo(checkpoint);
            let PodKind::Running(pod) = kind else { panic!("only running pods are moved here") };
            return Some(pod.key.clone());
        };
        simulation.place(&class, *first);
    }
    None
}

#[test]
fn every_pod_goes_to_the_first_node_that_takes_it() {
    let (node_groups, config) = (NodeGroups::default(), Config::default());
    let (mut vacated, mut kept) = (0, 0);
    for seed in 0..200 {
        let cluster = some_cluster(&mut Rng::with_seed(seed));
        let inputs =
            Inputs { cluster: &cluster, node_groups: &node_groups, config: &config, now: Timestamp::UNIX_EPOCH };
        let (mut fast_simulation, mut slow_simulation) = (Simulation::new(&cluster), Simulation::new(&cluster));
        let mut open: Vec<NodeIx> = fast_simulation.nodes().collect();
        let mut fast = RemovalSimulator::new(inputs, &mut fast_simulation, cluster.nodes());
        let mut slow = RemovalSimulator::new(inputs, &mut slow_simulation, cluster.nodes());
        for Node { name, .. } in cluster.nodes().collect::<Vec<_>>().into_iter().rev() {
            if fast.check_not_destination(name).is_err() {
                continue;
            }
            let pods: Vec<&Pod> = cluster.node_pods(name).pods.iter().map(|pod| &**pod).collect();
            match (fast.vacate(name, &pods).map(drop), vacate_slowly(&mut slow, name, &pods, &open)) {
                (Ok(()), None) => {
                    open.retain(|node| slow.simulation.find(name) != Some(*node));
                    vacated += 1;
                }
                (Err(UnremovableReason::NoRoom { pod, .. }), Some(expected)) if pod == expected => kept += 1,
                differing => panic!("seed {seed}, {name}: {differing:?}"),
            }
        }
        for node in open {
            assert!(fast.simulation.placed(node).eq(slow.simulation.placed(node)), "seed {seed}");
        }
    }
    assert!(vacated > 1000 && kept > 1000, "{vacated} vacated, {kept} kept");
}

#[test]
fn a_pod_that_needs_a_feature_keeps_no_other_pod_from_the_nodes_without_it() {
    let declaring_nothing = |name| node(name, 4000, 8192).with(|node| node.features = ["Other"].into_iter().collect());
    let needy =
        class("needy", 100, 64).constrain(|rules| rules.features = vec!["Rare".into()]).build().on("needy", "a");
    let plain = class("plain", 100, 64).build().on("plain", "b");
    let cluster = cluster(["a", "b", "c"].map(|name| declaring_nothing(name).build()), [needy.clone(), plain.clone()]);
    let (node_groups, config) = (NodeGroups::default(), Config::default());
    let inputs = Inputs { cluster: &cluster, node_groups: &node_groups, config: &config, now: Timestamp::UNIX_EPOCH };
    let mut simulation = Simulation::new(&cluster);
    let mut simulator = RemovalSimulator::new(inputs, &mut simulation, cluster.nodes());
    assert!(simulator.vacate(&"a".into(), &[&needy]).is_err());
    assert!(simulator.vacate(&"b".into(), &[&plain]).is_ok());
}
