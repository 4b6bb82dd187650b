//! A local control plane, emulated clouds, the demo and the end-to-end tests.

pub mod aws;
pub mod azure;
pub mod cloud;
pub mod control_plane;
pub mod kubelet;
pub mod operator;
pub mod process;
pub mod resources;
pub mod tools;
pub mod workloads;
pub mod world;
