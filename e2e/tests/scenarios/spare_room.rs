//! The room of expendable pods, as the real scheduler gives it to the pods of a drained node.

use anyhow::Result;
use nodetide_e2e::{cloud::Provider, workloads::App, world::World};
use serde_json::json;

use crate::{drains::until_kept_for, eager, group};

/// Two nodes with one small pod of this policy each, and expendable pods in the room that is left.
async fn filled_world(preemption_policy: &str) -> Result<World> {
    let world = World::start().await?;
    world.manage(group(Provider::Aws, "general", 2), json!({})).await?;
    for (name, value, policy) in [("filler", -100, "Never"), ("web", 0, preemption_policy)] {
        let class = json!({
            "apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name},
            "value": value, "preemptionPolicy": policy,
        });
        world.apply(&class).await?;
    }
    // Two fillers cannot share a node, and beside one there is room for only one of the other pods.
    for (name, cpu) in [("filler", "2500m"), ("web", "800m")] {
        world.apply(&App::new(name, cpu, "256Mi").spec(json!({"priorityClassName": name})).deployment(2)).await?;
        world.until_running(name, 2).await?;
    }
    world.operate(eager()).await?;
    Ok(world)
}

#[tokio::test]
async fn a_pod_that_can_preempt_expendable_pods_needs_no_other_room() -> Result<()> {
    let world = filled_world("PreemptLowerPriority").await?;
    world.until_sizes(&[1]).await?;
    world.until_running("web", 2).await?;
    world.hold_sizes(3, &[1]).await?;
    world.finish()
}

#[tokio::test]
async fn a_pod_that_never_preempts_keeps_its_node() -> Result<()> {
    let world = filled_world("Never").await?;
    until_kept_for(&world, "fits on no node that stays").await?;
    world.hold_sizes(3, &[2]).await?;
    world.finish()
}
