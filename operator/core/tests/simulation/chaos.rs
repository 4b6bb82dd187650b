//! Makes a world from a seed, torments it, and then demands that it settles.

use nodetide_core::{
    SignedDuration,
    calls::CloudCall,
    cloud::CloudErrorKind,
    model::{Effect, Name, Taint},
    schedule::Window,
    settings::{Consolidation, DrainBudget, Headroom, NodeCount, ScheduledMinimum},
    testing,
};

use crate::{
    checker::{Tally, WINDOW_CRON, WINDOW_MINUTES, unsettled},
    cloud::{Boot, Group, Kind, LONGEST_LAG, Life},
    kube::App,
    world::{Faults, MINUTE, Millis, SECOND, World},
};

const TORMENT: Millis = 10 * MINUTE;
const TIME_TO_SETTLE: Millis = 35 * MINUTE;
/// Longer than any timer that could lead to another write.
const STILL: Millis = 5 * MINUTE;
/// Room for every pod that the apps can ask for, in any one group.
const MAX_SIZE: u32 = 24;

pub fn run(seed: u64) -> Tally {
    torment(populate(seed))
}

pub fn run_interrupted(seed: u64) -> Tally {
    let mut world = populate(seed);
    world.interrupts = true;
    torment(world)
}

fn torment(mut world: World) -> Tally {
    world.run(3 * SECOND);
    world.start();
    // Each world leaves out some sorts of trouble, so that the others get to play out.
    let troubles: Vec<_> = TROUBLES.iter().filter(|_| world.rng.u8(..3) > 0).chain([&TROUBLES[0]; 3]).collect();
    while world.now < TORMENT {
        let (name, trouble) = troubles[world.rng.usize(..troubles.len())];
        let group = world.rng.usize(..world.groups.len());
        trouble(&mut world, group);
        let state = |group: &Group| (group.name.clone(), group.size, group.counted(), group.capacity, group.boot);
        let (state, faults, pending) = (state(&world.groups[group]), &world.faults, world.kube.pending());
        world.checker.trace(world.now, format_args!("* {name}: {state:?}, {pending} pending, {faults:?}"));
        let pause = world.rng.i64(1..20) * SECOND;
        world.run(pause);
    }
    heal(&mut world);
    let mut amiss_at = world.now;
    while world.now < amiss_at.max(world.checker.written_at) + STILL {
        world.run(5 * SECOND);
        let amiss = unsettled(&world);
        amiss_at = if amiss.is_some() { world.now } else { amiss_at };
        let in_time = amiss_at.max(world.checker.written_at) < TORMENT + TIME_TO_SETTLE;
        world.checker.require(in_time, world.now, format_args!("{}", amiss.as_deref().unwrap_or("the writes go on")));
    }
    world.checker.tally
}

fn populate(seed: u64) -> World {
    let mut world = World::new(seed);
    let mut rng = world.rng.fork();
    let length = SignedDuration::from_mins(WINDOW_MINUTES.end - WINDOW_MINUTES.start);
    let window = || Window::new(WINDOW_CRON, length, None).unwrap();
    let config = &mut world.settings.config;
    config.budgets = vec![DrainBudget { nodes: NodeCount::Exactly(rng.u32(1..4)), window: None }];
    config
        .budgets
        .extend((rng.u8(..4) == 0).then(|| DrainBudget { nodes: NodeCount::Exactly(0), window: Some(window()) }));
    config.scale_down.consolidation =
        if rng.u8(..3) == 0 { Consolidation::Replace } else { Consolidation::Underutilized };
    for name in ["a", "b", "c"].into_iter().take(rng.usize(1..=3)) {
        let (kind, min) = (if rng.u8(..5) < 3 { Kind::Goal } else { Kind::Counted }, rng.u32(..3));
        let mut group = Group::new(name, kind, min + rng.u32(..3));
        group.hard_min = if kind == Kind::Goal && rng.bool() { min } else { 0 };
        group.launches_late = rng.u8(..3) == 0;
        group.pool = if rng.bool() { "shared" } else { name }.to_owned();
        (group.boot_time, group.listed_for) = (rng.i64(25..60) * SECOND, rng.i64(2..90) * SECOND);
        let policy = world.add(group, min, MAX_SIZE);
        (policy.priority, policy.hourly_price) = (rng.i32(0..2), Some(rng.u8(1..4).into()));
        policy.schedules.extend((rng.u8(..4) == 0).then(|| ScheduledMinimum { window: window(), min_size: 4 }));
        policy
            .headroom
            .extend((rng.u8(..4) == 0).then(|| Headroom { replicas: 2, requests: testing::resources(1500, 64, 1) }));
    }
    for _ in 0..rng.usize(1..=3) {
        let pool = (rng.u8(..3) == 0).then(|| world.groups[rng.usize(..world.groups.len())].pool.clone());
        let (replicas, cpu) = (rng.usize(..4), [500, 900, 1500, 3000][rng.usize(..4)]);
        world.kube.add_app(App { replicas, cpu, pool, budgeted: rng.bool(), pinned: rng.u8(..6) == 0 });
    }
    world
}

fn heal(world: &mut World) {
    world.checker.trace(world.now, format_args!("* healed"));
    world.faults = Faults::default();
    for group in &mut world.groups {
        (group.capacity, group.boot) = (usize::MAX, Boot::Works);
    }
    let working = world.groups.iter().flat_map(|group| &group.machines);
    for machine in working.filter(|machine| machine.life == Life::Running && machine.boot == Boot::Works) {
        let name = machine.uid.as_str().into();
        if world.kube.nodes.get(&name).is_some_and(|node| !node.ready) {
            world.kube.set_ready(&name, true, world.now);
        }
    }
    if world.process.is_none() {
        world.start();
    }
}

