//! What is bought for assorted pods, and for those that the scheduler has yet to try.

use nodetide_core::{model::OTHER_SCHEDULER_LABEL, plan::WaitsFor, settings::Expander, testing::class};

use crate::{
    packing::{burst, deployments},
    planning::big,
    world::{Deployment, SMALL, World, group},
};

/// A burst of so many deployments.
fn assorted(seed: u64, count: usize) -> World {
    let mut rng = fastrand::Rng::with_seed(seed);
    let deployments = deployments(&mut rng);
    burst(&deployments[..count], &mut rng)
}

#[test]
fn a_small_burst_takes_one_boot() {
    for seed in 0..8 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let few: Vec<_> =
            deployments(&mut rng).into_iter().take(6).map(|large| Deployment { replicas: 4, ..large }).collect();
        let mut world = burst(&few, &mut rng);
        assert_eq!((world.settle(), world.cluster.pending().len()), (1, 0), "seed {seed}");
    }
}

#[test]
fn pods_that_are_left_to_a_second_round_are_said_to_wait() {
    let mut world = assorted(1, 12);
    let first = world.order();
    let bought_for: usize = first.increases.iter().map(|increase| increase.pods.len()).sum();
    let waiting: usize = first.waiting.iter().map(|waiting| waiting.pods.len()).sum();
    assert!(waiting > 0 && first.waiting.iter().all(|waiting| matches!(waiting.until, WaitsFor::StartingNode(_))));
    assert_eq!((bought_for + waiting, first.unplaced), (world.queue.len(), vec![]));
}

#[test]
fn a_second_burst_does_not_wait_for_the_nodes_of_the_first() {
    let mut world = assorted(1, 12);
    world.grown();
    world.create(&class("late", 2000, 4000).build(), 100);
    assert_ne!(world.order().increases, []);
}

#[test]
fn a_burst_keeps_to_priorities_maximums_and_balance() {
    let mut world = assorted(2, 8);
    world.config.expanders.insert(0, Expander::Priority);
    for group in world.node_groups.groups.iter_mut().filter(|group| group.id.name.starts_with("r5")) {
        std::sync::Arc::make_mut(&mut group.policy).priority = 10;
    }
    let preferred = world.plan().increases;
    let sizes = || preferred.iter().map(|increase| increase.to);
    assert!(preferred.len() == 3 && preferred.iter().all(|increase| increase.group.name.starts_with("r5")));
    assert!(sizes().max().unwrap() - sizes().min().unwrap() <= 1);

    world
        .node_groups
        .groups
        .iter_mut()
        .filter(|group| group.id.name.starts_with("r5"))
        .for_each(|group| group.bounds.max = 2);
    world.settle();
    assert_eq!((&world.sizes()[15..], world.cluster.pending().len()), (&[2, 2, 2][..], 0));
}

#[test]
fn untried_pods_count_once_the_scheduler_refuses_a_backlog() {
    let nodes_for = |queued: usize, refused: usize, scheduler: Option<&str>, age: i64| {
        let mut world = World::new([group("general", SMALL, "a")]);
        let untried = class("untried", 3000, 1024);
        let untried = scheduler.into_iter().fold(untried, |class, name| class.label(OTHER_SCHEDULER_LABEL, name));
        world.enqueue(&untried.build(), queued);
        world.wait(age);
        world.create(&big("refused"), refused);
        world.grown()[0]
    };
    assert_eq!(nodes_for(10, 1, None, 0), 11);
    assert_eq!(nodes_for(9, 1, None, 0), 1, "too few to be a backlog");
    assert_eq!(nodes_for(10, 0, None, 0), 0, "none has been refused");
    assert_eq!(nodes_for(10, 1, Some("gang"), 0), 1, "another scheduler may hold them back");
    assert_eq!(nodes_for(10, 1, None, 30), 1, "no scheduler is at work on them");
}
