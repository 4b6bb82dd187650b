//! Reads which groups a set-up manages: those that it names, and those that it discovers by their tags.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use nodetide_crds::Template;

use super::{
    Cloud, Given,
    notes::{Kind, Notes},
    setup::Setup,
    text::{has_gap, name_cluster},
};

const NODES: &str = "nodes";
const DISCOVERY: &str = "node-group-auto-discovery";
/// The flags that say which groups there are, and in which cloud.
pub(super) const FLAGS: [&str; 3] = [NODES, DISCOVERY, "cloud-provider"];
/// A policy's bounds on its selector.
const MAX_TAGS: usize = 20;
const MAX_NAME_LENGTH: usize = 255;

/// A group that the set-up names.
#[derive(Debug, Clone)]
pub(super) struct Group {
    pub name: String,
    pub by: Selection,
    /// The minimum and the maximum.
    pub sizes: (u32, u32),
    pub template: Template,
}

/// What a group's name is the name of.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Selection {
    /// The group itself.
    Name,
    /// An AKS pool. Its scale set has a name that we cannot know, and the pool's in a tag.
    PoolTag,
}

/// The groups that have all of some tags.
#[derive(Debug, Default)]
pub(super) struct Discovery {
    pub tags: BTreeMap<String, String>,
    pub min_size: Option<u32>,
    pub max_size: Option<u32>,
}

pub(super) fn sizes(min: &str, max: &str) -> Result<(u32, u32)> {
    let sizes = min.trim().parse().ok().zip(max.trim().parse().ok());
    let (min, max): (u32, u32) = sizes.context("the minimum and the maximum must both be counts such as 10")?;
    ensure!(min <= max, "the minimum is above the maximum");
    Ok((min, max))
}

/// Whether `--nodes` names AKS pools, as it does for the Cluster Autoscaler's `aks` VM type.
pub(super) fn names_pools(setup: &Setup, cloud: Cloud) -> bool {
    cloud == Cloud::Azure && setup.environment.get("ARM_VM_TYPE").is_some_and(|kind| kind.eq_ignore_ascii_case("aks"))
}

pub(super) fn named(setup: &Setup, cloud: Cloud, given: &Given, notes: &mut Notes) -> Result<Vec<Group>> {
    let mut groups = setup.aks_pools.clone().unwrap_or_default();
    let by = if names_pools(setup, cloud) { Selection::PoolTag } else { Selection::Name };
    for (spec, position) in setup.all(NODES).zip(1..) {
        let spec = fill(NODES, spec, given, notes);
        let mut parts = spec.splitn(3, ':');
        let [min, max, mut name] = [(); 3].map(|()| parts.next().unwrap_or_default());
        if has_gap(min) || has_gap(max) {
            continue;
        }
        if let (Cloud::Azure, Some((set, _))) = (cloud, name.split_once(':')) {
            notes.flag(Kind::NotSupported, NODES, "what follows a set's name; see a policy's template");
            name = set;
        }
        let context = || format!("--{NODES}, use {position}");
        ensure!((1..=MAX_NAME_LENGTH).contains(&name.len()), "{}: the value is not MIN:MAX:NAME", context());
        let sizes = sizes(min, max).with_context(context)?;
        groups.retain(|group| group.name != name);
        groups.push(Group { name: name.to_owned(), by, sizes, template: Template::default() });
    }
    Ok(groups)
}

pub(super) fn discovered(setup: &Setup, cloud: Cloud, given: &Given, notes: &mut Notes) -> Result<Option<Discovery>> {
    let mut discovery = Discovery::default();
    for (at, spec) in setup.all(DISCOVERY).enumerate() {
        let spec = fill(DISCOVERY, spec, given, notes);
        discovery.add(&spec, cloud).with_context(|| format!("--{DISCOVERY}"))?;
        if at > 0 {
            let remark =
                "a group needs the tags of every use; if your release took those of any, write a policy for each";
            notes.flag(Kind::Assumed, DISCOVERY, remark);
        }
    }
    if discovery.min_size.or(discovery.max_size).is_some() {
        let remark = "its min and max beat a set's min and max tags; remove minSize and maxSize to follow the tags";
        notes.flag(Kind::Differs, DISCOVERY, remark);
    }
    Ok((!discovery.tags.is_empty()).then_some(discovery))
}

impl Discovery {
    fn add(&mut self, spec: &str, cloud: Cloud) -> Result<()> {
        let prefix = if cloud == Cloud::Aws { "asg:tag=" } else { "label:" };
        let tags = spec.strip_prefix(prefix).or(has_gap(spec).then_some(spec));
        let tags = tags.with_context(|| format!("on this cloud the value must start with {prefix}"))?;
        for tag in tags.split(',').map(str::trim).filter(|tag| !tag.is_empty()) {
            let (key, value) = tag.split_once('=').unwrap_or((tag, ""));
            let size = || value.parse::<u32>().ok().context("min and max must be counts such as 10");
            match (cloud, key) {
                (Cloud::Azure, "min" | "max") if has_gap(value) => {}
                (Cloud::Azure, "min") => self.min_size = self.min_size.max(Some(size()?)),
                (Cloud::Azure, "max") => self.max_size = Some(size()?.min(self.max_size.unwrap_or(u32::MAX))),
                _ => self.tags.extend([(key.to_owned(), value.to_owned())]),
            }
        }
        ensure!((1..=MAX_TAGS).contains(&self.tags.len()), "it must name from 1 to {MAX_TAGS} tags");
        ensure!(self.min_size.zip(self.max_size).is_none_or(|(min, max)| min <= max), "min is above max");
        Ok(())
    }
}

/// Fills in the cluster's name. A gap that is left stays in the policy, where it matches no group: without that tag,
/// the policy would take the groups of other clusters.
fn fill(flag: &str, spec: &str, given: &Given, notes: &mut Notes) -> String {
    let filled = given.cluster_name.as_ref().map_or(spec.to_owned(), |name| name_cluster(spec, name));
    let with_any_name = name_cluster(&filled, "name");
    if with_any_name != filled {
        notes.add(Kind::Missing, "the cluster's name", "give it with --cluster-name");
    }
    if has_gap(&with_any_name) {
        notes.flag(Kind::Missing, flag, "the value is a placeholder; fill it in the file");
    } else {
        notes.flag(Kind::Converted, flag, "");
    }
    filled
}
