//! Resizes in place, and the declared features. The newest scheduler that the differential test runs has neither
//! pod-level resizes nor those features.

use nodetide_core::{
    model,
    scheduler::{NodeIx, Simulation},
};
use serde_json::{Value, json};

use super::read;
use crate::translate::*;

fn cpu(amount: &str) -> Value {
    json!({"requests": {"cpu": amount}})
}

fn container(name: &str, amount: &str) -> Value {
    json!({"name": name, "resources": cpu(amount)})
}

#[test]
fn a_pod_that_is_resized_as_a_whole_holds_the_most_of_its_amounts() {
    let infeasible = json!([{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]);
    for (asked, status, millicores) in [
        ("1", json!({"resources": cpu("3"), "allocatedResources": {"cpu": "1"}}), 3000),
        ("1", json!({"resources": cpu("1"), "allocatedResources": {"cpu": "2"}}), 2000),
        ("4", json!({"resources": cpu("1"), "allocatedResources": {"cpu": "1"}}), 4000),
        ("64", json!({"resources": cpu("1"), "allocatedResources": {"cpu": "1"}, "conditions": infeasible}), 1000),
    ] {
        let spec = json!({"nodeName": "a", "containers": [container("app", "100m")], "resources": cpu(asked)});
        let pod = read::<Pod>(json!({"metadata": {}, "spec": spec, "status": status})).model().unwrap();
        assert_eq!(pod.class.requests.cpu, millicores, "{status}");
    }
}

/// The millicores that the successor of this pod needs, if the template of its controller asks for two cores.
fn successor(kind: &str, mut metadata: Value, containers: Value, status: Value) -> i64 {
    let template = json!({"spec": {"containers": [container("app", "2")]}});
    let controller =
        json!({"metadata": {"name": "web"}, "spec": {"template": template}, "status": {"updateRevision": "web-2"}});
    let mut cluster = Cluster::default();
    read::<ReplicaSet>(controller.clone()).apply(&mut cluster);
    read::<StatefulSet>(controller).apply(&mut cluster);
    metadata["ownerReferences"] = json!([{"apiVersion": "apps/v1", "kind": kind, "name": "web", "controller": true}]);
    let pod = json!({"metadata": metadata, "spec": {"nodeName": "a", "containers": containers}, "status": status});
    cluster.successor(&read::<Pod>(pod).model().unwrap()).requests.cpu
}

#[test]
fn the_successor_of_a_resized_pod_needs_what_the_template_requests() {
    let of_deployment = |generation: Value, containers, status| {
        let metadata = json!({"generation": generation, "labels": {"pod-template-hash": "abc"}});
        successor("ReplicaSet", metadata, containers, status)
    };
    let small = || json!([container("app", "500m")]);
    assert_eq!(of_deployment(json!(2), small(), json!({})), 2000);
    assert_eq!(of_deployment(json!(2), json!([container("app", "3")]), json!({})), 3000);
    assert_eq!(of_deployment(json!(2), json!([container("app", "500m"), container("proxy", "1")]), json!({})), 3000);
    // It was admitted so, and its successor will be too.
    assert_eq!(of_deployment(json!(1), small(), json!({})), 500);
    // Before 1.33 a pod has no generation.
    assert_eq!(of_deployment(Value::Null, small(), json!({"containerStatuses": [{"name": "app"}]})), 500);
    assert_eq!(of_deployment(Value::Null, small(), json!({"containerStatuses": [container("app", "500m")]})), 2000);
}

#[test]
fn so_does_that_of_a_pod_whose_template_may_have_changed() {
    for (kind, revision, millicores) in
        [("StatefulSet", "web-1", 2000), ("StatefulSet", "web-2", 500), ("ReplicaSet", "none", 2000)]
    {
        let metadata = json!({"generation": 1, "labels": {"controller-revision-hash": revision}});
        assert_eq!(successor(kind, metadata, json!([container("app", "500m")]), json!({})), millicores, "{revision}");
    }
}

#[test]
fn a_pod_fits_only_nodes_that_declare_the_features_it_uses() {
    let restarting = |action| json!([{"restartPolicyRules": [{"action": action}]}]);
    for (spec, feature) in [
        (json!({"containers": restarting("RestartAllContainers")}), Some("RestartAllContainersOnContainerExits")),
        (json!({"initContainers": restarting("RestartAllContainers")}), Some("RestartAllContainersOnContainerExits")),
        (json!({"hostNetwork": true, "hostUsers": false}), Some("UserNamespacesHostNetworkSupport")),
        (json!({"containers": restarting("Restart"), "hostUsers": false}), None),
        (json!({"hostNetwork": true}), None),
    ] {
        // By way of a snapshot, which must keep the fields.
        let pod: model::Pod = read::<Pod>(json!(read::<Pod>(json!({"metadata": {}, "spec": spec})))).model().unwrap();
        let fits = |declared: Value| {
            let node = json!({"metadata": {}, "status": {"allocatable": {"pods": 1}, "declaredFeatures": declared}});
            let mut cluster = Cluster::default();
            read::<Node>(json!(read::<Node>(node))).apply(&mut cluster);
            Simulation::new(&cluster).fits(&pod.class, NodeIx(0))
        };
        assert!(fits(json!([feature.unwrap_or("Another")])), "{spec}");
        assert_eq!([fits(json!(["Another"])), fits(Value::Null)], [feature.is_none(); 2], "{spec}");
    }
}
