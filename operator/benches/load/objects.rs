//! The objects of the cluster, each made from its number, as an API server on EKS would send them.
//!
//! Every Deployment has 100 pods, and no two of them share a node. Names and uids are as long as real ones, because
//! they are much of what the operator keeps.

use std::sync::LazyLock;

use serde_json::{Value, json};

pub const NODES: usize = 50_000;
pub const PODS: usize = 30 * NODES;
pub const APPS: usize = PODS / REPLICAS;
const REPLICAS: usize = 100;
const NAMESPACES: usize = 500;
const NODES_PER_GROUP: usize = 250;
const CREATED: &str = "2026-01-01T00:00:00Z";
const TEMPLATE_HASH: &str = "7c9d8f6b5";

/// The JSON of a pod, with a `$WORD` for each thing that differs between pods. To build each of them as a `Value` would
/// take several times as long as the operator takes to read it.
static POD: LazyLock<String> = LazyLock::new(|| pod_with_blanks().to_string());

fn uid(kind: u16, number: usize) -> String {
    format!("6f1c2d3e-{kind:04x}-4a5b-8c7d-{number:012x}")
}

fn address(network: usize, number: usize) -> String {
    format!("10.{}.{}.{}", network + number / 65_536, number / 256 % 256, number % 256)
}

fn node_name(number: usize) -> String {
    format!("ip-{}.ec2.internal", address(0, number).replace('.', "-"))
}

fn app_name(app: usize) -> String {
    format!("checkout-service-{app}")
}

fn namespace(app: usize) -> String {
    format!("team-{}", app % NAMESPACES)
}

fn condition(name: &str, status: &str) -> Value {
    json!({"type": name, "status": status, "lastTransitionTime": CREATED})
}

