//! What a group's executor goes by, besides its ledger.

use jiff::Timestamp;

use super::gate::Evidence;
use crate::{
    cloud::{CallId, GroupId, Instance},
    cluster::Cluster,
    node_group::{Group, NodeGroups, ledger::NodeIndex},
    plan::Removal,
};

/// What one step knows.
pub(crate) struct Context<'a> {
    /// The group, unless it is no longer managed or the mode is `DryRun`.
    pub group: Option<&'a Group>,
    /// Whether its policy names it, rather than matching it by tags.
    pub named: bool,
    /// Its stuck instances that have no Node, each with whether we asked for it.
    pub unregistered: &'a [(Instance, bool)],
    /// The drained nodes of all groups.
    pub drained: &'a [Removal],
    /// The groups that have yet to list an instance that was asked for, each with the call that last read it.
    pub launching: &'a [(GroupId, CallId)],
    pub node_groups: &'a NodeGroups,
    pub cluster: &'a Cluster,
    pub nodes: &'a NodeIndex<'a>,
    pub evidence: &'a Evidence,
    /// Whether nothing may be removed.
    pub halted: bool,
    /// Whether our credentials may ask for instances, as far as is known.
    pub may_launch: bool,
    /// A random number, for the token of a launch.
    pub nonce: u128,
    /// The revision of the report that this step makes, and the last that the group's policy has stored.
    pub revision: u64,
    pub saved: u64,
    /// The id of the next call. Any read with this id or a later one begins after this step.
    pub next_call: CallId,
    pub now: Timestamp,
}
