//! Every decision that nodetide makes, with no I/O and no clock.
