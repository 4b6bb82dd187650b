//! The room of pods that are stopping.

use nodetide_core::{
    SignedDuration,
    model::{Placement, Pod, ZONE_LABEL},
    plan::WaitsFor,
    settings::Headroom,
    testing::{Replicas, class, resources},
};

use crate::world::{SMALL, World, group};

fn big(app: &str) -> Replicas {
    class(app, 3000, 128).build()
}

/// One node, whose only pod has this grace period and has just been told to stop.
fn stopping_with(grace: i64) -> World {
    let mut world = World::new([group("general", SMALL, "a").size(1)]);
    stop(&mut world, grace);
    world
}

fn stop(world: &mut World, grace: i64) {
    let grace = SignedDuration::from_secs(grace);
    let old = class("old", 3000, 128).with(|class| class.eviction.grace_period = grace).build();
    world.cluster.put_pod(Pod { deleting: Some(world.now + grace), ..old.on("old", "general-0") });
}

/// How many seconds pass before a node is bought.
fn patience(world: &mut World, meanwhile: impl Fn(&mut World)) -> i64 {
    for waited in 0..100 {
        if !world.plan().increases.is_empty() {
            return waited;
        }
        world.wait(1);
        meanwhile(world);
    }
    panic!("nothing was bought");
}

#[test]
fn a_pod_waits_for_the_room_and_those_beyond_it_get_nodes_at_once() {
    let mut world = stopping_with(30);
    world.create(&big("web"), 3);
    let waiting = world.plan().waiting;
    assert_eq!((waiting.len(), waiting[0].pods.len()), (1, 1));
    assert_eq!(waiting[0].until, WaitsFor::StoppingPods("general-0".into()));
    assert_eq!(world.grown(), [3]);
}

#[test]
fn a_pod_is_waited_for_until_its_grace_period_is_over_or_a_node_would_have_booted() {
    for (grace, expected) in [(0, 5), (30, 35), (58, 60), (90, 60), (3600, 60)] {
        let mut world = stopping_with(grace);
        world.create(&big("web"), 1);
        assert_eq!(patience(&mut world, |_| {}), expected, "a grace period of {grace} s");
    }
}

#[test]
fn room_that_is_always_about_to_come_is_waited_for_no_longer_than_a_boot() {
    for (seen, expected) in [(None, 60), (Some(20), 20), (Some(300), 60)] {
        let mut world = stopping_with(10);
        world.group("general").last_increase = seen.map(|boot| world.now - SignedDuration::from_secs(boot));
        world.create(&big("web"), 1);
        assert_eq!(patience(&mut world, |world| stop(world, 10)), expected);
    }
}

#[test]
fn a_quick_boot_shortens_the_wait_only_of_the_pods_that_could_use_that_group() {
    for (web, expected) in [(big("web"), 20), (class("web", 3000, 128).select(ZONE_LABEL, "a").build(), 60)] {
        let mut world = World::new([group("general", SMALL, "a").size(1), group("quick", SMALL, "b").size(1)]);
        world.group("quick").last_increase = Some(world.now - SignedDuration::from_secs(20));
        world.cluster.put_pod(big("base").on("base", "quick-0"));
        stop(&mut world, 90);
        world.create(&web, 1);
        assert_eq!(patience(&mut world, |_| {}), expected);
    }
}

#[test]
fn an_old_pending_pod_does_not_cost_its_young_twin_the_wait() {
    let mut world = stopping_with(30);
    world.create(&big("web"), 1);
    world.wait(100);
    stop(&mut world, 30);
    world.create(&big("web"), 1);
    assert_eq!(world.grown(), [2]);
}

#[test]
fn a_pod_that_has_preempted_a_slow_one_gets_a_node() {
    for (grace, expected) in [(30, 35), (3600, 60)] {
        let mut world = stopping_with(grace);
        let urgent = class("urgent", 3000, 128).with(|class| class.priority = 100).build().pending("urgent");
        world.cluster.put_pod(Pod {
            placement: Placement::Nominated("general-0".into()),
            created: world.now,
            ..urgent
        });
        assert_eq!(patience(&mut world, |_| {}), expected);
        assert_eq!(world.grown(), [2]);
    }
}

#[test]
fn headroom_waits_for_the_room_too() {
    let mut general = group("general", SMALL, "a").size(1);
    general.policy.headroom = vec![Headroom::new(1, resources(2000, 128, 1))];
    let mut world = World::new([general]);
    stop(&mut world, 30);
    assert_eq!(patience(&mut world, |_| {}), 35);
}
