//! An instance that has worked is never taken for one that is starting, and is not ended under its pods.

use nodetide_core::{SignedDuration, model::Name, node_group::MemberState};

use crate::{
    cases::world_of,
    cloud::{Group, Kind},
    kube::Event,
    world::{MINUTE, SECOND, World},
};

/// A pod runs on `a-1`, which has just been bought for it.
fn with_a_young_node() -> (World, Name) {
    let mut world = world_of(Group::new("a", Kind::Goal, 0), 0, 1);
    world.start();
    world.run_until(2 * MINUTE, |world| world.kube.pending() == 0);
    world.run(15 * SECOND);
    assert_eq!(state(&world), MemberState::Ready);
    (world, "a-1".into())
}

fn state(world: &World) -> MemberState {
    world.report().node_groups.groups[0].members[0].state
}

/// The Node goes, and nothing collects its pods.
fn delete_node_alone(world: &mut World, name: &Name) {
    world.kubelets.remove(name);
    world.kube.nodes.remove(name);
    world.kube.events.push(Event::Node(name.clone(), None));
}

#[test]
fn a_young_node_that_dies_or_is_deleted_while_the_operator_is_down_is_not_waited_for() {
    for is_deleted in [false, true] {
        let (mut world, name) = with_a_young_node();
        world.process = None;
        if is_deleted {
            world.delete_node(&name);
        } else {
            world.kube.set_ready(&name, false, world.now);
            world.kube.remove_pods(|_| true);
        }
        world.run(5 * SECOND);
        world.start();
        world.run_until(15 * SECOND, |world| world.groups[0].size == 2);
        assert_eq!(state(&world), MemberState::Unready);
    }
}

#[test]
fn an_instance_that_the_cloud_launches_while_the_operator_is_down_is_waited_for() {
    let (mut world, name) = with_a_young_node();
    world.process = None;
    world.groups[0].boot_time = 3 * MINUTE;
    world.groups[0].terminate(&name, world.now);
    world.delete_node(&name);
    world.run(MINUTE);
    world.start();
    world.run_until(3 * MINUTE, |world| world.kube.pending() == 0);
    assert_eq!((world.sizes_written("a"), world.removals()), (vec![1], vec![]));
}

#[test]
fn the_instance_of_a_deleted_node_stays_while_a_pod_names_that_node() {
    for restarts in [false, true] {
        let (mut world, name) = with_a_young_node();
        delete_node_alone(&mut world, &name);
        world.run(MINUTE);
        if restarts {
            world.start();
        }
        world.run(10 * MINUTE);
        assert_eq!((state(&world), world.removals()), (MemberState::Unready, vec![]));
        world.kube.remove_pods(|_| true);
        world.run_until(MINUTE, |world| world.removals().len() == 1);
    }
}

#[test]
fn the_instance_of_a_deleted_node_gets_the_time_of_an_unready_node_across_restarts() {
    let (mut world, name) = with_a_young_node();
    world.settings.policies[0].scale_down.unready_time = SignedDuration::from_mins(10);
    world.reconfigure();
    world.delete_node(&name);
    for _ in 0..3 {
        world.run(3 * MINUTE);
        world.start();
    }
    assert_eq!(world.removals(), []);
    world.run_until(2 * MINUTE, |world| world.removals().len() == 1);
}
