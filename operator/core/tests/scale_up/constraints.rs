//! Spread, affinity, volumes, and groups that span zones.

use nodetide_core::{
    model::{Claim, Disk, HOSTNAME_LABEL, Key, PersistentVolume, Requirement, Selector, Test, ZONE_LABEL},
    testing::{NAMESPACE, class},
};

use crate::world::{COMPUTE, MEMORY, SMALL, World, ZONES, group, reasons, zonal};

/// Creates a pod with a bound volume of its own in a zone.
fn create_with_volume(world: &mut World, name: &str, millicores: i64, zone: &str) {
    let claim = Claim { volume: Some(name.into()), bound: true, ..Claim::default() };
    let volume = PersistentVolume {
        node_affinity: Some(vec![Selector::of([(ZONE_LABEL, zone)])]),
        disk: Some(Disk { driver: "disks".into(), handle: name.into() }),
        ..PersistentVolume::default()
    };
    world.cluster.storage.claims.insert(Key::new(NAMESPACE, name), claim);
    world.cluster.storage.volumes.insert(name.into(), volume);
    world.create(&class(name, millicores, 16).claim(name).build(), 1);
}

#[test]
fn one_pod_to_a_node_and_evenly_over_zones_takes_exactly_as_many_nodes() {
    let mut world = World::new(zonal("general", SMALL).map(|spec| spec.size(1)));
    world.create(&class("web", 100, 128).avoid("web", HOSTNAME_LABEL).spread(ZONE_LABEL, 1).build(), 600);
    assert_eq!(world.grown(), [200; 3]);
}

#[test]
fn pods_that_spread_share_nodes_of_the_type_that_suits_them() {
    let mut world = World::new(zonal("compute", COMPUTE).into_iter().chain(zonal("memory", MEMORY)));
    world.create(&class("cache", 500, 4096).spread(ZONE_LABEL, 1).build(), 90);
    assert_eq!(world.settle(), 1);
    assert_eq!((world.sizes(), world.cluster.pending().len()), (vec![0, 0, 0, 2, 2, 2], 0));
}

#[test]
fn zones_without_a_node_are_opened_when_the_spread_demands_them() {
    let [a, b, c] = zonal("general", SMALL);
    let mut world = World::new([a.size(1), b, c]);
    world.create(
        &class("web", 100, 128)
            .spread(ZONE_LABEL, 1)
            .constrain(|constraints| constraints.spread[0].min_domains = 3)
            .build(),
        30,
    );
    assert_eq!(world.settle(), 1);
    assert_eq!((world.sizes(), world.cluster.pending().len()), (vec![1, 1, 1], 0));
}

#[test]
fn a_full_zone_that_cannot_grow_holds_back_the_others() {
    let [a, b, c] = zonal("general", SMALL);
    let mut world = World::new([a, b, c.size(1).max(1)]);
    world.create(&class("web", 3000, 128).spread(ZONE_LABEL, 1).build(), 9);
    assert_eq!(world.grown(), [2, 2, 1]);
    assert_eq!(reasons(&world.plan()), ["AtMaximum", "TopologySpread"]);
}

#[test]
fn a_spread_stays_with_the_preferred_groups_when_they_do_not_balance() {
    let spot = zonal("spot", SMALL).map(|spec| spec.priority(1).size(1));
    let mut world = World::new(zonal("on-demand", SMALL).into_iter().chain(spot));
    world.config.balancing = false;
    world.create(&class("web", 3000, 128).spread(ZONE_LABEL, 1).build(), 12);
    assert_eq!(world.grown(), [0, 0, 0, 4, 4, 4]);
}

#[test]
fn a_pod_follows_another_that_is_pending_too() {
    let mut world = World::new(zonal("general", SMALL));
    world.create(&class("client", 3000, 128).near("database", ZONE_LABEL).build(), 2);
    world.create(&class("database", 2000, 128).select(ZONE_LABEL, "b").build(), 1);
    world
        .create(&class("sidekick", 2000, 128).near("main", HOSTNAME_LABEL).with(|class| class.priority = 1).build(), 1);
    world.create(&class("main", 1000, 128).select(ZONE_LABEL, "c").build(), 1);
    assert_eq!(world.grown(), [0, 3, 1]);
    assert_eq!(world.plan().unplaced, []);
}

#[test]
fn a_new_node_has_a_hostname_label_although_its_template_has_none() {
    let mut world = World::new([group("general", SMALL, "a")]);
    let any_host = Selector(vec![Requirement { key: HOSTNAME_LABEL.into(), test: Test::Exists }]);
    world.create(&class("web", 100, 128).constrain(|constraints| constraints.node_selector = any_host).build(), 1);
    assert_eq!(world.grown(), [1]);
}

#[test]
fn the_attach_limit_decides_how_many_nodes_are_needed() {
    let mut world =
        World::new([group("general", SMALL, "a").nodes(|node| node.attach_limits = vec![("disks".into(), 25)])]);
    (0..60).for_each(|number| create_with_volume(&mut world, &format!("data-{number}"), 10, "a"));
    assert_eq!(world.grown(), [3]);
}

#[test]
fn a_volume_grows_a_zonal_group_rather_than_one_that_spans_zones() {
    let mut world = World::new([group("regional", SMALL, "a").everywhere().priority(9), group("zonal", SMALL, "c")]);
    create_with_volume(&mut world, "data", 3000, "c");
    assert_eq!(world.grown(), [0, 1]);
}

#[test]
fn a_group_that_spans_zones_gets_one_trial_node_and_then_an_explanation() {
    let mut world = World::new([group("regional", SMALL, "a").everywhere()]);
    create_with_volume(&mut world, "data", 3000, "c");
    assert_eq!(world.grown(), [1]);
    assert_eq!(world.plan().unplaced, []);
    world.boot();
    assert_eq!((world.grown(), reasons(&world.plan())), (vec![1], vec!["ZoneNotChosen"]));

    world.cluster.remove_node(&"regional-0".into());
    world.group("regional").members.clear();
    world.group("regional").target = 0;
    assert_eq!(world.grown(), [0], "the removal of the trial node does not start another trial");
}

#[test]
fn a_group_that_spans_zones_serves_a_volume_in_each_and_a_spread() {
    let mut world = World::new([group("regional", SMALL, "a").everywhere()]);
    ZONES.iter().for_each(|zone| create_with_volume(&mut world, &format!("data-{zone}"), 3000, zone));
    assert_eq!((world.settle(), world.sizes()), (1, vec![3]));
    world.create(&class("web", 3000, 128).spread(ZONE_LABEL, 1).build(), 9);
    assert_eq!((world.settle(), world.sizes(), world.cluster.pending().len()), (1, vec![12], 0));
}

#[test]
fn a_spread_stops_buying_when_the_cloud_keeps_missing_a_zone() {
    let mut world = World::new([group("regional", SMALL, "a").everywhere().size(3)]);
    world.create(&class("web", 3000, 128).spread(ZONE_LABEL, 1).build(), 9);
    world.schedule();
    world.order();
    world.boot();
    for name in ["regional-5", "regional-8"] {
        world.edit(name, |node| {
            node.labels = node.labels.with([(ZONE_LABEL, "a")]);
        });
    }
    world.schedule();
    assert_eq!(world.grown(), [9]);
    assert_eq!(reasons(&world.plan()), ["ZoneNotChosen"]);
}
