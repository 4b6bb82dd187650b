//! Gathers documents into a cluster and its resources, each on top of those before, and has the core plan for that.

mod declared;
mod gaps;
mod schema;
mod workloads;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::{Result, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use nodetide_core::{
    autoscaler::Autoscaler,
    cluster::Cluster,
    model::{Class, Key, Placement, Pod, PodClass},
};

use self::{declared::Declared, workloads::Workloads};
use super::{Preview, kinds::Kind, pools, snapshot};
use crate::{
    cli::input::Document,
    report::status,
    text,
    translate::{self, Watched},
};

/// Where an object comes from, which tells how much of it is fact.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Origin {
    /// A snapshot or the live cluster: all that belongs with it is there too.
    Snapshot,
    /// An API server, by way of kubectl and perhaps an editor.
    Dump,
    /// A manifest that has not been applied.
    Manifest,
}

/// What has been read so far.
pub(crate) struct Loader {
    kinds: Vec<Kind>,
    cluster: Cluster,
    declared: Declared,
    workloads: Workloads,
    /// The file of the last snapshot, and when that was taken.
    snapshot: Option<(Arc<str>, Timestamp)>,
    /// The kinds that were read, and those of which an API server has stored some.
    read: BTreeSet<String>,
    stored: BTreeSet<String>,
    /// How many documents of each unknown kind there were, and the first one's file.
    skipped: BTreeMap<String, (usize, Arc<str>)>,
    /// The budgets whose status had to be assumed.
    unjudged_budgets: BTreeSet<Key>,
}

impl Loader {
    pub(crate) fn new() -> Self {
        Self {
            kinds: Kind::all(),
            cluster: Cluster::default(),
            declared: Declared::default(),
            workloads: Workloads::default(),
            snapshot: None,
            read: BTreeSet::new(),
            stored: BTreeSet::new(),
            skipped: BTreeMap::new(),
            unjudged_budgets: BTreeSet::new(),
        }
    }

    /// Adds an object, or replaces the one of the same kind and name.
    pub(crate) fn add(&mut self, mut document: Document) -> Result<()> {
        if let Some(taken) = snapshot::taken_at(&document)? {
            self.snapshot = Some((document.file, taken));
            return Ok(());
        }
        let Some(kind) = self.kinds.iter().find(|kind| kind.describes(&document)) else {
            return self.skip(document);
        };
        let origin = match (&self.snapshot, document.value["metadata"]["uid"].is_string()) {
            (_, false) => Origin::Manifest,
            (Some((file, _)), true) if *file == document.file => Origin::Snapshot,
            (_, true) => Origin::Dump,
        };
        ensure_name(&mut document)?;
        self.read.insert(kind.name.clone());
        self.stored.extend((origin != Origin::Manifest).then(|| kind.name.clone()));
        let (cluster, workloads) = (&mut self.cluster, &mut self.workloads);
        match (kind.name.as_str(), kind.put) {
            ("Deployment", _) => workloads.add::<translate::Deployment>(document, origin, cluster),
            ("ReplicaSet", _) => workloads.add::<translate::ReplicaSet>(document, origin, cluster),
            ("StatefulSet", _) => workloads.add::<translate::StatefulSet>(document, origin, cluster),
            ("Job", _) => workloads.add::<translate::Job>(document, origin, cluster),
            ("PodDisruptionBudget", _) if document.value["status"].is_null() => self.add_budget(&document),
            // Applying its manifest again does not unbind a claim.
            ("PersistentVolumeClaim", _) if origin == Origin::Manifest => {
                let claim: translate::PersistentVolumeClaim = document.decode()?;
                if !cluster.storage.claims.contains_key(&claim.key()) {
                    claim.apply(cluster);
                }
                Ok(())
            }
            (_, Some(put)) => put(&document, cluster),
            (_, None) => self.declared.add(document, origin),
        }
    }

