//! Which pods may be evicted, and which nodes may be drained.

pub(crate) mod bindings;
mod drain_action;

pub(crate) use drain_action::{DrainAction, is_overdue, overdue_at};
