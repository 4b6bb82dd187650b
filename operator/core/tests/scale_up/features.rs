//! Pods that need a feature which nodes must declare.

use nodetide_core::{
    node_group::NodeGroups,
    testing::{Replicas, class},
};

use crate::world::{SMALL, Spec, World, group, reasons};

const FEATURE: &str = "RestartAllContainersOnContainerExits";

fn trainer() -> Replicas {
    class("trainer", 100, 128).constrain(|rules| rules.features = vec![FEATURE.into()]).build()
}

fn declaring(name: &str, features: &[&str]) -> Spec {
    group(name, SMALL, "a").with(|spec| spec.real.features = features.iter().copied().collect())
}

#[test]
fn an_empty_group_is_tried_although_its_like_lacks_the_feature() {
    let mut world = World::new([declaring("new", &[FEATURE]), declaring("old", &[]).size(1)]);
    world.create(&trainer(), 1);
    assert_eq!(world.grown(), [1, 1]);
    world.boot();
    assert_eq!(world.template("new").node.features.known(), Some(&[FEATURE.into()][..]));
}

#[test]
fn a_group_whose_node_lacks_the_feature_is_not_grown_again() {
    let mut world = World::new([declaring("old", &["Another"])]);
    world.create(&trainer(), 1);
    assert_eq!(world.grown(), [1]);
    world.boot();
    let plan = world.plan();
    assert_eq!((reasons(&plan), plan.increases), (vec!["NodeFeatureMissing"], vec![]));
}

#[test]
fn an_emptied_group_gets_another_try_since_its_image_may_be_newer() {
    let mut world = World::new([declaring("old", &[]).size(1)]);
    world.resolve();
    world.cluster.remove_node(&"old-0".into());
    let group = world.group("old");
    (group.target, group.members) = (0, Vec::new());
    world.node_groups = NodeGroups::new(world.node_groups.groups.clone());
    world.create(&trainer(), 1);
    assert_eq!(world.grown(), [0]);
    world.wait(600);
    assert_eq!(world.grown(), [1]);
}

#[test]
fn pods_that_differ_only_in_a_feature_get_different_groups() {
    let mut world = World::new([declaring("new", &[FEATURE]).size(1), declaring("old", &[]).size(1).priority(1)]);
    let large = |app| class(app, 3000, 128);
    world.create(&large("web").build(), 3);
    world.create(&large("trainer").constrain(|rules| rules.features = vec![FEATURE.into()]).build(), 3);
    let plan = world.order();
    let for_old = plan.increases.iter().filter(|increase| increase.group.name == "old");
    assert!(for_old.flat_map(|increase| &increase.pods).all(|pod| pod.name.starts_with("web")), "{plan:?}");
    assert_eq!((world.sizes().iter().sum::<u32>(), plan.unplaced), (6, vec![]));
}
