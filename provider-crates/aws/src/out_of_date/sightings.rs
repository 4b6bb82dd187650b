//! When each instance was first seen. A group's listing has no launch times, and those would be by another clock.

use std::{collections::HashMap, sync::Mutex};

use aws_sdk_autoscaling::types::{AutoScalingGroup, Instance};
use nodetide_provider::Name;
use tokio::time::Instant;

use crate::lock;

/// By group and by instance id.
#[derive(Default)]
pub(crate) struct Sightings(Mutex<HashMap<Name, HashMap<String, Instant>>>);

impl Sightings {
    /// Notes the instances of a group that has just been read, and forgets those that have left it.
    pub fn note(&self, name: &Name, group: &AutoScalingGroup) {
        let now = Instant::now();
        let mut groups = lock(&self.0);
        let seen = groups.entry(name.clone()).or_default();
        let ids = || group.instances().iter().filter_map(Instance::instance_id);
        if seen.len() != group.instances().len() || !ids().all(|id| seen.contains_key(id)) {
            *seen = ids().map(|id| (id.into(), seen.get(id).copied().unwrap_or(now))).collect();
        }
    }

    /// A time by which an instance of a group had been launched.
    pub fn first_seen(&self, group: &Name, instance: &str) -> Instant {
        lock(&self.0).get(group).and_then(|seen| seen.get(instance).copied()).unwrap_or_else(Instant::now)
    }

    /// Forgets the groups that do not pass.
    pub fn retain(&self, keep: impl Fn(&Name) -> bool) {
        lock(&self.0).retain(|name, _| keep(name));
    }
}
