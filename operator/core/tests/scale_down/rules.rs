//! What keeps a single node.

use nodetide_core::{
    SignedDuration,
    model::*,
    node_group::{Blocked, Hold, MemberState},
    plan::{BlockingPodReason, UnremovableReason},
    settings::{Consolidation, DrainSettings},
    testing::ClassBuilder,
};

use crate::world::{World, app, seconds};

const UNNEEDED: &str = "NotUnneededLongEnough";

fn web(change: impl FnOnce(&mut PodClass)) -> ClassBuilder {
    app("web", 500).with(change)
}

fn safe(pod: ClassBuilder, value: SafeToEvict) -> ClassBuilder {
    pod.with(|class| class.eviction.safe_to_evict = Some(value))
}

fn owned_by(kind: OwnerKind) -> ClassBuilder {
    web(|class| class.owner = Some(Owner { kind, name: "web".into() }))
}

fn system() -> ClassBuilder {
    web(|class| class.namespace = "kube-system".into())
}

fn with_scratch(pod: ClassBuilder) -> ClassBuilder {
    pod.with(|class| class.eviction.local_volume = Some("scratch".into()))
}

fn tolerant() -> ClassBuilder {
    app("web", 500).constrain(|rules| rules.tolerations.push(Toleration::default()))
}

fn blocker(world: &mut World) -> Option<BlockingPodReason> {
    match (world.reason("a-0"), world.kept("a-0")) {
        (_, Some(UnremovableReason::BlockedByPod { why, .. })) => Some(why.clone()),
        (UNNEEDED, _) => None,
        other => panic!("{other:?}"),
    }
}

fn verdict(pod: ClassBuilder, switch: impl FnOnce(&mut DrainSettings)) -> Option<BlockingPodReason> {
    let mut world = World::with_one_to_move(pod);
    switch(&mut world.config.drain);
    blocker(&mut world)
}

#[test]
fn each_rule_blocks_and_safe_to_evict_lifts_it() {
    let in_an_hour = World::new().now + seconds(3600);
    for (pod, why) in [
        (web(|class| class.owner = None), BlockingPodReason::NotReplicated),
        (owned_by(OwnerKind::Custom("Rollout".into())), BlockingPodReason::CustomController("Rollout".into())),
        (owned_by(OwnerKind::Job), BlockingPodReason::ControllerNotFound("web".into())),
        (system(), BlockingPodReason::SystemPod(Some(in_an_hour))),
        (with_scratch(app("web", 500)), BlockingPodReason::LocalStorage("scratch".into())),
        (tolerant(), BlockingPodReason::ToleratesDrain),
    ] {
        assert_eq!(verdict(pod.clone(), |_| ()), Some(why));
        assert_eq!(verdict(safe(pod, SafeToEvict::Yes), |_| ()), None);
    }
}

#[test]
fn each_switch_turns_its_rule() {
    let lax = |drain: &mut DrainSettings| drain.skip_nodes_with_custom_controller_pods = false;
    assert_eq!(verdict(owned_by(OwnerKind::Custom("Rollout".into())), lax), None);
    assert_eq!(verdict(owned_by(OwnerKind::StatefulSet), lax), None);
    assert_eq!(verdict(owned_by(OwnerKind::Job), lax), Some(BlockingPodReason::ControllerNotFound("web".into())));
    assert_eq!(verdict(web(|class| class.owner = None), lax), Some(BlockingPodReason::NotReplicated));
    assert_eq!(verdict(system(), |drain| drain.skip_nodes_with_system_pods = false), None);
    assert_eq!(verdict(system(), |drain| drain.system_pod_timeout = None), Some(BlockingPodReason::SystemPod(None)));
    assert_eq!(verdict(with_scratch(app("web", 500)), |drain| drain.skip_nodes_with_local_storage = false), None);
    assert_eq!(verdict(app("web", 500), |drain| drain.min_replica_count = 1), None);
    assert_eq!(
        verdict(app("web", 500), |drain| drain.min_replica_count = 2),
        Some(BlockingPodReason::TooFewReplicas(2))
    );
}

#[test]
fn a_pod_that_says_no_holds_its_node_whatever_else_it_is() {
    for pod in [app("web", 500), system(), app("web", 500).daemon(), web(|class| class.priority = -100)] {
        let aged = |drain: &mut DrainSettings| drain.system_pod_timeout = Some(SignedDuration::ZERO);
        assert_eq!(verdict(safe(pod.clone(), SafeToEvict::No), aged), Some(BlockingPodReason::NotSafeToEvict));
        let pod = safe(pod, SafeToEvict::Yes).with(|class| class.eviction.do_not_disrupt = Some(SignedDuration::MAX));
        assert_eq!(verdict(pod, aged), Some(BlockingPodReason::DoNotDisrupt(None)));
    }
}

