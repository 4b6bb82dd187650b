//! A group sleeps through a window, and wakes.

use anyhow::Result;
use jiff::Timestamp;
use nodetide_e2e::{cloud::Provider, operator::Launch, resources::policy_url, workloads::App, world::World};
use serde_json::{Value, json};

use crate::{command_line::until_it_says, growth_only, pool, run_web, sizes_written, until_at_work};

#[tokio::test]
async fn a_group_sleeps_but_for_the_node_of_dns_and_its_pods_buy_nothing_until_it_wakes() -> Result<()> {
    let (world, url) = (World::start_reusing().await?, policy_url("day"));
    world.manage(pool(Provider::Aws, "day", 3), json!({"minSize": 2, "priority": 10})).await?;
    world.manage(pool(Provider::Azure, "other", 0), json!({})).await?;
    let dns = App::one_per_node("dns").metadata(json!({"labels": {"k8s-app": "kube-dns"}}));
    world.apply(&dns.deployment(1)).await?;
    world.until_running("dns", 1).await?;
    run_web(&world, 2).await?;
    let first = world.operate(growth_only()).await?;

    let opens = Timestamp::now().strftime("%-M %-H * * *").to_string();
    let night = json!({"schedule": opens, "duration": "1h", "maxSize": 0});
    world.api.patch(&url, &json!({"spec": {"schedules": [night]}})).await?;
    world.until_sizes(&[1, 0]).await?;
    world.until_condition(&url, "AtMaximum", "ScheduledMaximum").await?;
    until_it_says(&world, &["plan"], "the pod was displaced from day, whose size a schedule limits to 0 until").await?;
    let says_why = |policy: &Value| policy["status"]["groups"][0]["kept"][0]["reason"] == "LastNodeForEssentialPod";
    world.until_object(&url, "the last node says why it stays", says_why).await?;

    // A new leader meets the displaced pods, and then a rollout gives them another ReplicaSet.
    first.kill().await?;
    world.launch(&Launch::default())?;
    until_at_work(&world, "other").await?;
    world.apply(&App::one_per_node("web").container(json!({"image": "web:2"})).deployment(2)).await?;
    world.hold_sizes(5, &[1, 0]).await?;

    // Another pod still gets a node. Its priority keeps the scheduler from giving that to a displaced pod.
    let urgent = App::new("urgent", "1500m", "1Gi").spec(json!({"priorityClassName": "system-cluster-critical"}));
    world.apply(&urgent.spec(json!({"nodeSelector": {"pool": "other"}})).deployment(1)).await?;
    world.until_running("urgent", 1).await?;
    assert_eq!(sizes_written(&world, "other"), [1]);

    world.api.patch(&url, &json!({"spec": {"schedules": null}})).await?;
    world.until("the displaced pods run", || world.kubelet.running("web") >= 2).await?;
    assert_eq!((world.cloud.size("other"), world.kubelet.running("dns")), (1, 1));
    world.finish()
}
