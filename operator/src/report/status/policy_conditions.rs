//! A policy's conditions.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use nodetide_core::{autoscaler::ProblemKind, cloud::GroupId, model::Name, plan::NoScaleUpReason, settings::Mode};
use nodetide_crds::{BackoffStatus, DemandBackoffStatus, GroupStatus, NodeGroupPolicyStatus};

use super::{
    View,
    conditions::{self, Conditions, Readiness},
};
use crate::{
    spec::ConfigState,
    text::{count, findings},
};

type Groups = BTreeMap<GroupId, GroupStatus>;
/// A reason and a message.
type Finding = Option<(&'static str, String)>;

const NO_CONFIG: &str = "NoConfig";

pub(super) fn render(
    name: &Name,
    generation: i64,
    previous: &NodeGroupPolicyStatus,
    groups: &Groups,
    view: &View,
) -> Vec<Condition> {
    let (readiness, reason, message) = readiness(name, groups, view);
    // After a restart the last word on this very spec stands until the cloud answers, so that GitOps tools see no blip.
    let judged = previous.conditions.iter().any(|one| one.type_ == "Ready" && one.reason != NO_CONFIG);
    if readiness == Readiness::Pending && judged && previous.observed_generation == generation {
        return previous.conditions.clone();
    }
    let mut conditions = Conditions::new(&previous.conditions, generation, view.now, (readiness, reason, &message));
    match unhealthy(groups) {
        Some((reason, message)) => conditions.set("Healthy", Some(false), reason, &message),
        None if groups.is_empty() => conditions.set("Healthy", None, "NoGroups", "no group is managed"),
        None => conditions.set("Healthy", Some(true), "NodesUsable", ""),
    }
    let starting = |group: &GroupStatus| {
        (group.starting > 0)
            .then(|| format!("{} starting, for a target of {}", count(group.starting, "node"), group.target))
    };
    let leaving =
        |group: &GroupStatus| (group.leaving > 0).then(|| format!("{} leaving", count(group.leaving, "node")));
    conditions.flag("ScalingUp", by_group("NodesStarting", groups, starting), "NoActivity");
    conditions.flag("ScalingDown", by_group("NodesLeaving", groups, leaving), "NoActivity");
    conditions.flag("BackedOff", backed_off(groups), "NoFailures");
    conditions.flag("AtMaximum", at_maximum(groups, view), "RoomToGrow");
    conditions.flag("Warning", warning(name, groups, view), "NoWarnings");
    conditions.finish()
}

pub(super) fn summary(list: &[Condition]) -> String {
    let notable = [
        ("BackedOff", "True", "Backed off"),
        ("Healthy", "False", "Unhealthy"),
        ("ScalingUp", "True", "Scaling up"),
        ("ScalingDown", "True", "Scaling down"),
        ("AtMaximum", "True", "At maximum"),
        ("Warning", "True", "Warning"),
    ];
    let dry_run = conditions::find(list, "Ready", "True").is_some_and(|ready| ready.reason == "DryRun");
    let summary = conditions::summary(list, &notable).unwrap_or_else(|| conditions::STEADY.to_owned());
    summary + if dry_run { " (DryRun)" } else { "" }
}

fn readiness(name: &Name, groups: &Groups, view: &View) -> (Readiness, &'static str, String) {
    if let Some(problem) = view.reconciled.rejected.get(name) {
        return (Readiness::Stalled, reason(problem.kind), problem.message.clone());
    }
    let report = view.report.policies.get(name).filter(|report| report.resolved);
    let problems = report.map_or(&[][..], |report| &report.problems);
    let messages = || problems.iter().map(|problem| problem.message.as_str());
    let no_config = || {
        let message = "there is no AutoscalerConfig, so decisions are only reported";
        findings([message].into_iter().chain(messages())).unwrap_or_default()
    };
    match (&view.reconciled.config, report, problems.first().map(|problem| problem.kind)) {
        // It may be later in the same sync, so this is no failure yet.
        (ConfigState::Missing, ..) => (Readiness::Waiting, NO_CONFIG, no_config()),
        (_, None, _) => (Readiness::Pending, "Progressing", "waiting for the cloud to list the groups".to_owned()),
        (_, _, Some(kind)) => {
            let readiness = if kind == ProblemKind::CloudUnavailable { Readiness::Waiting } else { Readiness::Stalled };
            (readiness, reason(kind), findings(messages()).unwrap_or_default())
        }
        (_, _, None) => {
            let groups = count(groups.len(), "group");
            match view.reconciled.settings.config.mode {
                Mode::Active => (Readiness::Ready, "Active", format!("managing {groups}")),
                Mode::DryRun => (Readiness::Ready, "DryRun", format!("only reporting on {groups}")),
            }
        }
    }
}

fn reason(kind: ProblemKind) -> &'static str {
    match kind {
        ProblemKind::InvalidSpec => "InvalidSpec",
        ProblemKind::AccessDenied => "AccessDenied",
        ProblemKind::CloudUnavailable => "CloudUnavailable",
        ProblemKind::TooManyGroups => "TooManyGroups",
        ProblemKind::Conflict => "Conflict",
        ProblemKind::GroupNotFound => "GroupNotFound",
        ProblemKind::Unsupported => "Unsupported",
    }
}

