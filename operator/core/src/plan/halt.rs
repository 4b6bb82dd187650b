//! A halt of all removals.

/// Why nothing in the cluster may be removed.
#[derive(Debug, Clone, Copy)]
pub struct Halt<'a> {
    /// The cause, in words.
    pub why: &'a str,
    /// Whether pods still leave the nodes that the cloud is about to take. They do unless our view of the cluster is
    /// stale or another autoscaler is active, since a wave of interruptions can itself make many nodes unready.
    pub drains_interrupted_nodes: bool,
}
