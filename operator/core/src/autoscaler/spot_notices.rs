//! Tells from the notices on a group's nodes whether the cloud is taking the group's spot machines back.

use jiff::{SignedDuration, Timestamp};
use rustc_hash::FxHashMap;

use crate::{
    cluster::Cluster,
    model::{InterruptionKind, Name, after},
    node_group::Member,
};

/// How long after a notice its group counts as being reclaimed. That covers the two minutes of a warning, and the boot
/// of the nodes that are bought for its pods.
const RECLAIMED_FOR: SignedDuration = SignedDuration::from_mins(5);

/// The spot warnings and advice that one group has had. A restart keeps only those whose Nodes are still there.
#[derive(Debug, Default)]
pub(super) struct SpotNotices {
    /// By instance, so that a node which stays in spite of advice is counted once.
    seen: FxHashMap<Name, InterruptionKind>,
    latest_at: Option<Timestamp>,
}

impl SpotNotices {
    /// Takes note of new notices, and says whether there has been one lately.
    pub fn is_being_reclaimed(&mut self, members: &[Member], cluster: &Cluster, now: Timestamp) -> bool {
        if cluster.interruptions() == 0 {
            return false;
        }
        let earlier = std::mem::take(&mut self.seen);
        for member in members {
            let node = member.node.as_ref().and_then(|name| cluster.node(name));
            if let Some(notice) = node.and_then(|node| node.interruption.as_ref())
                && notice.kind.is_for_capacity()
            {
                if earlier.get(&member.instance) != Some(&notice.kind) {
                    self.latest_at = Some(now);
                }
                self.seen.insert(member.instance.clone(), notice.kind);
            }
        }
        self.latest_at.is_some_and(|latest_at| now < after(latest_at, RECLAIMED_FOR))
    }
}
