//! Tests of the CRDs that need no API server.

mod generated;
mod reference;
mod rules;

use serde_json::Value;

/// The schema of a CRD's one version.
fn schema(crd: &Value) -> &Value {
    &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
}

/// Every field below `schema`, depth first, with its path.
fn fields<'a>(path: &str, schema: &'a Value) -> Vec<Field<'a>> {
    if let Some(items) = schema.get("items") {
        return fields(&format!("{path}[]"), items);
    }
    let mut found = Vec::new();
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
        let required = schema["required"].as_array().is_some_and(|names| names.iter().any(|other| other == name));
        found.push(Field { path: path.clone(), schema: field, required });
        found.extend(fields(&path, field));
    }
    found
}

struct Field<'a> {
    path: String,
    schema: &'a Value,
    required: bool,
}
