//! The annotation in which a Node keeps the notices that have come for it through a queue.
//!
//! It holds a list, because notices come in any order, and one of them may be called off while another stands.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use nodetide_core::model::{Interruption, InterruptionKind, InterruptionNotice, Name, after};

/// The annotation's key.
pub(crate) const ANNOTATION: &str = "nodetide.io/interruption";
/// Keeps the annotation small whatever is sent. A real node gets a handful at most.
const MAX_NOTICES: usize = 16;
/// How long after its deadline a notice is of no more use.
const KEPT_PAST_DEADLINE: SignedDuration = SignedDuration::from_mins(15);
/// The same for a notice without a deadline, from when it was sent. It is the default time-out of a lifecycle hook.
const KEPT_WITHOUT_DEADLINE: SignedDuration = SignedDuration::from_hours(1);

/// The notices that apply to one Node.
#[derive(Debug)]
pub(crate) struct NodeNotices {
    notices: Vec<InterruptionNotice>,
    /// The hooks of the notices that the Node has outlived. It may only have been unready for a moment.
    earlier_hooks: Vec<Name>,
    /// When the Node registered, or last became ready.
    up_since: Timestamp,
}

/// What a new notice did to a Node's notices.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Recorded {
    Added,
    /// The Node has this one already, or a later word on the same event.
    Repeated,
    /// It is about a time that is over.
    Stale,
}

impl NodeNotices {
    /// Reads the annotation. One that someone has spoiled counts as empty.
    pub(crate) fn read(annotation: Option<&str>, up_since: Timestamp) -> Self {
        let mut notices: Vec<InterruptionNotice> =
            annotation.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
        let outlived = notices.extract_if(.., |notice| is_outlived(notice, up_since));
        let earlier_hooks = outlived.filter_map(|notice| notice.hook).collect();
        Self { notices, earlier_hooks, up_since }
    }

    /// The annotation's value.
    pub(crate) fn to_annotation(&self) -> String {
        serde_json::json!(self.notices).to_string()
    }

    /// Adds a notice, and drops those that have expired.
    pub(crate) fn record(&mut self, new: &InterruptionNotice, now: Timestamp) -> Recorded {
        self.notices.retain(|notice| !has_expired(notice, now));
        let is_same_subject =
            |old: &InterruptionNotice| (old.kind, &old.hook, &old.event) == (new.kind, &new.hook, &new.event);
        if let Some(old) = self.notices.iter_mut().find(|old| is_same_subject(old)) {
            // Maintenance can be moved or called off. Any other repeat could only put the deadline off.
            if new.kind != InterruptionKind::ScheduledMaintenance || (new.sent, new.closed) <= (old.sent, old.closed) {
                return Recorded::Repeated;
            }
            *old = new.clone();
        } else if is_outlived(new, self.up_since) || has_expired(new, now) {
            return Recorded::Stale;
        } else {
            // A closed event is kept too, or a late copy of its first message would open it again.
            self.notices.push(new.clone());
            self.notices.sort_by_key(|notice| (notice.closed, notice.event.is_some(), notice.hook.is_some()));
            self.notices.truncate(MAX_NOTICES);
        }
        Recorded::Added
    }

    pub(crate) fn interruptions(&self) -> impl Iterator<Item = Interruption> {
        let open = self.notices.iter().filter(|notice| !notice.closed);
        open.map(|notice| Interruption { kind: notice.kind, deadline: notice.deadline })
    }

    /// A hook counts only while the cloud shows the instance as terminating, so an earlier one does no harm.
    pub(crate) fn lifecycle_hooks(&self) -> Vec<Name> {
        let current = self.notices.iter().filter_map(|notice| notice.hook.as_ref());
        let hooks: BTreeSet<&Name> = current.chain(&self.earlier_hooks).collect();
        hooks.into_iter().cloned().collect()
    }
}

/// Whether the node has come up since it was to stop, as after a reboot or a stay in a warm pool.
fn is_outlived(notice: &InterruptionNotice, up_since: Timestamp) -> bool {
    match notice.deadline {
        // A hook can be completed long before its deadline.
        Some(deadline) if notice.hook.is_none() => deadline < up_since,
        // Maintenance that names no time may still be to come.
        _ => notice.kind != InterruptionKind::ScheduledMaintenance && notice.sent < up_since,
    }
}

fn has_expired(notice: &InterruptionNotice, now: Timestamp) -> bool {
    match notice.deadline {
        Some(deadline) => now >= after(deadline, KEPT_PAST_DEADLINE),
        None => now >= after(notice.sent, KEPT_WITHOUT_DEADLINE),
    }
}
