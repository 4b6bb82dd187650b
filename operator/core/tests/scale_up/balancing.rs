//! Which groups are similar, and that they grow evenly.

use std::sync::Arc;

use nodetide_core::{cloud::Conventions, model::ZONE_LABEL, node_group::TemplateSource, testing::class};

use crate::{
    planning::big,
    world::{MEDIUM, SMALL, Spec, World, group, zonal},
};

fn sized(specs: [Spec; 3], sizes: [u32; 3]) -> World {
    World::new(specs.into_iter().zip(sizes).map(|(spec, size)| spec.size(size)))
}

fn grown_for(pods: usize, mut world: World) -> Vec<u32> {
    world.create(&big("web"), pods);
    world.grown()
}

fn colours() -> [Spec; 2] {
    let colour = |name| group(name, SMALL, "a").label("colour", name).size(1);
    [colour("blue"), colour("green").price(0.2)]
}

#[test]
fn an_empty_zone_catches_up() {
    assert_eq!(grown_for(6, sized(zonal("general", SMALL), [2, 2, 0])), [2, 2, 2]);
}

#[test]
fn groups_whose_real_memory_differs_a_little_balance() {
    let [a, b, c] = zonal("spot", SMALL);
    let smaller = |spec: &mut Spec| {
        spec.real.capacity.memory -= spec.real.capacity.memory * 3 / 100;
        spec.real.allocatable.memory -= spec.real.allocatable.memory * 3 / 100;
    };
    assert_eq!(grown_for(9, sized([a, b.with(smaller), c], [1, 1, 1])), [3, 3, 3]);
}

#[test]
fn groups_that_are_alike_only_through_a_third_balance_even_if_that_cannot_grow() {
    let with_memory = |spec: Spec, percent: i64| {
        spec.nodes(|node| {
            node.capacity.memory = node.capacity.memory * percent / 100;
            node.allocatable.memory = node.allocatable.memory * percent / 100;
        })
    };
    let [a, b, c] = zonal("general", SMALL);
    let mut world = World::new([a, with_memory(b, 96).max(0), with_memory(c, 92).price(0.3)]);
    world.resolve();
    let similarity = &world.group("general-a").similarity;
    assert_eq!((similarity.similar.len(), similarity.near_misses.len()), (2, 0));
    assert_eq!(grown_for(6, world), [3, 0, 3]);
}

#[test]
fn empty_groups_borrow_a_real_node_and_keep_their_own_zone_and_identity() {
    let conventions = Arc::new(Conventions {
        identity_labels: vec!["agentpool".into(), "node-group".into()],
        location_labels: vec!["disk-zone".into()],
        ..Conventions::default()
    });
    let pool = |name: &str, zone: &str| {
        let spec = group(name, SMALL, zone).label("agentpool", name).runtime_label("image", "v2");
        spec.runtime_label("node-group", name).runtime_label("disk-zone", zone).with(|spec| {
            spec.description.conventions = conventions.clone();
            spec.real.allocatable.cpu -= 300;
        })
    };
    let mut world = sized([pool("one", "a"), pool("three", "c").price(0.2), pool("two", "b").price(0.2)], [1, 0, 0]);
    let (template, lender) = (world.template("two"), world.template("one"));
    assert_eq!(template.source, TemplateSource::Borrowed(world.group("one").id.clone()));
    assert_eq!(template.node.allocatable, lender.node.allocatable);
    let label = |key| template.node.labels.value(key).map(|value| &**value);
    assert_eq!(
        [ZONE_LABEL, "disk-zone", "agentpool", "image", "node-group"].map(label),
        [Some("b"), Some("b"), Some("two"), Some("v2"), None]
    );
    world.create(&class("web", 3000, 128).select("image", "v2").build(), 9);
    assert_eq!(world.grown(), [3, 3, 3]);
}

#[test]
fn a_label_keeps_groups_apart_until_the_config_or_either_policy_ignores_it() {
    let mut world = World::new(colours());
    world.resolve();
    let green = world.group("green").id.clone();
    assert_eq!(world.group("blue").similarity.near_misses, [(green, "label colour".to_owned())]);
    assert_eq!(grown_for(6, world), [5, 1]);

    let mut world = World::new(colours());
    world.resolve();
    world.config.ignore_labels = vec!["colour".into()];
    assert_eq!(grown_for(6, world), [3, 3]);

    let [blue, green] = colours();
    assert_eq!(
        grown_for(6, World::new([blue, green.with(|spec| spec.policy.ignore_labels = vec!["colour".into()])])),
        [3, 3]
    );
}

#[test]
fn a_pool_label_or_the_listed_labels_alone_make_groups_similar() {
    let unlike = || [group("medium", MEDIUM, "a"), group("small", SMALL, "b")].map(|spec| spec.label("pool", "main"));
    let mut world = World::new(unlike());
    world.config.only_labels = vec!["pool".into()];
    assert_eq!(grown_for(6, world), [2, 2]);

    let conventions = Arc::new(Conventions { pool_labels: vec!["pool".into()], ..Conventions::default() });
    let [medium, small] = unlike().map(|spec| spec.with(|spec| spec.description.conventions = conventions.clone()));
    let mut world = World::new([medium.size(1), small]);
    assert_eq!(world.template("small").source, TemplateSource::Declared, "another machine's node is not borrowed");
    assert_eq!(grown_for(6, world), [2, 2]);
}

#[test]
fn no_node_goes_to_a_group_that_its_pods_cannot_use() {
    let mut world = World::new(zonal("general", SMALL));
    world.create(&class("pinned", 3000, 128).select(ZONE_LABEL, "c").build(), 4);
    assert_eq!(grown_for(5, world), [3, 2, 4]);
}

#[test]
fn balancing_stops_at_a_maximum_a_lower_priority_and_its_switch() {
    let [a, b, c] = zonal("general", SMALL);
    assert_eq!(grown_for(7, World::new([a.max(1), b, c.priority(-1)])), [1, 6, 0]);
    let mut world = World::new(zonal("general", SMALL));
    world.config.balancing = false;
    assert_eq!(grown_for(3, world), [3, 0, 0]);
}
