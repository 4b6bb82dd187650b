//! Stale reads, lost replies, throttling, failing deletions and other writers.

use std::time::Duration;

use anyhow::Result;
use nodetide_e2e::{
    cloud::{CallKind, Fault, Group, Provider},
    resources::policy_url,
    workloads::App,
    world::World,
};
use serde_json::json;

use crate::{DRAINING, eager, group, growth_only, run_web, sizes_written, stopped, taints};

on_both_clouds!(
    stale_reads_never_take_a_group_below_its_minimum,
    a_lost_reply_to_a_removal_lowers_the_size_once,
    nothing_is_written_until_a_read_succeeds,
    an_increase_never_undoes_a_resize_by_hand,
);

async fn stale_reads_never_take_a_group_below_its_minimum(provider: Provider) -> Result<()> {
    let (world, url) = (World::start_reusing().await?, policy_url("general"));
    world.manage(group(provider, "general", 3), json!({"minSize": 2})).await?;
    world.cloud.lock().stale_for = Duration::from_secs(3600);
    world.operate(eager()).await?;

    world.until_sizes(&[2]).await?;
    let reads = || world.cloud.calls(|call| call.kind == CallKind::Read).len();
    let reads_before = reads();
    world.hold_sizes(8, &[2]).await?;
    world.until("stale reads have come in", || reads() > reads_before + 2).await?;
    let totals = world.api.get(&url).await?["status"]["totals"].take();
    assert_eq!([&totals["target"], &totals["ready"], &totals["starting"]], [2, 2, 0], "{totals}");

    world.cloud.heal();
    world.hold_sizes(3, &[2]).await?;
    assert_eq!(world.cloud.calls(|call| matches!(call.kind, CallKind::Resize | CallKind::Remove)).len(), 1);
    world.finish()
}

async fn a_lost_reply_to_a_removal_lowers_the_size_once(provider: Provider) -> Result<()> {
    let world = World::start_reusing().await?;
    let general = Group { listed_for: Duration::from_secs(3600), ..group(provider, "general", 4) };
    world.manage(general, json!({})).await?;
    run_web(&world, 3).await?;
    world.cloud.fail(CallKind::Remove, Fault::ReplyLost, 1);
    world.operate(eager()).await?;

    world.until_sizes(&[3]).await?;
    world.hold_sizes(10, &[3]).await?;
    assert_eq!(stopped(&world, "general").len(), 1);
    world.finish()
}

async fn nothing_is_written_until_a_read_succeeds(provider: Provider) -> Result<()> {
    const RETRY_AFTER: Duration = Duration::from_secs(6);
    let world = World::start_reusing().await?;
    world.manage(group(provider, "general", 6), json!({})).await?;
    world.apply(&App::one_per_node("web").deployment(10)).await?;
    world.cloud.fail(CallKind::Read, Fault::Throttled(RETRY_AFTER), usize::MAX);
    world.operate(growth_only()).await?;

    world.until_condition(&policy_url("general"), "Ready", "CloudUnavailable").await?;
    world.hold(2, "nothing is written", || world.cloud.calls(|call| call.kind.is_write()).is_empty()).await?;
    world.cloud.heal();
    world.until_running("web", 10).await?;
    assert_eq!(sizes_written(&world, "general"), [10]);
    world.until_condition(&policy_url("general"), "Ready", "True").await?;

    // Only Azure says how long to wait.
    let reads = world.cloud.calls(|call| call.kind == CallKind::Read && call.provider == Provider::Azure);
    for pair in reads.windows(2).filter(|pair| pair[0].fault.is_some()) {
        assert!(pair[1].at >= pair[0].at + RETRY_AFTER, "a read came too soon: {pair:#?}");
    }
    world.finish()
}

async fn an_increase_never_undoes_a_resize_by_hand(provider: Provider) -> Result<()> {
    let world = World::start_reusing().await?;
    world.manage(group(provider, "general", 2), json!({})).await?;
    run_web(&world, 2).await?;
    world.operate(growth_only()).await?;
    world.until_condition(&policy_url("general"), "Ready", "True").await?;

    world.cloud.with("general", |group| {
        group.boot = Some(Duration::from_secs(5));
        group.resize(8);
    });
    world.scale("web", 3).await?;
    world.until_running("web", 3).await?;
    assert_eq!(sizes_written(&world, "general"), [8]);
    world.finish()
}

#[tokio::test]
async fn a_resize_between_our_read_and_our_write_is_noticed_on_azure() -> Result<()> {
    let world = World::start_reusing().await?;
    world.manage(group(Provider::Azure, "general", 2), json!({})).await?;
    world.cloud.intercept(|call, groups| {
        let group = groups.get_mut("general").filter(|group| group.resizes.is_empty())?;
        if call.kind == CallKind::Resize {
            group.resize(8);
        }
        None
    });
    world.operate(growth_only()).await?;

    run_web(&world, 3).await?;
    assert_eq!(sizes_written(&world, "general"), [8]);
    world.finish()
}

#[tokio::test]
async fn failed_deletions_do_not_lower_the_next_increase() -> Result<()> {
    let world = World::start_reusing().await?;
    world.manage(group(Provider::Azure, "general", 6), json!({})).await?;
    run_web(&world, 5).await?;
    world.cloud.fail(CallKind::Remove, Fault::OperationFails, usize::MAX);
    world.operate(eager()).await?;

    world.until_event("ScaleDownFailed").await?;
    world.until_object("/api/v1/nodes", "the node is back in service", |it| !taints(it).contains(&DRAINING)).await?;
    world.scale("web", 11).await?;
    world.until_running("web", 11).await?;
    assert!(sizes_written(&world, "general").iter().all(|&size| size > 6));
    assert_eq!(world.cloud.sizes(), [11]);
    world.finish()
}
