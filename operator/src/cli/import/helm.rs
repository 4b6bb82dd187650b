//! Renders the values of the Cluster Autoscaler's Helm chart into the container that the chart would make.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{
    Cloud, Document, Given,
    notes::{Kind, Notes},
    priorities::Priorities,
    setup::{Setup, files},
    text::{entries, filled, items, name_cluster, scalar},
    workload,
};

const CHART: &str = "cluster-autoscaler";
const TELLING_KEYS: [&str; 8] = [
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
const VARIABLES: [(&str, &str); 5] = [
    ("awsRegion", "AWS_REGION"),
    ("azureSubscriptionID", "ARM_SUBSCRIPTION_ID"),
    ("azureResourceGroup", "ARM_RESOURCE_GROUP"),
    ("azureNodeResourceGroup", "AZURE_NODE_RESOURCE_GROUP"),
    ("azureVMType", "ARM_VM_TYPE"),
];

pub(super) fn is_values(document: &Value) -> bool {
    !layers(document).is_empty()
}

/// The values in a values file, a parent chart's, a Flux `HelmRelease` or an Argo CD `Application`, weakest first.
fn layers(document: &Value) -> Vec<&Value> {
    let spec = &document["spec"];
    let mut layers = match document["kind"].as_str() {
        Some("HelmRelease") if spec["chart"]["spec"]["chart"] == CHART || document["metadata"]["name"] == CHART => {
            vec![&spec["values"]]
        }
        Some("Application") => (items(&spec["sources"]).iter().chain([&spec["source"]]))
            .filter(|source| source["chart"] == CHART)
            .flat_map(|source| [&source["helm"]["values"], &source["helm"]["valuesObject"]])
            .collect(),
        None if document[CHART].is_object() => vec![&document[CHART]],
        None if TELLING_KEYS.iter().any(|key| document.get(key).is_some()) => vec![document],
        None if document["image"].get("tag").is_some() => vec![document],
        _ => Vec::new(),
    };
    layers.retain(|layer| !layer.is_null());
    layers
}

/// The set-up that these values give together. As with Helm, later ones override earlier ones.
pub(super) fn read(sources: &[&Document], documents: &[Document], given: &Given, notes: &mut Notes) -> Result<Setup> {
    let mut values = json!({});
    for layer in sources.iter().flat_map(|source| layers(&source.value)) {
        let layer = match layer.as_str() {
            // The parser's own message would quote the text.
            Some(text) => serde_saphyr::from_str(text).ok().context("the Application's helm.values are not YAML")?,
            None => layer.clone(),
        };
        merge(&mut values, layer);
    }
    let cloud = match given.cloud {
        Some(Cloud::Aws) => "aws".to_owned(),
        Some(Cloud::Azure) => "azure".to_owned(),
        None => filled(&values["cloudProvider"]).unwrap_or("aws".to_owned()),
    };
    let container = json!({
        "image": format!("{CHART}:{}", scalar(&values["image"]["tag"]).unwrap_or_default()),
        "command": [CHART, format!("--cloud-provider={cloud}")],
        "args": ([groups(&values, &cloud), extra_arguments(&values)].concat()),
        "env": variables(&values),
        "envFrom": [
            {"secretRef": {"name": values["envFromSecret"]}},
            {"configMapRef": {"name": values["envFromConfigMap"]}},
        ],
    });
    let mut setup = workload::read(files(sources), &container, None, documents, notes)?;
    let names_region = values.get("awsRegion").is_some() || setup.environment.get("AWS_REGION").is_some();
    if cloud == "aws" && !names_region && given.region.is_none() {
        setup.environment.set("AWS_REGION", Some(DEFAULT_REGION.to_owned()));
        notes.add(Kind::Assumed, "region", &format!("{DEFAULT_REGION}, the chart's default; --region gives another"));
    }
    let priorities = &values["expanderPriorities"];
    if filled(priorities).is_some() || entries(priorities).next().is_some() {
        setup.priorities = Some(Priorities::parse(priorities).context("expanderPriorities")?);
    }
    Ok(setup)
}

fn merge(base: &mut Value, layer: Value) {
    match (base, layer) {
        (Value::Object(base), Value::Object(layer)) => {
            layer.into_iter().for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value));
        }
        (_, Value::Null) => {}
        (base, layer) => *base = layer,
    }
}

fn groups(values: &Value, cloud: &str) -> Vec<String> {
    let named = items(&values["autoscalingGroups"]).iter().map(|group| {
        let parts = ["minSize", "maxSize", "name"].map(|key| filled(&group[key]).unwrap_or(format!("<{key}>")));
        format!("--nodes={}", parts.join(":"))
    });
    let mut flags: Vec<_> = named.collect();
    let discovery = &values["autoDiscovery"];
    // With neither, the chart installs nothing, so the name must have been given with `--set`.
    let has_own = extra_arguments(values).iter().any(|flag| flag.starts_with("--node-group-auto-discovery"));
    let open = (flags.is_empty() && !has_own).then(|| "<cluster-name>".to_owned());
    let Some(cluster) = filled(&discovery["clusterName"]).or(open) else { return flags };
    let tags: Vec<_> = items(&discovery["tags"]).iter().filter_map(filled).collect();
    let spec = match cloud {
        "azure" => format!("label:cluster-autoscaler-enabled=true,cluster-autoscaler-name={cluster}"),
        _ if tags.is_empty() => format!("asg:tag=k8s.io/{CHART}/enabled,k8s.io/{CHART}/{cluster}"),
        _ => format!("asg:tag={}", name_cluster(&tags.join(","), &cluster)),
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
        flags.extend(uses.iter().map(|value| scalar(value).map_or(format!("--{name}"), |it| format!("--{name}={it}"))));
    }
    flags.extend(items(&values["extraArgs"]).iter().chain(items(&values["customArgs"])).filter_map(scalar));
    flags
}

fn variables(values: &Value) -> Vec<Value> {
    let own = VARIABLES.iter().filter_map(|(key, name)| Some(json!({"name": name, "value": filled(&values[key])?})));
    let plain = entries(&values["extraEnv"]).map(|(name, value)| json!({"name": name, "value": value}));
    let referred = |key: &str, field: &'static str| {
        entries(&values[key]).map(move |(name, reference)| json!({"name": name, "valueFrom": {field: reference}}))
    };
    let referred = referred("extraEnvConfigMaps", "configMapKeyRef").chain(referred("extraEnvSecrets", "secretKeyRef"));
    own.chain(plain).chain(referred).collect()
}
