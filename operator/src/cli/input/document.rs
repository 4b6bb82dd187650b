//! One object of a file, and how errors speak of it.

use std::{fmt, sync::Arc};

use anyhow::{Result, bail};
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_value::ValueDeserializer;

use super::mismatch::Mismatch;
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
        if let Ok(decoded) = T::deserialize(&self.value) {
            return Ok(decoded);
        }
        // Decode it again, more slowly, with the path tracked and an error type that leaves values out.
        let deserializer = ValueDeserializer::<Mismatch>::new(serde_value::to_value(&self.value)?);
        match serde_path_to_error::deserialize::<_, T>(deserializer) {
            Err(error) => bail!("{self}: {}: {}", error.path(), error.inner()),
            Ok(_) => bail!("{self}: {}", Mismatch::Other),
        }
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
