//! `consolidation: Replace`.

use nodetide_core::{
    SignedDuration,
    cloud::Description,
    model::*,
    node_group::{Blocked, Member, NodeGroups, Upgrade, purchases::IncreaseCause, templates::Templates},
    settings::{Consolidation, DrainBudget, NodeCount},
    testing,
};

use crate::world::{World, app, seconds};

/// Busy nodes in the group `dear`, and an empty group `cheap` at half the price.
pub fn world(nodes: u32) -> World {
    let mut world = World::new();
    world.config.scale_down.consolidation = Consolidation::Replace;
    for (group, size, price) in [("dear", nodes, 1.0), ("cheap", 0, 0.5)] {
        world.add_group(group, size);
        world.policy(group).hourly_price = Some(price);
    }
    (0..nodes).for_each(|node| world.run_on(app("web", 3000), &[&format!("dear-{node}")]));
    world
}

#[test]
fn the_new_node_is_ready_before_the_old_one_drains_and_then_all_is_still() {
    for restart in [false, true] {
        let mut world = world(1);
        world.run(15);
        assert_eq!(
            (world.reason("dear-0"), world.bought[0].cause),
            ("AwaitingReplacement", IncreaseCause::Replacement)
        );
        if restart {
            world.restart();
        }
        world.until(20, |world| world.is_draining("dear-0"));
        assert_eq!(world.cluster.nodes().len(), 2);
        world.run(120);
        assert_eq!((world.gone(), world.bought.len(), world.evicted.len()), (vec!["dear-0"], 1, 1));
        assert_eq!((world.terminated[0].1.reason, world.cluster.pending().len()), (DisruptionReason::Replaced, 0));
    }
}

#[test]
fn replacements_keep_to_the_drain_budget_and_the_minimum() {
    let mut world = world(6);
    world.config.budgets = vec![DrainBudget::of(NodeCount::Exactly(2))];
    world.group("dear").bounds.min = 1;
    world.until(200, |world| {
        assert!(world.groups.values().map(|group| group.target).sum::<u32>() <= 8);
        world.gone().len() == 5
    });
    world.run(60);
    assert_eq!((world.group("dear").target, world.group("cheap").target, world.evicted.len()), (1, 5, 5));
}

#[test]
fn what_is_and_is_not_worth_a_swap() {
    type Change = fn(&mut World);
    let cases: [(&str, Change, bool); 20] = [
        ("just the least saving", |w| w.policy("cheap").hourly_price = Some(0.85), true),
        ("too little saving", |w| w.policy("cheap").hourly_price = Some(0.86), false),
        ("no price", |w| w.policy("cheap").hourly_price = None, false),
        (
            "only this node is dear",
            |w| {
                let group = w.group("dear");
                group.description = Description { hourly_price: Some(0.5), ..Description::default() }.into();
                group.node_prices.insert("dear-0".into(), 1.0);
                w.policy("dear").hourly_price = None;
            },
            false,
        ),
        ("lower priority", |w| w.policy("cheap").priority = -1, false),
        ("back to spot", |w| (w.policy("cheap").priority, w.policy("cheap").hourly_price) = (1, Some(1.0)), true),
        ("to unpriced spot", |w| (w.policy("cheap").priority, w.policy("cheap").hourly_price) = (1, None), true),
        ("higher but dearer", |w| (w.policy("cheap").priority, w.policy("cheap").hourly_price) = (1, Some(2.0)), false),
        ("not opted in", |w| w.group("dear").scale_down.consolidation = Consolidation::Underutilized, false),
        ("too young", |w| w.edit_node("dear-0", |node| node.created = World::new().now - seconds(60)), false),
        ("within delayAfterAdd", |w| w.group("dear").scale_down.delay_after_add = SignedDuration::MAX, false),
        ("old group upgrading", |w| w.group("dear").upgrade = Upgrade::UnderWay("a refresh".into()), false),
        ("new group upgrading", |w| w.group("cheap").upgrade = Upgrade::UnderWay("a refresh".into()), false),
        ("full", |w| w.group("cheap").bounds.max = 0, false),
        ("blocked", |w| w.group("cheap").blocked = Some(Blocked::CannotLaunch("suspended".to_owned())), false),
        ("at the limit", |w| w.config.max_nodes = Some(1), false),
        ("similar", |w| w.group("dear").similarity.similar = vec![w.group("cheap").id.clone()], false),
        ("closed budget", |w| w.min_available.extend([("web", 1)]), false),
        ("bare pod", |w| w.run_on(app("bare", 100).with(|class| class.owner = None), &["dear-0"]), false),
        ("pinned pod", |w| w.run_on(app("pinned", 100).select(ZONE_LABEL, "dear"), &["dear-0"]), false),
    ];
    for (case, change, swaps) in cases {
        let mut world = world(1);
        change(&mut world);
        assert_eq!(world.look().replacements.len(), usize::from(swaps), "{case}");
    }
}

