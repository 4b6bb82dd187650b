//! The wait for the successors of a drain's pods. As long as the node is there, one that finds no room can have it.

use jiff::SignedDuration;

use super::{Context, Undo};
use crate::{model::after, plan::RemovalCause};

/// How long the scheduler may refuse a successor after the evicted pod has gone. If we can see that it lacks room,
/// scale-up calls the drain off at once. This is for a rule that only the scheduler knows.
const REFUSAL_TIME: SignedDuration = SignedDuration::from_secs(30);

/// How the successors of one drain stand, from the best to the worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Successors {
    Landed,
    OnTheirWay,
    Refused,
}

pub(super) fn successors(cause: RemovalCause, context: &mut Context) -> Result<Successors, Undo> {
    let (node, mut worst) = (context.node, Successors::Landed);
    // A broken node has no room to give back.
    if cause.is_breakage() {
        return Ok(worst);
    }
    for successor in context.successors.iter().filter(|successor| successor.nodes.contains(&node.name)) {
        if !successor.is_ours {
            // The drain is not to blame if this one finds no node. It only gives scale-up the time to call it off.
            let until = if successor.is_refused() { after(successor.since, REFUSAL_TIME) } else { successor.until() };
            if !node.unschedulable && !context.reached(until) {
                worst = worst.max(Successors::OnTheirWay);
            }
        } else if let Some(pod) = successor.pod.filter(|_| successor.is_refused()) {
            if context.reached(after(successor.since, REFUSAL_TIME)) {
                return Err(Undo::NoRoom(format!("the scheduler has found no other node for pod {}", pod.key)));
            }
            worst = Successors::Refused;
        } else if !context.reached(successor.until()) {
            worst = worst.max(Successors::OnTheirWay);
        }
    }
    Ok(worst)
}
