//! Scale-down beside headroom.

use nodetide_core::{plan::UnremovableReason, settings::Headroom, testing::resources};

use crate::world::{World, app, seconds};

fn with_headroom(nodes: u32, replicas: u32, millicores: i64) -> World {
    let mut world = World::new();
    world.add_group("a", nodes);
    world.policy("a").headroom = vec![Headroom::new(replicas, resources(millicores, 64, 1))];
    world
}

#[test]
fn headroom_keeps_nodes_of_its_own_policy_and_no_more() {
    let mut world = with_headroom(4, 3, 2000);
    world.add_group("other", 1);
    world.group("other").bounds.min = 1;
    world.run(40);
    assert_eq!((world.group("a").target, world.bought.len()), (2, 0));
    assert_eq!(world.plan.kept.iter().filter(|(_, kept)| *kept == UnremovableReason::Headroom("a".into())).count(), 2);
}

#[test]
fn no_drain_starts_whose_pods_the_scheduler_would_put_in_the_headroom() {
    let mut world = with_headroom(3, 1, 3500);
    world.run_on(app("web", 1000), &["a-0"]);
    world.run_on(app("anchor", 2400), &["a-1"]);
    world.group("a").bounds.min = 2;
    world.edit_node("a-2", |node| node.annotations = [("karpenter.sh/do-not-disrupt", "true")].into_iter().collect());
    world.run(120);
    assert_eq!((world.evicted.len(), world.bought.len(), world.reason("a-0")), (0, 0, "NeededForHeadroom"));
}

fn keep_room_for_two(world: &mut World, group: &str) {
    world.policy(group).headroom = vec![Headroom::new(2, resources(1500, 64, 1))];
}

#[test]
fn no_drain_starts_whose_pod_could_draw_the_headroom_among_equally_empty_nodes() {
    let mut world = World::new();
    for (group, size, min) in [("a", 1, 1), ("b", 2, 0), ("c", 1, 0)] {
        world.add_group(group, size);
        world.group(group).bounds.min = min;
    }
    // The three empty nodes tie, and the only one that cannot spare the room is neither the first nor the last.
    world.policy("c").hourly_price = Some(9.0);
    world.policy("c").headroom = vec![Headroom::new(1, resources(500, 64, 1))];
    keep_room_for_two(&mut world, "b");
    world.run_on(app("web", 1500), &["b-0"]);
    world.run(60);
    assert_eq!((world.evicted.len(), world.reason("b-0")), (0, "NeededForHeadroom"));
}

#[test]
fn two_nodes_do_not_take_turns_at_being_unneeded() {
    let mut world = World::new();
    world.config.scale_down.unneeded_time = seconds(600);
    for (group, size, price) in [("a", 1, 2.0), ("b", 2, 1.0), ("c", 2, 3.0)] {
        world.add_group(group, size);
        world.policy(group).hourly_price = Some(price);
        keep_room_for_two(&mut world, group);
    }
    let ids: Vec<_> = world.groups.values().map(|group| group.id.clone()).collect();
    for group in world.groups.values_mut() {
        group.similarity.similar = ids.iter().filter(|id| **id != group.id).cloned().collect();
    }
    world.run_on(app("large", 1500), &["b-0", "c-0"]);
    world.run_on(app("small", 500), &["b-1", "c-0"]);
    world.run_on(app("medium", 900), &["c-1"]);
    world.run(5);
    let calls = world.calls.len();
    world.run(10);
    assert_eq!(world.calls.len(), calls);
}

#[test]
fn a_drain_that_headroom_holds_back_keeps_no_empty_node_for_its_pods() {
    let mut world = World::new();
    world.add_group("a", 2);
    world.add_group("b", 1);
    keep_room_for_two(&mut world, "b");
    world.run_on(app("web", 1500), &["a-0"]);
    world.edit_node("a-0", |node| node.unschedulable = true);
    world.run(60);
    assert_eq!((world.gone(), world.evicted.len(), world.bought.len()), (vec!["a-1"], 0, 0));
    assert_eq!((world.reason("a-0"), world.is_unmarked("a-0")), ("NeededForHeadroom", true));
}

#[test]
fn of_two_nodes_whose_pods_would_take_the_headroom_one_takes_those_of_the_other() {
    let mut world = World::new();
    world.add_group("a", 1);
    world.add_group("b", 2);
    world.add_group("c", 1);
    keep_room_for_two(&mut world, "a");
    world.run_on(app("web", 500), &["a-0", "a-0", "b-0", "b-1"]);
    world.run_on(app("base", 3000), &["c-0"]);
    world.run(60);
    let calls = world.calls.len();
    world.run(30);
    assert_eq!((world.gone().len(), world.bought.len(), world.calls.len()), (1, 0, calls));
}
