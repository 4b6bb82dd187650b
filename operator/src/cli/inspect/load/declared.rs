//! Our own resources among the documents: checked as an API server would, and replaced as `kubectl apply` would.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use kube::ResourceExt;
use nodetide_core::{
    autoscaler::{ProblemKind, Report},
    settings::{Mode, Settings},
};
use nodetide_crds::{AutoscalerConfig, NodeGroupPolicy};

use super::{Origin, schema};
use crate::{
    cli::input::Document,
    spec::{self, ConfigState},
    text,
};

/// The resources so far. One that has yet to be applied comes with its place, since a fault in it is an error.
#[derive(Default)]
pub(super) struct Declared {
    config: Option<(AutoscalerConfig, Option<String>)>,
    policies: BTreeMap<String, (NodeGroupPolicy, Option<String>)>,
}

impl Declared {
    pub fn add(&mut self, mut document: Document, origin: Origin) -> Result<()> {
        if origin != Origin::Snapshot {
            schema::admit(&mut document)?;
        }
        let place = (origin == Origin::Manifest).then(|| document.to_string());
        if document.kind() == Some("AutoscalerConfig") {
            self.config = Some((document.decode()?, place));
            return Ok(());
        }
        let mut policy: NodeGroupPolicy = document.decode()?;
        if let Some((earlier, _)) = self.policies.remove(&policy.name_any()) {
            // Its age settles conflicts, and its status holds its groups.
            policy.metadata.creation_timestamp = earlier.metadata.creation_timestamp;
            policy.status = policy.status.filter(|own| !own.working_state.groups.is_empty()).or(earlier.status);
        }
        self.policies.insert(policy.name_any(), (policy, place));
        Ok(())
    }

    /// The settings that the resources declare, and the policies themselves.
    pub fn settings(self, notes: &mut Vec<String>) -> Result<(Settings, Vec<NodeGroupPolicy>)> {
        let (policies, places): (Vec<_>, Vec<_>) = self.policies.into_values().unzip();
        let (config, config_place) = self.config.unzip();
        let reconciled = spec::settings(config.as_ref(), &policies);
        for (policy, place) in policies.iter().zip(places) {
            let (Some(place), name) = (place, policy.name_any().into()) else { continue };
            if let Some(problem) = reconciled.rejected.get(&name) {
                bail!("{place}: {}", problem.message);
            }
            let parsed = reconciled.settings.policies.iter().find(|parsed| parsed.name == name);
            if let Some(faults) = parsed.and_then(|parsed| text::findings(&parsed.faults)) {
                bail!("{place}: {faults}");
            }
        }
        match (reconciled.config, config_place.flatten()) {
            (ConfigState::Invalid(why), Some(place)) => bail!("{place}: {why}"),
            (ConfigState::Invalid(why), None) => notes.push(format!("in the AutoscalerConfig, {why}")),
            (ConfigState::Missing, _) if !policies.is_empty() => {
                notes.push("there is no AutoscalerConfig, so the defaults apply and the operator only reports".into());
            }
            _ => {}
        }
        if config.is_some() && reconciled.settings.config.mode == Mode::DryRun {
            notes.push("the mode is DryRun, so the operator only reports this".into());
        }
        for policy in &policies {
            let conditions = policy.status.iter().flat_map(|status| &status.conditions);
            let truncated = conditions.clone().filter(|it| it.type_ == "Truncated");
            notes.extend(truncated.map(|it| format!("policy {}: {}", policy.name_any(), it.message)));
            let unready = conditions.filter(|it| it.type_ == "Ready" && it.status == "False");
            // The plan finds out the rest by itself. These take a call to the cloud.
            let faults = ["AccessDenied", "CloudUnavailable", "Unsupported"];
            let faults = unready.filter(|condition| faults.contains(&condition.reason.as_str()));
            notes.extend(faults.map(|it| format!("policy {} was not ready: {}", policy.name_any(), it.message)));
        }
        Ok((reconciled.settings, policies))
    }
}

/// What kept each policy from being in force in the plan.
pub(super) fn problems(report: &Report) -> impl Iterator<Item = String> {
    report.policies.iter().filter_map(|(name, policy)| {
        let problems = text::findings(policy.problems.iter().map(|problem| &problem.message))?;
        Some(if policy.problems.iter().any(|problem| problem.kind == ProblemKind::GroupNotFound) {
            format!(
                "policy {name} selects groups that are in no policy's status, and the cloud is not asked, so the plan \
                 leaves them out: {problems}"
            )
        } else {
            format!("policy {name}: {problems}")
        })
    })
}
