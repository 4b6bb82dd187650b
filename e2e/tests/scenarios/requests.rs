//! Nodes that are due on request, for a condition, their age or their image, and what users are told of them.

use std::process::Stdio;

use anyhow::{Context, Result};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use nodetide_e2e::{
    cloud::{Group, Provider},
    resources::{self, CONFIG, condition, policy_url},
    workloads::App,
    world::World,
};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines},
    process::{Child, ChildStdout},
};

use crate::{eager, group, growth_only, run_web, sizes_written, stopped, taints};

/// A run of `nodetide`, whose output is read as it comes.
struct Command {
    child: Child,
    stdout: Lines<BufReader<ChildStdout>>,
}

impl Command {
    fn start(world: &World, line: &str) -> Result<Self> {
        let mut command = tokio::process::Command::from(world.nodetide()?);
        command.args(line.split(' ')).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut child = command.spawn()?;
        let stdout = BufReader::new(child.stdout.take().context("it has no standard output")?).lines();
        Ok(Self { child, stdout })
    }

    /// Reads on to the next line that has these words.
    async fn until_it_says(&mut self, words: &str) -> Result<()> {
        let mut said = Vec::new();
        while let Some(line) = self.stdout.next_line().await? {
            if line.contains(words) {
                return Ok(());
            }
            said.push(line);
        }
        anyhow::bail!("it ended without saying {words:?}, after {said:#?}")
    }

    /// Waits for its end, and checks its exit code and its standard error.
    async fn ends_with(self, code: i32, words: &str) -> Result<()> {
        let output = self.child.wait_with_output().await?;
        let stderr = String::from_utf8(output.stderr)?;
        anyhow::ensure!(output.status.code() == Some(code) && stderr.contains(words), "{}: {stderr}", output.status);
        Ok(())
    }
}

/// A world whose group `general` has this many nodes, with a pod of `web` on each. Also gives the nodes' names.
async fn busy_world(nodes: u32) -> Result<(World, Vec<String>)> {
    let world = World::start().await?;
    world.manage(group(Provider::Aws, "general", nodes), json!({})).await?;
    run_web(&world, nodes as usize).await?;
    let mut names: Vec<_> = world.kubelet.nodes().into_iter().collect();
    names.sort();
    Ok((world, names))
}

async fn annotations(world: &World, node: &str) -> Result<Value> {
    Ok(world.api.get(&format!("/api/v1/nodes/{node}")).await?["metadata"]["annotations"].take())
}

async fn set_deadlock(world: &World, node: &str, status: &str) -> Result<()> {
    let condition = json!({"type": "KernelDeadlock", "status": status, "lastTransitionTime": "2020-01-01T00:00:00Z"});
    let patch = json!({"status": {"conditions": [condition]}});
    world.api.patch_strategically(&format!("/api/v1/nodes/{node}/status"), &patch).await.map(drop)
}

fn repair() -> Value {
    json!([{"condition": "KernelDeadlock", "status": "True", "after": "1s"}])
}

#[tokio::test]
async fn a_replacement_is_followed_through_what_holds_it_and_a_removal_buys_nothing() -> Result<()> {
    let (world, nodes) = busy_world(2).await?;
    let budget = |unavailable| App::one_per_node("web").budget(json!({"maxUnavailable": unavailable}));
    world.apply(&budget(0)).await?;
    world.operate(growth_only()).await?;
    world.until_condition(&policy_url("general"), "Ready", "True").await?;

    let mut replace = Command::start(&world, &format!("replace node {} --timeout 2m", nodes[0]))?;
    replace.until_it_says("is due (ReplaceRequested)").await?;
    replace.until_it_says("is held: the PodDisruptionBudget default/web").await?;
    world.apply(&budget(1)).await?;
    for words in ["it waits for a node of aws/us-east-1/general", "draining node", "has gone"] {
        replace.until_it_says(words).await?;
    }
    replace.ends_with(0, "").await?;
    assert_eq!((stopped(&world, "general"), world.cloud.sizes()), (nodes[..1].to_vec(), vec![2]));

    world.scale("web", 1).await?;
    // A pod that is terminating still holds its room.
    let has_one_pod = |list: &Value| list["items"].as_array().is_some_and(|pods| pods.len() == 1);
    world.until_object("/api/v1/namespaces/default/pods", "only one pod is left", has_one_pod).await?;
    let written = sizes_written(&world, "general");
    Command::start(&world, &format!("remove node {} --timeout 2m", nodes[1]))?.ends_with(0, "").await?;
    assert_eq!((stopped(&world, "general"), world.cloud.sizes()), (nodes, vec![1]));
    assert!(sizes_written(&world, "general")[written.len()..].iter().all(|size| *size < 2));
    world.until_running("web", 1).await?;
    world.finish()
}

