//! Nodes that the cloud has given notice of.

use std::sync::Arc;

use nodetide_core::{
    model::*,
    node_group::MemberState,
    settings::{DrainBudget, NodeCount},
};

use crate::world::{World, app, seconds};

/// Gives notice of `a-0`, and closes every drain budget.
fn give_notice(world: &mut World, kind: InterruptionKind, seconds_left: Option<i64>) {
    world.config.budgets = vec![DrainBudget::of(NodeCount::Exactly(0))];
    let deadline = seconds_left.map(|left| world.now + seconds(left));
    world.edit_node("a-0", |node| node.interruption = Some(Interruption { kind, deadline }));
}

#[test]
fn room_is_bought_at_once_in_another_group_and_the_pods_stay_until_it_is_ready() {
    for restart_at in [None, Some(1), Some(10), Some(31)] {
        let mut world = World::with_full_group(2);
        world.add_group("b", 0);
        world.group("a").bounds.min = 0;
        give_notice(&mut world, InterruptionKind::SpotInterruption, Some(120));
        world.tick();
        assert_eq!(world.group("b").target, 1);
        if let Some(moment) = restart_at {
            world.run(moment);
            world.restart();
        }
        world.until(60, |world| {
            assert!(!world.has_unschedulable_pod());
            world.gone() == ["a-0"]
        });
        assert_eq!((world.nodes_bought(), world.terminated[0].1.reason), (1, DisruptionReason::Interrupted));
    }
}

#[test]
fn a_pod_with_room_goes_at_once_and_one_without_at_its_last_moment() {
    let mut world = World::with_one_to_move(app("small", 1000));
    world.run_on(app("large", 2500).with(|pod| pod.eviction.grace_period = seconds(40)), &["a-0"]);
    world.boot = seconds(300);
    let start = world.now;
    give_notice(&mut world, InterruptionKind::SpotInterruption, Some(120));
    world.run(120);
    let evictions: Vec<_> =
        world.evicted.iter().map(|(at, app)| (&**app, at.duration_since(start).as_secs())).collect();
    assert_eq!(evictions, [("small", 3), ("large", 120 - 40 - 15)]);
    assert_eq!((world.nodes_bought(), world.undone().len()), (1, 0));
}

#[test]
fn protected_pods_and_budgets_keep_their_own_pods_and_no_others() {
    let mut world = World::with_one_to_move(app("free", 100));
    world.run_on(app("pinned", 100).with(|pod| pod.eviction.safe_to_evict = Some(SafeToEvict::No)), &["a-0"]);
    world.run_on(app("quorum", 100), &["a-0"]);
    world.min_available.insert("quorum", 1);
    give_notice(&mut world, InterruptionKind::SpotInterruption, Some(120));
    world.run(400);
    assert_eq!(world.evicted.iter().map(|(_, app)| &**app).collect::<Vec<_>>(), ["free"]);
    assert!(world.is_draining("a-0") && world.undone().is_empty());
}

#[test]
fn a_node_that_outlives_its_notice_is_put_back_in_service() {
    let mut world = World::with_full_group(1);
    world.min_available.insert("web", 2);
    give_notice(&mut world, InterruptionKind::ScheduledMaintenance, Some(60));
    world.run(60);
    assert!(world.is_draining("a-0"));
    world.run(16 * 60);
    assert!(world.is_unmarked("a-0"));
    assert_eq!((world.nodes_bought(), world.group("a").target), (1, 1));
}

#[test]
fn a_drain_under_way_is_hurried_by_a_notice() {
    let mut world = World::with_one_to_move(app("web", 1000));
    world.until(20, |world| world.is_draining("a-0"));
    world.run_on(app("late", 2500), &["a-0"]);
    give_notice(&mut world, InterruptionKind::SpotInterruption, Some(120));
    world.until(60, |world| world.gone() == ["a-0"]);
    assert_eq!((world.terminated[0].1.reason, world.undone().len()), (DisruptionReason::Interrupted, 0));
}

#[test]
fn an_instance_that_the_cloud_is_terminating_is_drained_while_it_runs() {
    let mut world = World::with_full_group(2);
    world.terminates = false;
    world.member("a-0").state = MemberState::Leaving;
    world.group("a").target -= 1;
    give_notice(&mut world, InterruptionKind::Termination, Some(300));
    world.until(60, |world| {
        assert!(!world.has_unschedulable_pod());
        world.evicted.len() == 2
    });
    world.run(60);
    assert!(world.is_draining("a-0") && world.plan.due.is_empty());
    assert_eq!(world.nodes_bought(), 1);
}

#[test]
fn advice_moves_pods_only_to_a_safer_place() {
    let mut world = World::with_full_group(2);
    give_notice(&mut world, InterruptionKind::RebalanceRecommendation, None);
    world.run(60);
    assert_eq!((world.reason("a-0"), world.nodes_bought()), ("CannotSurge", 0));
    world.add_group("b", 0);
    world.run(20);
    assert!(!world.is_draining("a-0"));
    world.until(60, |world| world.gone() == ["a-0"]);
    assert_eq!((world.group("b").target, world.terminated[0].1.reason), (1, DisruptionReason::AtRisk));
}

