//! When real nodes overrule the declaration, and when the declaration gets another chance.

use std::sync::Arc;

use nodetide_core::{
    model::{DaemonSet, INSTANCE_TYPE_LABEL, Key, Labels, NodeTemplate, Pod},
    node_group::{Learned, TemplateSource, templates::Templates},
    testing::{Replicas, class},
};

use crate::{
    templates::{GPU, empty, general, taint},
    world::{MEDIUM, SMALL, Spec, World, group},
};

/// The seconds until what was learned is first tested again.
const PAUSE: i64 = 5 * 60;

/// A pod that fills a node, and needs the label and the huge pages that `promising` declares.
fn picky() -> Replicas {
    class("web", 3000, 128).select("team", "a").request("hugepages-2Mi", 1 << 30).build()
}

fn promising(spec: Spec) -> Spec {
    spec.label("team", "a").nodes(|node| {
        node.capacity.set("hugepages-2Mi", 1 << 30);
        node.allocatable.set("hugepages-2Mi", 1 << 30);
    })
}

/// Ways in which a node can be of no use to a `picky` pod.
const FLAWS: [fn(&mut NodeTemplate); 5] = [
    |node| node.taints.push(taint("secret")),
    |node| node.labels = SMALL.template("a").labels,
    |node| node.labels = node.labels.with([("team", "b")]),
    |node| node.allocatable.set("hugepages-2Mi", 0),
    |node| (node.capacity.cpu, node.allocatable.cpu) = (2000, 1900),
];

/// The preferred group `general`, whose nodes have a flaw, beside a sound one. A `picky` pod waits.
fn flawed(flaw: fn(&mut NodeTemplate)) -> World {
    let preferred = promising(general()).priority(10).with(|spec| flaw(&mut spec.real));
    let mut world = World::new([preferred, promising(group("other", SMALL, "b"))]);
    world.create(&picky(), 1);
    world
}

/// The groups that a plan would grow.
fn choice(world: &mut World) -> Vec<String> {
    world.plan().increases.iter().map(|increase| increase.group.name.to_string()).collect()
}

/// Has `general` launch a node, which is learned from and then removed.
fn try_one(world: &mut World) {
    let group = world.group("general");
    (group.target, group.upcoming) = (1, 1);
    world.resolve();
    world.boot();
    world.resolve();
    empty(world);
    world.resolve();
}

fn restart(world: &mut World) {
    let id = world.group("general").id.clone();
    let learned = world.templates.learned(&id).cloned();
    world.templates = Templates::default();
    learned.into_iter().for_each(|learned| world.templates.restore(id.clone(), learned));
}

#[test]
fn one_odd_node_does_not_overrule_the_declaration_and_two_in_turn_do() {
    for flaw in FLAWS {
        let mut world = flawed(flaw);
        try_one(&mut world);
        assert_eq!(choice(&mut world), ["general"]);
        restart(&mut world);
        try_one(&mut world);
        assert_eq!(choice(&mut world), ["other"]);
    }
}

#[test]
fn two_new_nodes_overrule_it_beside_sound_old_ones_and_a_sound_one_restores_it() {
    for flaw in FLAWS {
        let mut world = World::new([promising(general()).size(3)]);
        let sound = world.template("general").node;
        let launch = |world: &mut World, real: &NodeTemplate| {
            world.wait(600);
            world.real[0] = real.clone();
            world.group("general").upcoming = 1;
            world.boot();
            world.template("general").node
        };
        let mut odd = sound.clone();
        flaw(&mut odd);
        assert_eq!(launch(&mut world, &odd), sound);
        assert_ne!(launch(&mut world, &odd), sound);
        assert_eq!(launch(&mut world, &sound), sound);
    }
}

#[test]
fn nodes_that_are_marked_for_reclaim_or_tainted_later_teach_no_taint() {
    let mut world = World::new([general().size(2)]);
    let taint_both = |world: &mut World, key: &str| {
        for name in ["general-0", "general-1"] {
            world.edit(name, |node| node.taints.push(taint(key)));
        }
    };
    taint_both(&mut world, "aws-node-termination-handler/rebalance-recommendation");
    taint_both(&mut world, "remediator.kubernetes.azure.com/unschedulable");
    assert_eq!(world.template("general").node.taints, []);
    world.wait(600);
    taint_both(&mut world, "maintenance");
    assert_eq!(world.template("general").node.taints, []);
    restart(&mut world);
    assert_eq!(world.template("general").node.taints, []);
}

