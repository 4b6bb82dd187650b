//! The steps of a drain, and what can go wrong in each.

use nodetide_core::{
    actuator::calls::{ClusterCall, ClusterError},
    model::*,
    node_group::{Blocked, MemberState},
    plan::notice::Notice,
};

use crate::world::{BALANCERS_LABEL, World, app, seconds};

/// A world in which `a-0` has just been tainted for its drain.
pub fn just_tainted() -> World {
    let mut world = World::with_one_to_move(app("web", 500));
    world.until(12, |world| world.is_draining("a-0"));
    world
}

pub fn one_empty_node() -> World {
    let mut world = World::new();
    world.add_group("a", 1);
    world
}

fn refuse_evictions(world: &mut World, app: &'static str) {
    world.fault = Box::new(move |call| {
        matches!(call, ClusterCall::Evict { pod, .. } if pod.name.starts_with(app))
            .then(|| ClusterError::Refused("not now".to_owned()))
    });
}

#[test]
fn a_drain_takes_its_steps_in_order() {
    let mut world = World::with_one_to_move(app("web", 500));
    world.run_on(app("critical", 100).with(|class| class.priority = 1000), &["a-0"]);
    world.run_on(app("filler", 100).with(|class| (class.priority, class.owner) = (-100, None)), &["a-0"]);
    world.run_on(app("agent", 100).daemon(), &["a-0"]);
    world.run_on(app("exempt", 100).daemon().with(|class| class.eviction.evict_daemon = Some(false)), &["a-0"]);
    world.run_on(app("proxy", 100).with(|class| class.role = Role::Mirror), &["a-0"]);
    world.until(30, |world| world.gone() == ["a-0"]);
    let drained = ("nodetide.io/drained".into(), Some("true".into()));
    let step = |call: &ClusterCall| match call {
        ClusterCall::EditNode(edit) if edit.annotations.contains(&drained) => "drained".to_owned(),
        ClusterCall::EditNode(edit) if !edit.labels.is_empty() => "label".to_owned(),
        ClusterCall::EditNode(edit) => edit.add_taints[0].effect.as_str().to_owned(),
        ClusterCall::Evict { pod, .. } => pod.name.split('-').next().unwrap().to_owned(),
        _ => "list".to_owned(),
    };
    assert_eq!(
        world.calls.iter().map(step).collect::<Vec<_>>(),
        ["PreferNoSchedule", "NoSchedule", "list", "label", "filler", "web", "critical", "agent", "drained", "list"]
    );
    assert!(world.evicted.windows(2).all(|pair| pair[1].0 >= pair[0].0 + world.shutdown));
    assert!(matches!(world.notices[..2], [Notice::DrainStarted { .. }, Notice::Evicted { .. }]));
    assert_eq!(world.notices.len(), 5);
}

#[test]
fn nothing_is_written_at_rest() {
    let mut world = World::with_one_to_move(app("web", 500));
    (world.group("a").scale_down.unneeded_time, world.lag) = (seconds(600), 20);
    world.run(90);
    assert_eq!(world.calls.len(), 1);
}

#[test]
fn soft_taints_go_out_a_few_at_a_time_and_before_any_eviction() {
    let mut world = World::with_one_to_move(app("web", 500));
    world.group("a").scale_down.unneeded_time = seconds(0);
    world.config.scale_down.unneeded_time = seconds(600);
    world.add_group("idle", 300);
    world.tick();
    assert_eq!(world.calls.len(), 16 + 1, "the soft taints, and the hard one");
    world.until(30, |world| !world.evicted.is_empty());
    assert_eq!(world.cluster.nodes().filter(|node| node.taint(UNNEEDED_TAINT).is_some()).count(), 300);
}

#[test]
fn a_pod_that_binds_just_before_the_taint_is_never_killed() {
    let mut world = one_empty_node();
    world.lag = 40;
    world.until(12, |world| world.is_draining("a-0"));
    world.run_on(app("late", 100), &["a-0"]);
    world.run(60);
    assert!(world.is_unmarked("a-0") && world.evicted.is_empty());
    assert_eq!(world.undone().len(), 1);
}

#[test]
fn the_last_list_finds_a_pod_that_the_watch_does_not_show() {
    let mut world = just_tainted();
    world.lag = 20;
    world.until(10, |world| !world.evicted.is_empty());
    world.run(5);
    world.run_on(app("late", 100), &["a-0"]);
    world.until(60, |world| world.gone() == ["a-0"]);
    assert_eq!(world.evicted.len(), 2);
}

