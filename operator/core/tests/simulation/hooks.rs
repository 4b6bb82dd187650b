//! Terminations that a lifecycle hook holds back until the node has been drained.

use nodetide_core::{
    actuator::calls::{CloudCall, LifecycleHook},
    cloud::CloudErrorKind,
    model::{DRAINING_TAINT, Interruption, InterruptionKind},
    settings::{InterruptionQueue, Mode},
};

use crate::{
    cases::world_of,
    checker::Arrival,
    cloud::{Group, Kind, Life},
    kube::App,
    world::{MINUTE, Millis, SECOND, World, timestamp},
};

/// Longer than any of these tests, so that only a completion ends an instance.
const TIMEOUT: Millis = 60 * MINUTE;
/// How long before a completion arrives the API server was last asked, at the most.
const LAST_LOOK: Millis = 10 * SECOND;

impl World {
    /// The cloud begins to terminate a node's machine, and a hook holds that back for up to this time.
    pub fn terminate_with_hook(&mut self, node: &str, timeout: Millis) {
        self.terminate_slowly(node, timeout);
        self.tell_of_hook(node, timeout);
    }

    /// The hook's message comes through the queue, and is put on the Node.
    fn tell_of_hook(&mut self, node: &str, timeout: Millis) {
        let scope = self.groups[self.kubelets[&node.into()].group].id().scope;
        self.settings.config.interruption_queues = vec![InterruptionQueue { scope, name: "queue".into() }];
        self.reconfigure();
        let deadline = Some(timestamp(self.now + timeout));
        self.kube.edit_node(&node.into(), |node| {
            node.interruption = Some(Interruption { kind: InterruptionKind::Termination, deadline });
            node.lifecycle_hooks = vec!["drain".into()];
        });
    }

    /// The cloud's side of a completion, which is judged as a termination is.
    pub fn complete_hook(&mut self, at: usize, hook: &LifecycleHook, Arrival { arrived, now }: Arrival) {
        let listed_for = self.groups[at].listed_for;
        let Some(machine) = self.groups[at].machine(&hook.instance).filter(|it| now < it.lingers_until) else { return };
        (machine.life, machine.lingers_until) = (Life::LeavingUntil(now + listed_for), now);
        self.checker.count("hooks completed");
        let Some(node) = self.kube.nodes.get(&machine.host) else { return };
        let mut pods = self.kube.pods_on(&node.name).map(|(_, pod)| pod);
        let is_busy = pods.any(|pod| pod.ends_at.is_none_or(|end| end > now) && pod.bound_at < arrived - LAST_LOOK);
        for (is_wrong, what) in [
            (is_busy, "with a pod on its node"),
            (node.taint(DRAINING_TAINT).is_none(), "while its node could take pods"),
            (arrived > self.checker.allowed_at + LAST_LOOK, "in a dry run, or beside a rival"),
        ] {
            self.checker.require(!is_wrong, now, format_args!("the hook of {} was completed {what}", hook.instance));
        }
    }

    fn completions(&self) -> usize {
        self.calls.iter().filter(|(_, call)| matches!(call, CloudCall::CompleteHook { .. })).count()
    }

    fn has_gone(&self, node: &str) -> bool {
        !self.kube.nodes.contains_key(&node.into())
    }
}

/// Two nodes that are kept whatever is on them.
fn two_nodes(replicas: usize) -> World {
    let mut world = world_of(Group::new("a", Kind::Goal, 2), 2, replicas);
    world.start();
    world.run(10 * SECOND);
    world
}

/// The cloud terminates `a-1`. As the operator does, this has the group read before the notice is put on the Node.
fn fire_hook(world: &mut World) {
    world.terminate_slowly("a-1", TIMEOUT);
    world.withdraw_notice("a-1");
    let (group, now) = (world.groups[0].id(), timestamp(world.now));
    world.process.as_mut().unwrap().autoscaler.read_again(&group, now);
    world.run(SECOND);
    world.tell_of_hook("a-1", TIMEOUT);
}

