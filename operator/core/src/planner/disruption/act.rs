//! Carries a plan out: starts drains, moves them on, ends them, and takes the replies to their calls.

use jiff::Timestamp;

use super::{
    Failure, ScaleDown,
    drain::{Context, Drain, Step, Undo, attachments_by_node},
    replace::Replacement,
    successors::Successor,
    sweep::Standing,
};
use crate::{
    actuator::calls::{ClusterCall, ClusterError, ClusterReply, Effects},
    cloud::retry::keep_earliest,
    eviction::bindings::Bindings,
    model::{Attachment, Name},
    node_group::MemberState,
    plan::{Inputs, Removal, ScaleDownPlan, notice::Notice},
};

/// What is worked out once for all the drains of a step.
#[derive(Clone, Copy)]
struct Around<'a> {
    halt: Option<&'a str>,
    bindings: &'a Bindings<'a>,
    attachments: &'a [&'a Attachment],
    successors: &'a [Successor<'a>],
}

impl ScaleDown {
    /// Called on every step. Starts what `fresh` holds, if a plan was made in this step, and moves every drain on.
    /// Returns the nodes that are drained and confirmed empty, for as long as they are not leaving. In `DryRun` it only
    /// lifts our marks.
    pub fn act(
        &mut self,
        inputs: &Inputs,
        fresh: Option<&ScaleDownPlan>,
        halt: Option<&str>,
        effects: &mut Effects,
    ) -> Vec<Removal> {
        self.follow_mode(inputs);
        self.adopt(inputs);
        self.halted = halt.is_some();
        if let Some(plan) = fresh.filter(|_| !self.halted && !self.dry_run) {
            self.start(plan, inputs);
        }
        if fresh.is_some() || self.sweep_at.is_some_and(|at| at <= inputs.now) || self.has_open_leaver(inputs) {
            self.sweep(inputs);
        }
        // The queue goes first, because a drain waits for the soft taints in it.
        self.flush(inputs, effects);
        let drained = self.advance_all(inputs, halt, effects);
        self.flush(inputs, effects);
        effects.notices.append(&mut self.notices);
        if let Some(at) = self.sweep_at {
            effects.wake_by(at);
        }
        drained
    }

    /// Takes the reply to one of its calls. Step again afterwards.
    pub fn replied(&mut self, call: &ClusterCall, reply: Result<ClusterReply, ClusterError>, now: Timestamp) {
        match call {
            ClusterCall::EditNode(edit) => self.marker.replied(&edit.node, reply.map(drop), now),
            ClusterCall::Evict { pod, uid, .. } => {
                let reply = reply.map(drop);
                let Some(node) = self.traffic.evicted(uid) else { return };
                if let Err(ClusterError::Refused(_)) = reply {
                    self.traffic.retries.refund(uid);
                    self.traffic.successors.cancel(uid);
                }
                if reply.is_ok() {
                    self.notices.push(Notice::Evicted { pod: pod.clone(), uid: uid.clone(), node: node.clone() });
                }
                if let Some(drain) = self.drains.get_mut(&node) {
                    drain.evicted(uid, reply, now);
                }
            }
            ClusterCall::ListPods { node } => {
                self.traffic.listing.remove(node);
                if let Some(drain) = self.drains.get_mut(node) {
                    drain.took_list(reply, now);
                }
            }
            // These are the gate's.
            ClusterCall::ReadNode { .. } | ClusterCall::ListNodes => {}
        }
    }

    /// Takes the news that a drained node cannot be terminated, so that its drain is undone.
    pub fn termination_failed(&mut self, node: &Name, why: &str, now: Timestamp) {
        self.undo(node, Undo::Failed(why.to_owned()), now);
    }

    fn start(&mut self, plan: &ScaleDownPlan, inputs: &Inputs) {
        for removal in &plan.removals {
            if let Some(node) = inputs.cluster.node(&removal.node) {
                self.drains.entry(node.name.clone()).or_insert_with(|| Drain::new(removal.clone(), node, inputs));
            }
        }
        let is_bought = |replacement: &Replacement| plan.replacements.iter().any(|one| one.group == replacement.group);
        for (node, replacement) in self.proposed.drain(..).filter(|(_, replacement)| is_bought(replacement)) {
            self.replacements.insert(node, replacement);
            keep_earliest(&mut self.plan_at, inputs.now);
        }
    }

    fn advance_all(&mut self, inputs: &Inputs, halt: Option<&str>, effects: &mut Effects) -> Vec<Removal> {
        let (nodes, mut drained): (Vec<Name>, _) = (self.drains.keys().cloned().collect(), Vec::new());
        if nodes.is_empty() {
            return drained;
        }
        let (bindings, attachments) = (Bindings::new(inputs.cluster), attachments_by_node(inputs.cluster, &nodes));
        let successors = self.traffic.on_their_way(inputs.cluster);
        for node in &nodes {
            let around = Around { halt, bindings: &bindings, attachments: &attachments[node], successors: &successors };
            drained.extend(self.advance(node, inputs, around, effects));
        }
        drained
    }

    /// Moves one drain on, and returns its removal if the node may be terminated.
    fn advance(&mut self, name: &Name, inputs: &Inputs, around: Around, effects: &mut Effects) -> Option<Removal> {
        let Around { halt, bindings, attachments, successors } = around;
        let drain = self.drains.get_mut(name)?;
        let node = inputs.cluster.node(name).filter(|node| node.uid == drain.uid);
        let managed = inputs.node_groups.member(name).filter(|(_, member)| member.state != MemberState::Leaving);
        let (Some(node), Some((group, member))) = (node, managed) else {
            // Its marks stay. If its group comes back, so does the drain; if not, the sweep clears them.
            self.drains.remove(name);
            self.timers.remove(name);
            self.replacements.remove(name);
            keep_earliest(&mut self.plan_at, inputs.now);
            return None;
        };
        let replacement = self.replacements.get(name).map(Replacement::to_mark);
        let (marker, traffic) = (&mut self.marker, &mut self.traffic);
        let mut context = Context {
            inputs,
            node,
            group,
            member,
            halt,
            bindings,
            attachments,
            successors,
            replacement,
            marker,
            traffic,
            effects,
        };
        match drain.advance(&mut context) {
            Ok(Step::Waiting) => {}
            Ok(Step::NeedsPlan) => keep_earliest(&mut self.plan_at, inputs.now),
            Ok(Step::Drained) => {
                self.standings.insert(name.clone(), Standing::HandedOver);
                if let Some(replacement) = self.replacements.get(name) {
                    self.replaced.served(&replacement.group);
                }
                return Some(drain.removal.clone());
            }
            Err(undo) => self.undo(name, undo, inputs.now),
        }
        None
    }

    fn undo(&mut self, node: &Name, undo: Undo, now: Timestamp) {
        let in_vain = self.failures.get(node).map_or(0, |failure| failure.in_vain);
        let why = match undo {
            Undo::Outdated(why) => why,
            Undo::Failed(why) => {
                self.failures.insert(node.clone(), Failure { at: now, why: why.clone(), in_vain });
                why
            }
            Undo::NoRoom(why) => {
                self.failures.insert(node.clone(), Failure { at: now, why: why.clone(), in_vain: in_vain + 1 });
                why
            }
        };
        let never_began = self.drains.remove(node).is_some_and(|drain| !drain.has_marked());
        self.timers.remove(node);
        self.abandon_replacement(node, now);
        self.marker.queue.push_front(node.clone());
        if !never_began {
            self.notices.push(Notice::DrainUndone { node: node.clone(), why });
        }
        keep_earliest(&mut self.plan_at, now);
    }
}
