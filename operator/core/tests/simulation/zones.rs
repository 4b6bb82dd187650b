//! A zone fails or is shifted away from, and comes back. Each group here is in the zone of its own name.

use std::sync::Arc;

use nodetide_core::{
    SignedDuration,
    actuator::calls::CloudCall,
    model::{
        ConditionStatus, DRAINING_TAINT, Effect, Interruption, InterruptionKind, Name, NodeCondition,
        REPLACE_ANNOTATION, Taint, ZONAL_SHIFT_TAINT,
    },
    plan::notice::Notice,
    settings::RepairRule,
};

use crate::{
    cases::with,
    cloud::{Boot, Group, Kind, Life},
    kube::App,
    world::{MINUTE, SECOND, World, timestamp},
};

/// The groups `a` and `b` of three nodes each, with a pod that fills each node. Zone `a` is the first choice.
fn two_zones(kind: Kind) -> World {
    let mut world = World::new(1);
    world.add(Group::new("a", kind, 3), 0, 20).priority = 1;
    world.add(Group::new("b", kind, 3), 0, 20);
    world.kube.add_app(App { replicas: 6, cpu: 3000, ..App::default() });
    world.run(3 * SECOND);
    world
}

impl World {
    fn nodes_in_zone(&self, zone: &str) -> Vec<Name> {
        self.kube.nodes.keys().filter(|name| name.starts_with(zone)).cloned().collect()
    }

    fn set_nodes_ready(&mut self, names: &[Name], ready: bool) {
        for name in names {
            self.checker.losses.push((self.groups[self.kubelets[name].group].name.clone(), self.now));
            self.kube.set_ready(name, ready, self.now);
        }
    }

    fn set_zone_ready(&mut self, zone: &str, ready: bool) {
        self.set_nodes_ready(&self.nodes_in_zone(zone), ready);
    }

    fn set_zonal_shift(&mut self, zone: &str, is_shifted: bool) {
        for name in self.nodes_in_zone(zone) {
            self.checker.losses.push((zone.to_owned(), self.now));
            self.kube.edit_node(&name, |node| {
                node.unschedulable = is_shifted;
                node.taints.retain(|taint| taint.key != ZONAL_SHIFT_TAINT);
                node.taints.extend(is_shifted.then(|| Taint::new(ZONAL_SHIFT_TAINT, "", Effect::NoSchedule)));
            });
        }
    }

    fn has_troubled_zone(&self) -> bool {
        !self.report().node_groups.troubled_zones.is_empty()
    }

    /// How often trouble was announced to have begun, and to have ended.
    fn zone_notices(&self) -> [usize; 2] {
        let began = self.notices.iter().filter(|notice| matches!(notice, Notice::ZoneInTrouble(_)));
        let ended = self.notices.iter().filter(|notice| matches!(notice, Notice::ZoneTroubleEnded { .. }));
        [began.count(), ended.count()]
    }

    fn word_for_keeping(&self, node: &str) -> Option<&'static str> {
        self.report().plan.down.kept.iter().find(|(name, _)| name == node).map(|(_, why)| why.reason())
    }
}

fn is_gone(world: &World, group: usize, uid: &str) -> bool {
    world.groups[group].machines.iter().all(|machine| machine.uid != uid || !machine.counts())
}

#[test]
fn a_failed_zone_is_left_alone_through_a_restart_and_used_again_afterwards() {
    for kind in [Kind::Goal, Kind::Counted] {
        let mut world = two_zones(kind);
        world.start();
        world.run(MINUTE);
        world.set_zone_ready("a", false);
        world.run(10 * MINUTE);
        world.start();
        world.run(20 * MINUTE);
        assert_eq!((world.groups[0].launched, world.groups[1].launched, world.kube.pending()), (3, 6, 0));
        assert_eq!((world.removals().len(), world.word_for_keeping("a-1")), (0, Some("ZoneInTrouble")));

        world.set_zone_ready("a", true);
        world.run_until(2 * MINUTE, |world| !world.has_troubled_zone());
        world.kube.apps[0].replicas = 10;
        world.run(2 * MINUTE);
        assert_eq!((world.groups[0].size, world.groups[1].size, world.kube.pending()), (4, 6, 0));
        assert_eq!(world.zone_notices(), [2, 1]);
    }
}

