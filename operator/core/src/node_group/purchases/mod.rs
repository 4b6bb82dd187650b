//! The records of purchases: why each node was bought, how that ended, and what follows for the next purchases.
//!
//! These are plain data. The `account` module beside this one writes them.

mod key;
mod record;
mod restrictions;

pub(super) use key::needs_of;
pub use key::{Attribute, DemandKey};
pub use record::*;
pub use restrictions::*;