    /// A slip in a kind that matters is an error, since the plan would be wrong without the object.
    fn skip(&mut self, document: Document) -> Result<()> {
        if let Some(meant) = self.kinds.iter().find(|kind| kind.is_misspelt_in(&document)) {
            bail!("{document}: kind: expected {}", meant.name);
        }
        ensure!(
            document.group() != Some("nodetide.io"),
            "{document}: kind: expected NodeGroupPolicy or AutoscalerConfig"
        );
        let what = match (document.kind(), document.group()) {
            (None, _) => "with no kind".to_owned(),
            (Some(kind), None | Some("")) => format!("of kind {kind}"),
            (Some(kind), Some(group)) => format!("of kind {kind}.{group}"),
        };
        self.skipped.entry(text::clip(&what, 200)).or_insert((0, document.file)).0 += 1;
        Ok(())
    }

    /// What a budget allows is worked out by its controller, so a manifest keeps what the earlier one allowed.
    fn add_budget(&mut self, document: &Document) -> Result<()> {
        let mut budget = document.decode::<translate::PodDisruptionBudget>()?.model();
        budget.allowed = self.cluster.budgets.get(&budget.key).map_or(0, |earlier| earlier.allowed);
        self.unjudged_budgets.insert(budget.key.clone());
        self.cluster.budgets.insert(budget.key.clone(), budget);
        Ok(())
    }

    /// Plans for the time `at`, or else for that of the snapshot, or else for now.
    pub(crate) fn preview(mut self, at: Option<Timestamp>) -> Result<Preview> {
        let mut notes = self.notes_on_input();
        if self.read.is_empty() && self.snapshot.is_none() {
            let skipped = text::findings(&notes).map(|notes| format!(" ({notes})")).unwrap_or_default();
            bail!("the files hold no node, pod, workload or policy{skipped}");
        }
        let now = at.or(self.snapshot.as_ref().map(|(_, taken)| *taken)).unwrap_or_else(Timestamp::now);
        let freed_room = self.workloads.reconcile(&mut self.cluster)?;
        if self.snapshot.is_none() {
            notes.extend(gaps::fill(&mut self.cluster, &self.read, &self.stored));
        }
        self.cluster.review_nominations();
        let (mut settings, policies) = self.declared.settings(&mut notes)?;
        let inferred = policies.is_empty();
        let groups = if inferred {
            pools::infer(&mut self.cluster, &mut settings, &mut notes)
        } else {
            status::readings(&policies, &self.cluster)
        };
        if arrive_now(&mut self.cluster, now, freed_room) {
            // The question is what they will get, not whether they are old enough for it.
            settings.policies.iter_mut().for_each(|policy| policy.scale_up.new_pod_delay = SignedDuration::ZERO);
        }
        let report = Autoscaler::preview(settings, groups, &self.cluster, now);
        notes.extend(declared::problems(&report));
        Ok(Preview { cluster: self.cluster, report, now, inferred, notes })
    }

    fn notes_on_input(&self) -> Vec<String> {
        let skipped = self
            .skipped
            .iter()
            .map(|(what, (count, file))| format!("skipped {} {what}, first in {file}", text::count(*count, "object")));
        let budgets = text::findings(&self.unjudged_budgets).map(|names| {
            format!(
                "a PodDisruptionBudget with no status allows what the one it replaces did, or else nothing: {names}"
            )
        });
        text::first(20, skipped).into_iter().chain(budgets).collect()
    }
}

/// Names an object that leaves that to the API server.
fn ensure_name(document: &mut Document) -> Result<()> {
    if document.name().is_none() {
        let prefix = document.value["metadata"]["generateName"].as_str().unwrap_or_default();
        ensure!(!prefix.is_empty(), "{document}: metadata.name: expected a name, as a string");
        let name = format!("{prefix}{}", document.number);
        document.value["metadata"]["name"] = name.into();
    }
    Ok(())
}

/// Dates the pending pods that do not exist yet, or `all` of them, and says whether there were any. A pod that seems
/// to have waited long beside a node with room would be taken for one that the scheduler refuses.
fn arrive_now(cluster: &mut Cluster, now: Timestamp, all: bool) -> bool {
    let is_new = |pod: &&Pod| pod.placement == Placement::Unschedulable && (all || pod.created == Timestamp::default());
    let pods: Vec<Pod> = cluster.pending().filter(is_new).cloned().collect();
    let any = !pods.is_empty();
    for pod in pods {
        let class = Class::new(PodClass { scale_up_delay: SignedDuration::ZERO, ..PodClass::clone(&pod.class) });
        cluster.put_pod(Pod { created: now, class, ..pod });
    }
    any
}
