//! Makes the policies: one for each named group, and one for each priority among the discovered ones.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use nodetide_crds::{AutoscalerConfigSpec, Expander, NodeGroupPolicy, NodeGroupPolicySpec};

use super::{
    groups::{self, Discovery},
    location::{self, Location},
    notes::{NoteKind, Notes},
    overrides::Overrides,
    priorities::Priorities,
    setup::{NamedGroup, SelectBy, Setup},
};

/// The tag in which an AKS scale set has the name of its pool.
const POOL_TAG: &str = "aks-managed-poolName";
/// What the CRD allows for `namePattern`.
const MAX_PATTERN_LENGTH: usize = 1024;
/// Leaves room for a number within the 63 characters that suit a label's value too.
const MAX_NAME_LENGTH: usize = 56;

pub(super) fn convert(
    setup: &Setup,
    config: &AutoscalerConfigSpec,
    overrides: &Overrides,
    notes: &mut Notes,
) -> Result<Vec<NodeGroupPolicy>> {
    let cloud = location::cloud(setup, overrides)?;
    let location = Location::of(setup, cloud, overrides, notes)?;
    let priorities = priorities_in_use(setup, config, notes);
    let mut specs = Vec::new();
    for group in groups::named(setup, cloud, overrides, notes)? {
        specs.push((group.name.clone(), spec_for_named(group, &location, priorities, notes)));
    }
    if let Some(discovery) = groups::discovered(setup, cloud, overrides, notes)? {
        specs.extend(specs_for_discovered(&discovery, &location, priorities, notes)?);
    }
    if specs.is_empty() {
        let remark = "the files name none; add the cluster's pools with -f, or write a NodeGroupPolicy";
        notes.add(NoteKind::Missing, "node groups", remark);
    }
    let mut taken = BTreeSet::new();
    Ok(specs.into_iter().map(|(name, spec)| NodeGroupPolicy::new(&unique_name(&name, &mut taken), spec)).collect())
}

/// The priorities, if the priority expander is among the expanders.
fn priorities_in_use<'a>(setup: &'a Setup, config: &AutoscalerConfigSpec, notes: &mut Notes) -> Option<&'a Priorities> {
    let is_used = config.expanders.iter().flatten().any(|expander| *expander == Expander::Priority);
    match (is_used, &setup.priorities) {
        (true, None) => {
            notes.add(
                NoteKind::Missing,
                "priorities",
                "give the ConfigMap cluster-autoscaler-priority-expander with -f",
            );
        }
        (false, Some(_)) => notes.add(NoteKind::NotNeeded, "priorities", "the priority expander is not in use"),
        (true, Some(_)) if config.balancing.enabled == Some(true) => {
            notes.add(NoteKind::Differs, "balancing", "similar groups balance only where their priorities are equal");
        }
        _ => {}
    }
    setup.priorities.as_ref().filter(|_| is_used)
}

fn spec_for_named(
    group: NamedGroup,
    location: &Location,
    priorities: Option<&Priorities>,
    notes: &mut Notes,
) -> NodeGroupPolicySpec {
    let NamedGroup { name, select_by, size, template } = group;
    let (selector, name_in_cloud) = match select_by {
        SelectBy::Name => (location.select(vec![name.clone()], BTreeMap::new(), None), name),
        SelectBy::PoolTag => {
            if priorities.is_some() {
                let remark = "a pool's scale set is named aks-POOL-00000000-vmss; check any pattern that has digits";
                notes.add(NoteKind::Assumed, "priorities", remark);
            }
            let tags = BTreeMap::from([(POOL_TAG.to_owned(), name.clone())]);
            (location.select(Vec::new(), tags, None), format!("aks-{name}-00000000-vmss"))
        }
    };
    let priority = priorities.map(|priorities| priorities.of(&name_in_cloud));
    NodeGroupPolicySpec { min_size: Some(size.min), max_size: Some(size.max), priority, template, ..selector }
}

/// A name and a spec for each priority, and a last one with tags alone for the groups that no pattern matches.
///
/// A group that several policies match goes to the oldest, and among those created in the same second to the first by
/// name. So the highest priority comes first both in order and by name.
fn specs_for_discovered(
    discovery: &Discovery,
    location: &Location,
    priorities: Option<&Priorities>,
    notes: &mut Notes,
) -> Result<Vec<(String, NodeGroupPolicySpec)>> {
    let spec = |pattern: Option<String>, priority: Option<i32>| NodeGroupPolicySpec {
        min_size: discovery.min_size,
        max_size: discovery.max_size,
        priority,
        ..location.select(Vec::new(), discovery.tags.clone(), pattern)
    };
    let levels = priorities.map_or(&[][..], |priorities| priorities.levels.as_slice());
    let width = levels.len().to_string().len();
    let mut specs = Vec::new();
    for ((priority, pattern), rank) in levels.iter().zip(1..) {
        let fits = pattern.as_str().len() <= MAX_PATTERN_LENGTH;
        ensure!(fits, "the patterns of priority {priority} are longer than {MAX_PATTERN_LENGTH} characters in all");
        specs.push((format!("discovered-{rank:0width$}"), spec(Some(pattern.to_string()), Some(*priority))));
    }
    if levels.len() > 1 {
        let remark = "a group that two patterns match goes to the older policy, and the other says Conflict; \
                      create the policies in this order, and it gets its highest priority as before";
        notes.add(NoteKind::Differs, "priorities", remark);
    }
    specs.push(("discovered".to_owned(), spec(None, priorities.map(|priorities| priorities.default))));
    Ok(specs)
}

/// A Kubernetes name like `wanted` that is not yet taken.
fn unique_name(wanted: &str, taken: &mut BTreeSet<String>) -> String {
    let words = wanted.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut base = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
    base.truncate(MAX_NAME_LENGTH);
    let base = match base.trim_end_matches('-') {
        "" => "group",
        base => base,
    };
    let mut name = base.to_owned();
    let mut number = 1;
    while !taken.insert(name.clone()) {
        number += 1;
        name = format!("{base}-{number}");
    }
    name
}
