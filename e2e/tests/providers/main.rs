//! Each provider, with its real SDK, against its emulated cloud. No control plane is needed.

mod azure;
mod conformance;
