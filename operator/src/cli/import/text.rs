//! Values as loosely typed files hold them, and the gaps that templates leave in them.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

/// A gap left for a person, a template engine, Kubernetes, a shell or Resource Manager to fill.
const GAP: &str = r"<[^<>]+>|\{\{.*?\}\}|\$\{[^}]*\}|\$\([^)]*\)|\$[A-Za-z_][A-Za-z0-9_]*|^\[.*\(.*\]$|^REDACTED$";

static ANY_GAP: LazyLock<Regex> = LazyLock::new(|| pattern(GAP));
/// A gap, with the start of the conventional tag that would make it the cluster's name.
static NAMED_GAP: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!("(k8s.io/cluster-autoscaler/|kubernetes.io/cluster/|cluster-autoscaler-name=)?({GAP})"))
});

/// Compiles a pattern of our own.
pub(super) fn pattern(constant: &str) -> Regex {
    Regex::new(constant).expect("a constant pattern is valid")
}

pub(super) fn has_gap(text: &str) -> bool {
    ANY_GAP.is_match(text)
}

/// Takes the spaces out of gaps, so that each stays one word of a script.
pub(super) fn close_up_gaps(script: &str) -> String {
    static SPACED: LazyLock<Regex> = LazyLock::new(|| pattern(r"\{\{.*?\}\}|<[A-Za-z][A-Za-z _-]*>"));
    SPACED.replace_all(script, |gap: &Captures| gap[0].replace(' ', "_")).into_owned()
}

/// Fills the gaps that stand for the cluster's name.
pub(super) fn name_cluster(text: &str, name: &str) -> String {
    let fill = |found: &Captures| match found.get(1) {
        Some(tag) => format!("{}{name}", tag.as_str()),
        None if found[2].to_lowercase().contains("cluster") => name.to_owned(),
        None => found[0].to_owned(),
    };
    NAMED_GAP.replace_all(text, fill).into_owned()
}

/// A string, number or boolean as text.
pub(super) fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.trim().to_owned()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// The same, unless it is empty.
pub(super) fn filled(value: &Value) -> Option<String> {
    scalar(value).filter(|text| !text.is_empty())
}

/// The items of what should be a list.
pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The entries of what should be a map.
pub(super) fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// A boolean as Go spells it.
pub(super) fn boolean(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "t" | "1" => Some(true),
        "false" | "f" | "0" => Some(false),
        _ => None,
    }
}

/// What `scan-interval`, `scanInterval` and `scan_interval` have in common.
pub(super) fn letters(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|letter| letter.to_ascii_lowercase()).collect()
}
