//! `startNewPodFirst`: the only pod of a Deployment is evicted once its successor is ready, or else it is put back.

use nodetide_core::{
    actuator::calls::{ClusterCall, ClusterError, Release},
    model::*,
    plan::{
        BlockingPodReason, UnremovableReason,
        notice::{Notice, ReleaseStep},
    },
    settings::{Mode, OpenMaximum},
    testing::{self, ClassBuilder, NAMESPACE},
};

use crate::world::{World, app, seconds};

impl World {
    /// Serves a release or its undoing, and does what the ReplicaSet would do about it.
    pub fn set_released(&mut self, release: &Release, is_released: bool) -> Result<(), ClusterError> {
        let is_same = |pod: &&Pod| pod.uid == release.uid && pod.deleting.is_none();
        let pod = self.cluster.pod(&release.pod).filter(is_same).ok_or(ClusterError::Gone)?.clone();
        let (key, template) = (pod.class.controller_key().unwrap(), testing::with_release(&pod.class, false));
        self.cluster.put_pod(Pod { class: testing::with_release(&pod.class, is_released), ..pod });
        let replica_set = self.cluster.controllers.get(&key).cloned().unwrap_or_default();
        if self.cluster.pods_owned_by(&key) < replica_set.replicas && !replica_set.stalled {
            self.create(&template, Placement::Queued);
        }
        while self.cluster.pods_owned_by(&key) > replica_set.replicas {
            let owned = self.cluster.pods().filter(|pod| pod.class == template && pod.deleting.is_none());
            let least_ready = owned.min_by_key(|pod| pod.ready).unwrap().key.clone();
            self.cluster.remove_pod(&least_ready);
        }
        Ok(())
    }

    fn web_pods(&self) -> Vec<&Pod> {
        let is_web = |pod: &&Pod| pod.class.labels.value("app").is_some_and(|app| app == "web");
        self.cluster.pods().filter(|pod| is_web(pod) && pod.deleting.is_none()).collect()
    }

    fn has_released(&self) -> bool {
        self.cluster.pods().any(Pod::is_released)
    }

    fn has_ever_released(&self) -> bool {
        self.calls.iter().any(|call| matches!(call, ClusterCall::ReleasePod(_)))
    }

    fn controller(&mut self, name: &str) -> &mut Controller {
        self.cluster.controllers.iter_mut().find(|(key, _)| key.owner.name == name).unwrap().1
    }

    fn make_web_ready(&mut self) {
        self.edit_pods("web", |pod| pod.ready = true);
    }

    fn add_budget(&mut self, budget: DisruptionBudget) {
        let (key, selector) = (Key::new(NAMESPACE, "web"), Some(Selector::of([("app", "web")])));
        self.cluster.budgets.insert(key.clone(), DisruptionBudget { key, selector, ..budget });
    }

    fn interrupt(&mut self, node: &str, within: i64) {
        let deadline = Some(self.now + seconds(within));
        let notice = Interruption { kind: InterruptionKind::SpotInterruption, deadline };
        self.edit_node(node, |node| node.interruption = Some(notice));
    }

    /// The pod that was there at first is the only one, and is as it was.
    #[track_caller]
    fn assert_put_back(&self) {
        let [pod] = self.web_pods()[..] else { panic!("the pods are {:?}", self.web_pods()) };
        assert_eq!((&pod.placement, pod.ready), (&Placement::Bound("a-0".into()), true));
        assert!(!pod.is_released() && self.evicted.is_empty());
    }

    #[track_caller]
    fn assert_moved(&mut self) {
        self.until(30, |world| world.gone() == ["a-0"]);
        let [pod] = self.web_pods()[..] else { panic!("the pods are {:?}", self.web_pods()) };
        assert!(pod.ready && !pod.is_released());
        assert_eq!((self.evicted.len(), self.bought.len(), self.undone()), (1, 0, vec![]));
    }
}

/// There is room for one copy of it on `a-1`, and not for two.
fn web() -> ClassBuilder {
    app("web", 1000).revision("1")
}

