//! Carries plans out, one call at a time.

pub mod calls;
pub(crate) mod context;
pub(crate) mod gate;
pub(crate) mod intent;
pub(crate) mod writes;
