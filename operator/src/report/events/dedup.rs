//! Suppresses repeats of an event, in bounded memory.

use std::hash::{BuildHasher, Hash, RandomState};

use jiff::{SignedDuration, Timestamp};
use rustc_hash::FxHashMap;

/// About 2 MB. Events on pods are rate-limited, and cannot fill it in the time for which they are remembered.
pub(super) const CAPACITY: usize = 50_000;

/// The events that were sent lately.
#[derive(Debug, Default)]
pub(super) struct Deduplicator {
    /// The hash of each event's key, with the time from which it may be sent again.
    pub(super) suppressed_until: FxHashMap<u64, Timestamp>,
    hasher: RandomState,
}

impl Deduplicator {
    /// Whether the event with this key may be sent now. If so, its repeats are suppressed for `interval`.
    pub(super) fn admit(&mut self, key: impl Hash, interval: SignedDuration, now: Timestamp) -> bool {
        let hash = self.hasher.hash_one(key);
        if self.suppressed_until.get(&hash).is_some_and(|until| now < *until) {
            return false;
        }
        if self.suppressed_until.len() >= CAPACITY {
            self.suppressed_until.retain(|_, until| now < *until);
            // Forgetting costs a repeat at worst. Freeing only a few places would mean this sweep for every event.
            if self.suppressed_until.len() > CAPACITY * 9 / 10 {
                self.suppressed_until.clear();
            }
        }
        self.suppressed_until.insert(hash, now.saturating_add(interval).unwrap_or(now));
        true
    }
}
