//! The snapshot format: a `List` in JSON, one object a line, whose first item gives the version and the time.
//!
//! It is one document so that a file that was cut short is an error, and not a cluster with fewer pods.

use std::io::{self, Write};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use tracing::warn;

use super::kinds::Kind;
use crate::{cli::input::Document, client::ApiServer, watch};

/// The format that is written. Every earlier one must stay readable.
const VERSION: u64 = 1;

/// Hands on the first item of a snapshot, and then every object of the cluster in its slim form.
pub(crate) async fn take(api: &ApiServer, mut each: impl FnMut(Value) -> Result<()>) -> Result<()> {
    each(json!({
        "apiVersion": "nodetide.io/v1alpha1",
        "kind": "Snapshot",
        "version": VERSION,
        "takenAt": Timestamp::now(),
        "takenBy": concat!("nodetide ", env!("CARGO_PKG_VERSION")),
    }))?;
    let kinds = Kind::all();
    let slim =
        |plural: &str, json: &str| match kinds.iter().find(|kind| kind.plural == plural).map(|it| (it.slim)(json)) {
            Some(Ok(object)) => each(object),
            _ => {
                // The operator skips it too. The error's own words may quote a value.
                let object: Value = serde_json::from_str(json).unwrap_or_default();
                let [namespace, name] = ["namespace", "name"].map(|field| object["metadata"][field].as_str());
                warn!(kind = plural, namespace, name, "cannot read an object; skipping it");
                Ok(())
            }
        };
    watch::read_once(api, slim).await
}

/// When the snapshot was taken, if this document is the first item of one.
pub(super) fn taken_at(document: &Document) -> Result<Option<Timestamp>> {
    #[derive(Deserialize)]
    struct Version {
        version: u64,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Header {
        taken_at: Timestamp,
    }
    if document.kind() != Some("Snapshot") || document.group() != Some("nodetide.io") {
        return Ok(None);
    }
    let Version { version } = document.decode()?;
    ensure!(
        (1..=VERSION).contains(&version),
        "{}: the snapshot has format version {version}, and this nodetide reads up to {VERSION}; use a later release",
        document.file
    );
    Ok(Some(document.decode::<Header>()?.taken_at))
}

/// Writes a snapshot as its items come.
pub(crate) struct Writer<W> {
    to: W,
    begun: bool,
}

impl<W: Write> Writer<W> {
    pub(crate) fn new(to: W) -> Self {
        Self { to, begun: false }
    }

    pub(crate) fn item(&mut self, item: &Value) -> io::Result<()> {
        let begun = std::mem::replace(&mut self.begun, true);
        write!(self.to, "{}\n{item}", if begun { "," } else { r#"{"apiVersion":"v1","kind":"List","items":["# })
    }

    pub(crate) fn finish(mut self) -> io::Result<()> {
        self.to.write_all(b"\n]}\n")?;
        self.to.flush()
    }
}