#[test]
fn a_zone_that_comes_and_goes_is_in_trouble_once() {
    let mut world = two_zones(Kind::Goal);
    world.start();
    world.run(MINUTE);
    for _ in 0..5 {
        world.set_zone_ready("a", false);
        world.run(20 * SECOND);
        world.set_zone_ready("a", true);
        world.run(40 * SECOND);
    }
    world.run(MINUTE);
    assert_eq!(world.zone_notices(), [1, 1]);
}

#[test]
fn a_node_that_does_not_come_back_with_its_zone_gets_some_minutes_more() {
    let mut world = two_zones(Kind::Goal);
    world.start();
    world.run(MINUTE);
    world.set_zone_ready("a", false);
    world.run(10 * MINUTE);
    world.set_nodes_ready(&["a-2".into(), "a-3".into()], true);
    world.run(4 * MINUTE);
    assert_eq!(world.removals(), []);
    world.run_until(5 * MINUTE, |world| is_gone(world, 0, "a-1"));
}

#[test]
fn nodes_that_stay_dead_go_in_the_end() {
    let mut world = two_zones(Kind::Goal);
    for name in world.nodes_in_zone("a") {
        world.kube.edit_node(&name, |node| node.created = timestamp(-600 * MINUTE));
        world.kube.set_ready(&name, false, -350 * MINUTE);
    }
    world.start();
    world.run(9 * MINUTE);
    assert_eq!(world.removals(), []);
    world.run_until(10 * MINUTE, |world| world.groups[0].counted() == 0);
    assert!(world.notices.contains(&Notice::ZoneTroubleEnded { zone: "a".into(), has_failed_nodes: true }));
}

#[test]
fn machines_that_a_person_has_stopped_are_no_evidence() {
    let mut world = two_zones(Kind::Counted);
    for machine in &mut world.groups[0].machines {
        machine.life = Life::StoppedByHandAt(0);
    }
    world.run(MINUTE);
    world.start();
    world.run(MINUTE);
    assert!(!world.kube.nodes[&"a-1".into()].ready);
    assert_eq!(world.zone_notices(), [0, 0]);
}

#[test]
fn a_pod_that_kills_new_nodes_is_not_blamed_on_their_zone() {
    let mut world = World::new(1);
    world.add(Group::new("a", Kind::Goal, 0), 0, 20);
    world.add(Group::new("b", Kind::Goal, 1), 1, 1);
    world.kube.add_app(App { replicas: 3, cpu: 3000, pool: Some("a".to_owned()), kills_node: true, ..App::default() });
    world.start();
    world.run(10 * MINUTE);
    assert!(world.notices.iter().any(|notice| matches!(notice, Notice::DemandBackedOff { .. })));
    assert_eq!(world.zone_notices(), [0, 0]);
}

#[test]
fn new_nodes_that_fail_with_their_zone_were_not_bought_in_vain() {
    let mut world = two_zones(Kind::Goal);
    world.kube.apps[0].replicas = 10;
    world.start();
    world.run_until(2 * MINUTE, |world| world.nodes_in_zone("a").len() == 7);
    world.run(10 * SECOND);
    world.set_nodes_ready(&["a-4".into(), "a-5".into(), "a-6".into()], false);
    world.run(10 * SECOND);
    assert_eq!(world.report().node_groups.restrictions.vain_nodes.len(), 3);
    world.set_nodes_ready(&["a-1".into(), "a-2".into(), "a-3".into(), "a-7".into()], false);
    world.run(10 * SECOND);
    assert_eq!(world.report().node_groups.restrictions, Default::default());
}

