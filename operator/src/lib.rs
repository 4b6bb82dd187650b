//! A Kubernetes node autoscaler for AWS Auto Scaling groups and Azure scale sets.
pub mod events;
pub mod metrics;
pub mod resources;
pub mod status;
pub mod translate;
