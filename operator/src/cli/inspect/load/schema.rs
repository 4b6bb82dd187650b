//! Holds a resource from a file to its CRD, as an API server with strict field validation would.
//!
//! The schema's defaults need no filling in: an absent field means the same to `resources::settings`.

use std::sync::LazyLock;

use anyhow::{Result, anyhow, bail};
use kube::core::cel::Validator;
use serde_json::{Value, json};

use crate::cli::input::Document;

static DEFINITIONS: LazyLock<[Value; 2]> = LazyLock::new(nodetide_crds::definitions);

/// Drops the resource's null fields, and fails if what is left would be refused.
pub(super) fn admit(document: &mut Document) -> Result<()> {
    let crd = DEFINITIONS.iter().find(|crd| crd["spec"]["names"]["kind"].as_str() == document.kind());
    let Some(version) = crd.map(|crd| &crd["spec"]["versions"][0]) else { return Ok(()) };
    let (schema, name) = (&version["schema"]["openAPIV3Schema"], version["name"].as_str().unwrap_or_default());
    if document.value["apiVersion"] != format!("nodetide.io/{name}") {
        bail!("{document}: apiVersion: expected nodetide.io/{name}");
    }
    let known = ["apiVersion", "kind", "metadata", "spec", "status"];
    let mut fields = document.value.as_object().into_iter().flatten();
    if let Some((field, _)) = fields.find(|(field, _)| !known.contains(&field.as_str())) {
        bail!("{document}: {field}: unknown field");
    }
    let verdict = check(&schema["properties"]["spec"], &mut document.value["spec"], "spec");
    verdict.map_err(|fault| anyhow!("{document}: {fault}"))?;
    let object = json!({"metadata": {"name": document.name()}, "spec": document.value["spec"]});
    let refusals = Validator::new().validate(schema, &object, None).err();
    match refusals.into_iter().flat_map(|refusals| refusals.into_vec()).next() {
        Some(refusal) if refusal.field_path.is_empty() => bail!("{document}: {}", refusal.message),
        Some(refusal) => bail!("{document}: {}: {}", refusal.field_path, refusal.message),
        None => Ok(()),
    }
}

/// Checks what the CEL rules take for granted. It recurses no deeper than the schema.
fn check(schema: &Value, value: &mut Value, path: &str) -> Result<(), String> {
    check_own(schema, value).map_err(|fault| format!("{path}: {fault}"))?;
    match value {
        Value::Object(fields) => {
            for (name, field) in fields.iter_mut() {
                let path = format!("{path}.{name}");
                let inner = schema["properties"].get(name).or_else(|| schema.get("additionalProperties"));
                let inner = inner.ok_or_else(|| format!("{path}: unknown field"))?;
                if !field.is_null() {
                    check(inner, field, &path)?;
                }
            }
            fields.retain(|_, field| !field.is_null());
            let mut required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
            required
                .find(|name| !fields.contains_key(*name))
                .map_or(Ok(()), |name| Err(format!("{path}.{name}: required")))
        }
        Value::Array(items) => items
            .iter_mut()
            .enumerate()
            .try_for_each(|(at, item)| check(&schema["items"], item, &format!("{path}[{at}]"))),
        _ => Ok(()),
    }
}

/// Checks a value's type and bounds, but not what is in it.
fn check_own(schema: &Value, value: &Value) -> Result<(), String> {
    let is_whole = value.is_i64() || value.is_u64();
    let (is_right, wanted) = match schema["type"].as_str() {
        Some("object") => (value.is_object(), "a map"),
        Some("array") => (value.is_array(), "a list"),
        Some("string") => (value.is_string(), "a string; put numbers and booleans in quotes"),
        Some("integer") => (is_whole, "a whole number"),
        Some("number") => (value.is_number(), "a number"),
        Some("boolean") => (value.is_boolean(), "true or false"),
        _ => (is_whole || value.is_string(), "a whole number, or a string such as \"500m\""),
    };
    if !is_right {
        return Err(format!("expected {wanted}"));
    }
    if let Some(choices) = schema["enum"].as_array().filter(|choices| !choices.contains(value)) {
        return Err(format!(
            "expected one of {}",
            choices.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(", ")
        ));
    }
    let (size, least, most, unit) = match value {
        Value::Number(number) => (number.as_f64().unwrap_or_default(), "minimum", "maximum", ""),
        Value::String(text) => (text.chars().count() as f64, "minLength", "maxLength", " characters"),
        Value::Array(items) => (items.len() as f64, "minItems", "maxItems", " items"),
        Value::Object(fields) => (fields.len() as f64, "minProperties", "maxProperties", " entries"),
        Value::Null | Value::Bool(_) => return Ok(()),
    };
    match (schema[least].as_f64(), schema[most].as_f64()) {
        (Some(least), _) if size < least => Err(format!("expected at least {least}{unit}")),
        (_, Some(most)) if size > most => Err(format!("expected at most {most}{unit}")),
        _ => Ok(()),
    }
}
