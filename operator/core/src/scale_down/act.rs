//! Carries a plan out: starts drains, moves them on, ends them, and takes the replies to their calls.

use jiff::Timestamp;

use super::{
    Failure, ScaleDown,
    drain::{Context, Drain, Step, Undo},
    replace::Replacement,
    takeover::Standing,
};
use crate::{
    calls::{ClusterCall, ClusterError, ClusterReply, Effects},
    fleet::MemberState,
    model::Name,
    notice::Notice,
    plan::{Inputs, Removal, ScaleDownPlan},
    retry::by,
};

impl ScaleDown {
    /// Called on every step in `Active` mode. Starts what `fresh` holds, if a plan was made in this step, and moves
    /// every drain on. Returns the nodes that are drained and confirmed empty, for as long as they are not leaving.
    pub fn act(
        &mut self,
        inputs: &Inputs,
        fresh: Option<&ScaleDownPlan>,
        halt: Option<&str>,
        effects: &mut Effects,
    ) -> Vec<Removal> {
        if inputs.config.mode == crate::settings::Mode::DryRun {
            return Vec::new();
        }
        self.adopt(inputs);
        if let (Some(plan), None) = (fresh, halt) {
            self.start(plan, inputs);
        }
        if fresh.is_some() || self.sweep_at.is_some_and(|at| at <= inputs.now) {
            self.sweep(inputs);
        }
        // The queue goes first, because a drain waits for the soft taints in it.
        self.flush(inputs, effects);
        let nodes: Vec<Name> = self.drains.keys().cloned().collect();
        let drained = nodes.iter().filter_map(|node| self.advance(node, inputs, halt, effects)).collect();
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
                let Some(node) = self.traffic.evicted(uid, reply.is_ok()) else { return };
                if let Err(ClusterError::Refused(_)) = reply {
                    self.traffic.retries.refund(uid);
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
            by(&mut self.plan_at, inputs.now);
        }
    }

    /// Moves one drain on, and returns its removal if the node may be terminated.
    fn advance(&mut self, name: &Name, inputs: &Inputs, halt: Option<&str>, effects: &mut Effects) -> Option<Removal> {
        let drain = self.drains.get_mut(name)?;
        let node = inputs.cluster.node(name).filter(|node| node.uid == drain.uid);
        let managed = inputs.fleet.member(name).filter(|(_, member)| member.state != MemberState::Leaving);
        let (Some(node), Some((group, member))) = (node, managed) else {
            // Its marks stay. If its group comes back, so does the drain; if not, the sweep clears them.
            self.drains.remove(name);
            self.timers.remove(name);
            self.replacements.remove(name);
            by(&mut self.plan_at, inputs.now);
            return None;
        };
        let replacement = self.replacements.get(name).map(Replacement::to_mark);
        let (marker, traffic) = (&mut self.marker, &mut self.traffic);
        let mut context = Context { inputs, node, group, member, halt, replacement, marker, traffic, effects };
        match drain.advance(&mut context) {
            Ok(Step::Waiting) => {}
            Ok(Step::NeedsPlan) => by(&mut self.plan_at, inputs.now),
            Ok(Step::Drained) => {
                self.standings.insert(name.clone(), Standing::HandedOver);
                return Some(drain.removal.clone());
            }
            Err(undo) => self.undo(name, undo, inputs.now),
        }
        None
    }

    fn undo(&mut self, node: &Name, undo: Undo, now: Timestamp) {
        let why = match undo {
            Undo::Outdated(why) => why,
            Undo::Failed(why) => {
                self.failures.insert(node.clone(), Failure { at: now, why: why.clone() });
                why
            }
        };
        self.drains.remove(node);
        self.timers.remove(node);
        self.abandon_replacement(node, now);
        self.marker.queue.push_front(node.clone());
        self.notices.push(Notice::DrainUndone { node: node.clone(), why });
        by(&mut self.plan_at, now);
    }
}
