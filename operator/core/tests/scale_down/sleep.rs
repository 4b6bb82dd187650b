//! A schedule lowers a group's maximum: which nodes go, and which stay.

use nodetide_core::{
    model::{DisruptionReason, EssentialService, Placement, SafeToEvict},
    node_group::MemberState,
    plan::UnremovableReason,
    settings::{DrainBudget, Headroom, NodeCount, OpenMaximum},
    testing::{ClassBuilder, resources},
};

use crate::world::{World, app};

const LAST_NODE: &str = "LastNodeForEssentialPod";

/// The group `a`, in which scale-down is off and a window has just opened.
fn asleep(nodes: u32, maximum: u32) -> World {
    let mut world = World::new();
    world.config.scale_down.enabled = false;
    world.add_group("a", nodes);
    let group = world.group("a");
    group.scheduled_maximum = Some(OpenMaximum { size: maximum, until: None });
    group.bounds.max = maximum;
    world
}

/// Adds the group `awake`, with one node and no room to grow.
fn add_awake_node(world: &mut World) {
    world.add_group("awake", 1);
    world.group("awake").bounds.max = 1;
}

fn wake(world: &mut World) {
    let group = world.group("a");
    (group.scheduled_maximum, group.bounds.max) = (None, 10);
}

fn due(world: &mut World) -> Vec<String> {
    world.look().due.iter().map(|due| due.node.to_string()).collect()
}

fn protected(name: &str) -> ClassBuilder {
    app(name, 100).with(|class| class.eviction.safe_to_evict = Some(SafeToEvict::No))
}

fn dns() -> ClassBuilder {
    app("dns", 500).label("k8s-app", "kube-dns")
}

fn nodetide() -> ClassBuilder {
    app("nodetide", 500).label("app.kubernetes.io/name", "nodetide")
}

fn runs(world: &World, name: &str) -> bool {
    let mut pods = world.cluster.pods().filter(|pod| pod.ready && pod.deleting.is_none());
    pods.any(|pod| pod.class.labels.value("app").is_some_and(|app| app == name))
}

#[test]
fn every_node_is_drained_though_its_pods_and_the_headroom_have_nowhere_to_go() {
    let mut world = asleep(3, 0);
    world.policy("a").headroom = vec![Headroom::new(1, resources(1000, 64, 1))];
    world.run_on(app("web", 3000), &["a-0", "a-1", "a-2"]);
    world.until(60, |world| world.gone().len() == 3);
    assert!(world.terminated.iter().all(|(_, removal)| removal.reason == DisruptionReason::ScheduledMaximum));
    assert_eq!((world.evicted.len(), world.undone().len(), world.bought.len()), (3, 0, 0));
}

#[test]
fn a_plain_maximum_removes_nothing_even_beside_a_scheduled_one() {
    let mut world = asleep(4, 3);
    world.group("a").bounds.max = 1;
    world.run_on(app("web", 3000), &["a-0", "a-1", "a-2", "a-3"]);
    world.run(60);
    assert_eq!(world.gone().len(), 1);
    world.group("a").scheduled_maximum = None;
    world.run(60);
    assert_eq!(world.gone().len(), 1);
}

#[test]
fn the_emptiest_nodes_that_can_be_drained_go_and_the_choice_outlasts_a_restart() {
    let mut world = asleep(4, 2);
    world.config.budgets = vec![DrainBudget::of(NodeCount::Exactly(0))];
    world.run_on(protected("pinned"), &["a-0"]);
    for (node, millicores) in [("a-1", 1000), ("a-2", 2000), ("a-3", 500)] {
        world.run_on(app(node, millicores), &[node]);
    }
    world.run(5);
    assert_eq!(due(&mut world), ["a-1", "a-3"]);
    assert_eq!(world.reason("a-1"), "DrainBudgetReached");

    world.run_on(app("late", 2000), &["a-1"]);
    world.restart();
    world.config.budgets = vec![DrainBudget::of(NodeCount::Exactly(1))];
    world.run(90);
    assert_eq!((world.gone(), world.undone()), (vec!["a-1", "a-3"], vec![]));
}

#[test]
fn a_held_node_is_due_only_when_no_other_can_go_and_says_what_holds_it() {
    let mut world = asleep(3, 0);
    world.run_on(protected("pinned"), &["a-0"]);
    world.run_on(app("db", 3000), &["a-1"]);
    world.min_available.insert("db", 1);
    world.run(60);
    assert_eq!((world.gone(), world.evicted.len()), (vec!["a-2"], 0));
    assert_eq!(due(&mut world), ["a-0", "a-1"]);
    assert_eq!([world.reason("a-0"), world.reason("a-1")], ["BlockedByPod", "NotEnoughPdb"]);
}

