//! Nodes that do not say which instance they are, or say it wrongly, and watches that show nothing.

use nodetide_core::{
    model::{DRAINING_TAINT, Name, Node},
    node_group::MemberState,
};

use crate::{
    cases::{with, world_of},
    cloud::{Boot, Group, Kind},
    world::{MINUTE, World, timestamp},
};

type Change = fn(&mut Node);

impl World {
    pub fn warnings(&self) -> String {
        let warnings = self.report().policies.values().flat_map(|policy| &policy.warnings);
        warnings.map(|(_, text)| text.as_str()).collect::<Vec<_>>().join("; ")
    }

    pub fn is_tainted(&self, node: &str) -> bool {
        self.kube.nodes[&Name::from(node)].taint(DRAINING_TAINT).is_some()
    }
}

/// A group whose hosts are named after their addresses, in a cloud that may or may not tell those.
fn anonymous(size: u32, boot: Boot, identify: bool) -> Group {
    with(Group::new("a", Kind::Goal, size), |it| {
        (it.boot, it.names_by_address, it.permits.identify) = (boot, true, identify)
    })
}

#[test]
fn busy_nodes_without_their_own_provider_id_stay_and_status_says_why() {
    for boot in [Boot::NoProviderId, Boot::OldProviderId, Boot::OtherScheme] {
        for (by_address, identify) in [(false, false), (true, false), (true, true)] {
            // A providerID that ends in the instance's id names it, whatever its scheme.
            if boot == Boot::OtherScheme && !by_address {
                continue;
            }
            let mut world = world_of(with(anonymous(3, boot, identify), |it| it.names_by_address = by_address), 3, 3);
            world.start();
            world.run(10 * MINUTE);
            let warnings = world.warnings();
            assert_eq!(world.removals(), [], "{boot:?} {by_address} {identify}");
            assert!(
                warnings.starts_with("the instance a-1 (and 2 more) is left alone") && warnings.contains("providerID"),
                "{warnings}"
            );
        }
    }
}

/// One instance that never joins, beside a Node of no managed group that looks like the group's own.
fn beside_a_stranger(identify: bool, change: Change) -> World {
    let mut world = world_of(anonymous(1, Boot::NeverJoins, identify), 1, 0);
    let created = timestamp(world.now);
    let node = world.groups[0].node("stranger").with(|node| (node.created, node.ready_changed) = (created, created));
    world.kube.add_node(node.with(change).build());
    world.start();
    world.run(5 * MINUTE);
    world
}

#[test]
fn an_instance_that_never_joined_goes_once_every_other_node_is_shown_to_run_elsewhere() {
    let cases: [(&str, bool, Change); 6] = [
        ("it broke before the instance was launched", true, |node| {
            (node.ready, node.created, node.ready_changed) =
                (false, timestamp(-180 * MINUTE), timestamp(-120 * MINUTE));
        }),
        ("it is in another zone", false, |node| node.labels = node.labels.with([("topology.kubernetes.io/zone", "z")])),
        ("it was never ready, and has no pods", false, |node| node.ready = false),
        ("its name agrees with its providerID", false, |node| node.provider_id = "cloud:///stranger".into()),
        ("the cloud agrees with its providerID", true, |node| node.provider_id = "cloud:///other".into()),
        ("it has been ready for longer than the instance has run", true, |node| {
            (node.created, node.ready_changed) = (timestamp(-120 * MINUTE), timestamp(-120 * MINUTE));
        }),
    ];
    for (evidence, identify, change) in cases {
        assert_eq!(beside_a_stranger(identify, change).removals().len(), 1, "{evidence}");
    }
}

#[test]
fn without_such_evidence_it_stays() {
    let cases: [(&str, bool, Change); 5] = [
        ("it has worked before, and may recover", true, |node| {
            (node.ready, node.created) = (false, timestamp(-120 * MINUTE))
        }),
        ("its providerID and machine type are made up", true, |node| {
            node.provider_id = "k3s://stranger".into();
            node.labels = node.labels.with([("node.kubernetes.io/instance-type", "k3s")]);
        }),
        ("it has no providerID", true, |_| {}),
        ("only its providerID speaks for it", false, |node| node.provider_id = "cloud:///other".into()),
        ("it is old, but may have been taken over", true, |node| node.created = timestamp(-120 * MINUTE)),
    ];
    for (doubt, identify, change) in cases {
        let world = beside_a_stranger(identify, change);
        assert_eq!(world.removals(), [], "{doubt}");
        assert!(world.warnings().contains("the node stranger could be running on it"), "{}", world.warnings());
    }
}

