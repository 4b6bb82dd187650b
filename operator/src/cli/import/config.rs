//! Makes the config: the Cluster Autoscaler's defaults where they are not ours, and its flags on top.

use anyhow::{Context, Result, bail, ensure};
use jiff::SignedDuration;
use nodetide_core::model::units::{format_duration, parse_duration};
use nodetide_crds::{Amount, AutoscalerConfigSpec, Budget, Duration, Expander, Mode};
use serde_json::{Value, json};

use super::{
    Version,
    command_line::Flag,
    flags::{self, Type, Verdict},
    groups::{self, sizes},
    notes::{Kind, Notes},
    setup::Setup,
    text::{boolean, has_gap},
};

/// The release that made `least-waste` the default expander, and let old `kube-system` pods be evicted.
const NEW_DEFAULTS: Version = Version { minor: 33 };
/// The defaults of `--cores-total` and `--memory-total`, which stand for no limit.
const ALL_CORES: u32 = 320_000;
const ALL_MEMORY_GIB: u32 = 6_400_000;
const DEFAULT_GRACE_SECONDS: u32 = 600;
/// The config's bounds on its lists of keys, and on a budget.
const MAX_KEYS: usize = 100;
const MAX_KEY_LENGTH: usize = 317;
const MAX_BUDGET: u32 = 999_999;

pub(super) fn convert(setup: &Setup, notes: &mut Notes) -> Result<AutoscalerConfigSpec> {
    let mut fields = json!({});
    for flag in &setup.flags {
        judge(flag, &mut fields, notes).with_context(|| format!("--{}", flag.name))?;
    }
    let mut spec: AutoscalerConfigSpec = serde_json::from_value(fields)?;
    spec.mode = Some(Mode::DryRun);
    spec.expanders = expanders(setup, notes).context("--expander")?;
    limits(setup, &mut spec, notes)?;
    drains(setup, &mut spec, notes)?;
    startup_prefixes(setup, &mut spec, notes);
    let lists = [&spec.startup_taints, &spec.status_taints, &spec.balancing.ignore_labels, &spec.balancing.only_labels];
    let fits = |keys: &Vec<String>| keys.len() <= MAX_KEYS && keys.iter().all(|key| key.len() <= MAX_KEY_LENGTH);
    ensure!(lists.into_iter().all(fits), "a list holds {MAX_KEYS} labels or taints of {MAX_KEY_LENGTH} characters");
    defaults(setup, &mut spec, notes);
    differences(setup, notes);
    Ok(spec)
}

/// Notes the verdict on a flag, and sets its field if it has one.
fn judge(Flag { name, value }: &Flag, fields: &mut Value, notes: &mut Notes) -> Result<()> {
    let text = value.as_deref().unwrap_or("true");
    match flags::verdict(name) {
        None => notes.flag(Kind::NotSupported, name, "unknown to nodetide"),
        Some(Verdict::NotNeeded(why)) => notes.flag(Kind::NotNeeded, name, why),
        Some(Verdict::NotSupported { harmless, .. }) if means_the_same(text, harmless) => {
            notes.flag(Kind::NotNeeded, name, "the value given asks for what nodetide does anyway");
        }
        Some(Verdict::NotSupported { why, .. }) => notes.flag(Kind::NotSupported, name, why),
        Some(verdict) if value.is_none() && !matches!(verdict, Verdict::Field(Type::Switch, _)) => {
            bail!("it needs a value")
        }
        // The gaps in these can be filled.
        Some(_) if has_gap(text) && groups::FLAGS.contains(&name.as_str()) => {}
        Some(_) if has_gap(text) => notes.flag(Kind::Missing, name, "the value is a placeholder; fill it in the file"),
        Some(Verdict::Computed) => notes.flag(Kind::Converted, name, ""),
        Some(Verdict::Field(kind, path)) => {
            let (value, limit) = typed(kind, text)?;
            let field = path.split('.').fold(fields, |fields, key| &mut fields[key]);
            match field {
                Value::Array(keys) => keys.push(value),
                _ if kind == Type::Key => *field = json!([value]),
                _ => *field = value,
            }
            notes.flag(Kind::Converted, name, "");
            limit.into_iter().for_each(|remark| notes.flag(Kind::Differs, name, remark));
        }
    }
    Ok(())
}

