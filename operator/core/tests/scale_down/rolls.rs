//! Rolls: `outOfDate: Replace` and `maxAge`.

use std::{collections::BTreeSet, sync::Arc};

use nodetide_core::{
    SignedDuration,
    actuator::calls::{ClusterCall, ClusterError},
    model::*,
    node_group::{Backoff, BackoffCause, Blocked, MemberState, Upgrade},
    settings::{DrainBudget, Headroom, Mode, NodeCount},
    testing::resources,
};

use crate::world::{World, app, seconds};

/// Makes every node of the group `a` out of date, and lets so many be replaced at once.
fn begin_roll(world: &mut World, at_once: u32) {
    world.config.budgets = vec![DrainBudget::of(NodeCount::Exactly(at_once))];
    world.policy("a").lifecycle.replace_out_of_date = true;
    for member in &mut world.group("a").members {
        member.out_of_date = Some("it runs version 1".into());
    }
}

fn rolling(size: u32, at_once: u32) -> World {
    let mut world = World::with_full_group(size);
    begin_roll(&mut world, at_once);
    world
}

fn assert_comes_to_rest(world: &mut World, size: u32) {
    let bought = world.nodes_bought();
    world.run(120);
    assert_eq!((world.group("a").target, world.nodes_bought()), (size, bought));
    assert!(world.cluster.nodes().all(|node| world.is_unmarked(&node.name)));
    assert_eq!(world.undone(), Vec::<&str>::new());
}

#[test]
fn by_default_an_out_of_date_node_is_left_alone() {
    let mut world = rolling(3, 3);
    world.policy("a").lifecycle.replace_out_of_date = false;
    world.run(60);
    assert!(world.bought.is_empty() && world.calls.is_empty() && world.plan.due.is_empty());
}

#[test]
fn each_pod_moves_once_and_never_waits_for_a_boot() {
    let mut world = rolling(9, 4);
    world.min_available.insert("web", 16);
    world.until(400, |world| {
        assert!(!world.has_unschedulable_pod() && world.groups["a"].target <= 9 + 4);
        world.gone().len() == 9
    });
    assert_eq!((world.evicted.len(), world.nodes_bought()), (18, 9));
    assert!(world.terminated.iter().all(|(_, removal)| removal.reason == DisruptionReason::OutOfDate));
    assert_comes_to_rest(&mut world, 9);
}

#[test]
fn pods_keep_off_the_old_nodes_that_have_room() {
    let mut world = World::new();
    world.add_group("a", 4);
    world.run_on(app("web", 2100), &["a-0", "a-1", "a-2", "a-3"]);
    world.run_on(app("small", 500), &["a-0", "a-1", "a-2", "a-3"]);
    begin_roll(&mut world, 1);
    world.until(400, |world| world.gone().len() == 4);
    assert_eq!((world.evicted.len(), world.nodes_bought()), (8, 4));
}

#[test]
fn a_restart_at_any_moment_buys_nothing_twice() {
    for scales_down in [true, false] {
        for moment in (1..75).step_by(2) {
            let mut world = rolling(3, 2);
            world.group("a").scale_down.enabled = scales_down;
            world.run(moment);
            world.restart();
            world.until(200, |world| world.gone().len() == 3);
            assert_eq!((world.nodes_bought(), world.evicted.len()), (3, 6), "restarted after {moment} s");
        }
    }
}

#[test]
fn without_scale_down_the_group_keeps_its_size_and_with_it_only_what_the_pods_need() {
    for (scales_down, size) in [(false, 5), (true, 1)] {
        let mut world = World::new();
        world.add_group("a", 5);
        world.run_on(app("web", 500), &["a-0", "a-1", "a-2"]);
        world.group("a").scale_down.enabled = scales_down;
        begin_roll(&mut world, 2);
        world.until(400, |world| world.gone().len() == 5);
        assert_eq!(world.nodes_bought(), size);
        assert_comes_to_rest(&mut world, size);
    }
}