#[test]
fn a_rule_that_runs_out_asks_for_a_plan_at_that_time() {
    for pod in [system(), web(|class| class.eviction.do_not_disrupt = Some(seconds(3600)))] {
        let mut world = World::with_one_to_move(pod);
        assert!(blocker(&mut world).is_some());
        world.now += seconds(3600);
        assert_eq!(world.down.next_plan(), Some(world.now));
        assert_eq!(blocker(&mut world), None);
    }
    let aged = |drain: &mut DrainSettings| drain.system_pod_timeout = Some(SignedDuration::ZERO);
    assert_eq!(verdict(with_scratch(system()), aged), Some(BlockingPodReason::LocalStorage("scratch".into())));
}

fn budget(world: &mut World, namespace: &str, name: &str, allowed: u32, evicts_unhealthy: bool) {
    let (key, selector) = (Key::new(namespace, name), Some(Selector::of([("app", "web")])));
    world
        .cluster
        .budgets
        .insert(key.clone(), DisruptionBudget { key, selector, allowed, evicts_unhealthy, ..Default::default() });
}

#[test]
fn a_closed_budget_holds_every_pod_that_would_be_evicted() {
    for pod in [app("web", 500), safe(app("web", 500), SafeToEvict::Yes), web(|class| class.priority = -100)] {
        let mut world = World::with_one_to_move(pod);
        budget(&mut world, "elsewhere", "web", 0, true);
        assert_eq!(world.reason("a-0"), UNNEEDED);
        budget(&mut world, "default", "web", 0, true);
        assert_eq!(world.reason("a-0"), "NotEnoughPdb");
        world.edit_pods("web", |pod| pod.ready = false);
        assert_eq!(world.reason("a-0"), UNNEEDED);
    }
}

#[test]
fn one_budget_frees_a_system_pod_and_two_block_it() {
    let mut world = World::with_one_to_move(system());
    budget(&mut world, "kube-system", "one", 1, false);
    assert_eq!(blocker(&mut world), None);
    budget(&mut world, "kube-system", "two", 1, false);
    assert_eq!(blocker(&mut world), Some(BlockingPodReason::SeveralBudgets));
}

#[test]
fn what_protects_a_node_is_named() {
    type Change = fn(&mut World);
    let cases: [(Change, &str); 14] = [
        (|w| w.annotate("a-0", "cluster-autoscaler.kubernetes.io/scale-down-disabled", "false"), UNNEEDED),
        (
            |w| w.annotate("a-0", "cluster-autoscaler.kubernetes.io/scale-down-disabled", "true"),
            "ScaleDownDisabledAnnotation",
        ),
        (|w| w.annotate("a-0", "karpenter.sh/do-not-disrupt", "true"), "ScaleDownDisabledAnnotation"),
        (|w| w.member("a-0").hold = Some(Hold::Cloud), "HeldByCloud"),
        (|w| w.member("a-0").hold = Some(Hold::Stopped), "InstanceStopped"),
        (|w| (w.member("a-0").hold, w.halt) = (Some(Hold::Stopped), Some("nodes are unready")), "InstanceStopped"),
        (|w| w.member("a-0").hold = Some(Hold::Doubt("two Nodes name it".into())), "IdentityInDoubt"),
        (|w| w.member("a-0").state = MemberState::Starting, "Starting"),
        (|w| w.member("a-0").state = MemberState::Leaving, "CurrentlyBeingDeleted"),
        (|w| w.group("a").blocked = Some(Blocked::Unreadable("throttled".to_owned())), "GroupUnreadable"),
        (|w| w.group("a").scale_down.enabled = false, "ScaleDownDisabled"),
        (|w| w.group("a").scale_down.consolidation = Consolidation::Empty, "NotEmpty"),
        (|w| w.group("a").bounds.min = 2, "NodeGroupMinSizeReached"),
        (|w| w.halt = Some("the watch is stale"), "Halted"),
    ];
    for (change, reason) in cases {
        let mut world = World::with_one_to_move(app("web", 500));
        change(&mut world);
        assert_eq!(world.reason("a-0"), reason);
    }
}

#[test]
fn the_threshold_is_inclusive_and_the_text_has_the_numbers() {
    let mut world = World::with_one_to_move(app("web", 1000));
    world.run_on(app("agent", 1000).daemon(), &["a-0"]);
    assert_eq!(world.reason("a-0"), UNNEEDED);
    world.run_on(app("logs", 1).daemon(), &["a-0"]);
    world.look();
    assert_eq!(world.kept("a-0").unwrap().to_string(), "51% of its cpu is requested, above the threshold of 50%");
}

