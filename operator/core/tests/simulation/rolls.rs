//! Rolls: every node of a group is replaced in turn, because it is out of date or old.

use nodetide_core::{
    SignedDuration,
    model::DisruptionReason,
    settings::{DrainBudget, Mode, NodeCount},
};

use crate::{
    cases::{with, world_of},
    cloud::{Boot, Group, Kind},
    kube::App,
    world::{MINUTE, Millis, SECOND, World},
};

pub const BOTH: [Kind; 2] = [Kind::Goal, Kind::Counted];

/// A running operator, and a group of this many nodes that are each filled by one pod.
pub fn full_group(kind: Kind, nodes: u32) -> World {
    let mut world = world_of(with(Group::new("a", kind, nodes), |it| it.boot_time = 15 * SECOND), 0, nodes as usize);
    world.set_lifecycle(|lifecycle| lifecycle.replace_out_of_date = true);
    world.settings.config.refresh_interval = SignedDuration::from_secs(10);
    world.start();
    world.run(3 * SECOND);
    world
}

impl World {
    /// How many machines of the first group are out of date.
    pub fn old_machines(&self) -> usize {
        let group = &self.groups[0];
        group.machines.iter().filter(|machine| machine.counts() && group.is_out_of_date(machine)).count()
    }

    pub fn tally(&self, what: &str) -> u64 {
        self.checker.tally.get(what).copied().unwrap_or(0)
    }

    /// Why the plan keeps a node.
    pub fn kept_for(&self, node: &str) -> Option<&'static str> {
        self.report().plan.down.kept.iter().find(|(name, _)| *name == node).map(|(_, why)| why.reason())
    }

    /// Like `run_until`, and no pod may wait for a node to boot meanwhile.
    #[track_caller]
    pub fn run_calmly_until(&mut self, limit: Millis, done: impl Fn(&Self) -> bool) {
        self.run_until(limit, |world| {
            let waits = world.kube.pods.values().any(|pod| pod.node.is_none() && pod.chosen.is_none());
            assert!(!waits, "a pod has no node at {} s", world.now / SECOND);
            done(world)
        });
    }
}

#[test]
fn a_calm_roll_moves_each_pod_once_and_keeps_the_size() {
    for (kind, at_once) in [(Kind::Goal, 1), (Kind::Counted, 1), (Kind::Goal, 4), (Kind::Counted, 4)] {
        let mut world = full_group(kind, 6);
        world.settings.config.budgets = vec![DrainBudget::of(NodeCount::Exactly(at_once))];
        world.reconfigure();
        world.publish(0, Boot::Works);
        world.run_calmly_until(10 * MINUTE, |world| world.old_machines() == 0);
        world.run(2 * MINUTE);
        assert_eq!((world.tally("evictions"), world.checker.bought, world.groups[0].size), (6, 6, 6));
    }
}

#[test]
fn a_roll_keeps_the_size_of_a_group_that_does_not_scale_down() {
    for (kind, at_once) in [(Kind::Goal, 1), (Kind::Counted, 1), (Kind::Goal, 3), (Kind::Counted, 3)] {
        let mut world = world_of(Group::new("a", kind, 5), 0, 2);
        world.settings.policies[0].scale_down.enabled = false;
        world.settings.config.budgets = vec![DrainBudget::of(NodeCount::Exactly(at_once))];
        world.set_lifecycle(|lifecycle| lifecycle.replace_out_of_date = true);
        world.publish(0, Boot::Works);
        world.start();
        world.run_calmly_until(10 * MINUTE, |world| world.old_machines() == 0);
        world.run(2 * MINUTE);
        assert_eq!((world.tally("evictions"), world.checker.bought, world.groups[0].size), (2, 5, 5));
    }
}

#[test]
fn a_version_that_changes_while_new_nodes_boot_leaves_the_size_as_it_was() {
    let mut world = world_of(Group::new("a", Kind::Goal, 2), 0, 1);
    world.settings.policies[0].scale_down.enabled = false;
    world.settings.config.refresh_interval = SignedDuration::from_secs(10);
    world.set_lifecycle(|lifecycle| lifecycle.replace_out_of_date = true);
    world.start();
    for _ in 0..4 {
        world.publish(0, Boot::Works);
        world.run(25 * SECOND);
    }
    world.run_calmly_until(10 * MINUTE, |world| world.old_machines() == 0);
    assert_eq!(world.groups[0].size, 2);
}

