//! How a group grows. The config sets this, and a policy can override it.

use jiff::SignedDuration;

use crate::cloud::retry::doubling_pause;

/// How a group grows.
#[derive(Debug, Clone, PartialEq)]
pub struct ScaleUpSettings {
    /// How long a node may take from the request until it is usable.
    pub max_node_provision_time: SignedDuration,
    /// How old a pod must be before a node is bought for it.
    pub new_pod_delay: SignedDuration,
    /// The first backoff.
    pub backoff_initial: SignedDuration,
    /// The longest backoff.
    pub backoff_max: SignedDuration,
    /// How long after the last failure the backoff starts from the first again.
    pub backoff_reset: SignedDuration,
}

impl Default for ScaleUpSettings {
    fn default() -> Self {
        Self {
            max_node_provision_time: SignedDuration::from_mins(15),
            new_pod_delay: SignedDuration::ZERO,
            backoff_initial: SignedDuration::from_mins(5),
            backoff_max: SignedDuration::from_mins(30),
            backoff_reset: SignedDuration::from_mins(180),
        }
    }
}

impl ScaleUpSettings {
    /// The length of a backoff that follows so many earlier ones in a row.
    pub(crate) fn backoff_after(&self, earlier: u32) -> SignedDuration {
        doubling_pause(self.backoff_initial, earlier, self.backoff_max.max(self.backoff_initial))
    }
}
