//! What the operator uses while nothing happens.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use nodetide_e2e::{
    cloud::{Group, Provider},
    kubelet::UNATTENDED_NAMESPACE,
    operator::Launch,
    resources,
    workloads::App,
    world::World,
};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{Figures, LIMIT, pool, responses::reaction_seconds, settle};

const GROUPS: u32 = 30;
const PODS_PER_NODE: usize = 30;
const MINUTE: Duration = Duration::from_secs(60);

/// Ten pools in three zones, three quarters full.
async fn populate(world: &World, nodes: u32) -> Result<()> {
    for number in 0..GROUPS {
        let size = (nodes + number) / GROUPS;
        let zones = vec![Provider::Aws.zone((number % 3).try_into()?)];
        let group = Group { size, zones, ..pool(&format!("pool-{number}"), &(number / 3).to_string()) };
        world.manage(group, json!({"maxSize": 1000})).await?;
    }
    world.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": UNATTENDED_NAMESPACE}})).await?;
    let nodes = world.kubelet.nodes();
    let pods = nodes.iter().cycle().take(nodes.len() * PODS_PER_NODE).enumerate();
    let create = async |(number, node): (usize, &String)| world.api.create(&resident(number, node)).await.map(drop);
    stream::iter(pods).map(create).buffer_unordered(8).try_collect().await
}

/// A large cluster gets a few pods, and is then left alone.
pub async fn large(world: &World, nodes: u32) -> Result<Figures> {
    populate(world, nodes).await?;
    let operator = world.operate(json!({})).await?;
    let reaction = reaction_seconds(world).await?;
    let cpu_before = operator.cpu_time()?;
    sleep(MINUTE).await;
    Ok(vec![
        ("reaction_s", reaction),
        ("idle_cpu_s_per_min", (operator.cpu_time()? - cpu_before).as_secs_f64()),
        ("peak_mib", operator.peak_memory_mib()?),
    ])
}

/// The API server of a large cluster restarts after a change that the operator has missed, so its watch cannot resume.
pub async fn relist(world: &mut World, nodes: u32) -> Result<Figures> {
    populate(world, nodes).await?;
    world.apply(&resources::config(json!({}))).await?;
    let operator = world.launch(&Launch { arguments: vec!["--log-level=debug".into()], ..Launch::default() })?;
    world.until_condition(resources::CONFIG, "Ready", "True").await?;
    settle(world, 15).await?;
    let before = operator.peak_memory_mib()?;

    world.plane.stop_api_server();
    operator.pause()?;
    world.plane.start_api_server().await?;
    world.api.create(&App::new("missed", "100m", "64Mi").pod()).await?;
    // A server can replay only what has happened since it started.
    world.plane.start_api_server().await?;
    operator.resume()?;
    let lists = || operator.log().matches(r#"listed kind="pods""#).count();
    world.until_within(LIMIT, "the pods are listed again", || lists() > 1).await?;
    settle(world, 15).await?;
    Ok(vec![("peak_before_mib", before), ("peak_after_mib", operator.peak_memory_mib()?)])
}

/// A bound pod that is as bulky as real ones, with settings, probes and a volume. A hundred make an app.
fn resident(number: usize, node: &str) -> Value {
    let app = format!("service-{}", number / 100);
    let env: Vec<_> = (0..10).map(|n| json!({"name": format!("OPTION_{n}"), "value": format!("{app}.{n}")})).collect();
    let probe = json!({"httpGet": {"path": "/ready", "port": 8080}});
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": app, "controller": true});
    App::new(&app, "100m", "256Mi")
        .metadata(json!({
            "name": format!("{app}-{number}"),
            "namespace": UNATTENDED_NAMESPACE,
            "labels": {"pod-template-hash": "5b8f7d9c4", "tier": "backend"},
            "ownerReferences": [owner],
        }))
        .spec(json!({"nodeName": node, "volumes": [{"name": "settings", "configMap": {"name": app}}]}))
        .container(json!({
            "env": env,
            "ports": [{"containerPort": 8080}],
            "livenessProbe": probe,
            "readinessProbe": probe,
            "volumeMounts": [{"name": "settings", "mountPath": "/settings"}],
        }))
        .pod()
}

/// Sixty empty groups in each cloud, with a plan every second. Those on AWS have instance requirements.
pub async fn quiet(world: &World) -> Result<Figures> {
    for number in 0..60 {
        let group = Group { by_requirements: true, ..Group::new(Provider::Aws, &format!("group-{number}")) };
        world.manage(group, json!({})).await?;
        world.manage(Group::new(Provider::Azure, &format!("set-{number}")), json!({})).await?;
    }
    world.operate(json!({"scanInterval": "1s"})).await?;
    settle(world, 20).await?;

    let start = Instant::now();
    sleep(2 * MINUTE).await;
    let per_minute =
        |provider| world.cloud.calls(|call| call.provider == provider && call.at > start).len() as f64 / 2.0;
    Ok(vec![("aws_calls_per_min", per_minute(Provider::Aws)), ("azure_calls_per_min", per_minute(Provider::Azure))])
}
