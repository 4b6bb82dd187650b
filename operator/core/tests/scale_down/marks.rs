//! Whose marks are lifted and written in `DryRun`, during a halt, and on nodes that are being terminated.

use nodetide_core::{actuator::calls::ClusterCall, model::*, node_group::MemberState, settings::Mode};

use crate::{
    drains::just_tainted,
    replace,
    world::{BALANCERS_LABEL, World, app, seconds},
};

fn soft_taint() -> Taint {
    Taint::new(UNNEEDED_TAINT, "1700000000", Effect::PreferNoSchedule)
}

fn hard_taint() -> Taint {
    Taint::new(DRAINING_TAINT, "1700000000", Effect::NoSchedule)
}

/// `a-0` has lost its pod and left the load balancers, and its drain waits. `idle-0` has a soft taint.
fn mid_drain() -> World {
    let mut world = just_tainted();
    world.annotate("a-0", "delay-deletion.cluster-autoscaler.kubernetes.io/backup", "running");
    world.run(10);
    world.config.scale_down.unneeded_time = seconds(600);
    world.add_group("idle", 1);
    world.run(2);
    assert!(world.node("a-0").labels.value(BALANCERS_LABEL).is_some() && !world.is_unmarked("idle-0"));
    world
}

/// `a-0` is drained, and its termination has been sent.
fn terminating() -> World {
    let mut world = just_tainted();
    world.terminates = false;
    world.run(10);
    world.member("a-0").state = MemberState::Leaving;
    world.run(2);
    world
}

#[test]
fn going_active_starts_the_timers_afresh() {
    let mut world = World::with_one_to_move(app("web", 500));
    world.config.mode = Mode::DryRun;
    world.edit_node("a-0", |node| node.taints.push(soft_taint()));
    world.run(60);
    assert!(world.plan.removals.len() == 1 && world.calls.is_empty());
    world.config.mode = Mode::Active;
    assert_eq!(world.until(20, |world| world.is_draining("a-0")), 10);
}

#[test]
fn a_dry_run_lifts_our_marks_and_then_writes_nothing() {
    for (restart, pruned) in [(false, false), (true, false), (false, true), (true, true)] {
        let mut world = mid_drain();
        world.config.mode = Mode::DryRun;
        if restart {
            world.restart();
        }
        if pruned {
            world.groups.clear();
        }
        world.calls.clear();
        world.until(7, |world| world.is_unmarked("a-0") && world.is_unmarked("idle-0"));
        world.run(200);
        assert_eq!((world.calls.len(), world.gone(), world.undone()), (2, vec![], vec!["the mode is DryRun"]));
    }
}

#[test]
fn a_dry_run_drops_a_replacement() {
    let mut world = replace::world(1);
    world.run(5);
    world.config.mode = Mode::DryRun;
    world.until(2, |world| world.is_unmarked("dear-0"));
    assert_ne!(world.reason("dear-0"), "AwaitingReplacement");
}

#[test]
fn a_start_with_no_policy_waits_for_no_listing() {
    let mut world = mid_drain();
    world.restart();
    world.groups.clear();
    world.down.set_has_policies(false);
    world.until(7, |world| world.is_unmarked("a-0") && world.is_unmarked("idle-0"));
}

#[test]
fn a_dry_run_lifts_nothing_that_we_did_not_sign() {
    let mut world = mid_drain();
    world.config.mode = Mode::DryRun;
    let theirs = [("a-0", soft_taint()), ("idle-0", hard_taint()), ("a-1", hard_taint())];
    for (node, taint) in theirs.clone() {
        world.edit_node(node, |node| node.taints.push(taint));
    }
    world.edit_node("idle-0", |node| node.labels = node.labels.with([(BALANCERS_LABEL, "true")]));
    world.calls.clear();
    world.run(100);
    for (node, taint) in theirs {
        assert_eq!(world.node(node).taints, [taint], "{node}");
    }
    assert!(world.node("idle-0").labels.value(BALANCERS_LABEL).is_some() && world.calls.len() == 2);
}

#[test]
fn a_node_that_may_be_terminating_keeps_its_taint_in_a_dry_run() {
    for (restart, pruned) in [(false, false), (true, false), (false, true), (true, true)] {
        let mut world = terminating();
        world.config.mode = Mode::DryRun;
        if restart {
            world.restart();
        }
        if pruned {
            world.groups.clear();
        }
        world.run(290);
        assert!(world.is_draining("a-0"), "restart {restart}, pruned {pruned}");
        world.run(20);
        assert_eq!(world.is_unmarked("a-0"), pruned);
    }
}

#[test]
fn a_halt_leaves_another_autoscalers_taints_alone() {
    let mut world = World::with_one_to_move(app("web", 500));
    world.halt = Some("another autoscaler holds its Lease");
    world.edit_node("a-0", |node| node.taints.push(soft_taint()));
    world.add_group("b", 1);
    world.group("b").bounds.min = 1;
    world.edit_node("b-0", |node| node.taints.push(hard_taint()));
    world.run(100);
    assert!(world.calls.is_empty());

    // The other autoscaler finds the node needed again, which ends the timer that we took over from it.
    world.edit_node("a-0", |node| node.taints.clear());
    world.run(2);
    world.halt = None;
    assert!(world.until(20, |world| world.is_draining("a-0")) >= 10 && world.is_unmarked("b-0"));
}

#[test]
fn a_drain_that_a_halt_undoes_takes_only_our_marks_with_it() {
    let mut world = mid_drain();
    world.halt = Some("another autoscaler holds its Lease");
    world.edit_node("a-0", |node| node.taints.push(soft_taint()));
    world.run(70);
    assert_eq!(world.node("a-0").taints, [soft_taint()]);
    assert!(world.node("idle-0").taint(UNNEEDED_TAINT).is_some());
}

#[test]
fn a_node_that_registers_for_a_terminating_instance_is_tainted_at_once() {
    let mut world = World::new();
    world.add_group("a", 1);
    (world.member("a-0").state, world.group("a").scale_down.enabled) = (MemberState::Leaving, false);
    let (mut node, name) = (world.node("a-0").clone(), Name::from("a-0"));
    world.cluster.remove_node(&name);
    world.tick();
    node.created = world.now;
    world.cluster.put_node(node);
    world.tick();
    assert!(matches!(world.calls[..], [ClusterCall::EditNode(_)]), "it does not wait for a plan");
    world.run(400);
    assert!(world.is_draining("a-0") && world.calls.len() == 1);
    world.member("a-0").state = MemberState::Ready;
    world.until(2, |world| world.is_unmarked("a-0"));
}

#[test]
fn a_terminating_node_gets_its_taint_back_unless_the_mode_is_dry_run() {
    for (restart, mode) in [(false, Mode::Active), (true, Mode::Active), (false, Mode::DryRun)] {
        let mut world = terminating();
        world.config.mode = mode;
        world.edit_node("a-0", |node| node.taints.clear());
        if restart {
            world.restart();
        } else {
            world.edit_node("a-0", |node| node.annotations = Labels::default());
        }
        world.run(1);
        assert_eq!(world.is_draining("a-0"), mode == Mode::Active);
    }
}

#[test]
fn a_node_that_someone_else_terminates_is_not_written_to() {
    let mut world = World::with_one_to_move(app("web", 3000));
    world.member("a-0").state = MemberState::Leaving;
    world.run(20);
    assert!(world.calls.is_empty());
}
