//! Placeholders that templates leave in values, such as `<YOUR CLUSTER NAME>`, `{{ .Values.name }}` and `${NAME}`.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::values::regex;

/// Text that is left for a person, a template engine, Kubernetes, a shell or Resource Manager to fill in.
const PLACEHOLDER: &str =
    r"<[^<>]+>|\{\{.*?\}\}|\$\{[^}]*\}|\$\([^)]*\)|\$[A-Za-z_][A-Za-z0-9_]*|^\[.*\(.*\]$|^REDACTED$";
/// The starts of the conventional tags that end in the cluster's name.
const CLUSTER_TAG_PREFIX: &str = "k8s.io/cluster-autoscaler/|kubernetes.io/cluster/|cluster-autoscaler-name=";

pub(super) fn has_placeholder(text: &str) -> bool {
    static ANY: LazyLock<Regex> = LazyLock::new(|| regex(PLACEHOLDER));
    ANY.is_match(text)
}

/// Replaces the spaces inside placeholders, so that each stays one word when a script is split.
pub(super) fn join_placeholder_words(script: &str) -> String {
    static WITH_SPACES: LazyLock<Regex> = LazyLock::new(|| regex(r"\{\{.*?\}\}|<[A-Za-z][A-Za-z _-]*>"));
    WITH_SPACES.replace_all(script, |found: &Captures| found[0].replace(' ', "_")).into_owned()
}

/// Fills in the placeholders that stand for the cluster's name: those that end a conventional tag, or say "cluster".
pub(super) fn fill_cluster_name(text: &str, name: &str) -> String {
    static WITH_PREFIX: LazyLock<Regex> =
        LazyLock::new(|| regex(&format!("(?<prefix>{CLUSTER_TAG_PREFIX})?(?<placeholder>{PLACEHOLDER})")));
    let fill = |found: &Captures| match found.name("prefix") {
        Some(prefix) => format!("{}{name}", prefix.as_str()),
        None if found["placeholder"].to_lowercase().contains("cluster") => name.to_owned(),
        None => found[0].to_owned(),
    };
    WITH_PREFIX.replace_all(text, fill).into_owned()
}
