//! Single nodes that must go: on request, for a repair, or because the cloud has given notice.

use nodetide_core::{
    SignedDuration,
    model::{
        ConditionStatus,
        InterruptionKind::{RebalanceRecommendation, ScheduledMaintenance, SpotInterruption},
        REMOVE_ANNOTATION, REPLACE_ANNOTATION,
    },
    settings::{DrainBudget, NodeCount, ScheduledMaximum},
};

use crate::{
    cases::{with, world_of},
    chaos::window,
    cloud::{Boot, Group, Kind, Life},
    kube::App,
    lifecycle::{DEADLOCK, repair_rule},
    rolls::{BOTH, full_group},
    world::{MINUTE, SECOND, World},
};

/// A running operator, and one node with one pod of this app.
fn one_node_with(app: App) -> World {
    let mut world = World::new(1);
    world.add(Group::new("a", Kind::Goal, 1), 0, 5);
    world.kube.add_app(App { replicas: 1, cpu: 3000, ..app });
    world.run(3 * SECOND);
    world.start();
    world
}

fn protected_apps() -> [App; 3] {
    [
        App { pinned: true, ..App::default() },
        App { job: true, ..App::default() },
        App { budgeted: true, frozen: true, ..App::default() },
    ]
}

#[test]
fn a_replaced_node_gets_a_successor_and_a_removed_one_does_not() {
    for (annotation, size) in [(REPLACE_ANNOTATION, 3), (REMOVE_ANNOTATION, 2)] {
        let mut world = world_of(Group::new("a", Kind::Goal, 3), 0, 1);
        world.settings.policies[0].scale_down.enabled = false;
        world.start();
        world.annotate("a-3", annotation, true);
        world.run_calmly_until(4 * MINUTE, |world| world.now > 3 * MINUTE);
        assert_eq!((world.removals().len(), world.groups[0].size), (1, size));
    }
}

#[test]
fn a_top_up_of_a_group_above_its_maximum_does_not_buy_back_what_scale_down_removes() {
    let mut world = World::new(1);
    world.add(Group::new("a", Kind::Goal, 4), 0, 3);
    world.run(3 * SECOND);
    world.annotate("a-1", REPLACE_ANNOTATION, true);
    world.start();
    world.run(5 * MINUTE);
    assert_eq!((world.checker.bought, world.groups[0].size), (0, 0));
}

#[test]
fn a_top_up_does_not_count_the_surge_of_another_node() {
    let mut world = world_of(Group::new("a", Kind::Goal, 3), 0, 0);
    world.settings.policies[0].scale_down.enabled = false;
    world.start();
    world.annotate("a-1", REPLACE_ANNOTATION, true);
    world.run(10 * SECOND);
    world.give_notice("a-2", SpotInterruption, Some(2 * MINUTE));
    world.run(4 * MINUTE);
    assert_eq!((world.removals().len(), world.groups[0].size), (2, 3));
}

#[test]
fn a_top_up_does_not_buy_back_a_node_that_is_removed_on_request() {
    for (first, second) in [(REPLACE_ANNOTATION, REMOVE_ANNOTATION), (REMOVE_ANNOTATION, REPLACE_ANNOTATION)] {
        let mut world = World::new(1);
        world.add(Group::new("a", Kind::Goal, 3), 0, 3).scale_down.enabled = false;
        world.settings.config.budgets = vec![DrainBudget::of(NodeCount::Exactly(2))];
        world.run(3 * SECOND);
        world.start();
        world.annotate("a-1", first, true);
        world.run(SECOND);
        world.annotate("a-2", second, true);
        world.run(4 * MINUTE);
        assert_eq!((world.removals().len(), world.groups[0].size), (2, 2), "{first} first");
    }
}

