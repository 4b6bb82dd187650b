//! All pods, found by their keys.

use std::{
    borrow::Borrow,
    hash::{Hash, Hasher},
    sync::Arc,
};

use rustc_hash::FxHashSet;

use crate::model::{Key, Pod};

/// A map would hold a second copy of each key, which makes its table more than four times as large.
#[derive(Debug, Clone, Default)]
pub(super) struct PodSet(FxHashSet<ByKey>);

impl PodSet {
    /// Adds a pod, or replaces the one with its key.
    pub fn insert(&mut self, pod: Arc<Pod>) {
        self.0.replace(ByKey(pod));
    }

    pub fn remove(&mut self, key: &Key) -> Option<Arc<Pod>> {
        self.0.take(key).map(|ByKey(pod)| pod)
    }

    pub fn get(&self, key: &Key) -> Option<&Pod> {
        self.0.get(key).map(|ByKey(pod)| &**pod)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Pod> {
        self.0.iter().map(|ByKey(pod)| &**pod)
    }
}

/// A pod that is hashed and compared as its key is.
#[derive(Debug, Clone)]
struct ByKey(Arc<Pod>);

impl Borrow<Key> for ByKey {
    fn borrow(&self) -> &Key {
        &self.0.key
    }
}

impl Hash for ByKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.key.hash(state);
    }
}

impl PartialEq for ByKey {
    fn eq(&self, other: &Self) -> bool {
        self.0.key == other.0.key
    }
}

impl Eq for ByKey {}
