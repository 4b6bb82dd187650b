//! The wait for the successors of a drain's pods. As long as the node is there, a successor that finds no other room
//! can have the node back.

use jiff::SignedDuration;

use super::context::DrainContext;
use crate::{
    model::{DisruptionReason, after},
    plan::drains::Undo,
};

/// How long a successor may be unschedulable after the evicted pod has gone. If we can see that it lacks room,
/// scale-up calls the drain off sooner. This limit is for a rule that only the scheduler knows.
const UNSCHEDULABLE_TIME: SignedDuration = SignedDuration::from_secs(30);

/// How the successors of one drain stand, from the best to the worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum SuccessorState {
    Scheduled,
    Pending,
    Unschedulable,
}

/// The state of the drain's worst-off successor. It is an error if one has been unschedulable for too long.
pub(super) fn worst_successor(reason: DisruptionReason, context: &mut DrainContext) -> Result<SuccessorState, Undo> {
    let mut worst = SuccessorState::Scheduled;
    if reason.drains_without_room() {
        return Ok(worst);
    }
    let node = context.node;
    for successor in context.successors.iter().filter(|successor| successor.old_nodes.contains(&node.name)) {
        let give_up_at = after(successor.old_pod_gone_at, UNSCHEDULABLE_TIME);
        if !successor.evicted_by_us {
            // The drain is not to blame if this pod finds no node. It only gives scale-up the time to call it off.
            let until = if successor.is_unschedulable() { give_up_at } else { successor.awaited_until() };
            if !node.unschedulable && !context.is_due_or_wake_at(until) {
                worst = worst.max(SuccessorState::Pending);
            }
        } else if let Some(pod) = successor.pod
            && successor.is_unschedulable()
        {
            if context.is_due_or_wake_at(give_up_at) {
                return Err(Undo::NoRoom(format!("the scheduler has found no other node for pod {}", pod.key)));
            }
            worst = SuccessorState::Unschedulable;
        } else if !context.is_due_or_wake_at(successor.awaited_until()) {
            worst = worst.max(SuccessorState::Pending);
        }
    }
    Ok(worst)
}
