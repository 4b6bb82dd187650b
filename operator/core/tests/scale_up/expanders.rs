//! The expanders.

use nodetide_core::{
    model::{Effect, Taint},
    node_group::Blocked,
    settings::Expander::{self, LeastNodes, LeastWaste, MostPods, Price, Priority, Random},
    testing::class,
};

use crate::{
    planning::big,
    world::{COMPUTE, LARGE, MEDIUM, MEMORY, SMALL, World, group},
};

fn by_size(chain: &[Expander], small_price: Option<f64>, pods: usize) -> Vec<u32> {
    let small = group("small", SMALL, "a").with(|spec| spec.description.hourly_price = small_price);
    let mut world = World::new([group("large", LARGE, "a").price(0.1), small]);
    world.config.expanders = chain.to_vec();
    world.create(&big("web"), pods);
    world.grown()
}

#[test]
fn each_expander_has_its_way_and_the_next_breaks_its_ties() {
    assert_eq!(by_size(&[Price, LeastWaste], Some(0.192), 1), [1, 0]);
    assert_eq!(by_size(&[LeastWaste, Price], Some(0.192), 1), [0, 1]);
    assert_eq!(by_size(&[Priority, LeastWaste], Some(0.192), 1), [0, 1]);
    assert_eq!(by_size(&[Price], Some(0.01), 5), [0, 5]);
    assert_eq!(by_size(&[LeastNodes, Price], Some(0.01), 6), [1, 1]);
    assert_eq!(by_size(&[MostPods, Price], Some(0.01), 6), [1, 1]);
}

#[test]
fn price_passes_when_a_rival_has_none() {
    assert_eq!(by_size(&[Price, LeastWaste], None, 1), [0, 1]);
}

#[test]
fn price_follows_the_shape_of_the_pods() {
    for (memory, sizes) in [(1024, [2, 0, 0]), (4096, [0, 2, 0]), (8192, [0, 0, 2])] {
        let mut world = World::new([group("c", COMPUTE, "a"), group("m", MEDIUM, "a"), group("r", MEMORY, "a")]);
        world.create(&class("web", 1000, memory).build(), 14);
        assert_eq!(world.grown(), sizes);
    }
}

#[test]
fn random_varies_with_the_pods_but_not_between_plans() {
    let first_is_chosen = |app: u32| {
        let mut world = World::new([group("one", SMALL, "a"), group("two", MEDIUM, "a")]);
        world.config.expanders = vec![Random];
        world.create(&big(&format!("app-{app}")), 1);
        assert_eq!(world.plan(), world.plan());
        world.grown() == [1, 0]
    };
    assert!((4..=16).contains(&(0..20).filter(|app| first_is_chosen(*app)).count()));
}

#[test]
fn a_lower_priority_takes_only_what_the_higher_cannot() {
    let spot = |name| group(name, SMALL, "a").priority(50).price(9.0).max(2);
    let mut world = World::new([group("on-demand", SMALL, "a"), spot("spot-1"), spot("spot-2")]);
    world.group("spot-2").blocked = Some(Blocked::Unreadable("it is missing".to_owned()));
    world.create(&big("web"), 5);
    assert_eq!(world.grown(), [3, 2, 0]);
}

#[test]
fn small_pods_ride_on_the_node_that_a_demanding_one_needs() {
    let mut world = World::new([group("large", LARGE, "a"), group("small", SMALL, "a")]);
    world.create(&class("small", 1250, 4096).build(), 3);
    world.create(&class("huge", 9000, 4096).build(), 1);
    assert_eq!(world.grown(), [1, 0]);
}

#[test]
fn gpus_are_bought_only_for_pods_that_ask_for_them() {
    let gpu = group("gpu", SMALL, "a").nodes(|node| {
        node.capacity.set("nvidia.com/gpu", 1);
        node.allocatable.set("nvidia.com/gpu", 1);
    });
    let mut world = World::new([gpu, group("plain", SMALL, "a")]);
    world.config.expanders = vec![LeastWaste];
    world.create(&big("web"), 3);
    world.create(&class("train", 100, 128).request("nvidia.com/gpu", 1).build(), 1);
    assert_eq!(world.grown(), [1, 2]);
}

#[test]
fn a_device_with_several_names_is_wasted_only_once() {
    let with_devices = |name, machine, devices: &'static [(&str, i64)]| {
        group(name, machine, "a").nodes(|node| {
            for &(device, amount) in devices {
                node.capacity.set(device, amount);
                node.allocatable.set(device, amount);
            }
        })
    };
    let all_names =
        &[("aws.amazon.com/neuron", 1), ("aws.amazon.com/neuroncore", 2), ("aws.amazon.com/neurondevice", 1)];
    let large = with_devices("large", LARGE, &[("aws.amazon.com/neuron", 12)]);
    let mut world = World::new([large, with_devices("small", SMALL, all_names)]);
    world.config.expanders = vec![LeastWaste];
    world.create(&class("infer", 1000, 4096).request("aws.amazon.com/neuron", 1).build(), 1);
    assert_eq!(world.grown(), [0, 1]);
}

#[test]
fn twenty_teams_are_served_by_one_plan() {
    let team = |number: u32| {
        let taint = Taint::new("team", number.to_string(), Effect::NoSchedule);
        let spec = group(&format!("team-{number}"), SMALL, "a").label("team", &number.to_string());
        spec.nodes(|node| node.taints.push(taint.clone()))
    };
    let mut world = World::new((0..20).map(team));
    for number in (0..20).map(|number| number.to_string()) {
        world.create(&class(&format!("app-{number}"), 1200, 2048).select("team", &number).tolerate("team").build(), 6);
    }
    assert_eq!(world.grown(), [2; 20]);
}
