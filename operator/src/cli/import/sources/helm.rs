//! Renders the values of the Cluster Autoscaler's Helm chart into the container that the chart would make.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{file_names, workload};
use crate::cli::{
    import::{
        notes::{NoteKind, Notes},
        overrides::{Cloud, Overrides},
        placeholders::fill_cluster_name,
        priorities::Priorities,
        setup::Setup,
        values::{entries, items, non_empty, scalar},
    },
    input::Document,
};

const CHART: &str = "cluster-autoscaler";
/// A document with no kind that has one of these keys is taken for the chart's values.
const CHART_KEYS: [&str; 8] = [
    "autoDiscovery",
    "autoscalingGroups",
    "awsRegion",
    "azureResourceGroup",
    "azureSubscriptionID",
    "cloudProvider",
    "expanderPriorities",
    "extraArgs",
];
const DEFAULT_REGION: &str = "us-east-1";
/// The values that the chart passes on as environment variables.
const VARIABLES: [(&str, &str); 5] = [
    ("awsRegion", "AWS_REGION"),
    ("azureSubscriptionID", "ARM_SUBSCRIPTION_ID"),
    ("azureResourceGroup", "ARM_RESOURCE_GROUP"),
    ("azureNodeResourceGroup", "AZURE_NODE_RESOURCE_GROUP"),
    ("azureVMType", "ARM_VM_TYPE"),
];

pub(super) fn has_values(document: &Value) -> bool {
    !layers(document).is_empty()
}

/// The values in a values file, a parent chart's, a Flux `HelmRelease` or an Argo CD `Application`, weakest first.
fn layers(document: &Value) -> Vec<&Value> {
    let spec = &document["spec"];
    let mut layers = match document["kind"].as_str() {
        Some("HelmRelease") if spec["chart"]["spec"]["chart"] == CHART || document["metadata"]["name"] == CHART => {
            vec![&spec["values"]]
        }
        Some("Application") => items(&spec["sources"])
            .iter()
            .chain([&spec["source"]])
            .filter(|source| source["chart"] == CHART)
            .flat_map(|source| [&source["helm"]["values"], &source["helm"]["valuesObject"]])
            .collect(),
        None if document[CHART].is_object() => vec![&document[CHART]],
        None if CHART_KEYS.iter().any(|key| document.get(key).is_some()) => vec![document],
        None if document["image"].get("tag").is_some() => vec![document],
        _ => Vec::new(),
    };
    layers.retain(|layer| !layer.is_null());
    layers
}

/// The set-up that these values give together. As with Helm, later ones override earlier ones.
pub(super) fn read(
    sources: &[&Document],
    documents: &[Document],
    overrides: &Overrides,
    notes: &mut Notes,
) -> Result<Setup> {
    let mut values = json!({});
    for layer in sources.iter().flat_map(|source| layers(source.value())) {
        let layer = match layer.as_str() {
            // The parser's own message would quote the text.
            Some(text) => serde_saphyr::from_str(text).ok().context("the Application's helm.values are not YAML")?,
            None => layer.clone(),
        };
        merge(&mut values, layer);
    }
    let cloud = match overrides.cloud {
        Some(Cloud::Aws) => "aws".to_owned(),
        Some(Cloud::Azure) => "azure".to_owned(),
        None => non_empty(&values["cloudProvider"]).unwrap_or("aws".to_owned()),
    };
    let container = json!({
        "image": format!("{CHART}:{}", scalar(&values["image"]["tag"]).unwrap_or_default()),
        "command": [CHART, format!("--cloud-provider={cloud}")],
        "args": ([group_flags(&values, &cloud), extra_arguments(&values)].concat()),
        "env": variables(&values),
        "envFrom": [
            {"secretRef": {"name": values["envFromSecret"]}},
            {"configMapRef": {"name": values["envFromConfigMap"]}},
        ],
    });
    let mut setup = workload::read(file_names(sources), &container, None, documents, notes)?;
    let names_region = values.get("awsRegion").is_some() || setup.environment.get("AWS_REGION").is_some();
    if cloud == "aws" && !names_region && overrides.region.is_none() {
        setup.environment.set("AWS_REGION", Some(DEFAULT_REGION.to_owned()));
        notes.add(
            NoteKind::Assumed,
            "region",
            &format!("{DEFAULT_REGION}, the chart's default; --region gives another"),
        );
    }
    let priorities = &values["expanderPriorities"];
    if non_empty(priorities).is_some() || entries(priorities).next().is_some() {
        setup.priorities = Some(Priorities::parse(priorities).context("expanderPriorities")?);
    }
    Ok(setup)
}

