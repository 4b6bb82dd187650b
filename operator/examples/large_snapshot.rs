//! Prints a snapshot of the largest cluster that Kubernetes supports, for measuring `nodetide plan`.
//!
//! It has 5,000 nodes in 30 groups, and 150,000 pods of 1,500 ReplicaSets. Every tenth node is underused, the
//! others are full, and 2,000 pods are pending: half fit on the underused nodes, and half need new ones.

use std::io::{self, BufWriter, Write};

use serde_json::{Value, json};

const NODES: usize = 5000;
const PODS: usize = 150_000;
const REPLICAS: usize = 100;
const CREATED: &str = "2026-01-01T00:00:00Z";

fn node(number: usize) -> Value {
    let (name, zone) = (format!("node-{number}"), ["a", "b", "c"][number % 3]);
    let labels = json!({
        "eks.amazonaws.com/nodegroup": format!("pool-{}", number / 500),
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": "m5.4xlarge",
        "topology.kubernetes.io/zone": format!("us-east-1{zone}"),
    });
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "uid": name, "creationTimestamp": CREATED, "labels": labels},
        "status": {
            "allocatable": {"cpu": "15890m", "memory": "60Gi", "pods": "110"},
            "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": CREATED}],
        },
    })
}

fn replica_set(app: usize) -> Value {
    json!({
        "apiVersion": "apps/v1", "kind": "ReplicaSet",
        "metadata": {"name": format!("app-{app}"), "namespace": format!("team-{}", app % 50), "uid": format!("app-{app}")},
        "spec": {"replicas": REPLICAS}, "status": {"replicas": REPLICAS},
    })
}

fn pod(number: usize, node: Option<usize>) -> Value {
    let app = number / REPLICAS;
    let (name, owner) = (format!("app-{app}-{number}"), format!("app-{app}"));
    let (created, conditions) = match node {
        Some(_) => (CREATED, json!([{"type": "Ready", "status": "True", "lastTransitionTime": CREATED}])),
        None => {
            ("2026-01-02T00:00:00Z", json!([{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]))
        }
    };
    let millicores = if node.is_none() && app.is_multiple_of(2) { 13_000 } else { 440 + app % 6 * 10 };
    let requests = json!({"cpu": format!("{millicores}m"), "memory": "1Gi"});
    let tolerations = ["not-ready", "unreachable"]
        .map(|it| json!({"key": format!("node.kubernetes.io/{it}"), "operator": "Exists", "effect": "NoExecute"}));
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {
            "name": name, "namespace": format!("team-{}", app % 50), "uid": name, "creationTimestamp": created,
            "labels": {"app": owner, "pod-template-hash": "5d8f7c6b9"},
            "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": owner, "controller": true}],
        },
        "spec": {
            "nodeName": node.map(|node| format!("node-{node}")),
            "containers": [{"name": "app", "resources": {"requests": requests}}],
            "tolerations": tolerations,
        },
        "status": {"conditions": conditions},
    })
}

fn main() -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    let header = json!({"apiVersion": "nodetide.io/v1alpha1", "kind": "Snapshot", "version": 1, "takenAt": "2026-01-02T00:00:00Z"});
    write!(out, "{{\"apiVersion\":\"v1\",\"kind\":\"List\",\"items\":[\n{header}")?;
    let pods_on = |node: usize| if node.is_multiple_of(10) { 8 } else { 32 };
    let places = (0..32).flat_map(|slot| (0..NODES).filter(move |node| slot < pods_on(*node)));
    let places = places.map(Some).chain(std::iter::repeat(None));
    let pods = (0..PODS).zip(places).map(|(number, node)| pod(number, node));
    for item in (0..NODES).map(node).chain((0..PODS / REPLICAS).map(replica_set)).chain(pods) {
        write!(out, ",\n{item}")?;
    }
    writeln!(out, "\n]}}")?;
    out.flush()
}
