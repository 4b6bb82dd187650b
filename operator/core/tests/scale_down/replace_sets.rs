//! `consolidation: Replace` with several nodes on either side, or with the help of free room.

use nodetide_core::{
    model::*,
    settings::{Consolidation, DrainBudget, NodeCount, schedule::Window},
    testing,
};

use crate::world::{World, app, seconds};

/// Nodes that are just over half full and cost 1 each, and an empty group whose nodes cost 3.5 and hold seven of them.
fn world(nodes: u32) -> World {
    let mut world = World::new();
    world.config.scale_down.consolidation = Consolidation::Replace;
    world.config.budgets = vec![DrainBudget::of(NodeCount::Exactly(20))];
    for (group, size, price) in [("small", nodes, 1.0), ("large", 0, 3.5)] {
        world.add_group(group, size);
        world.policy(group).hourly_price = Some(price);
    }
    (0..nodes).for_each(|node| world.run_on(app("web", 2100), &[&format!("small-{node}")]));
    world
}

fn sizes_at_rest(world: &mut World) -> (u32, u32) {
    world.run(300);
    assert!(world.undone().is_empty() && world.cluster.pending().len() == 0);
    (world.group("small").target, world.group("large").target)
}

#[test]
fn one_node_takes_the_place_of_six_and_each_pod_moves_once() {
    for restart_at in [None, Some(2), Some(20), Some(33)] {
        let mut world = world(6);
        if let Some(moment) = restart_at {
            world.run(moment);
            world.restart();
        }
        assert_eq!((sizes_at_rest(&mut world), world.nodes_bought(), world.evicted.len()), ((0, 1), 1, 6));
    }
}

#[test]
fn what_is_and_is_not_worth_a_merge() {
    type Change = fn(&mut World);
    let cases: [(&str, Change, (u32, u32)); 8] = [
        ("just the least saving", |w| w.policy("large").hourly_price = Some(5.1), (0, 1)),
        ("too little saving", |w| w.policy("large").hourly_price = Some(5.2), (6, 0)),
        ("no price", |w| w.policy("large").hourly_price = None, (6, 0)),
        ("lower priority", |w| w.policy("large").priority = -1, (6, 0)),
        ("a minimum leaves enough", |w| w.group("small").bounds.min = 1, (1, 1)),
        ("a minimum leaves too few", |w| w.group("small").bounds.min = 2, (6, 0)),
        ("a closed budget", |w| w.config.budgets = vec![DrainBudget::of(NodeCount::Exactly(0))], (6, 0)),
        ("no room under the limit", |w| w.config.max_nodes = Some(6), (6, 0)),
    ];
    for (case, change, sizes) in cases {
        let mut world = world(6);
        change(&mut world);
        assert_eq!(sizes_at_rest(&mut world), sizes, "{case}");
    }
}

#[test]
fn a_node_that_cannot_be_merged_stops_no_other() {
    let awkward = [
        app("pinned", 10).with(|pod| pod.eviction.safe_to_evict = Some(SafeToEvict::No)),
        app("zonal", 10).select(ZONE_LABEL, "small"),
        app("lone", 10).avoid("web", HOSTNAME_LABEL),
    ];
    for pod in awkward {
        let mut world = world(7);
        world.run_on(pod, &["small-3"]);
        assert_eq!(sizes_at_rest(&mut world), (1, 1));
        assert!(!world.gone().contains(&"small-3"));
    }
}

#[test]
fn several_merges_are_ordered_together() {
    let mut world = world(14);
    world.tick();
    assert_eq!(world.group("large").target, 2);
    assert_eq!((sizes_at_rest(&mut world), world.evicted.len()), ((0, 2), 14));
}

#[test]
fn the_new_node_must_hold_its_daemon_sets_too() {
    let mut world = world(7);
    let agent = testing::class("agent", 1500, 64).daemon().build();
    world.cluster.daemon_sets.insert(Key::new("default", "agent"), DaemonSet { pod: agent.0 });
    world.tick();
    assert_eq!(world.plan.kept.iter().filter(|(_, why)| why.reason() == "AwaitingReplacement").count(), 6);
}

#[test]
fn drains_take_turns_at_a_disruption_budget() {
    let mut world = world(6);
    world.min_available.insert("web", 5);
    assert_eq!((sizes_at_rest(&mut world), world.nodes_bought()), ((0, 1), 1));
}