/// What `check` finds in any group, each after its group's name.
fn by_group(reason: &'static str, groups: &Groups, check: impl Fn(&GroupStatus) -> Option<String>) -> Finding {
    let found = groups.iter().filter_map(|(id, group)| Some(format!("{}: {}", id.name, check(group)?)));
    Some((reason, findings(found)?))
}

fn unhealthy(groups: &Groups) -> Finding {
    let some = |number: u32, noun, state| (number > 0).then(|| format!("{} {state}", count(number, noun)));
    by_group("GroupUnreadable", groups, |group| group.unreadable.clone())
        .or_else(|| by_group("CannotLaunch", groups, |group| group.cannot_launch.clone()))
        .or_else(|| by_group("InstancesInDoubt", groups, |group| some(group.in_doubt, "instance", "with no sure node")))
        .or_else(|| by_group("InstancesStuck", groups, |group| some(group.stuck, "instance", "will never be usable")))
        .or_else(|| by_group("NodesUnready", groups, |group| some(group.unready, "node", "not ready")))
}

fn backed_off(groups: &Groups) -> Option<(&str, String)> {
    let mut found = Vec::new();
    for (GroupId { name, .. }, group) in groups {
        if let Some(BackoffStatus { cause, message, until, .. }) = &group.backoff {
            found.push((cause, format!("{name} until {:.0} ({cause}): {message}", until.0)));
        }
        for DemandBackoffStatus { demand, cause, message, until, .. } in &group.backed_off_demands {
            found.push((cause, format!("{name} for {demand} until {:.0} ({cause}): {message}", until.0)));
        }
    }
    Some((found.first()?.0, findings(found.iter().map(|(_, line)| line))?))
}

fn at_maximum(groups: &Groups, view: &View) -> Finding {
    let at_max = |group: &GroupStatus| (group.target >= group.max_size).then(|| count(group.max_size, "node"));
    let (reason, message) = by_group("MaximumReached", groups, at_max)?;
    let rejections = view.report.plan.up.unplaced.iter().flat_map(|unplaced| &unplaced.reasons);
    let full = rejections.filter(|rejection| matches!(rejection.obstacle, NoScaleUpReason::AtMaximum(_)));
    if full.flat_map(|rejection| &rejection.groups).any(|id| groups.contains_key(id)) {
        return Some(("PodsLeftPending", format!("{message}, with pods left pending")));
    }
    Some((reason, message))
}

fn warning(name: &Name, groups: &Groups, view: &View) -> Finding {
    if let ConfigState::Invalid(why) = &view.reconciled.config {
        return Some(("InvalidConfig", format!("in the AutoscalerConfig, {why}")));
    }
    by_group("GroupSettings", groups, |group| findings(&group.warnings)).or_else(|| {
        let (_, short) = view.report.plan.up.headroom_short.iter().find(|(policy, _)| policy == name)?;
        Some(("HeadroomShort", format!("no room can be made for {} of headroom", count(*short, "replica"))))
    })
}
