//! The soft taint on nodes that only short pods keep.

use nodetide_core::{
    model::*,
    settings::{Consolidation, Mode},
    testing::ClassBuilder,
};

use crate::world::{World, app, seconds};

fn build(millicores: i64) -> ClassBuilder {
    app("build", millicores).with(|class| class.owner = None)
}

/// Four nodes with one such pod each.
fn world(pod: ClassBuilder) -> World {
    let mut world = World::new();
    world.add_group("a", 4);
    world.run_on(pod, &["a-0", "a-1", "a-2", "a-3"]);
    world
}

fn steered(world: &mut World) -> Vec<String> {
    world.run(30);
    assert!(world.evicted.is_empty() && world.gone().is_empty());
    let tainted = world.cluster.nodes().filter(|node| node.taint(UNNEEDED_TAINT).is_some());
    tainted.map(|node| node.name.to_string()).collect()
}

#[test]
fn as_many_nodes_are_left_open_as_the_pods_need() {
    type Change = fn(&mut World);
    let pinned = |class: &mut PodClass| class.eviction.safe_to_evict = Some(SafeToEvict::No);
    let cases: [(&str, ClassBuilder, Change, usize); 9] = [
        ("one node would do", build(1000), |_| {}, 3),
        ("two would", build(2000), |_| {}, 2),
        ("all are needed", build(2100), |_| {}, 0),
        ("each needs a node", build(100).avoid("build", HOSTNAME_LABEL), |_| {}, 0),
        ("a minimum", build(1000), |w| w.group("a").bounds.min = 3, 1),
        ("only empty nodes go", build(1000), |w| w.group("a").scale_down.consolidation = Consolidation::Empty, 3),
        ("no scale-down", build(1000), |w| w.group("a").scale_down.enabled = false, 0),
        ("a dry run", build(1000), |w| w.config.mode = Mode::DryRun, 0),
        ("the pods of a ReplicaSet do not end", app("web", 1000).with(pinned), |_| {}, 0),
    ];
    for (case, pod, change, expected) in cases {
        let mut world = world(pod);
        change(&mut world);
        assert_eq!(steered(&mut world).len(), expected, "{case}");
    }
}

#[test]
fn the_pods_are_steered_to_a_node_that_stays_anyway() {
    let mut world = world(build(500));
    world.run_on(app("database", 500).with(|class| class.eviction.safe_to_evict = Some(SafeToEvict::No)), &["a-0"]);
    assert_eq!(steered(&mut world), ["a-1", "a-2", "a-3"]);
}

#[test]
fn the_taint_starts_no_timer_and_ends_when_the_pods_prove_long() {
    let mut world = world(build(1000));
    let before = steered(&mut world);
    world.restart();
    assert_eq!(steered(&mut world), before);

    let ended = world.cluster.node_pods(&"a-0".into()).pods[0].key.clone();
    world.cluster.remove_pod(&ended);
    assert!(world.until(20, |world| world.is_draining("a-0")) >= 10);

    world.now += seconds(30 * 60);
    world.run(30);
    assert!(["a-1", "a-2", "a-3"].iter().all(|node| world.is_unmarked(node)));
}

#[test]
fn one_pod_is_no_stream() {
    let mut world = World::with_one_to_move(build(500));
    assert!(steered(&mut world).is_empty());
    world.run_on(build(500), &["a-0"]);
    assert_eq!(steered(&mut world), ["a-0"]);
}
