//! A Kubernetes node autoscaler for AWS Auto Scaling groups and Azure scale sets.
pub mod translate;
