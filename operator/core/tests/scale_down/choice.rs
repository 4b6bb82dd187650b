//! Which nodes go together, and when.

use nodetide_core::{
    model::*,
    node_group::{MemberState, NodeGroups},
    plan::{Inputs, UnremovableReason},
    scheduler::Simulation,
    settings::{DrainBudget, NodeCount, schedule::Window},
};

use crate::world::{World, app, seconds};

fn budget(nodes: NodeCount) -> DrainBudget {
    DrainBudget::of(nodes)
}

/// One small pod on each node of the group `a`, and room for all of them in `big`, which stays.
fn sparse(size: u32) -> World {
    let mut world = World::new();
    world.config.scale_down.unneeded_time = seconds(0);
    world.add_group("a", size);
    world.add_group("big", 1);
    world.group("big").bounds.min = 1;
    (0..size).for_each(|node| world.run_on(app("web", 100), &[&format!("a-{node}")]));
    world
}

/// Sixty nodes, each a third full, under budgets of a quarter.
fn a_third_full() -> World {
    let mut world = World::new();
    world.config.scale_down.utilization_threshold = 1.0;
    world.config.budgets = vec![budget(NodeCount::Exactly(10))];
    world.add_group("a", 60);
    for (number, name) in ["p", "q", "r", "s", "t", "u"].into_iter().enumerate() {
        (0..30).for_each(|replica| world.run_on(app(name, 430), &[&format!("a-{}", (number * 30 + replica) % 60)]));
        world.min_available.insert(name, 22);
    }
    world
}

#[test]
fn a_cluster_shrinks_to_what_it_needs_and_each_pod_moves_once() {
    for (lag, restart) in [(0, false), (4, false), (1, true)] {
        let mut world = a_third_full();
        world.lag = lag;
        if restart {
            world.until(30, |world| !world.evicted.is_empty());
            world.restart();
        }
        world.until(60, |world| {
            assert!(world.plan.draining.len() <= 10, "lag {lag}: {:?}", world.plan.draining);
            world.terminated.len() == 40
        });
        world.run(12);
        assert_eq!((world.cluster.nodes().len(), world.evicted.len()), (20, 120), "lag {lag}");
        assert_eq!((world.undone(), world.bought.len(), world.cluster.pending().len()), (vec![], 0, 0));
    }
}

#[test]
fn no_room_is_promised_twice_and_a_destination_stays() {
    let mut world = World::new();
    world.add_group("a", 3);
    world.run_on(app("web", 1900), &["a-0", "a-1", "a-2"]);
    assert_eq!(world.unneeded(), ["a-0"]);
    assert_eq!((world.reason("a-1"), world.reason("a-2")), ("NoPlaceToMovePods", "NeededForOtherPods"));
}

#[test]
fn the_best_saving_for_the_fewest_moves_goes_first() {
    let choose = |price, pods: &[&str]| {
        let mut world = World::new();
        for (group, price) in [("a", 1.0), ("b", price)] {
            world.add_group(group, 1);
            world.policy(group).hourly_price = Some(price);
        }
        world.run_on(app("web", 100), pods);
        world.unneeded()
    };
    assert_eq!(choose(2.0, &["a-0", "b-0"]), ["b-0"]);
    assert_eq!(choose(1.0, &["a-0", "a-0", "b-0"]), ["b-0"]);
    assert_eq!(choose(2.0, &["a-0", "b-0", "b-0", "b-0"]), ["a-0"]);
}

#[test]
fn a_choice_stands_when_another_becomes_slightly_better() {
    let mut world = World::new();
    world.add_group("a", 2);
    world.run_on(app("web", 100), &["a-0", "a-1"]);
    assert_eq!(world.unneeded(), ["a-0"]);
    world.run_on(app("web", 100), &["a-0"]);
    assert_eq!(world.unneeded(), ["a-0"]);
}

#[test]
fn similar_groups_shrink_evenly() {
    let mut world = World::new();
    let sizes = [("a", 3), ("b", 6), ("c", 3)];
    sizes.into_iter().for_each(|(group, size)| world.add_group(group, size));
    let ids: Vec<_> = world.groups.values().map(|group| group.id.clone()).collect();
    for (name, size) in sizes {
        world.group(name).similarity.similar = ids.iter().filter(|id| id.name != name).cloned().collect();
        (0..size).for_each(|node| world.run_on(app("web", 1900), &[&format!("{name}-{node}")]));
    }
    world.run(40);
    assert_eq!(world.groups.values().map(|group| group.target).collect::<Vec<_>>(), [2, 2, 2]);
}

