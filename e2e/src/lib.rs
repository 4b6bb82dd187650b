//! A local control plane, emulated clouds, the demo and the end-to-end tests.

pub mod cloud;
