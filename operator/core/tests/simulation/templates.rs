//! Nodes that are not, or not yet, what their template promised.

use nodetide_core::{
    SignedDuration,
    model::{Effect, Name, Node, Taint},
    node_group::MemberState,
};

use crate::{
    cases::with,
    cloud::{Group, Kind},
    kube::App,
    world::{MINUTE, SECOND, World},
};

fn without_label(node: &mut Node) {
    node.labels = node.labels.with([("pool", "unset")]);
}

/// An empty group `a` whose Nodes are changed as they join, and a pod that needs its label.
fn world_with(on_join: fn(&mut Node)) -> World {
    let mut world = World::new(1);
    world.add(with(Group::new("a", Kind::Goal, 0), |group| group.on_join = on_join), 0, 20);
    world.kube.add_app(App { replicas: 1, cpu: 3000, pool: Some("a".into()), ..App::default() });
    world.start();
    world.run_until(2 * MINUTE, |world| !world.kube.nodes.is_empty());
    world
}

fn first_node(world: &World) -> Name {
    world.kube.nodes.keys().next().unwrap().clone()
}

fn state(world: &World) -> MemberState {
    world.report().node_groups.groups[0].members[0].state
}

#[test]
fn a_node_is_starting_until_its_label_comes_even_across_a_restart() {
    let mut world = world_with(without_label);
    world.run(45 * SECOND);
    world.start();
    world.run(45 * SECOND);
    assert_eq!((state(&world), world.groups[0].size), (MemberState::Starting, 1));
    world.kube.edit_node(&first_node(&world), |node| node.labels = node.labels.with([("pool", "a")]));
    world.run(10 * SECOND);
    assert_eq!((state(&world), world.kube.pending(), world.groups[0].size), (MemberState::Ready, 0, 1));
}

#[test]
fn a_node_is_starting_until_it_has_its_huge_pages() {
    let mut world = World::new(1);
    world.add(Group::new("a", Kind::Goal, 0), 1, 20).template.allocatable = vec![("hugepages-2Mi".into(), 1 << 30)];
    world.start();
    world.run(90 * SECOND);
    assert_eq!(state(&world), MemberState::Starting);
    world.kube.edit_node(&first_node(&world), |node| node.allocatable.set("hugepages-2Mi", 1 << 30));
    world.run(5 * SECOND);
    assert_eq!(state(&world), MemberState::Ready);
}

#[test]
fn a_node_whose_label_never_comes_is_not_stuck_however_short_its_time() {
    let mut world = World::new(1);
    let policy = world.add(with(Group::new("a", Kind::Goal, 0), |group| group.on_join = without_label), 1, 20);
    policy.scale_up.max_node_provision_time = SignedDuration::from_secs(50);
    world.start();
    world.run(10 * MINUTE);
    assert_eq!((state(&world), world.removals()), (MemberState::Ready, vec![]));
    assert_eq!(world.report().policies[&"a".into()].memory[&world.groups[0].id()].backoff, None);
}

#[test]
fn a_node_that_fails_while_its_label_is_awaited_is_unready_and_not_stuck() {
    let mut world = world_with(without_label);
    world.run(30 * SECOND);
    world.kube.set_ready(&first_node(&world), false, world.now);
    world.run(10 * SECOND);
    assert_eq!(state(&world), MemberState::Unready);
}

#[test]
fn two_wrong_nodes_turn_the_pod_to_another_group_and_the_first_is_tried_again_later() {
    let tainted: fn(&mut Node) = |node| node.taints.push(Taint::new("secret", "", Effect::NoSchedule));
    for flaw in [without_label, tainted] {
        let mut world = World::new(1);
        world.add(with(Group::new("a", Kind::Goal, 0), |group| group.on_join = flaw), 0, 20).priority = 10;
        world.add(with(Group::new("b", Kind::Goal, 0), |group| group.pool = "a".into()), 0, 1);
        world.kube.add_app(App { replicas: 1, cpu: 3000, pool: Some("a".into()), ..App::default() });
        world.start();
        world.run_until(15 * MINUTE, |world| !world.kube.pods.is_empty() && world.kube.pending() == 0);
        world.run_until(15 * MINUTE, |world| world.groups[0].size == 0);
        assert!((1..=2).contains(&world.removals().len()) && world.groups[1].size == 1);

        world.groups[0].on_join = |_| {};
        world.kube.apps[0].replicas = 4;
        world.start();
        world.run(5 * SECOND);
        world.run_until(15 * MINUTE, |world| world.kube.pending() == 0);
        assert_eq!(world.groups[0].size, 3);
    }
}
