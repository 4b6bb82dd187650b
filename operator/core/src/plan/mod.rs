//! A plan: what to add and remove, and the reason for every pod left pending and every node kept.

mod down;
pub(crate) mod marks;
pub mod notice;
mod unremovable;
mod up;

pub use down::*;
use jiff::Timestamp;
pub use unremovable::*;
pub use up::*;

use crate::{cluster::Cluster, node_group::NodeGroups, settings::Config};

/// All that a plan is made from.
#[derive(Debug, Clone, Copy)]
pub struct Inputs<'a> {
    /// The cluster.
    pub cluster: &'a Cluster,
    /// The managed groups.
    pub node_groups: &'a NodeGroups,
    /// The cluster-wide settings.
    pub config: &'a Config,
    /// The time.
    pub now: Timestamp,
}

/// What to do, and why nothing more.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Plan {
    /// What to add.
    pub up: ScaleUpPlan,
    /// What to remove.
    pub down: ScaleDownPlan,
}
