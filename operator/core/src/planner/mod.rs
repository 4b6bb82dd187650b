//! Decides which nodes to add and which to remove. Nothing here makes a call.

pub(crate) mod capacity;
pub mod disruption;
pub(crate) mod headroom;
pub mod scale_up;
