//! Where the successors of evicted pods land, and the drains that are called off for want of room.

use nodetide_core::{
    model::*,
    node_group::Blocked,
    settings::Headroom,
    testing::{ClassBuilder, resources},
};

use crate::world::{World, app, seconds};

fn stateful(name: &str, millicores: i64) -> ClassBuilder {
    app(name, millicores).with(|class| class.owner = Some(Owner { kind: OwnerKind::StatefulSet, name: name.into() }))
}

/// Nothing on `a-0` yet, 1,800 millicores free on `a-1` and 700 on `a-2`. The scheduler prefers `a-1`.
fn roomy_and_tight() -> World {
    let mut world = World::new();
    world.add_group("a", 3);
    world.run_on(app("base", 2200), &["a-1"]);
    world.run_on(app("other", 3300), &["a-2"]);
    world
}

fn evicted(world: &World) -> Vec<&str> {
    world.evicted.iter().map(|(_, app)| &**app).collect()
}

#[track_caller]
fn assert_all_run_and_nothing_was_bought(world: &World) {
    assert_eq!((world.cluster.pending().len(), &world.bought[..]), (0, &[][..]));
}

#[test]
fn a_small_pod_waits_until_the_large_one_has_landed_whatever_their_priorities() {
    for (priority, lag) in [(0, 0), (0, 6), (-5, 0), (5, 0), (-100, 0)] {
        let mut world = roomy_and_tight();
        (world.shutdown, world.lag) = (seconds(20), lag);
        world.run_on(stateful("db", 1500), &["a-0"]);
        world.run_on(app("web", 400).with(|class| class.priority = priority), &["a-0"]);
        world.until(70, |world| world.gone() == ["a-0"]);
        assert_eq!(evicted(&world), ["db", "web"], "priority {priority}");
        assert_all_run_and_nothing_was_bought(&world);
    }
}

#[test]
fn that_order_outlasts_a_restart() {
    let mut world = roomy_and_tight();
    world.shutdown = seconds(20);
    world.run_on(stateful("db", 1500), &["a-0"]);
    world.run_on(app("web", 400), &["a-0"]);
    world.until(20, |world| !world.evicted.is_empty());
    world.restart();
    world.until(60, |world| world.gone() == ["a-0"]);
    assert_all_run_and_nothing_was_bought(&world);
}

#[test]
fn that_order_holds_across_drains() {
    let mut world = roomy_and_tight();
    world.add_group("b", 1);
    world.policy("a").hourly_price = Some(9.0);
    world.run_on(stateful("db", 1500), &["a-0"]);
    world.run_on(app("web", 400), &["b-0"]);
    world.until(40, |world| world.gone().len() == 2);
    assert_all_run_and_nothing_was_bought(&world);
}

#[test]
fn a_small_pod_that_only_one_node_suits_goes_before_a_large_one() {
    let mut world = World::new();
    for group in ["a", "b", "c"] {
        world.add_group(group, 1);
    }
    // The scheduler would send the large pod to `c-0`, which is a little emptier.
    world.run_on(app("base", 2500), &["b-0"]);
    world.run_on(app("other", 2450), &["c-0"]);
    world.run_on(app("large", 1400), &["a-0"]);
    world.run_on(app("choosy", 500).select(ZONE_LABEL, "c"), &["a-0"]);
    world.until(30, |world| world.gone() == ["a-0"]);
    assert_eq!(evicted(&world), ["choosy", "large"]);
    assert_all_run_and_nothing_was_bought(&world);
}

#[test]
fn with_room_to_spare_all_pods_go_at_once() {
    let mut world = World::with_one_to_move(stateful("db", 1000));
    world.run_on(app("web", 200), &["a-0", "a-0"]);
    world.until(20, |world| !world.evicted.is_empty());
    assert_eq!(world.evicted.len(), 3);
}

#[test]
fn the_rest_stays_when_its_room_is_taken_in_the_middle_of_the_drain() {
    let mut world = World::with_one_to_move(app("web", 100));
    world.run_on(app("later", 1000).with(|class| class.priority = 10), &["a-0"]);
    world.until(20, |world| !world.evicted.is_empty());
    world.run_on(app("newcomer", 1000), &["a-1"]);
    world.run(30);
    assert!(matches!(world.undone()[..], [why] if why.contains("later-3 fits on no node")), "{:?}", world.undone());
    assert_eq!(evicted(&world), ["web"]);
    assert_all_run_and_nothing_was_bought(&world);
}