#[test]
fn the_minimum_and_the_headroom_hold_throughout() {
    let mut world = World::new();
    world.add_group("a", 3);
    world.run_on(app("web", 2500), &["a-0", "a-1"]);
    world.group("a").bounds.min = 3;
    world.policy("a").headroom = vec![Headroom { replicas: 1, requests: resources(3000, 64, 1), window: None }];
    begin_roll(&mut world, 2);
    world.until(400, |world| {
        assert!(world.cluster.nodes().len() >= 3);
        world.gone().len() == 3
    });
    assert_eq!(world.nodes_bought(), 3);
    assert_comes_to_rest(&mut world, 3);
}

#[test]
fn a_budget_holds_only_the_reasons_that_it_lists() {
    let closed_for = |reason| DrainBudget { reasons: vec![reason], ..DrainBudget::of(NodeCount::Exactly(0)) };
    let mut world = World::with_one_to_move(app("web", 1000));
    begin_roll(&mut world, 0);
    world.config.budgets = vec![closed_for(DisruptionReason::OutOfDate)];
    world.run(60);
    assert_eq!((world.gone(), world.terminated[0].1.reason), (vec!["a-0"], DisruptionReason::Underutilized));
    assert_eq!((world.reason("a-1"), world.nodes_bought()), ("DrainBudgetReached", 0));

    world.config.budgets = vec![closed_for(DisruptionReason::Underutilized)];
    world.until(60, |world| world.gone().len() == 2);
}

#[test]
fn a_budget_for_empty_nodes_must_name_them() {
    let mut world = World::new();
    world.add_group("a", 1);
    world.config.budgets =
        vec![DrainBudget { reasons: vec![DisruptionReason::Empty], ..DrainBudget::of(NodeCount::Exactly(0)) }];
    world.run(30);
    assert_eq!(world.reason("a-0"), "DrainBudgetReached");
    world.config.budgets[0].reasons.clear();
    world.until(30, |world| world.gone().len() == 1);
}

#[test]
fn where_no_budget_applies_a_tenth_of_the_nodes_roll_at_once() {
    let mut world = rolling(20, 0);
    world.config.budgets.clear();
    world.until(600, |world| {
        assert!(world.groups["a"].target <= 22);
        world.gone().len() == 20
    });
}

#[test]
fn at_the_maximum_it_drains_first_if_the_pods_fit_and_otherwise_says_what_is_needed() {
    let mut world = rolling(3, 3);
    world.group("a").bounds.max = 3;
    world.run(60);
    let kept = world.kept("a-0").unwrap();
    assert_eq!(kept.reason(), "CannotSurge");
    assert!(kept.to_string().contains("maximum size of 3") && kept.remedy().contains("maxSize"), "{kept}");
    assert!(world.evicted.is_empty());

    for (min, scales_down) in [(3, true), (0, false)] {
        let mut world = World::new();
        world.add_group("a", 3);
        world.run_on(app("web", 1500), &["a-0", "a-1", "a-2"]);
        (world.group("a").bounds.min, world.group("a").bounds.max) = (min, 3);
        world.group("a").scale_down.enabled = scales_down;
        begin_roll(&mut world, 3);
        world.until(400, |world| {
            assert!(!world.has_unschedulable_pod() && (2..=3).contains(&world.groups["a"].target));
            world.gone().len() == 3
        });
        world.run(5);
        assert_comes_to_rest(&mut world, 3);
    }
}

#[test]
fn with_room_for_one_more_node_it_surges_one_at_a_time() {
    let mut world = rolling(3, 3);
    world.group("a").bounds.max = 4;
    world.run(5);
    assert_eq!((world.nodes_bought(), world.reason("a-1")), (1, "AwaitingReplacement"));
    world.until(200, |world| world.gone().len() == 3);
    assert_eq!(world.evicted.len(), 6);
}

#[test]
fn it_stops_when_pods_do_not_become_ready_on_the_new_nodes() {
    let mut world = World::new();
    world.add_group("a", 6);
    for number in 0..6 {
        world.run_on(app(&format!("only{number}"), 3000), &[&format!("a-{number}")]);
    }
    world.new_nodes_break_pods = true;
    begin_roll(&mut world, 1);
    world.run(1800);
    assert_eq!((world.nodes_bought(), world.evicted.len()), (1, 1));
    let kept = world.kept("a-1").unwrap().to_string();
    assert!(kept.contains("pod default/only0") && kept.contains("is not ready on node a-new"), "{kept}");

    world.new_nodes_break_pods = false;
    world.edit_pods("only0", |pod| pod.ready = true);
    world.until(400, |world| world.gone().len() == 6);
}

