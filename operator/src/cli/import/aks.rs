//! Reads an AKS cluster, its autoscaler profile or its pools, as Resource Manager or the `az` command spells them.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use nodetide_core::{node_group::templates::is_temporary, settings::Config};
use nodetide_crds::{Amount, Taint, Template};
use serde_json::{Value, json};

use super::{
    Document, Version,
    command_line::Flag,
    flags,
    groups::{Group, Selection, sizes},
    notes::{Kind, Notes},
    setup::{Setup, files},
    text::{boolean, entries, filled, has_gap, items, letters, scalar},
};

pub(super) fn is_part(document: &Value) -> bool {
    parts(document).into_iter().any(|part| is_cluster(part) || is_pool(part) || is_profile(part))
}

/// The document, and the resources in it if it is a template or a page of a list.
fn parts(document: &Value) -> Vec<&Value> {
    [document].into_iter().chain(items(&document["resources"])).chain(items(&document["value"])).collect()
}

/// A resource's field in any spelling, whether or not it is under `properties`.
fn field<'a>(resource: &'a Value, name: &str) -> &'a Value {
    let name = letters(name);
    let mut fields = entries(resource).chain(entries(&resource["properties"]));
    fields.find(|(key, _)| letters(key) == name).map_or(&Value::Null, |(_, value)| value)
}

fn is_cluster(part: &Value) -> bool {
    field(part, "autoScalerProfile").is_object() || field(part, "agentPoolProfiles").is_array()
}

fn is_pool(part: &Value) -> bool {
    !field(part, "vmSize").is_null() || !field(part, "enableAutoScaling").is_null()
}

fn is_profile(part: &Value) -> bool {
    let converted = |key: &str| flags::spelled(key).and_then(flags::verdict).is_some_and(|it| it.is_converted());
    part.get("kind").is_none() && entries(part).any(|(key, _)| converted(key))
}

pub(super) fn read(sources: &[&Document], notes: &mut Notes) -> Result<Setup> {
    let parts: Vec<_> = sources.iter().flat_map(|source| parts(&source.value)).collect();
    let mut names = parts.iter().filter(|part| is_cluster(part)).filter_map(|cluster| cluster["name"].as_str());
    let first = names.next();
    ensure!(names.all(|name| Some(name) == first), "there are several AKS clusters; import one at a time");

    let mut setup = Setup { origin: files(sources), ..Setup::default() };
    let mut pools = BTreeMap::new();
    for part in parts {
        locate(part, &mut setup);
        let profile = if is_profile(part) { part } else { field(part, "autoScalerProfile") };
        setup.flags.extend(entries(profile).filter_map(|(key, value)| flag(key, value)));
        for pool in items(field(part, "agentPoolProfiles")).iter().chain(is_pool(part).then_some(part)) {
            let name = filled(field(pool, "name")).context("an agent pool has no name")?;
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

/// Takes down where the scale sets are, in the variables that a Cluster Autoscaler of one's own would have.
fn locate(part: &Value, setup: &mut Setup) {
    let id = part["id"].as_str().and_then(|id| id.strip_prefix("/subscriptions/")?.split('/').next());
    let group = filled(field(part, "nodeResourceGroup"));
    for (name, value) in [("ARM_SUBSCRIPTION_ID", id.map(str::to_owned)), ("ARM_RESOURCE_GROUP", group)] {
        if value.is_some() {
            setup.environment.set(name, value);
        }
    }
    let version = |name: &str| -> Option<Version> { filled(field(part, name))?.parse().ok() };
    setup.version = version("currentKubernetesVersion").or(version("kubernetesVersion")).or(setup.version);
}

fn flag(key: &str, value: &Value) -> Option<Flag> {
    Some(Flag { name: flags::spelled(key).unwrap_or(key).to_owned(), value: Some(filled(value)?) })
}

fn group(name: &str, pool: &Value, notes: &mut Notes) -> Result<Option<Group>> {
    let text = |key: &str| scalar(field(pool, key)).unwrap_or_default();
    let subject = format!("pool {name}");
    let [enabled, min, max] = ["enableAutoScaling", "minCount", "maxCount"].map(text);
    // A pool that is a resource of its own has the resource's type too.
    let kinds = [&pool["type"], &pool["properties"]["type"], field(pool, "typePropertiesType")];
    if [name, enabled.as_str(), min.as_str(), max.as_str()].into_iter().any(has_gap) {
        notes.add(Kind::Missing, &subject, "a template parameter hides it; import the output of `az aks show`");
    } else if boolean(&enabled) != Some(true) {
        notes.add(Kind::Skipped, &subject, "autoscaling is off there");
    } else if kinds.iter().any(|kind| matches!(kind.as_str(), Some("VirtualMachines" | "AvailabilitySet"))) {
        notes.add(Kind::NotSupported, &subject, "only scale sets can be scaled");
    } else {
        if text("scaleDownMode").eq_ignore_ascii_case("Deallocate") {
            notes.add(Kind::NotSupported, &subject, "scaleDownMode Deallocate: VMs are deleted, stopped ones too");
        }
        ensure!(name.bytes().all(|byte| byte.is_ascii_alphanumeric()), "AKS names pools with letters and digits only");
        let sizes = sizes(&min, &max).context("minCount and maxCount")?;
        return Ok(Some(Group { name: name.to_owned(), by: Selection::PoolTag, sizes, template: template(pool)? }));
    }
    Ok(None)
}

/// What AKS knows about a pool's nodes, and its scale set does not show.
fn template(pool: &Value) -> Result<Template> {
    let known = |value: &Value| scalar(value).filter(|text| !has_gap(text));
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
