//! Picks the one set-up out of the documents, and holds it in the form that all its spellings share.

use anyhow::{Context, Result, bail};

use super::{
    Document, Given, Version, aks,
    command_line::Flag,
    environment::Environment,
    groups::Group,
    helm,
    notes::{Kind, Notes},
    priorities::{self, Priorities},
    text::has_gap,
    workload,
};

/// A Cluster Autoscaler's set-up.
#[derive(Debug, Default)]
pub(super) struct Setup {
    /// The file and the object, for errors.
    pub origin: String,
    pub flags: Vec<Flag>,
    pub environment: Environment,
    pub version: Option<Version>,
    /// Set when AKS runs it, which has defaults of its own, and pools in place of `--nodes`.
    pub aks_pools: Option<Vec<Group>>,
    pub priorities: Option<Priorities>,
}

impl Setup {
    /// Every value of a flag that may be repeated.
    pub(super) fn all(&self, name: &'static str) -> impl Iterator<Item = &str> {
        self.flags.iter().filter(move |flag| flag.name == name).filter_map(|flag| flag.value.as_deref())
    }

    /// The value of a flag where the last use wins, unless that is left open.
    pub(super) fn last(&self, name: &'static str) -> Option<&str> {
        self.all(name).last().filter(|value| !value.is_empty() && !has_gap(value))
    }
}

/// A workload is what really runs, so it is preferred to Helm values, and both to AKS's settings.
pub(super) fn find(documents: &[Document], given: &Given, notes: &mut Notes) -> Result<Setup> {
    let from_helm: Vec<_> = documents.iter().filter(|document| helm::is_values(&document.value)).collect();
    let from_aks: Vec<_> = documents.iter().filter(|document| aks::is_part(&document.value)).collect();
    let (mut setup, used) = if let Some((document, container)) = workload::find(documents)? {
        let namespace = document.value["metadata"]["namespace"].as_str();
        (workload::read(document.to_string(), container, namespace, documents, notes)?, vec![document])
    } else if !from_helm.is_empty() {
        (helm::read(&from_helm, documents, given, notes).with_context(|| files(&from_helm))?, from_helm)
    } else if !from_aks.is_empty() {
        (aks::read(&from_aks, notes).with_context(|| files(&from_aks))?, from_aks)
    } else {
        let hint = "give its Deployment, its Helm values or an AKS cluster, and beside that any priority ConfigMap";
        let read = if documents.is_empty() { "the input".to_owned() } else { files(&Vec::from_iter(documents)) };
        bail!("there is no Cluster Autoscaler in {read}; {hint}");
    };
    setup.version = given.autoscaler_version.or(setup.version);
    for document in documents.iter().filter(|document| !used.iter().any(|used| std::ptr::eq(*used, *document))) {
        let object = &document.value;
        match object["kind"].as_str() {
            Some("ConfigMap") if priorities::is_config_map(object) => {
                let priorities = Priorities::parse(&object["data"]["priorities"]);
                setup.priorities = Some(priorities.with_context(|| document.to_string())?);
            }
            Some("ConfigMap" | "Secret") => {}
            Some(kind) => notes.add(Kind::Skipped, kind, "objects that are not the Cluster Autoscaler's settings"),
            None => notes.add(Kind::Skipped, &document.file, "a document with no kind, which is not the set-up in use"),
        }
    }
    Ok(setup)
}

pub(super) fn files(documents: &[&Document]) -> String {
    let mut files: Vec<_> = documents.iter().map(|document| &*document.file).collect();
    files.dedup();
    files.join(", ")
}
