//! The operator crashes at every second of a replacement, and nothing is bought twice or left behind.

use nodetide_core::model::{InterruptionKind, REPLACE_ANNOTATION};

use crate::{
    cloud::{Boot, Group, Kind},
    kube::App,
    rolls::full_group,
    world::{MINUTE, SECOND, World},
};

/// After `begin`, every one of so many `nodes` is due.
fn crash_at_every_second(nodes: u32, begin: fn(&mut World)) {
    let is_over = |world: &World| world.removals().len() >= nodes as usize;
    for second in 0.. {
        let kind = if second % 2 == 0 { Kind::Goal } else { Kind::Counted };
        let mut world = full_group(kind, nodes);
        // Calls then take so long that a crash can fall between any two.
        (world.rng, world.faults.slow) = (fastrand::Rng::with_seed(second), true);
        begin(&mut world);
        world.run(second as i64 * SECOND);
        if is_over(&world) {
            return;
        }
        world.start();
        world.faults.slow = false;
        world.run_until(5 * MINUTE, is_over);
        world.run(10 * SECOND);
        // A termination that may have been sent before never lowers the size, so the cloud launches one more.
        let repeated = world.removals().iter().filter(|(_, shrinks)| !shrinks).count() as u32;
        let outcome = (world.checker.bought as u32, world.tally("evictions") as u32, world.groups[0].size - repeated);
        assert_eq!(outcome, (nodes, nodes, nodes), "after a crash at {second} s");
    }
}

#[test]
fn of_a_roll() {
    crash_at_every_second(2, |world| world.publish(0, Boot::Works));
}

#[test]
fn of_a_request() {
    crash_at_every_second(1, |world| world.annotate("a-1", REPLACE_ANNOTATION, true));
}

#[test]
fn of_an_interruption() {
    crash_at_every_second(1, |world| world.give_notice("a-1", InterruptionKind::SpotInterruption, Some(3 * MINUTE)));
}

#[test]
fn of_a_request_in_a_group_at_its_maximum() {
    for second in 0..40 {
        let mut world = World::new(second);
        let kind = if second % 2 == 0 { Kind::Goal } else { Kind::Counted };
        world.add(Group::new("a", kind, 2), 0, 2).scale_down.enabled = false;
        world.kube.add_app(App { replicas: 2, cpu: 1500, ..App::default() });
        world.run(3 * SECOND);
        world.start();
        world.faults.slow = true;
        world.annotate("a-1", REPLACE_ANNOTATION, true);
        world.run(second as i64 * SECOND);
        world.start();
        world.faults.slow = false;
        world.run(5 * MINUTE);
        assert_eq!((world.groups[0].launched, world.groups[0].size), (3, 2), "after a crash at {second} s");
    }
}
