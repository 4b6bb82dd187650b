//! A Deployment's only pod stays up through a drain, and whatever goes wrong at any point, exactly one is left.

use nodetide_core::{
    actuator::calls::ClusterError,
    model::{DRAINING_TAINT, Key, Name, REPLACE_ANNOTATION},
    settings::Mode,
    testing,
};

use crate::{
    cloud::{Group, Kind},
    kube::{App, Event, Kube, Pod},
    world::{Faults, MINUTE, Millis, SECOND, World},
};

/// How long a Deployment's pod takes to be ready.
const START_TIME: Millis = 10 * SECOND;
/// How long the drain takes if nothing goes wrong, with a little to spare.
const DRAIN_SECONDS: i64 = 22;

impl Kube {
    pub fn deployments(&self) -> impl Iterator<Item = Event> {
        let deployments = self.apps.iter().zip(&self.classes).filter(|(app, _)| app.is_deployment);
        let controllers =
            deployments.flat_map(|(app, class)| testing::deployment_and_replica_set(class, app.replicas as u32));
        controllers.map(|(key, controller)| Event::Job(key, controller))
    }

    pub fn start_pods(&mut self, now: Millis) {
        let has_started = |pod: &Pod| pod.is_starting && pod.node.is_some() && now >= pod.bound_at + START_TIME;
        let started = self.pods.iter().filter(|(_, pod)| has_started(pod));
        for name in started.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.edit_pod(&name, |pod| pod.is_starting = false);
        }
    }

    pub fn set_released(&mut self, key: &Key, is_released: bool) -> Result<(), ClusterError> {
        self.pods.get(&key.name).filter(|pod| pod.ends_at.is_none()).ok_or(ClusterError::Gone)?;
        self.edit_pod(&key.name, |pod| pod.is_released = is_released);
        Ok(())
    }
}

/// A world in which the drain of the pod's node has just begun, and that node. The budget is `minAvailable: 1`.
fn draining(seed: u64, has_budget: bool) -> (World, Name) {
    let mut world = World::new(seed);
    world.add(Group::new("a", Kind::Counted, 1), 1, 10).lifecycle.start_new_pod_first = true;
    let app = App { replicas: 1, cpu: 3000, is_deployment: true, ..App::default() };
    world.kube.add_app(App { budgeted: has_budget, frozen: has_budget, ..app });
    world.run(2 * START_TIME);
    world.start();
    let node = world.kube.nodes.keys().next().unwrap().clone();
    world.annotate(&node, REPLACE_ANNOTATION, true);
    world.run_until(5 * MINUTE, |world| world.kube.nodes[&node].taint(DRAINING_TAINT).is_some());
    (world, node)
}

#[track_caller]
fn run_and_stay_up(world: &mut World, time: Millis) {
    for _ in 0..time / SECOND {
        world.tick();
        let live = world.kube.pods.values().filter(|pod| pod.ends_at.is_none()).count();
        let is_up = world.kube.pods.values().any(|pod| world.kube.is_healthy(pod));
        assert!(is_up && live <= 2, "at {} ms the pods are {:?}", world.now, world.kube.pods);
    }
}

/// Lets the trouble strike at each second of the drain in turn. Afterwards the node `must_go`, or else may stay.
fn at_every_point(must_go: bool, trouble: impl Fn(&mut World, &Name)) {
    for second in 0..DRAIN_SECONDS {
        println!("after {second} s");
        let has_budget = second % 2 == 1;
        let (mut world, node) = draining(second as u64, has_budget);
        run_and_stay_up(&mut world, second * SECOND);
        trouble(&mut world, &node);
        run_and_stay_up(&mut world, 4 * MINUTE);
        let pods: Vec<&Pod> = world.kube.pods.values().collect();
        assert!(pods.len() == 1 && !pods[0].is_released, "{pods:?}");
        assert!(!must_go || !world.kube.nodes.contains_key(&node));
        assert!(world.groups[0].machines.len() <= 2, "more than one node was bought");
    }
}

#[test]
fn a_crash_at_any_point_leaves_exactly_one() {
    at_every_point(true, |world, _| world.start());
    at_every_point(true, |world, _| {
        world.process = None;
        run_and_stay_up(world, MINUTE);
        world.start();
    });
}

#[test]
fn a_slow_api_server_that_loses_replies_leaves_exactly_one() {
    at_every_point(true, |world, _| {
        world.faults = Faults { slow: true, lost_replies: 0.5, ..Faults::default() };
        run_and_stay_up(world, 30 * SECOND);
        world.start();
        run_and_stay_up(world, 30 * SECOND);
        world.faults = Faults::default();
    });
}

#[test]
fn a_watch_of_pods_that_hangs_leaves_exactly_one() {
    at_every_point(true, |world, _| {
        world.faults.hung_watches = [true, false];
        run_and_stay_up(world, MINUTE);
        world.faults = Faults::default();
    });
}

#[test]
fn a_request_that_is_withdrawn_at_any_point_leaves_exactly_one() {
    at_every_point(false, |world, node| world.annotate(node, REPLACE_ANNOTATION, false));
    at_every_point(true, |world, node| {
        world.annotate(node, REPLACE_ANNOTATION, false);
        run_and_stay_up(world, 2 * SECOND);
        world.annotate(node, REPLACE_ANNOTATION, true);
    });
}

#[test]
fn a_dry_run_or_a_restart_without_policies_leaves_exactly_one() {
    at_every_point(false, |world, _| {
        world.settings.config.mode = Mode::DryRun;
        world.reconfigure();
    });
    at_every_point(false, |world, _| {
        // The checker goes on reading the world's settings.
        let policies = std::mem::take(&mut world.settings.policies);
        world.start();
        world.settings.policies = policies;
    });
}
