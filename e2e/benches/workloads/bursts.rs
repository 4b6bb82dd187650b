//! Many pods arrive at once: how soon their nodes are asked for, how many, and at what cost.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::try_join_all;
use nodetide_e2e::{
    cloud::{Group, Machine, Provider, Taint},
    workloads::{App, HOSTNAME, ZONE},
    world::World,
};
use serde_json::json;

use crate::{Figures, LIMIT, growth_only, pool, seconds_to_last_change, settle, total_size};

/// About what an EC2 instance takes to join. Each further round of purchases costs as much again.
const BOOT: Option<Duration> = Some(Duration::from_secs(45));

/// Twenty teams with a tainted group each need two nodes each.
pub async fn teams(world: &World) -> Result<Figures> {
    let teams: Vec<_> = (0..20).map(|number| format!("team-{number}")).collect();
    let mut deployments = Vec::new();
    for team in &teams {
        let taints = vec![Taint { key: "pool".into(), value: team.clone(), effect: "NoSchedule".into() }];
        world.manage(Group { boot: BOOT, taints, ..pool(team, team) }, json!({})).await?;
        let placement = json!({"nodeSelector": {"pool": team}, "tolerations": [{"key": "pool", "value": team}]});
        deployments.push(App::new(team, "1200m", "2Gi").spec(placement).deployment(6));
    }
    world.operate(growth_only()).await?;
    settle(world, 5).await?;

    let start = Instant::now();
    try_join_all(deployments.iter().map(|deployment| world.apply(deployment))).await?;
    world.until_within(LIMIT, "every pod runs", || teams.iter().all(|team| world.kubelet.running(team) == 6)).await?;
    let asked = seconds_to_last_change(world, start)?;
    Ok(vec![("all_asked_s", asked), ("nodes", total_size(world)), ("nodes_needed", 40.0)])
}

/// 600 pods, one a node and evenly over three zones.
pub async fn spread_out(world: &World) -> Result<Figures> {
    for group in zonal(Machine::named("m5.xlarge")) {
        world.manage(Group { size: 1, ..group }, json!({"maxSize": 1000})).await?;
    }
    let operator = world.operate(growth_only()).await?;
    settle(world, 5).await?;

    let (start, cpu_before) = (Instant::now(), operator.cpu_time()?);
    world.apply(&App::new("web", "100m", "128Mi").apart(HOSTNAME).spread(ZONE).deployment(600)).await?;
    world.until_within(LIMIT, "every pod runs", || world.kubelet.running("web") == 600).await?;
    Ok(vec![
        ("all_asked_s", seconds_to_last_change(world, start)?),
        ("all_running_s", start.elapsed().as_secs_f64()),
        ("cpu_s", (operator.cpu_time()? - cpu_before).as_secs_f64()),
        ("nodes", total_size(world)),
        ("nodes_needed", 600.0),
    ])
}

/// Millicores and MiB.
type Amounts = [f64; 2];

/// Two dozen Deployments of assorted shapes, and six machine types in three zones that all start from zero.
pub async fn mixed(world: &World, seed: u64) -> Result<Figures> {
    const AGENT: Amounts = [200.0, 300.0];
    let machines =
        ["m5.xlarge", "m5.2xlarge", "m5.4xlarge", "c5.2xlarge", "c5.4xlarge", "r5.2xlarge"].map(Machine::named);
    for group in machines.into_iter().flat_map(zonal) {
        let fields = json!({"maxSize": 200, "hourlyPrice": group.machine.hourly_price.to_string()});
        world.manage(group, fields).await?;
    }
    let app = |name: &str, [cpu, memory]: Amounts| App::new(name, &format!("{cpu}m"), &format!("{memory}Mi"));
    world.apply(&app("agent", AGENT).daemon_set()).await?;
    world.operate(growth_only()).await?;
    settle(world, 5).await?;

    let mut random = fastrand::Rng::with_seed(seed);
    let (mut deployments, mut pods, mut demand) = (Vec::new(), 0, [0.0; 2]);
    for number in 0..24 {
        let cpu = [250.0, 250.0, 500.0, 500.0, 1000.0, 1000.0, 1500.0, 2000.0, 3000.0][random.usize(..9)];
        let memory = cpu * [1.0, 2.0, 2.0, 4.0, 4.0, 8.0][random.usize(..6)];
        let replicas = random.u8(5..=40);
        deployments.push(app(&format!("app-{number}"), [cpu, memory]).deployment(replicas.into()));
        pods += usize::from(replicas);
        demand = [demand[0] + cpu * f64::from(replicas), demand[1] + memory * f64::from(replicas)];
    }
    let start = Instant::now();
    for deployment in &deployments {
        world.apply(deployment).await?;
    }
    let running = || world.kubelet.residents().iter().filter(|pod| pod.running && !pod.daemon).count();
    world.until_within(LIMIT, "every pod runs", || running() == pods).await?;
    let all_running = start.elapsed().as_secs_f64();
    settle(world, 10).await?;

    let cost: f64 = world.cloud.lock().groups.values().map(|it| f64::from(it.size) * it.machine.hourly_price).sum();
    let room_per_dollar = machines.map(|machine| {
        let [cpu, memory] = [machine.allocatable_millicores(), machine.allocatable_mib()].map(f64::from);
        [(cpu - AGENT[0]) / machine.hourly_price, (memory - AGENT[1]) / machine.hourly_price]
    });
    Ok(vec![
        ("all_running_s", all_running),
        ("hourly_cost", cost),
        ("over_floor", cost / floor(demand, &room_per_dollar)),
    ])
}

/// The least that covers the demand if machines could be bought in fractions. No real fleet is cheaper.
///
/// With two resources the best mix has at most two types: one that covers both, or two that cover both exactly.
fn floor(demand: Amounts, room_per_dollar: &[Amounts]) -> f64 {
    let cross = |a: Amounts, b: Amounts| a[0] * b[1] - a[1] * b[0];
    let alone = room_per_dollar.iter().map(|room| f64::max(demand[0] / room[0], demand[1] / room[1]));
    let pairs = room_per_dollar.iter().flat_map(|&a| room_per_dollar.iter().map(move |&b| (a, b)));
    let spent = pairs.map(|(a, b)| [cross(demand, b) / cross(a, b), cross(a, demand) / cross(a, b)]);
    let mixed = spent.filter(|dollars| dollars.iter().all(|&on_one| on_one >= 0.0)).map(|[a, b]| a + b);
    alone.chain(mixed).fold(f64::INFINITY, f64::min)
}

fn zonal(machine: &'static Machine) -> [Group; 3] {
    [0, 1, 2].map(|zone| {
        let name = format!("{}-{zone}", machine.name.replace('.', "-"));
        Group { machine, zones: vec![Provider::Aws.zone(zone)], boot: BOOT, ..Group::new(Provider::Aws, &name) }
    })
}
