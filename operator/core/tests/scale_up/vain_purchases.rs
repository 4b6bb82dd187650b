//! How a bought node is judged, and whom its failure holds up.

use nodetide_core::{
    SignedDuration, Timestamp,
    autoscaler::{Autoscaler, Report},
    cloud::{Description, GroupReading, Instance},
    model::{Node, Pod},
    node_group::{
        memory::GroupMemory,
        purchases::{DemandKey, Fault, LaunchReason, Purchase, VainCause, VainPurchase},
    },
    settings::{Config, Settings},
    testing::{ClassBuilder, class, cluster, group_id, node, policy_for},
};

/// So many seconds after the purchase.
fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000).unwrap() + SignedDuration::from_secs(seconds)
}

fn web() -> ClassBuilder {
    class("web", 3000, 128)
}

fn pending(class: ClassBuilder) -> Pod {
    Pod { created: at(-1), ..class.build().pending("pending") }
}

/// A pod on the new node, which joined after a minute.
fn resident(class: ClassBuilder, created: i64) -> Pod {
    Pod { created: at(created), ..class.build().on("resident", "new") }
}

fn preview(memory: GroupMemory, pods: Vec<Pod>) -> Report {
    let new = Node { provider_id: "cloud:///i-1".into(), created: at(60), ..node("new", 4000, 16384).build() };
    let description =
        Description { template: node("", 4000, 16384).template(), default_max: Some(10), ..Description::default() };
    let reading = GroupReading {
        id: group_id("general"),
        size: 1,
        version: None,
        instances: vec![Instance {
            id: "i-1".into(),
            uid: "i-1".into(),
            node_key: "i-1".into(),
            ..Instance::default()
        }],
        launch_failures: Vec::new(),
        description: description.into(),
    };
    let config = Config::default();
    let policies = vec![policy_for(&reading.id, &config)];
    Autoscaler::preview(Settings { config, policies }, vec![(reading, memory)], &cluster([new], pods), at(200))
}

/// What is found wrong with a node that was bought for a pod of `web`, which is still pending beside these pods.
fn fault(others: Vec<Pod>) -> Option<VainCause> {
    let wanting = pending(web());
    let purchase = Purchase { since: at(0), reason: LaunchReason::pod(&wanting), unfilled: 1, instances: Vec::new() };
    let report =
        preview(GroupMemory { purchases: vec![purchase], ..GroupMemory::default() }, [others, vec![wanting]].concat());
    report.policies[&"general".into()].memory[&group_id("general")]
        .vain_purchases
        .first()
        .map(|record| record.fault.cause)
}

#[test]
fn a_node_that_other_pods_have_taken_has_served_unless_they_came_with_it() {
    let stopping = Pod { deleting: Some(at(210)), ..resident(class("old", 3000, 128).daemon(), 70) };
    for (case, pod, expected) in [
        ("a sibling", resident(web(), -1), None),
        ("a small pod that was waiting too", resident(class("other", 1200, 128), 30), None),
        ("a pod that is about to go", stopping, None),
        ("a pod that came with the node", resident(class("agent", 3500, 128), 61), Some(VainCause::DoesNotFit)),
        ("a DaemonSet's pod", resident(class("agent", 2000, 128).daemon(), 61), Some(VainCause::DoesNotFit)),
    ] {
        assert_eq!(fault(vec![pod]), expected, "{case}");
    }
    let newcomer = |name: &str| Pod { created: at(70), ..class(name, 500, 128).build().on(name, "new") };
    assert_eq!(fault(["a", "b", "c"].map(newcomer).to_vec()), None, "a stream of new pods");
}

/// Whether a pod gets a node after one was bought in vain for each of these in turn, and `served` was served since.
fn gets_a_node(failed: Vec<ClassBuilder>, served: Option<ClassBuilder>, wanting: ClassBuilder) -> bool {
    let cleared = served.map_or_else(DemandKey::default, |class| LaunchReason::pod(&pending(class)).demand);
    let mut memory = GroupMemory::default();
    for (number, class) in (0..).zip(failed) {
        let reason = LaunchReason::pod(&pending(class));
        memory.vain_purchases.push(VainPurchase {
            since: at(10 * number),
            judged: at(10 * number + 6),
            nodes: 1,
            instances: Vec::new(),
            fault: Fault { cause: VainCause::Failed, message: String::new() },
            was_used: true,
            suspect: reason.demand.without(&cleared),
            served_elsewhere: false,
            reason,
        });
    }
    let full = resident(class("full", 4000, 128), 70);
    !preview(memory, vec![full, pending(wanting)]).plan.up.increases.is_empty()
}

#[test]
fn a_backoff_holds_for_what_the_failed_pods_have_in_common() {
    let run = |name: &str| web().label("job-name", name);
    let app = |name: &str| class(name, 3000, 128);
    let unrelated = || vec![app("a"), class("b", 2000, 128), class("c", 1000, 128)];
    for (case, failed, served, wanting, expected) in [
        ("two are not enough", vec![web(), web()], None, web(), true),
        ("three are", vec![web(), web(), web()], None, web(), false),
        ("another app of that size", vec![web(), web(), web()], None, app("db"), true),
        ("the same app with other requests", vec![web(), web(), web()], None, class("web", 2000, 128), true),
        ("the next release", vec![run("1"), run("1"), run("1")], None, run("2"), true),
        ("the next of a series", vec![run("1"), run("2"), run("3")], None, run("4"), false),
        ("a series with retries", vec![run("1"), run("1"), run("2")], None, run("3"), false),
        ("a series beside sound pods", vec![run("1"), run("2"), run("3")], Some(app("db")), run("4"), false),
        ("an unlucky app beside a bad one", vec![app("db"), web(), web()], None, app("db"), true),
        ("a series with no label in common", vec![app("a"), app("b"), app("c")], None, app("d"), false),
        ("a group that fails everyone", unrelated(), None, class("d", 500, 128), false),
        ("a group that has served since", unrelated(), Some(app("db")), class("d", 500, 128), true),
    ] {
        assert_eq!(gets_a_node(failed, served, wanting), expected, "{case}");
    }
}