#[test]
fn slow_turns_do_not_run_out_the_time_of_the_last_nodes() {
    let mut world = world(6);
    world.min_available.insert("web", 5);
    world.policy("large").scale_up.max_node_provision_time = seconds(60);
    world.starts_ready = false;
    for _ in 0..8 {
        world.run(200);
        world.edit_pods("web", |pod| pod.ready = true);
    }
    assert_eq!((world.gone().len(), world.nodes_bought()), (6, 1));
}

#[test]
fn nothing_is_bought_for_more_drains_than_a_job_has_retries() {
    let mut world = world(6);
    let job = app("export", 10).with(|pod| pod.owner.as_mut().unwrap().kind = OwnerKind::Job);
    let key = job.clone().build().controller_key().unwrap();
    world.run_on(job, &["small-0", "small-1", "small-2", "small-3", "small-4", "small-5"]);
    let retries = JobRetries { left: 2, ..JobRetries::default() };
    world.cluster.controllers.insert(key, Controller { retries: Some(retries), ..Controller::default() });
    assert_eq!((sizes_at_rest(&mut world), world.evicted.len()), ((6, 0), 0));
}

#[test]
fn drains_take_turns_at_the_default_drain_budget() {
    let mut world = world(6);
    world.config.budgets = vec![DrainBudget::of(NodeCount::Percent(10))];
    world.until(200, |world| {
        assert!(world.cluster.nodes().filter(|node| world.is_draining(&node.name)).count() <= 1);
        world.gone().len() == 6
    });
    assert_eq!((sizes_at_rest(&mut world), world.nodes_bought(), world.evicted.len()), ((0, 1), 1, 6));
}

/// Large nodes that cost 4 and run so many pods each, and an empty group whose nodes cost 1 and hold one such pod.
fn large_nodes(pods: &[usize]) -> World {
    let mut world = World::new();
    world.config.scale_down.consolidation = Consolidation::Replace;
    for (group, size, price) in [("small", 0, 1.0), ("large", pods.len() as u32, 4.0)] {
        world.add_group(group, size);
        world.policy(group).hourly_price = Some(price);
    }
    for (node, &pods) in pods.iter().enumerate() {
        world.run_on(app("web", 3500), &vec![&*format!("large-{node}"); pods]);
    }
    world
}

#[test]
fn several_small_nodes_take_the_place_of_a_large_one() {
    type Change = fn(&mut World);
    let cases: [(&str, usize, Change, (u32, u32)); 7] = [
        ("cheaper", 3, |_| {}, (3, 0)),
        ("no cheaper", 4, |_| {}, (0, 1)),
        ("preferred", 4, |w| w.policy("small").priority = 1, (4, 0)),
        (
            "preferred and unpriced",
            4,
            |w| (w.policy("small").priority, w.policy("small").hourly_price) = (1, None),
            (4, 0),
        ),
        ("too low a maximum", 3, |w| w.group("small").bounds.max = 2, (0, 1)),
        ("too low a cost limit", 3, |w| w.config.max_hourly_cost = Some(6.0), (0, 1)),
        ("being reclaimed", 3, |w| w.group("small").is_being_reclaimed = true, (0, 1)),
    ];
    for (case, pods, change, sizes) in cases {
        let mut world = large_nodes(&[pods]);
        change(&mut world);
        assert_eq!((sizes_at_rest(&mut world), world.nodes_bought()), (sizes, sizes.0), "{case}");
    }
}

#[test]
fn five_nodes_make_way_for_two_where_no_single_new_node_would_pay() {
    for restart_at in [0, 2, 20, 33] {
        let mut world = World::new();
        world.config.scale_down.consolidation = Consolidation::Replace;
        for (group, size, price) in [("large", 5, 1.0), ("large-cheap", 0, 1.0), ("small", 0, 9.0)] {
            world.add_group(group, size);
            world.policy(group).hourly_price = Some(price);
        }
        world.group("large").scale_down.utilization_threshold = 0.1;
        world.group("large").scale_down.replace_min_saving = 0.6;
        (0..5).for_each(|node| world.run_on(app("web", 3100), &[&*format!("large-{node}"); 2]));
        world.run(restart_at);
        world.restart();
        assert_eq!(sizes_at_rest(&mut world), (0, 0));
        assert_eq!((world.group("large-cheap").target, world.nodes_bought(), world.evicted.len()), (2, 2, 10));
    }
}

