//! A zone is shifted away from.

use anyhow::{Result, ensure};
use nodetide_e2e::{
    cloud::{Group, Provider},
    resources::CONFIG,
    workloads::{App, ZONE},
    world::World,
};
use serde_json::json;

use crate::{command_line::until_it_says, eager, group, run_web, stopped};

#[tokio::test]
async fn nothing_is_bought_or_removed_in_a_shifted_zone() -> Result<()> {
    let world = World::start().await?;
    world.aws.permit_launches();
    let zones = [0, 1, 2].map(|index| Provider::Aws.zone(index));
    let zonal = Group { zones: vec![zones[0].clone()], ..group(Provider::Aws, "first", 1) };
    world.manage(zonal, json!({"priority": 10})).await?;
    world.manage(Group { zones: zones.to_vec(), ..group(Provider::Aws, "wide", 0) }, json!({})).await?;
    let node = world.cloud.with("first", |group| group.instances[0].node_name.clone());
    let url = format!("/api/v1/nodes/{node}");
    let taint = json!({"key": "eks-arc-zonal-shift/impaired-zone", "effect": "NoSchedule"});
    world.api.patch(&url, &json!({"spec": {"unschedulable": true, "taints": [taint]}})).await?;
    let operator = world.operate(eager()).await?;

    run_web(&world, 4).await?;
    let launched_in: Vec<_> = world.cloud.with("wide", |group| group.members().map(|it| it.zone.clone()).collect());
    assert!(!launched_in.contains(&zones[0]), "{launched_in:?}");
    world.apply(&App::one_per_node("db").spec(json!({"nodeSelector": {ZONE: zones[0]}})).deployment(1)).await?;
    world.hold_sizes(4, &[1, 4]).await?;
    assert!(stopped(&world, "first").is_empty());

    world.until_condition(CONFIG, "ZoneInTrouble", "ZonalShift").await?;
    world.until_event("ZoneInTrouble").await?;
    let series = format!("nodetide_zone_in_trouble{{zone=\"{}\"}} 1", zones[0]);
    ensure!(operator.get("/metrics").await?.contains(&series), "there is no {series}");
    until_it_says(&world, &["explain", "node", &node], "is under a zonal shift").await?;
    until_it_says(&world, &["plan"], "nothing is bought in a zone in trouble").await?;

    world.api.patch(&url, &json!({"spec": {"unschedulable": false, "taints": []}})).await?;
    world.until_condition(CONFIG, "ZoneInTrouble", "Recovering").await?;
    world.until_running("db", 1).await?;
    world.finish()
}
