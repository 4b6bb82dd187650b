//! Renders `docs/reference.md` from the CRDs.

use serde_json::Value;

use crate::{Field, fields, schema};

const INTRODUCTION: &str = "\
# Resource reference

<!-- Generated from the CRDs by `NODETIDE_REGENERATE=1 cargo test -p nodetide-crds`. -->

Both kinds are cluster-scoped and have the API version `nodetide.io/v1alpha1`. `kubectl get nodetide` lists them, and
`kubectl explain` shows the same text as this page. [Troubleshooting](troubleshooting.md) explains the conditions.

A duration is written the Go way, such as `90s` or `1h30m`. A quantity is a whole number, or a string such as `500m` or
`8Gi`.
";

/// Fields whose insides are Kubernetes' own, or the operator's.
const CLOSED: [&str; 2] = ["conditions[].", "workingState."];

pub fn render(definitions: &[Value]) -> String {
    let mut page = INTRODUCTION.to_owned();
    for crd in definitions {
        let (names, root) = (&crd["spec"]["names"], schema(crd));
        let (kind, short) = (text(&names["kind"]), text(&names["shortNames"][0]));
        page += &format!("\n## {kind}\n\n{} Short name: `{short}`.\n", text(&root["description"]));
        page += &format!("\n### {kind} spec\n\n| Field | Type | Default | Description |\n|---|---|---|---|\n");
        for field in fields("", &root["properties"]["spec"]) {
            let (kind, about) = (type_of(field.schema), text(&field.schema["description"]));
            page += &format!("| `{}` | {kind} | {} | {about} |\n", field.path, default_of(&field));
        }
        page += &format!("\n### {kind} status\n\n| Field | Type | Description |\n|---|---|---|\n");
        for field in fields("", &root["properties"]["status"]) {
            if !CLOSED.iter().any(|closed| field.path.starts_with(closed)) {
                let (kind, about) = (type_of(field.schema), text(&field.schema["description"]));
                page += &format!("| `{}` | {kind} | {about} |\n", field.path);
            }
        }
    }
    page
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn default_of(field: &Field) -> String {
    match &field.schema["default"] {
        _ if field.required => "required".to_owned(),
        Value::Null | Value::Object(_) => String::new(),
        Value::String(text) => format!("`{text}`"),
        other => format!("`{other}`"),
    }
}

fn type_of(schema: &Value) -> String {
    let at_most = |keyword| schema[keyword].as_u64().map(|most| format!(" (up to {most})")).unwrap_or_default();
    if let Some(choices) = schema["enum"].as_array() {
        let choices: Vec<_> = choices.iter().filter_map(Value::as_str).map(|choice| format!("`{choice}`")).collect();
        return choices.join(", ");
    }
    let rules = schema["x-kubernetes-validations"].to_string();
    match schema["type"].as_str() {
        None => "quantity".to_owned(),
        Some("array") => format!("list of {}{}", type_of(&schema["items"]), at_most("maxItems")),
        Some("object") if schema["additionalProperties"].is_object() => {
            format!("map of {}{}", type_of(&schema["additionalProperties"]), at_most("maxProperties"))
        }
        Some("string") if rules.contains("at least 1s") => "duration (1s or more)".to_owned(),
        Some("string") if rules.contains("must be a duration") => "duration".to_owned(),
        Some("string") if schema["format"] == "date-time" => "time".to_owned(),
        Some(kind) => match (schema["minimum"].as_f64(), schema["maximum"].as_f64()) {
            (Some(least), Some(most)) if most < f64::from(i32::MAX) => format!("{kind} ({least} to {most})"),
            _ => kind.to_owned(),
        },
    }
}
