//! Scale-down where a scale-up is always waiting, so that no whole pass gets to its end.

use nodetide_core::{model::DRAINING_TAINT, settings::Mode};

use crate::{
    cases::world_of,
    cloud::{Group, Kind},
    kube::App,
    world::{MINUTE, SECOND, World},
};

/// More nodes than one slice holds, of which so many are busy.
fn harried(busy: usize) -> World {
    let mut world = world_of(Group::new("a", Kind::Counted, 130), 0, busy);
    world.interrupts = true;
    world
}

fn judged(world: &World) -> usize {
    world.report().plan.down.kept.len()
}

#[test]
fn an_overdue_pass_judges_a_slice_and_the_first_quiet_moment_brings_a_whole_one() {
    let mut world = harried(130);
    world.start();
    world.run(10 * SECOND);
    assert_eq!(world.report().planned_down, None);
    world.run_until(10 * SECOND, |world| judged(world) > 0);
    assert_eq!(judged(&world), 100);
    world.interrupts = false;
    world.run(3 * SECOND);
    world.interrupts = true;
    let whole = world.report().planned_down;
    world.run(10 * SECOND);
    assert_eq!((judged(&world), world.report().planned_down), (130, whole));
}

#[test]
fn a_plan_that_has_not_had_to_give_way_reviews_a_drain_at_once() {
    let mut world = World::new(1);
    world.add(Group::new("a", Kind::Goal, 2), 0, 5);
    world.kube.add_app(App { replicas: 2, cpu: 500, ..App::default() });
    world.run(3 * SECOND);
    world.start();
    world.run_until(MINUTE, |world| world.kube.nodes.values().any(|node| node.taint(DRAINING_TAINT).is_some()));
    world.run_until(2 * SECOND, |world| world.tally("evictions") == 1);
}

#[test]
fn slices_alone_remove_every_unneeded_node() {
    let mut world = harried(5);
    world.start();
    world.run_until(5 * MINUTE, |world| world.groups[0].size == 5);
    assert_eq!(world.kube.pending(), 0);
}

#[test]
fn slices_go_on_while_an_increase_cannot_be_sent() {
    let mut world = harried(131);
    world.interrupts = false;
    world.saves_fail = true;
    world.start();
    world.run_until(30 * SECOND, |world| judged(world) > 0);
    assert_eq!((judged(&world), world.sizes_written("a")), (100, vec![]));
}

#[test]
fn a_dry_run_has_no_scale_up_to_delay_and_makes_whole_passes() {
    let mut world = harried(130);
    world.settings.config.mode = Mode::DryRun;
    world.start();
    world.run_until(20 * SECOND, |world| judged(world) > 0);
    assert_eq!(judged(&world), 130);
}
