//! Lets what the cloud declared before a restart stand in for the look-ups that fail after it.

use jiff::{SignedDuration, Timestamp};

use super::declared::has_size;
use crate::{cloud::Description, model::NodeTemplate};

/// A look-up that fails for longer than this is likely to be denied for good, and the declaration may have moved on.
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(1);

/// A group's declared node from before a restart.
#[derive(Debug)]
pub(super) struct Remembered {
    node: NodeTemplate,
    until: Option<Timestamp>,
}

impl Remembered {
    pub fn new(node: NodeTemplate) -> Self {
        Self { node, until: None }
    }

    pub fn node(&self) -> &NodeTemplate {
        &self.node
    }

    /// Whether it still has to stand in.
    pub fn is_needed(&mut self, description: &Description, now: Timestamp) -> bool {
        !description.failed_lookups.is_empty() && now < *self.until.get_or_insert(now + KEPT_FOR)
    }

    /// The description with the gaps in its template filled, if this fills any.
    pub fn complete(&self, description: &Description) -> Option<Description> {
        let known = &description.template;
        let mut node = if has_size(known) { known.clone() } else { self.node.clone() };
        node.labels = self.node.labels.with(known.labels.iter().map(|(key, value)| (key.clone(), value.clone())));
        node.taints = [&self.node.taints[..], &known.taints].concat();
        node.taints.sort();
        node.taints.dedup();
        for (device, amount) in &self.node.allocatable.extended {
            if node.allocatable.get(device) == 0 {
                node.allocatable.set(device, *amount);
                node.capacity.set(device, self.node.capacity.get(device));
            }
        }
        (node != *known).then(|| Description { template: node, ..description.clone() })
    }
}
