//! Kubernetes quantities and Go durations, as users write them.

mod duration;
mod quantity;

pub use duration::{DurationError, format_duration, parse_duration};
pub use quantity::{Quantity, QuantityError, format_amount};
