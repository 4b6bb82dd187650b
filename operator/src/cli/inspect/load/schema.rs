//! Holds a resource from a file to its CRD, as an API server with strict field validation would.
//!
//! The schema's defaults need no filling in, since an absent field means the same when the settings are read.

use std::sync::LazyLock;

use anyhow::{Result, anyhow, bail, ensure};
use jsonschema::{
    JsonType, ValidationError,
    error::{TypeKind, ValidationErrorKind as Kind},
    paths::LocationSegment,
};
use serde_json::{Value, json};

use crate::cli::input::Document;

const TOP_LEVEL_FIELDS: [&str; 5] = ["apiVersion", "kind", "metadata", "spec", "status"];

static CRDS: LazyLock<[Value; 2]> = LazyLock::new(nodetide_crds::definitions);

/// Drops the resource's null fields, and fails if what is left would be refused.
pub(super) fn admit(document: &mut Document) -> Result<()> {
    let Some(crd) = CRDS.iter().find(|crd| crd["spec"]["names"]["kind"].as_str() == document.kind()) else {
        return Ok(());
    };
    document.edit(|value| validate(&crd["spec"]["versions"][0], value)).map_err(|error| anyhow!("{document}: {error}"))
}

/// Validates a resource against one version of its CRD.
fn validate(version: &Value, resource: &mut Value) -> Result<()> {
    let api_version = format!("nodetide.io/{}", version["name"].as_str().unwrap_or_default());
    ensure!(resource["apiVersion"] == api_version, "apiVersion: expected {api_version}");
    for (field, _) in resource.as_object().into_iter().flatten() {
        ensure!(TOP_LEVEL_FIELDS.contains(&field.as_str()), "{field}: unknown field");
    }
    let schema = &version["schema"]["openAPIV3Schema"];
    let mut spec_schema = schema["properties"]["spec"].clone();
    to_strict_json_schema(&mut spec_schema);
    let validator = jsonschema::draft4::new(&spec_schema)?;

    // An unknown field is refused even if it is null.
    let is_unknown_field = |error: &ValidationError| matches!(error.kind(), Kind::AdditionalProperties { .. });
    if let Some(error) = validator.iter_errors(&resource["spec"]).find(is_unknown_field) {
        bail!(describe(&error));
    }
    drop_null_fields(&mut resource["spec"]);

    // The CEL rules take types and bounds for granted. They come before patterns, as their messages are plainer.
    let errors: Vec<_> = validator.iter_errors(&resource["spec"]).collect();
    if let Some(error) = errors.iter().find(|error| !matches!(error.kind(), Kind::Pattern { .. })) {
        bail!(describe(error));
    }
    check_cel_rules(schema, resource)?;
    match errors.first() {
        Some(error) => bail!(describe(error)),
        None => Ok(()),
    }
}

/// Spells out what Kubernetes adds to JSON Schema: unknown fields are refused, and some are a number or a string.
fn to_strict_json_schema(schema: &mut Value) {
    if schema["x-kubernetes-int-or-string"] == true {
        schema["type"] = json!(["integer", "string"]);
    }
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.values_mut().for_each(to_strict_json_schema);
    }
    if let Some(items) = schema.get_mut("items") {
        to_strict_json_schema(items);
    }
    if let Some(values) = schema.get_mut("additionalProperties") {
        to_strict_json_schema(values);
    } else if schema["type"] == "object" {
        schema["additionalProperties"] = false.into();
    }
}

fn drop_null_fields(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_null_fields);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_null_fields),
        _ => {}
    }
}

fn check_cel_rules(schema: &Value, resource: &Value) -> Result<()> {
    let name = resource["metadata"]["name"].as_str().filter(|name| !name.is_empty());
    let object = json!({"metadata": {"name": name}, "spec": resource["spec"]});
    let Err(errors) = kube::core::cel::Validator::new().validate(schema, &object, None) else { return Ok(()) };
    match errors.into_vec().first() {
        Some(error) if error.field_path.is_empty() => bail!("{}", error.message),
        Some(error) => bail!("{}: {}", error.field_path, error.message),
        None => Ok(()),
    }
}

/// Names the field and the cause. The library's own messages quote the value.
fn describe(error: &ValidationError) -> String {
    let path = field_path(error);
    let expected = match error.kind() {
        Kind::AdditionalProperties { unexpected } if !unexpected.is_empty() => {
            return format!("{path}.{}: unknown field", unexpected[0]);
        }
        Kind::Required { property: Value::String(field) } => return format!("{path}.{field}: required"),
        Kind::Type { kind } => describe_type(kind).into(),
        Kind::Enum { options } => {
            let options: Vec<_> = options.as_array().into_iter().flatten().filter_map(Value::as_str).collect();
            format!("one of {}", options.join(", "))
        }
        Kind::Minimum { limit } => format!("at least {}", limit.as_f64().unwrap_or_default()),
        Kind::Maximum { limit } => format!("at most {}", limit.as_f64().unwrap_or_default()),
        Kind::MinLength { limit } => format!("at least {limit} characters"),
        Kind::MaxLength { limit } => format!("at most {limit} characters"),
        Kind::MinItems { limit } => format!("at least {limit} items"),
        Kind::MaxItems { limit } => format!("at most {limit} items"),
        Kind::MinProperties { limit } => format!("at least {limit} entries"),
        Kind::MaxProperties { limit } => format!("at most {limit} entries"),
        Kind::Pattern { pattern } if pattern == nodetide_crds::QUANTITY_PATTERN => {
            "a quantity such as 500m, 2 or 8Gi".into()
        }
        _ => return format!("{path}: {}", error.masked()),
    };
    format!("{path}: expected {expected}")
}

fn describe_type(kind: &TypeKind) -> &'static str {
    match kind {
        TypeKind::Single(JsonType::Object) => "a map",
        TypeKind::Single(JsonType::Array) => "a list",
        TypeKind::Single(JsonType::String) => "a string; put numbers and booleans in quotes",
        TypeKind::Single(JsonType::Integer) => "a whole number",
        TypeKind::Single(JsonType::Number) => "a number",
        TypeKind::Single(JsonType::Boolean) => "true or false",
        TypeKind::Single(JsonType::Null) => "null",
        TypeKind::Multiple(_) => "a whole number, or a string such as \"500m\"",
    }
}

/// The path of the value as kubectl writes it, such as `spec.headroom[0].requests`.
fn field_path(error: &ValidationError) -> String {
    let mut path = "spec".to_owned();
    for segment in error.instance_path().segments() {
        match segment {
            LocationSegment::Property(name) => path += &format!(".{name}"),
            LocationSegment::Index(index) => path += &format!("[{index}]"),
        }
    }
    path
}
