//! The operator is killed, or the API server is, in the middle of things.

use anyhow::Result;
use nodetide_e2e::{
    cloud::{Group, Provider},
    kubelet::Fate,
    operator::Launch,
    resources::{self, CONFIG, policy_url},
    workloads::App,
    world::World,
};
use serde_json::json;

use crate::{
    DRAINING, drains::run_on_two_nodes, eager, group, growth_only, pool, run_web, sizes_written, taints, until_at_work,
};

on_both_clouds!(starting_nodes_are_not_bought_again_after_a_kill, a_drain_is_finished_after_a_kill);

async fn starting_nodes_are_not_bought_again_after_a_kill(provider: Provider) -> Result<()> {
    let world = World::start_reusing().await?;
    world.manage(Group { boot: None, ..group(provider, "general", 0) }, json!({})).await?;
    let first = world.operate(growth_only()).await?;
    world.apply(&App::one_per_node("web").deployment(3)).await?;
    world.until_sizes(&[3]).await?;

    first.kill().await?;
    world.launch(&Launch::default())?;
    until_at_work(&world, "general").await?;
    world.hold_sizes(3, &[3]).await?;
    world.cloud.with("general", Group::finish_booting);
    world.until_running("web", 3).await?;
    assert_eq!(world.cloud.sizes(), [3]);
    world.finish()
}

async fn a_drain_is_finished_after_a_kill(provider: Provider) -> Result<()> {
    let world = World::start_reusing().await?;
    let web = App::new("web", "500m", "1Gi").spec(json!({"terminationGracePeriodSeconds": 6}));
    run_on_two_nodes(&world, provider, &web).await?;
    let first = world.operate(eager()).await?;
    world.until("a pod is stopping", || world.kubelet.residents().iter().any(|pod| !pod.running)).await?;

    first.kill().await?;
    world.launch(&Launch::default())?;
    world.until_sizes(&[1]).await?;
    world.until_running("web", 2).await?;
    world.until_object("/api/v1/nodes", "no drain is left", |nodes| !taints(nodes).contains(&DRAINING)).await?;
    assert_eq!(world.kubelet.departed(Fate::Evicted).len(), 1);
    world.finish()
}

#[tokio::test]
async fn a_backoff_outlasts_a_kill() -> Result<()> {
    let world = World::start_reusing().await?;
    world.manage(Group { capacity: 0, ..pool(Provider::Aws, "scarce", 0) }, json!({"priority": 10})).await?;
    world.manage(pool(Provider::Aws, "spare", 0), json!({})).await?;
    let first = world.operate(growth_only()).await?;
    run_web(&world, 1).await?;
    world.until_sizes(&[0, 1]).await?;
    world.until_condition(&policy_url("scarce"), "BackedOff", "True").await?;

    first.kill().await?;
    world.launch(&Launch::default())?;
    run_web(&world, 2).await?;
    assert_eq!(sizes_written(&world, "scarce"), [1, 0]);
    world.finish()
}

#[tokio::test]
async fn no_node_goes_while_the_api_server_is_away_and_work_resumes_when_it_is_back() -> Result<()> {
    let mut world = World::start_reusing().await?;
    world.manage(group(Provider::Aws, "general", 2), json!({})).await?;
    run_web(&world, 1).await?;
    let operator = world.operate(json!({"scaleDown": {"unneededTime": "8s", "delayAfterAdd": "1s"}})).await?;
    world.until_object(CONFIG, "a node is unneeded", |config| config["status"]["nodes"]["unneeded"] == 1).await?;

    world.plane.stop_api_server();
    // Holding also checks that no operator has exited, and this one has to start without an API server.
    let latecomer = world.launch(&Launch { leader_elect: true, ..Launch::default() })?;
    world.hold_sizes(9, &world.cloud.sizes()).await?;
    operator.get("/healthz").await?;
    latecomer.kill().await?;

    world.plane.start_api_server().await?;
    // The scheduler may reconnect only after the drain, and would meanwhile bind a pod to the node that has gone.
    world.plane.stop_clients();
    world.plane.start_scheduler(&[])?;
    world.plane.start_controllers()?;
    world.until_sizes(&[1]).await?;
    world.apply(&resources::config(growth_only())).await?;
    run_web(&world, 3).await?;
    assert_eq!(world.cloud.sizes(), [3]);
    world.finish()
}