#[test]
fn the_minimum_counts_ready_nodes_and_drains_in_flight() {
    let mut world = World::new();
    world.add_group("a", 4);
    world.group("a").bounds.min = 2;
    world.member("a-3").state = MemberState::Starting;
    world.terminates = false;
    world.run(60);
    assert_eq!(world.plan.draining, ["a-0"]);
    assert_eq!(world.kept("a-1"), Some(&UnremovableReason::AtMinimum(2)));
}

#[test]
fn a_break_restarts_the_timer_and_growth_delays_the_removal() {
    let mut world = World::with_one_to_move(app("web", 500));
    world.run(8);
    world.group("a").bounds.min = 2;
    world.run(2);
    assert!(world.is_unmarked("a-0"));
    world.group("a").bounds.min = 0;
    assert_eq!(world.until(20, |world| world.is_draining("a-0")), 10);

    let mut world = World::with_one_to_move(app("web", 500));
    world.group("a").last_increase = Some(world.now + seconds(20));
    assert_eq!(world.reason("a-0"), "RecentlyScaledUp");
    assert_eq!(world.until(40, |world| world.is_draining("a-0")), 30);
}

#[test]
fn an_interrupted_pass_starts_no_timer() {
    let mut world = World::with_one_to_move(app("web", 500));
    let node_groups = NodeGroups::new(world.groups.values().cloned().collect());
    let inputs = Inputs { cluster: &world.cluster, node_groups: &node_groups, config: &world.config, now: world.now };
    assert_eq!(world.down.plan(&inputs, &mut Simulation::new(&world.cluster), None, &|| true), None);
    world.now += seconds(60);
    assert_eq!(world.reason("a-0"), "NotUnneededLongEnough");
}

#[test]
fn an_unready_node_goes_after_its_own_time_without_waiting_for_a_dead_kubelet() {
    let mut world = World::with_one_to_move(app("web", 500));
    (world.group("a").bounds.min, world.group("a").scale_down.unready_time) = (1, seconds(100));
    world.member("a-0").state = MemberState::Unready;
    world.edit_node("a-0", |node| node.ready = false);
    world.shutdown = seconds(100_000);
    world.group("a").scale_down.unready_enabled = false;
    assert_eq!(world.reason("a-0"), "ScaleDownUnreadyDisabled");
    world.group("a").scale_down.unready_enabled = true;
    assert_eq!(world.until(110, |world| world.is_draining("a-0")), 100);
    assert!((60..65).contains(&world.until(70, |world| world.gone() == ["a-0"])));
    assert_eq!(world.terminated[0].1.reason, DisruptionReason::Unready);
}

#[test]
fn a_stuck_node_is_drained_at_the_minimum_with_scale_down_off() {
    let mut world = World::with_one_to_move(app("web", 3000));
    (world.group("a").bounds.min, world.group("a").scale_down.enabled) = (2, false);
    world.member("a-0").state = MemberState::Stuck;
    world.edit_node("a-0", |node| node.ready = false);
    world.until(10, |world| world.gone() == ["a-0"]);
    assert_eq!((world.evicted.len(), world.terminated[0].1.reason), (1, DisruptionReason::NeverUsable));
}

#[test]
fn a_ready_node_that_runs_a_workload_is_not_removed_as_broken() {
    for state in [MemberState::Stuck, MemberState::Unready] {
        let mut world = World::with_one_to_move(app("web", 500));
        (world.member("a-0").state, world.group("a").scale_down.unready_time) = (state, seconds(0));
        world.run(30);
        assert!(world.calls.is_empty() && world.reason("a-0") == "RunsWorkload");
        world.edit_pods("web", |pod| pod.class = app("web", 500).daemon().build().0);
        world.until(10, |world| world.gone() == ["a-0"]);
    }
}