/// The two pods of `large-0` need one small node besides the room on `large-1`, which cannot go itself.
fn with_free_room() -> World {
    let mut world = large_nodes(&[2, 3]);
    world.policy("small").hourly_price = Some(2.0);
    world.annotate("large-1", "cluster-autoscaler.kubernetes.io/scale-down-disabled", "true");
    world
}

#[test]
fn free_room_takes_what_the_new_node_does_not() {
    type Change = fn(&mut World);
    let cases: [(&str, Change, (u32, u32)); 3] = [
        ("half the price", |_| {}, (1, 1)),
        ("over half the price", |w| w.policy("small").hourly_price = Some(2.1), (0, 2)),
        ("above the threshold", |w| w.group("large").scale_down.utilization_threshold = 0.4, (0, 2)),
    ];
    for (case, change, sizes) in cases {
        let mut world = with_free_room();
        change(&mut world);
        assert_eq!((sizes_at_rest(&mut world), world.nodes_bought()), (sizes, sizes.0), "{case}");
    }
}

#[test]
fn that_room_is_promised_to_no_other_node_while_the_new_one_boots() {
    let mut world = with_free_room();
    world.run(2);
    world.add_group("other", 1);
    world.group("other").scale_down.utilization_threshold = 1.0;
    world.run_on(app("job", 3500), &["other-0"]);
    assert_eq!((sizes_at_rest(&mut world), world.gone()), ((1, 1), vec!["large-0"]));
}

fn protected_build() -> testing::ClassBuilder {
    app("build", 10).with(|pod| (pod.owner, pod.eviction.safe_to_evict) = (None, Some(SafeToEvict::No)))
}

#[test]
fn a_set_waits_for_protected_pods_that_land_on_so_many_of_its_nodes_that_the_rest_would_not_pay() {
    let mut world = world(6);
    world.run(5);
    world.run_on(protected_build(), &["small-0", "small-1", "small-2"]);
    world.run(120);
    assert!(world.evicted.is_empty() && world.node("small-0").taint(UNNEEDED_TAINT).is_some());
    assert!(world.kept("small-3").unwrap().to_string().contains("cost more than the old ones"));
    for pod in world.cluster.pods().filter(|pod| pod.class.owner.is_none()).cloned().collect::<Vec<_>>() {
        world.cluster.remove_pod(&pod.key);
    }
    assert_eq!((sizes_at_rest(&mut world), world.nodes_bought(), world.evicted.len()), ((0, 1), 1, 6));
}

#[test]
fn if_those_pods_stay_the_swap_is_given_up_with_no_eviction_or_goes_on_without_their_nodes() {
    for (nodes, sizes, evictions) in [(&["small-0", "small-1", "small-2"][..], (6, 0), 0), (&["small-0"], (1, 1), 5)] {
        let mut world = world(6);
        world.policy("large").scale_up.max_node_provision_time = seconds(60);
        world.run(5);
        world.run_on(protected_build(), nodes);
        world.run(300);
        assert_eq!((sizes_at_rest(&mut world), world.nodes_bought(), world.evicted.len()), (sizes, 1, evictions));
    }
}

#[test]
fn neither_slow_drains_nor_a_restart_run_out_the_time_of_the_nodes_that_wait_their_turn() {
    for restart in [false, true] {
        let mut world = world(6);
        world.config.budgets = vec![DrainBudget::of(NodeCount::Exactly(1))];
        world.policy("large").scale_up.max_node_provision_time = seconds(60);
        world.edit_pods("web", |pod| {
            let eviction = Eviction { grace_period: seconds(600), ..pod.class.eviction.clone() };
            pod.class = Class::new(PodClass { eviction, ..PodClass::clone(&pod.class) });
        });
        world.shutdown = seconds(400);
        world.run(500);
        if restart {
            world.restart();
        }
        world.shutdown = seconds(2);
        world.run(300);
        assert_eq!((sizes_at_rest(&mut world), world.nodes_bought()), ((0, 1), 1), "{restart}");
    }
}

#[test]
fn no_set_is_bought_just_before_a_budget_closes() {
    for (schedule, sizes) in [("15 12 * * *", (6, 0)), ("30 12 * * *", (0, 1))] {
        let mut world = world(6);
        let window = Window::new(schedule, seconds(3600), None).ok();
        world.config.budgets.push(DrainBudget { window, ..DrainBudget::of(NodeCount::Exactly(0)) });
        assert_eq!(sizes_at_rest(&mut world), sizes, "{schedule}");
    }
}