fn means_the_same(one: &str, other: &str) -> bool {
    fn agree<T: PartialEq>(one: Option<T>, other: Option<T>) -> bool {
        one.is_some() && one == other
    }
    one == other
        || agree(boolean(one), boolean(other))
        || agree(parse_duration(one).ok(), parse_duration(other).ok())
        || agree(one.parse::<f64>().ok(), other.parse().ok())
}

/// The value for a field, and a remark if it had to be brought within the field's range.
fn typed(kind: Type, text: &str) -> Result<(Value, Option<&'static str>)> {
    let duration = || parse_duration(text).ok().context("the value is not a duration such as 90s or 1h30m");
    let share = |whole: f64| -> Result<(Value, Option<&'static str>)> {
        let number = text.parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0);
        let share = number.context("the value is not a number such as 0.5")? / whole;
        Ok((json!(share.min(1.0)), (share > 1.0).then_some("lowered to 100%, which is the most")))
    };
    let value = match kind {
        Type::Switch => json!(boolean(text).context("the value is neither true nor false")?),
        Type::Duration => json!(format_duration(duration()?)),
        Type::Interval if duration()?.as_secs() < 1 => return Ok((json!("1s"), Some("raised to 1s, the least"))),
        Type::Interval => json!(format_duration(duration()?)),
        Type::Share => return share(1.0),
        Type::Percentage => return share(100.0),
        Type::Count => json!(count(text)?),
        Type::Integer => json!(text.parse::<i32>().ok().context("the value is not a whole number")?),
        Type::Key if text.is_empty() => bail!("it needs a value"),
        Type::Key => json!(text),
    };
    Ok((value, None))
}

fn count(text: &str) -> Result<u32> {
    text.parse().ok().context("the value is not a count such as 10")
}

fn count_of(setup: &Setup, name: &'static str) -> Result<Option<u32>> {
    setup.last(name).map(count).transpose().with_context(|| format!("--{name}"))
}

fn expanders(setup: &Setup, notes: &mut Notes) -> Result<Option<Vec<Expander>>> {
    let Some(names) = setup.last("expander") else { return Ok(None) };
    let mut expanders = Vec::new();
    for name in names.split(',') {
        let expander = match name.trim() {
            "priority" => Expander::Priority,
            "price" => Expander::Price,
            "least-waste" => Expander::LeastWaste,
            "most-pods" => Expander::MostPods,
            "least-nodes" => Expander::LeastNodes,
            "random" => Expander::Random,
            "grpc" => {
                notes.flag(Kind::NotSupported, "expander=grpc", "there is no gRPC expander");
                continue;
            }
            _ => bail!("the expanders are priority, price, least-waste, most-pods, least-nodes, random and grpc"),
        };
        if !expanders.contains(&expander) {
            expanders.push(expander);
        }
    }
    Ok(Some(if expanders.is_empty() { vec![Expander::Random] } else { expanders }))
}

fn limits(setup: &Setup, spec: &mut AutoscalerConfigSpec, notes: &mut Notes) -> Result<()> {
    spec.limits.nodes = count_of(setup, "max-nodes-total")?.filter(|nodes| *nodes > 0);
    let mut maximum = |name: &str, range: &str| -> Result<u32> {
        let (min, max) = range.split_once(':').unwrap_or_default();
        let (min, max) = sizes(min, max).with_context(|| format!("--{name}"))?;
        if min > 0 {
            notes.flag(Kind::NotSupported, name, "the cluster has no minimum, only each group's minSize");
        }
        Ok(max)
    };
    let resources = &mut spec.limits.resources;
    let cores = setup.last("cores-total").map(|range| maximum("cores-total", range)).transpose()?;
    if let Some(cores) = cores.filter(|cores| *cores != ALL_CORES) {
        resources.insert("cpu".to_owned(), Amount::Integer(cores.into()));
    }
    let memory = setup.last("memory-total").map(|range| maximum("memory-total", range)).transpose()?;
    if let Some(memory) = memory.filter(|memory| *memory != ALL_MEMORY_GIB) {
        resources.insert("memory".to_owned(), Amount::Text(format!("{memory}Gi")));
    }
    let mut gpus = None;
    for limit in setup.all("gpu-total").filter(|limit| !has_gap(limit)) {
        let (_, range) = limit.split_once(':').unwrap_or_default();
        gpus = Some(gpus.unwrap_or(0) + i64::from(maximum("gpu-total", range)?));
    }
    if let Some(gpus) = gpus {
        resources.insert("nvidia.com/gpu".to_owned(), Amount::Integer(gpus));
        notes.flag(Kind::Differs, "gpu-total", "the sum of the maximums limits nvidia.com/gpu of every type");
    }
    Ok(())
}

