//! What nodetide asks of a cloud.
