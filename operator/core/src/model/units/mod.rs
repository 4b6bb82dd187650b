//! Kubernetes quantities and Go durations, as users write them.

mod duration;
mod quantity;
#[cfg(test)]
mod tests;

pub use duration::{DurationError, format_duration, parse_duration};
pub use quantity::{Quantity, QuantityError, format_amount};
