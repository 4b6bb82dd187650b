//! The room of pods that are stopping.

use nodetide_core::model::UNNEEDED_TAINT;

use crate::world::{World, app, seconds};

/// The pod on `a-0` has room on `a-1` only once `old` has gone, whose grace period has this long to run.
fn world(grace_left: i64) -> World {
    let mut world = World::with_one_to_move(app("web", 1000));
    world.run_on(app("old", 1500), &["a-1"]);
    let deadline = world.now + seconds(grace_left);
    world.edit_pods("old", |pod| pod.deleting = Some(deadline));
    world
}

#[test]
fn the_timer_runs_on_the_strength_of_that_room_but_the_drain_waits_for_it() {
    let mut world = world(30);
    world.run(20);
    assert_eq!(world.reason("a-0"), "AwaitingTerminatingPods");
    assert!(world.node("a-0").taint(UNNEEDED_TAINT).is_some() && !world.is_draining("a-0"));
    let old = world.cluster.pods().find(|pod| pod.deleting.is_some()).unwrap().key.clone();
    world.cluster.remove_pod(&old);
    world.until(2, |world| world.is_draining("a-0"));
}

#[test]
fn a_pod_that_is_stuck_frees_no_room() {
    let mut world = world(-60);
    world.run(5);
    assert!(world.reason("a-0") == "NoPlaceToMovePods" && world.is_unmarked("a-0"));
}
