//! The `import` command.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum, ValueHint};

use crate::cli::{
    import::{Given, import, slim},
    input, print,
};

const EXAMPLES: &str = "\
The resources go to standard output, with the config in DryRun.
Standard error says what became of each flag, and what is missing.

Examples:
  kubectl get deployments,configmaps -n kube-system -o yaml | nodetide import -f - > nodetide.yaml
  nodetide import -f values.yaml --cluster-name shop --autoscaler-version 1.31
  az aks show --resource-group shop --name shop | nodetide import -f - -o json";

/// The options of `nodetide import`.
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Import {
    /// A YAML or JSON file, directory or `-` with the Deployment, Helm values or AKS cluster, and any ConfigMaps and
    /// Secrets that go with it
    #[arg(short = 'f', long = "filename", value_name = "FILE", value_hint = ValueHint::AnyPath)]
    #[arg(required = true, num_args = 1..)]
    files: Vec<PathBuf>,
    /// How to print the resources
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
    /// Print no resources and fail if anything is missing
    #[arg(long)]
    strict: bool,
    #[command(flatten, next_help_heading = "What the files do not say, or say otherwise")]
    given: Given,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum Format {
    /// One document for each resource
    Yaml,
    /// A List
    Json,
}

impl Import {
    pub(crate) fn run(self) -> Result<()> {
        let mut documents = Vec::new();
        input::read(&self.files, |document| {
            documents.push(slim(document));
            Ok(())
        })?;
        let imported = import(&documents, &self.given)?;
        let may_print = !self.strict || imported.notes.is_complete();
        if may_print {
            print(&match self.output {
                Format::Yaml => imported.yaml()?,
                Format::Json => format!("{:#}\n", imported.list()),
            })?;
        }
        // The resources are of use even where nobody reads the notes.
        let _ = io::stderr().write_all(imported.notes.to_string().as_bytes());
        ensure!(may_print, "something is missing");
        Ok(())
    }
}