fn merge(base: &mut Value, layer: Value) {
    match (base, layer) {
        (Value::Object(base), Value::Object(layer)) => {
            for (key, value) in layer {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (_, Value::Null) => {}
        (base, layer) => *base = layer,
    }
}

/// The `--nodes` and `--node-group-auto-discovery` flags that the chart would render.
fn group_flags(values: &Value, cloud: &str) -> Vec<String> {
    let named = items(&values["autoscalingGroups"]).iter().map(|group| {
        let parts = ["minSize", "maxSize", "name"].map(|key| non_empty(&group[key]).unwrap_or(format!("<{key}>")));
        format!("--nodes={}", parts.join(":"))
    });
    let mut flags: Vec<_> = named.collect();
    let discovery = &values["autoDiscovery"];
    let has_discovery_flag = extra_arguments(values).iter().any(|flag| flag.starts_with("--node-group-auto-discovery"));
    let cluster = match non_empty(&discovery["clusterName"]) {
        Some(name) => name,
        // With no groups and no name the chart installs nothing, so the name must have been given with `--set`.
        None if flags.is_empty() && !has_discovery_flag => "<cluster-name>".to_owned(),
        None => return flags,
    };
    let tags: Vec<_> = items(&discovery["tags"]).iter().filter_map(non_empty).collect();
    let spec = match cloud {
        "azure" => format!("label:cluster-autoscaler-enabled=true,cluster-autoscaler-name={cluster}"),
        _ if tags.is_empty() => format!("asg:tag=k8s.io/{CHART}/enabled,k8s.io/{CHART}/{cluster}"),
        _ => format!("asg:tag={}", fill_cluster_name(&tags.join(","), &cluster)),
    };
    flags.push(format!("--node-group-auto-discovery={spec}"));
    flags
}

fn extra_arguments(values: &Value) -> Vec<String> {
    let mut flags = Vec::new();
    for (key, value) in entries(&values["extraArgs"]) {
        // The chart lets a flag repeat as `flag_1`, `flag_2`.
        let name = key.split('_').next().unwrap_or(key).trim_start_matches('-');
        let uses = if value.is_array() { items(value) } else { std::slice::from_ref(value) };
        for value in uses {
            flags.push(match scalar(value) {
                Some(text) => format!("--{name}={text}"),
                None => format!("--{name}"),
            });
        }
    }
    flags.extend(items(&values["extraArgs"]).iter().chain(items(&values["customArgs"])).filter_map(scalar));
    flags
}

/// The container's `env`.
fn variables(values: &Value) -> Vec<Value> {
    let mut variables = Vec::new();
    for (key, name) in VARIABLES {
        if let Some(value) = non_empty(&values[key]) {
            variables.push(json!({"name": name, "value": value}));
        }
    }
    for (name, value) in entries(&values["extraEnv"]) {
        variables.push(json!({"name": name, "value": value}));
    }
    for (key, source) in [("extraEnvConfigMaps", "configMapKeyRef"), ("extraEnvSecrets", "secretKeyRef")] {
        for (name, reference) in entries(&values[key]) {
            variables.push(json!({"name": name, "valueFrom": {source: reference}}));
        }
    }
    variables
}