#[test]
fn one_node_does_not_take_away_a_label_that_only_nodes_show() {
    let mut world = World::new([general().runtime_label("disk", "fast")]);
    try_one(&mut world);
    world.real[0] = SMALL.template("a");
    try_one(&mut world);
    assert!(world.template("general").node.labels.value("disk").is_some());
    try_one(&mut world);
    assert!(world.template("general").node.labels.value("disk").is_none());
}

#[test]
fn two_nodes_disprove_a_label_of_the_policy_until_that_is_edited() {
    let mut world =
        World::new([general().with(|spec| spec.policy.template.labels = Labels::from_iter([("team", "a")]))]);
    let team = |world: &mut World| world.template("general").node.labels.value("team").map(|value| value.to_string());
    try_one(&mut world);
    assert_eq!(team(&mut world).unwrap(), "a");
    try_one(&mut world);
    assert_eq!(team(&mut world), None);
    Arc::make_mut(&mut world.group("general").policy).template.labels = Labels::from_iter([("team", "b")]);
    assert_eq!(team(&mut world).unwrap(), "b");
}

#[test]
fn what_was_learned_is_tested_with_one_node_after_a_pause_that_doubles() {
    for flaw in FLAWS {
        let mut world = flawed(flaw);
        try_one(&mut world);
        try_one(&mut world);
        world.create(&picky(), 9);
        for pause in [PAUSE, 2 * PAUSE] {
            world.wait(pause - 1);
            restart(&mut world);
            assert_eq!(choice(&mut world), ["other"]);
            world.wait(1);
            let sizes: Vec<_> = world.plan().increases.iter().map(|increase| increase.to).collect();
            assert_eq!(sizes, [1, 9]);
            try_one(&mut world);
        }
        world.real[0] = world.group("general").description.template.clone();
        try_one(&mut world);
        assert_eq!(world.grown(), [10, 0]);
    }
}

#[test]
fn what_was_learned_is_not_tested_if_it_keeps_no_pod_off() {
    let mut world = World::new([general().with(|spec| spec.real.taints.push(taint("gpu")))]);
    try_one(&mut world);
    try_one(&mut world);
    world.wait(100 * PAUSE);
    world.create(&class("train", 3000, 128).tolerate("gpu").build(), 5);
    assert_eq!(world.grown(), [5]);
}

/// What an early release stored: the node and a digest, and no evidence.
fn stored_early(world: &mut World, change: impl FnOnce(&mut Learned)) {
    try_one(world);
    let id = world.group("general").id.clone();
    let Learned { node, declared, .. } = world.templates.learned(&id).cloned().unwrap();
    let mut learned = Learned { node, declared, ..Learned::default() };
    change(&mut learned);
    world.templates = Templates::default();
    world.templates.restore(id, learned);
}

#[test]
fn what_an_early_release_learned_holds_and_is_tested_too() {
    for flaw in FLAWS {
        let mut world = flawed(|_| {});
        stored_early(&mut world, |learned| flaw(&mut learned.node));
        assert_eq!(choice(&mut world), ["other"]);
        world.wait(PAUSE);
        assert_eq!(choice(&mut world), ["general"]);
    }
}

#[test]
fn what_an_early_release_learned_outlives_a_better_description_of_the_same_group() {
    let mut world = World::new([general().runtime_label("disk", "fast")]);
    stored_early(&mut world, |_| {});
    let template = &mut Arc::make_mut(&mut world.group("general").description).template;
    template.labels = template.labels.with([("role", "agent")]);
    world.create(&class("web", 100, 128).select("disk", "fast").select("role", "agent").build(), 1);
    assert_eq!(world.grown(), [1]);
}

/// A group that launches `SMALL` or larger, and so far launches `MEDIUM` with a GPU.
fn mixed() -> Spec {
    general().with(|spec| {
        spec.description.mixes_types = true;
        spec.description.template.labels = Labels::from_iter([("topology.kubernetes.io/zone", "a")]);
        spec.real = MEDIUM.template("a");
        spec.real.labels = spec.real.labels.with([("disk", "fast"), ("nvidia.com/gpu.present", "true")]);
        spec.real.capacity.set(GPU, 1);
        spec.real.allocatable.set(GPU, 1);
    })
}

#[test]
fn a_group_of_several_types_promises_its_smallest_and_all_of_them_teach() {
    let mut world = World::new([mixed().size(3)]);
    let node = world.template("general").node;
    assert_eq!(node.allocatable, SMALL.template("a").allocatable);
    let has = |node: &NodeTemplate| {
        ["disk", "nvidia.com/gpu.present", INSTANCE_TYPE_LABEL].map(|key| node.labels.value(key).is_some())
    };
    assert_eq!(has(&node), [true, false, false]);

    // One small node is remembered behind any number of larger ones.
    let large = std::mem::replace(&mut world.real[0], SMALL.template("a"));
    world.real[0].allocatable.cpu = 3500;
    world.group("general").upcoming = 1;
    world.boot();
    (world.real[0], world.group("general").upcoming) = (large, 5);
    world.boot();
    let node = world.template("general").node;
    assert_eq!((node.allocatable.cpu, has(&node)), (3500, [false; 3]));
    empty(&mut world);
    try_one(&mut world);
    assert_eq!(world.template("general").node.allocatable.cpu, 3500);
}

