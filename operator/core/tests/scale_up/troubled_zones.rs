//! Which Nodes show that a zone is in trouble, and where nodes are bought meanwhile.

use std::sync::Arc;

use nodetide_core::{
    SignedDuration, Timestamp,
    autoscaler::Autoscaler,
    model::{
        ConditionStatus, DRAINING_TAINT, Effect, Interruption, InterruptionKind, Name, Node, NodeCondition,
        REGION_LABEL, Taint, TroubledZone, ZONAL_SHIFT_TAINT, ZONE_LABEL, Zone, ZoneEvidence,
    },
    node_group::MemberState,
    settings::{Config, Headroom, Settings},
    testing::{self, class, node, resources},
};

use crate::world::{SMALL, Spec, World, ZONES, group, reasons, zonal};

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

/// A zone's nodes: so many that are ready, and one that went unready each of these many minutes ago.
fn zone(name: &str, ready: usize, failed: &[i64]) -> Vec<Node> {
    let mut nodes: Vec<Node> =
        (0..ready + failed.len()).map(|at| node(&format!("{name}-{at}"), 4000, 1024).zone(name).build()).collect();
    for (node, minutes) in nodes.iter_mut().zip(failed) {
        (node.ready, node.ready_changed) = (false, NOW - SignedDuration::from_mins(*minutes));
    }
    nodes
}

/// The zones that a new process finds to be in trouble.
fn in_trouble(zones: impl IntoIterator<Item = Vec<Node>>) -> Vec<String> {
    let cluster = testing::cluster(zones.into_iter().flatten(), []);
    let settings = Settings { config: Config::default(), policies: Vec::new() };
    let report = Autoscaler::preview(settings, Vec::new(), &cluster, NOW);
    report.node_groups.troubled_zones.iter().map(|troubled| troubled.zone.name.to_string()).collect()
}

#[test]
fn enough_of_a_zones_nodes_must_have_failed_together() {
    let cases: [(usize, &[i64], bool); 10] = [
        (0, &[1, 1], true),
        (3, &[1, 2, 4], true),
        (1, &[1, 60, 61, 62, 200], true),
        (0, &[359, 359], true),
        (0, &[1], false),
        (1, &[1, 1], false),
        (4, &[1, 1, 1], false),
        (0, &[1, 30], false),
        (1, &[1, 3, 5], false),
        (0, &[360, 360], false),
    ];
    for (ready, failed, expected) in cases {
        let found = in_trouble([zone("a", ready, failed), zone("b", 1, &[])]);
        assert_eq!(found == ["a"], expected, "{ready} ready, and failures {failed:?} minutes ago");
    }
}

#[test]
fn nodes_that_failed_soon_after_they_joined_count_only_for_a_while() {
    for (minutes, expected) in [(29, true), (30, false)] {
        let mut nodes = zone("a", 0, &[minutes, minutes]);
        nodes.iter_mut().for_each(|node| node.created = node.ready_changed - SignedDuration::from_mins(5));
        assert_eq!(in_trouble([nodes, zone("b", 1, &[])]) == ["a"], expected, "after {minutes} minutes");
    }
}

#[test]
fn some_other_zone_must_be_well() {
    let down = |name| zone(name, 0, &[1, 1, 1]);
    assert!(in_trouble([down("a")]).is_empty());
    assert!(in_trouble([down("a"), down("b")]).is_empty());
    assert!(in_trouble([down("a"), zone("b", 1, &[1])]).is_empty());
    assert_eq!(in_trouble([down("a"), down("b"), zone("c", 2, &[1])]), ["a", "b"]);
    // These are Azure's fault domains.
    assert!(in_trouble([down("0"), zone("1", 3, &[])]).is_empty());
}

#[test]
fn a_node_that_is_unready_for_a_reason_of_its_own_is_no_evidence() {
    fn taint(node: &mut Node, key: &str) {
        node.taints.push(Taint::new(key, "", Effect::NoSchedule));
    }
    let changes: [fn(&mut Node); 6] = [
        |node| node.created = node.ready_changed,
        |node| node.unschedulable = true,
        |node| taint(node, DRAINING_TAINT),
        |node| taint(node, "node.cloudprovider.kubernetes.io/shutdown"),
        |node| node.interruption = Some(Interruption { kind: InterruptionKind::SpotInterruption, deadline: Some(NOW) }),
        |node| {
            node.conditions = vec![NodeCondition { name: "Ready".into(), status: ConditionStatus::True, since: None }]
        },
    ];
    for (index, change) in changes.into_iter().enumerate() {
        let mut nodes = zone("a", 0, &[1, 1, 1]);
        nodes.iter_mut().for_each(change);
        assert!(in_trouble([nodes, zone("b", 1, &[])]).is_empty(), "change {index}");
    }
}