/// The Deployment `web` has its pod on `a-0`, which is underutilized. A new pod is not ready until the test says so.
fn world_with(pod: ClassBuilder) -> World {
    let mut world = World::with_one_to_move(pod.clone());
    world.cluster.controllers.extend(testing::deployment_and_replica_set(&pod.build(), 1));
    world.policy("a").lifecycle.start_new_pod_first = true;
    world.starts_ready = false;
    world
}

/// The same, once the pod has been released and its successor has a node.
fn released() -> World {
    let mut world = world_with(web());
    world.until(30, World::has_released);
    world.run(2);
    world
}

/// Whether the drain releases the pod. In either case it goes through.
fn is_released_in(mut world: World) -> bool {
    world.starts_ready = true;
    world.until(60, |world| !world.evicted.is_empty());
    world.has_ever_released()
}

#[test]
fn the_old_pod_goes_only_when_the_new_one_is_ready() {
    for lag in [0, 12] {
        let mut world = world_with(web());
        world.lag = lag;
        world.run(300);
        assert!(world.has_released() && world.evicted.is_empty() && world.web_pods().len() == 2);
        world.make_web_ready();
        world.assert_moved();
    }
}

#[test]
fn the_new_pod_must_stay_ready_for_min_ready_seconds() {
    let mut world = released();
    world.controller("web").rollout.as_mut().unwrap().min_ready_seconds = 20;
    world.make_web_ready();
    world.run(15);
    world.edit_pods("web", |pod| pod.ready = pod.is_released());
    world.run(1);
    world.make_web_ready();
    assert_eq!(world.until(30, |world| !world.evicted.is_empty()), 20);
}

#[test]
fn the_annotation_overrides_the_policy_either_way() {
    for (by_policy, annotation) in [(false, None), (false, Some(true)), (true, Some(false)), (true, None)] {
        let mut world = world_with(web().with(|class| class.eviction.start_new_pod_first = annotation));
        world.policy("a").lifecycle.start_new_pod_first = by_policy;
        assert_eq!(is_released_in(world), annotation.unwrap_or(by_policy), "{by_policy} {annotation:?}");
    }
}

#[test]
fn a_pod_is_evicted_as_usual_where_a_rollout_would_not_run_two() {
    let changes: [fn(&mut World); 4] = [
        |world| world.controller("web").rollout.as_mut().unwrap().surges = false,
        |world| world.controller("web").replicas = 2,
        |world| world.cluster.controllers.retain(|key, _| key.owner.kind != OwnerKind::Deployment),
        |world| world.edit_pods("web", |pod| pod.ready = false),
    ];
    for (number, change) in changes.iter().enumerate() {
        let mut world = world_with(web());
        change(&mut world);
        assert!(!is_released_in(world), "case {number}");
    }
}

#[test]
fn only_a_volume_that_two_nodes_can_mount_allows_two_pods() {
    for (mode, allows_two) in [("ReadWriteOnce", false), ("ReadWriteOncePod", false), ("ReadWriteMany", true)] {
        let mut world = world_with(web().claim("data"));
        let wants = VolumeTraits { modes: AccessModes::parse(&[mode]), ..VolumeTraits::default() };
        let claim = Claim { wants, volume: Some("data".into()), bound: true, ..Claim::default() };
        world.cluster.storage.claims.insert(Key::new(NAMESPACE, "data"), claim);
        world.cluster.storage.volumes.insert("data".into(), PersistentVolume::default());
        assert_eq!(is_released_in(world), allows_two, "{mode}");
    }
}

#[test]
fn a_rollout_holds_the_node_until_it_is_over() {
    let mut world = world_with(web());
    world.cluster.controllers.extend(testing::deployment_and_replica_set(&web().revision("2").build(), 1));
    world.run(60);
    let why = BlockingPodReason::RolloutUnderWay;
    assert!(matches!(world.kept("a-0"), Some(UnremovableReason::BlockedByPod { why: its, .. }) if *its == why));
    world.controller("web-2").replicas = 0;
    assert!(is_released_in(world));
}

#[test]
fn the_successor_needs_room_while_the_old_pod_is_still_there() {
    assert_eq!(world_with(web().avoid("web", ZONE_LABEL)).reason("a-0"), "NoPlaceToMovePods");
    assert!(is_released_in(world_with(web().avoid("web", HOSTNAME_LABEL).host_port(80))));
}

