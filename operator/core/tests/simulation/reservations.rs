//! Capacity that is reserved and paid for is filled first, and is not consolidated away from.

use nodetide_core::settings::Consolidation;

use crate::{
    cases::with,
    cloud::{Group, Kind},
    kube::App,
    world::{MINUTE, World},
};

/// The first group has two reserved machines. The second is both cheaper and preferred.
fn world() -> World {
    let mut world = World::new(1);
    world.settings.config.scale_down.consolidation = Consolidation::Replace;
    world.add(with(Group::new("reserved", Kind::Goal, 0), |it| it.reserved = 2), 0, 10).hourly_price = Some(2.0);
    let cheap = world.add(Group::new("cheap", Kind::Goal, 0), 0, 10);
    (cheap.priority, cheap.hourly_price) = (1, Some(1.0));
    world
}

fn sizes(world: &World) -> [u32; 2] {
    [world.groups[0].size, world.groups[1].size]
}

#[test]
fn a_reservation_is_filled_first_and_no_further_and_stays_when_the_load_goes() {
    let mut world = world();
    // Pods of several sizes would otherwise be bought for together, by price.
    world.kube.add_app(App { replicas: 3, cpu: 3000, ..App::default() });
    world.kube.add_app(App { replicas: 2, cpu: 2500, ..App::default() });
    world.start();
    world.run(20 * MINUTE);
    assert_eq!((sizes(&world), world.kube.pending(), world.removals().len()), ([2, 3], 0, 0));

    (world.kube.apps[0].replicas, world.kube.apps[1].replicas) = (0, 0);
    world.start();
    world.run(20 * MINUTE);
    assert_eq!(sizes(&world), [2, 0]);

    let node = world.report().node_groups.group(&world.groups[0].id()).unwrap().members[0].node.clone().unwrap();
    world.kube.edit_node(&node, |node| node.unschedulable = true);
    world.run(20 * MINUTE);
    assert_eq!(sizes(&world), [1, 0]);

    world.groups[0].reserved = 0;
    world.run(20 * MINUTE);
    assert_eq!(sizes(&world), [0, 0]);
}

#[test]
fn pods_do_not_wait_for_a_reservation_that_gives_no_machine() {
    let mut world = world();
    world.groups[0].capacity = 0;
    world.kube.add_app(App { replicas: 2, cpu: 3000, ..App::default() });
    world.start();
    world.run_until(3 * MINUTE, |world| world.groups[1].size == 2 && world.kube.pending() == 0);
}
