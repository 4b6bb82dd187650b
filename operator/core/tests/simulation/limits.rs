//! The cluster's limits hold while one group fails and another is asked in its place.

use nodetide_core::{actuator::calls::CloudCall, cloud::CloudErrorKind};

use crate::{
    cases::{with, world_of},
    cloud::{Boot, Group, Kind},
    world::{Faults, MINUTE, Millis, SECOND, World},
};

const LIMIT: u32 = 4;

/// More pods than the limit has room for. This group is their first choice, and `spare` their second.
fn limited(group: Group) -> World {
    let mut world = world_of(group, 0, LIMIT as usize + 1);
    world.settings.config.max_nodes = Some(LIMIT);
    world.settings.policies[0].priority = 1;
    world.add(Group::new("spare", Kind::Goal, 0), 0, 10);
    world
}

/// The same with a limit on cost, which leaves room for four nodes of this group or two of `spare`.
fn limited_by_cost(group: Group) -> World {
    let mut world = limited(group);
    (world.settings.config.max_nodes, world.settings.config.max_hourly_cost) = (None, Some(LIMIT.into()));
    (world.settings.policies[0].hourly_price, world.settings.policies[1].hourly_price) = (Some(1.0), Some(2.0));
    world
}

/// What the machines that the groups have or aim for use of the limit. Without a price, each counts as one.
fn used(world: &World) -> f64 {
    let groups = world.groups.iter().zip(&world.settings.policies);
    groups.map(|(group, policy)| f64::from(group.size.max(group.counted())) * policy.hourly_price.unwrap_or(1.0)).sum()
}

/// Runs, and demands that the groups never pass the limit.
#[track_caller]
fn run_within_limit(world: &mut World, time: Millis) {
    for _ in 0..time / SECOND {
        world.tick();
        let sizes = Vec::from_iter(world.groups.iter().map(|group| group.size.max(group.counted())));
        assert!(used(world) <= LIMIT.into(), "{sizes:?} at {} s", world.now / SECOND);
    }
}

fn is_lowering(call: &CloudCall) -> bool {
    matches!(call, CloudCall::Resize { clearance, .. } if clearance.size < LIMIT)
}

#[test]
fn the_fallback_follows_once_what_failed_is_out_of_the_way() {
    for (kind, capacity, boot, launches_late, within) in [
        (Kind::Goal, 0, Boot::Works, false, 10 * SECOND),
        (Kind::Goal, 1, Boot::Works, false, 10 * SECOND),
        (Kind::Goal, 1, Boot::Works, true, MINUTE),
        (Kind::Counted, 0, Boot::Works, false, 15 * SECOND),
        (Kind::Goal, 9, Boot::NeverJoins, false, 5 * MINUTE),
        (Kind::Counted, 9, Boot::NeverReady, false, 5 * MINUTE),
    ] {
        let group = Group::new("a", kind, 0);
        let mut world =
            limited(with(group, |it| (it.capacity, it.boot, it.launches_late) = (capacity, boot, launches_late)));
        world.start();
        run_within_limit(&mut world, within);
        let working = if boot.works() { world.groups[0].counted() } else { 0 };
        assert_eq!(working + world.groups[1].size, LIMIT, "{kind:?} {capacity} {boot:?} {launches_late}");
    }
}

#[test]
fn a_withdrawal_that_is_refused_or_late_frees_nothing_until_it_shows() {
    for is_late in [false, true] {
        let mut world = limited(with(Group::new("a", Kind::Goal, 0), |it| it.capacity = 0));
        world.held_back = is_late.then_some((is_lowering, 40 * SECOND));
        world.has_rival = true;
        world.start();
        run_within_limit(&mut world, 10 * SECOND);
        world.has_rival = false;
        world.faults.writes_fail = (!is_late).then_some(CloudErrorKind::Denied);
        run_within_limit(&mut world, 15 * SECOND);
        assert_eq!((world.groups[0].size, world.sizes_written("spare")), (LIMIT, vec![]));
        world.faults = Faults::default();
        run_within_limit(&mut world, MINUTE);
        assert_eq!(world.groups[1].size, LIMIT);
    }
}

