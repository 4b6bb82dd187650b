//! Carries plans out, one call at a time.
//!
//! `drains` empties nodes, and `marks` taints and annotates them. `writes` chooses and sends each group's next write
//! to its cloud, `hooks` lets the terminations go on that the cloud holds back for a drain, and `gate` must clear every
//! write that can end an instance. Nothing here does any I/O: it asks for [`calls`], and is handed their replies.

pub mod calls;
pub(crate) mod context;
pub(crate) mod denial;
pub(crate) mod drains;
pub(crate) mod gate;
pub(crate) mod hooks;
pub(crate) mod intent;
pub(crate) mod live_reads;
mod marks;
pub(crate) mod token_bucket;
pub(crate) mod writes;
