//! The alerts and the dashboard, against promtool and against what a running operator exports.

use std::{fs, path::Path, process::Command, sync::Mutex};

use anyhow::{Context, Result, ensure};
use nodetide_e2e::{
    cloud::{Group, Provider},
    workloads::App,
    world::World,
};
use regex::Regex;
use serde_json::{Value, json};

use crate::{read, render, run};

/// promtool from `PATH`. conda-forge lacks it, so failing that it is unpacked from Debian's package, without root.
fn promtool() -> Result<Command> {
    static UNPACKING: Mutex<()> = Mutex::new(());
    if Command::new("promtool").arg("--version").output().is_ok() {
        return Ok(Command::new("promtool"));
    }
    let _turn = UNPACKING.lock();
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("promtool");
    let program = directory.join("usr/bin/promtool");
    if !program.exists() {
        fs::create_dir_all(directory.join("lists/partial"))?;
        let script = r#"cd "$0" && fetch() { apt-get -qq -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD" "$@"; } &&
            fetch update && { fetch download promtool || fetch download prometheus; } && dpkg-deb --extract ./*.deb ."#;
        run(Command::new("sh").args(["-c", script]).arg(&directory))
            .context("install promtool, which comes with Prometheus")?;
    }
    Ok(Command::new(program))
}

#[test]
fn alerts_fire_on_lasting_trouble_only() -> Result<()> {
    run(promtool()?.args(["test", "rules", "e2e/tests/install/alerts.yaml"])).map(drop)
}

/// The alerts' and the dashboard's queries, as the chart ships them.
fn queries() -> Result<Vec<String>> {
    let rendered = render(&["--set=monitoring.alerts=true,monitoring.dashboard=true,monitoring.serviceMonitor=true"])?;
    let objects: Vec<Value> = serde_saphyr::from_multiple(&rendered)?;
    let of = |kind: &str| objects.iter().find(|object| object["kind"] == kind).unwrap();
    assert_eq!(of("ServiceMonitor")["spec"]["selector"]["matchLabels"], of("Service")["metadata"]["labels"]);
    assert_eq!(of("ServiceMonitor")["spec"]["endpoints"][0]["port"], of("Service")["spec"]["ports"][0]["name"]);
    let dashboard: Value = serde_json::from_str(of("ConfigMap")["data"]["nodetide.json"].as_str().unwrap())?;
    let targets = dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let rules = of("PrometheusRule")["spec"]["groups"][0]["rules"].as_array().unwrap();
    Ok(targets.chain(rules).map(|it| it["expr"].as_str().unwrap().to_owned()).collect())
}

#[tokio::test]
async fn every_query_parses_and_every_metric_named_anywhere_is_exported() -> Result<()> {
    let (world, queries) = (World::start().await?, queries()?);
    let rules: Vec<_> = queries.iter().map(|query| json!({"record": "query", "expr": query})).collect();
    let file = world.plane.directory().join("queries.json");
    fs::write(&file, json!({"groups": [{"name": "all", "rules": rules}]}).to_string())?;
    run(promtool()?.args(["check", "rules"]).arg(&file))?;

    world.manage(Group::new(Provider::Aws, "general"), json!({"hourlyPrice": "0.2", "minSize": 1})).await?;
    let operator = world.operate(json!({})).await?;
    world.apply(&App::one_per_node("web").deployment(2)).await?;
    world.until_running("web", 2).await?;
    let names = Regex::new(r"\b(nodetide|cluster_autoscaler)_\w+")?;
    let text = queries.join("\n") + &read("docs/metrics.md")?;
    let exported = async || {
        let metrics = operator.get("/metrics").await?;
        for name in names.find_iter(&text).map(|name| name.as_str()) {
            let family = name.strip_suffix("_total").or(name.strip_suffix("_bucket")).unwrap_or(name);
            ensure!(metrics.contains(&format!("# TYPE {family} ")), "{name} is not exported");
        }
        Ok(())
    };
    world.eventually("every metric is exported", exported).await?;
    world.finish()
}
