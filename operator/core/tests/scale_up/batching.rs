//! When planning is put off, and for how long.

use nodetide_core::{
    SignedDuration,
    model::{Controller, ControllerKey, Owner, OwnerKind, Placement, Pod},
    planner::scale_up::Batch,
    testing::{NAMESPACE, class},
};

use crate::{
    planning::big,
    world::{SMALL, World, group},
};

struct Batcher {
    world: World,
    batch: Batch,
}

impl Batcher {
    fn new() -> Self {
        Self { world: World::new([group("general", SMALL, "a")]), batch: Batch::default() }
    }

    fn want(&mut self, kind: OwnerKind, name: &str, replicas: u32) {
        let key = ControllerKey { namespace: NAMESPACE.into(), owner: Owner { kind, name: name.into() } };
        self.world.cluster.controllers.insert(key, Controller { replicas, ..Controller::default() });
    }

    /// For how many milliseconds planning is put off, after these have passed.
    fn held_after(&mut self, milliseconds: i64) -> i128 {
        self.world.now += SignedDuration::from_millis(milliseconds);
        let until = self.batch.hold_until(&self.world.inputs());
        until.map_or(0, |until| until.duration_since(self.world.now).as_millis())
    }

    /// The same, with one more pod.
    fn held_with(&mut self, app: &str, milliseconds: i64) -> i128 {
        self.world.create(&big(app), 1);
        self.held_after(milliseconds)
    }
}

#[test]
fn a_lone_pod_is_answered_at_once_whatever_has_been_pending_for_long() {
    let mut batcher = Batcher::new();
    batcher.world.create(&big("hopeless"), 100);
    assert_eq!((batcher.held_after(0), batcher.held_after(100)), (100, 0));
    batcher.want(OwnerKind::ReplicaSet, "web", 1);
    assert_eq!(batcher.held_with("web", 5), 0);
}

#[test]
fn a_burst_is_held_until_every_controller_has_made_its_pods_and_they_have_been_tried() {
    let mut batcher = Batcher::new();
    batcher.want(OwnerKind::ReplicaSet, "web", 2);
    batcher.want(OwnerKind::Deployment, "api", 1);
    assert_eq!((batcher.held_with("web", 0), batcher.held_with("web", 400)), (1000, 1000));
    batcher.want(OwnerKind::ReplicaSet, "api-5d4f", 1);
    assert_eq!(batcher.held_after(200), 800);
    let pod = Pod { created: batcher.world.now, ..big("api-5d4f").pending("api") };
    batcher.world.cluster.put_pod(Pod { placement: Placement::Queued, ..pod.clone() });
    assert_eq!(batcher.held_after(200), 600);
    batcher.world.cluster.put_pod(pod);
    assert_eq!(batcher.held_after(200), 0);
}

#[test]
fn a_stuck_controller_is_waited_for_once() {
    let mut batcher = Batcher::new();
    batcher.want(OwnerKind::ReplicaSet, "stuck", 5);
    assert_eq!((batcher.held_with("stuck", 0), batcher.held_after(1000)), (1000, 0));
    assert_eq!(batcher.held_with("web", 5), 0);
}

#[test]
fn a_steady_trickle_is_cut_off() {
    let first_release = |mut batcher: Batcher| {
        batcher.world.create(&big("web"), 1);
        (0..).step_by(50).find(|_| batcher.held_with("web", 50) == 0)
    };
    assert_eq!(first_release(Batcher::new()), Some(1000));
    let mut batcher = Batcher::new();
    batcher.want(OwnerKind::ReplicaSet, "web", 100_000);
    assert_eq!(first_release(batcher), Some(10_000));
}

/// Two nodes have just joined, for three pods that need one each.
fn with_new_nodes() -> Batcher {
    with_new_nodes_for(|_| {})
}

fn with_new_nodes_for(more_pods: impl FnOnce(&mut World)) -> Batcher {
    let mut batcher = Batcher::new();
    batcher.world.group("general").bounds.max = 2;
    batcher.world.create(&big("web"), 3);
    more_pods(&mut batcher.world);
    assert_eq!((batcher.held_after(0), batcher.held_after(100)), (100, 0));
    batcher.world.order();
    batcher.world.boot();
    batcher
}

#[test]
fn new_nodes_with_room_outwait_the_schedulers_back_off_and_full_ones_end_the_wait() {
    let mut batcher = with_new_nodes();
    assert_eq!((batcher.held_after(0), batcher.held_after(10_000)), (12_000, 2000));
    batcher.world.schedule();
    assert_eq!(batcher.held_after(100), 0);
}

#[test]
fn the_last_gaps_on_new_nodes_are_not_waited_for() {
    let held_for = |small_pods| {
        let mut batcher = with_new_nodes_for(|world| world.create(&class("small", 100, 64).build(), small_pods));
        batcher.world.cluster.put_pod(big("web").on("first", "general-0"));
        batcher.world.cluster.put_pod(big("web").on("second", "general-1"));
        batcher.held_after(0)
    };
    assert_eq!((held_for(1), held_for(4)), (0, 12_000));
}

#[test]
fn room_that_the_scheduler_never_uses_is_waited_for_once() {
    let mut batcher = with_new_nodes();
    assert_eq!((batcher.held_after(0), batcher.held_after(12_000), batcher.held_after(100)), (12_000, 0, 0));
}

#[test]
fn full_nodes_are_given_a_moment_for_others_to_follow() {
    let mut batcher = with_new_nodes();
    batcher.world.group("general").upcoming = 1;
    batcher.world.schedule();
    assert_eq!((batcher.held_after(0), batcher.held_after(500), batcher.held_after(500)), (1000, 500, 0));
}

#[test]
fn a_new_pod_does_not_wait_for_the_scheduler_to_fill_new_nodes() {
    let mut batcher = with_new_nodes();
    assert_eq!((batcher.held_after(0), batcher.held_with("urgent", 0)), (12_000, 0));
}

#[test]
fn a_backlog_is_planned_for_once_it_stops_growing_and_its_refusals_start_no_new_wait() {
    let mut batcher = Batcher::new();
    batcher.world.enqueue(&big("api"), 20);
    assert_eq!(batcher.held_with("web", 0), 300);
    batcher.world.enqueue(&big("api"), 1);
    assert_eq!(batcher.held_after(200), 300);
    batcher.world.refuse(5);
    assert_eq!((batcher.held_after(200), batcher.held_after(100)), (100, 0));
    assert_eq!(batcher.world.grown(), [22]);
    batcher.world.refuse(100);
    assert_eq!((batcher.held_after(100), batcher.held_with("urgent", 0)), (1000, 0));
}

#[test]
fn a_backlog_is_not_planned_for_while_controllers_have_pods_to_make() {
    let mut batcher = Batcher::new();
    batcher.want(OwnerKind::ReplicaSet, "api", 30);
    batcher.world.enqueue(&big("api"), 20);
    batcher.world.refuse(2);
    assert_eq!((batcher.held_after(0), batcher.held_after(400)), (1000, 600));
}