#[test]
fn an_old_node_is_no_doubt_for_an_instance_that_we_saw_appear_even_before_a_restart() {
    let mut world = world_of(anonymous(0, Boot::NeverJoins, false), 0, 1);
    let old = timestamp(-120 * MINUTE);
    let node = world.groups[0]
        .node("stranger")
        .taint("other", "")
        .with(|node| (node.created, node.ready_changed) = (old, old));
    world.kube.add_node(node.build());
    world.start();
    world.run(2 * MINUTE);
    world.start();
    world.run(3 * MINUTE);
    assert_eq!(world.removals().len(), 1);
}

#[test]
fn a_node_without_a_provider_id_stays_when_its_zone_is_taken_from_the_group() {
    let mut world = world_of(anonymous(1, Boot::NoProviderId, false), 0, 1);
    world.groups[0].has_moved = true;
    world.start();
    world.run(10 * MINUTE);
    assert_eq!(world.removals(), []);
}

#[test]
fn an_empty_twin_does_not_stand_for_a_busy_node() {
    let mut world = world_of(Group::new("a", Kind::Goal, 1), 0, 1);
    world.add_twin(&"a-1".into());
    world.start();
    world.run(3 * MINUTE);
    assert_eq!(world.removals(), []);
    assert!(world.warnings().contains("have the same providerID"), "{}", world.warnings());
}

#[test]
fn a_new_twin_does_not_stand_for_a_node_that_may_recover() {
    let mut world = world_of(Group::new("a", Kind::Goal, 1), 0, 0);
    world.kube.set_ready(&"a-1".into(), false, world.now);
    world.add_twin(&"a-1".into());
    world.start();
    world.run(2 * MINUTE);
    assert_eq!(world.removals(), []);
}

#[test]
fn a_leftover_twin_does_not_keep_an_empty_node() {
    let mut world = world_of(Group::new("a", Kind::Goal, 1), 0, 0);
    world.add_twin(&"a-1".into());
    world.start();
    world.run(6 * MINUTE);
    assert_eq!(world.groups[0].size, 0);
}

#[test]
fn a_node_that_a_hung_watch_never_shows_keeps_its_instance() {
    let mut world = world_of(Group::new("a", Kind::Goal, 0), 0, 1);
    world.start();
    world.faults.hung_watches = [false, true];
    world.run(10 * MINUTE);
    assert_eq!((world.removals().len(), world.kube.pending()), (0, 0));
    assert!(world.warnings().contains("a-1"), "{}", world.warnings());
}

#[test]
fn a_termination_is_not_sent_again_for_a_node_that_has_a_pod_by_now() {
    let mut world = world_of(Group::new("a", Kind::Goal, 1), 0, 0);
    world.faults.writes_fail = Some(nodetide_core::cloud::CloudErrorKind::Unavailable);
    world.start();
    world.run_until(2 * MINUTE, |world| !world.removals().is_empty());
    world.faults = crate::world::Faults { hung_watches: [true, true], ..Default::default() };
    world.kube.edit_node(&"a-1".into(), |node| node.taints.clear());
    world.kube.apps[0].replicas = 1;
    world.run(2 * MINUTE);
    assert_eq!((world.removals().len(), world.kube.pending(), world.groups[0].size), (1, 0, 1));
}

#[test]
fn a_node_that_runs_a_pod_works_whatever_it_lacks() {
    for size in [0, 1] {
        let mut world = world_of(with(Group::new("a", Kind::Goal, size), |it| it.boot = Boot::LacksDevice), 0, 1);
        world.start();
        world.run(10 * MINUTE);
        let group = &world.report().node_groups.groups[0];
        assert_eq!((group.count(MemberState::Ready), group.target, &group.blocked), (1, 1, &None));
        assert!(!world.is_tainted("a-1"));
    }
}