#[tokio::test]
async fn a_request_is_refused_if_nothing_would_act_on_it_and_outlasts_the_command() -> Result<()> {
    let (world, nodes) = busy_world(1).await?;
    world.add(group(Provider::Aws, "other", 1)).await?;
    let other = world.kubelet.nodes().into_iter().find(|node| *node != nodes[0]).context("there is no other node")?;
    let node = &nodes[0];
    let run = |line: String| Command::start(&world, &line);
    run("replace node absent".into())?.ends_with(1, "there is no node absent").await?;
    run(format!("replace node {node}"))?.ends_with(1, "there is no AutoscalerConfig").await?;
    world.apply(&resources::config(json!({"mode": "DryRun"}))).await?;
    run(format!("replace node {node}"))?.ends_with(1, "is in DryRun").await?;
    world.apply(&resources::config(growth_only())).await?;
    run(format!("replace node {node}"))?.ends_with(1, "no operator has seen the policy general").await?;
    let operator = world.operate(growth_only()).await?;
    world.until_condition(&policy_url("general"), "Ready", "True").await?;
    run(format!("remove node {other}"))?.ends_with(1, "is in no group that a policy manages").await?;
    for node in [node, &other] {
        let annotations = annotations(&world, node).await?.to_string();
        assert!(!annotations.contains("nodetide.io"), "{annotations}");
    }

    operator.kill().await?;
    run(format!("remove node {node} --no-wait"))?.ends_with(0, "").await?;
    let mut later = run(format!("replace node {node} --timeout 1s"))?;
    later.until_it_says("in place of its removal").await?;
    later.ends_with(3, "no operator has taken up the request").await?;
    let mut again = run(format!("replace node {node}"))?;
    again.until_it_says("was requested already").await?;
    kill(Pid::from_raw(again.child.id().context("it has ended")?.try_into()?), Signal::SIGINT)?;
    again.ends_with(130, &format!("To withdraw it: kubectl annotate node {node} nodetide.io/replace-")).await?;
    let annotations = annotations(&world, node).await?;
    assert_eq!(
        (&annotations["nodetide.io/replace"], &annotations["nodetide.io/remove"]),
        (&json!("true"), &Value::Null)
    );
    world.finish()
}

#[tokio::test]
async fn repair_stops_while_many_nodes_have_the_fault_and_goes_on_when_one_is_left() -> Result<()> {
    let (world, nodes) = busy_world(3).await?;
    for node in &nodes[..2] {
        set_deadlock(&world, node, "True").await?;
    }
    world.operate(json!({"lifecycle": {"repair": repair()}})).await?;
    let policy = policy_url("general");
    let stop = world.until_condition(&policy, "ReplacementStopped", "TooManyUnhealthy").await?;
    assert!(stop["message"].to_string().contains("repair has stopped, as 2 of 3 nodes"), "{stop}");
    world.until_event("ReplacementStopped").await?;
    assert_eq!(condition(&world.api.get(&policy).await?, "Ready")["status"], "True");
    assert_eq!((sizes_written(&world, "general"), stopped(&world, "general")), (vec![], vec![]));

    set_deadlock(&world, &nodes[1], "False").await?;
    world.until("the sick node is terminated", || stopped(&world, "general") == nodes[..1]).await?;
    world.until_running("web", 3).await?;
    let is_over = |policy: &Value| ["NodesDue", "ReplacementStopped"].iter().all(|it| condition(policy, it).is_null());
    world.until_object(&policy, "no node is due", is_over).await?;
    world.finish()
}

