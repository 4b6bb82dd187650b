//! Which pods may be evicted, and which nodes may be drained.
//!
//! The planner asks these rules when it chooses a node, and the actuator asks them again before each step of the drain.
//! A `check` returns the reason why the node must stay as its error.

pub(crate) mod bindings;
pub(crate) mod budgets;
mod drain_action;
pub(crate) mod jobs;
pub(crate) mod new_pod_first;
pub(crate) mod nodes;
pub(crate) mod pods;
mod recent;
mod rollouts;
pub(crate) mod successors;

pub(crate) use drain_action::{DrainAction, is_overdue, last_moment, overdue_at};
pub(crate) use recent::RecentEvictions;
