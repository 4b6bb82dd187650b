//! What Argo CD and Flux make of the statuses that the operator writes.

use std::fs;

use anyhow::Result;
use nodetide_e2e::{
    cloud::{Group, Provider},
    resources::{CONFIG, config, policy, policy_url},
    tools::{KUBECTL, Tool},
    world::World,
};
use serde_json::{Value, json};

use crate::{read, render, run, run_aside};

const LUA: Tool = Tool { program: "lua", package: "lua" };

fn lua_literal(value: &Value) -> String {
    let table = |entries: Vec<String>| format!("{{{}}}", entries.join(","));
    match value {
        Value::Null => "nil".to_owned(),
        Value::String(text) => format!("\"{}\"", text.bytes().map(|byte| format!("\\{byte:03}")).collect::<String>()),
        Value::Array(items) => table(items.iter().map(lua_literal).collect()),
        Value::Object(fields) => table(
            fields.iter().map(|(key, it)| format!("[{}]={}", lua_literal(&json!(key)), lua_literal(it))).collect(),
        ),
        plain => plain.to_string(),
    }
}

/// Runs the health check with no more of Lua's library than Argo CD gives it.
fn argo_health(world: &World, resource: &Value) -> Result<String> {
    let (check, resource) = (lua_literal(&json!(read("config/argocd/health/health.lua")?)), lua_literal(resource));
    let script = world.plane.directory().join("health.lua");
    // Lua 5.1, which Argo CD has, confines a chunk in another way than later versions.
    let program = format!(
        "local source, env = {check}, {{obj = {resource}, ipairs = ipairs}}
         local check = setfenv and setfenv(loadstring(source), env) or load(source, 'health', 't', env)
         io.write(check().status)"
    );
    fs::write(&script, program)?;
    run(LUA.command()?.arg(script))
}

/// The verdict of kstatus, having checked the rules that it relies on.
fn kstatus(resource: &Value) -> &'static str {
    let (status, generation) = (&resource["status"], &resource["metadata"]["generation"]);
    if status["observedGeneration"] != *generation {
        assert!(status["observedGeneration"].is_i64(), "without it, kstatus takes a new resource to be current");
        return "InProgress";
    }
    let conditions = status["conditions"].as_array().unwrap();
    assert!(conditions.iter().all(|condition| condition["observedGeneration"] == *generation), "{status}");
    let of = |kind: &str| conditions.iter().find(|it| it["type"] == kind).map(|it| it["status"].as_str().unwrap());
    match (of("Ready"), of("Reconciling"), of("Stalled")) {
        (Some("True"), None, None) => "Current",
        (Some("False" | "Unknown"), Some("True"), None) => "InProgress",
        (Some("False"), None, Some("True")) => "Failed",
        broken => panic!("Ready, Reconciling and Stalled are {broken:?}"),
    }
}

/// Waits until `Ready` has this status or reason, then asks both tools.
async fn verdicts(world: &World, url: &str, ready: &str) -> Result<(&'static str, String)> {
    world.until_condition(url, "Ready", ready).await?;
    let resource = world.api.get(url).await?;
    Ok((kstatus(&resource), argo_health(world, &resource)?))
}

#[tokio::test]
async fn health_follows_creation_edits_failure_and_recovery_and_a_sync_shows_no_diff() -> Result<()> {
    let (world, url) = (World::start().await?, policy_url("general"));
    let (waiting, well, failed) = (
        ("InProgress", "Progressing".to_owned()),
        ("Current", "Healthy".to_owned()),
        ("Failed", "Degraded".to_owned()),
    );
    world.add(Group { size: 1, ..Group::new(Provider::Azure, "general") }).await?;
    let unseen = world.api.apply(&policy(Provider::Azure, "general", json!({}))).await?;
    assert_eq!((kstatus(&unseen), argo_health(&world, &unseen)?), waiting);
    world.launch(&Default::default())?;
    assert_eq!(verdicts(&world, &url, "NoConfig").await?, waiting);

    let bad_window = json!([{"nodes": "1", "schedule": "0 0 * * *", "duration": "1h", "timeZone": "Nowhere/Land"}]);
    world.apply(&config(json!({"scaleDown": {"budgets": bad_window}}))).await?;
    assert_eq!(verdicts(&world, CONFIG, "InvalidSpec").await?, failed);
    world.apply(&config(json!({}))).await?;
    assert_eq!(verdicts(&world, CONFIG, "True").await?, well);
    assert_eq!(verdicts(&world, &url, "True").await?, well);

    let edited =
        world.api.apply(&policy(Provider::Azure, "general", json!({"azure": {"scaleSets": ["typo"]}}))).await?;
    assert_eq!((kstatus(&edited), argo_health(&world, &edited)?), waiting);
    assert_eq!(verdicts(&world, &url, "GroupNotFound").await?, failed);
    world.apply(&policy(Provider::Azure, "general", json!({}))).await?;
    assert_eq!(verdicts(&world, &url, "True").await?, well);

    let file = world.plane.directory().join("resources.json");
    let items = [config(json!({})), policy(Provider::Azure, "general", json!({}))];
    fs::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string())?;
    let arguments = format!("--server-side --filename={}", file.display());
    run_aside(world.plane.command(KUBECTL)?, &format!("apply {arguments}")).await?;
    // A status write between kubectl's two reads would show as a difference.
    let diff = async || run_aside(world.plane.command(KUBECTL)?, &format!("diff {arguments}")).await;
    assert_eq!(world.eventually("a sync shows no diff", diff).await?, "");
    assert_eq!(world.api.get(&url).await?["metadata"]["generation"], 3);
    world.finish()
}

#[test]
fn the_examples_pass_values_that_the_chart_takes() -> Result<()> {
    let examples = [
        ("config/argocd/application.yaml", "/spec/source/helm/valuesObject", "eks.amazonaws.com/role-arn"),
        ("config/flux/release.yaml", "/spec/values", "azure.workload.identity/client-id"),
    ];
    for (path, pointer, annotation) in examples {
        let objects: Vec<Value> = serde_saphyr::from_multiple(&read(path)?)?;
        let values = objects.iter().find_map(|object| object.pointer(pointer)).unwrap();
        assert!(render(&[&format!("--set-json={values}")])?.contains(annotation), "{path}");
    }
    Ok(())
}