#[test]
fn nodes_are_replaced_when_they_are_old_and_only_once() {
    let mut world = full_group(Kind::Goal, 3);
    world.set_lifecycle(|lifecycle| lifecycle.max_age = Some(SignedDuration::from_mins(68)));
    world.run(30 * SECOND);
    assert_eq!(world.checker.bought, 0);
    world.run_calmly_until(12 * MINUTE, |world| world.removals().len() == 3);
    world.run(2 * MINUTE);
    assert_eq!((world.tally("Expired"), world.checker.bought, world.groups[0].size), (3, 3, 3));
}

#[test]
fn a_bad_version_stops_the_roll_until_the_version_changes() {
    for boot in [Boot::NeverJoins, Boot::NeverReady, Boot::BreaksPods, Boot::Works] {
        let mut world = full_group(Kind::Goal, 6);
        world.settings.config.budgets = vec![DrainBudget::of(NodeCount::Exactly(2))];
        world.reconfigure();
        world.run(MINUTE);
        world.publish(0, boot);
        world.groups[0].is_never_up_to_date = boot == Boot::Works;
        world.run_calmly_until(15 * MINUTE, |world| world.now > 14 * MINUTE);
        let evictions = if boot == Boot::BreaksPods { 2 } else { 0 };
        assert_eq!((world.checker.bought, world.tally("evictions")), (2, evictions), "{boot:?}");
        assert_eq!(world.kept_for("a-6"), Some("NewNodesFailing"), "{boot:?}");
        world.publish(0, Boot::Works);
        world.run_calmly_until(8 * MINUTE, |world| world.old_machines() == 0);
    }
}

#[test]
fn a_group_at_its_maximum_drains_first_if_its_pods_fit() {
    for (kind, min) in [(Kind::Goal, 0), (Kind::Goal, 3), (Kind::Counted, 3)] {
        let mut world = World::new(1);
        world.add(Group::new("a", kind, 3), min, 3).scale_down.enabled = false;
        world.kube.add_app(App { replicas: 3, cpu: 1500, ..App::default() });
        world.set_lifecycle(|lifecycle| lifecycle.replace_out_of_date = true);
        world.run(3 * SECOND);
        world.publish(0, Boot::Works);
        world.start();
        world.run_calmly_until(10 * MINUTE, |world| world.old_machines() == 0);
        world.run(2 * MINUTE);
        assert_eq!((world.groups[0].launched, world.groups[0].size), (6, 3), "{kind:?} {min}");
    }
}

#[test]
fn a_full_group_at_its_maximum_says_that_it_cannot_surge() {
    let mut world = full_group(Kind::Goal, 2);
    world.settings.policies[0].max_size = Some(2);
    world.reconfigure();
    world.publish(0, Boot::Works);
    world.run(2 * MINUTE);
    assert_eq!((world.kept_for("a-1"), world.tally("evictions")), (Some("CannotSurge"), 0));
}

#[test]
fn a_budget_of_zero_for_the_reason_holds_the_roll_and_its_purchases() {
    let mut world = full_group(Kind::Goal, 2);
    let reasons = vec![DisruptionReason::OutOfDate];
    world.settings.config.budgets.push(DrainBudget { reasons, ..DrainBudget::of(NodeCount::Exactly(0)) });
    world.reconfigure();
    world.publish(0, Boot::Works);
    world.run(2 * MINUTE);
    assert_eq!((world.kept_for("a-1"), world.checker.bought), (Some("DrainBudgetReached"), 0));
}

#[test]
fn a_dry_run_reports_a_roll_and_writes_nothing() {
    let mut world = full_group(Kind::Goal, 2);
    world.settings.config.mode = Mode::DryRun;
    world.reconfigure();
    world.run(20 * SECOND);
    world.publish(0, Boot::Works);
    world.run(2 * MINUTE);
    assert_eq!((world.report().plan.down.due.len(), world.checker.written_at), (2, 0));
}
