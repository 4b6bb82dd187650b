//! AWS Auto Scaling groups for nodetide.
