//! Renders the statuses of our resources, and reads back what they hold for a restart and for the command line.
//!
//! Rendering is pure, and at rest it gives the status that it was given: nothing in it tells when something was last
//! looked at, or how long is left. So the caller writes a status exactly when it differs.

mod conditions;
mod config;
mod group;
mod lesson;
mod memory;
mod policy;
mod policy_conditions;
mod purchases;
mod reading;
mod shape;
mod size;
#[cfg(test)]
pub(crate) mod tests;

pub use config::{Rival, config_status};
use jiff::Timestamp;
pub use memory::memory;
use nodetide_core::{autoscaler::Report, cluster::Cluster};
pub use policy::policy_status;
pub use reading::{declared_nodes, readings};

use crate::spec::Reconciled;

/// All that statuses, events and metrics are rendered from.
#[derive(Debug, Clone, Copy)]
pub struct View<'a> {
    /// The resources as the autoscaler was last configured with them.
    pub reconciled: &'a Reconciled,
    /// The report of a step that was taken since.
    pub report: &'a Report,
    /// The cluster.
    pub cluster: &'a Cluster,
    /// The time.
    pub now: Timestamp,
}
