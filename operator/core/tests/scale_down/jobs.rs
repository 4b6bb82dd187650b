//! Pods whose eviction would make their Job fail. No Job controller runs here, so a Job's status lags for ever.

use nodetide_core::{
    actuator::calls::{ClusterCall, ClusterError},
    model::*,
    plan::{BlockingPodReason, UnremovableReason},
    testing::{ClassBuilder, NAMESPACE},
};

use crate::world::{World, app, seconds};

fn owner() -> Owner {
    Owner { kind: OwnerKind::Job, name: "export".into() }
}

fn worker() -> ClassBuilder {
    app("export", 100).with(|class| class.owner = Some(owner()))
}

fn left(left: u32) -> JobRetries {
    JobRetries { left, ..JobRetries::default() }
}

fn set_job(world: &mut World, retries: JobRetries) {
    let key = ControllerKey { namespace: NAMESPACE.into(), owner: owner() };
    world.cluster.controllers.insert(key, Controller { retries: Some(retries), ..Controller::default() });
}

/// Pods of one Job on these nodes of the group `a`, and room for all of them on a node that stays.
fn running(pod: ClassBuilder, nodes: &[&str], retries: JobRetries) -> World {
    let mut world = World::new();
    world.add_group("a", 3);
    world.add_group("big", 1);
    world.group("big").bounds.min = 1;
    world.run_on(pod, nodes);
    set_job(&mut world, retries);
    world
}

fn blocker(mut world: World) -> Option<BlockingPodReason> {
    world.look();
    match world.kept("a-0") {
        Some(UnremovableReason::BlockedByPod { why, .. }) => Some(why.clone()),
        Some(UnremovableReason::Unneeded(_)) => None,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_pod_whose_job_would_fail_stays_unless_a_bare_pod_could_go() {
    let second_try = || worker().with(|class| class.eviction.index_failures = 1);
    let job = || Name::from("export");
    for (retries, why) in [
        (left(0), Some(BlockingPodReason::JobOutOfRetries(job()))),
        (left(1), None),
        (JobRetries { on_eviction: OnEviction::Ignore, per_index: Some(0), left: 0 }, None),
        (JobRetries { on_eviction: OnEviction::Fail, ..left(6) }, Some(BlockingPodReason::JobFailsOnEviction(job()))),
        (JobRetries { per_index: Some(1), ..left(6) }, Some(BlockingPodReason::IndexOutOfRetries(job()))),
        (JobRetries { per_index: Some(2), ..left(6) }, None),
    ] {
        assert_eq!(blocker(running(second_try(), &["a-0"], retries)), why, "{retries:?}");
        let safe = second_try().with(|class| class.eviction.safe_to_evict = Some(SafeToEvict::Yes));
        for pod in [safe, second_try().with(|class| class.priority = -100)] {
            running(pod, &["a-0"], retries).until(20, |world| world.gone().contains(&"a-0"));
        }
    }
}

#[test]
fn each_pod_of_a_node_needs_a_retry_of_its_own() {
    assert!(blocker(running(worker(), &["a-0", "a-0"], left(1))).is_some());
    running(worker(), &["a-0", "a-0"], left(2)).until(20, |world| world.gone().contains(&"a-0"));
}

#[test]
fn drains_share_the_retries_and_remember_those_that_they_used() {
    for lag in [0, 12] {
        let mut world = running(worker(), &["a-0", "a-1", "a-2"], left(2));
        assert_eq!(world.unneeded(), ["a-0", "a-1"]);
        world.lag = lag;
        world.run(90);
        assert_eq!((world.gone(), world.undone()), (vec!["a-0", "a-1"], vec![]), "lag {lag}");
        assert_eq!(world.reason("a-2"), "BlockedByPod");
    }
}

#[test]
fn a_failure_before_the_second_look_spares_every_pod_of_the_node() {
    let mut world = running(worker(), &["a-0", "a-0"], left(2));
    world.until(20, |world| world.is_draining("a-0"));
    set_job(&mut world, left(1));
    world.run(10);
    assert!(world.evicted.is_empty() && !world.is_draining("a-0"));
}

#[test]
fn a_failure_in_the_middle_of_a_drain_spares_the_next_pod() {
    let mut world = running(worker(), &["a-0"], left(1));
    world.run_on(app("first", 100).with(|class| class.priority = -1), &["a-0"]);
    world.until(20, |world| !world.evicted.is_empty());
    set_job(&mut world, left(0));
    world.run(10);
    assert!(world.evicted.len() == 1 && world.is_unmarked("a-0"));
    assert!(matches!(world.undone()[..], [why] if why.contains("too few retries")));
}

#[test]
fn an_eviction_that_is_tried_again_uses_one_retry() {
    for error in [ClusterError::Refused("not now".to_owned()), ClusterError::Failed("no answer".to_owned())] {
        let mut world = running(worker(), &["a-0"], left(1));
        world.fault = Box::new(move |call| matches!(call, ClusterCall::Evict { .. }).then(|| error.clone()));
        world.run(20);
        world.fault = Box::new(|_| None);
        world.until(20, |world| world.gone().contains(&"a-0"));
        assert!(world.undone().is_empty());
    }
}

#[test]
fn a_refused_eviction_leaves_its_retry_to_another_node() {
    let mut world = running(worker(), &["a-0", "a-1"], left(1));
    world.config.drain.max_eviction_time = seconds(5);
    world.fault = Box::new(|call| {
        matches!(call, ClusterCall::Evict { pod, .. } if pod.name == "export-1")
            .then(|| ClusterError::Refused("not now".to_owned()))
    });
    world.until(50, |world| world.gone().contains(&"a-1"));
}
