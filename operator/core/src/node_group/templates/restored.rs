//! Lets what the cloud declared before a restart stand in for the look-ups that fail after it.

use jiff::{SignedDuration, Timestamp};

use super::declared::has_size;
use crate::{cloud::Description, model::NodeTemplate};

/// A look-up that fails for longer than this is likely to be denied for good, and the declaration may have changed.
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(1);

/// A group's declared node from before a restart.
#[derive(Debug)]
pub(super) struct RestoredDeclaration {
    node: NodeTemplate,
    /// Set when it is first needed.
    expires: Option<Timestamp>,
}

impl RestoredDeclaration {
    pub fn new(node: NodeTemplate) -> Self {
        Self { node, expires: None }
    }

    pub fn node(&self) -> &NodeTemplate {
        &self.node
    }

    /// Whether it still has to stand in.
    pub fn is_needed(&mut self, description: &Description, now: Timestamp) -> bool {
        !description.failed_lookups.is_empty() && now < *self.expires.get_or_insert(now + KEPT_FOR)
    }

    /// The description with the gaps in its template filled, if this fills any.
    pub fn complete(&self, description: &Description) -> Option<Description> {
        let (restored, current) = (&self.node, &description.template);
        let mut node = if has_size(current) { current.clone() } else { restored.clone() };
        node.labels = restored.labels.with(current.labels.iter());
        node.add_taints(restored.taints.iter().chain(&current.taints));
        for (device, _) in &restored.allocatable.extended {
            if node.allocatable.get(device) == 0 {
                node.copy_resource(device, restored);
            }
        }
        (node != *current).then(|| Description { template: node, ..description.clone() })
    }
}
