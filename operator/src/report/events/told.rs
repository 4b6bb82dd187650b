//! Remembers what has been said lately, in bounded memory.

use std::hash::{BuildHasher, Hash, RandomState};

use jiff::{SignedDuration, Timestamp};
use rustc_hash::FxHashMap;

/// About 2 MB. It is more than the pace of events on pods can fill in the time for which they are remembered.
pub(super) const CAPACITY: usize = 50_000;

/// Digests of what was said, each with the time from which it may be said again.
#[derive(Debug, Default)]
pub(super) struct Told {
    pub(super) quiet_until: FxHashMap<u64, Timestamp>,
    hasher: RandomState,
}

impl Told {
    /// Whether `words` may be said now. If so, they may not be again for `quiet`.
    pub(super) fn is_news(&mut self, words: impl Hash, quiet: SignedDuration, now: Timestamp) -> bool {
        let digest = self.hasher.hash_one(words);
        if self.quiet_until.get(&digest).is_some_and(|until| now < *until) {
            return false;
        }
        if self.quiet_until.len() >= CAPACITY {
            self.quiet_until.retain(|_, until| now < *until);
            // Forgetting costs a repeat at worst. Freeing only a few places would mean this sweep for every event.
            if self.quiet_until.len() > CAPACITY * 9 / 10 {
                self.quiet_until.clear();
            }
        }
        self.quiet_until.insert(digest, now.saturating_add(quiet).unwrap_or(now));
        true
    }
}
