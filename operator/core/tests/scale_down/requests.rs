//! The annotations `nodetide.io/replace` and `nodetide.io/remove`.

use nodetide_core::{
    actuator::calls::{ClusterCall, ClusterError},
    model::*,
    node_group::Blocked,
    settings::{DrainBudget, NodeCount},
};

use crate::world::{World, app, seconds};

#[test]
fn replace_keeps_the_size_and_remove_buys_only_what_is_needed() {
    let cases = [
        (REPLACE_ANNOTATION, 1000, 0, 1),
        (REMOVE_ANNOTATION, 1000, 0, 0),
        (REMOVE_ANNOTATION, 3000, 0, 1),
        (REMOVE_ANNOTATION, 1000, 2, 1),
    ];
    for (annotation, millicores, minimum, bought) in cases {
        let mut world = World::with_one_to_move(app("web", millicores));
        world.group("a").scale_down.enabled = false;
        world.group("a").bounds.min = minimum;
        world.annotate("a-0", annotation, "true");
        world.until(60, |world| {
            assert!(!world.has_unschedulable_pod());
            world.gone() == ["a-0"]
        });
        world.run(60);
        assert_eq!((world.nodes_bought(), world.evicted.len()), (bought, 1), "{annotation} {millicores} {minimum}");
    }
}

#[test]
fn budgets_and_protections_hold_a_request_and_nothing_is_bought_meanwhile() {
    type Hold = fn(&mut World);
    let holds: [(&str, Hold); 4] = [
        ("DrainBudgetReached", |world| world.config.budgets = vec![DrainBudget::of(NodeCount::Exactly(0))]),
        ("NotEnoughPdb", |world| world.min_available.extend([("web", 4)])),
        ("ScaleDownDisabledAnnotation", |world| world.annotate("a-0", "karpenter.sh/do-not-disrupt", "true")),
        ("BlockedByPod", |world| {
            world.run_on(app("pinned", 10).with(|pod| pod.eviction.safe_to_evict = Some(SafeToEvict::No)), &["a-0"]);
        }),
    ];
    for (reason, hold) in holds {
        let mut world = World::with_full_group(2);
        hold(&mut world);
        world.annotate("a-0", REPLACE_ANNOTATION, "true");
        world.run(60);
        assert_eq!((world.reason("a-0"), world.nodes_bought(), world.evicted.len()), (reason, 0, 0));
    }
}

#[test]
fn another_group_supplies_the_room_when_the_nodes_own_cannot() {
    let mut world = World::with_full_group(1);
    world.add_group("b", 0);
    world.group("a").blocked = Some(Blocked::CannotLaunch("launches are suspended".into()));
    world.annotate("a-0", REPLACE_ANNOTATION, "true");
    world.until(60, |world| world.gone() == ["a-0"]);
    world.group("a").blocked = None;
    world.run(60);
    assert_eq!((world.group("a").target, world.group("b").target), (0, 1));
}

#[test]
fn a_drain_that_keeps_failing_does_not_buy_again_and_again() {
    let mut world = World::with_full_group(2);
    world.group("a").scale_down.enabled = false;
    world.annotate("a-0", REPLACE_ANNOTATION, "true");
    world.fault = Box::new(|call| {
        let is_eviction = matches!(call, ClusterCall::Evict { .. });
        is_eviction.then(|| ClusterError::Failed("a webhook says no".into()))
    });
    world.run(2 * 3600);
    assert!(world.undone().len() > 10);
    assert_eq!(world.nodes_bought(), 1);
}

#[test]
fn withdrawing_the_request_leaves_no_mark_and_the_new_node_goes_again() {
    let mut world = World::with_full_group(2);
    world.annotate("a-0", REPLACE_ANNOTATION, "true");
    world.run(10);
    world.edit_node("a-0", |node| {
        node.annotations = node
            .annotations
            .iter()
            .filter(|(key, _)| **key != REPLACE_ANNOTATION)
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect();
    });
    world.run(90);
    assert!(world.is_unmarked("a-0") && world.evicted.is_empty());
    assert_eq!((world.nodes_bought(), world.group("a").target), (1, 2));
}

#[test]
fn one_new_node_does_not_stand_in_for_two_old_ones() {
    let mut world = World::new();
    world.add_group("a", 4);
    world.run_on(app("web", 500), &["a-0", "a-1", "a-2", "a-3"]);
    world.config.budgets = vec![DrainBudget::of(NodeCount::Exactly(2))];
    world.group("a").scale_down.enabled = false;
    world.annotate("a-0", REPLACE_ANNOTATION, "true");
    world.run(1);
    world.boot = seconds(1_000_000);
    world.annotate("a-1", REPLACE_ANNOTATION, "true");
    world.until(60, |world| world.gone() == ["a-0"]);

    let group = world.group("a");
    (group.target, group.upcoming) = (group.target - 1, 0);
    group.blocked = Some(Blocked::CannotLaunch("there is no capacity".into()));
    world.until(30, |world| world.gone().len() == 2);
    world.group("a").blocked = None;
    world.run(10);
    assert_eq!(world.group("a").target, 4);
}

/// The pod of `a-0` fits on `a-1` only once the pod there, which is terminating, has gone.
fn beside_a_terminating_pod() -> World {
    let mut world = World::new();
    world.add_group("a", 2);
    world.group("a").scale_down.enabled = false;
    world.run_on(app("web", 3000), &["a-0"]);
    world.run_on(app("old", 3000).with(|pod| pod.eviction.grace_period = seconds(600)), &["a-1"]);
    let deadline = world.now + seconds(600);
    world.edit_pods("old", |pod| pod.deleting = Some(deadline));
    world.annotate("a-0", REMOVE_ANNOTATION, "true");
    world.run(10);
    assert_eq!((world.reason("a-0"), world.nodes_bought(), world.evicted.len()), ("AwaitingTerminatingPods", 0, 0));
    world
}

#[test]
fn nothing_is_bought_for_pods_that_fit_once_a_terminating_pod_has_gone() {
    let mut world = beside_a_terminating_pod();
    world.edit_pods("old", |pod| pod.placement = Placement::Bound("elsewhere".into()));
    world.until(30, |world| world.gone() == ["a-0"]);
    assert_eq!(world.nodes_bought(), 0);
}

#[test]
fn terminating_pods_are_waited_for_no_longer_than_a_boot_even_if_new_ones_keep_coming() {
    let mut world = beside_a_terminating_pod();
    for _ in 0..6 {
        let deadline = world.now + seconds(600);
        world.edit_pods("old", |pod| pod.deleting = Some(deadline));
        world.run(10);
    }
    assert_eq!(world.nodes_bought(), 1);
}
