//! What a group's status says of the nodes that must go even if they are needed.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Instant;
use crate::is_default;

/// A group's due nodes, and how far their replacement is.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DueStatus {
    /// Why they are due, the commonest reason first.
    pub reasons: Vec<DueNodes>,
    /// Those that have a new node on its way, or are being drained.
    pub in_progress: u32,
    /// Those that wait for their turn in the drain budgets.
    pub waiting: u32,
    /// Those that something else holds. `kept` says what.
    pub held: u32,
    /// The group's usable nodes that are neither due nor out of date.
    pub up_to_date: u32,
    /// Why they are not being replaced, while that lasts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocked: Option<BlockedStatus>,
}

/// The nodes of a group that are due for one reason.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DueNodes {
    /// `OutOfDate`, `Expired`, `Unhealthy`, `ReplaceRequested`, `RemoveRequested`, `ScheduledMaximum`, `AtRisk` or
    /// `Interrupted`.
    pub reason: String,
    /// How many nodes.
    pub nodes: u32,
    /// One of them, with the evidence.
    #[serde(default, skip_serializing_if = "is_default")]
    pub example: String,
}

/// Why a group's due nodes are not being replaced.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BlockedStatus {
    /// A fixed word for the reason, as in `kept`.
    pub reason: String,
    /// One of the nodes, with what holds it.
    pub message: String,
    /// What would change that.
    pub remedy: String,
    /// Since when.
    pub since: Instant,
    /// Whether it is more than the short wait that any roll has. The condition `ReplacementStopped` then shows it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stopped: bool,
}
