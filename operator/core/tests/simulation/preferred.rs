//! The way back from a fallback group to the preferred one.

use nodetide_core::{SignedDuration, model::InterruptionKind::SpotInterruption, settings::Consolidation};

use crate::{
    cases::with,
    cloud::{Group, Kind, NODE_CPU},
    kube::App,
    world::{MINUTE, Millis, SECOND, World},
};

/// Four pods on one large fallback node. Each would fill a node of the preferred group, which can launch so many.
fn world(capacity: usize, seed: u64) -> World {
    let mut world = World::new(seed);
    world.settings.config.scale_down.consolidation = Consolidation::Replace;
    world.settings.config.scale_down.replace_min_node_age = SignedDuration::from_mins(2);
    world.add(with(Group::new("spot", Kind::Goal, 0), |it| it.capacity = capacity), 0, 10).priority = 10;
    world.add(with(Group::new("fallback", Kind::Goal, 1), |it| it.cpu = 4 * NODE_CPU), 0, 10);
    world.kube.add_app(App { replicas: 4, cpu: 3000, ..App::default() });
    world.run(3 * SECOND);
    world.start();
    world
}

fn sizes(world: &World) -> (u32, u32) {
    (world.groups[0].size, world.groups[1].size)
}

#[test]
fn the_pods_go_back_to_several_smaller_nodes_whenever_the_operator_crashes() {
    for second in (0..60).step_by(3) {
        let mut world = world(10, second);
        world.run(second as Millis * SECOND);
        world.start();
        world.run(5 * MINUTE);
        let outcome = (sizes(&world), world.checker.bought, world.tally("evictions"));
        assert_eq!(outcome, ((4, 0), 4, 4), "after a crash at {second} s");
    }
}

#[test]
fn a_group_that_is_still_out_of_stock_is_tried_once_an_hour_at_most() {
    let mut world = world(0, 1);
    world.run(10 * MINUTE);
    world.groups[0].capacity = 10;
    world.run(45 * MINUTE);
    assert_eq!((sizes(&world), world.tally("evictions")), ((0, 1), 0));
    world.run_until(15 * MINUTE, |world| sizes(world) == (4, 0));
}

#[test]
fn each_return_that_does_not_last_doubles_the_wait_for_the_next() {
    let mut world = world(10, 1);
    world.run_until(5 * MINUTE, |world| sizes(world) == (4, 0));
    for hours in [1, 2] {
        world.run(MINUTE);
        world.groups[0].capacity = 0;
        for node in world.kube.nodes.keys().filter(|name| name.starts_with("spot")).cloned().collect::<Vec<_>>() {
            world.give_notice(&node, SpotInterruption, Some(2 * MINUTE));
        }
        world.run(10 * MINUTE);
        world.groups[0].capacity = 10;
        world.run(hours * 60 * MINUTE - 15 * MINUTE);
        assert_eq!((sizes(&world), world.kube.pending()), ((0, 1), 0), "in the pause of {hours} h");
        world.run_until(15 * MINUTE, |world| sizes(world) == (4, 0));
    }
}
