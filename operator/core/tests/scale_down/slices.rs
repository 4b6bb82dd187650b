//! Short passes, which judge a few nodes and leave the rest as they were.

use nodetide_core::{
    node_group::NodeGroups,
    plan::{Inputs, Removal, UnremovableReason},
    scheduler::Simulation,
};

use crate::world::{World, app, seconds};

/// Three slices' worth.
const NODES: u32 = 250;

fn empty_nodes() -> World {
    let mut world = World::new();
    world.add_group("a", NODES);
    world
}

fn slice(world: &mut World) {
    let node_groups = NodeGroups::new(world.groups.values().cloned().collect());
    let inputs = Inputs { cluster: &world.cluster, node_groups: &node_groups, config: &world.config, now: world.now };
    let last = std::mem::take(&mut world.plan);
    world.plan = world.down.plan_slice(&inputs, &mut Simulation::new(&world.cluster), world.halt(), last);
}

fn names(removals: &[Removal]) -> Vec<String> {
    removals.iter().map(|removal| removal.node.to_string()).collect()
}

#[test]
fn slices_take_the_nodes_in_turn_and_add_up_to_a_whole_plan() {
    let mut world = empty_nodes();
    for judged in [100, 200, 250, 250] {
        slice(&mut world);
        assert_eq!((world.plan.kept.len(), world.plan.unneeded.len()), (judged, judged));
    }
    assert_eq!(world.plan.kept, empty_nodes().look().kept);
}

#[test]
fn a_slice_of_crowded_nodes_has_fewer_of_them() {
    let mut world = World::new();
    world.add_group("a", 30);
    (0..30).for_each(|number| world.run_on(app("web", 30), &[format!("a-{number}").as_str(); 100]));
    slice(&mut world);
    assert_eq!(world.plan.kept.len(), 20);
}

#[test]
fn a_node_outside_the_slice_is_not_removed_and_keeps_its_timer() {
    let mut world = empty_nodes();
    let due = UnremovableReason::Unneeded(world.now + seconds(10));
    world.look();
    world.now += seconds(10);
    slice(&mut world);
    assert_eq!(world.plan.removals.len(), 100);
    assert_eq!(world.kept("a-99"), Some(&due));
    let first = names(&world.plan.removals);
    slice(&mut world);
    assert_eq!(world.plan.removals.len(), 100);
    assert!(names(&world.plan.removals).iter().all(|node| !first.contains(node)));
}

#[test]
fn a_node_that_got_busy_outside_the_slice_is_kept_when_its_turn_comes() {
    let mut world = empty_nodes();
    world.look();
    world.run_on(app("web", 3000), &["a-99"]);
    world.now += seconds(10);
    for _ in 0..3 {
        slice(&mut world);
        assert!(!names(&world.plan.removals).contains(&"a-99".to_owned()));
    }
    assert_eq!(world.kept("a-99").map(UnremovableReason::reason), Some("NotUnderutilized"));
}

#[test]
fn slices_together_respect_the_minimum_and_keep_the_order_of_the_choices() {
    let mut world = empty_nodes();
    world.group("a").bounds.min = 120;
    let chosen = world.unneeded();
    for _ in 0..4 {
        slice(&mut world);
        assert_eq!(world.plan.unneeded.len(), 130);
    }
    assert_eq!(world.unneeded(), chosen);
}

#[test]
fn no_pod_is_promised_room_on_an_unneeded_node_outside_the_slice() {
    let mut world = empty_nodes();
    world.look();
    world.run_on(app("web", 500), &["a-0"]);
    let others: Vec<_> = world.cluster.nodes().skip(1).take(99).map(|node| node.name.to_string()).collect();
    others.iter().for_each(|node| world.run_on(app("full", 4000), &[node]));
    slice(&mut world);
    assert_eq!(world.kept("a-0").map(UnremovableReason::reason), Some("NoPlaceToMovePods"));
}

#[test]
fn a_halt_keeps_the_nodes_outside_the_slice_too() {
    let mut world = empty_nodes();
    world.look();
    world.halt = Some("the view is stale");
    slice(&mut world);
    assert_eq!(world.plan.kept.iter().filter(|(_, kept)| kept.reason() == "Halted").count(), NODES as usize);
}
