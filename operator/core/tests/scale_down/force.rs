//! `lifecycle.forceAfter`.

use nodetide_core::{
    actuator::calls::{ClusterCall, ClusterError},
    model::*,
    settings::{DrainBudget, NodeCount},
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

#[test]
fn forced_drains_take_turns_at_a_sound_budget() {
    let mut world = World::new();
    world.add_group("a", 3);
    world.run_on(app("quorum", 3000), &["a-0", "a-1", "a-2"]);
    world.min_available.insert("quorum", 2);
    world.config.budgets = vec![DrainBudget::of(NodeCount::Exactly(3))];
    world.policy("a").lifecycle.force_after = Some(seconds(1));
    // The successors take longer to become ready than a drain waits for a refused eviction.
    world.new_nodes_break_pods = true;
    for node in ["a-0", "a-1", "a-2"] {
        world.annotate(node, REPLACE_ANNOTATION, "true");
    }
    for moved in 1..=3 {
        world.run(200);
        assert_eq!(world.evicted.len(), moved);
        world.edit_pods("quorum", |pod| pod.ready = true);
    }
    assert_eq!((world.gone().len(), deletions(&world)), (3, 0));
}
