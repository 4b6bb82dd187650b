//! One instance of a group, joined with its Node.

use std::sync::Arc;

use crate::model::{Name, TroubledZone};

/// An instance of a group.
#[derive(Debug, Clone, PartialEq)]
pub struct Member {
    /// The instance's uid.
    pub instance: Name,
    /// Its Node, if it has registered.
    pub node: Option<Name>,
    /// Its state.
    pub state: MemberState,
    /// Why it must be left alone, whatever is on its Node.
    pub hold: Option<Hold>,
    /// How it differs from what the group launches now, if it is known to differ.
    pub out_of_date: Option<Name>,
}

impl Member {
    /// Whether we cannot tell which Node is its own.
    pub fn is_in_doubt(&self) -> bool {
        matches!(self.hold, Some(Hold::Doubt(_)))
    }

    /// Whether it has a Node that is usable or once was, and is not being terminated.
    pub(crate) fn has_started(&self) -> bool {
        self.node.is_some() && matches!(self.state, MemberState::Ready | MemberState::Unready)
    }

    /// Whether it counts towards its group's minimum. If in doubt it does not: the ready Node may be another's.
    pub fn is_healthy(&self) -> bool {
        self.state == MemberState::Ready && !self.is_in_doubt()
    }
}

/// Why an instance must be left alone.
#[derive(Debug, Clone, PartialEq)]
pub enum Hold {
    /// A person has protected it, or the cloud has set it aside.
    Cloud,
    /// A person has stopped it.
    Stopped,
    /// We cannot tell which Node is its own, for this reason.
    Doubt(Name),
    /// Its Node is in this zone.
    ZoneInTrouble(Arc<TroubledZone>),
}

/// The state of an instance, taken together with its Node.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MemberState {
    /// It is not usable yet, and still has time.
    Starting,
    /// Its Node is usable.
    Ready,
    /// Its Node was usable once, and is not now or has been deleted.
    Unready,
    /// It will never be capacity, so it goes even below the minimum; if it has a Node, after a drain.
    Stuck,
    /// It is being terminated, by us or by the cloud. No pod can count on its Node.
    Leaving,
}
