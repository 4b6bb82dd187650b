//! Measures the operator on whole workloads, against a real control plane and the emulated AWS.

mod bursts;
mod responses;
mod rest;

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};
use nodetide_e2e::{
    cloud::{Group, Provider},
    world::World,
};
use serde_json::{Value, json};

/// How long a workload may take before it counts as unfinished.
const LIMIT: Duration = Duration::from_secs(600);

#[derive(Parser)]
#[command(about = "Measure nodetide on whole workloads")]
struct Options {
    /// The workloads to run; all, if none is named.
    workloads: Vec<Workload>,
    /// The nodes of `large` and `relist`, which have 30 pods on each.
    #[arg(long, env = "NODES", default_value_t = 1000)]
    nodes: u32,
    /// The seeds of `mixed`, one run each.
    #[arg(long, env = "SEEDS", value_delimiter = ',', default_value = "1,2,3")]
    seeds: Vec<u64>,
    /// Passed by `cargo bench`. `cargo test --all-targets` runs this program without it.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Workload {
    /// From the creation of a pod to the request for its node.
    React,
    /// The same in a large cluster, with CPU at rest and memory.
    Large,
    /// Peak memory in that cluster, before and after every pod is listed again.
    Relist,
    /// A pod's time to its request beside 10,000 that fit nowhere, and the events that those get.
    Misfits,
    /// Twenty teams need nodes of their own at once.
    Teams,
    /// 600 pods, one a node and spread over zones.
    SpreadOut,
    /// What the fleet for a burst of assorted pods costs.
    Mixed,
    /// Sixty nodes are a third full.
    Shrink,
    /// Cloud calls at rest, with sixty groups in each cloud.
    Quiet,
    /// Falling back from groups without capacity.
    StockOut,
    /// From the end of one leader to the start of the next.
    HandOver,
}

/// What a workload measured, by names that end in their unit.
type Figures = Vec<(&'static str, f64)>;

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    if !options.bench {
        return Ok(());
    }
    let workloads = if options.workloads.is_empty() { Workload::value_variants() } else { &options.workloads };
    for &workload in workloads {
        let name = workload.to_possible_value().context("a workload has no name")?.get_name().to_owned();
        match workload {
            Workload::React => measure(&name, responses::react).await?,
            Workload::Large => measure(&name, async |world| rest::large(world, options.nodes).await).await?,
            Workload::Relist => {
                let mut world = World::start().await?;
                let figures = rest::relist(&mut world, options.nodes).await;
                report(&name, world, figures)?;
            }
            Workload::Misfits => measure(&name, responses::misfits).await?,
            Workload::Teams => measure(&name, bursts::teams).await?,
            Workload::SpreadOut => measure(&name, bursts::spread_out).await?,
            Workload::Mixed => {
                for &seed in &options.seeds {
                    measure(&format!("{name} {seed}"), async |world| bursts::mixed(world, seed).await).await?;
                }
            }
            Workload::Shrink => measure(&name, responses::shrink).await?,
            Workload::Quiet => measure(&name, rest::quiet).await?,
            Workload::StockOut => measure(&name, responses::stock_out).await?,
            Workload::HandOver => measure(&name, responses::hand_over).await?,
        }
    }
    Ok(())
}

/// Runs a workload in a world of its own, and prints one line.
async fn measure(name: &str, workload: impl AsyncFnOnce(&World) -> Result<Figures>) -> Result<()> {
    let world = World::start().await?;
    let figures = workload(&world).await;
    report(name, world, figures)
}

fn report(name: &str, world: World, figures: Result<Figures>) -> Result<()> {
    let figures = figures.with_context(|| format!("the workload {name} failed"))?;
    world.finish()?;
    let figures = figures.iter().map(|(name, value)| format!("{name}={}", (value * 1000.0).round() / 1000.0));
    println!("{name:<11} {}", figures.collect::<Vec<_>>().join("  "));
    Ok(())
}

/// An AWS group whose nodes have the label `pool`.
fn pool(name: &str, label: &str) -> Group {
    Group { labels: [("pool".to_owned(), label.to_owned())].into(), ..Group::new(Provider::Aws, name) }
}

/// The default config, but for scale-down.
fn growth_only() -> Value {
    json!({"scaleDown": {"enabled": false}})
}

fn total_size(world: &World) -> f64 {
    world.cloud.sizes().iter().sum::<u32>().into()
}

/// When a group's size was last set or an instance last stopped.
fn last_change(world: &World) -> Option<Instant> {
    let account = world.cloud.lock();
    let resizes = account.groups.values().flat_map(|group| &group.resizes).map(|resize| resize.at);
    resizes.chain(account.groups.values().flat_map(|group| &group.terminations).map(|stop| stop.at)).max()
}

fn seconds_to_last_change(world: &World, start: Instant) -> Result<f64> {
    Ok(last_change(world).context("the cloud was not changed")?.duration_since(start).as_secs_f64())
}

/// Waits until the cloud has been left alone for this long.
async fn settle(world: &World, seconds: u64) -> Result<()> {
    let start = Instant::now();
    let still = || last_change(world).map_or(start, |at| at.max(start)).elapsed().as_secs() >= seconds;
    world.until_within(LIMIT, "the cloud is left alone", still).await
}
