//! Tells when a group's declared node has changed. A look-up that fails, or answers again, is no change.
//!
//! What is stored is `COMPLETE`, the digest of the last declaration for which every look-up answered. While look-ups
//! fail it is `COMPLETE/LOOKUPS:PARTIAL`, with digests of their names and of what is left of the declaration. A
//! permission can be missing for good, and a changed tag must still be noticed then.

use const_fnv1a_hash::fnv1a_hash_str_64;

use super::declared::has_size;
use crate::{cloud::Description, model::NodeTemplate};

/// The result of comparing a declaration with the stored digests.
pub(super) struct Comparison {
    /// What to store now.
    pub digests: String,
    pub has_changed: bool,
}

/// Compares a declaration with the one that `stored` was made of. If that is empty, there is no change.
pub(super) fn compare(stored: &str, description: &Description) -> Comparison {
    if !has_size(&description.template) {
        return Comparison { digests: stored.to_owned(), has_changed: false };
    }
    let (complete, partial) = stored.split_once('/').unwrap_or((stored, ""));
    let current = digest_of(&description.template);
    if description.failed_lookups.is_empty() {
        return Comparison { has_changed: !complete.is_empty() && complete != current, digests: current };
    }
    // Two partial declarations can be compared only if the same look-ups failed for both.
    let lookups = hash(&description.failed_lookups.iter().map(|name| format!("{name},")).collect::<String>());
    let has_changed = partial.split_once(':').is_some_and(|(failed, earlier)| failed == lookups && earlier != current);
    let complete = if has_changed { "" } else { complete };
    Comparison { digests: format!("{complete}/{lookups}:{current}"), has_changed }
}

/// Whether every look-up has ever answered for the declaration that these digests were made of.
pub(super) fn was_complete(stored: &str) -> bool {
    !stored.is_empty() && !stored.starts_with('/')
}

/// Allocatable amounts are left out: they are our own estimate, and a better one must not discard what was learned.
fn digest_of(node: &NodeTemplate) -> String {
    let labels = node.labels.iter().map(|(key, value)| format!("{key}={value},"));
    let taints = node.taints.iter().map(|taint| format!("{taint};"));
    let capacity = node.capacity.iter().map(|(resource, amount)| format!("{resource}:{amount},"));
    hash(&labels.chain(taints).chain(capacity).collect::<String>())
}

/// Statuses hold these, so the hash is one with a fixed definition.
fn hash(text: &str) -> String {
    format!("{:016x}", fnv1a_hash_str_64(text))
}

#[test]
fn the_hash_is_the_one_that_stored_statuses_have() {
    assert_eq!(hash("foobar"), "85944171f73967e8");
}
