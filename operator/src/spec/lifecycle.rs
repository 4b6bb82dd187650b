//! Parses `lifecycle`. A value that cannot be used turns its feature off, so that no node is replaced by mistake.

use jiff::SignedDuration;
use nodetide_core::{
    model::ConditionStatus,
    settings::{LifecycleSettings, RepairRule},
};
use nodetide_crds as api;

use super::{
    errors::FieldErrors,
    values::{FieldResult, duration, require},
};

/// How long a fault is given to pass, unless its rule says.
const DEFAULT_REPAIR_AFTER: SignedDuration = SignedDuration::from_mins(10);

/// The config overrides the built-in defaults just as a policy overrides the config, so one parser serves both.
pub(super) fn of_config(spec: &api::Lifecycle, errors: &mut FieldErrors) -> LifecycleSettings {
    let overrides = api::PolicyLifecycle {
        out_of_date: spec.out_of_date,
        max_age: spec.max_age.clone(),
        repair: spec.repair.clone(),
        start_new_pod_first: spec.start_new_pod_first,
        force_after: spec.force_after.clone(),
    };
    of_policy(&overrides, &LifecycleSettings::default(), errors)
}

pub(super) fn of_policy(
    spec: &api::PolicyLifecycle,
    inherited: &LifecycleSettings,
    errors: &mut FieldErrors,
) -> LifecycleSettings {
    let mut settings = inherited.clone();
    if let Some(action) = spec.out_of_date {
        settings.replace_out_of_date = action == api::OutOfDate::Replace;
    }
    if let Some(max_age) = &spec.max_age {
        settings.max_age = errors.check(limit("spec.lifecycle.maxAge", max_age), "no node expires").flatten();
    }
    if let Some(rules) = &spec.repair {
        settings.repair.clear();
        for (index, rule) in rules.iter().enumerate() {
            let rule = repair_rule(&format!("spec.lifecycle.repair[{index}]"), rule);
            settings.repair.extend(errors.check(rule, "no node is repaired for it"));
        }
    }
    if let Some(start_new_pod_first) = spec.start_new_pod_first {
        settings.start_new_pod_first = start_new_pod_first;
    }
    if let Some(force_after) = &spec.force_after {
        let force_after = limit("spec.lifecycle.forceAfter", force_after);
        settings.force_after = errors.check(force_after, "no drain is forced").flatten();
    }
    settings
}

/// A time limit, where zero means none.
fn limit(path: &str, value: &api::Duration) -> FieldResult<Option<SignedDuration>> {
    Ok(Some(duration(path, value)?).filter(|limit| !limit.is_zero()))
}

fn repair_rule(path: &str, spec: &api::RepairRule) -> FieldResult<RepairRule> {
    let status = match spec.status {
        api::ConditionStatus::True => ConditionStatus::True,
        api::ConditionStatus::False => ConditionStatus::False,
        api::ConditionStatus::Unknown => ConditionStatus::Unknown,
    };
    let is_fault = spec.condition != "Ready" || status != ConditionStatus::True;
    require(is_fault, path, "a node that is Ready needs no repair")?;
    let after = match &spec.after {
        Some(after) => duration(&format!("{path}.after"), after)?,
        None => DEFAULT_REPAIR_AFTER,
    };
    Ok(RepairRule { condition: spec.condition.as_str().into(), status, after })
}