fn drains(setup: &Setup, spec: &mut AutoscalerConfigSpec, notes: &mut Notes) -> Result<()> {
    let removals = count_of(setup, "max-scale-down-parallelism")?.unwrap_or(10);
    let drains = count_of(setup, "max-drain-parallelism")?.unwrap_or(1).min(removals).min(MAX_BUDGET);
    spec.scale_down.budgets = Some(vec![Budget { nodes: drains.to_string(), ..Budget::default() }]);

    let mut grace = count_of(setup, "max-graceful-termination-sec")?.unwrap_or(DEFAULT_GRACE_SECONDS);
    if let Some(bands) = setup.last("drain-priority-config") {
        let seconds = |band: &str| band.split_once(':')?.1.trim().parse::<u32>().ok();
        let seconds: Option<Vec<_>> = bands.split(',').map(seconds).collect();
        let seconds = seconds.context("--drain-priority-config: the value is not PRIORITY:SECONDS,...")?;
        grace = seconds.into_iter().max().unwrap_or(grace);
        notes.flag(Kind::Differs, "drain-priority-config", "the longest grace period applies to every priority");
    }
    let cap = Duration(format_duration(SignedDuration::from_secs(grace.into())));
    spec.scale_down.drain.max_grace_period = (grace > 0).then_some(cap);
    Ok(())
}

fn startup_prefixes(setup: &Setup, spec: &mut AutoscalerConfigSpec, notes: &mut Notes) {
    for prefix in setup.all("startup-taint-prefix").filter(|prefix| !has_gap(prefix)) {
        if prefix.ends_with('/') {
            spec.startup_taints.push(prefix.to_owned());
        } else {
            let remark = "a prefix must end in /, so list the keys of any other in startupTaints";
            notes.flag(Kind::NotSupported, "startup-taint-prefix", remark);
        }
    }
}

/// Fills in what no flag has set, where our default is another.
fn defaults(setup: &Setup, spec: &mut AutoscalerConfigSpec, notes: &mut Notes) {
    let (on_aks, drain) = (setup.aks_pools.is_some(), &mut spec.scale_down.drain);
    let is_new = setup.version.map(|version| version >= NEW_DEFAULTS);
    let unknown = "the version is not known, and 1.33 changed this default; --autoscaler-version gives it";
    spec.balancing.enabled.get_or_insert(false);
    if on_aks {
        drain.skip_nodes_with_local_storage.get_or_insert(false);
    }
    // With no version, each choice is the one that cannot do what the old autoscaler would not have done.
    if drain.system_pod_timeout.is_none() && drain.skip_nodes_with_system_pods != Some(false) {
        drain.system_pod_timeout = Some(if is_new == Some(true) { "1h" } else { "0s" }.into());
        if is_new.is_none() {
            notes.add(Kind::Assumed, "kube-system pods keep their nodes for ever", unknown);
        }
    }
    if spec.expanders.is_none() {
        let is_random = on_aks || is_new == Some(false);
        spec.expanders = Some(vec![if is_random { Expander::Random } else { Expander::LeastWaste }]);
        if !on_aks && is_new.is_none() {
            notes.add(Kind::Assumed, "the least-waste expander", unknown);
        }
    }
}

/// Tells of the defaults that we cannot follow. Where such a flag is given, it has its own note.
fn differences(setup: &Setup, notes: &mut Notes) {
    let is_given = |name: &str| setup.flags.iter().any(|flag| flag.name == name);
    if setup.aks_pools.is_none() && !is_given("enforce-node-group-min-size") {
        notes.add(Kind::Differs, "minimum sizes", "a group that is below its minimum is raised to it");
    }
    if !is_given("scale-down-delay-type-local") {
        notes.add(Kind::Differs, "scaleDown.delayAfterAdd", "it holds back only the group that grew");
    }
}
