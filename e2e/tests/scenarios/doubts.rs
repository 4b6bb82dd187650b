//! What holds removals up from outside: another autoscaler, and a view of the cluster that cannot be trusted.

use std::{
    fs,
    path::PathBuf,
    sync::Arc,
    sync::atomic::{AtomicBool, Ordering},
};

use anyhow::{Result, ensure};
use axum::{
    Router,
    body::{Body, to_bytes},
    extract::Request,
    response::Response,
};
use futures::StreamExt;
use jiff::{SignedDuration, Timestamp};
use nodetide_e2e::{
    cloud::Provider,
    operator::Launch,
    resources::{CONFIG, condition, config},
    world::World,
};
use serde_json::{Value, json};
use tokio::net::TcpListener;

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

/// What a relay does to the requests for nodes.
#[derive(Default)]
struct Faults {
    /// The next list bears a version far ahead of the API server's, as one from before a restore of etcd would.
    list_ahead: AtomicBool,
    /// A watch ends on time, and delivers nothing.
    drop_events: AtomicBool,
}

async fn forward(client: kube::Client, faults: &Faults, request: Request) -> Result<Response> {
    let (mut head, body) = request.into_parts();
    head.headers.remove(http::header::HOST);
    let nodes = head.uri.path() == "/api/v1/nodes";
    let watch = head.uri.query().is_some_and(|query| query.contains("watch=true"));
    let request = Request::from_parts(head, to_bytes(body, usize::MAX).await?.to_vec().into());
    let response = client.send(request).await?.map(Body::new);
    if nodes && watch && faults.drop_events.load(Ordering::SeqCst) {
        let nothing = response.into_body().into_data_stream().filter(|_| std::future::ready(false));
        return Ok(Response::new(Body::from_stream(nothing)));
    }
    if nodes && !watch && faults.list_ahead.swap(false, Ordering::SeqCst) {
        let mut list: Value = serde_json::from_slice(&to_bytes(response.into_body(), usize::MAX).await?)?;
        list["metadata"]["resourceVersion"] = json!("100000000");
        return Ok(Response::new(list.to_string().into()));
    }
    Ok(response)
}

/// Starts a relay to the API server, and returns a kubeconfig for it.
async fn relay(world: &World, faults: Arc<Faults>) -> Result<PathBuf> {
    let (listener, client) = (TcpListener::bind("127.0.0.1:0").await?, world.api.client());
    let kubeconfig = json!({
        "current-context": "relay",
        "contexts": [{"name": "relay", "context": {"cluster": "relay"}}],
        "clusters": [{"name": "relay", "cluster": {"server": format!("http://{}", listener.local_addr()?)}}],
    });
    let path = world.plane.directory().join("kubeconfig-relay");
    fs::write(&path, kubeconfig.to_string())?;
    let answer =
        async move |request| forward(client, &faults, request).await.map_err(|_| http::StatusCode::BAD_GATEWAY);
    tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
    Ok(path)
}

/// Starts an operator behind a relay with these faults, and then adds a node.
async fn add_a_node_behind(world: &World, faults: Arc<Faults>) -> Result<()> {
    world.apply(&config(json!({}))).await?;
    world.launch(&Launch { kubeconfig: Some(relay(world, faults).await?), ..Launch::default() })?;
    world.until_condition(CONFIG, "Ready", "True").await?;
    world.add(group(Provider::Aws, "general", 1)).await?;
    world.until_object(CONFIG, "the node is seen", |config| config["status"]["nodes"]["total"] == 1).await.map(drop)
}

#[tokio::test]
async fn a_watch_from_a_version_ahead_of_the_api_server_is_replaced_by_a_list() -> Result<()> {
    let world = World::start().await?;
    add_a_node_behind(&world, Arc::new(Faults { list_ahead: true.into(), ..Faults::default() })).await?;
    world.until_condition(CONFIG, "ClusterHealthy", "True").await?;
    world.finish()
}

#[tokio::test]
async fn a_watch_that_loses_events_halts_removals_until_it_proves_itself() -> Result<()> {
    let world = World::start().await?;
    let faults = Arc::new(Faults { drop_events: true.into(), ..Faults::default() });
    add_a_node_behind(&world, faults.clone()).await?;
    let halted = world.until_condition(CONFIG, "ClusterHealthy", "False").await?;
    assert_eq!(halted["message"], "the watch of nodes misses changes");
    faults.drop_events.store(false, Ordering::SeqCst);
    // Nothing else is written in this cluster, and a watch needs something to prove itself with.
    world.add(group(Provider::Aws, "spare", 1)).await?;
    world.until_condition(CONFIG, "ClusterHealthy", "True").await?;
    world.finish()
}