#[test]
fn a_large_node_that_an_early_release_learned_is_cut_down() {
    let mut world = World::new([mixed()]);
    let large = world.real[0].clone();
    stored_early(&mut world, |learned| (learned.node, learned.declared) = (large, "0123456789abcdef".into()));
    let node = world.template("general").node;
    assert_eq!(node.allocatable, SMALL.template("a").allocatable);
    assert!(node.labels.value("disk").is_some());
}

#[test]
fn daemon_set_pods_request_what_real_ones_did_even_once_they_are_gone() {
    let mut world = World::new([general().size(1)]);
    let agent = |millicores| class("agent", millicores, 64).daemon().build();
    world.cluster.daemon_sets.insert(Key::new("default", "agent"), DaemonSet { pod: agent(0).0 });
    world.cluster.put_pod(agent(100).on("older", "elsewhere"));
    world.cluster.put_pod(Pod { created: world.now, ..agent(500).on("newer", "general-0") });
    world.create(&class("web", 3600, 128).build(), 2);
    assert_eq!(choice(&mut world), [""; 0]);

    world.cluster.remove_pod(&Key::new("default", "older"));
    world.resolve();
    empty(&mut world);
    world.cluster.remove_pod(&Key::new("default", "newer"));
    restart(&mut world);
    assert_eq!(choice(&mut world), [""; 0]);
    world.wait(PAUSE);
    assert_eq!(world.template("general").source, TemplateSource::Retest);
}

/// Replaces the description with one that lacks what this look-up tells, and returns the whole one.
fn fail_lookup(world: &mut World, left: NodeTemplate) -> Arc<nodetide_core::cloud::Description> {
    let whole = world.group("general").description.clone();
    let description = Arc::make_mut(&mut world.group("general").description);
    (description.template, description.failed_lookups) = (left, vec!["labels".into()]);
    whole
}

#[test]
fn a_failed_look_up_forgets_nothing_even_after_a_restart() {
    for (size, left) in [0, 1].into_iter().flat_map(|size| [(size, SMALL.template("a")), (size, Default::default())]) {
        let spec = general().label("team", "a").nodes(|node| node.taints = vec![taint("team")]);
        let mut world = World::new([spec.runtime_label("disk", "fast").size(size)]);
        if size == 0 {
            try_one(&mut world);
        }
        let learned = world.template("general");
        world.create(&class("web", 100, 128).build(), 1);
        world.wait(100 * PAUSE);
        restart(&mut world);
        let whole = fail_lookup(&mut world, left);
        assert_eq!(world.template("general"), learned);
        restart(&mut world);
        world.group("general").description = whole;
        assert_eq!(world.template("general"), learned);
    }
}

#[test]
fn a_group_that_never_had_a_node_keeps_its_declaration_through_a_failed_look_up() {
    for left in [SMALL.template("a"), NodeTemplate::default()] {
        let mut world = World::new([general().label("team", "a").nodes(|node| node.taints = vec![taint("team")])]);
        let whole = fail_lookup(&mut world, left).template.clone();
        let id = world.group("general").id.clone();
        world.templates.restore_declared(id, whole.clone());
        assert_eq!(world.template("general").node, whole);
    }
}

#[test]
fn a_changed_tag_is_noticed_while_a_look_up_is_denied() {
    let mut world = World::new([general().size(1)]);
    world.resolve();
    fail_lookup(&mut world, SMALL.template("a"));
    assert_eq!(world.template("general").source, TemplateSource::Learned);
    fail_lookup(&mut world, NodeTemplate { taints: vec![taint("new")], ..SMALL.template("a") });
    assert_eq!(world.template("general").source, TemplateSource::Declared);
}

#[test]
fn a_taint_that_a_look_up_tells_only_after_the_node_has_gone_counts() {
    let mut world = World::new([general().nodes(|node| node.taints = vec![taint("team")])]);
    let whole = fail_lookup(&mut world, SMALL.template("a"));
    try_one(&mut world);
    assert_eq!(world.template("general").node.taints, []);
    world.group("general").description = whole;
    assert_eq!(world.template("general").node.taints, [taint("team")]);
}