#[test]
fn a_pod_that_was_never_ready_does_not_stop_it() {
    let mut world = rolling(2, 1);
    world.edit_pods("web", |pod| pod.ready = false);
    world.new_nodes_break_pods = true;
    world.until(200, |world| world.gone().len() == 2);
}

#[test]
fn nodes_that_never_join_stop_it_until_the_group_launches_something_else() {
    let mut world = rolling(9, 9);
    world.boot = SignedDuration::from_hours(100);
    world.run(10);
    assert_eq!(world.nodes_bought(), 3, "a roll begins with a few nodes");

    let (since, until) = (world.now, world.now + seconds(60));
    let backoff = Backoff { since, until, failures: 1, cause: BackoffCause::Timeout, message: "too slow".into() };
    let group = world.group("a");
    (group.blocked, group.target, group.upcoming) = (Some(Blocked::BackedOff(backoff)), 9, 0);
    world.run(60);
    world.group("a").blocked = None;
    world.run(600);
    assert_eq!((world.nodes_bought(), world.reason("a-0")), (3, "NewNodesFailing"));
    world.run(300);
    assert_eq!(world.nodes_bought(), 4, "one more is tried after the pause");

    let group = world.group("a");
    (group.target, group.upcoming) = (9, 0);
    Arc::make_mut(&mut group.description).launch_version = Some("3".into());
    world.boot = seconds(30);
    world.until(400, |world| world.gone().len() == 9);
}

#[test]
fn it_stops_when_each_new_node_is_soon_out_of_date_too() {
    let mut world = rolling(4, 1);
    for _ in 0..60 {
        world.run(10);
        begin_roll(&mut world, 1);
    }
    assert!(world.nodes_bought() <= 3, "{:?}", world.bought);
    assert_eq!(world.reason("a-3"), "NewNodesFailing");
}

#[test]
fn a_second_change_during_a_roll_is_rolled_out_too() {
    let mut world = rolling(4, 1);
    world.until(200, |world| world.gone().len() == 2);
    begin_roll(&mut world, 1);
    world.until(300, |world| world.gone().len() == 6);
    assert_comes_to_rest(&mut world, 4);
}

#[test]
fn it_stops_when_the_new_node_cannot_take_the_pods() {
    let mut world = World::new();
    world.add_group("a", 4);
    world.run_on(app("web", 3000).select("disk", "ssd"), &["a-0", "a-1", "a-2", "a-3"]);
    let template = &mut world.group("a").template.as_mut().unwrap().node;
    template.labels = template.labels.with([("disk", "ssd")]);
    begin_roll(&mut world, 1);
    world.run(600);
    assert_eq!((world.nodes_bought(), world.evicted.len(), world.reason("a-3")), (1, 0, "NewNodesFailing"));
}

#[test]
fn it_gives_way_to_the_clouds_upgrade_and_buys_nothing_for_a_node_that_cannot_be_drained() {
    let mut world = rolling(2, 2);
    world.group("a").upgrade = Upgrade::UnderWay("an instance refresh".into());
    world.run(30);
    assert_eq!(world.reason("a-0"), "GroupUpgrading");
    assert!(world.is_unmarked("a-0"), "the node may be one of the refresh's new ones");
    world.group("a").upgrade = Upgrade::None;
    world.min_available.insert("web", 4);
    world.run(30);
    assert_eq!((world.reason("a-0"), world.nodes_bought()), ("NotEnoughPdb", 0));
}

#[test]
fn a_group_that_cannot_be_rolled_has_no_due_nodes() {
    let mut world = rolling(2, 2);
    Arc::make_mut(&mut world.group("a").description).cannot_roll = Some("EKS manages the group".into());
    world.run(30);
    assert!(world.bought.is_empty() && world.calls.is_empty() && world.plan.due.is_empty());
}

