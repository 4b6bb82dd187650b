//! When the room of expendable pods counts for the pods of a node that is to go.

use nodetide_core::testing::ClassBuilder;

use crate::world::{World, app, seconds};

fn filler(name: &str, millicores: i64) -> ClassBuilder {
    app(name, millicores).with(|pod| pod.priority = -100)
}

#[test]
fn it_counts_only_if_the_scheduler_can_choose_no_victim_that_must_stay() {
    type Change = fn(&mut World);
    let cases: [(&str, Change, bool); 6] = [
        ("nothing else", |_| {}, true),
        ("a pod of lower priority", |w| w.run_on(app("db", 10).with(|pod| pod.priority = -1), &["a-1"]), false),
        (
            "a protected filler",
            |w| w.run_on(filler("x", 10).with(|pod| pod.eviction.do_not_disrupt = Some(seconds(600))), &["a-1"]),
            false,
        ),
        (
            "a slow filler",
            |w| w.run_on(filler("x", 10).with(|pod| pod.eviction.grace_period = seconds(600)), &["a-1"]),
            false,
        ),
        (
            "a filler with a budget",
            |w| {
                w.run_on(filler("x", 10), &["a-1"]);
                w.min_available.insert("x", 0);
            },
            false,
        ),
        (
            "a filler that is stuck",
            |w| {
                w.run_on(filler("x", 10), &["a-1"]);
                let deadline = w.now - seconds(120);
                w.edit_pods("x", |pod| pod.deleting = Some(deadline));
            },
            false,
        ),
    ];
    for (case, change, counts) in cases {
        let mut world = World::new();
        world.add_group("a", 2);
        world.run_on(app("web", 1000), &["a-0"]);
        world.run_on(app("busy", 2500), &["a-1"]);
        world.run_on(filler("filler", 1400), &["a-1"]);
        change(&mut world);
        world.run(2);
        assert_eq!(world.reason("a-0"), if counts { "NotUnneededLongEnough" } else { "NoPlaceToMovePods" }, "{case}");
    }
}
