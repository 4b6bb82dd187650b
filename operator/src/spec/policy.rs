//! Parses a policy: first its claim on groups, which holds even if the rest is wrong, and then the rest.

use kube::ResourceExt;
use nodetide_core::{
    cloud::{GroupSelector, Scope, TagOptions},
    model::{Effect, Resources, Taint},
    settings::{Config, Headroom, Policy, ScheduledMinimum, TemplateOverrides},
};
use nodetide_crds as api;
use regex::{Regex, RegexBuilder};

use super::{
    config::{budgets, scale_down, scale_up},
    faults::Faults,
    values::{Invalid, Result, amount, names, require, window},
};

pub(super) const ONE_CLOUD: &str = "set exactly one of aws and azure";
/// Any sane pattern for a name compiles to far less, and every edit of any resource compiles all of them again.
const MAX_PATTERN_BYTES: usize = 1 << 20;

/// The policy, marked invalid if its groups or their bounds are unclear. One that names no cloud claims nothing, and gives `None`.
pub(super) fn parse(resource: &api::NodeGroupPolicy, config: &Config) -> Option<Policy> {
    let (scope, selector, pattern) = claim(&resource.spec)?;
    let mut claim = Policy::new(resource.name_any().into(), scope, selector, config);
    // A policy in a file has not been created yet, so it is younger than any that has.
    claim.created = resource.creation_timestamp().map_or(jiff::Timestamp::MAX, |created| created.0);
    let mut faults = Faults::default();
    Some(match narrow(&mut claim, pattern, &mut faults).and_then(|()| check_basics(&claim, &resource.spec)) {
        Ok(()) => complete(claim, &resource.spec, faults),
        Err(invalid) => Policy { invalid: Some(invalid.to_string()), ..claim },
    })
}

/// The scope, the selector without its pattern, and the pattern.
fn claim(spec: &api::NodeGroupPolicySpec) -> Option<(Scope, GroupSelector, Option<&str>)> {
    let (scope, named, tags, pattern, ignore_case) = match (&spec.aws, &spec.azure) {
        (Some(aws), _) => {
            (Scope::new("aws", &aws.region), &aws.auto_scaling_groups, &aws.tags, &aws.name_pattern, false)
        }
        (None, Some(azure)) => {
            let place = format!("{}/{}", azure.subscription_id, azure.resource_group);
            (Scope::new("azure", &place), &azure.scale_sets, &azure.tags, &azure.name_pattern, true)
        }
        (None, None) => return None,
    };
    let selector = GroupSelector { names: names(named), tags: tags.clone(), pattern: None, ignore_case };
    Some((scope, selector, pattern.as_deref()))
}

/// Adds the pattern. A bad one leaves the claim on all that the tags match, since any of it may have been meant.
fn narrow(claim: &mut Policy, pattern: Option<&str>, faults: &mut Faults) -> Result<()> {
    let (path, selector) = (format!("spec.{}", claim.scope.cloud()), &mut claim.selector);
    require(
        !selector.names.is_empty() || !selector.tags.is_empty(),
        &path,
        "set names or tags, or nothing is selected",
    )?;
    let Some(pattern) = pattern else { return Ok(()) };
    require(!selector.tags.is_empty(), &path, "namePattern only narrows tags, so set tags too")?;
    let compiled = compile(pattern, selector.ignore_case);
    let compiled = compiled.map_err(|problem| Invalid::new(&format!("{path}.namePattern"), problem));
    if selector.names.is_empty() {
        selector.pattern = Some(compiled?);
    } else {
        selector.pattern = faults.note(compiled, "only the groups that are named are managed");
        claim.named_only = selector.pattern.is_none();
    }
    Ok(())
}

fn compile(pattern: &str, ignore_case: bool) -> std::result::Result<Regex, String> {
    RegexBuilder::new(pattern).case_insensitive(ignore_case).size_limit(MAX_PATTERN_BYTES).build().map_err(|error| {
        // The library draws the pattern over several lines, and names the fault on the last.
        let error = error.to_string();
        let fault = error.lines().next_back().unwrap_or_default().trim_start_matches("error: ");
        format!("{pattern:?} is not a usable regular expression: {fault}")
    })
}

/// What all else depends on.
fn check_basics(claim: &Policy, spec: &api::NodeGroupPolicySpec) -> Result<()> {
    require(spec.aws.is_none() || spec.azure.is_none(), "spec", ONE_CLOUD)?;
    require(claim.scope.place().split('/').all(|part| !part.is_empty()), "spec", "say where the groups are")?;
    within_max("spec", spec.min_size.unwrap_or(0), spec)
}

