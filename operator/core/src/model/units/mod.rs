//! Kubernetes quantities and Go durations, as users write them.
//!
//! The parsers are our own. `kube_quantity` and `kube::core::Duration` would bring `k8s-openapi` into the core, and
//! jiff refuses durations that Go accepts, such as `1.5h30m`.

mod decimal;
mod duration;
mod quantity;
#[cfg(test)]
mod tests;

pub use duration::{DurationError, format_duration, parse_duration};
pub use quantity::{Quantity, QuantityError, format_amount};