#[test]
fn a_workload_that_only_the_list_shows_saves_a_stuck_node() {
    let mut world = World::with_one_to_move(app("filler", 100).with(|class| class.priority = -100));
    world.edit_node("a-0", |node| node.ready = false);
    (world.member("a-0").state, world.shutdown) = (MemberState::Stuck, seconds(1));
    world.until(5, |world| world.is_draining("a-0"));
    // The drain counts as occupied, but the watch now shows a ready node with no pod, and then falls behind.
    world.cluster.remove_pod(&Key::new("default", "filler-1"));
    world.edit_node("a-0", |node| node.ready = true);
    world.tick();
    world.lag = 80;
    world.run_on(app("late", 100), &["a-0"]);
    world.run(10);
    assert!(world.evicted.is_empty() && world.undone()[0].contains("runs pod default/late"));
}

#[test]
fn a_broken_node_that_turns_ready_in_its_drain_keeps_its_other_pods() {
    let mut world = World::with_one_to_move(app("web", 500));
    world.run_on(app("later", 100).with(|class| class.priority = 10), &["a-0"]);
    world.member("a-0").state = MemberState::Stuck;
    world.edit_node("a-0", |node| node.ready = false);
    world.until(10, |world| !world.evicted.is_empty());
    world.edit_node("a-0", |node| node.ready = true);
    world.run(20);
    assert!(world.evicted.len() == 1 && world.is_unmarked("a-0"));
}

#[test]
fn the_strictest_drain_budget_wins_and_empty_nodes_need_none() {
    let mut world = sparse(10);
    world.config.budgets = vec![budget(NodeCount::Percent(10)), budget(NodeCount::Exactly(5))];
    assert_eq!(world.look().removals.len(), 2);
    world.policy("a").budgets = vec![budget(NodeCount::Exactly(1))];
    assert_eq!(world.look().removals.len(), 1);
    assert_eq!(world.kept("a-9"), Some(&UnremovableReason::DrainBudget { allowed: 1, policy: Some("a".into()) }));
    world.config.budgets = vec![budget(NodeCount::Exactly(0))];
    world.add_group("idle", 130);
    assert_eq!(world.look().removals.len(), 100);
    assert!(world.plan.removals.iter().all(|removal| removal.reason == DisruptionReason::Empty));
}

#[test]
fn a_window_holds_drains_until_it_closes() {
    let mut world = sparse(1);
    let window = Window::new("0 13 * * *", seconds(7200), Some("Europe/Berlin")).ok();
    world.config.budgets = vec![DrainBudget { window, ..DrainBudget::of(NodeCount::Exactly(0)) }];
    assert_eq!(world.reason("a-0"), "DrainBudgetReached");
    world.now += seconds(3600);
    assert_eq!(world.down.next_plan(), Some(world.now));
    assert_eq!(world.reason("a-0"), "Goes");
}

#[test]
fn a_disruption_budget_is_counted_across_nodes_and_its_use_restarts_no_timer() {
    let mut world = sparse(5);
    world.min_available.insert("web", 3);
    assert_eq!((world.look().removals.len(), world.plan.unneeded.len()), (2, 3));
    world.until(10, |world| world.evicted.len() == 2);
    world.min_available.insert("web", 5);
    world.run(20);
    assert_eq!((world.gone().len(), world.plan.unneeded.len(), world.reason("a-4")), (2, 3, "NotEnoughPdb"));
}

#[test]
fn a_zone_whose_last_node_is_draining_still_counts_for_spread() {
    let mut world = World::new();
    ["a", "b"].into_iter().for_each(|zone| world.add_group(zone, 1));
    world.run_on(app("web", 100).spread(ZONE_LABEL, 1), &["a-0", "b-0"]);
    assert_eq!((world.reason("a-0"), world.reason("b-0")), ("NoPlaceToMovePods", "NoPlaceToMovePods"));
}

#[test]
fn room_is_kept_for_pending_pods_and_none_is_found_on_nodes_that_cannot_be_counted_on() {
    type Change = fn(&mut World);
    let cases: [(Change, &str); 4] = [
        (|w| w.create(&app("late", 3000).build(), Placement::Unschedulable), "NeededForOtherPods"),
        (|w| w.create(&app("late", 100).build(), Placement::Nominated("a-0".into())), "NeededForOtherPods"),
        (|w| w.member("a-1").state = MemberState::Starting, "NoPlaceToMovePods"),
        (|w| w.edit_node("a-1", |node| node.unschedulable = true), "NoPlaceToMovePods"),
    ];
    for (change, reason) in cases {
        let mut world = World::with_one_to_move(app("web", 500));
        change(&mut world);
        assert_eq!(world.reason("a-0"), reason);
    }
}
