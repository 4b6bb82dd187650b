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
    let range: Option<(i64, i64)> = match schema.get("format").and_then(Value::as_str) {
        Some("uint32") => Some((0, u32::MAX.into())),
        Some("int32") => Some((i32::MIN.into(), i32::MAX.into())),
        _ => None,
    };
    if let Some((least, most)) = range {
        // The API server holds no integer to its format, and the operator could not read a resource with a larger one.
        schema.remove("format");
        schema.insert("minimum".into(), json!(least));
        schema.entry("maximum").or_insert(json!(most));
    }
    for (keyword, inner) in schema {
        match (keyword.as_str(), inner) {
            ("properties", Value::Object(properties)) => properties.values_mut().for_each(tidy),
            ("items" | "additionalProperties", inner) => tidy(inner),
            _ => {}
        }
    }
}