#[test]
fn ignored_pods_leave_both_sides_of_the_share() {
    let mut world = World::with_one_to_move(app("web", 1500));
    world.run_on(app("agent", 1000).daemon(), &["a-0"]);
    world.run_on(app("proxy", 1000).with(|class| class.role = Role::Mirror), &["a-0"]);
    let share = |world: &mut World| match (world.reason("a-0"), world.kept("a-0")) {
        (_, Some(UnremovableReason::Utilized { share, .. })) => *share,
        other => panic!("{other:?}"),
    };
    assert_eq!(share(&mut world), 3500.0 / 4000.0);
    world.group("a").scale_down.ignore_daemon_sets_utilization = true;
    assert_eq!(share(&mut world), 2500.0 / 3000.0);
    world.group("a").scale_down.ignore_mirror_pods_utilization = true;
    assert_eq!(share(&mut world), 1500.0 / 2000.0);
}

#[test]
fn a_node_with_nothing_to_move_is_never_too_full() {
    for pod in [app("agent", 3000).daemon(), app("filler", 3000).with(|class| class.priority = -100)] {
        assert_eq!(World::with_one_to_move(pod).reason("a-0"), UNNEEDED);
    }
}

#[test]
fn a_gpu_node_is_judged_by_its_gpus() {
    let mut world = World::with_one_to_move(app("train", 100).request("nvidia.com/gpu", 3));
    for node in ["a-0", "a-1"] {
        world.edit_node(node, |node| node.allocatable.set("nvidia.com/gpu", 4));
    }
    assert_eq!(world.unneeded(), ["a-1"]);
    assert!(world.kept("a-0").unwrap().to_string().starts_with("75% of its nvidia.com/gpu"));
}

#[test]
fn an_accelerator_counts_whatever_its_name_and_another_device_does_not() {
    let unneeded_with = |device: &str| {
        let mut world = World::with_one_to_move(app("train", 100).request(device, 3));
        for node in ["a-0", "a-1"] {
            world.edit_node(node, |node| node.allocatable.set(device, 4));
        }
        world.unneeded()
    };
    for device in ["nvidia.com/gpu", "nvidia.com/mig-1g.5gb", "nvidia.com/gpu.shared", "aws.amazon.com/neuron"] {
        assert_eq!(unneeded_with(device), ["a-1"], "{device}");
    }
    for device in ["vpc.amazonaws.com/pod-eni", "nvidia.com/bf3-p0-vfs", "gpu.intel.com/i915"] {
        assert_eq!(unneeded_with(device), ["a-0"], "{device}");
    }
}

#[test]
fn an_ignored_daemon_on_one_accelerator_does_not_hide_the_work_on_another() {
    let mut world = World::with_one_to_move(app("train", 100).request("nvidia.com/gpu", 7));
    for node in ["a-0", "a-1"] {
        world.edit_node(node, |node| {
            node.allocatable.set("nvidia.com/gpu", 8);
            node.allocatable.set("nvidia.com/mig-1g.5gb", 1);
        });
    }
    world.run_on(app("probe", 10).request("nvidia.com/mig-1g.5gb", 1).daemon(), &["a-0"]);
    world.group("a").scale_down.ignore_daemon_sets_utilization = true;
    assert_eq!(world.reason("a-0"), "NotUnderutilized");
}

#[test]
fn no_room_names_the_pod_and_the_rule() {
    for (pod, rule) in [(app("web", 2000), "cpu"), (app("web", 500).avoid("anchor", HOSTNAME_LABEL), "affinity")] {
        let mut world = World::with_one_to_move(pod);
        assert_eq!(world.reason("a-0"), "NoPlaceToMovePods");
        let text = world.kept("a-0").unwrap().to_string();
        assert!(text.contains("default/web-1") && text.contains(rule), "{text}");
    }
}

#[test]
fn reasons_stay_the_same_while_nothing_changes() {
    let mut world = World::with_one_to_move(app("web", 500));
    let first = world.look().clone();
    world.now += seconds(5);
    assert_eq!(*world.look(), first);
}

#[test]
fn no_budget_holds_a_pod_that_has_not_started() {
    for budgets in [&["one"][..], &["one", "two"]] {
        let mut world = World::with_one_to_move(app("web", 500));
        for name in budgets {
            let (key, selector) = (Key::new("default", *name), Some(Selector::of([("app", "web")])));
            world.cluster.budgets.insert(key.clone(), DisruptionBudget { key, selector, ..Default::default() });
        }
        world.edit_pods("web", |pod| pod.ready = false);
        assert!(world.unneeded().is_empty());
        world.edit_pods("web", |pod| pod.phase_pending = true);
        assert_eq!(world.unneeded(), ["a-0"]);
    }
}
