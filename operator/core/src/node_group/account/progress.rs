//! What has been seen of one bought instance so far.

use jiff::{SignedDuration, Timestamp};

use crate::{model::Name, node_group::Member};

/// How long reads must agree that an instance is missing before it is given up. An old read may follow a new one.
pub(super) const MISSING_FOR: SignedDuration = SignedDuration::from_secs(30);

/// What has been seen of one bought instance. A restart forgets it, and so watches the node for longer.
#[derive(Debug, Clone, Default)]
pub(super) struct Progress {
    /// The name of its Node, which is kept after that has gone.
    pub node: Option<Name>,
    /// When its Node was first seen.
    pub joined: Option<Timestamp>,
    pub usable_since: Option<Timestamp>,
    /// Whether it has ever done what it was bought for, or been taken by other pods.
    pub was_used: bool,
    /// Whether it did what it was bought for at the last review.
    pub in_use: bool,
    /// Whether its Node was being drained when it was last seen ready.
    pub is_drained: bool,
    unlisted_since: Option<Timestamp>,
}

impl Progress {
    /// Notes how the cloud lists the instance now, if it does.
    pub fn observe(&mut self, member: Option<&Member>, now: Timestamp) {
        let Some(member) = member else {
            self.unlisted_since.get_or_insert(now);
            return;
        };
        self.unlisted_since = None;
        if member.node.is_some() {
            self.node.clone_from(&member.node);
            self.joined.get_or_insert(now);
        }
    }

    pub fn is_unlisted_for_good(&self, now: Timestamp) -> bool {
        self.unlisted_since.is_some_and(|since| now >= since + MISSING_FOR)
    }
}
