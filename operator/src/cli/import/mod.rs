//! Turns a Cluster Autoscaler's set-up into our resources: documents in, resources and notes out.
//!
//! Whatever form a set-up has, [`setup`] first reduces it to flags and a little context. [`config`] and [`policies`]
//! then convert those, by the verdicts in [`flags`].
//!
//! Any value in the input may be a secret. So notes and errors name flags and never quote their values, and only the
//! values of flags that we convert reach the resources.

mod aks;
pub(crate) mod command;
mod command_line;
mod config;
mod environment;
mod flags;
mod groups;
mod helm;
mod notes;
mod policies;
mod priorities;
mod setup;
#[cfg(test)]
mod tests;
mod text;
mod workload;

use std::str::FromStr;

use anyhow::{Context, Result};
use nodetide_crds::{AutoscalerConfig, CONFIG_NAME, NodeGroupPolicy};
pub(crate) use notes::Notes;
use serde_json::{Value, json};

use crate::cli::input::Document;

/// What the user says, which beats what the documents say.
#[derive(Debug, Clone, Default, clap::Args)]
pub(crate) struct Given {
    /// The cloud that the groups are in
    #[arg(long)]
    pub cloud: Option<Cloud>,
    /// The AWS region
    #[arg(long)]
    pub region: Option<String>,
    /// The Azure subscription's id
    #[arg(long, value_name = "ID")]
    pub subscription: Option<String>,
    /// The Azure resource group that holds the scale sets; on AKS, the node resource group
    #[arg(long, value_name = "NAME")]
    pub resource_group: Option<String>,
    /// The cluster's name, where the files leave it open in tags and group names
    #[arg(long, value_name = "NAME")]
    pub cluster_name: Option<String>,
    /// The Cluster Autoscaler's version, such as 1.31, which decides some defaults
    #[arg(long, value_name = "VERSION")]
    pub autoscaler_version: Option<Version>,
}

/// A cloud that we have a provider for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Cloud {
    /// Auto Scaling groups
    Aws,
    /// Virtual machine scale sets
    Azure,
}

/// A release of the Cluster Autoscaler, which shares its numbers with Kubernetes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Version {
    minor: u32,
}

impl FromStr for Version {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let rest = text.trim_start_matches('v').strip_prefix("1.");
        let minor = rest.and_then(|rest| rest.split(['.', '-', '+']).next()?.parse().ok());
        minor.map(|minor| Self { minor }).ok_or("not a version such as 1.31 or v1.31.5")
    }
}

/// Our resources, and what there is to know about them.
#[derive(Debug)]
pub(crate) struct Imported {
    /// The config, in `DryRun`.
    pub config: AutoscalerConfig,
    /// The policies, in the order in which they must be created.
    pub policies: Vec<NodeGroupPolicy>,
    /// What became of each flag, and what is missing.
    pub notes: Notes,
}

impl Imported {
    /// The resources as a YAML stream.
    pub(crate) fn yaml(&self) -> Result<String> {
        let policies = self.policies.iter().map(serde_saphyr::to_string);
        let documents = [serde_saphyr::to_string(&self.config)].into_iter().chain(policies);
        Ok(documents.collect::<Result<Vec<_>, _>>()?.join("---\n"))
    }

    /// The resources as a `List`.
    pub(crate) fn list(&self) -> Value {
        let policies = self.policies.iter().map(|policy| json!(policy));
        let items: Vec<_> = [json!(self.config)].into_iter().chain(policies).collect();
        json!({"apiVersion": "v1", "kind": "List", "items": items})
    }
}

/// Converts the one Cluster Autoscaler that the documents describe.
///
/// What they leave open is a note. What a Cluster Autoscaler would not start with is an error.
pub(crate) fn import(documents: &[Document], given: &Given) -> Result<Imported> {
    let mut notes = Notes::default();
    let setup = setup::find(documents, given, &mut notes)?;
    let spec = config::convert(&setup, &mut notes).with_context(|| setup.origin.clone())?;
    let policies = policies::convert(&setup, &spec, given, &mut notes).with_context(|| setup.origin.clone())?;
    Ok(Imported { config: AutoscalerConfig::new(CONFIG_NAME, spec), policies, notes })
}

/// Cuts an object that cannot matter down to its kind, so that a dump of a whole cluster takes little memory.
pub(crate) fn slim(document: Document) -> Document {
    let object = &document.value;
    let matters = matches!(document.kind(), None | Some("ConfigMap" | "Secret"))
        || workload::autoscaler_in(object).is_some()
        || helm::is_values(object)
        || aks::is_part(object);
    if matters { document } else { Document { value: json!({"kind": document.kind()}), ..document } }
}