#[test]
fn maintenance_that_is_days_away_is_met_by_a_node_of_the_same_group() {
    let mut world = World::with_full_group(2);
    world.add_group("b", 0);
    give_notice(&mut world, InterruptionKind::ScheduledMaintenance, Some(3 * 86_400));
    world.until(60, |world| world.gone() == ["a-0"]);
    assert_eq!((world.group("a").target, world.terminated[0].1.reason), (2, DisruptionReason::AtRisk));
}

#[test]
fn advice_for_each_new_node_does_not_replace_nodes_for_ever() {
    let mut world = World::with_full_group(1);
    Arc::make_mut(&mut world.group("a").description).mixes_types = true;
    for _ in 0..12 {
        for node in world.cluster.nodes().map(|node| node.name.clone()).collect::<Vec<_>>() {
            let advice = Interruption { kind: InterruptionKind::RebalanceRecommendation, deadline: None };
            world.edit_node(&node, |node| node.interruption = Some(advice));
        }
        world.run(60);
    }
    assert_eq!(world.nodes_bought(), 1);
    assert_eq!(world.plan.kept[0].1.to_string(), "a new node would be at the same risk");
    world.add_group("b", 0);
    world.until(60, |world| world.gone().len() == 2);
}

#[test]
fn maintenance_costs_no_pod_or_data_that_would_have_outlived_it() {
    let mut world = World::with_one_to_move(app("web", 100));
    world.run_on(app("bare", 100).with(|pod| pod.owner = None), &["a-0"]);
    world.run_on(app("cache", 3000).with(|pod| pod.eviction.local_volume = Some("data".into())), &["a-0"]);
    give_notice(&mut world, InterruptionKind::ScheduledMaintenance, Some(60));
    world.run(120);
    assert_eq!(world.evicted.iter().map(|(_, app)| &**app).collect::<Vec<_>>(), ["web"]);
    assert_eq!(world.nodes_bought(), 0);

    let mut world = World::with_one_to_move(app("web", 100));
    world.annotate("a-0", "karpenter.sh/do-not-disrupt", "true");
    give_notice(&mut world, InterruptionKind::ScheduledMaintenance, Some(60));
    world.run(120);
    assert!(world.evicted.is_empty() && !world.is_draining("a-0"));
}

#[test]
fn a_pod_with_nowhere_to_go_sits_out_the_maintenance_and_keeps_its_node() {
    let mut world = World::with_one_to_move(app("web", 100));
    world.run_on(app("local", 100).select(HOSTNAME_LABEL, "a-0"), &["a-0"]);
    give_notice(&mut world, InterruptionKind::ScheduledMaintenance, Some(120));
    world.run(20 * 60);
    assert_eq!(world.evicted.iter().map(|(_, app)| &**app).collect::<Vec<_>>(), ["web"]);
    assert!(world.gone().is_empty() && world.is_unmarked("a-0"));
}

#[test]
fn maintenance_of_every_node_takes_a_tenth_of_them_at_once() {
    let mut world = World::with_full_group(5);
    let notice =
        Interruption { kind: InterruptionKind::ScheduledMaintenance, deadline: Some(world.now + seconds(86_400)) };
    for number in 0..5 {
        world.edit_node(&format!("a-{number}"), |node| node.interruption = Some(notice.clone()));
    }
    world.until(600, |world| {
        assert!(world.groups["a"].target <= 6);
        world.gone().len() == 5
    });
}

#[test]
fn a_pod_that_comes_back_in_spite_of_the_taint_is_evicted_only_once() {
    let mut world = World::with_one_to_move(app("tolerant", 100).tolerate(DRAINING_TAINT));
    world.shunned = Some("a-1");
    give_notice(&mut world, InterruptionKind::SpotInterruption, Some(120));
    world.run(120);
    assert_eq!((world.evicted.len(), world.undone().len()), (1, 0));
    assert!(world.is_draining("a-0"));
}

#[test]
fn a_halt_for_unready_nodes_lets_pods_leave_an_interrupted_node_and_no_other() {
    for is_for_unready_nodes in [true, false] {
        let mut world = World::with_full_group(2);
        world.add_group("b", 0);
        (world.halt, world.halts_for_unready_nodes) = (Some("a halt"), is_for_unready_nodes);
        world.annotate("a-1", REPLACE_ANNOTATION, "true");
        give_notice(&mut world, InterruptionKind::SpotInterruption, Some(120));
        world.run(60);
        let expected = if is_for_unready_nodes { (1, 2) } else { (0, 0) };
        assert_eq!((world.nodes_bought(), world.evicted.len()), expected);
        assert_eq!(world.reason("a-1"), "Halted");
    }
}

#[test]
fn a_hook_that_waits_has_its_node_drained_even_if_the_notice_has_been_dropped() {
    let mut world = World::with_one_to_move(app("web", 100));
    world.group("a").scale_down.enabled = false;
    world.edit_node("a-0", |node| node.lifecycle_hooks = vec!["drain".into()]);
    world.run(30);
    assert!(world.evicted.is_empty(), "the instance is in service");
    world.member("a-0").state = MemberState::Leaving;
    world.until(30, |world| world.evicted.len() == 1);
}
