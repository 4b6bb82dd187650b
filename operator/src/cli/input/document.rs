//! One object of a file, and how errors speak of it.

use std::{fmt, sync::Arc};

use anyhow::{Result, anyhow};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::text::clip;

/// One object of a file. It displays as the file and the object, for use in errors and notes.
#[derive(Clone)]
pub(crate) struct Document {
    /// The file's name as the user gave it.
    pub(crate) file: Arc<str>,
    /// Its place among the file's objects, from 1.
    pub(crate) number: usize,
    /// Always a map. It may hold secrets.
    pub(crate) value: Value,
}

impl Document {
    /// Its `kind`. Helm values and the like have none.
    pub(crate) fn kind(&self) -> Option<&str> {
        self.value["kind"].as_str()
    }

    /// The group in its `apiVersion`, which is empty for the core group.
    pub(crate) fn group(&self) -> Option<&str> {
        Some(self.value["apiVersion"].as_str()?.split_once('/').map_or("", |(group, _)| group))
    }

    /// Its `metadata.name`.
    pub(crate) fn name(&self) -> Option<&str> {
        self.value["metadata"]["name"].as_str().filter(|name| !name.is_empty())
    }

    /// Reads it as a type. An error names the file, the object and the field, but never the field's value.
    pub(crate) fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        // Keeping track of the path costs time, so it is done only to tell of a failure.
        T::deserialize(&self.value)
            .or_else(|_| serde_path_to_error::deserialize(&self.value))
            .map_err(|error| anyhow!("{self}: {}: {}", error.path(), without_value(&error.inner().to_string())))
    }
}

impl fmt::Display for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let object = match (self.kind(), self.value["metadata"]["namespace"].as_str(), self.name()) {
            (Some(kind), Some(namespace), Some(name)) => format!("{kind} {namespace}/{name}"),
            (Some(kind), None, Some(name)) => format!("{kind} {name}"),
            (Some(kind), _, None) => format!("object {} ({kind})", self.number),
            (None, ..) => format!("object {}", self.number),
        };
        write!(f, "{}: {}", self.file, clip(&object, 400))
    }
}

/// serde's messages and our parsers' name the value first, and what was wanted last. This keeps only the latter.
fn without_value(message: &str) -> String {
    if message.starts_with("missing field") || message.starts_with("expected ") {
        return message.to_owned();
    }
    let ends = [", expected ", " is not "].map(|marker| message.rfind(marker).map(|at| at + marker.len()));
    let Some(start) = ends.into_iter().flatten().max() else { return "the value cannot be used".into() };
    match &message[start..] {
        "i32" | "i64" | "u16" | "u32" | "u64" => "expected a whole number that is within range".into(),
        "f64" => "expected a number".into(),
        "a sequence" => "expected a list".into(),
        "a string" => "expected a string; put numbers and booleans in quotes".into(),
        wanted if wanted.starts_with("struct ") => "expected a map".into(),
        wanted => format!("expected {wanted}"),
    }
}
