//! Our own drains and replacements, and other people's rollouts, buy no node that is not needed.

use nodetide_core::{plan::notice::Notice, settings::Consolidation};

use crate::{
    cases::world_of,
    cloud::{Group, Kind},
    kube::App,
    world::{MINUTE, SECOND, World},
};

fn scaled_up(world: &World) -> bool {
    world.notices.iter().any(|notice| matches!(notice, Notice::ScaledUp { .. }))
}

#[test]
fn a_rollout_with_no_surge_buys_nothing() {
    let mut world = world_of(Group::new("a", Kind::Goal, 2), 0, 2);
    world.kube.add_app(App { cpu: 3000, ..App::default() });
    world.start();
    world.run(10 * SECOND);
    (world.kube.apps[0].replicas, world.kube.apps[1].replicas) = (0, 2);
    world.run(MINUTE);
    assert_eq!((world.kube.pending(), scaled_up(&world)), (0, false));
}

#[test]
fn a_pod_that_comes_in_the_middle_of_a_drain_gets_that_node_even_across_a_restart() {
    for restart in [false, true] {
        let mut world = world_of(Group::new("a", Kind::Goal, 2), 0, 1);
        world.kube.add_app(App { replicas: 1, cpu: 500, ..App::default() });
        world.start();
        world.run_until(2 * MINUTE, |world| world.notices.iter().any(|it| matches!(it, Notice::Evicted { .. })));
        world.kube.apps[0].replicas = 2;
        if restart {
            world.start();
        }
        world.run(MINUTE);
        assert_eq!((world.kube.pending(), world.removals().len(), scaled_up(&world)), (0, 0, false));
    }
}

#[test]
fn a_replacement_that_is_planned_in_a_slice_leaves_scale_up_its_share_of_the_limit() {
    let mut world = World::new(1);
    (world.settings.config.scale_down.consolidation, world.settings.config.max_nodes) =
        (Consolidation::Replace, Some(2));
    for (name, size, price) in [("cheap", 0, 1.0), ("dear", 1, 2.0), ("other", 0, 3.0)] {
        let mut group = Group::new(name, Kind::Counted, size);
        group.pool = name.to_owned();
        world.add(group, 0, 10).hourly_price = Some(price);
    }
    world.kube.add_app(App { replicas: 1, cpu: 3000, ..App::default() });
    world.kube.add_app(App { replicas: 1, cpu: 3000, pool: Some("other".to_owned()), ..App::default() });
    world.run(3 * SECOND);
    world.interrupts = true;
    // The maximums are raised only once scale-down is overdue, so that both are planned in one step.
    world.settings.policies.iter_mut().for_each(|policy| policy.max_size = Some(u32::from(policy.name == "dear")));
    world.start();
    world.run(MINUTE);
    world.settings.policies.iter_mut().for_each(|policy| policy.max_size = Some(10));
    world.reconfigure();
    world.run(2 * MINUTE);
    assert_eq!(world.groups.iter().map(|group| group.size).collect::<Vec<_>>(), [0, 1, 1]);
}