/// A world in which `a-1` has been drained, and the cloud has so far denied the completion of its hook.
fn denied(replicas: usize) -> World {
    let mut world = two_nodes(replicas);
    world.faults.writes_fail = Some(CloudErrorKind::Denied);
    fire_hook(&mut world);
    world.run_until(2 * MINUTE, |world| world.completions() > 0);
    world
}

#[test]
fn pods_wait_for_the_clouds_own_replacement_and_then_the_hook_is_completed() {
    let mut world = two_nodes(2);
    fire_hook(&mut world);
    world.run(25 * SECOND);
    assert_eq!((world.kube.pending(), world.completions()), (0, 0));
    world.run_until(3 * MINUTE, |world| world.has_gone("a-1"));
    assert_eq!((world.kube.pending(), world.completions(), world.removals().len()), (0, 1, 0));
    assert_eq!((world.groups[0].launched, world.groups[0].size), (3, 2));
}

#[test]
fn an_empty_node_is_tainted_before_its_hook_is_completed() {
    let mut world = two_nodes(0);
    fire_hook(&mut world);
    world.run_until(2 * MINUTE, |world| world.has_gone("a-1"));
    assert_eq!((world.completions(), world.removals().len()), (1, 0));
}

#[test]
fn the_hook_of_our_own_termination_is_completed() {
    let mut world = world_of(Group::new("a", Kind::Goal, 1), 0, 0);
    world.start();
    world.run_until(3 * MINUTE, |world| !world.removals().is_empty());
    let until = world.now + TIMEOUT;
    let machine = world.groups[0].machine("a-1").unwrap();
    (machine.life, machine.lingers_until) = (Life::LeavingUntil(until), until);
    world.tell_of_hook("a-1", TIMEOUT);
    world.run_until(2 * MINUTE, |world| world.has_gone("a-1"));
    assert_eq!((world.completions(), world.removals().len()), (1, 1));
}

#[test]
fn a_crash_at_any_moment_leaves_no_hook_waiting_and_buys_nothing() {
    for crash_after in (0..60).step_by(2) {
        let mut world = two_nodes(2);
        fire_hook(&mut world);
        world.run(crash_after * SECOND);
        world.start();
        world.run_until(4 * MINUTE, |world| world.has_gone("a-1"));
        assert_eq!((world.kube.pending(), world.groups[0].launched), (0, 3), "a crash after {crash_after} s");
    }
}

#[test]
fn a_pod_that_will_not_go_keeps_the_hook_waiting() {
    let mut world = world_of(Group::new("a", Kind::Goal, 1), 1, 0);
    world.kube.add_app(App { replicas: 1, cpu: 100, budgeted: true, frozen: true, ..App::default() });
    world.start();
    world.run(10 * SECOND);
    fire_hook(&mut world);
    world.run(20 * MINUTE);
    assert_eq!((world.kube.pods_on("a-1").count(), world.completions()), (1, 0));
}

#[test]
fn a_pod_that_the_watch_hides_keeps_the_hook_waiting() {
    let mut world = denied(1);
    world.kube.pods.values_mut().for_each(|pod| pod.node = Some("a-1".into()));
    world.run(LAST_LOOK);
    world.faults.writes_fail = None;
    let before = world.completions();
    world.run(5 * MINUTE);
    assert_eq!((world.kube.pods_on("a-1").count(), world.completions()), (1, before));
}

#[test]
fn a_denied_completion_is_repeated_at_leisure() {
    let mut world = denied(0);
    world.run(5 * MINUTE);
    assert!((2..20).contains(&world.completions()), "{} calls", world.completions());
    world.faults.writes_fail = None;
    world.run_until(2 * MINUTE, |world| world.has_gone("a-1"));
}

#[test]
fn a_dry_run_completes_no_hook() {
    let mut world = denied(0);
    world.settings.config.mode = Mode::DryRun;
    world.reconfigure();
    world.run(SECOND);
    world.faults.writes_fail = None;
    world.run(5 * MINUTE);
    assert!(!world.has_gone("a-1"));
}
