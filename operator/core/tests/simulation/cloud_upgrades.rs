//! A roll beside the cloud's own upgrade, which would replace the same nodes.

use nodetide_core::{SignedDuration, actuator::calls::CloudCall};

use crate::{
    cases::world_of,
    cloud::{Boot, Group, Kind},
    world::{MINUTE, World},
};

/// Two full nodes that are out of date, a few minutes into an upgrade. Listings are far apart.
fn upgrading() -> World {
    let mut world = world_of(Group::new("a", Kind::Goal, 2), 0, 2);
    world.set_lifecycle(|lifecycle| lifecycle.replace_out_of_date = true);
    world.settings.config.refresh_interval = SignedDuration::from_mins(10);
    world.publish(0, Boot::Works);
    world.groups[0].upgrading_since = Some(-MINUTE);
    world.start();
    world.run(3 * MINUTE);
    world
}

fn has_bought(world: &World) -> bool {
    world.calls.iter().any(|(_, call)| matches!(call, CloudCall::Resize { .. } | CloudCall::Launch { .. }))
}

#[test]
fn a_roll_buys_nothing_until_the_upgrade_is_over() {
    let mut world = upgrading();
    assert!(!has_bought(&world));
    world.groups[0].upgrading_since = None;
    world.run_until(2 * MINUTE, has_bought);
}

/// An instance refresh gives the group its new launch template only as it ends.
#[test]
fn a_read_from_before_the_end_of_the_upgrade_buys_nothing() {
    let mut world = upgrading();
    let group = &mut world.groups[0];
    (group.image, group.upgrading_since) = (group.machines[0].image, None);
    world.run(3 * MINUTE);
    assert!(!has_bought(&world) && world.report().plan.down.due.is_empty());
}