#[test]
fn a_budget_that_needs_the_one_pod_is_opened_by_the_successor() {
    let mut world = world_with(web());
    world.min_available.insert("web", 1);
    world.until(30, World::has_released);
    world.run(200);
    world.make_web_ready();
    world.assert_moved();
}

#[test]
fn a_budget_that_forbids_disruption_or_lacks_healthy_pods_holds_the_node() {
    for (forbids_disruption, is_met) in [(true, true), (false, false)] {
        let mut world = world_with(web());
        world.add_budget(DisruptionBudget { forbids_disruption, is_met, ..DisruptionBudget::default() });
        world.run(60);
        assert_eq!((world.reason("a-0"), world.has_ever_released()), ("NotEnoughPdb", false));
    }

    // The API server would allow this eviction, since it counts both pods as healthy.
    let mut world = released();
    world.add_budget(DisruptionBudget { forbids_disruption: true, allowed: 1, ..DisruptionBudget::default() });
    world.run(2);
    world.assert_put_back();
}

#[test]
fn a_pod_is_not_released_from_under_a_budget_that_selects_on_the_hash() {
    let mut world = world_with(web());
    let (key, selector) = (Key::new(NAMESPACE, "web"), Some(Selector::of([(TEMPLATE_HASH_LABEL, "1")])));
    world.cluster.budgets.insert(key.clone(), DisruptionBudget { key, selector, is_met: true, ..Default::default() });
    assert_eq!(world.reason("a-0"), "NotEnoughPdb");
}

#[test]
fn a_successor_that_is_never_ready_is_given_up_at_the_progress_deadline() {
    let mut world = released();
    world.controller("web").rollout.as_mut().unwrap().progress_deadline_seconds = 100;
    assert!((95..100).contains(&world.until(120, |world| !world.has_released())));
    world.run(5);
    world.assert_put_back();
    assert!(world.undone()[0].ends_with("the new pod was not ready within 1m 40s"), "{:?}", world.undone());
}

#[test]
fn a_quota_that_refuses_the_second_pod_ends_the_drain_early() {
    let mut world = world_with(web());
    world.controller("web-1").stalled = true;
    world.until(60, |world| !world.undone().is_empty());
    world.run(2);
    world.assert_put_back();
    assert!(world.undone()[0].contains("quota"));
}

#[test]
fn a_successor_that_finds_no_room_buys_nothing() {
    let mut world = world_with(web());
    world.until(30, |world| world.has_ever_released());
    world.run_on(app("intruder", 1500), &["a-1"]);
    world.run_on(app("filler", 2500), &["a-0"]);
    world.until(60, |world| !world.undone().is_empty());
    world.run(10);
    world.assert_put_back();
    assert_eq!(world.bought, []);
}

#[test]
fn a_refused_release_is_reported_and_no_pod_is_evicted() {
    let mut world = world_with(web());
    world.run_on(app("neighbour", 100), &["a-0"]);
    let refusal = || ClusterError::Refused("forbidden".to_owned());
    world.fault = Box::new(move |call| matches!(call, ClusterCall::ReleasePod(_)).then(refusal));
    world.run(60);
    world.assert_put_back();
    assert!(world.undone()[0].ends_with("could not have its successor started first: forbidden"));
}

#[test]
fn whatever_ends_the_drain_puts_the_pod_back() {
    let endings: [fn(&mut World); 4] = [
        |world| world.annotate("a-0", "cluster-autoscaler.kubernetes.io/scale-down-disabled", "true"),
        |world| world.config.mode = Mode::DryRun,
        |world| world.groups.clear(),
        |world| world.halt = Some("the view is stale"),
    ];
    for (ending, restarts) in endings.iter().flat_map(|ending| [(ending, false), (ending, true)]) {
        let mut world = released();
        ending(&mut world);
        if restarts {
            world.restart();
        }
        world.run(65);
        world.assert_put_back();
    }
}