#[test]
fn a_withdrawn_request_leaves_no_mark_and_no_extra_node() {
    let mut world = full_group(Kind::Goal, 1);
    world.annotate("a-1", REPLACE_ANNOTATION, true);
    world.run_until(MINUTE, |world| world.checker.bought == 1);
    world.annotate("a-1", REPLACE_ANNOTATION, false);
    world.run(3 * MINUTE);
    let node = &world.kube.nodes[&"a-1".into()];
    assert_eq!((node.taints.len(), node.annotations.iter().count(), world.groups[0].size), (0, 0, 1));
}

#[test]
fn only_force_after_overrides_a_protected_pod() {
    for app in protected_apps() {
        let mut world = one_node_with(app);
        world.set_lifecycle(|lifecycle| lifecycle.force_after = Some(SignedDuration::from_mins(3)));
        world.annotate("a-1", REPLACE_ANNOTATION, true);
        world.run(3 * MINUTE - SECOND);
        assert_eq!((world.checker.bought, world.tally("evictions")), (0, 0));
        world.run_calmly_until(2 * MINUTE, |world| world.removals().len() == 1);
    }
}

#[test]
fn a_request_that_is_withdrawn_during_a_halt_starts_force_after_anew() {
    let mut world = one_node_with(App { pinned: true, ..App::default() });
    world.set_lifecycle(|lifecycle| lifecycle.force_after = Some(SignedDuration::from_mins(3)));
    for (is_asked, has_rival) in [(true, false), (false, true), (true, false)] {
        world.has_rival = has_rival;
        world.annotate("a-1", REPLACE_ANNOTATION, is_asked);
        world.run(2 * MINUTE);
    }
    assert_eq!(world.tally("evictions"), 0);
}

#[test]
fn the_time_above_a_scheduled_maximum_does_not_count_towards_force_after() {
    let mut world = one_node_with(App { pinned: true, ..App::default() });
    world.settings.policies[0].scheduled_maximums.push(ScheduledMaximum { window: window(), max_size: 0 });
    world.set_lifecycle(|lifecycle| lifecycle.force_after = Some(SignedDuration::from_mins(2)));
    world.run(6 * MINUTE + 50 * SECOND);
    world.annotate("a-1", REMOVE_ANNOTATION, true);
    world.run(2 * MINUTE - SECOND);
    assert_eq!(world.tally("evictions"), 0);
}

#[test]
fn a_wait_for_a_node_of_a_group_that_is_backed_off_is_written_down_once() {
    let mut world = full_group(Kind::Goal, 1);
    world.groups[0].boot = Boot::NeverJoins;
    for size in [2, 3] {
        world.groups[0].resize_by_hand(size, world.now);
        world.run(2 * MINUTE + 10 * SECOND);
    }
    world.annotate("a-1", REPLACE_ANNOTATION, true);
    world.run(30 * SECOND);
    let marks = world.kube.nodes[&"a-1".into()].annotations.clone();
    world.run(30 * SECOND);
    assert_eq!(world.kube.nodes[&"a-1".into()].annotations, marks);
    assert_eq!(world.kept_for("a-1"), Some("AwaitingReplacement"));
}

#[test]
fn one_sick_node_is_repaired_and_many_are_not() {
    let mut world = full_group(Kind::Goal, 5);
    world.set_lifecycle(|lifecycle| lifecycle.repair = vec![repair_rule(DEADLOCK, ConditionStatus::True)]);
    ["a-1", "a-2", "a-3"].iter().for_each(|node| world.set_sick(node, true));
    world.run(3 * MINUTE);
    assert_eq!((world.kept_for("a-1"), world.checker.bought), (Some("TooManyUnhealthy"), 0));
    ["a-2", "a-3"].iter().for_each(|node| world.set_sick(node, false));
    world.run_calmly_until(2 * MINUTE, |world| world.removals().len() == 1);
    assert_eq!((world.tally("Unhealthy"), world.checker.bought), (1, 1));
}

