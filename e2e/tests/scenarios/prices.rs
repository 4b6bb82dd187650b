//! The clouds' own prices, and the limit on what the cluster costs.

use anyhow::Result;
use nodetide_e2e::{
    azure::PRICE_LOOKUP,
    cloud::{Fault, Group, Provider},
    resources::{self, CONFIG, policy_url},
    workloads::App,
    world::World,
};
use serde_json::json;

use crate::{command_line::until_it_says, group};

const SPOT_TAINT: &str = "kubernetes.azure.com/scalesetpriority";

on_both_clouds!(the_cost_limit_holds_at_the_clouds_price_until_it_is_raised);

async fn the_cost_limit_holds_at_the_clouds_price_until_it_is_raised(provider: Provider) -> Result<()> {
    let world = World::start_reusing().await?;
    world.manage(group(provider, "general", 1), json!({})).await?;
    world.operate(json!({"limits": {"hourlyCost": "0.6"}})).await?;
    until_priced(&world, "0.192").await?;

    world.apply(&App::one_per_node("web").deployment(5)).await?;
    world.until_condition(CONFIG, "LimitReached", "True").await?;
    world.until_running("web", 3).await?;
    until_it_says(&world, &["plan"], "one more node, at 0.192, would pass the cluster's hourly cost limit of 0.6")
        .await?;
    assert_eq!(world.cloud.sizes(), [3]);

    world.apply(&resources::config(json!({"limits": {"hourlyCost": "1"}}))).await?;
    world.until_running("web", 5).await?;
    world.until_condition(CONFIG, "LimitReached", "False").await?;
    world.finish()
}

#[tokio::test]
async fn a_price_outlives_a_restart_while_the_list_is_down() -> Result<()> {
    let world = World::start_reusing().await?;
    world.manage(Group { spot: true, ..group(Provider::Azure, "general", 0) }, json!({})).await?;
    // A guessed price would be four times the spot price, and leave room for no node.
    let operator = world.operate(json!({"limits": {"hourlyCost": "0.1"}})).await?;
    until_priced(&world, "0.048").await?;
    operator.terminate().await?;

    world.cloud.intercept(|call, _| (call.action == PRICE_LOOKUP).then_some(Fault::Unavailable));
    let tolerant = App::one_per_node("web").spec(json!({"tolerations": [{"operator": "Exists", "key": SPOT_TAINT}]}));
    world.apply(&tolerant.deployment(3)).await?;
    world.operate(json!({"limits": {"hourlyCost": "0.1"}})).await?;
    world.until_running("web", 2).await?;
    assert_eq!(world.cloud.sizes(), [2]);
    world.finish()
}

async fn until_priced(world: &World, price: &str) -> Result<()> {
    let is_priced = |policy: &serde_json::Value| policy["status"]["groups"][0]["hourlyPrice"] == price;
    world.until_object(&policy_url("general"), "the group has its price", is_priced).await.map(drop)
}
