//! `nodetide explain`: one pod's or one node's part in a plan, in a few lines.

mod node;
mod pod;

use anyhow::Result;
use clap::{Args, Subcommand};
use nodetide_core::model::Key;

use super::{page::Page, source::Source};
use crate::cli::{
    examples,
    output::{print, wants_colour},
};

/// What `nodetide explain` is asked about.
#[derive(Debug, Subcommand)]
pub(crate) enum Subject {
    /// Say why a pod is pending, and what would change that
    #[command(after_help = examples::EXPLAIN_POD)]
    Pod(PodOptions),
    /// Say why a node stays, and what would change that
    #[command(after_help = examples::EXPLAIN_NODE)]
    Node(NodeOptions),
}

#[derive(Debug, Args)]
pub(crate) struct PodOptions {
    /// The pod's name, or NAMESPACE/NAME
    name: String,
    /// Its namespace [default: that of the kubeconfig's context; for files, default]
    #[arg(short, long)]
    namespace: Option<String>,
    #[command(flatten)]
    source: Source,
}

#[derive(Debug, Args)]
pub(crate) struct NodeOptions {
    /// The node's name
    name: String,
    #[command(flatten)]
    source: Source,
}

pub(crate) fn run(subject: Subject) -> Result<()> {
    let mut page = Page::new(wants_colour());
    match subject {
        Subject::Pod(PodOptions { name, namespace, source }) => {
            let (preview, default_namespace) = source.preview()?;
            let namespace = namespace.unwrap_or(default_namespace);
            let (namespace, name) = name.split_once('/').unwrap_or((&namespace, &name));
            pod::explain(&preview, &Key::new(namespace, name), &mut page)?;
        }
        Subject::Node(NodeOptions { name, source }) => {
            let (preview, _) = source.preview()?;
            node::explain(&preview, &name.into(), &mut page)?;
        }
    }
    print(&page.text)
}
