//! `lifecycle.repair`.

use nodetide_core::{
    model::*,
    settings::{DrainBudget, NodeCount, RepairRule},
};

use crate::world::{World, app, seconds};

fn repairs(world: &mut World, group: &str) {
    let rule = RepairRule { condition: "KernelDeadlock".into(), status: ConditionStatus::True, after: seconds(20) };
    world.policy(group).lifecycle.repair = vec![rule];
    world.config.budgets = vec![DrainBudget::of(NodeCount::Exactly(5))];
}

fn report(world: &mut World, node: &str, status: ConditionStatus) {
    let condition = NodeCondition { name: "KernelDeadlock".into(), status, since: Some(world.now) };
    world.edit_node(node, |node| node.conditions = vec![condition]);
}

#[test]
fn a_fault_is_given_its_time_and_then_room_is_made_before_the_drain() {
    let mut world = World::with_full_group(3);
    repairs(&mut world, "a");
    report(&mut world, "a-0", ConditionStatus::True);
    report(&mut world, "a-1", ConditionStatus::False);
    assert_eq!(world.until(30, |world| world.nodes_bought() == 1), 20);
    assert_eq!(world.plan.due[0].evidence, "it has the condition KernelDeadlock=True");
    world.until(60, |world| {
        assert!(!world.has_unschedulable_pod());
        world.gone() == ["a-0"]
    });
    assert_eq!((world.terminated[0].1.reason, world.evicted.len()), (DisruptionReason::Unhealthy, 2));
}

#[test]
fn a_fault_on_many_nodes_stops_repair_however_new_it_is_but_not_a_request() {
    let mut world = World::with_full_group(5);
    repairs(&mut world, "a");
    report(&mut world, "a-0", ConditionStatus::True);
    world.run(19);
    report(&mut world, "a-1", ConditionStatus::True);
    world.run(60);
    let kept = world.kept("a-0").unwrap();
    assert!(kept.reason() == "TooManyUnhealthy" && kept.to_string().contains("2 of 5 nodes"), "{kept}");
    assert_eq!(world.nodes_bought(), 0);
    world.annotate("a-1", REPLACE_ANNOTATION, "true");
    world.until(120, |world| world.gone().contains(&"a-1"));
}

#[test]
fn a_fault_on_one_node_in_each_of_many_groups_stops_repair_too() {
    let mut world = World::new();
    for group in ["a", "b", "c"] {
        world.add_group(group, 1);
        repairs(&mut world, group);
        world.run_on(app("web", 3000), &[&format!("{group}-0")]);
        report(&mut world, &format!("{group}-0"), ConditionStatus::True);
    }
    world.run(60);
    assert!(world.kept("a-0").unwrap().to_string().contains("3 of 3 nodes in the cluster"));
}

#[test]
fn a_fault_that_comes_with_each_new_node_is_not_repaired_for_ever() {
    // A group that can surge, one that is topped up, and one of a fixed size.
    for (min, max, scales_down) in [(1, 9, true), (0, 1, false), (1, 1, true)] {
        let mut world = World::new();
        world.add_group("a", 1);
        repairs(&mut world, "a");
        (world.group("a").bounds.min, world.group("a").bounds.max) = (min, max);
        world.group("a").scale_down.enabled = scales_down;
        for _ in 0..80 {
            let sound = world.cluster.nodes().filter(|node| node.conditions.is_empty());
            for node in sound.map(|node| node.name.clone()).collect::<Vec<_>>() {
                report(&mut world, &node, ConditionStatus::True);
            }
            world.run(10);
        }
        assert_eq!(world.nodes_bought(), 1, "{min} to {max}");
        assert!(world.plan.kept[0].1.to_string().contains("is unhealthy too"), "{:?}", world.plan);
    }
}

#[test]
fn a_fault_that_clears_calls_the_drain_off_only_before_its_evictions() {
    for has_evicted in [false, true] {
        let mut world = World::with_full_group(2);
        repairs(&mut world, "a");
        report(&mut world, "a-0", ConditionStatus::True);
        world.until(90, |world| if has_evicted { !world.evicted.is_empty() } else { world.is_draining("a-0") });
        report(&mut world, "a-0", ConditionStatus::False);
        world.run(10);
        assert_eq!(world.gone().contains(&"a-0"), has_evicted);
    }
}
