//! Growing and shrinking when nothing goes wrong.

use anyhow::Result;
use nodetide_e2e::{
    cloud::{Group, Provider},
    resources::{self, CONFIG, policy_url},
    workloads::{App, merge},
    world::World,
};
use serde_json::json;

use crate::{eager, group, growth_only, pool, run_web, sizes_written, stopped, taints};

on_both_clouds!(grows_for_pods_and_shrinks_to_the_minimum);

async fn grows_for_pods_and_shrinks_to_the_minimum(provider: Provider) -> Result<()> {
    up_and_down(group(provider, "general", 1)).await
}

#[tokio::test]
async fn a_flexible_scale_set_grows_and_shrinks() -> Result<()> {
    up_and_down(Group { flexible: true, ..group(Provider::Azure, "general", 1) }).await
}

async fn up_and_down(group: Group) -> Result<()> {
    let world = World::start_reusing().await?;
    world.manage(group, json!({"minSize": 1})).await?;
    world.apply(&App::new("agent", "100m", "128Mi").daemon_set()).await?;
    world.operate(eager()).await?;

    run_web(&world, 5).await?;
    assert_eq!(world.cloud.sizes(), [5]);
    world.until_event("TriggeredScaleUp").await?;

    world.scale("web", 0).await?;
    world.until_sizes(&[1]).await?;
    world.hold_sizes(3, &[1]).await?;
    assert_eq!(stopped(&world, "general").len(), 4);
    world.finish()
}

#[tokio::test]
async fn one_operator_serves_both_clouds() -> Result<()> {
    let world = World::start_reusing().await?;
    world.manage(pool(Provider::Aws, "east", 0), json!({})).await?;
    world.manage(pool(Provider::Azure, "west", 0), json!({})).await?;
    world.operate(eager()).await?;

    for (name, replicas) in [("east", 2), ("west", 3)] {
        let app = App::one_per_node(name).spec(json!({"nodeSelector": {"pool": name}}));
        world.apply(&app.deployment(replicas)).await?;
    }
    world.until_running("east", 2).await?;
    world.until_running("west", 3).await?;
    assert_eq!(world.cloud.sizes(), [2, 3]);

    world.scale("east", 0).await?;
    world.scale("west", 1).await?;
    world.until_sizes(&[0, 1]).await?;
    world.finish()
}

#[tokio::test]
async fn an_empty_group_offers_its_disk_without_a_tag() -> Result<()> {
    let world = World::start_reusing().await?;
    world.operate(growth_only()).await?;
    for (provider, name) in [(Provider::Aws, "east"), (Provider::Azure, "west")] {
        world.manage(Group { disk_gib: 100, ..pool(provider, name, 0) }, json!({})).await?;
        let app = App::new(name, "100m", "128Mi")
            .spec(json!({"nodeSelector": {"pool": name}}))
            .container(json!({"resources": {"requests": {"ephemeral-storage": "10Gi"}}}));
        world.apply(&app.deployment(1)).await?;
        world.until_running(name, 1).await?;
    }
    assert_eq!(world.cloud.sizes(), [1, 1]);
    world.finish()
}

#[tokio::test]
async fn a_pod_that_fits_nowhere_is_told_why_and_holds_up_no_other() -> Result<()> {
    let world = World::start_reusing().await?;
    world.manage(Group { by_requirements: true, ..group(Provider::Aws, "general", 0) }, json!({})).await?;
    world.operate(growth_only()).await?;

    world.apply(&App::new("giant", "64", "1Gi").pod()).await?;
    let event = world.until_event("NotTriggerScaleUp").await?;
    assert_eq!(event["involvedObject"]["name"], "giant");
    assert!(event["message"].to_string().contains("cpu"), "{}", event["message"]);

    run_web(&world, 1).await?;
    assert_eq!(sizes_written(&world, "general"), [1]);
    world.finish()
}

#[tokio::test]
async fn a_dry_run_reports_but_touches_nothing_until_it_is_made_active() -> Result<()> {
    let world = World::start_reusing().await?;
    world.manage(pool(Provider::Aws, "east", 1), json!({"priority": 1})).await?;
    world.manage(pool(Provider::Azure, "west", 1), json!({})).await?;
    let mut config = eager();
    merge(&mut config, json!({"mode": "DryRun"}));
    world.operate(config).await?;

    world.until_event("WouldScaleDown").await?;
    assert_eq!(taints(&world.api.get("/api/v1/nodes").await?), [""; 0]);
    world.apply(&App::one_per_node("web").deployment(4)).await?;
    world.until_event("WouldScaleUp").await?;
    world.hold(3, "the clouds are only read", || world.cloud.calls(|call| call.kind.is_write()).is_empty()).await?;

    world.api.patch(CONFIG, &json!({"spec": {"mode": "Active"}})).await?;
    world.until_running("web", 4).await?;
    assert_eq!(world.cloud.sizes(), [3, 1]);
    world.finish()
}

#[tokio::test]
async fn the_cluster_limit_holds_until_it_is_raised() -> Result<()> {
    let world = World::start_reusing().await?;
    world.manage(group(Provider::Aws, "general", 1), json!({})).await?;
    world.operate(json!({"limits": {"nodes": 3}})).await?;

    world.apply(&App::one_per_node("web").deployment(5)).await?;
    world.until_condition(CONFIG, "LimitReached", "True").await?;
    world.until_running("web", 3).await?;
    world.until_condition(&policy_url("general"), "ScalingUp", "False").await?;
    assert_eq!(world.cloud.sizes(), [3]);

    world.apply(&resources::config(json!({"limits": {"nodes": 10}}))).await?;
    world.until_running("web", 5).await?;
    world.until_condition(CONFIG, "LimitReached", "False").await?;
    world.finish()
}
