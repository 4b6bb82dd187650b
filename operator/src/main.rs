//! The `nodetide` binary.

fn main() {}
