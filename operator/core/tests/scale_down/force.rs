//! `lifecycle.forceAfter`.

use nodetide_core::{
    actuator::calls::{ClusterCall, ClusterError},
    model::*,
};

use crate::world::{World, app, seconds};

/// `a-0` is to be replaced, and is forced after five minutes.
fn world() -> World {
    let mut world = World::with_full_group(2);
    world.policy("a").lifecycle.force_after = Some(seconds(300));
    world.annotate("a-0", REPLACE_ANNOTATION, "true");
    world
}

fn deletions(world: &World) -> usize {
    world.calls.iter().filter(|call| matches!(call, ClusterCall::DeletePod { .. })).count()
}

#[test]
fn a_closed_budget_and_a_protected_pod_hold_until_then_and_a_restart_does_not_move_the_time() {
    let mut world = world();
    world.min_available.insert("web", 4);
    world.run_on(app("pinned", 10).with(|pod| pod.eviction.safe_to_evict = Some(SafeToEvict::No)), &["a-0"]);
    world.run(200);
    world.restart();
    world.run(99);
    assert_eq!((world.nodes_bought(), world.evicted.len()), (0, 0));
    world.until(60, |world| {
        assert!(!world.has_unschedulable_pod());
        world.gone() == ["a-0"]
    });
    assert_eq!((world.evicted.len(), deletions(&world)), (3, 2), "the protected pod is evicted, not deleted");
}

#[test]
fn a_budget_that_only_paces_the_drain_is_still_obeyed() {
    let mut world = world();
    world.policy("a").lifecycle.force_after = Some(seconds(1));
    world.min_available.insert("web", 3);
    world.until(60, |world| world.gone() == ["a-0"]);
    assert_eq!(deletions(&world), 0);
}

#[test]
fn scale_down_is_never_forced() {
    let mut world = World::with_one_to_move(app("web", 1000));
    world.policy("a").lifecycle.force_after = Some(seconds(1));
    world.min_available.insert("web", 1);
    world.run(300);
    assert_eq!((world.reason("a-0"), world.evicted.len()), ("NotEnoughPdb", 0));
}

#[test]
fn without_the_right_to_delete_pods_the_drain_is_undone_and_says_why() {
    let mut world = world();
    world.min_available.insert("web", 4);
    world.fault = Box::new(|call| {
        matches!(call, ClusterCall::DeletePod { .. }).then(|| ClusterError::Failed("deleting is forbidden".into()))
    });
    world.until(600, |world| !world.undone().is_empty());
    assert!(world.undone()[0].contains("deleting is forbidden"), "{:?}", world.undone());
}