fn within_max(path: &str, size: u32, spec: &api::NodeGroupPolicySpec) -> Result<()> {
    require(spec.max_size.is_none_or(|max| size <= max), path, "minSize must not be above maxSize")
}

fn complete(claim: Policy, spec: &api::NodeGroupPolicySpec, mut faults: Faults) -> Policy {
    let (own, down) = (&spec.scale_down, scale_down(&spec.scale_down, &claim.scale_down, &mut faults));
    let price = faults.note(spec.hourly_price.as_deref().map(price).transpose(), "the cloud's price holds");
    let mut policy = Policy {
        min_size: spec.min_size,
        max_size: spec.max_size,
        priority: spec.priority.unwrap_or(claim.priority),
        hourly_price: price.flatten(),
        template: template(&spec.template, &mut faults),
        ignore_labels: names(&spec.balancing.ignore_labels),
        scale_up: scale_up(&spec.scale_up, &claim.scale_up, &mut faults),
        pinned: TagOptions {
            utilization_threshold: own.utilization_threshold.and(Some(down.utilization_threshold)),
            gpu_utilization_threshold: own.gpu_utilization_threshold.and(Some(down.gpu_utilization_threshold)),
            unneeded_time: own.unneeded_time.is_some().then_some(down.unneeded_time),
            unready_time: own.unready_time.is_some().then_some(down.unready_time),
            ignore_daemon_sets_utilization: own.ignore_daemon_sets_utilization,
        },
        scale_down: down,
        budgets: budgets(&own.budgets, &mut faults),
        ..claim
    };
    for (at, entry) in spec.headroom.iter().enumerate() {
        let parsed = headroom(&format!("spec.headroom[{at}]"), entry);
        match faults.note(parsed, "no node is bought for it, and none is removed") {
            Some(headroom) => policy.headroom.push(headroom),
            // The room on any node may be what it was to keep.
            None => policy.scale_down.enabled = false,
        }
    }
    for (at, entry) in spec.schedules.iter().enumerate() {
        let (path, min_size) = (format!("spec.schedules[{at}]"), entry.min_size);
        let parsed = within_max(&path, min_size, spec)
            .and_then(|()| window(&path, &entry.schedule, &entry.duration, entry.time_zone.as_deref()));
        match faults.note(parsed, &format!("no node is bought for it, and no group shrinks below {min_size}")) {
            Some(window) => policy.schedules.push(ScheduledMinimum { window, min_size }),
            None => policy.keep_at_least = policy.keep_at_least.max(min_size),
        }
    }
    Policy { faults: faults.0, ..policy }
}

fn price(text: &str) -> Result<f64> {
    let price = text.parse().ok().filter(|price: &f64| price.is_finite() && price.is_sign_positive());
    price.ok_or_else(|| Invalid::new("spec.hourlyPrice", format!("{text:?} is not a plain number such as 0.192")))
}

fn template(spec: &api::Template, faults: &mut Faults) -> TemplateOverrides {
    let taint = |taint: &api::Taint| {
        let effect = match taint.effect {
            api::TaintEffect::NoSchedule => Effect::NoSchedule,
            api::TaintEffect::PreferNoSchedule => Effect::PreferNoSchedule,
            api::TaintEffect::NoExecute => Effect::NoExecute,
        };
        Taint::new(taint.key.as_str(), taint.value.as_str(), effect)
    };
    let allocatable = spec.allocatable.iter().filter_map(|(resource, given)| {
        let amount = faults.note(amount("spec.template.allocatable", resource, given), "it is left out")?;
        Some((resource.as_str().into(), amount))
    });
    TemplateOverrides {
        labels: spec.labels.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect(),
        taints: spec.taints.iter().map(taint).collect(),
        allocatable: allocatable.collect(),
    }
}

fn headroom(path: &str, spec: &api::Headroom) -> Result<Headroom> {
    let most = api::Headroom::MAX_REPLICAS;
    require(spec.replicas <= most, path, format_args!("replicas must not be above {most}"))?;
    let mut requests = Resources::default();
    for (resource, given) in &spec.requests {
        requests.set(resource, amount(&format!("{path}.requests"), resource, given)?);
    }
    requests.pods = 1;
    Ok(Headroom { replicas: spec.replicas, requests })
}
