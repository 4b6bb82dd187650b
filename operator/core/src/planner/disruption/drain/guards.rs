//! What calls a drain off or holds it up. Both are asked before every step, whatever the stage.

use super::{Context, Drain, PATIENCE, Undo};
use crate::{
    model::after,
    node_group::{MemberState, Upgrade},
    plan::UnremovableReason,
    planner::disruption::{
        marks::Scope,
        rules::{in_use, is_unreadable, node_objection, protection},
    },
};

impl Drain {
    pub(super) fn still_holds(&mut self, context: &Context) -> Result<(), Undo> {
        let Context { inputs, node, group, member, bindings, .. } = *context;
        let pods = || inputs.cluster.node_pods(&node.name).pods.iter().map(|pod| &**pod);
        let protected = || {
            pods().find_map(|pod| {
                Some(UnremovableReason::Pod { why: protection(pod, inputs.now)?, pod: pod.key.clone() })
            })
        };
        let objection = (self.objection.take())
            .or_else(|| node_objection(group, member, node).filter(|kept| *kept != UnremovableReason::Unreadable))
            .or_else(protected)
            .or_else(|| bindings.objection(node));
        if let Some(kept) = objection {
            let lacks_room = matches!(
                kept,
                UnremovableReason::NoRoom { .. } | UnremovableReason::PendingPod(_) | UnremovableReason::Headroom(_)
            );
            let has_moved_pods = self.occupied && self.is_past_review();
            let why = kept.to_string();
            return Err(if lacks_room && has_moved_pods { Undo::NoRoom(why) } else { Undo::Outdated(why) });
        }
        if self.removal.cause.is_breakage() && member.state == MemberState::Ready {
            return Err(Undo::Outdated("it has become ready".to_owned()));
        }
        match in_use(self.removal.cause, node, pods()) {
            Some(kept) => Err(Undo::Outdated(kept.to_string())),
            None => Ok(()),
        }
    }

    /// Nothing is done during a halt, nor on a node that is not known to have its marks.
    pub(super) fn is_held_up(&mut self, context: &mut Context) -> Result<bool, Undo> {
        let (node, now, halt) = (context.node, context.inputs.now, halt(context));
        if halt.is_none() {
            self.marked = true;
            let marks = self.marks(context.replacement.clone());
            if context.marker.ensure(node, marks, Scope::All, now, context.effects) {
                if let Some(held_up) = self.held_up.take() {
                    self.since = after(self.since, now.duration_since(held_up)).min(now);
                }
                return Ok(false);
            }
        }
        if !context.reached(after(*self.held_up.get_or_insert(now), PATIENCE)) {
            return Ok(true);
        }
        Err(match (halt, context.marker.failure(&node.name)) {
            (Some(why), _) => Undo::Outdated(format!("removals are halted: {why}")),
            (None, Some((_, why))) => Undo::Failed(format!("it could not be marked: {why}")),
            (None, None) => Undo::Failed("it could not be marked in time".to_owned()),
        })
    }
}

/// Why no drain of this group may go on for now.
fn halt<'a>(context: &Context<'a>) -> Option<&'a str> {
    if context.halt.is_some() {
        context.halt
    } else if is_unreadable(context.group) {
        Some("its group cannot be read")
    } else if context.group.upgrade == Upgrade::Unknown {
        Some("the cloud has not said whether its group is being upgraded")
    } else {
        None
    }
}