#[test]
fn turning_it_off_undoes_the_drain_and_leaves_no_mark() {
    let mut world = rolling(2, 1);
    world.until(60, |world| world.is_draining("a-0"));
    world.policy("a").lifecycle.replace_out_of_date = false;
    world.run(5);
    assert!(world.is_unmarked("a-0") && world.is_unmarked("a-1") && world.evicted.is_empty());
}

#[test]
fn a_dry_run_plans_the_surge_and_touches_nothing() {
    let mut world = rolling(3, 2);
    world.config.mode = Mode::DryRun;
    for _ in 0..3 {
        let plan = world.look();
        assert_eq!((plan.due.len(), plan.replacements[0].to), (3, 5));
        assert_eq!(plan.due[0].evidence, "it runs version 1");
    }
    assert!(world.calls.is_empty());
}

#[test]
fn nodes_that_were_born_together_expire_apart_and_none_after_max_age() {
    let mut world = World::with_full_group(20);
    let born = world.now;
    let mut rng = fastrand::Rng::with_seed(1);
    for number in 0..20 {
        let uid = format!("{:032x}", rng.u128(..));
        world.edit_node(&format!("a-{number}"), |node| (node.created, node.uid) = (born, uid.as_str().into()));
    }
    world.policy("a").lifecycle.max_age = Some(SignedDuration::from_hours(1000));
    let mut counts = Vec::new();
    for hours in 899..=1000 {
        world.now = born + SignedDuration::from_hours(hours);
        counts.push(world.look().due.len());
    }
    assert_eq!((counts[0], counts[101]), (0, 20));
    assert!(counts.iter().collect::<BTreeSet<_>>().len() > 15, "{counts:?}");
}

#[test]
fn going_back_to_the_old_version_during_a_surge_leaves_the_size_as_it_was() {
    let mut world = rolling(3, 2);
    world.group("a").scale_down.enabled = false;
    world.run(10);
    for _ in 0..120 {
        for member in &mut world.group("a").members {
            member.out_of_date = member.instance.contains("-new-").then(|| "it runs version 2".into());
        }
        world.run(1);
    }
    assert_eq!((world.nodes_bought(), world.group("a").target, world.evicted.len()), (2, 3, 0));
}

#[test]
fn no_surge_is_bought_to_keep_the_size_while_a_removal_is_in_doubt() {
    let mut world = rolling(3, 2);
    world.member("a-0").state = MemberState::Leaving;
    let group = world.group("a");
    (group.scale_down.enabled, group.target, group.uncertain) = (false, 2, 1);
    world.run(10);
    assert_eq!((world.nodes_bought(), world.reason("a-1")), (0, "AwaitingReplacement"));
    world.group("a").uncertain = 0;
    world.until(5, |world| world.nodes_bought() == 2);
}

#[test]
fn an_old_node_that_is_due_for_another_reason_does_not_vouch_for_the_new_ones() {
    let mut world = rolling(4, 1);
    world.new_nodes_break_pods = true;
    world.annotate("a-3", "karpenter.sh/do-not-disrupt", "true");
    world.annotate("a-3", REMOVE_ANNOTATION, "true");
    world.run(300);
    assert_eq!(world.gone(), ["a-0"]);
    assert_eq!(world.reason("a-1"), "NewNodesFailing");
}

#[test]
fn a_roll_whose_drains_all_fail_buys_no_more_than_its_budget() {
    let mut world = rolling(4, 1);
    world.group("a").scale_down.enabled = false;
    world.fault = Box::new(|call| {
        let is_eviction = matches!(call, ClusterCall::Evict { .. });
        is_eviction.then(|| ClusterError::Failed("a webhook says no".into()))
    });
    world.run(3600);
    assert!(world.undone().len() >= 4);
    assert_eq!(world.nodes_bought(), 1);

    world.fault = Box::new(|_| None);
    world.until(3600, |world| world.gone().len() == 4);
    world.run(60);
    assert_eq!((world.nodes_bought(), world.group("a").target), (4, 4));
}
