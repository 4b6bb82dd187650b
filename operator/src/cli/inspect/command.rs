//! The commands that only look: `plan`, `explain` and `snapshot`.

use std::{
    io::{self, BufWriter, IsTerminal, Write},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use clap::{Args, Subcommand, ValueEnum, ValueHint};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use jiff::Timestamp;
use nodetide_core::model::Key;

use crate::{
    cli::{
        block_on, examples,
        input::{self, Document},
        inspect::{Loader, Preview, Summary, harmless, snapshot},
        print,
    },
    client::ApiServer,
    text::count,
};

/// What to plan for.
#[derive(Debug, Args)]
struct Source {
    /// Read this YAML or JSON file, directory or `-` instead of the cluster; later ones add to or replace earlier objects
    #[arg(short = 'f', long = "filename", value_name = "FILE", value_hint = ValueHint::AnyPath)]
    files: Vec<PathBuf>,
    /// Start from the cluster, and put the files on top of it
    #[arg(long)]
    live: bool,
    /// Plan for this time, such as 2026-01-31T08:00:00Z [default: when the snapshot was taken, or now]
    #[arg(long, value_name = "TIME", value_parser = time)]
    at: Option<Timestamp>,
}

/// The options of `nodetide plan`.
#[derive(Debug, Args)]
pub(crate) struct Plan {
    #[command(flatten)]
    source: Source,
    /// How to print the plan
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    /// Exit with 3 if a pod would stay pending
    #[arg(long)]
    fail_on_pending: bool,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

/// What `nodetide explain` is asked about.
#[derive(Debug, Subcommand)]
pub(crate) enum Explain {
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

/// The failure that `--fail-on-pending` asks for. It has an exit code of its own.
#[derive(Debug, thiserror::Error)]
#[error("{} would stay pending", count(*.0, "pod"))]
pub(crate) struct PodsPending(usize);

impl Plan {
    pub(crate) fn run(self) -> Result<()> {
        let summary = Summary::of(&self.source.preview()?.0);
        print(&match self.output {
            Format::Text => summary.text(wants_colour()),
            Format::Json => serde_json::to_string_pretty(&summary)? + "\n",
        })?;
        match summary.unplaced_pods() {
            pods @ 1.. if self.fail_on_pending => Err(PodsPending(pods).into()),
            _ => Ok(()),
        }
    }
}

impl Explain {
    pub(crate) fn run(self) -> Result<()> {
        match self {
            Self::Pod(PodOptions { name, namespace, source }) => {
                let (preview, usual) = source.preview()?;
                let namespace = namespace.as_deref().unwrap_or(&usual);
                let (namespace, name) = name.split_once('/').unwrap_or((namespace, &name));
                print(&preview.explain_pod(&Key::new(namespace, name), wants_colour())?)
            }
            Self::Node(NodeOptions { name, source }) => {
                print(&source.preview()?.0.explain_node(&name.into(), wants_colour())?)
            }
        }
    }
}

impl Source {
    /// Reads, plans and prints the notes. Also gives the namespace that is meant when none is named.
    fn preview(&self) -> Result<(Preview, String)> {
        let (mut loader, progress) = (Loader::new(), progress());
        let mut add = |document| {
            progress.inc(1);
            loader.add(document)
        };
        let mut namespace = "default".to_owned();
        if self.live || self.files.is_empty() {
            let (file, mut number): (Arc<str>, _) = ("the cluster".into(), 0);
            block_on(async {
                let api = ApiServer::infer().await?;
                namespace = api.namespace().to_owned();
                snapshot::take(&api, |value| {
                    number += 1;
                    add(Document { file: file.clone(), number, value })
                })
                .await
            })?;
        }
        input::read(&self.files, add)?;
        progress.set_message("Planning for");
        let preview = loader.preview(self.at)?;
        progress.finish_and_clear();
        for note in &preview.notes {
            // The plan is still worth printing if standard error is closed.
            let _ = writeln!(io::stderr(), "note: {}", harmless(note));
        }
        Ok((preview, namespace))
    }
}

/// Prints a snapshot of the cluster.
pub(crate) fn snapshot() -> Result<()> {
    // On one terminal, the two would write over each other.
    let progress = if io::stdout().is_terminal() { ProgressBar::hidden() } else { progress() };
    let mut writer = snapshot::Writer::new(BufWriter::new(io::stdout().lock()));
    let taken = block_on(async {
        let api = ApiServer::infer().await?;
        snapshot::take(&api, |item| {
            progress.inc(1);
            writer.item(&item).context("cannot write to standard output")
        })
        .await
    });
    match taken.and_then(|()| writer.finish().context("cannot write to standard output")) {
        Err(error) if error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe) => {
            Ok(())
        }
        outcome => outcome,
    }
}

/// A count of objects on standard error, if that is a terminal. It clears itself when it is dropped.
fn progress() -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {msg} {human_pos} objects ({elapsed})");
    let bar = ProgressBar::new_spinner().with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
    let bar = bar.with_message("Reading:").with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    bar
}

/// On a terminal, unless `NO_COLOR` or the like says otherwise.
fn wants_colour() -> bool {
    io::stdout().is_terminal() && anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never
}

fn time(text: &str) -> Result<Timestamp, String> {
    text.parse().map_err(|_| "expected a time such as 2026-01-31T08:00:00Z".to_owned())
}
