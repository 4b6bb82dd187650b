//! What `plan`, `explain` and `snapshot` work on, and how they tell of it. Nothing here writes or decides.
//!
//! ```text
//! cluster ─► snapshot ─┐
//! files ─────► input ──┴─► load ─► Autoscaler::preview ─► Preview ─► summary ─► text, JSON
//!                                                                 └► explain
//! ```
//!
//! A live cluster goes through the same objects that `snapshot` prints, so a plan on a snapshot is the live plan.

pub(crate) mod command;
mod explain;
mod kinds;
mod load;
mod page;
mod pools;
pub(crate) mod snapshot;
mod summary;
mod text;

use jiff::Timestamp;
use nodetide_core::{autoscaler::Report, cluster::Cluster};

pub(crate) use self::{load::Loader, page::harmless, summary::Summary};

/// One plan, with what it was made from.
pub(crate) struct Preview {
    cluster: Cluster,
    report: Report,
    now: Timestamp,
    /// Whether the groups were made up from the nodes' labels, so that their policies are no user's.
    inferred: bool,
    /// What was skipped, assumed or wrong on the way.
    pub(crate) notes: Vec<String>,
}