#[test]
fn a_spot_warning_buys_at_once_in_another_group_and_no_pod_waits() {
    for kind in BOTH {
        let mut world = world_of(Group::new("a", kind, 2), 0, 2);
        world.add(Group::new("b", kind, 0), 0, 5);
        world.start();
        world.run(10 * SECOND);
        world.give_notice("a-1", SpotInterruption, Some(2 * MINUTE));
        world.tick();
        assert_eq!(world.groups[1].size, 1);
        world.run_calmly_until(4 * MINUTE, |world| world.now > 3 * MINUTE);
        assert_eq!((world.tally("evictions"), world.checker.bought, world.groups[0].size), (1, 1, 1));
    }
}

#[test]
fn a_protected_pod_stays_on_an_interrupted_node_to_the_end() {
    for app in protected_apps() {
        let mut world = one_node_with(app);
        let first = world.kube.pods.keys().next().unwrap().clone();
        world.give_notice("a-1", SpotInterruption, Some(2 * MINUTE));
        world.run(2 * MINUTE - SECOND);
        assert_eq!((world.kube.pods[&first].ends_at, world.checker.bought), (None, 1));
    }
}

#[test]
fn a_stopped_machine_keeps_its_taint_and_its_replacement_while_pods_are_bound_to_it() {
    let mut world = one_node_with(App { pinned: true, ..App::default() });
    world.give_notice("a-1", SpotInterruption, Some(2 * MINUTE));
    world.run(2 * MINUTE - SECOND);
    world.groups[0].machines[0].life = Life::Deallocated;
    let is_gone = |world: &World| !world.kube.nodes.contains_key(&"a-1".into());
    world.run_until(10 * MINUTE, |world| is_gone(world) || !world.is_tainted("a-1"));
    assert_eq!((is_gone(&world), world.checker.bought, world.kube.pending()), (true, 1, 0));
}

#[test]
fn a_node_that_is_bought_for_the_size_may_also_take_the_pods_of_an_interrupted_one() {
    let mut world = world_of(Group::new("a", Kind::Goal, 2), 0, 1);
    let busy = world.kube.pods.values().next().unwrap().node.clone().unwrap();
    world.start();
    world.annotate(if busy == "a-1" { "a-2" } else { "a-1" }, REPLACE_ANNOTATION, true);
    world.run(5 * SECOND);
    world.give_notice(&busy, SpotInterruption, Some(2 * MINUTE));
    world.run_calmly_until(2 * MINUTE, |world| world.removals().len() == 2);
    assert_eq!(world.checker.bought, 1);
}

#[test]
fn advice_moves_pods_only_to_another_group() {
    let mut world = full_group(Kind::Goal, 1);
    world.give_notice("a-1", RebalanceRecommendation, None);
    world.run(MINUTE);
    assert_eq!((world.kept_for("a-1"), world.checker.bought), (Some("CannotSurge"), 0));
    world.add(Group::new("b", Kind::Goal, 0), 0, 5);
    world.reconfigure();
    world.run_calmly_until(2 * MINUTE, |world| world.groups[0].size == 0);
}

#[test]
fn a_node_is_replaced_well_before_its_maintenance() {
    let mut world = full_group(Kind::Counted, 2);
    world.give_notice("a-1", ScheduledMaintenance, Some(60 * MINUTE));
    world.run_calmly_until(2 * MINUTE, |world| world.removals().len() == 1);
    assert_eq!((world.tally("AtRisk"), world.groups[0].size), (1, 2));
}

#[test]
fn pods_leave_a_machine_that_runs_on_while_the_cloud_terminates_it() {
    for kind in BOTH {
        let mut world = world_of(with(Group::new("a", kind, 2), |it| it.boot_time = 30 * SECOND), 0, 2);
        world.start();
        world.run(10 * SECOND);
        world.terminate_slowly("a-1", 3 * MINUTE);
        world.run_calmly_until(2 * MINUTE, |world| world.kube.pods_on("a-1").next().is_none());
        world.run(3 * MINUTE);
        assert_eq!((world.groups[0].launched, world.groups[0].size), (3, 2), "{kind:?}");
    }
}
