use nodetide_core::{
    autoscaler::{Problem, ProblemKind},
    plan::UnremovableReason,
};

use super::*;
use crate::report::status::{readings, stored::memory};

#[test]
fn a_group_and_the_totals_say_what_there_is() {
    let status = Scene::new().write();
    let totals = json!({"groups": 1, "minSize": 1, "maxSize": 10, "target": 2, "ready": 2, "starting": 0, "hourlyCost": "0.384"});
    assert_eq!(json!(status.totals), totals);
    let template = json!({
        "source": "Declared", "allocatable": "cpu=3920m,memory=16Gi,pods=110", "labels": "topology.kubernetes.io/zone=us-east-1a",
    });
    let group = json!({
        "id": "aws/us-east-1/general", "minSize": 1, "maxSize": 10, "target": 2, "ready": 2, "starting": 0,
        "zone": "us-east-1a", "machineType": "m5.xlarge", "hourlyPrice": "0.192", "template": template,
    });
    assert_eq!(json!(status.groups), json!([group]));
}

#[test]
fn kept_nodes_are_summed_up_and_do_not_follow_every_pod() {
    let mut scene = Scene::new();
    scene.report.node_groups = NodeGroups::new(vec![scene.group("general", 3)]);
    let kept = |share| {
        let used = UnremovableReason::Utilized { resource: "cpu".into(), share, threshold: 0.5 };
        vec![
            ("general-0".into(), UnremovableReason::AtMinimum(1)),
            ("general-1".into(), used.clone()),
            ("general-2".into(), used),
        ]
    };
    scene.report.plan.down.kept = kept(0.8);
    let status = scene.write();
    let sums: Vec<_> = status.groups[0].kept.iter().map(|sum| (&*sum.reason, sum.nodes, &sum.example[..9])).collect();
    assert_eq!(sums, [("NotUnderutilized", 2, "general-1"), ("NodeGroupMinSizeReached", 1, "general-0")]);

    scene.report.plan.down.kept = kept(0.9);
    scene.change_group(|group| group.members.reverse());
    assert_eq!(scene.write(), status);
}

#[test]
fn a_restart_changes_nothing_before_the_cloud_answers() {
    let mut scene = Scene::new();
    scene.report.plan.down.kept = vec![("general-0".into(), UnremovableReason::AtMinimum(1))];
    let before = scene.write();
    scene.report = Report::default();
    assert_eq!(scene.write(), before);
}

#[test]
fn a_group_that_cannot_be_listed_keeps_its_entry_until_it_is_no_longer_selected() {
    let mut scene = Scene::new();
    scene.write();
    scene.report.node_groups = NodeGroups::default();
    scene.standing().problems = vec![Problem { kind: ProblemKind::CloudUnavailable, message: "timed out".into() }];
    let status = scene.write();
    assert_eq!((status.totals.target, status.groups[0].unreadable.is_some()), (2, true));
    let (reading, _) = readings(std::slice::from_ref(&scene.policy), &scene.cluster).remove(0);
    assert!(reading.description.cannot_launch.is_some());

    scene.standing().problems.clear();
    assert_eq!(scene.write().groups, []);
    assert_eq!(memory(&scene.policy).len(), 1);
    scene.standing().memory.clear();
    scene.write();
    assert_eq!(memory(&scene.policy), []);
}

#[test]
fn memory_is_not_dropped_while_the_policy_is_not_in_force() {
    let troubles: [fn(&mut Scene); 3] = [
        |scene| scene.standing().resolved = false,
        |scene| scene.edit_policy(json!({"minSize": 2, "maxSize": 1})),
        |scene| scene.set_config(None),
    ];
    for trouble in troubles {
        let mut scene = Scene::new();
        scene.write();
        let before = memory(&scene.policy);
        scene.report.node_groups = NodeGroups::default();
        scene.standing().memory.clear();
        trouble(&mut scene);
        scene.write();
        assert_eq!((memory(&scene.policy), before.len()), (before, 1));
    }
}
