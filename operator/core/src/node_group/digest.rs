//! Digests that stand for longer texts in status.

/// A short stand-in for a text of which status holds many.
///
/// Stored digests must still match after an upgrade, so this is FNV-1a, which has a fixed definition.
pub fn digest(text: &str) -> u32 {
    const_fnv1a_hash::fnv1a_hash_str_32(text)
}

#[test]
fn the_digest_is_the_one_that_stored_statuses_have() {
    assert_eq!(digest("foobar"), 0xbf9c_f968);
}
