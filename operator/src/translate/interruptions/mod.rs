//! What a Node shows of interruptions: the notices that we have put in its `annotation`, and the conditions and taints
//! of other `agents`.

pub(super) mod agents;
mod annotation;
#[cfg(test)]
mod tests;

pub(crate) use annotation::{ANNOTATION, NodeNotices, Recorded};
