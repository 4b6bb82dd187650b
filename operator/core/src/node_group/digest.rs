//! Digests that stand for longer texts in status.

/// Stands for a text in status, where many are stored. It is FNV-1a, which no release of a library can change.
pub fn digest(text: &str) -> u32 {
    text.bytes().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}
