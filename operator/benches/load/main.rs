//! The memory and time that the operator takes to load a cluster ten times as large as Kubernetes supports.
//!
//! The real binary lists it from a stand-in for the API server. There is no policy, so no cloud is called.

mod api_server;
mod objects;

use std::{fs, path::Path, process::Stdio, time::Instant};

use anyhow::{Context, Result, bail};
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

/// The name by which `make bench-core ONLY=` picks this benchmark.
const NAME: &str = "load";
/// Linux reports CPU time in hundredths of a second.
const TICKS_PER_SECOND: f64 = 100.0;

#[tokio::main]
async fn main() -> Result<()> {
    let filters: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    if !filters.is_empty() && !filters.iter().any(|filter| filter == NAME) {
        return Ok(());
    }
    let directory = tempfile::tempdir()?;
    let kubeconfig = directory.path().join("kubeconfig");
    write_kubeconfig(&kubeconfig, &api_server::start().await?)?;

    let began = Instant::now();
    let mut operator = start_operator(&kubeconfig)?;
    wait_until_synced(&mut operator).await?;
    let seconds = began.elapsed().as_secs_f64();
    let pid = operator.id().context("the operator has exited")?;
    println!(
        "{NAME}: {} nodes and {} pods: {} MiB at peak, {seconds:.1} s, {:.1} s of the operator's CPU time",
        objects::NODES,
        objects::PODS,
        peak_mib(pid)?,
        cpu_seconds(pid)?
    );
    Ok(())
}

fn write_kubeconfig(path: &Path, server: &str) -> Result<()> {
    let kubeconfig = json!({
        "current-context": "bench",
        "contexts": [{"name": "bench", "context": {"cluster": "bench"}}],
        "clusters": [{"name": "bench", "cluster": {"server": server}}],
    });
    Ok(fs::write(path, kubeconfig.to_string())?)
}

fn start_operator(kubeconfig: &Path) -> Result<Child> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_nodetide"));
    command.args(["run", "--leader-elect=false", "--http-address=127.0.0.1:0"]);
    command.env_clear().env("KUBECONFIG", kubeconfig).env("AWS_EC2_METADATA_DISABLED", "true");
    Ok(command.stderr(Stdio::piped()).kill_on_drop(true).spawn()?)
}

/// Follows the log until the operator has listed everything. An object that it skipped would flatter the figures.
async fn wait_until_synced(operator: &mut Child) -> Result<()> {
    let mut log = BufReader::new(operator.stderr.as_mut().context("the operator has no log")?).lines();
    while let Some(line) = log.next_line().await? {
        if line.contains("WARN") || line.contains("ERROR") {
            bail!("the operator has a problem: {line}");
        }
        if line.contains("caches have synced") {
            return Ok(());
        }
    }
    bail!("the operator has exited")
}

fn peak_mib(pid: u32) -> Result<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("there is no VmHWM")?;
    let kib: u64 = peak.trim_end_matches("kB").trim().parse()?;
    Ok(kib / 1024)
}

fn cpu_seconds(pid: u32) -> Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let fields: Vec<&str> = stat.split(' ').collect();
    let (user, system): (f64, f64) = (fields[13].parse()?, fields[14].parse()?);
    Ok((user + system) / TICKS_PER_SECOND)
}
