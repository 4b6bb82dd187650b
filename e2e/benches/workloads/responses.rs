//! How soon the operator answers: a pod, a stock-out, idle nodes, or the end of its leader.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use nodetide_e2e::{
    cloud::{Group, Provider},
    kubelet::Fate,
    resources,
    workloads::App,
    world::World,
};
use serde_json::json;

use crate::{Figures, LIMIT, growth_only, pool, seconds_to_last_change, settle, total_size};

/// The pods that [`reaction_seconds`] times, one in each of the pools `0`, `1` and so on.
const PROBES: usize = 7;
const MISFITS: usize = 10_000;

/// An almost empty cluster.
pub async fn react(world: &World) -> Result<Figures> {
    for number in 0..PROBES {
        world.manage(pool(&format!("pool-{number}"), &number.to_string()), json!({})).await?;
    }
    let operator = world.operate(growth_only()).await?;
    Ok(vec![("reaction_s", reaction_seconds(world).await?), ("peak_mib", operator.peak_memory_mib()?)])
}

/// The same beside pods that all differ and fit nowhere: half are too large, and half select no node.
///
/// They are marked as refused here and name no scheduler that runs, so that the real one's queue is not what is timed.
pub async fn misfits(world: &World) -> Result<Figures> {
    for number in 0..PROBES {
        world.manage(pool(&format!("pool-{number}"), &number.to_string()), json!({})).await?;
    }
    let refused =
        json!({"status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}});
    let create = async |number: usize| {
        let name = format!("misfit-{number}");
        let app = if number.is_multiple_of(2) {
            App::new(&name, &format!("{}m", 500_000 + number), "128Mi")
        } else {
            App::new(&name, "100m", "128Mi").spec(json!({"nodeSelector": {"pool": name}}))
        };
        world.api.create(&app.spec(json!({"schedulerName": "absent"})).pod()).await?;
        world.api.patch(&format!("/api/v1/namespaces/default/pods/{name}/status"), &refused).await.map(drop)
    };
    stream::iter(0..MISFITS).map(create).buffer_unordered(8).try_collect::<()>().await?;

    let start = Instant::now();
    world.operate(growth_only()).await?;
    let reaction = reaction_seconds(world).await?;
    tokio::time::sleep_until((start + Duration::from_secs(60)).into()).await;
    let events = world.api.list("/api/v1/events?fieldSelector=reason=NotTriggerScaleUp").await?.len();
    Ok(vec![("reaction_s", reaction), ("events_per_s", events as f64 / start.elapsed().as_secs_f64())])
}

/// The median time from creating a pod that fits on no node until its group is resized.
pub async fn reaction_seconds(world: &World) -> Result<f64> {
    let mut times = Vec::new();
    for number in 0..PROBES {
        // At a random moment, so that no timer of the operator's is favoured.
        tokio::time::sleep(Duration::from_millis(fastrand::u64(1000..4000))).await;
        let name = format!("probe-{number}");
        let pod = App::one_per_node(&name).spec(json!({"nodeSelector": {"pool": number.to_string()}})).pod();
        let start = Instant::now();
        world.api.create(&pod).await?;
        world.until_running(&name, 1).await?;
        times.push(seconds_to_last_change(world, start)?);
    }
    times.sort_by(f64::total_cmp);
    Ok(times[PROBES / 2])
}

/// Three preferred groups have no capacity, and a fourth has.
pub async fn stock_out(world: &World) -> Result<Figures> {
    for zone in 0..3 {
        let group =
            Group { zones: vec![Provider::Aws.zone(zone)], capacity: 0, ..pool(&format!("spot-{zone}"), "spot") };
        world.manage(group, json!({"priority": 50})).await?;
    }
    world.manage(pool("on-demand", "on-demand"), json!({"priority": 10})).await?;
    world.operate(growth_only()).await?;
    settle(world, 2).await?;

    let start = Instant::now();
    world.apply(&App::one_per_node("web").deployment(1)).await?;
    world.until("the fourth group is asked", || world.cloud.size("on-demand") == 1).await?;
    let fallback = start.elapsed().as_secs_f64();
    world.until_sizes(&[1, 0, 0, 0]).await?;
    Ok(vec![("fallback_s", fallback), ("withdrawn_s", start.elapsed().as_secs_f64())])
}

/// Sixty nodes hold 180 pods, which twenty could.
pub async fn shrink(world: &World) -> Result<Figures> {
    world.manage(Group { size: 60, ..Group::new(Provider::Aws, "general") }, json!({})).await?;
    let names: Vec<_> = (0..6).map(|number| format!("app-{number}")).collect();
    for name in &names {
        let app = App::new(name, "430m", "1Gi").spec(json!({"terminationGracePeriodSeconds": 2}));
        world.apply(&app.deployment(30)).await?;
        world.apply(&app.budget(json!({"maxUnavailable": "25%"}))).await?;
    }
    let all_run = || names.iter().all(|name| world.kubelet.running(name) == 30);
    world.until_within(LIMIT, "every pod runs", all_run).await?;

    let start = Instant::now();
    let eager =
        json!({"unneededTime": "10s", "delayAfterAdd": "10s", "utilizationThreshold": 1, "budgets": [{"nodes": "10"}]});
    world.operate(json!({"scaleDown": eager})).await?;
    settle(world, 45).await?;
    ensure!(all_run() && world.kubelet.departed(Fate::Deleted).is_empty(), "pods were lost");
    Ok(vec![
        ("settled_s", seconds_to_last_change(world, start)?),
        ("nodes", total_size(world)),
        ("nodes_needed", 20.0),
        ("evictions", world.kubelet.departed(Fate::Evicted).len() as f64),
        ("evictions_needed", 120.0),
    ])
}

/// The time from a signal to the leader until its standby holds the Lease.
pub async fn hand_over(world: &World) -> Result<Figures> {
    world.manage(Group::new(Provider::Aws, "general"), json!({})).await?;
    world.apply(&resources::config(json!({}))).await?;
    let first = world.launch_replica().await?;
    let mut leader = world.until_leader_other_than("").await?;
    let second = world.launch_replica().await?;

    let start = Instant::now();
    first.terminate().await?;
    leader = world.until_leader_other_than(&leader).await?;
    let after_sigterm = start.elapsed().as_secs_f64();

    world.launch_replica().await?;
    let start = Instant::now();
    second.kill().await?;
    world.until_leader_other_than(&leader).await?;
    Ok(vec![("after_sigterm_s", after_sigterm), ("after_sigkill_s", start.elapsed().as_secs_f64())])
}
