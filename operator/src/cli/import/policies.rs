//! Makes the policies: one for each named group, and one for each priority among the discovered ones.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use nodetide_crds::{AutoscalerConfigSpec, AwsSelector, AzureSelector, Expander, NodeGroupPolicy, NodeGroupPolicySpec};

use super::{
    Cloud, Given,
    groups::{self, Discovery, Group, Selection},
    notes::{Kind, Notes},
    priorities::Priorities,
    setup::Setup,
    text::{has_gap, pattern},
};

const POOL_TAG: &str = "aks-managed-poolName";
const MAX_PATTERN_LENGTH: usize = 1024;
/// Leaves room for a number within the 63 characters that suit a label's value too.
const MAX_NAME_LENGTH: usize = 56;

pub(super) fn convert(
    setup: &Setup,
    config: &AutoscalerConfigSpec,
    given: &Given,
    notes: &mut Notes,
) -> Result<Vec<NodeGroupPolicy>> {
    let cloud = cloud(setup, given)?;
    let place = Place::of(setup, cloud, given, notes)?;
    let priorities = priorities(setup, config, notes);
    let mut specs = Vec::new();
    for group in groups::named(setup, cloud, given, notes)? {
        specs.push((group.name.clone(), named(group, &place, priorities, notes)));
    }
    if let Some(discovery) = groups::discovered(setup, cloud, given, notes)? {
        specs.extend(discovered(&discovery, &place, priorities, notes)?);
    }
    if specs.is_empty() {
        let remark = "the files name none; add the cluster's pools with -f, or write a NodeGroupPolicy";
        notes.add(Kind::Missing, "node groups", remark);
    }
    let mut taken = BTreeSet::new();
    Ok(specs.into_iter().map(|(name, spec)| NodeGroupPolicy::new(&unique_name(&name, &mut taken), spec)).collect())
}

fn cloud(setup: &Setup, given: &Given) -> Result<Cloud> {
    let discovers = |prefix: &str| setup.all("node-group-auto-discovery").any(|spec| spec.starts_with(prefix));
    let has = |variable: &str| setup.environment.get(variable).is_some();
    Ok(match (given.cloud, setup.last("cloud-provider")) {
        (Some(cloud), _) => cloud,
        (None, Some("aws")) => Cloud::Aws,
        (None, Some("azure")) => Cloud::Azure,
        (None, Some(_)) => bail!("--cloud-provider is neither aws nor azure, which are the clouds that nodetide has"),
        (None, None) if setup.aks_pools.is_some() || discovers("label:") || has("ARM_SUBSCRIPTION_ID") => Cloud::Azure,
        (None, None) if discovers("asg:") || has("AWS_REGION") => Cloud::Aws,
        (None, None) => bail!("it does not say which cloud it is for; give that with --cloud"),
    })
}

/// Where the groups are. A part that is missing is empty, which the API server refuses.
enum Place {
    Aws { region: String },
    Azure { subscription_id: String, resource_group: String },
}

impl Place {
    fn of(setup: &Setup, cloud: Cloud, given: &Given, notes: &mut Notes) -> Result<Self> {
        let variable = |name: &str| setup.environment.get(name);
        if cloud == Cloud::Aws {
            let found = variable("AWS_REGION").or(variable("AWS_DEFAULT_REGION"));
            return Ok(Self::Aws { region: REGION.settle(given.region.as_deref(), found, notes)? });
        }
        if variable("ARM_VM_TYPE").is_some_and(|kind| kind.eq_ignore_ascii_case("standard")) {
            notes.add(Kind::NotSupported, "ARM_VM_TYPE=standard", "only scale sets can be scaled");
        }
        if variable("ARM_CLOUD").is_some_and(|cloud| !cloud.eq_ignore_ascii_case("AzurePublicCloud")) {
            notes.add(Kind::Differs, "ARM_CLOUD", "set AZURE_CLOUD in the operator's environment");
        }
        let group = if groups::names_pools(setup, cloud) { "AZURE_NODE_RESOURCE_GROUP" } else { "ARM_RESOURCE_GROUP" };
        let subscription = variable("ARM_SUBSCRIPTION_ID").or(variable("AZURE_SUBSCRIPTION_ID"));
        Ok(Self::Azure {
            subscription_id: SUBSCRIPTION.settle(given.subscription.as_deref(), subscription, notes)?,
            resource_group: RESOURCE_GROUP.settle(given.resource_group.as_deref(), variable(group), notes)?,
        })
    }