#[test]
fn a_group_that_is_similar_through_a_third_is_no_replacement() {
    for (middle_mebibytes, replacements) in [(9600, 0), (5000, 1)] {
        let mut world = world(1);
        world.add_group("middle", 0);
        for (name, mebibytes) in [("dear", 10_000), ("middle", middle_mebibytes), ("cheap", 9200)] {
            let template = testing::node("", 4000, mebibytes).template();
            world.group(name).description = Description { template, ..Description::default() }.into();
        }
        let mut resolved = NodeGroups::new(world.groups.values().cloned().collect());
        Templates::default().resolve(&mut resolved, &testing::cluster([], []), &world.config, world.now);
        for group in resolved.groups {
            world.group(&group.id.name).similarity = group.similarity;
        }
        assert_eq!(world.look().replacements.len(), replacements, "{middle_mebibytes}");
    }
}

#[test]
fn the_new_node_is_not_removed_while_the_old_one_waits() {
    let mut world = world(1);
    world.run(5);
    world.min_available.insert("web", 1);
    world.run(120);
    assert!(world.gone().is_empty());
    world.min_available.insert("web", 0);
    world.until(10, |world| world.gone() == ["dear-0"]);
}

#[test]
fn a_new_node_that_turns_out_dearer_is_given_back() {
    let mut world = world(1);
    world.policy("cheap").scale_up.max_node_provision_time = seconds(60);
    world.run(5);
    world.policy("cheap").hourly_price = Some(1.1);
    world.run(400);
    assert_eq!((world.group("cheap").target, world.evicted.len()), (0, 0));
    world.policy("cheap").hourly_price = Some(0.5);
    assert_eq!(world.reason("dear-0"), "ReplacementExpired");
}

#[test]
fn a_swap_ends_if_the_old_node_turns_out_to_be_reserved() {
    let mut world = world(1);
    world.run(5);
    world.group("dear").reserved_nodes.insert("dear-0".into());
    world.run(120);
    assert_eq!((world.group("cheap").target, world.evicted.len()), (0, 0));
}

#[test]
fn a_node_that_never_comes_is_given_up_on() {
    let mut world = world(1);
    world.boot = seconds(100_000);
    world.policy("cheap").scale_up.max_node_provision_time = seconds(60);
    world.run(5);
    assert!((350..360).contains(&world.until(400, |world| world.is_unmarked("dear-0"))));
    (world.group("cheap").target, world.group("cheap").upcoming) = (0, 0);
    world.run(60);
    assert_eq!((world.bought.len(), world.evicted.len()), (1, 0));
    world.now += seconds(3600);
    world.until(2, |world| world.bought.len() == 2);
}

#[test]
fn a_scale_up_and_a_replacement_share_the_maximum_and_the_limits() {
    type Change = fn(&mut World);
    let cases: [(&str, Change, usize); 3] = [
        ("cheap", |w| w.group("cheap").bounds.max = 1, 0),
        ("dear", |w| w.config.max_nodes = Some(2), 0),
        ("dear", |w| w.config.max_nodes = Some(3), 1),
    ];
    for (group, change, replacements) in cases {
        let mut world = world(1);
        change(&mut world);
        world.create(&app("new", 3000).select(ZONE_LABEL, group).build(), Placement::Unschedulable);
        assert_eq!(world.look().replacements.len(), replacements, "{group}");
    }
}

/// The old node's pod would fit on `spare-0`, so room alone would let its drain begin.
fn with_room_elsewhere(nodes: u32) -> World {
    let mut world = world(nodes);
    world.add_group("spare", 1);
    world.group("spare").bounds.min = 1;
    world
}

#[test]
fn an_old_node_that_recovers_is_not_taken_for_the_replacement() {
    let mut world = with_room_elsewhere(1);
    world.run(2);
    let node = Node { name: "back".into(), uid: "back".into(), ..world.node("spare-0").clone() };
    world.cluster.put_node(node);
    let member = Member { instance: "back".into(), node: Some("back".into()), ..world.member("spare-0").clone() };
    world.group("cheap").members.push(member);
    assert_eq!(world.reason("dear-0"), "AwaitingReplacement");
}

#[test]
fn a_group_whose_replacements_do_not_serve_is_tried_three_times_and_then_ever_more_seldom() {
    let mut world = with_room_elsewhere(6);
    world.boots_cordoned = true;
    world.policy("cheap").scale_up.max_node_provision_time = seconds(60);
    let bought = |world: &World| world.bought.iter().map(|increase| increase.to - increase.from).sum::<u32>();
    for (hours, expected) in [(0, 3), (1, 4), (1, 4), (1, 5)] {
        world.now += seconds(hours * 3600);
        world.until(5, |world| bought(world) == expected);
        for _ in 0..400 {
            world.now += seconds(1);
            world.tick();
        }
        assert_eq!(bought(&world), expected);
    }
}