#[tokio::test]
async fn a_budget_holds_nodes_for_the_reasons_that_it_lists_only() -> Result<()> {
    let (world, nodes) = busy_world(2).await?;
    let budgets = json!([{"nodes": "0", "reasons": ["Expired"]}]);
    let config = json!({"lifecycle": {"maxAge": "1s"}, "scaleDown": {"enabled": false, "budgets": budgets}});
    let operator = world.operate(config).await?;
    let both_wait = |policy: &Value| policy["status"]["groups"][0]["due"]["waiting"] == 2;
    let policy = world.until_object(&policy_url("general"), "both nodes wait", both_wait).await?;
    assert_eq!(policy["status"]["summary"], "Rolling: general: 0 up to date, 0 being replaced, 2 waiting");
    assert_eq!(policy["status"]["groups"][0]["kept"][0]["reason"], "DrainBudgetReached");
    let is_exported = async || {
        let metrics = operator.get("/metrics").await?;
        anyhow::ensure!(metrics.contains(r#"reason="Expired",state="Waiting"} 2"#), "{metrics}");
        Ok(())
    };
    world.eventually("the metrics count them", is_exported).await?;
    assert_eq!((sizes_written(&world, "general"), stopped(&world, "general")), (vec![], vec![]));

    // Every new node would be due as soon as it joined, so this one is emptied, and needs none.
    world.scale("web", 0).await?;
    Command::start(&world, &format!("remove node {} --timeout 2m", nodes[0]))?.ends_with(0, "").await?;
    assert_eq!(stopped(&world, "general"), nodes[..1]);
    world.finish()
}

#[tokio::test]
async fn a_dry_run_reports_every_due_node_and_touches_nothing() -> Result<()> {
    let (world, nodes) = busy_world(4).await?;
    set_deadlock(&world, &nodes[0], "True").await?;
    for (node, annotation) in nodes[1..].iter().zip(["nodetide.io/replace=true", "nodetide.io/remove=true"]) {
        world.plane.kubectl(&["annotate", "node", node, annotation]).await?;
    }
    let lifecycle = json!({"maxAge": "1s", "repair": repair()});
    world.operate(json!({"mode": "DryRun", "lifecycle": lifecycle})).await?;
    let has_all = |policy: &Value| policy["status"]["groups"][0]["due"]["reasons"][3]["nodes"] == 1;
    let policy = world.until_object(&policy_url("general"), "each node has its reason", has_all).await?;
    let reasons = policy["status"]["groups"][0]["due"]["reasons"].as_array().context("there are no reasons")?;
    let reasons: Vec<_> = reasons.iter().map(|entry| &entry["reason"]).collect();
    assert_eq!(reasons, ["Unhealthy", "ReplaceRequested", "RemoveRequested", "Expired"]);
    world.until_object(CONFIG, "the config counts them", |config| config["status"]["nodes"]["due"] == 4).await?;
    world.until_event("WouldScaleUp").await?;
    assert!(world.until_event("NodeDue").await?["message"].to_string().contains("DryRun leaves it alone"));

    let mut explain = Command::start(&world, &format!("explain node {}", nodes[0]))?;
    explain.until_it_says("(Unhealthy): it has the condition KernelDeadlock=True").await?;
    world.hold_sizes(2, &[4]).await?;
    let nodes = world.api.get("/api/v1/nodes").await?;
    assert!(taints(&nodes).is_empty() && !nodes.to_string().contains("nodetide.io/due"));
    assert!(sizes_written(&world, "general").is_empty() && world.kubelet.departures().is_empty());
    world.finish()
}

#[tokio::test]
async fn a_node_that_is_out_of_date_is_explained_from_a_snapshot_and_its_roll_is_announced() -> Result<()> {
    let (world, nodes) = busy_world(1).await?;
    let policy = policy_url("general");
    world.operate(eager()).await?;
    world.until_condition(&policy, "Ready", "True").await?;
    world.cloud.with("general", Group::release);
    world.until_object(&policy, "it is counted", |policy| policy["status"]["summary"] == "1 node out of date").await?;

    let snapshot = world.plane.directory().join("snapshot.json");
    let output = tokio::process::Command::from(world.nodetide()?).arg("snapshot").output().await?;
    std::fs::write(&snapshot, output.stdout)?;
    let mut explain = Command::start(&world, &format!("explain node {} -f {}", nodes[0], snapshot.display()))?;
    explain.until_it_says("It is out of date: ").await?;
    explain.until_it_says("set lifecycle.outOfDate to Replace").await?;
    let mut plan = Command::start(&world, &format!("plan -f {}", snapshot.display()))?;
    plan.until_it_says("1 node out of date, and not due").await?;

    world.api.patch(&policy, &json!({"spec": {"lifecycle": {"outOfDate": "Replace"}}})).await?;
    world.until_event("RollStarted").await?;
    assert!(world.until_event("RollEnded").await?["message"].to_string().contains("is complete"));
    world.finish()
}
