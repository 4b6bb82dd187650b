//! What holds removals up from outside: another autoscaler, and a view of the cluster that cannot be trusted.

use anyhow::{Result, ensure};
use jiff::{SignedDuration, Timestamp};
use nodetide_e2e::{
    cloud::Provider,
    resources::{CONFIG, condition},
    world::World,
};
use serde_json::{Value, json};

use crate::{eager, group, run_web};

const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/cluster-autoscaler";

/// A Cluster Autoscaler's Lease that outlasts any test, renewed by a clock that is so many hours behind.
fn lease(hours_behind: i64) -> Value {
    let renewed = format!("{:.6}", Timestamp::now() - SignedDuration::from_hours(hours_behind));
    json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": "cluster-autoscaler", "namespace": "kube-system"},
        "spec": {"holderIdentity": "cluster-autoscaler-0", "leaseDurationSeconds": 3600, "renewTime": renewed},
    })
}

#[tokio::test]
async fn removals_wait_for_a_rival_with_a_wrong_clock_until_it_lets_go() -> Result<()> {
    let world = World::start().await?;
    world.manage(group(Provider::Aws, "general", 1), json!({})).await?;
    world.apply(&lease(2)).await?;
    let operator = world.operate(eager()).await?;
    world.apply(&lease(2)).await?;
    world.until_condition(CONFIG, "RivalAutoscaler", "ClusterAutoscalerActive").await?;
    world.until_event("RivalAutoscaler").await?;
    let gauge_is_set = async || {
        ensure!(operator.get("/metrics").await?.contains("\nnodetide_waiting_for_rival 1"));
        Ok(())
    };
    world.eventually("the metric tells of the wait", gauge_is_set).await?;
    assert_eq!(condition(&world.api.get(CONFIG).await?, "ClusterHealthy")["status"], "True");

    run_web(&world, 2).await?;
    world.scale("web", 0).await?;
    world.hold_sizes(5, &[2]).await?;
    assert!(crate::stopped(&world, "general").is_empty());
    world.api.patch(LEASE, &json!({"spec": {"holderIdentity": ""}})).await?;
    world.until_sizes(&[0]).await?;
    world.until_condition(CONFIG, "RivalAutoscaler", "NoneSeen").await?;
    world.finish()
}

#[tokio::test]
async fn a_rival_on_other_pools_need_not_be_waited_for() -> Result<()> {
    let world = World::start().await?;
    world.manage(group(Provider::Aws, "general", 1), json!({})).await?;
    world.apply(&lease(0)).await?;
    let mut config = eager();
    config["waitForRivalAutoscaler"] = json!(false);
    world.operate(config).await?;
    world.until_sizes(&[0]).await?;
    world.until_condition(CONFIG, "RivalAutoscaler", "ClusterAutoscalerActive").await?;
    assert!(world.api.list("/api/v1/events?fieldSelector=reason%3DRivalAutoscaler").await?.is_empty());
    world.finish()
}
