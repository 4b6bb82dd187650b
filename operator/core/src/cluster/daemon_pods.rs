//! The real pods of each DaemonSet.
//!
//! A LimitRange, a webhook or a vertical autoscaler gives them other requests than the DaemonSet's template has, and
//! admission turns the name of a PriorityClass into a number. The newest pod shows what the next one will get.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rustc_hash::FxHashMap;

use crate::model::{Class, Key, Name, OwnerKind, Pod};

/// By DaemonSet, the class of each pod that has not been told to stop, oldest first.
#[derive(Debug, Clone, Default)]
pub(crate) struct DaemonPods(FxHashMap<Key, BTreeMap<(Timestamp, Name), Class>>);

impl DaemonPods {
    pub fn insert(&mut self, pod: &Pod) {
        if let Some(daemon_set) = daemon_set_of(pod).filter(|_| pod.deleting.is_none()) {
            self.0.entry(daemon_set).or_default().insert((pod.created, pod.key.name.clone()), pod.class.clone());
        }
    }

    pub fn remove(&mut self, pod: &Pod) {
        if let Some(daemon_set) = daemon_set_of(pod)
            && let Some(pods) = self.0.get_mut(&daemon_set)
        {
            pods.remove(&(pod.created, pod.key.name.clone()));
            if pods.is_empty() {
                self.0.remove(&daemon_set);
            }
        }
    }

    pub fn newest(&self, daemon_set: &Key) -> Option<&Class> {
        self.0.get(daemon_set)?.values().next_back()
    }

    pub fn count(&self, daemon_set: &Key) -> usize {
        self.0.get(daemon_set).map_or(0, BTreeMap::len)
    }
}

/// The DaemonSet that owns a pod, if one does.
pub(crate) fn daemon_set_of(pod: &Pod) -> Option<Key> {
    let owner = pod.class.owner.as_ref().filter(|owner| owner.kind == OwnerKind::DaemonSet)?;
    Some(Key::new(pod.key.namespace.clone(), owner.name.clone()))
}
