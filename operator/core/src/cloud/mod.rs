//! What a cloud reports, in terms that fit every cloud.

mod error;
mod id;
mod inspection;
mod launch;
mod reading;
mod reservation;
pub(crate) mod retry;
mod tags;

pub use error::*;
pub use id::*;
pub use inspection::*;
pub use launch::*;
pub use reading::*;
pub use reservation::*;
pub use tags::*;