#[test]
fn the_second_look_undoes_a_drain_whose_reason_has_gone() {
    type Change = fn(&mut World);
    let cases: [(Change, &str); 7] = [
        (|w| w.run_on(app("bare", 100).with(|class| class.owner = None), &["a-0"]), "no controller"),
        (|w| w.run_on(app("late", 1800), &["a-0"]), "above the threshold"),
        (|w| w.run_on(app("late", 1500), &["a-1"]), "fits on no node"),
        (|w| w.min_available.extend([("web", 1)]), "PodDisruptionBudget"),
        (|w| w.group("a").bounds.min = 2, "minimum"),
        (|w| w.member("a-0").hold = Some(nodetide_core::node_group::Hold::Cloud), "protected"),
        (|w| w.annotate("a-0", "karpenter.sh/do-not-disrupt", "true"), "annotation"),
    ];
    for (change, why) in cases {
        let mut world = just_tainted();
        change(&mut world);
        world.run(8);
        assert!(matches!(world.undone()[..], [said] if said.contains(why)), "{why}: {:?}", world.undone());
        assert!(world.is_unmarked("a-0") && world.evicted.is_empty(), "{why}");
    }
}

#[test]
fn a_pod_that_says_no_in_the_middle_of_a_drain_is_spared() {
    let mut world = just_tainted();
    world.run_on(app("later", 100).with(|class| class.priority = 10), &["a-0"]);
    world.until(10, |world| !world.evicted.is_empty());
    let protected = app("later", 100).with(|class| class.eviction.safe_to_evict = Some(SafeToEvict::No)).build();
    world.edit_pods("later", |pod| pod.class = protected.0.clone());
    world.run(30);
    assert!(world.evicted.len() == 1 && world.is_unmarked("a-0"));
}

#[test]
fn a_refused_eviction_is_retried_as_soon_as_the_budget_allows() {
    let mut world = World::with_one_to_move(app("web", 500));
    world.run_on(app("web", 500), &["a-0"]);
    world.min_available.insert("web", 1);
    world.shutdown = seconds(25);
    world.until(20, |world| world.evicted.len() == 1);
    world.min_available.insert("web", 2);
    world.run(23);
    assert!(world.calls.iter().filter(|call| matches!(call, ClusterCall::Evict { .. })).count() <= 5);
    world.min_available.insert("web", 1);
    assert_eq!(world.until(2, |world| world.evicted.len() == 2), 0);
    world.until(30, |world| world.gone() == ["a-0"]);
    assert!(world.bought.is_empty() && world.undone().is_empty());
}

#[test]
fn refusals_without_end_undo_the_drain_and_leave_the_node_alone() {
    let mut world = just_tainted();
    refuse_evictions(&mut world, "web");
    assert!((120..125).contains(&world.until(130, |world| world.is_unmarked("a-0"))));
    assert_eq!(world.undone(), ["pod default/web-1 could not be evicted: not now"]);
    assert!(world.notices.iter().any(|notice| matches!(notice, Notice::EvictionFailed { .. })));
    assert!(world.calls.len() < 25);
    assert_eq!(world.reason("a-0"), "RecentlyFailed");
    assert!((189..192).contains(&world.until(200, |world| world.is_draining("a-0"))));
}

#[test]
fn a_refused_daemon_set_pod_only_delays_its_node() {
    let mut world = just_tainted();
    world.run_on(app("agent", 100).daemon(), &["a-0"]);
    refuse_evictions(&mut world, "agent");
    assert!(world.until(130, |world| world.gone() == ["a-0"]) > 120);
    assert!(matches!(world.notices.last(), Some(Notice::EvictionFailed { .. })));
}

#[test]
fn what_a_person_set_outlasts_an_undone_drain() {
    let mut world = World::with_one_to_move(app("web", 500));
    world.edit_node("a-0", |node| {
        node.unschedulable = true;
        node.taints.push(Taint::new("repair", "", Effect::NoSchedule));
        node.labels = node.labels.with([(BALANCERS_LABEL, "mine")]);
    });
    let before = world.node("a-0").clone();
    refuse_evictions(&mut world, "web");
    world.until(140, |world| !world.undone().is_empty());
    world.run(1);
    assert_eq!(*world.node("a-0"), before);
}

#[test]
fn an_instance_outlives_its_daemon_set_pod() {
    for evict in [true, false] {
        let mut world = one_empty_node();
        (world.config.drain.evict_daemon_sets_from_empty_nodes, world.shutdown) = (evict, seconds(60));
        world.run_on(app("agent", 100).daemon().with(|class| class.eviction.grace_period = seconds(90)), &["a-0"]);
        let took = world.until(90, |world| world.gone() == ["a-0"]);
        assert_eq!((world.evicted.len(), took > 70), (usize::from(evict), evict));
    }
}