#[test]
fn a_successor_whose_room_is_taken_gets_its_old_node_back() {
    let mut world = World::with_one_to_move(stateful("db", 1500));
    world.until(20, |world| !world.evicted.is_empty());
    world.run_on(app("newcomer", 1000), &["a-1"]);
    world.run(30);
    assert_eq!(world.undone(), ["its room is needed for the pending pod default/db-1"]);
    assert_all_run_and_nothing_was_bought(&world);
}

#[test]
fn a_successor_that_the_scheduler_refuses_gets_its_node_back_for_longer_each_time() {
    let mut world = World::with_one_to_move(app("web", 500));
    (world.shunned, world.group("a").scale_down.delay_after_failure) = (Some("a-1"), seconds(100));
    for (round, pause) in [(1, 100), (2, 200)] {
        world.until(60, |world| world.undone().len() == round);
        assert!(world.undone()[round - 1].starts_with("the scheduler has found no other node for pod"));
        assert!(world.until(pause + 20, |world| world.evicted.len() > round) > pause);
    }
    assert!(world.gone().is_empty() && world.bought.is_empty());
}

#[test]
fn a_successor_that_is_never_created_holds_the_node_for_a_minute() {
    let owner = Owner { kind: OwnerKind::Custom("Runner".into()), name: "runner".into() };
    let pod = app("runner", 500).with(|class| {
        (class.owner, class.eviction.safe_to_evict) = (Some(owner), Some(SafeToEvict::Yes));
        class.eviction.grace_period = seconds(3600);
    });
    let mut world = World::with_one_to_move(pod);
    world.until(20, |world| !world.evicted.is_empty());
    assert!((60..65).contains(&world.until(70, |world| world.gone() == ["a-0"])));
}

#[test]
fn room_is_kept_for_a_successor_that_does_not_exist_yet() {
    let mut world = World::with_one_to_move(stateful("db", 1500));
    world.until(20, |world| !world.evicted.is_empty());
    world.add_group("b", 1);
    world.run_on(app("web", 1000), &["b-0"]);
    assert_eq!(world.reason("b-0"), "NoPlaceToMovePods");
    world.cluster.controllers.values_mut().for_each(|controller| controller.replicas = 0);
    assert_eq!(world.reason("b-0"), "NotUnneededLongEnough");
}

#[test]
fn a_successor_that_its_forerunner_keeps_out_of_the_zone_waits_for_it_to_stop() {
    for shutdown in [25, 50] {
        let web = app("web", 500).avoid("web", ZONE_LABEL).with(|class| class.eviction.grace_period = seconds(300));
        let mut world = World::with_one_to_move(web);
        world.add_group("b", 0);
        world.shutdown = seconds(shutdown);
        world.until(shutdown + 30, |world| world.gone() == ["a-0"]);
        assert_all_run_and_nothing_was_bought(&world);
    }
}

/// The only pod of `a-0` has been evicted a minute ago, and takes ten to stop.
fn slow_drain() -> World {
    let mut world =
        World::with_one_to_move(app("worker", 500).with(|class| class.eviction.grace_period = seconds(3600)));
    world.shutdown = seconds(600);
    world.until(20, |world| !world.evicted.is_empty());
    world.run(60);
    world
}

#[test]
fn a_pending_pod_calls_a_slow_drain_off_rather_than_buy() {
    let mut world = slow_drain();
    world.create(&app("web", 3000).build(), Placement::Queued);
    world.until(3, |world| world.cluster.pending().len() == 0);
    assert_all_run_and_nothing_was_bought(&world);
}

#[test]
fn a_pod_that_needs_even_the_slow_pods_room_keeps_the_node_only_if_none_can_be_bought() {
    type Change = fn(&mut World);
    let cases: [(Change, bool); 4] = [
        (|w| w.group("a").bounds.max = 2, true),
        (|w| w.config.max_nodes = Some(2), true),
        (|w| w.group("a").blocked = Some(Blocked::CannotLaunch("suspended".to_owned())), true),
        (|_| {}, false),
    ];
    for (change, is_kept) in cases {
        let mut world = slow_drain();
        change(&mut world);
        world.create(&app("web", 3800).build(), Placement::Queued);
        world.until(600, |world| world.cluster.pending().len() == 0);
        assert_eq!((world.undone().len(), world.bought.is_empty()), (usize::from(is_kept), is_kept));
    }
}

#[test]
fn headroom_that_is_used_up_during_a_drain_gets_the_drained_node() {
    let mut world = World::with_one_to_move(app("web", 100));
    world.policy("a").headroom = vec![Headroom::new(1, resources(1000, 64, 1))];
    world.until(20, |world| !world.evicted.is_empty());
    world.run_on(app("newcomer", 1000), &["a-1"]);
    world.run(30);
    assert_eq!(world.undone(), ["its room is headroom of the policy a"]);
    assert_all_run_and_nothing_was_bought(&world);
}
