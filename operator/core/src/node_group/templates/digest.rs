//! Tells when a group's declaration has changed. A look-up that fails, or answers again, is no change.

use super::declared::has_size;
use crate::{cloud::Description, model::NodeTemplate};

/// The digests to keep of this declaration, and whether it differs from the one that `stored` was made of.
///
/// They are the digest of the last whole declaration and, while look-ups fail, `/LOOKUPS:DIGEST` for what is left of
/// it. A permission can be missing for good, and a changed tag must still be noticed then.
pub(super) fn follow(stored: &str, description: &Description) -> (String, bool) {
    if !has_size(&description.template) {
        return (stored.to_owned(), false);
    }
    let (whole, partial) = stored.split_once('/').unwrap_or((stored, ""));
    let current = digest(&description.template);
    if description.failed_lookups.is_empty() {
        let changed = !whole.is_empty() && whole != current;
        return (current, changed);
    }
    let lookups = hash(&description.failed_lookups.iter().map(|name| format!("{name},")).collect::<String>());
    let changed = partial.split_once(':').is_some_and(|(failed, earlier)| failed == lookups && earlier != current);
    (format!("{}/{lookups}:{current}", if changed { "" } else { whole }), changed)
}

/// Whether the declaration that these digests were made of has ever been read whole.
pub(super) fn was_whole(stored: &str) -> bool {
    !stored.is_empty() && !stored.starts_with('/')
}

/// Allocatable amounts are left out: they are our own estimate, and a better one must not discard what was learned.
fn digest(node: &NodeTemplate) -> String {
    let labels = node.labels.iter().map(|(key, value)| format!("{key}={value},"));
    let taints = node.taints.iter().map(|taint| format!("{taint};"));
    let capacity = node.capacity.iter().map(|(resource, amount)| format!("{resource}:{amount},"));
    hash(&labels.chain(taints).chain(capacity).collect::<String>())
}

/// It is kept in status, so it is FNV-1a, which no release of a library can change.
fn hash(text: &str) -> String {
    let mix = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    format!("{:016x}", text.bytes().fold(0xcbf2_9ce4_8422_2325, mix))
}