#[test]
fn machines_that_boot_in_a_group_whose_policy_turns_invalid_still_count() {
    for (kind, restarts) in [(Kind::Goal, false), (Kind::Goal, true), (Kind::Counted, true)] {
        let mut world = limited(with(Group::new("a", kind, 0), |it| it.boot_time = 2 * MINUTE));
        world.start();
        run_within_limit(&mut world, 20 * SECOND);
        assert_eq!(world.groups[0].size, LIMIT);
        world.settings.policies[0].invalid = Some("a bad pattern".to_owned());
        if restarts {
            world.start()
        } else {
            world.reconfigure()
        }
        run_within_limit(&mut world, 6 * MINUTE);
    }
}

#[test]
fn machines_of_a_group_that_is_not_read_after_a_restart_count_for_as_long_as_a_boot_may_take() {
    for limits_cpu in [false, true] {
        let mut world = limited(Group::new("a", Kind::Counted, 1));
        if limits_cpu {
            let cpu = world.groups[0].node("any").build().capacity.get("cpu");
            world.settings.config.max_nodes = None;
            world.settings.config.max_resources = [("cpu".into(), cpu * i64::from(LIMIT))].into();
        }
        world.groups[0].boot = Boot::NeverJoins;
        world.start();
        run_within_limit(&mut world, 20 * SECOND);
        assert_eq!(world.groups[0].size, LIMIT);
        world.faults.unreadable_group = Some("a");
        world.start();
        run_within_limit(&mut world, 3 * MINUTE + 50 * SECOND);
        world.run_until(MINUTE, |world| world.groups[1].size == LIMIT - 1);
    }
}

#[test]
fn machines_that_boot_in_a_group_whose_policy_turns_invalid_keep_their_price() {
    let mut world = limited_by_cost(with(Group::new("a", Kind::Goal, 0), |it| it.boot_time = 3 * MINUTE));
    world.start();
    run_within_limit(&mut world, 20 * SECOND);
    assert_eq!(world.groups[0].size, LIMIT);
    world.settings.policies[0].invalid = Some("a bad pattern".to_owned());
    world.reconfigure();
    run_within_limit(&mut world, 2 * MINUTE);
}

/// Runs a world through stock-outs that come and go, restarts and lost replies, and then lets it settle.
fn after_stock_outs(seed: u64, limited: fn(Group) -> World) -> World {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut world = limited(Group::new("a", if rng.bool() { Kind::Goal } else { Kind::Counted }, 0));
    (world.groups[0].capacity, world.groups[0].supports_launch) = (0, world.groups[0].kind == Kind::Goal && rng.bool());
    world.start();
    for _ in 0..20 {
        match rng.u8(..6) {
            0 => world.start(),
            1 => world.faults.lost_replies = rng.f64() / 2.0,
            2 => world.faults.deletions_fail ^= true,
            3 => world.faults.slow ^= true,
            _ => world.groups[rng.usize(..2)].capacity = rng.usize(..3),
        }
        run_within_limit(&mut world, rng.i64(1..20) * SECOND);
    }
    (world.faults, world.groups[1].capacity) = (Faults::default(), usize::MAX);
    run_within_limit(&mut world, 15 * MINUTE);
    world
}

#[test]
fn stock_outs_that_come_and_go_beside_restarts_and_lost_replies_never_pass_the_limit() {
    for seed in 0..40 {
        assert_eq!(after_stock_outs(seed, limited).kube.pending(), 1, "seed {seed}");
    }
}

#[test]
fn stock_outs_never_pass_a_cost_limit_when_the_fallback_is_dearer() {
    for seed in 0..40 {
        let used = used(&after_stock_outs(seed, limited_by_cost));
        assert!(used + 2.0 > LIMIT.into(), "seed {seed} leaves room for a spare node at {used}");
    }
}
