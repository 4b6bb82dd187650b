//! A Kubernetes node autoscaler for AWS Auto Scaling groups and Azure scale sets.
//!
//! The decisions are `nodetide-core`'s. This crate is all that touches the outside: [`watch`] and [`translate`] bring
//! the cluster in, [`resources`] the settings and [`clouds`] the groups; `run` carries the decisions out; and
//! [`status`], [`events`] and [`metrics`] tell of them. The [`cli`] also plans without acting, live or on files.

pub mod cli;
pub mod client;
mod controller;
pub mod providers;
pub mod report;
pub mod spec;
mod text;
pub mod translate;
pub mod watch;
