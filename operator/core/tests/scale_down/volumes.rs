//! Volumes that are being made for a node, and volumes that have yet to detach from one.

use nodetide_core::{model::*, node_group::MemberState, plan::UnremovableReason, testing::NAMESPACE};

use crate::{
    drains::{just_tainted, one_empty_node},
    world::{World, app, seconds},
};

fn claim(world: &mut World, name: &str, claim: Claim) {
    world.cluster.storage.claims.insert(Key::new(NAMESPACE, name), claim);
}

fn selected(node: &str) -> Claim {
    Claim { selected_node: Some(node.into()), ..Claim::default() }
}

/// Attaches a volume to `a-0`. It is bound to the claim of the same name.
fn attach(world: &mut World, volume: &str) {
    let attachment = Attachment { node: "a-0".into(), driver: "disk".into(), volume: Some(volume.into()) };
    world.cluster.storage.attachments.insert(volume.into(), attachment);
    claim(world, volume, Claim { volume: Some(volume.into()), bound: true, ..Claim::default() });
}

#[test]
fn a_node_stays_only_while_a_volume_is_made_for_a_pending_pod() {
    let shared = || Volume::Claim("data".into());
    let ephemeral = || Volume::Ephemeral { claim: "data".into(), pod: "db-1".into() };
    for (case, volume, data, stays) in [
        ("being made", shared(), selected("a-0"), true),
        ("ephemeral", ephemeral(), Claim { owner: Some("db-1".into()), ..selected("a-0") }, true),
        ("an earlier pod's", ephemeral(), Claim { owner: Some("earlier".into()), ..selected("a-0") }, false),
        ("long bound", shared(), Claim { bound: true, ..selected("a-0") }, false),
        ("for another node", shared(), selected("elsewhere"), false),
        ("no pod's", Volume::Claim("other".into()), selected("a-0"), false),
    ] {
        let mut world = one_empty_node();
        claim(&mut world, "data", data);
        world.create(&app("db", 100).with(|class| class.volumes = vec![volume]).build(), Placement::Queued);
        world.look();
        assert_eq!(
            world.kept("a-0") == Some(&UnremovableReason::PodBeingBound(Key::new(NAMESPACE, "db-1"))),
            stays,
            "{case}"
        );
        assert_eq!(world.unneeded().is_empty(), stays, "{case}");
    }
}

#[test]
fn a_claim_does_not_keep_a_dead_node() {
    let mut world = one_empty_node();
    claim(&mut world, "data", selected("a-0"));
    world.create(&app("db", 100).claim("data").build(), Placement::Queued);
    world.member("a-0").state = MemberState::Unready;
    world.edit_node("a-0", |node| node.ready = false);
    assert_eq!(world.reason("a-0"), "NotUnreadyLongEnough");
}

#[test]
fn a_binding_that_shows_up_late_calls_the_drain_off() {
    for placement in [Placement::Queued, Placement::Nominated("a-0".into()), Placement::Binding("a-0".into())] {
        let mut world = one_empty_node();
        world.terminates = false;
        world.run(20);
        if placement == Placement::Queued {
            claim(&mut world, "data", selected("a-0"));
        }
        world.create(&app("db", 100).claim("data").build(), placement);
        world.terminates = true;
        world.run(20);
        assert!(world.gone().is_empty() && world.is_unmarked("a-0"));
        assert_eq!(world.undone(), ["the scheduler has chosen it for pod default/db-1"]);
    }
}

#[test]
fn the_instance_and_its_daemons_stay_until_the_volumes_have_detached() {
    for restart in [false, true] {
        let mut world = just_tainted();
        world.run_on(app("csi-node", 100).daemon(), &["a-0"]);
        attach(&mut world, "data");
        world.run(30);
        if restart {
            world.restart();
        }
        world.run(100);
        assert_eq!((world.evicted.len(), world.gone().len()), (1, 0));
        world.cluster.storage.attachments.clear();
        world.until(5, |world| world.gone() == ["a-0"]);
        assert_eq!((world.evicted.len(), world.undone()), (2, vec![]));
    }
}

#[test]
fn the_wait_has_a_limit_and_holds_for_an_empty_node_and_an_inline_disk() {
    let mut world = one_empty_node();
    let inline = Attachment { node: "a-0".into(), driver: "disk".into(), volume: None };
    world.cluster.storage.attachments.insert("inline".into(), inline);
    assert!((190..196).contains(&world.until(200, |world| world.gone() == ["a-0"])));
}

#[test]
fn an_attachment_that_the_watch_shows_late_holds_back_the_handover() {
    let mut world = one_empty_node();
    world.terminates = false;
    world.run(20);
    attach(&mut world, "data");
    world.terminates = true;
    world.run(100);
    assert!(world.gone().is_empty() && world.undone().is_empty());
    world.cluster.storage.attachments.clear();
    world.until(3, |world| world.gone() == ["a-0"]);
}

#[test]
fn nothing_waits_for_the_volumes_of_pods_that_stay_or_for_a_dead_kubelet() {
    let mut world = just_tainted();
    world.run_on(app("agent", 100).daemon().claim("logs"), &["a-0"]);
    world.run_on(app("proxy", 100).with(|class| class.role = Role::Mirror).claim("cache"), &["a-0"]);
    ["logs", "cache"].into_iter().for_each(|volume| attach(&mut world, volume));
    world.until(12, |world| world.gone() == ["a-0"]);

    let mut world = one_empty_node();
    attach(&mut world, "data");
    (world.member("a-0").state, world.group("a").scale_down.unready_time) = (MemberState::Unready, seconds(0));
    world.edit_node("a-0", |node| node.ready = false);
    world.until(6, |world| world.gone() == ["a-0"]);
}

#[test]
fn a_pod_that_arrives_during_the_wait_is_evicted_before_the_daemons() {
    let mut world = just_tainted();
    world.run_on(app("csi-node", 100).daemon(), &["a-0"]);
    attach(&mut world, "data");
    world.run(30);
    world.run_on(app("late", 100), &["a-0"]);
    world.until(5, |world| world.evicted.len() == 2);
    assert_eq!(world.evicted[1].1, "late");
}