type Trouble = fn(&mut World, usize);

const TROUBLES: [(&str, Trouble); 18] = [
    ("scale an app", |world, _| {
        let app = world.rng.usize(..world.kube.apps.len());
        world.kube.apps[app].replicas = world.rng.usize(..=6);
    }),
    ("stock-out", |world, at| {
        let group = &mut world.groups[at];
        (group.capacity, group.silent) = (group.counted() as usize + world.rng.usize(..2), world.rng.u8(..4) == 0);
    }),
    ("capacity returns", |world, at| world.groups[at].capacity = usize::MAX),
    ("new image", |world, at| {
        world.groups[at].boot = [Boot::NeverJoins, Boot::NeverReady, Boot::Works, Boot::Works][world.rng.usize(..4)];
    }),
    ("stale reads", |world, _| {
        let longest = world.rng.i64(0..=LONGEST_LAG);
        world.faults.torn_reads = world.rng.u8(..3) == 0;
        world.faults.read_lag = (if world.rng.bool() { longest } else { 0 }, longest);
    }),
    ("reads fail", |world, _| world.faults.reads_fail = refusal(world)),
    ("writes fail", |world, _| world.faults.writes_fail = refusal(world)),
    ("replies get lost", |world, _| world.faults.lost_replies = world.rng.f64()),
    ("deletions fail", |world, _| world.faults.deletions_fail ^= true),
    ("slow network", |world, _| world.faults.slow ^= true),
    ("API server outage", |world, _| world.faults.api_down = world.rng.u8(..3) == 0),
    ("calm", |world, _| world.faults = Faults::default()),
    ("crash", crash),
    ("resize by hand", resize_by_hand),
    ("spot reclaim", reclaim),
    ("readiness flips", |world, at| {
        let Some(name) = some_node(world, at) else { return };
        world.checker.losses.push((world.groups[at].name.clone(), world.now));
        world.kube.set_ready(&name, !world.kube.nodes[&name].ready, world.now);
    }),
    ("a person cordons or taints", |world, at| {
        let (Some(name), cordon) = (some_node(world, at), world.rng.bool()) else { return };
        let marked = world.kube.nodes.values().filter(|node| node.unschedulable || node.taint(BY_HAND).is_some());
        if marked.count() < 2 {
            let taint = Taint::new(BY_HAND, "", Effect::NoSchedule);
            world
                .kube
                .edit_node(&name, |node| if cordon { node.unschedulable = true } else { node.taints.push(taint) });
        }
    }),
    ("a person protects", |world, at| {
        let (name, now) = (some_node(world, at), world.now);
        let group = &mut world.groups[at];
        // During a withdrawal we may be protecting the same instance, and a cloud cannot tell whose that is.
        let withdrawing = world.statuses.values().flatten().any(|(_, memory)| !memory.protected.is_empty());
        let quiet = group.kind == Kind::Goal && group.size == group.counted() && !withdrawing;
        let mut lately = world.calls.iter().rev().take_while(|(at, _)| now < at + 3 * MINUTE);
        let quiet = quiet
            && now > world.checker.written_at + MINUTE
            && !lately.any(|(_, call)| matches!(call, CloudCall::Protect { .. }));
        if let Some(machine) = name.and_then(|name| group.machine(&name)).filter(|it| quiet && !it.protected) {
            (machine.protected, machine.protected_by_hand) = (true, true);
            group.meddle(now);
        }
    }),
];

/// Nodes that a person taints when they are new look to a planner like what the group makes, unless it is told.
const BY_HAND: &str = "status-taint.cluster-autoscaler.kubernetes.io/by-hand";

fn refusal(world: &mut World) -> Option<CloudErrorKind> {
    use CloudErrorKind::{Denied, Throttled, Unavailable};
    let wait = SignedDuration::from_secs(world.rng.i64(1..120));
    [Throttled(None), Throttled(Some(wait)), Denied, Unavailable].get(world.rng.usize(..8)).copied()
}

/// A node of a working machine.
fn some_node(world: &mut World, at: usize) -> Option<Name> {
    let machines = world.groups[at].machines.iter().filter(|it| it.life == Life::Running && it.boot == Boot::Works);
    let names: Vec<Name> =
        machines.map(|it| it.uid.as_str().into()).filter(|it| world.kube.nodes.contains_key(it)).collect();
    world.rng.choice(names)
}

/// Kills the operator, by preference right after one of its writes.
fn crash(world: &mut World, _: usize) {
    let (before, deadline) = (world.checker.written_at, world.now + 20 * SECOND);
    while world.checker.written_at == before && world.now < deadline {
        world.tick();
    }
    world.process = None;
    world.checker.count("crashes");
    let down_for = world.rng.i64(3..30) * SECOND;
    world.run(down_for);
    world.faults.api_down = false;
    world.start();
}

fn resize_by_hand(world: &mut World, at: usize) {
    let group = &mut world.groups[at];
    let by_hand = group.machines.iter().filter(|machine| machine.protected_by_hand).count() as u32;
    let size = group.size.saturating_add_signed(world.rng.i32(-2..=4)).clamp(group.hard_min.max(by_hand), MAX_SIZE);
    if size < group.size {
        group.lowered_by_hand_at = Some(world.now);
    }
    group.set_size(size);
    group.meddle(world.now);
}

fn reclaim(world: &mut World, at: usize) {
    let Some(name) = some_node(world, at) else { return };
    let group = &mut world.groups[at];
    world.checker.losses.push((group.name.clone(), world.now));
    if group.kind == Kind::Counted && world.rng.bool() {
        group.machine(&name).unwrap().life = Life::Deallocated;
    } else {
        group.terminate(&name, world.now);
        group.set_size(group.size - u32::from(group.kind == Kind::Counted));
    }
    group.meddle(world.now);
}
