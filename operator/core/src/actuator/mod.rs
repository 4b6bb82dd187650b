//! Carries plans out, one call at a time.

pub mod calls;
pub(crate) mod context;
pub(crate) mod drains;
pub(crate) mod gate;
pub(crate) mod intent;
mod marks;
pub(crate) mod writes;