#[test]
fn a_failed_put_back_is_reported_and_repeated() {
    let mut world = released();
    let failure = || ClusterError::Failed("timed out".to_owned());
    world.fault = Box::new(move |call| matches!(call, ClusterCall::PutPodBack(_)).then(failure));
    world.config.mode = Mode::DryRun;
    world.run(20);
    assert!(
        world
            .notices
            .iter()
            .any(|notice| matches!(notice, Notice::Release { step: ReleaseStep::PutBackFailed { .. }, .. }))
    );
    world.fault = Box::new(|_| None);
    world.run(6);
    world.assert_put_back();
}

#[test]
fn a_restart_goes_on_waiting_for_the_same_successor() {
    let mut world = world_with(web());
    world.min_available.insert("web", 1);
    world.until(30, World::has_released);
    world.restart();
    world.run(30);
    assert!(world.has_released() && world.evicted.is_empty());
    world.make_web_ready();
    world.assert_moved();
}

#[test]
fn a_deployment_that_is_scaled_to_zero_leaves_no_pod_even_under_a_budget() {
    let mut world = released();
    world.min_available.insert("web", 1);
    (world.controller("web").replicas, world.controller("web-1").replicas) = (0, 0);
    world.until(30, |world| world.gone() == ["a-0"]);
    assert!(world.web_pods().is_empty() && world.evicted.is_empty());
}

#[test]
fn after_a_rollout_a_pod_of_the_new_revision_is_the_successor() {
    let mut world = released();
    let next = web().revision("2").build();
    world.cluster.controllers.extend(testing::deployment_and_replica_set(&next, 1));
    world.controller("web-1").replicas = 0;
    let unready = world.web_pods().into_iter().find(|pod| !pod.ready).unwrap().key.clone();
    world.cluster.remove_pod(&unready);
    world.create(&next, Placement::Queued);
    world.run(30);
    assert!(world.evicted.is_empty());
    world.make_web_ready();
    world.assert_moved();
}

#[test]
fn an_interrupted_node_waits_for_the_successor_until_the_pods_last_moment() {
    let mut world = world_with(web());
    world.interrupt("a-0", 120);
    // The pod has 30 seconds to stop, and the margin is 15.
    assert_eq!(world.until(120, |world| !world.evicted.is_empty()), 75);
    assert!(world.has_ever_released() && world.web_pods().len() == 1);
    assert!(
        world
            .notices
            .iter()
            .any(|notice| matches!(notice, Notice::Release { step: ReleaseStep::CannotWait { .. }, .. }))
    );
}

#[test]
fn with_no_time_left_a_pod_is_released_only_if_its_budget_would_refuse_the_eviction() {
    for has_budget in [false, true] {
        let mut world = world_with(web());
        world.min_available.extend(has_budget.then_some(("web", 1)));
        world.interrupt("a-0", 30);
        assert_eq!(is_released_in(world), has_budget);
    }
}

#[test]
fn force_after_still_starts_the_new_pod_first_but_does_not_wait_for_ever() {
    let mut world = world_with(web());
    world.group("a").scale_down.enabled = false;
    world.policy("a").lifecycle.force_after = Some(seconds(60));
    world.add_budget(DisruptionBudget { forbids_disruption: true, is_met: true, ..DisruptionBudget::default() });
    world.annotate("a-0", "nodetide.io/remove", "true");
    assert!(world.until(90, World::has_released) >= 60);
    assert!(world.until(700, |world| !world.evicted.is_empty()) >= 595);
    assert_eq!((world.web_pods().len(), world.undone()), (1, vec![]));
}

#[test]
fn a_scheduled_maximum_of_zero_stops_the_pod_unless_a_budget_holds_it() {
    for has_budget in [false, true] {
        let mut world = world_with(web());
        world.min_available.extend(has_budget.then_some(("web", 1)));
        world.edit_node("a-1", |node| node.unschedulable = true);
        let group = world.group("a");
        (group.scheduled_maximum, group.bounds.max) = (Some(OpenMaximum { size: 0, until: None }), 0);
        world.run(60);
        assert_eq!((world.gone().contains(&"a-0"), world.has_ever_released()), (!has_budget, !has_budget));
        assert_eq!((world.web_pods().len(), world.undone()), (1, vec![]));
    }
}
