//! Reads an AKS cluster, its autoscaler profile or its pools, as Resource Manager or the `az` command spells them.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use nodetide_core::{node_group::templates::is_temporary, settings::Config};
use nodetide_crds::{Amount, Taint, Template};
use serde_json::{Value, json};

use super::file_names;
use crate::cli::{
    import::{
        flags::{self, Conversion},
        notes::{NoteKind, Notes},
        placeholders::has_placeholder,
        setup::{Flag, MinMax, NamedGroup, SelectBy, Setup, Version},
        values::{entries, items, non_empty, normalize_key, parse_bool, scalar},
    },
    input::Document,
};

pub(super) fn has_settings(document: &Value) -> bool {
    resources(document).any(|resource| is_cluster(resource) || is_pool(resource) || is_profile(resource))
}

/// The document, and the resources in it if it is a template or a page of a list.
fn resources(document: &Value) -> impl Iterator<Item = &Value> {
    [document].into_iter().chain(items(&document["resources"])).chain(items(&document["value"]))
}

/// A resource's field in any spelling, whether or not it is under `properties`.
fn field<'a>(resource: &'a Value, name: &str) -> &'a Value {
    let name = normalize_key(name);
    let mut fields = entries(resource).chain(entries(&resource["properties"]));
    fields.find(|(key, _)| normalize_key(key) == name).map_or(&Value::Null, |(_, value)| value)
}

fn is_cluster(resource: &Value) -> bool {
    field(resource, "autoScalerProfile").is_object() || field(resource, "agentPoolProfiles").is_array()
}

fn is_pool(resource: &Value) -> bool {
    !field(resource, "vmSize").is_null() || !field(resource, "enableAutoScaling").is_null()
}

/// Whether this is an autoscaler profile by itself, whose keys are flags.
fn is_profile(resource: &Value) -> bool {
    let converted =
        |key: &str| flags::find_by_key(key).and_then(flags::conversion).is_some_and(Conversion::is_converted);
    resource.get("kind").is_none() && entries(resource).any(|(key, _)| converted(key))
}

pub(super) fn read(sources: &[&Document], notes: &mut Notes) -> Result<Setup> {
    let all_resources: Vec<_> = sources.iter().flat_map(|source| resources(source.value())).collect();
    let mut names =
        all_resources.iter().filter(|resource| is_cluster(resource)).filter_map(|cluster| cluster["name"].as_str());
    let first = names.next();
    ensure!(names.all(|name| Some(name) == first), "there are several AKS clusters; import one at a time");

    let mut setup = Setup { origin: file_names(sources), ..Setup::default() };
    let mut pools = BTreeMap::new();
    for resource in all_resources {
        read_location_and_version(resource, &mut setup);
        let profile = if is_profile(resource) { resource } else { field(resource, "autoScalerProfile") };
        setup.flags.extend(entries(profile).filter_map(|(key, value)| flag(key, value)));
        for pool in items(field(resource, "agentPoolProfiles")).iter().chain(is_pool(resource).then_some(resource)) {
            let name = non_empty(field(pool, "name")).context("an agent pool has no name")?;
            // In a template, a pool that is a resource of its own is named `CLUSTER/POOL`.
            pools.insert(name.rsplit('/').next().unwrap_or(&name).to_owned(), pool);
        }
    }
    let mut groups = Vec::new();
    for (name, pool) in pools {
        groups.extend(group(&name, pool, notes).with_context(|| format!("agent pool {name:?}"))?);
    }
    Ok(Setup { aks_pools: Some(groups), ..setup })
}

