//! Turns our two kinds of resource into the core's settings.
//!
//! The result depends only on which resources there are, never on the order in which they came. What the API server
//! checks is checked again here, because the command line reads files that no API server has seen.

mod config;
mod faults;
mod policy;
#[cfg(test)]
pub(crate) mod tests;
mod values;

use std::collections::BTreeMap;

use kube::{Resource, ResourceExt};
use nodetide_core::{
    autoscaler::{Problem, ProblemKind},
    model::Name,
    settings::{Config, Mode, Settings},
};
use nodetide_crds::{AutoscalerConfig, NodeGroupPolicy};

use self::faults::Faults;
use crate::text::findings;

/// The settings in force, and what was missing or wrong on the way to them.
#[derive(Debug, Clone, PartialEq)]
pub struct Reconciled {
    /// What the core runs with.
    pub settings: Settings,
    /// Whether the config is in force.
    pub config: ConfigState,
    /// What is wrong with each policy that manages nothing. One that names no cloud is here, but not in `settings`.
    pub rejected: BTreeMap<Name, Problem>,
    /// `kubectl describe` finds events by their object's uid.
    pub(crate) config_uid: Option<String>,
    pub(crate) policy_uids: BTreeMap<Name, String>,
}

/// Whether the config is in force.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ConfigState {
    /// It is.
    Valid,
    /// There is none, so the defaults are, in `DryRun`.
    Missing,
    /// It is, but for the values that these words name.
    Invalid(String),
}

/// The settings that these resources declare.
pub fn settings(config: Option<&AutoscalerConfig>, policies: &[NodeGroupPolicy]) -> Reconciled {
    let mut faults = Faults::default();
    let (in_force, state) = match config.map(|config| config::parse(config, &mut faults)) {
        Some(config) => (config, findings(faults.0).map_or(ConfigState::Valid, ConfigState::Invalid)),
        None => (Config { mode: Mode::DryRun, ..Config::default() }, ConfigState::Missing),
    };
    let mut reconciled = Reconciled {
        settings: Settings { config: in_force, policies: Vec::new() },
        config: state,
        rejected: BTreeMap::new(),
        config_uid: config.and_then(ResourceExt::uid),
        policy_uids: BTreeMap::new(),
    };
    policies.iter().for_each(|policy| reconciled.add(policy));
    reconciled.settings.policies.sort_by(|one, other| one.name.cmp(&other.name));
    reconciled
}

impl Reconciled {
    fn add(&mut self, resource: &NodeGroupPolicy) {
        let name = Name::from(resource.name_any());
        self.policy_uids.extend(resource.meta().uid.clone().map(|uid| (name.clone(), uid)));
        let invalid = |message| Problem { kind: ProblemKind::InvalidSpec, message };
        let Some(mut policy) = policy::parse(resource, &self.settings.config) else {
            self.rejected.insert(name, invalid(format!("spec: {}", policy::ONE_CLOUD)));
            return;
        };
        let problem = policy.invalid.clone().map(invalid).or_else(|| not_built_in(&resource.spec));
        if let Some(problem) = problem {
            policy.invalid = Some(problem.message.clone());
            self.rejected.insert(name, problem);
        }
        self.settings.policies.push(policy);
    }
}

fn not_built_in(spec: &nodetide_crds::NodeGroupPolicySpec) -> Option<Problem> {
    let (cloud, built_in) =
        if spec.aws.is_some() { ("aws", cfg!(feature = "aws")) } else { ("azure", cfg!(feature = "azure")) };
    let message = format!("this nodetide was built without the {cloud} feature");
    (!built_in).then_some(Problem { kind: ProblemKind::Unsupported, message })
}