#[test]
fn a_shift_undoes_drains_and_keeps_an_instance_that_never_joined() {
    let mut world = two_zones(Kind::Goal);
    (world.groups[0].boot, world.groups[0].size) = (Boot::NeverJoins, 4);
    world.kube.remove_pods(|pod| pod.node.as_deref() == Some("a-1"));
    world.kube.apps[0].replicas = 5;
    world.start();
    let is_draining = |world: &World| world.kube.nodes[&"a-1".into()].taint(DRAINING_TAINT).is_some();
    world.run_until(2 * MINUTE, is_draining);
    world.set_zonal_shift("a", true);
    world.run(15 * MINUTE);
    assert_eq!((is_draining(&world), world.removals().len()), (false, 0));

    world.set_zonal_shift("a", false);
    world.run_until(5 * MINUTE, |world| is_gone(world, 0, "a-1") && is_gone(world, 0, "a-4"));
}

#[test]
fn no_drain_counts_on_the_room_of_a_node_that_has_survived() {
    let mut world = World::new(1);
    world.add(Group::new("a", Kind::Goal, 4), 0, 20);
    world.add(Group::new("b", Kind::Goal, 1), 0, 20);
    world.run(3 * SECOND);
    world.set_zone_ready("a", false);
    world.kube.add_app(App { replicas: 1, cpu: 500, ..App::default() });
    world.run(3 * SECOND);
    world.set_nodes_ready(&["a-4".into()], true);
    world.start();
    world.run(5 * MINUTE);
    assert_eq!(world.word_for_keeping("b-1"), Some("NoPlaceToMovePods"));
}

#[test]
fn only_an_interrupted_node_there_has_its_pods_moved() {
    let mut world = two_zones(Kind::Goal);
    world.start();
    world.set_zonal_shift("a", true);
    world.run(10 * SECOND);
    let notice = Interruption { kind: InterruptionKind::SpotInterruption, deadline: Some(timestamp(3 * MINUTE)) };
    world.kube.edit_node(&"a-1".into(), |node| node.interruption = Some(notice));
    world
        .kube
        .edit_node(&"a-2".into(), |node| node.annotations = node.annotations.with([(REPLACE_ANNOTATION, "true")]));
    world.run(2 * MINUTE);
    assert_eq!((world.kube.pods_on("a-1").count(), world.kube.pods_on("a-2").count()), (0, 1));
    assert_eq!((world.groups[0].launched, world.groups[1].launched, world.kube.pending()), (3, 4, 0));
    assert_eq!((world.removals().len(), world.word_for_keeping("a-2")), (0, Some("ZoneInTrouble")));
}

#[test]
fn repairs_go_on_in_the_other_zones() {
    let mut world = two_zones(Kind::Goal);
    let (name, status) = (Name::from("KernelDeadlock"), ConditionStatus::True);
    for policy in &mut world.settings.policies {
        policy.lifecycle.repair = vec![RepairRule { condition: name.clone(), status, after: SignedDuration::ZERO }];
    }
    world.set_zone_ready("a", false);
    let fault = NodeCondition { name, status, since: Some(timestamp(world.now)) };
    for node in ["a-1", "a-2", "a-3", "b-1"] {
        world.kube.edit_node(&node.into(), |node| node.conditions.push(fault.clone()));
    }
    world.start();
    world.run_until(4 * MINUTE, |world| is_gone(world, 1, "b-1"));
    assert_eq!((world.removals().len(), world.groups[0].launched), (1, 3));
}

#[test]
fn a_launch_does_not_name_the_zone() {
    let spanning = with(Group::new("b", Kind::Goal, 1), |group| {
        group.supports_launch = true;
        group.edit_reading = Box::new(|reading| Arc::make_mut(&mut reading.description).zones.push("a".into()));
    });
    let mut world = World::new(1);
    world.add(Group::new("a", Kind::Goal, 2), 0, 20);
    world.add(spanning, 0, 20);
    world.run(3 * SECOND);
    world.set_zone_ready("a", false);
    world.kube.add_app(App { replicas: 4, cpu: 3000, ..App::default() });
    world.start();
    world.run_until(2 * MINUTE, |world| world.groups[1].size == 4);
    let launches = world.calls.iter().filter_map(|(_, call)| match call {
        CloudCall::Launch { launch, .. } => Some(&launch.zones[..]),
        _ => None,
    });
    assert_eq!(launches.collect::<Vec<_>>(), [[(Name::from("b"), 3)]]);
}