#[test]
fn a_node_that_its_budget_would_leave_half_drained_is_not_begun() {
    let mut world = asleep(2, 0);
    world.run_on(app("web", 1000), &["a-0", "a-1"]);
    world.min_available.insert("web", 1);
    world.run(1800);
    // The first pod has moved to the second node, which could now evict one of its two.
    assert_eq!((world.gone(), world.evicted.len(), world.undone().len()), (vec!["a-0"], 1, 0));
    assert_eq!(world.reason("a-1"), "NotEnoughPdb");

    add_awake_node(&mut world);
    world.until(60, |world| world.gone().len() == 2);
}

#[test]
fn an_unready_node_goes_first_and_no_working_node_makes_way_for_a_starting_one() {
    let mut world = asleep(4, 2);
    world.group("a").bounds.min = 2;
    world.member("a-2").state = MemberState::Unready;
    world.edit_node("a-2", |node| node.ready = false);
    world.member("a-3").state = MemberState::Starting;
    world.run_on(app("web", 1000), &["a-0", "a-1"]);
    world.run(60);
    assert_eq!(world.gone(), ["a-2"]);
    world.member("a-3").state = MemberState::Ready;
    world.run(60);
    assert_eq!((world.gone(), world.evicted.len()), (vec!["a-2", "a-3"], 0));
}

#[test]
fn a_drain_is_undone_when_the_window_closes() {
    let mut world = asleep(1, 0);
    world.run_on(app("web", 1000), &["a-0"]);
    world.until(10, |world| world.is_draining("a-0"));
    wake(&mut world);
    world.run(30);
    assert_eq!((world.undone(), world.evicted.len()), (vec!["the reason for its drain has passed"], 0));
    assert!(world.is_unmarked("a-0"));
}

#[test]
fn one_node_stays_for_both_nodetide_and_dns() {
    let mut world = asleep(4, 0);
    world.run_on(dns(), &["a-0", "a-1"]);
    world.run_on(nodetide(), &["a-2"]);
    world.run(120);
    assert_eq!((world.gone().len(), world.undone().len()), (3, 0));
    assert!(runs(&world, "dns") && runs(&world, "nodetide"));
    let last = due(&mut world).remove(0);
    assert_eq!(world.reason(&last), LAST_NODE);
}

#[test]
fn the_last_replica_leaves_only_for_room_that_is_sure() {
    let mut world = asleep(1, 0);
    add_awake_node(&mut world);
    world.run_on(app("anchor", 3000), &["awake-0"]);
    world.run_on(nodetide(), &["a-0"]);
    world.run_on(app("web", 1000), &["a-0"]);
    // The other pod could take the room first.
    world.run(30);
    let kept = world.kept("a-0");
    assert!(matches!(kept, Some(UnremovableReason::LastNodeFor { service: EssentialService::Nodetide, .. })));

    world.edit_pods("web", |pod| pod.class = app("web", 1001).build().0);
    world.until(60, |world| world.gone() == ["a-0"]);
    assert!(runs(&world, "nodetide"));
}

#[test]
fn the_last_replica_does_not_count_on_room_that_a_pending_pod_is_about_to_take() {
    let mut world = asleep(1, 0);
    add_awake_node(&mut world);
    world.run_on(dns(), &["a-0"]);
    assert_eq!(world.reason("a-0"), "Goes");
    world.create(&app("web", 4000).build(), Placement::Unschedulable);
    assert_eq!(world.reason("a-0"), LAST_NODE);
}

#[test]
fn a_replica_elsewhere_counts_only_if_it_is_ready_and_in_the_same_namespace() {
    let elsewhere = dns().with(|class| class.namespace = "other".into());
    for (replica, is_ready, expected) in
        [(dns(), true, "Goes"), (dns(), false, LAST_NODE), (elsewhere, true, LAST_NODE)]
    {
        let mut world = asleep(1, 0);
        add_awake_node(&mut world);
        world.run_on(app("anchor", 3500), &["awake-0"]);
        world.run_on(replica, &["awake-0"]);
        world.edit_pods("dns", |pod| pod.ready = is_ready);
        world.run_on(dns(), &["a-0"]);
        assert_eq!(world.reason("a-0"), expected);
    }
}

#[test]
fn dns_from_a_daemon_set_keeps_one_node() {
    let mut world = asleep(3, 0);
    world.run_on(dns().daemon(), &["a-0", "a-1", "a-2"]);
    world.run(60);
    assert_eq!((world.gone().len(), world.reason("a-2")), (2, LAST_NODE));
}

#[test]
fn a_drain_is_undone_if_the_room_for_dns_goes() {
    let mut world = asleep(1, 0);
    add_awake_node(&mut world);
    world.run_on(dns(), &["a-0"]);
    world.until(10, |world| world.is_draining("a-0"));
    world.run_on(app("anchor", 4000), &["awake-0"]);
    world.run(30);
    assert_eq!((world.evicted.len(), world.undone().len(), world.reason("a-0")), (0, 1, LAST_NODE));
}
