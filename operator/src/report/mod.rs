//! Tells users what the autoscaler knows and does: statuses, events and metrics.

pub mod events;
pub mod metrics;
pub mod status;
