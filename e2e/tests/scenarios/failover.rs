//! Two replicas, of which the leader ends while its nodes are still starting.

use anyhow::Result;
use nodetide_e2e::{
    cloud::{CallKind, Group, Provider},
    operator::Operator,
    resources,
    workloads::App,
    world::World,
};
use serde_json::json;

use crate::{group, growth_only, sizes_written, until_at_work};

/// A leader that has asked for three nodes, which do not join, and a warm standby.
struct Pair {
    world: World,
    leader: Operator,
    identity: String,
}

impl Pair {
    async fn start(provider: Provider) -> Result<Self> {
        let world = World::start_reusing().await?;
        world.manage(Group { boot: None, ..group(provider, "general", 0) }, json!({})).await?;
        world.apply(&resources::config(growth_only())).await?;
        let leader = world.launch_replica().await?;
        let identity = world.until_leader_other_than("").await?;
        world.launch_replica().await?;
        world.apply(&App::one_per_node("web").deployment(3)).await?;
        world.until_sizes(&[3]).await?;
        Ok(Self { world, leader, identity })
    }

    /// The standby takes over, and buys a fourth node for a fourth pod.
    async fn expect_hand_over(&self) -> Result<()> {
        self.world.scale("web", 4).await?;
        self.world.until_leader_other_than(&self.identity).await?;
        until_at_work(&self.world, "general").await?;
        self.world.until_sizes(&[4]).await
    }

    /// No node was bought twice.
    async fn finish(self) -> Result<()> {
        self.world.hold_sizes(3, &[4]).await?;
        self.world.cloud.with("general", Group::finish_booting);
        self.world.until_running("web", 4).await?;
        let written = sizes_written(&self.world, "general");
        assert!(written.is_sorted_by(|a, b| a < b) && written.ends_with(&[3, 4]), "{written:?}");
        self.world.finish()
    }
}

#[tokio::test]
async fn on_sigterm_the_leader_gives_up_its_lease() -> Result<()> {
    let pair = Pair::start(Provider::Azure).await?;
    assert!(pair.leader.terminate().await?.success());
    let leases = pair.world.api.list("/apis/coordination.k8s.io/v1/namespaces/default/leases").await?;
    assert_ne!(leases[0]["spec"]["holderIdentity"], pair.identity);
    pair.expect_hand_over().await?;
    pair.finish().await
}

#[tokio::test]
async fn after_a_kill_the_standby_takes_over() -> Result<()> {
    let pair = Pair::start(Provider::Aws).await?;
    pair.leader.kill().await?;
    pair.expect_hand_over().await?;
    pair.finish().await
}

#[tokio::test]
async fn a_leader_that_was_paused_past_its_lease_writes_nothing_more() -> Result<()> {
    let pair = Pair::start(Provider::Aws).await?;
    let world = &pair.world;

    // The leader is frozen at its next read, so it wakes to an answer that says three while a pod needs a fourth.
    let mut leader = Some(pair.leader.clone());
    world.until_condition(&resources::policy_url("general"), "ScalingUp", "True").await?;
    world.cloud.intercept(move |call, _| {
        leader.take_if(|_| call.kind == CallKind::Read)?.pause().expect("the leader can be paused");
        None
    });
    pair.expect_hand_over().await?;

    pair.leader.resume()?;
    world.eventually("the former leader stands by", async || pair.leader.get("/readyz").await).await?;
    pair.finish().await
}
