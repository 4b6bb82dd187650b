//! A Kubernetes node autoscaler for AWS Auto Scaling groups and Azure scale sets.
//!
//! The decisions are `nodetide-core`'s. This crate is all that touches the outside: [`watch`] and [`translate`] bring
//! the cluster in, [`resources`] the settings and [`clouds`] the groups; `run` carries the decisions out; and
//! [`status`], [`events`] and [`metrics`] tell of them. The [`cli`] also plans without acting, live or on files.

pub mod api_server;
pub mod cli;
pub mod clouds;
pub mod events;
mod import;
mod input;
mod inspect;
pub mod metrics;
mod pace;
pub mod resources;
mod run;
pub mod status;
pub mod translate;
pub mod watch;