#[test]
fn a_grace_period_is_waited_out_however_long_unless_it_is_capped() {
    for (cap, expected) in [(None, 1200), (Some(seconds(60)), 360)] {
        let mut world =
            World::with_one_to_move(app("web", 500).with(|class| class.eviction.grace_period = seconds(900)));
        (world.config.drain.max_grace_period, world.shutdown) = (cap, seconds(100_000));
        world.until(20, |world| !world.evicted.is_empty());
        assert_eq!(world.until(1300, |world| world.gone() == ["a-0"]), expected);
    }
}

#[test]
fn a_pod_that_is_to_complete_is_never_evicted() {
    let job = app("job", 2000).with(|class| class.eviction.safe_to_evict = Some(SafeToEvict::OnCompletion));
    let mut world = World::with_one_to_move(job);
    world.run(30);
    assert_eq!(world.reason("a-0"), "BlockedByOnCompletionPod");
    assert!(world.node("a-0").taint(UNNEEDED_TAINT).is_some());
    world.cluster.remove_pod(&Key::new("default", "job-1"));
    world.until(5, |world| world.gone() == ["a-0"]);
    assert!(world.evicted.is_empty());
}

#[test]
fn an_annotation_delays_the_termination_for_a_while() {
    let mut world = just_tainted();
    world.annotate("a-0", "delay-deletion.cluster-autoscaler.kubernetes.io/backup", "running");
    assert!(world.until(130, |world| world.gone() == ["a-0"]) > 120);

    let mut world = just_tainted();
    world.annotate("a-0", "delay-deletion.cluster-autoscaler.kubernetes.io/backup", "running");
    world.run(30);
    world.edit_node("a-0", |node| node.annotations = Labels::default());
    world.until(2, |world| world.gone() == ["a-0"]);
}

#[test]
fn pods_that_keep_coming_back_end_the_drain() {
    let pod = app("web", 500).constrain(|rules| rules.tolerations.push(Toleration::default()));
    let mut world = World::with_one_to_move(pod.with(|class| class.eviction.safe_to_evict = Some(SafeToEvict::Yes)));
    world.until(40, |world| !world.undone().is_empty());
    assert_eq!((world.evicted.len(), world.undone()), (3, vec!["new pods keep arriving in spite of the taint"]));
}

#[test]
fn a_failing_api_server_ends_in_an_undo_with_few_calls() {
    type Filter = fn(&ClusterCall) -> bool;
    let cases: [(Filter, &str); 2] = [
        (|call| matches!(call, ClusterCall::EditNode(_)), "it could not be marked: no answer"),
        (|call| matches!(call, ClusterCall::ListPods { .. }), "its pods could not be listed: no answer"),
    ];
    for (fails, why) in cases {
        let mut world = just_tainted();
        world.fault = Box::new(move |call| fails(call).then(|| ClusterError::Failed("no answer".to_owned())));
        world.run(120);
        assert_eq!((world.undone(), world.evicted.len()), (vec![why], 0));
        assert!(world.calls.len() < 60);
        world.fault = Box::new(|_| None);
        world.until(61, |world| world.is_unmarked("a-0"));
    }
}

#[test]
fn a_halt_pauses_a_drain_and_a_long_one_undoes_it() {
    type Switch = fn(&mut World, bool);
    let halts: [Switch; 2] = [
        |w, on| w.halt = on.then_some("too many nodes are unready"),
        |w, on| w.group("a").blocked = on.then(|| Blocked::Unreadable("throttled".to_owned())),
    ];
    for halt in halts {
        let mut world = just_tainted();
        halt(&mut world, true);
        world.run(50);
        assert!(world.evicted.is_empty() && world.is_draining("a-0"));
        halt(&mut world, false);
        world.until(10, |world| !world.evicted.is_empty());
        halt(&mut world, true);
        world.run(62);
        assert!(world.gone().is_empty() && world.is_unmarked("a-0"));
    }
}

#[test]
fn a_taint_that_someone_removes_is_put_back() {
    let mut world = just_tainted();
    world.run(1);
    world.edit_node("a-0", |node| node.taints.clear());
    world.until(1, |world| world.is_draining("a-0"));
}

#[test]
fn a_leaving_node_keeps_its_taint_until_the_cloud_refuses() {
    let mut world = just_tainted();
    world.terminates = false;
    world.run(10);
    world.member("a-0").state = MemberState::Leaving;
    world.group("a").bounds.min = 2;
    world.run(400);
    assert!(world.is_draining("a-0") && !world.down.is_draining());
    world.member("a-0").state = MemberState::Ready;
    world.down.termination_failed(&"a-0".into(), "access denied", world.now);
    world.until(1, |world| world.is_unmarked("a-0"));
    assert_eq!(world.undone(), ["access denied"]);
}
