//! A local control plane, emulated clouds, the demo and the end-to-end tests.

pub mod aws;
pub mod azure;
pub mod cloud;
pub mod control_plane;
pub mod process;
pub mod tools;