/// The location goes into the environment variables that a self-managed Cluster Autoscaler would have.
fn read_location_and_version(resource: &Value, setup: &mut Setup) {
    let subscription = resource["id"].as_str().and_then(|id| id.strip_prefix("/subscriptions/")?.split('/').next());
    let group = non_empty(field(resource, "nodeResourceGroup"));
    for (name, value) in [("ARM_SUBSCRIPTION_ID", subscription.map(str::to_owned)), ("ARM_RESOURCE_GROUP", group)] {
        if value.is_some() {
            setup.environment.set(name, value);
        }
    }
    let version = |name: &str| -> Option<Version> { non_empty(field(resource, name))?.parse().ok() };
    setup.version = version("currentKubernetesVersion").or(version("kubernetesVersion")).or(setup.version);
}

fn flag(key: &str, value: &Value) -> Option<Flag> {
    Some(Flag { name: flags::find_by_key(key).unwrap_or(key).to_owned(), value: Some(non_empty(value)?) })
}

/// The group for an agent pool, or a note on why it gets none.
fn group(name: &str, pool: &Value, notes: &mut Notes) -> Result<Option<NamedGroup>> {
    let text = |key: &str| scalar(field(pool, key)).unwrap_or_default();
    let subject = format!("pool {name}");
    let [enabled, min, max] = ["enableAutoScaling", "minCount", "maxCount"].map(text);
    // In a pool that is a resource of its own, `type` is the resource's, and the pool's is in one of the others.
    let kinds = [&pool["type"], &pool["properties"]["type"], field(pool, "typePropertiesType")];
    if [name, enabled.as_str(), min.as_str(), max.as_str()].into_iter().any(has_placeholder) {
        notes.add(NoteKind::Missing, &subject, "a template parameter hides it; import the output of `az aks show`");
    } else if parse_bool(&enabled) != Some(true) {
        notes.add(NoteKind::Skipped, &subject, "autoscaling is off there");
    } else if kinds.iter().any(|kind| matches!(kind.as_str(), Some("VirtualMachines" | "AvailabilitySet"))) {
        notes.add(NoteKind::NotSupported, &subject, "only scale sets can be scaled");
    } else {
        if text("scaleDownMode").eq_ignore_ascii_case("Deallocate") {
            notes.add(NoteKind::NotSupported, &subject, "scaleDownMode Deallocate: VMs are deleted, stopped ones too");
        }
        ensure!(name.bytes().all(|byte| byte.is_ascii_alphanumeric()), "AKS names pools with letters and digits only");
        let size = MinMax::parse(&min, &max).context("minCount and maxCount")?;
        return Ok(Some(NamedGroup {
            name: name.to_owned(),
            select_by: SelectBy::PoolTag,
            size,
            template: template(pool)?,
        }));
    }
    Ok(None)
}

/// What AKS knows about a pool's nodes, and its scale set does not show.
fn template(pool: &Value) -> Result<Template> {
    let known = |value: &Value| scalar(value).filter(|text| !has_placeholder(text));
    let labels = entries(field(pool, "nodeLabels")).filter_map(|(key, value)| Some((key.clone(), known(value)?)));
    let taints = items(field(pool, "nodeTaints")).iter().filter_map(known);
    let taints = taints.map(|text| taint(&text).context("nodeTaints: a taint is not KEY=VALUE:EFFECT"));
    let pods = known(field(pool, "maxPods")).and_then(|pods| pods.parse::<u32>().ok()).filter(|pods| *pods > 0);
    let mut taints = taints.collect::<Result<Vec<_>>>()?;
    taints.retain(|taint| !is_temporary(&taint.key, &Config::default()));
    let template = Template {
        labels: labels.collect(),
        taints,
        allocatable: pods.map(|pods| ("pods".to_owned(), Amount::Integer(pods.into()))).into_iter().collect(),
    };
    ensure!(template.labels.len() <= 64 && template.taints.len() <= 32, "a policy holds 64 labels and 32 taints");
    Ok(template)
}

fn taint(text: &str) -> Option<Taint> {
    let nodetide_core::model::Taint { key, value, effect } = text.parse().ok()?;
    serde_json::from_value(json!({"key": key, "value": value, "effect": effect.as_str()})).ok()
}
