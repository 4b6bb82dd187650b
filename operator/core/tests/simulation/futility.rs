//! Makes a world from a seed in which nodes keep failing their purpose, and bounds how many are bought.

use nodetide_core::{SignedDuration, settings::Headroom, testing};

use crate::{
    checker::Tally,
    cloud::{Group, Kind, LONGEST_LAG},
    kube::App,
    quirks::{QUIRKS, Quirk},
    world::{MINUTE, Millis, SECOND, World},
};

const TROUBLED: Millis = 25 * MINUTE;
const FIRST_BACKOFF: i64 = 5;
const LONGEST_BACKOFF: i64 = 10;
/// The most trials that fit into the troubled time: after 5, 15 and 25 minutes.
const TRIALS: usize = 3;
/// The app that has a sound group to itself.
const SOUND_APP: usize = 0;
const MAX_SIZE: u32 = 60;

pub fn run(seed: u64) -> Tally {
    let mut world = populate(seed);
    world.checker.trace(world.now, format_args!("* {:?}", world.kube.apps));
    for (group, policy) in world.groups.iter().zip(&world.settings.policies) {
        let settings = (policy.priority, policy.min_size, policy.headroom.len());
        world
            .checker
            .trace(world.now, format_args!("* {} {:?} {:?} {settings:?}", group.name, group.kind, group.quirk));
    }
    let (crashes, allowed) = (world.rng.u8(..3) == 0, allowed(&world));
    world.run(3 * SECOND);
    world.start();
    while world.now < TROUBLED {
        let pause = world.rng.i64(20..120) * SECOND;
        world.run(pause.min(TROUBLED + SECOND - world.now));
        if crashes && world.rng.u8(..4) == 0 {
            world.checker.count("crashes");
            world.start();
        }
        let troubled = world.groups.iter().filter(|group| group.name != "sound");
        world.checker.purchases_are_bounded(troubled, allowed, world.now);
    }
    sound_demand_is_not_slowed(&mut world);
    another_group_was_tried(&mut world);
    buying_resumes(&mut world);
    world.checker.tally
}

/// Each demand may have its nodes for three tries, once more before the last try is judged, and once more when a trial
/// works. The trials come on top.
fn allowed(world: &World) -> usize {
    let pods: usize = world.kube.apps.iter().skip(SOUND_APP + 1).map(|app| app.replicas).sum();
    let mut demands = vec![pods];
    for policy in &world.settings.policies {
        demands.extend(policy.min_size.filter(|min| *min > 0).map(|min| min as usize));
        // Each pod can take the headroom, which is then wanted again.
        demands.extend(policy.headroom.iter().map(|entry| entry.replicas as usize + pods));
    }
    demands.into_iter().map(|wanted| 5 * wanted + TRIALS).sum()
}

fn sound_demand_is_not_slowed(world: &mut World) {
    world.kube.apps[SOUND_APP].replicas += 2;
    let boot = world.groups[0].boot_time;
    world.run(boot + 20 * SECOND + world.faults.read_lag.1);
    let runs = waiting(world, SOUND_APP) == 0;
    world.checker.require(runs, world.now, format_args!("a sound app waits beside the futile ones"));
}

fn another_group_was_tried(world: &mut World) {
    let mut shared = world.groups.iter().filter(|group| group.pool == "shared");
    let has_sound_group = shared.any(|group| group.quirk.is_none_or(Quirk::is_harmless));
    if !has_sound_group || world.kube.apps.iter().any(|app| app.kills_node) {
        return;
    }
    world.checker.count("fallbacks");
    // A trial in a bad group may have the pod just now.
    let end = world.now + LONGEST_BACKOFF * MINUTE;
    while world.kube.pending() > 0 {
        world.checker.require(
            world.now < end,
            world.now,
            format_args!("pods wait although a sound group would take them"),
        );
        world.run(5 * SECOND);
    }
}

fn buying_resumes(world: &mut World) {
    world.checker.trace(world.now, format_args!("* mended"));
    world.mend_all_quirks();
    // A template that was corrected from bad nodes may have to be tested again first.
    let end = world.now + 90 * MINUTE;
    while world.kube.pending() > 0 {
        world.checker.require(world.now < end, world.now, format_args!("pods stay pending after the cause has gone"));
        world.run(5 * SECOND);
    }
}

fn waiting(world: &World, app: usize) -> usize {
    world.kube.pods.values().filter(|pod| pod.app == app && pod.node.is_none()).count()
}

fn populate(seed: u64) -> World {
    let mut world = World::new(seed);
    let mut rng = world.rng.fork();
    let config = &mut world.settings.config;
    config.scale_up.backoff_initial = SignedDuration::from_mins(FIRST_BACKOFF);
    config.scale_up.backoff_max = SignedDuration::from_mins(LONGEST_BACKOFF);
    config.scale_down.enabled = rng.bool();
    world.faults.read_lag = (0, if rng.u8(..4) == 0 { rng.i64(0..=LONGEST_LAG / 4) } else { 0 });
    world.add(Group::new("sound", Kind::Goal, 0), 0, MAX_SIZE);
    world.kube.add_app(App { replicas: rng.usize(..2), cpu: 3000, pool: Some("sound".to_owned()), ..App::default() });

    let kills_node = rng.u8(..4) == 0;
    for name in ["a", "b", "c", "d"].into_iter().take(rng.usize(1..=4)) {
        let mut group = Group::new(name, if rng.bool() { Kind::Goal } else { Kind::Counted }, 0);
        (group.pool, group.boot_time) = ("shared".to_owned(), rng.i64(25..60) * SECOND);
        group.supports_launch = group.kind == Kind::Goal && rng.bool();
        group.quirk = rng.choice(QUIRKS).filter(|_| if kills_node { rng.u8(..4) == 0 } else { rng.u8(..5) > 0 });
        // Where the size is a goal, the cloud itself replaces what it takes, and nothing is bought.
        group.quirk.take_if(|it| group.kind == Kind::Goal && matches!(it, Quirk::Reclaimed | Quirk::ReclaimedInBoot));
        let policy = world.add(group, u32::from(rng.u8(..8) == 0), MAX_SIZE);
        (policy.priority, policy.hourly_price) = (rng.i32(0..2), Some(rng.u8(1..4).into()));
        let headroom = Headroom::new(1, testing::resources(3000, 64, 1));
        policy.headroom.extend((rng.u8(..8) == 0).then_some(headroom));
    }
    let (replicas, renamed) = ([1, 1, 1, 2, 5][rng.usize(..5)], rng.u8(..3) == 0);
    world.kube.add_app(App {
        replicas,
        cpu: 3000,
        pool: Some("shared".to_owned()),
        kills_node,
        renamed,
        ..App::default()
    });
    world
}
