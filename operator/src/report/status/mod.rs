//! Renders the statuses of our resources, and reads back what they hold for a restart and for the command line.
//!
//! Rendering is pure, and at rest it gives the status that it was given: nothing in it tells when something was last
//! looked at, or how long is left. So the caller writes a status exactly when it differs.

mod conditions;
mod config;
mod due;
mod group;
mod node_shape;
mod policy;
mod policy_conditions;
mod queues;
mod stored;
#[cfg(test)]
pub(crate) mod tests;
mod truncate;

pub use config::{RivalState, config_status};
pub use policy::policy_status;
pub use queues::{QueueProblems, add_queue_condition};
pub use stored::{readings, restore};
