//! Which pods may be evicted, and which nodes may be drained.

pub(crate) mod bindings;