    fn select(
        &self,
        names: Vec<String>,
        tags: BTreeMap<String, String>,
        name_pattern: Option<String>,
    ) -> NodeGroupPolicySpec {
        let mut spec = NodeGroupPolicySpec::default();
        match self {
            Self::Aws { region } => {
                spec.aws = Some(AwsSelector { region: region.clone(), auto_scaling_groups: names, tags, name_pattern });
            }
            Self::Azure { subscription_id, resource_group } => {
                let (subscription_id, resource_group) = (subscription_id.clone(), resource_group.clone());
                spec.azure =
                    Some(AzureSelector { subscription_id, resource_group, scale_sets: names, tags, name_pattern });
            }
        }
        spec
    }
}

/// A part of a place.
struct Part {
    name: &'static str,
    option: &'static str,
    form: &'static str,
}

const REGION: Part = Part { name: "region", option: "--region", form: "^[a-z]{2,4}(-[a-z0-9]{1,14}){1,4}$" };
const SUBSCRIPTION: Part = Part { name: "subscription", option: "--subscription", form: "^[A-Za-z0-9-]{1,64}$" };
const RESOURCE_GROUP: Part =
    Part { name: "resource group", option: "--resource-group", form: r"^[^/?#%\s]{0,89}[^/?#%\s.]$" };

impl Part {
    fn settle(&self, given: Option<&str>, found: Option<&str>, notes: &mut Notes) -> Result<String> {
        let form = pattern(self.form);
        ensure!(given.is_none_or(|given| form.is_match(given)), "the value of {} is no {}", self.option, self.name);
        let value = given.or(found.filter(|found| form.is_match(found) && !has_gap(found)));
        if value.is_none() {
            notes.add(Kind::Missing, self.name, &format!("give it with {}", self.option));
        }
        Ok(value.unwrap_or_default().to_owned())
    }
}

/// The priorities, if they are in use.
fn priorities<'a>(setup: &'a Setup, config: &AutoscalerConfigSpec, notes: &mut Notes) -> Option<&'a Priorities> {
    let is_used = config.expanders.iter().flatten().any(|expander| *expander == Expander::Priority);
    match (is_used, &setup.priorities) {
        (true, None) => {
            notes.add(Kind::Missing, "priorities", "give the ConfigMap cluster-autoscaler-priority-expander with -f");
        }
        (false, Some(_)) => notes.add(Kind::NotNeeded, "priorities", "the priority expander is not in use"),
        (true, Some(_)) if config.balancing.enabled == Some(true) => {
            notes.add(Kind::Differs, "balancing", "similar groups balance only where their priorities are equal");
        }
        _ => {}
    }
    setup.priorities.as_ref().filter(|_| is_used)
}

fn named(group: Group, place: &Place, priorities: Option<&Priorities>, notes: &mut Notes) -> NodeGroupPolicySpec {
    let Group { name, by, sizes: (min, max), template } = group;
    let (selector, in_the_cloud) = match by {
        Selection::Name => (place.select(vec![name.clone()], BTreeMap::new(), None), name),
        Selection::PoolTag => {
            if priorities.is_some() {
                let remark = "a pool's scale set is named aks-POOL-00000000-vmss; check any pattern that has digits";
                notes.add(Kind::Assumed, "priorities", remark);
            }
            let tags = BTreeMap::from([(POOL_TAG.to_owned(), name.clone())]);
            (place.select(Vec::new(), tags, None), format!("aks-{name}-00000000-vmss"))
        }
    };
    let priority = priorities.map(|priorities| priorities.of(&in_the_cloud));
    NodeGroupPolicySpec { min_size: Some(min), max_size: Some(max), priority, template, ..selector }
}

/// A group that several patterns match goes to the oldest policy, and among those of one second to the first by name.
/// So the highest priority comes first both ways. What no pattern matches is left to a last policy with tags alone.
fn discovered(
    discovery: &Discovery,
    place: &Place,
    priorities: Option<&Priorities>,
    notes: &mut Notes,
) -> Result<Vec<(String, NodeGroupPolicySpec)>> {
    let spec = |pattern: Option<String>, priority: Option<i32>| NodeGroupPolicySpec {
        min_size: discovery.min_size,
        max_size: discovery.max_size,
        priority,
        ..place.select(Vec::new(), discovery.tags.clone(), pattern)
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
        notes.add(Kind::Differs, "priorities", remark);
    }
    specs.push(("discovered".to_owned(), spec(None, priorities.map(|priorities| priorities.rest))));
    Ok(specs)
}

/// A Kubernetes name like `wanted` that is not yet taken.
fn unique_name(wanted: &str, taken: &mut BTreeSet<String>) -> String {
    let words = wanted.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut base = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
    base.truncate(MAX_NAME_LENGTH);
    let base = Some(base.trim_end_matches('-')).filter(|base| !base.is_empty()).unwrap_or("group");
    let (mut name, mut number) = (base.to_owned(), 1);
    while !taken.insert(name.clone()) {
        number += 1;
        name = format!("{base}-{number}");
    }
    name
}
