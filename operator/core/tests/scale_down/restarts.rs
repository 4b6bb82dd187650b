//! Restarts, groups that come and go, and all of it at random.

use nodetide_core::{actuator::calls::ClusterError, model::*};

use crate::{
    drains::just_tainted,
    world::{World, app, seconds},
};

#[test]
fn a_timer_runs_on_through_a_restart() {
    let mut world = World::with_one_to_move(app("web", 500));
    world.run(7);
    world.restart();
    assert_eq!(world.until(10, |world| world.is_draining("a-0")), 3);
}

#[test]
fn a_restart_at_any_step_finishes_the_drain_and_evicts_once() {
    for ticks in 0..22 {
        let mut world = just_tainted();
        world.run_on(app("later", 100).with(|class| class.priority = 10), &["a-0"]);
        (0..ticks).for_each(|_| world.tick());
        world.restart();
        world.until(10, |world| world.gone() == ["a-0"]);
        assert_eq!((world.evicted.len(), world.undone()), (2, vec![]), "after {ticks} ticks");
    }
}

#[test]
fn a_resumed_drain_that_no_longer_holds_is_undone_label_and_all() {
    let mut world = just_tainted();
    world.until(10, |world| !world.evicted.is_empty());
    world.restart();
    world.group("a").bounds.min = 2;
    world.until(2, |world| world.is_unmarked("a-0"));
}

#[test]
fn marks_wait_for_a_group_that_has_not_been_listed_yet() {
    let mut world = just_tainted();
    world.restart();
    let groups = std::mem::take(&mut world.groups);
    world.run(200);
    assert!(world.is_draining("a-0"));
    world.groups = groups;
    world.until(8, |world| world.gone() == ["a-0"]);
}

#[test]
fn a_deleted_policy_takes_our_marks_with_it() {
    for (restart, limit) in [(false, 8), (true, 303)] {
        let mut world = just_tainted();
        world.add_group("idle", 1);
        world.until(10, |world| !world.evicted.is_empty());
        assert!(!world.is_unmarked("idle-0"));
        if restart {
            world.restart();
        }
        world.groups.clear();
        world.until(limit, |world| world.is_unmarked("a-0") && world.is_unmarked("idle-0"));
        assert_eq!(world.undone(), ["its group is no longer managed"]);
    }
}

#[test]
fn another_autoscalers_taints_are_cleared_only_from_nodes_that_we_manage() {
    let mut world = World::with_one_to_move(app("web", 3000));
    world.add_group("theirs", 1);
    world.groups.remove("theirs");
    for node in ["a-0", "theirs-0"] {
        world.edit_node(node, |node| {
            node.taints.push(Taint::new(DRAINING_TAINT, "1700000000", Effect::NoSchedule));
            node.taints.push(Taint::new(UNNEEDED_TAINT, "nonsense", Effect::PreferNoSchedule));
        });
    }
    world.group("a").bounds.max = 2;
    world.run(400);
    assert!(world.is_unmarked("a-0") && world.evicted.is_empty());
    assert_eq!(world.node("theirs-0").taints.len(), 2);
}

#[test]
fn a_new_node_of_the_same_name_inherits_nothing() {
    let mut world = just_tainted();
    world.edit_node("a-0", |node| {
        (node.uid, node.taints, node.annotations) = ("other".into(), vec![], Labels::default())
    });
    assert!(world.until(15, |world| world.is_draining("a-0")) >= 10);
}

/// The world itself checks that no pod is killed.
#[test]
fn faults_at_random_kill_no_pod_and_leave_nothing_half_done() {
    for seed in 0..25 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut world = World::new();
        world.config.scale_down.delay_after_failure = seconds(5);
        world.add_group("a", 8);
        world.group("a").bounds.min = 2;
        for (name, priority) in [("p", 0), ("q", 5), ("r", -100)] {
            for _ in 0..5 {
                let pod = app(name, random.i64(1..8) * 100).with(|class| class.priority = priority);
                world.run_on(pod, &[&format!("a-{}", random.u32(..8))]);
            }
            world.min_available.insert(name, 4);
        }
        for _ in 0..40 {
            let (failing, dice) = (random.u8(..4) == 0, std::cell::RefCell::new(random.fork()));
            world.fault =
                Box::new(move |_| (failing && dice.borrow_mut().bool()).then(|| ClusterError::Failed("lost".into())));
            world.halt = (random.u8(..10) == 0).then_some("stale");
            world.lag = random.usize(..12);
            match random.u8(..6) {
                0 => world.restart(),
                1 => world.create(&app("p", 300).build(), Placement::Queued),
                _ => {}
            }
            (0..random.u8(1..10)).for_each(|_| world.tick());
        }
        (world.halt, world.lag) = (None, 0);
        world.fault = Box::new(|_| None);
        world.run(90);
        let calls = world.calls.len();
        world.run(20);
        assert_eq!(world.calls.len(), calls, "seed {seed}");
        assert!(world.cluster.nodes().all(|node| world.is_unmarked(&node.name)), "seed {seed}");
        assert!((2..8).contains(&world.cluster.nodes().len()), "seed {seed}");
        assert!(world.cluster.pending().all(|pod| pod.class.priority < world.config.expendable_below), "seed {seed}");
    }
}
