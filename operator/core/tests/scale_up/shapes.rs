//! Pods that are planned for together although each has labels and claims of its own, and pods that must not be.

use nodetide_core::{
    model::{
        AccessModes, Claim, HOSTNAME_LABEL, Key, PersistentVolume, PodTerm, Requirement, Selector, StorageClass, Test,
        VolumeTraits, ZONE_LABEL,
    },
    testing::{ClassBuilder, NAMESPACE, class},
};

use crate::world::{SMALL, World, group, reasons, zonal};

const INDEX_LABEL: &str = "apps.kubernetes.io/pod-index";

fn create_replicas(world: &mut World, count: usize, class_of: impl Fn(usize) -> ClassBuilder) {
    for index in 0..count {
        world.create(&class_of(index).label(INDEX_LABEL, &index.to_string()).build(), 1);
    }
}

/// Adds claims that wait for their first consumer, named `data-0` and so on.
fn create_claims(world: &mut World, count: usize, mode: &str) {
    let storage = &mut world.cluster.storage;
    let class = StorageClass { provisioner: Some("disks".into()), waits_for_consumer: true, ..StorageClass::default() };
    storage.classes.insert("fast".into(), class);
    let wants = VolumeTraits { class: "fast".into(), modes: AccessModes::parse(&[mode]), ..VolumeTraits::default() };
    for index in 0..count {
        let claim = Claim { wants: wants.clone(), ..Claim::default() };
        storage.claims.insert(Key::new(NAMESPACE, format!("data-{index}")), claim);
    }
}

fn with_claim(index: usize) -> ClassBuilder {
    class("db", 10, 16).claim(&format!("data-{index}"))
}

fn shunning(test: Test) -> ClassBuilder {
    let selector = Selector(vec![Requirement { key: INDEX_LABEL.into(), test }]);
    let term = PodTerm {
        selector: Some(selector),
        namespaces: vec![NAMESPACE.into()],
        topology_key: HOSTNAME_LABEL.into(),
        ..PodTerm::default()
    };
    class("guard", 10, 16).constrain(|constraints| constraints.anti_affinity.push(term))
}

#[test]
fn a_stateful_set_gets_the_nodes_that_a_deployment_would() {
    let rules: [fn(ClassBuilder) -> ClassBuilder; 4] = [
        |class| class,
        |class| class.avoid("db", HOSTNAME_LABEL),
        |class| class.spread(ZONE_LABEL, 1),
        |class| class.host_port(80),
    ];
    for rule in rules {
        let [mut deployment, mut stateful_set] = [(); 2].map(|()| World::new(zonal("general", SMALL)));
        deployment.create(&rule(class("db", 700, 512)).build(), 40);
        create_replicas(&mut stateful_set, 40, |_| rule(class("db", 700, 512)));
        assert_eq!(stateful_set.grown(), deployment.grown());
    }
}

#[test]
fn a_label_that_a_running_pod_selects_by_sets_its_pod_apart() {
    for (test, pods_without_room) in
        [(Test::In(vec!["0".into()]), 1), (Test::NotIn(vec!["2".into()]), 3), (Test::Exists, 4)]
    {
        let mut world = World::new([group("general", SMALL, "a").size(1).max(1)]);
        world.cluster.put_pod(shunning(test).build().on("guard", "general-0"));
        create_replicas(&mut world, 4, |_| class("db", 10, 16));
        let unplaced: usize = world.plan().unplaced.iter().map(|unplaced| unplaced.pods.len()).sum();
        assert_eq!(unplaced, pods_without_room);
    }
}

#[test]
fn each_replica_counts_with_its_own_claim() {
    for mode in ["ReadWriteOnce", "ReadWriteOncePod"] {
        let mut world =
            World::new([group("general", SMALL, "a").nodes(|node| node.attach_limits = vec![("disks".into(), 25)])]);
        create_claims(&mut world, 60, mode);
        create_replicas(&mut world, 60, with_claim);
        assert_eq!((world.plan().unplaced, world.grown()), (vec![], vec![3]), "{mode}");
    }
}

#[test]
fn a_replica_whose_claim_is_out_of_reach_holds_up_no_other() {
    type Fault = fn(&mut World, Key);
    let faults: [Fault; 3] = [
        |world, key| world.cluster.storage.claims.get_mut(&key).unwrap().selected_node = Some("gone".into()),
        |world, _| {
            world.cluster.put_pod(with_claim(0).build().on("user", "elsewhere"));
        },
        |world, key| {
            let offers = world.cluster.storage.claims[&key].wants.clone();
            let node_affinity = Some(vec![Selector::of([(ZONE_LABEL, "z")])]);
            let volume = PersistentVolume { offers, node_affinity, claim: Some((key, None)), ..Default::default() };
            world.cluster.storage.volumes.insert("reserved".into(), volume);
            world.cluster.storage.classes.get_mut(&"fast".into()).unwrap().provisioner = None;
            for index in 1..4 {
                let offers = world.cluster.storage.volumes[&"reserved".into()].offers.clone();
                let volume = PersistentVolume { offers, available: true, ..Default::default() };
                world.cluster.storage.volumes.insert(format!("free-{index}").into(), volume);
            }
        },
    ];
    for (number, fault) in faults.into_iter().enumerate() {
        let mut world = World::new([group("general", SMALL, "a")]);
        create_claims(&mut world, 4, "ReadWriteOncePod");
        fault(&mut world, Key::new(NAMESPACE, "data-0"));
        create_replicas(&mut world, 4, with_claim);
        let plan = world.plan();
        assert_eq!((plan.increases[0].pods.len(), plan.unplaced[0].pods.len()), (3, 1), "fault {number}");
    }
}

#[test]
fn each_workload_of_one_shape_has_its_own_purchases() {
    let mut world = World::new([group("general", SMALL, "a").max(5)]);
    for app in ["first", "second"] {
        world.create(&class(app, 100, 128).host_port(80).build(), 3);
    }
    let plan = world.plan();
    assert_eq!(plan.purchases.iter().map(|purchase| purchase.nodes).collect::<Vec<_>>(), [3, 2]);
    assert_eq!(reasons(&plan), ["AtMaximum"]);
}
