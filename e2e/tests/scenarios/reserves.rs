//! Nodes that no pod asks for: headroom and scheduled minimums.

use anyhow::Result;
use jiff::{Timestamp, ToSpan, Zoned};
use nodetide_e2e::{cloud::Provider, resources::policy_url, world::World};
use serde_json::json;

use crate::{eager, group, run_web, stopped};

on_both_clouds!(headroom_is_bought_kept_refilled_and_given_back, a_schedule_raises_the_minimum_while_its_window_lasts);

async fn headroom_is_bought_kept_refilled_and_given_back(provider: Provider) -> Result<()> {
    let world = World::start_reusing().await?;
    let headroom = json!([{"replicas": 2, "requests": {"cpu": "3", "memory": "1Gi"}}]);
    world.manage(group(provider, "general", 0), json!({"headroom": headroom})).await?;
    world.operate(eager()).await?;

    world.until("two nodes stand by", || world.kubelet.nodes().len() == 2).await?;
    world.hold_sizes(4, &[2]).await?;
    assert!(world.api.list("/api/v1/pods").await?.is_empty(), "headroom takes no placeholder pods");

    run_web(&world, 1).await?;
    world.until_sizes(&[3]).await?;
    assert!(stopped(&world, "general").is_empty());

    world.api.patch(&policy_url("general"), &json!({"spec": {"headroom": null}})).await?;
    world.until_sizes(&[1]).await?;
    world.finish()
}

async fn a_schedule_raises_the_minimum_while_its_window_lasts(provider: Provider) -> Result<()> {
    const TIME_ZONE: &str = "Asia/Kolkata";
    let daily = |opens: &Zoned, seconds: i64, min_size: u32| {
        let (schedule, duration) = (opens.strftime("%-M %-H * * *").to_string(), format!("{seconds}s"));
        json!({"schedule": schedule, "duration": duration, "timeZone": TIME_ZONE, "minSize": min_size})
    };
    let (world, url) = (World::start_reusing().await?, policy_url("general"));
    let opened = Timestamp::now().in_tz(TIME_ZONE)?.with().second(0).build()?;
    let later = daily(&opened.checked_add(2.hours())?, 3600, 9);
    world.manage(group(provider, "general", 0), json!({"schedules": [daily(&opened, 3600, 2), later]})).await?;
    world.operate(eager()).await?;
    world.until("two nodes stand by", || world.kubelet.nodes().len() == 2).await?;

    // The window now ends a few seconds from here, so it is the clock that closes it and not the edit.
    let length = Timestamp::now().duration_since(opened.timestamp()).as_secs() + 6;
    let closes = opened.timestamp().checked_add((length - 1).seconds())?;
    world.api.patch(&url, &json!({"spec": {"schedules": [daily(&opened, length, 2), later]}})).await?;
    world.until("a node is removed", || world.cloud.size("general") != 2).await?;
    assert!(Timestamp::now() >= closes, "a node was removed within the window");
    world.until_sizes(&[0]).await?;
    world.finish()
}
