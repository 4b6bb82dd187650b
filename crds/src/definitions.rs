//! The CRDs as they are installed: what the derive gives, with the touches that it has no attribute for.

use kube::CustomResourceExt;
use serde_json::{Value, json};

use crate::{AutoscalerConfig, NodeGroupPolicy};

/// Both CRDs.
pub fn definitions() -> [Value; 2] {
    [AutoscalerConfig::crd(), NodeGroupPolicy::crd()].map(|crd| {
        let mut crd = json!(crd);
        let root = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        // Without it, kstatus takes a resource that the operator has never seen for a healthy one.
        root["properties"]["status"]["default"] = json!({"observedGeneration": -1});
        tidy(root);
        crd
    })
}

/// Both CRDs as one YAML stream.
pub fn manifests() -> Result<String, serde_saphyr::ser::Error> {
    definitions().iter().map(|crd| Ok(format!("---\n{}", serde_saphyr::to_string(crd)?))).collect()
}

fn tidy(schema: &mut Value) {
    let Some(schema) = schema.as_object_mut() else { return };
    if let Some(Value::String(text)) = schema.get_mut("description") {
        // `kubectl explain` wraps lines itself.
        *text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    }
    if schema.get("format") == Some(&json!("uint32")) {
        // Kubernetes has no unsigned formats. The maximum keeps out what the operator could not read.
        schema.insert("format".into(), json!("int64"));
        schema.entry("maximum").or_insert(json!(u32::MAX));
    }
    for (keyword, inner) in schema {
        match (keyword.as_str(), inner) {
            ("properties", Value::Object(properties)) => properties.values_mut().for_each(tidy),
            ("items" | "additionalProperties", inner) => tidy(inner),
            _ => {}
        }
    }
}
