//! A node that its cloud is about to take.
//!
//! It is tainted at once, and room is bought for its pods. Each pod goes as soon as it has room, or else at the last
//! moment that leaves it its grace period.

use jiff::{SignedDuration, Timestamp};

use super::{DisruptionRules, KeepsSize, LifecycleRules, ManagedNode, Sources};
use crate::{
    model::{DisruptionReason, InterruptionKind, after},
    node_group::MemberState,
};

/// From this long before its deadline, maintenance leaves no time for a drain that may be undone.
const IMMINENT: SignedDuration = SignedDuration::from_mins(10);
/// A node that is still there this long after its deadline has been restarted or spared.
const LAPSES_AFTER: SignedDuration = SignedDuration::from_mins(15);

pub(super) static RULES: DisruptionRules = DisruptionRules::lifecycle(
    DisruptionReason::Interrupted,
    LifecycleRules { due_at, evidence, keeps_size: KeepsSize::WithoutScaleDown, sources: Sources::AnyGroup },
);

fn due_at(managed: &ManagedNode) -> Option<Timestamp> {
    // The notice is dropped when the node becomes ready again, but the cloud shows that it still waits for the hook.
    if managed.member.state == MemberState::Leaving && !managed.node.lifecycle_hooks.is_empty() {
        return Some(Timestamp::MIN);
    }
    let notice = managed.node.interruption.as_ref()?;
    match notice.deadline {
        Some(deadline) if managed.now >= after(deadline, LAPSES_AFTER) => None,
        // A protected node is likely to come back from maintenance, so its protection holds.
        _ if notice.kind.is_advice() && managed.node.protection().is_some() => None,
        deadline if notice.kind.is_advice() => deadline.map(|deadline| after(deadline, -IMMINENT)),
        // A termination is never called off, however long a lifecycle hook holds it back.
        _ => Some(Timestamp::MIN),
    }
}

pub(super) fn evidence(managed: &ManagedNode) -> String {
    let Some(notice) = &managed.node.interruption else { return "the cloud is terminating it".to_owned() };
    let what = match notice.kind {
        InterruptionKind::SpotInterruption => "takes this spot machine back",
        InterruptionKind::RebalanceRecommendation => "is likely to take this spot machine back",
        InterruptionKind::ScheduledMaintenance => "stops it for maintenance",
        InterruptionKind::Termination => "stops or terminates it",
    };
    match notice.deadline {
        Some(deadline) => format!("the cloud {what} at {deadline:.0}"),
        None => format!("the cloud {what}"),
    }
}
