//! Upgrades, and the cordons and new nodes that come with them.

use nodetide_core::{
    model::*,
    node_group::{MemberState, Upgrade},
    plan::UnremovableReason,
};

use crate::{
    drains::just_tainted,
    world::{World, app, seconds},
};

fn under_way() -> Upgrade {
    Upgrade::UnderWay("an instance refresh is in progress".into())
}

fn cordon(world: &mut World, nodes: &[&str]) {
    nodes.iter().for_each(|node| world.edit_node(node, |node| node.unschedulable = true));
}

fn empty_nodes(size: u32, minimum: u32) -> World {
    let mut world = World::new();
    world.add_group("a", size);
    world.group("a").bounds.min = minimum;
    world
}

#[test]
fn cordoned_nodes_do_not_stand_in_for_the_minimum() {
    let mut world = empty_nodes(5, 2);
    world.run_on(app("web", 3000), &["a-3", "a-4"]);
    cordon(&mut world, &["a-3", "a-4"]);
    world.run(60);
    assert_eq!((world.gone(), world.kept("a-1")), (vec!["a-0"], Some(&UnremovableReason::AtMinimum(2))));
}

#[test]
fn a_cordoned_node_goes_only_while_the_group_keeps_its_minimum_in_all() {
    let mut world = empty_nodes(3, 2);
    cordon(&mut world, &["a-1", "a-2"]);
    world.run(60);
    assert_eq!((world.gone(), world.bought.len()), (vec!["a-1"], 0));
}

#[test]
fn a_cordoned_node_has_the_first_claim_on_room() {
    let mut world = empty_nodes(2, 0);
    world.run_on(app("web", 500), &["a-1"]);
    cordon(&mut world, &["a-1"]);
    assert_eq!(world.unneeded(), ["a-1"]);
}

#[test]
fn a_cordon_elsewhere_calls_off_the_drain_of_a_node_that_the_minimum_now_needs() {
    let mut world = empty_nodes(2, 1);
    world.until(12, |world| world.is_draining("a-0"));
    cordon(&mut world, &["a-1"]);
    world.run(30);
    assert_eq!((world.gone(), world.undone()), (vec!["a-1"], vec!["its group needs it for its minimum of 1"]));
}

#[test]
fn a_node_that_someone_else_added_is_kept_for_the_delay() {
    let (mut world, now) = (empty_nodes(2, 0), World::new().now);
    world.group("a").scale_down.delay_after_add = seconds(60);
    world.edit_node("a-1", |node| node.created = now);
    world.run(30);
    assert_eq!(
        (world.gone(), world.kept("a-1")),
        (vec!["a-0"], Some(&UnremovableReason::RecentlyAdded(now + seconds(60))))
    );
    assert_eq!(world.until(40, |world| world.is_draining("a-1")), 30);
}

#[test]
fn an_upgrade_keeps_every_node_of_its_group() {
    let mut world = empty_nodes(3, 0);
    (world.member("a-1").state, world.member("a-2").state) = (MemberState::Stuck, MemberState::Unready);
    world.group("a").upgrade = under_way();
    world.add_group("other", 1);
    world.run(30);
    assert_eq!(["a-0", "a-1", "a-2"].map(|node| world.reason(node)), ["GroupUpgrading"; 3]);
    assert_eq!(world.gone(), ["other-0"]);
}

#[test]
fn an_upgrade_undoes_a_drain() {
    let mut world = just_tainted();
    world.group("a").upgrade = under_way();
    world.until(2, |world| world.is_unmarked("a-0"));
    assert_eq!(world.undone(), ["its group is being upgraded: an instance refresh is in progress"]);
}

#[test]
fn a_drain_does_not_begin_until_the_cloud_has_answered_and_then_has_nothing_to_undo() {
    for answer in [Upgrade::None, under_way(), Upgrade::Unknown] {
        let mut world = World::with_one_to_move(app("web", 500));
        world.group("a").upgrade = Upgrade::Unknown;
        world.run(20);
        assert_eq!((world.calls.len(), &world.plan.draining[..]), (1, &["a-0".into()][..]));
        assert!(world.node("a-0").taint(UNNEEDED_TAINT).is_some());
        world.group("a").upgrade = answer.clone();
        world.run(90);
        let is_clear = answer == Upgrade::None;
        assert_eq!((world.gone().len(), world.notices.is_empty()), (usize::from(is_clear), !is_clear), "{answer:?}");
    }
}

#[test]
fn a_drain_pauses_while_the_answer_is_out_of_date() {
    let mut world = just_tainted();
    world.group("a").upgrade = Upgrade::Unknown;
    world.run(30);
    assert!(world.evicted.is_empty() && world.is_draining("a-0"));
    world.group("a").upgrade = Upgrade::None;
    world.until(10, |world| world.gone() == ["a-0"]);
}