fn shift(node: &mut Node) {
    node.taints.push(Taint::new(ZONAL_SHIFT_TAINT, "", Effect::NoSchedule));
}

#[test]
fn the_taint_of_a_zonal_shift_is_enough() {
    let mut nodes = zone("a", 2, &[]);
    shift(&mut nodes[0]);
    assert_eq!(in_trouble([nodes, zone("b", 1, &[])]), ["a"]);
}

#[test]
fn that_taint_is_not_learned() {
    let mut world = World::new([group("general", SMALL, "a").size(3)]);
    (0..3).for_each(|number| world.edit(&format!("general-{number}"), shift));
    assert_eq!(world.template("general").node.taints, []);
}

/// A world whose groups say which zones they launch in.
fn world_of(specs: impl IntoIterator<Item = Spec>) -> World {
    World::new(specs.into_iter().map(|mut spec| {
        let description = &mut spec.description;
        description.zones = match description.zone_labels.len() {
            0 => description.template.labels.value(ZONE_LABEL).into_iter().cloned().collect(),
            _ => ZONES.map(Name::from).into(),
        };
        spec
    }))
}

fn trouble(world: &mut World, zones: &[&str], region: &str) {
    let troubled = |name: &&str| {
        let zone = Zone { name: (*name).into(), region: Some(region.into()) };
        Arc::new(TroubledZone { zone, evidence: ZoneEvidence::ZonalShift, noticed: world.now })
    };
    world.node_groups.set_troubled_zones(zones.iter().map(troubled).collect(), &world.cluster);
}

#[test]
fn pods_and_headroom_get_nodes_in_the_other_zones_and_a_minimum_waits() {
    let mut world = world_of(zonal("general", SMALL).map(|spec| {
        spec.with(|spec| {
            spec.policy.headroom = vec![Headroom { replicas: 2, requests: resources(3000, 64, 1), window: None }]
        })
    }));
    for group in &mut world.node_groups.groups {
        Arc::make_mut(&mut group.policy).name = "general".into();
    }
    world.group("general-a").bounds.min = 1;
    trouble(&mut world, &["a"], "here");
    world.create(&class("web", 3000, 64).build(), 4);
    assert_eq!(world.grown(), [0, 3, 3]);
}

#[test]
fn a_zone_of_the_same_name_in_another_region_is_used() {
    let mut world = world_of([group("general", SMALL, "a").label(REGION_LABEL, "here")]);
    trouble(&mut world, &["a"], "there");
    world.create(&class("web", 3000, 64).build(), 1);
    assert_eq!(world.grown(), [1]);
}

#[test]
fn no_pod_waits_for_a_node_that_is_starting_there() {
    let mut world = world_of([group("a", SMALL, "a").size(1), group("b", SMALL, "b")]);
    world.set_state("a-0", MemberState::Starting);
    (world.group("a").target, world.group("a").upcoming) = (2, 1);
    trouble(&mut world, &["a"], "here");
    world.create(&class("web", 3000, 64).build(), 2);
    assert_eq!(world.grown(), [2, 2]);
    assert_eq!(world.group("a").uncertain, 1);
}

#[test]
fn a_pod_that_needs_the_zone_is_told_so() {
    for spec in [group("general", SMALL, "a"), group("general", SMALL, "a").everywhere()] {
        let mut world = world_of([spec]);
        trouble(&mut world, &["a"], "here");
        world.create(&class("db", 3000, 64).select(ZONE_LABEL, "a").build(), 1);
        let plan = world.plan();
        assert_eq!((reasons(&plan), plan.increases), (vec!["ZoneInTrouble"], Vec::new()));
    }
}

#[test]
fn a_group_that_spans_zones_grows_while_it_has_a_sound_one() {
    for (zones, size) in [(&ZONES[..1], 4), (&ZONES[..2], 4), (&ZONES[..], 0)] {
        let mut world = world_of([group("general", SMALL, "a").everywhere()]);
        trouble(&mut world, zones, "here");
        world.create(&class("web", 3000, 64).build(), 4);
        assert_eq!(world.grown(), [size], "{zones:?}");
    }
}
