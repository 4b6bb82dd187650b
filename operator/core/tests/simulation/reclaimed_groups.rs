//! Scale-up while the cloud takes a group's spot machines back.

use nodetide_core::{
    model::InterruptionKind::{RebalanceRecommendation, SpotInterruption},
    node_group::purchases::{Outcome, VainCause},
    plan::notice::Notice,
};

use crate::{
    cloud::{Group, Kind},
    kube::App,
    world::{MINUTE, SECOND, World},
};

/// A spot group that is preferred, another with this maximum, and an app whose pods each fill a node.
fn world(spot_nodes: u32, other_max: u32) -> World {
    let mut world = World::new(1);
    world.add(Group::new("spot", Kind::Counted, spot_nodes), 0, 100).priority = 10;
    world.add(Group::new("steady", Kind::Counted, 0), 0, other_max);
    world.kube.add_app(App { replicas: spot_nodes as usize, cpu: 3000, ..App::default() });
    world.run(3 * SECOND);
    world.start();
    world.run(10 * SECOND);
    world
}

fn add_pod(world: &mut World) {
    world.kube.apps[0].replicas += 1;
    world.run(5 * SECOND);
    world.run_until(MINUTE, |world| world.kube.pending() == 0);
}

fn launched(world: &World) -> [u32; 2] {
    [world.groups[0].launched, world.groups[1].launched]
}

#[test]
fn a_reclaimed_group_is_tried_last_for_some_minutes_after_its_node_has_gone() {
    let mut world = world(1, 100);
    world.give_notice("spot-1", SpotInterruption, Some(2 * MINUTE));
    world.run_until(3 * MINUTE, |world| !world.kube.nodes.contains_key(&"spot-1".into()));
    add_pod(&mut world);
    assert_eq!(launched(&world), [1, 2]);
    world.run(5 * MINUTE);
    add_pod(&mut world);
    assert_eq!(launched(&world), [2, 2]);
}

#[test]
fn it_still_grows_if_no_other_can_and_advice_that_lingers_counts_once() {
    let mut world = world(1, 0);
    world.give_notice("spot-1", RebalanceRecommendation, None);
    world.run(5 * SECOND);
    assert!(world.report().node_groups.groups[0].is_being_reclaimed);
    add_pod(&mut world);
    assert_eq!(launched(&world), [2, 0]);
    world.run(5 * MINUTE);
    assert!(!world.report().node_groups.groups[0].is_being_reclaimed);
}

#[test]
fn new_nodes_that_are_cordoned_for_one_wave_of_warnings_pause_nothing() {
    let mut world = world(0, 0);
    world.kube.apps[0].replicas = 4;
    world.groups[0].on_join = |node| node.unschedulable = true;
    world.run_until(MINUTE, |world| world.groups[0].launched == 4);
    world.process = None;
    world.run_until(MINUTE, |world| world.kube.nodes.len() == 4);
    world.groups[0].on_join = |_| {};
    for number in 1..=4 {
        world.give_notice(&format!("spot-{number}"), SpotInterruption, Some(2 * MINUTE));
    }
    world.start();
    world.run_until(2 * MINUTE, |world| world.kube.pending() == 0);
    let cause = |notice: &Notice| match notice {
        Notice::PurchaseEnded { outcome: Outcome::Vain(fault), .. } => Some(fault.cause),
        _ => None,
    };
    let causes: Vec<_> = world.notices.iter().filter_map(cause).collect();
    assert!(!causes.is_empty() && causes.iter().all(|cause| *cause == VainCause::Lost), "{causes:?}");
}
