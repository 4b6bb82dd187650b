//! Nodes that only seem to be needed: for expendable pods, for a stream of short ones, or for want of a larger node.

use nodetide_core::{
    model::Name,
    settings::{Consolidation, DrainBudget, NodeCount},
};

use crate::{
    cases::with,
    cloud::{Group, Kind},
    kube::{App, GRACE, Kube},
    world::{MINUTE, Millis, SECOND, World},
};

impl Kube {
    /// Stops as many fillers on a node as a pod needs the room of, if that would be enough. Says whether it is.
    pub fn preempt(&mut self, name: &Name, node: &Name, mut free: i64, now: Millis) -> bool {
        let (pod, apps) = (&self.pods[name], &self.apps);
        if apps[pod.app].is_filler || pod.preempts_on.as_ref().is_some_and(|other| other != node) {
            return false;
        }
        let mut fillers: Vec<_> = self.pods_on(node).filter(|(_, other)| apps[other.app].is_filler).collect();
        fillers.sort_by_key(|(_, filler)| filler.ends_at.is_none());
        let mut victims = Vec::new();
        for (victim, filler) in fillers {
            if free < apps[pod.app].cpu {
                free += apps[filler.app].cpu;
                victims.push(victim.clone());
            }
        }
        if free < apps[pod.app].cpu {
            return false;
        }
        for victim in victims {
            self.edit_pod(&victim, |filler| filler.ends_at = filler.ends_at.or(Some(now + GRACE)));
        }
        self.edit_pod(name, |pod| pod.preempts_on = Some(node.clone()));
        true
    }
}

/// Three nodes with one small pod each, and fillers in all the room that is left.
fn filled_with(filler: App, seed: u64) -> World {
    let mut world = World::new(seed);
    world.add(Group::new("a", Kind::Goal, 3), 0, 5);
    world.kube.add_app(App { replicas: 3, cpu: 1000, ..App::default() });
    world.kube.add_app(App { replicas: 12, cpu: 700, is_filler: true, ..filler });
    world.run(3 * SECOND);
    world.start();
    world
}

#[test]
fn pods_that_can_preempt_fillers_need_no_other_room_whenever_the_operator_crashes() {
    for second in (20..80).step_by(3) {
        let mut world = filled_with(App::default(), second);
        world.run(second as Millis * SECOND);
        world.start();
        world.run(5 * MINUTE);
        let running = world.kube.pods.values().filter(|pod| pod.app == 0 && world.kube.is_healthy(pod)).count();
        assert_eq!((world.groups[0].size, world.checker.bought, running), (1, 0, 3), "after a crash at {second} s");
    }
}

#[test]
fn no_drain_counts_on_preempting_a_protected_filler() {
    for filler in [App { pinned: true, ..App::default() }, App { budgeted: true, ..App::default() }] {
        let mut world = filled_with(filler, 1);
        world.run(5 * MINUTE);
        assert_eq!((world.groups[0].size, world.tally("evictions")), (3, 0));
    }
}

#[test]
fn a_stream_of_short_pods_is_steered_to_as_few_nodes_as_it_needs() {
    for (pods, nodes, pinned) in [(4, 1, false), (12, 2, false), (4, 1, true), (12, 2, true)] {
        let mut world = World::new(1);
        world.add(Group::new("a", Kind::Goal, 4), 0, 5);
        world.kube.add_app(App { cpu: 500, lasts: Some(15 * SECOND), pinned, job: pinned, ..App::default() });
        for started in 1..=pods {
            world.kube.apps[0].replicas = started;
            world.run(SECOND);
        }
        world.start();
        world.run(5 * MINUTE);
        assert_eq!((world.groups[0].size, world.checker.bought, world.tally("evictions")), (nodes, 0, 0));
    }
}

#[test]
fn several_nodes_are_replaced_by_one_whenever_the_operator_crashes() {
    for second in (0..90).step_by(2) {
        let mut world = World::new(second);
        world.settings.config.scale_down.consolidation = Consolidation::Replace;
        world.settings.config.budgets = vec![DrainBudget::of(NodeCount::Exactly(4))];
        world.add(Group::new("small", Kind::Goal, 4), 0, 5).hourly_price = Some(1.0);
        world.add(with(Group::new("large", Kind::Goal, 0), |it| it.cpu = 16_000), 0, 5).hourly_price = Some(3.0);
        world.kube.add_app(App { replicas: 4, cpu: 2100, ..App::default() });
        world.run(3 * SECOND);
        world.start();
        world.run(second as Millis * SECOND);
        world.start();
        world.run(6 * MINUTE);
        let sizes = (world.groups[0].size, world.groups[1].size);
        assert_eq!(
            (sizes, world.checker.bought, world.tally("evictions")),
            ((0, 1), 1, 4),
            "after a crash at {second} s"
        );
    }
}
