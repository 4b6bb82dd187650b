//! What people, upgrades and other autoscalers do to a group, and we must not undo.

use nodetide_core::{actuator::calls::CloudCall, node_group::Upgrade, plan::notice::Notice};

use crate::{
    cases::{with, world_of},
    cloud::{Boot, Group, Kind, Life},
    world::{MINUTE, SECOND, World},
};

fn staying(world: &World) -> Vec<&str> {
    world.groups[0].machines.iter().filter(|machine| machine.counts()).map(|machine| machine.uid.as_str()).collect()
}

#[test]
fn an_instance_that_a_person_protected_stays_protected() {
    let mut world = world_of(Group::new("a", Kind::Goal, 3), 0, 0);
    let machine = &mut world.groups[0].machines[1];
    (machine.protected, machine.protected_by_hand_at) = (true, Some(-10 * MINUTE));
    world.start();
    world.run(5 * MINUTE);
    assert_eq!((staying(&world), world.is_tainted("a-2")), (vec!["a-2"], false));
}

#[test]
fn a_group_that_protects_every_new_instance_still_shrinks() {
    let mut world = world_of(with(Group::new("a", Kind::Goal, 3), |it| it.protects_new = true), 0, 1);
    world.start();
    world.run(5 * MINUTE);
    assert_eq!(world.groups[0].size, 1);
    assert!(
        !world.calls.iter().any(|(_, call)| matches!(call, CloudCall::Protect { .. } | CloudCall::Unprotect { .. }))
    );
}

#[test]
fn a_machine_that_a_person_stopped_stays_and_is_named() {
    for boot in [Boot::Works, Boot::NeverJoins] {
        let mut world = world_of(with(Group::new("a", Kind::Counted, 1), |it| it.boot = boot), 0, 0);
        world.groups[0].machines[0].life = Life::StoppedByHandAt(world.now);
        world.start();
        world.run(20 * MINUTE);
        assert_eq!((staying(&world), &world.report().node_groups.groups[0].blocked), (vec!["a-1"], &None));
        assert_eq!(world.warnings(), "stopped by someone else and left alone: a-1");
    }
}

#[test]
fn nothing_is_drained_or_removed_during_an_upgrade() {
    for boot in [Boot::Works, Boot::NeverJoins] {
        let mut world = world_of(with(Group::new("a", Kind::Goal, 1), |it| it.boot = boot), 0, 0);
        world.groups[0].upgrading_since = Some(-MINUTE);
        world.start();
        world.run(10 * MINUTE);
        assert!(matches!(world.report().node_groups.groups[0].upgrade, Upgrade::UnderWay(_)));
        assert!(world.notices.iter().all(|notice| !matches!(notice, Notice::DrainStarted { .. })));
        world.groups[0].upgrading_since = None;
        world.run_until(3 * MINUTE, |world| world.groups[0].size == 0);
    }
}

#[test]
fn an_upgrade_that_begins_during_a_drain_keeps_the_instance() {
    let mut world = world_of(Group::new("a", Kind::Goal, 1), 0, 0);
    world.start();
    world.run_until(2 * MINUTE, |world| world.is_tainted("a-1"));
    world.groups[0].upgrading_since = Some(world.now);
    world.run(3 * MINUTE);
    assert_eq!(world.removals(), []);
}

#[test]
fn the_minimum_is_made_of_nodes_that_take_pods_and_a_cordon_buys_nothing() {
    let mut world = world_of(Group::new("a", Kind::Goal, 2), 2, 2);
    ["a-1", "a-2"].iter().for_each(|name| world.kube.edit_node(&(*name).into(), |node| node.unschedulable = true));
    world.start();
    world.run(2 * MINUTE);
    assert_eq!(world.sizes_written("a"), [0; 0]);
    world.groups[0].resize_by_hand(4, world.now);
    world.run(10 * MINUTE);
    assert_eq!(staying(&world), ["a-1", "a-2", "a-3", "a-4"]);
}

#[test]
fn a_rival_holds_removals_and_no_increase() {
    let mut world = world_of(Group::new("a", Kind::Goal, 1), 0, 0);
    world.add(with(Group::new("stuck", Kind::Goal, 1), |it| it.boot = Boot::NeverJoins), 0, 1);
    world.has_rival = true;
    world.start();
    world.run(6 * MINUTE);
    assert_eq!((world.removals().len(), world.is_tainted("a-1")), (0, false));
    assert_eq!(world.notices.iter().filter(|notice| matches!(notice, Notice::WaitingForRival { .. })).count(), 1);
    world.kube.apps[0].replicas = 2;
    world.run_until(10 * SECOND, |world| world.groups[0].size == 2);
    world.has_rival = false;
    world.run_until(MINUTE, |world| !world.removals().is_empty());
}