pub fn node(number: usize) -> String {
    let (name, group) = (node_name(number), number / NODES_PER_GROUP);
    let zone = ["us-east-1a", "us-east-1b", "us-east-1c"][group % 3];
    let labels = json!({
        "beta.kubernetes.io/arch": "amd64",
        "beta.kubernetes.io/instance-type": "m5.4xlarge",
        "beta.kubernetes.io/os": "linux",
        "eks.amazonaws.com/capacityType": "ON_DEMAND",
        "eks.amazonaws.com/nodegroup": format!("pool-{group}"),
        "eks.amazonaws.com/nodegroup-image": "ami-0123456789abcdef0",
        "eks.amazonaws.com/sourceLaunchTemplateId": format!("lt-{group:017x}"),
        "eks.amazonaws.com/sourceLaunchTemplateVersion": "1",
        "failure-domain.beta.kubernetes.io/region": "us-east-1",
        "failure-domain.beta.kubernetes.io/zone": zone,
        "k8s.io/cloud-provider-aws": "0123456789abcdef0123456789abcdef",
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": "m5.4xlarge",
        "topology.ebs.csi.aws.com/zone": zone,
        "topology.kubernetes.io/region": "us-east-1",
        "topology.kubernetes.io/zone": zone,
    });
    let annotations = json!({
        "alpha.kubernetes.io/provided-node-ip": address(0, number),
        "csi.volume.kubernetes.io/nodeid": format!(r#"{{"ebs.csi.aws.com":"i-{number:017x}"}}"#),
        "node.alpha.kubernetes.io/ttl": "0",
        "volumes.kubernetes.io/controller-managed-attach-detach": "true",
    });
    let resources = |cpu: &str, memory: &str| {
        json!({
            "cpu": cpu, "memory": memory, "ephemeral-storage": "83873772Ki", "pods": "234",
            "hugepages-1Gi": "0", "hugepages-2Mi": "0",
        })
    };
    let image = |app: usize| {
        let repository = format!("registry.example/{}", app_name(app));
        json!({"names": [format!("{repository}@sha256:{app:064x}"), format!("{repository}:1")], "sizeBytes": 98_765_432})
    };
    let node = json!({
        "metadata": {
            "name": name, "uid": uid(1, number), "resourceVersion": "1", "creationTimestamp": CREATED,
            "labels": labels, "annotations": annotations,
        },
        "spec": {"providerID": format!("aws:///{zone}/i-{number:017x}")},
        "status": {
            "capacity": resources("16", "64453508Ki"),
            "allocatable": resources("15890m", "61454724Ki"),
            "conditions": [
                condition("MemoryPressure", "False"), condition("DiskPressure", "False"),
                condition("PIDPressure", "False"), condition("Ready", "True"),
            ],
            "addresses": [
                {"type": "InternalIP", "address": address(0, number)},
                {"type": "InternalDNS", "address": name},
                {"type": "Hostname", "address": name},
            ],
            "nodeInfo": {"architecture": "amd64", "kubeletVersion": "v1.34.1", "systemUUID": uid(2, number)},
            "images": (0..30).map(image).collect::<Vec<_>>(),
        },
    });
    node.to_string()
}

pub fn csi_node(number: usize) -> String {
    let driver = json!({
        "name": "ebs.csi.aws.com", "nodeID": format!("i-{number:017x}"), "allocatable": {"count": 25},
        "topologyKeys": ["topology.ebs.csi.aws.com/zone"],
    });
    json!({"metadata": {"name": node_name(number), "uid": uid(3, number)}, "spec": {"drivers": [driver]}}).to_string()
}

pub fn deployment(app: usize) -> String {
    controller(app, &app_name(app), &uid(4, app)).to_string()
}

pub fn replica_set(app: usize) -> String {
    let mut replica_set = controller(app, &format!("{}-{TEMPLATE_HASH}", app_name(app)), &uid(5, app));
    replica_set["metadata"]["ownerReferences"] = owner("Deployment", &app_name(app), &uid(4, app));
    replica_set.to_string()
}

fn controller(app: usize, name: &str, uid: &str) -> Value {
    let labels = pod_labels(&app_name(app));
    json!({
        "metadata": {"name": name, "namespace": namespace(app), "uid": uid, "creationTimestamp": CREATED},
        "spec": {
            "replicas": REPLICAS, "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod_spec(&app_name(app))},
        },
        "status": {"replicas": REPLICAS, "readyReplicas": REPLICAS, "availableReplicas": REPLICAS},
    })
}

fn owner(kind: &str, name: &str, uid: &str) -> Value {
    json!([{"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": uid, "controller": true}])
}

pub fn pod(number: usize) -> String {
    let app = number / REPLICAS;
    POD.replace("$APP", &app_name(app))
        .replace("$SUFFIX", &format!("{:05}", number % REPLICAS))
        .replace("$NAMESPACE", &namespace(app))
        .replace("$UID", &uid(6, number))
        .replace("$OWNER", &uid(5, app))
        .replace("$NODE", &node_name(number % NODES))
        .replace("$ADDRESS", &address(100, number))
}

fn pod_with_blanks() -> Value {
    let replica_set = format!("$APP-{TEMPLATE_HASH}");
    let mut spec = pod_spec("$APP");
    spec["nodeName"] = json!("$NODE");
    spec["tolerations"] = json!([
        {"key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300},
        {"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300},
    ]);
    let resources = &spec["containers"][0]["resources"];
    let container = json!({
        "name": "main", "image": "registry.example/$APP:1", "ready": true, "started": true, "restartCount": 0,
        "state": {"running": {"startedAt": CREATED}}, "resources": resources, "allocatedResources": resources["requests"],
    });
    let conditions = ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"];
    json!({
        "metadata": {
            "name": format!("{replica_set}-$SUFFIX"), "namespace": "$NAMESPACE", "uid": "$UID",
            "resourceVersion": "1", "generation": 1, "creationTimestamp": CREATED,
            "labels": pod_labels("$APP"), "ownerReferences": owner("ReplicaSet", &replica_set, "$OWNER"),
        },
        "spec": spec,
        "status": {
            "phase": "Running", "podIP": "$ADDRESS", "qosClass": "Burstable", "startTime": CREATED,
            "conditions": conditions.map(|name| condition(name, "True")), "containerStatuses": [container],
        },
    })
}

fn pod_labels(app: &str) -> Value {
    json!({"app": app, "pod-template-hash": TEMPLATE_HASH, "team": "platform"})
}

fn pod_spec(app: &str) -> Value {
    let setting = |number: usize| json!({"name": format!("SETTING_{number}"), "value": format!("{app}-{number}")});
    let probe = json!({
        "httpGet": {"path": "/healthz", "port": 8080, "scheme": "HTTP"},
        "timeoutSeconds": 1, "periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3,
    });
    json!({
        "containers": [{
            "name": "main", "image": format!("registry.example/{app}:1"), "imagePullPolicy": "IfNotPresent",
            "resources": {"requests": {"cpu": "400m", "memory": "1Gi"}, "limits": {"memory": "1Gi"}},
            "env": (0..10).map(setting).collect::<Vec<_>>(),
            "ports": [{"containerPort": 8080, "protocol": "TCP"}],
            "readinessProbe": probe, "livenessProbe": probe,
            "volumeMounts": [{"name": "config", "mountPath": "/etc/app"}],
        }],
        "volumes": [{"name": "config", "configMap": {"name": app, "defaultMode": 420}}],
        "dnsPolicy": "ClusterFirst", "restartPolicy": "Always", "schedulerName": "default-scheduler",
        "priority": 0, "preemptionPolicy": "PreemptLowerPriority", "terminationGracePeriodSeconds": 30,
    })
}
