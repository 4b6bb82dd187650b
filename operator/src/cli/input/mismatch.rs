//! An error for decoding that says what was expected and never what was found, since that may be a secret.

use std::fmt::Display;

use serde::de::{Error, Expected, Unexpected};

/// Why a value does not decode. serde passes the value and the expectation apart, and the value is dropped.
#[derive(Debug, thiserror::Error)]
pub(super) enum Mismatch {
    #[error("expected {0}")]
    Expected(String),
    #[error("missing field `{0}`")]
    MissingField(&'static str),
    #[error("the value cannot be used")]
    Other,
}

impl Mismatch {
    /// serde names Rust's types, and users write YAML.
    fn expected(expected: &dyn Expected) -> Self {
        let expected = expected.to_string();
        let in_yaml = match expected.as_str() {
            "i32" | "i64" | "u16" | "u32" | "u64" => "a whole number that is within range",
            "f64" => "a number",
            "a sequence" => "a list",
            "a string" => "a string; put numbers and booleans in quotes",
            other if other.starts_with("struct ") => "a map",
            other => other,
        };
        Self::Expected(in_yaml.into())
    }
}

impl Error for Mismatch {
    /// A type's own message may quote the value.
    fn custom<T: Display>(_: T) -> Self {
        Self::Other
    }

    fn invalid_type(_: Unexpected, expected: &dyn Expected) -> Self {
        Self::expected(expected)
    }

    fn invalid_value(_: Unexpected, expected: &dyn Expected) -> Self {
        Self::expected(expected)
    }

    fn invalid_length(_: usize, expected: &dyn Expected) -> Self {
        Self::expected(expected)
    }

    fn unknown_variant(_: &str, variants: &'static [&'static str]) -> Self {
        Self::Expected(format!("one of {}", variants.join(", ")))
    }

    fn missing_field(field: &'static str) -> Self {
        Self::MissingField(field)
    }
}
