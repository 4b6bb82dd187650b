//! Nodes that a rollout leaves empty for a while.

use nodetide_core::{
    model::*,
    testing::{ClassBuilder, NAMESPACE},
};

use crate::world::{World, app, seconds};

fn web(kind: OwnerKind, controller: &str) -> ClassBuilder {
    app("web", 3000).with(|class| class.owner = Some(Owner { kind, name: controller.into() }))
}

fn want(world: &mut World, kind: OwnerKind, name: &str, replicas: u32) {
    let key = ControllerKey { namespace: NAMESPACE.into(), owner: Owner { kind, name: name.into() } };
    world.cluster.controllers.entry(key).or_default().replicas = replicas;
}

/// Three nodes with a pod each, which have just been told to stop within a minute.
fn stopping(class: ClassBuilder) -> World {
    let mut world = World::new();
    world.add_group("a", 3);
    world.run_on(class, &["a-0", "a-1", "a-2"]);
    world.run(5);
    let deadline = world.now + seconds(60);
    world.edit_pods("web", |pod| pod.deleting = Some(deadline));
    world
}

/// The same for a Deployment that now wants so many replicas, and whose ReplicaSet wants none.
fn retired(replicas: u32) -> World {
    let mut world = stopping(web(OwnerKind::ReplicaSet, "web-old"));
    want(&mut world, OwnerKind::ReplicaSet, "web-old", 0);
    want(&mut world, OwnerKind::Deployment, "web", replicas);
    world
}

fn end_pods_on(world: &mut World, nodes: &[&str]) {
    for node in nodes {
        for pod in world.cluster.node_pods(&(*node).into()).pods.clone() {
            world.cluster.remove_pod(&pod.key);
        }
    }
}

/// The old pods take 40 s to stop, and their controller a few more to create the new ones.
#[track_caller]
fn assert_successors_get_the_same_nodes(mut world: World, successor: ClassBuilder) {
    world.run(40);
    end_pods_on(&mut world, &["a-0", "a-1", "a-2"]);
    world.run(3);
    let class = successor.build();
    (0..3).for_each(|_| world.create(&class, Placement::Queued));
    world.until(5, |world| world.cluster.pending().len() == 0);
    world.run(90);
    assert_eq!((world.gone().len(), world.bought.len()), (0, 0));
}

#[test]
fn a_stateful_set_gets_its_nodes_back() {
    let class = || web(OwnerKind::StatefulSet, "web");
    assert_successors_get_the_same_nodes(stopping(class()), class());
}

#[test]
fn a_recreated_deployment_gets_its_nodes_back_even_those_whose_pods_went_at_once() {
    for quick in [&[][..], &["a-0", "a-1"]] {
        let mut world = retired(3);
        end_pods_on(&mut world, quick);
        want(&mut world, OwnerKind::ReplicaSet, "web-new", 0);
        assert_successors_get_the_same_nodes(world, web(OwnerKind::ReplicaSet, "web-new"));
    }
}

#[test]
fn a_workload_that_is_scaled_down_loses_its_nodes_at_once() {
    let mut stateful = stopping(web(OwnerKind::StatefulSet, "web"));
    want(&mut stateful, OwnerKind::StatefulSet, "web", 0);
    for mut world in [stateful, retired(0)] {
        world.run(40);
        end_pods_on(&mut world, &["a-0", "a-1", "a-2"]);
        world.until(2, |world| world.gone().len() == 3);
    }
}

#[test]
fn new_pods_that_never_come_hold_the_nodes_for_a_minute() {
    let mut world = retired(3);
    world.run(40);
    end_pods_on(&mut world, &["a-0", "a-1", "a-2"]);
    assert!(world.until(65, |world| world.gone().len() == 3) >= 60);
}
