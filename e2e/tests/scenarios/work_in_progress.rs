//! Work that a drain would spoil: Jobs as the real Job controller counts them, and the real scheduler's bindings.

use anyhow::Result;
use nodetide_e2e::{
    cloud::Provider,
    kubelet::Fate,
    workloads::{App, HOSTNAME, merge},
    world::World,
};
use serde_json::{Value, json};

use crate::{drains::until_kept_for, eager, pool, stopped};

const JOB: &str = "/apis/batch/v1/namespaces/default/jobs/export";

/// Runs a Job with these fields and one pod on each node of the group `general`.
async fn run_job(world: &World, pods: u32, restart_policy: &str, mut spec: Value) -> Result<()> {
    world.manage(pool(Provider::Aws, "general", pods), json!({})).await?;
    let app = App::new("export", "500m", "1Gi").apart(HOSTNAME).spec(json!({"restartPolicy": restart_policy}));
    let template = app.deployment(0)["spec"]["template"].take();
    merge(&mut spec, json!({"parallelism": pods, "completions": pods, "template": template}));
    let metadata = json!({"name": "export", "namespace": "default"});
    world.apply(&json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec})).await?;
    world.until_running("export", pods as usize).await
}

async fn add_lasting_nodes(world: &World, count: u32) -> Result<()> {
    world.manage(pool(Provider::Aws, "lasting", count), json!({"minSize": count})).await
}

fn first_pod(world: &World) -> String {
    format!("/api/v1/namespaces/default/pods/{}", world.kubelet.residents()[0].name)
}

#[tokio::test]
async fn drains_use_no_more_retries_than_a_job_has() -> Result<()> {
    let world = World::start().await?;
    run_job(&world, 2, "OnFailure", json!({"backoffLimit": 1})).await?;
    add_lasting_nodes(&world, 2).await?;
    world.operate(eager()).await?;

    world.until_sizes(&[1, 2]).await?;
    let goes_on = |job: &Value| job["status"]["failed"] == 1 && job["status"]["active"] == 2;
    world.until_object(JOB, "the Job has replaced the evicted pod", goes_on).await?;
    until_kept_for(&world, "too few retries").await?;
    assert_eq!(world.kubelet.departed(Fate::Evicted).len(), 1);
    world.finish()
}

#[tokio::test]
async fn an_index_on_its_last_try_keeps_its_node() -> Result<()> {
    let world = World::start().await?;
    run_job(&world, 1, "Never", json!({"completionMode": "Indexed", "backoffLimitPerIndex": 1})).await?;
    world.api.delete(&first_pod(&world)).await?;
    let is_retried = || !world.kubelet.departures().is_empty() && world.kubelet.running("export") == 1;
    world.until("the index is tried again", is_retried).await?;
    add_lasting_nodes(&world, 1).await?;
    world.operate(eager()).await?;

    until_kept_for(&world, "an index of the Job export").await?;
    assert!(world.kubelet.departed(Fate::Evicted).is_empty());
    world.finish()
}

#[tokio::test]
async fn a_job_that_ignores_disruptions_is_moved_with_no_retry() -> Result<()> {
    let world = World::start().await?;
    let rules = json!([{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]);
    run_job(&world, 1, "Never", json!({"backoffLimit": 0, "podFailurePolicy": {"rules": rules}})).await?;
    let pod = first_pod(&world);
    add_lasting_nodes(&world, 1).await?;
    world.operate(eager()).await?;

    world.until("the pod is evicted", || world.kubelet.departed(Fate::Evicted).len() == 1).await?;
    // A real kubelet reports this, and such a Job waits for it.
    world.api.patch(&format!("{pod}/status"), &json!({"status": {"phase": "Failed"}})).await?;
    world.until_sizes(&[0, 1]).await?;
    world.until_running("export", 1).await?;
    world.finish()
}

#[tokio::test]
async fn a_node_stays_while_a_volume_is_made_for_it_and_no_longer() -> Result<()> {
    let world = World::start().await?;
    world.manage(pool(Provider::Aws, "general", 2), json!({})).await?;
    let class = json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": "slow"},
        "provisioner": "ebs.csi.aws.com",
        "volumeBindingMode": "WaitForFirstConsumer",
    });
    let claim = json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": "data", "namespace": "default"},
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": "slow",
            "resources": {"requests": {"storage": "1Gi"}},
        },
    });
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    for object in [class, claim, App::new("db", "1", "1Gi").spec(json!({"volumes": volumes})).deployment(1)] {
        world.apply(&object).await?;
    }
    let selected = |claim: &Value| claim["metadata"]["annotations"]["volume.kubernetes.io/selected-node"].clone();
    let url = "/api/v1/namespaces/default/persistentvolumeclaims/data";
    let claim = world.until_object(url, "the scheduler has chosen a node", |claim| selected(claim).is_string()).await?;
    world.operate(eager()).await?;

    until_kept_for(&world, "the scheduler has chosen it for pod default/db-").await?;
    world.until_sizes(&[1]).await?;
    assert_ne!(selected(&claim), stopped(&world, "general")[0]);
    world.scale("db", 0).await?;
    world.until_sizes(&[0]).await?;
    world.finish()
}
