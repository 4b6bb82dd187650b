//! Works out which marks each node should have, keeps them so, and clears ours from the nodes that we lose.

use jiff::{SignedDuration, Timestamp};

use super::{
    ScaleDown,
    drain::Drain,
    marks::{Marks, Scope, TERMINATING, UNNEEDED, stamp},
    replace::Replacement,
};
use crate::{
    actuator::calls::Effects,
    cloud::retry::keep_earliest,
    model::{Node, after},
    node_group::MemberState,
    plan::{Inputs, notice::Notice},
};

/// How long our marks stay on a node that no policy has, in case a policy is only being swapped for another.
const LOST_GRACE: SignedDuration = SignedDuration::from_secs(5);
/// How long they stay on a node that may be terminating, or whose group may not have been listed yet.
const UNKNOWN_GRACE: SignedDuration = SignedDuration::from_mins(5);
/// A Node this young may have registered after its instance's termination was sent.
const LATE_REGISTRATION: SignedDuration = SignedDuration::from_mins(5);

/// How a marked node stands with us.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Standing {
    Managed,
    /// We may have terminated its instance.
    HandedOver,
    /// It is in no managed group, and our marks come off at this time.
    Orphan(Timestamp),
    /// It has been in no managed group since we first saw it, at this time. Its group may still turn up.
    Unlisted(Timestamp),
}

impl ScaleDown {
    /// Queues every node whose marks are not what they should be, hard taints first.
    pub(super) fn sweep(&mut self, inputs: &Inputs) {
        self.sweep_at = None;
        self.marker.retire_all(inputs.cluster, inputs.now);
        self.marker.queue.clear();
        let before = std::mem::take(&mut self.standings);
        for node in inputs.cluster.nodes() {
            let known = self.marker.known(node, inputs.now);
            let Some(standing) = self.standing(node, known.as_ref(), before.get(&node.name).copied(), inputs) else {
                continue;
            };
            self.standings.insert(node.name.clone(), standing);
            if let Some(at) = self.clears_at(standing).filter(|at| inputs.now < *at) {
                keep_earliest(&mut self.sweep_at, at);
            }
            let Some((wanted, scope)) = self.wanted(node, inputs) else { continue };
            if known.is_some_and(|known| known.within(scope) == wanted) {
                continue;
            }
            if wanted.draining.is_some() || Marks::on(node).draining.is_some() {
                self.marker.queue.push_front(node.name.clone());
            } else {
                self.marker.queue.push_back(node.name.clone());
            }
        }
    }

    /// Whether pods can land on a node that we are terminating. That cannot wait for the sweep after the next plan.
    pub(super) fn has_open_leaver(&self, inputs: &Inputs) -> bool {
        let members = inputs.node_groups.groups.iter().flat_map(|group| &group.members);
        let leaving = members.filter(|member| member.state == MemberState::Leaving);
        let mut nodes = leaving.filter_map(|member| inputs.cluster.node(member.node.as_ref()?));
        let is_open = |node: &Node| {
            self.marker.known(node, inputs.now).is_some_and(|marks| marks.draining.is_none())
                && is_our_leaver(node, self.standings.get(&node.name).copied(), inputs.now)
        };
        !self.dry_run && nodes.any(is_open)
    }

    /// Sends as many of the queued writes as may be in flight.
    pub(super) fn flush(&mut self, inputs: &Inputs, effects: &mut Effects) {
        while let Some(name) = self.marker.next_in_queue() {
            let Some(node) = inputs.cluster.node(&name) else { continue };
            let Some((wanted, scope)) = self.wanted(node, inputs) else { continue };
            let known = self.marker.known(node, inputs.now);
            let was_draining = known.is_some_and(|marks| marks.within(Scope::Ours).draining.is_some());
            if was_draining && (self.dry_run || inputs.node_groups.member(&name).is_none()) {
                let why = if self.dry_run { "the mode is DryRun" } else { "its group is no longer managed" };
                effects.notices.push(Notice::DrainUndone { node: name.clone(), why: why.to_owned() });
            }
            self.marker.ensure(node, wanted, scope, inputs.now, effects);
            if let Some((retry_at, _)) = self.marker.failure(&name) {
                keep_earliest(&mut self.sweep_at, retry_at);
            }
        }
    }

    /// How a node stands now, unless it neither has nor needs a mark of ours.
    fn standing(
        &self,
        node: &Node,
        known: Option<&Marks>,
        before: Option<Standing>,
        inputs: &Inputs,
    ) -> Option<Standing> {
        let (name, now) = (&node.name, inputs.now);
        let Some((_, member)) = inputs.node_groups.member(name) else {
            if known.is_some_and(|marks| !marks.are_ours()) {
                return None;
            }
            return Some(match before {
                Some(Standing::Managed) => Standing::Orphan(after(now, LOST_GRACE)),
                Some(Standing::HandedOver) => Standing::Orphan(after(now, UNKNOWN_GRACE)),
                Some(standing) => standing,
                None if Marks::on(node).drained => Standing::Orphan(after(now, UNKNOWN_GRACE)),
                None => Standing::Unlisted(now),
            });
        };
        let is_terminating = member.state == MemberState::Leaving && is_our_leaver(node, before, now);
        if is_terminating || self.drains.get(name).is_some_and(Drain::is_handed_over) {
            return Some(Standing::HandedOver);
        }
        let is_wanted =
            self.timers.contains_key(name) || self.drains.contains_key(name) || self.replacements.contains_key(name);
        (is_wanted || known != Some(&Marks::default())).then_some(Standing::Managed)
    }

    /// When our marks come off a node that is in no managed group.
    fn clears_at(&self, standing: Standing) -> Option<Timestamp> {
        match standing {
            Standing::Managed | Standing::HandedOver => None,
            Standing::Orphan(at) => Some(at),
            // No listing could bring its drain back.
            Standing::Unlisted(since) if self.dry_run || self.no_policies => Some(after(since, LOST_GRACE)),
            Standing::Unlisted(since) => Some(after(since, UNKNOWN_GRACE)),
        }
    }

    /// The marks that a node should have, unless it is to be left as it is.
    fn wanted(&self, node: &Node, inputs: &Inputs) -> Option<(Marks, Scope)> {
        let standing = self.standings.get(&node.name).copied();
        let present = || self.marker.known(node, inputs.now).unwrap_or_else(|| Marks::on(node));
        let lifted = Some((Marks::default(), Scope::Ours));
        let Some((group, member)) = inputs.node_groups.member(&node.name) else {
            let is_due = self.clears_at(standing?)? <= inputs.now;
            // A tainted node that is not ready is likely what a termination left behind.
            return lifted.filter(|_| is_due && (node.ready || present().within(Scope::Ours).draining.is_none()));
        };
        if member.state == MemberState::Leaving {
            let needs_taint = !self.dry_run && standing == Some(Standing::HandedOver) && present().draining.is_none();
            return needs_taint.then(|| (terminating(present(), inputs.now), Scope::Ours));
        }
        if self.dry_run {
            return lifted;
        }
        if !self.adopted.contains(&group.id) {
            return None;
        }
        let replacement = self.replacements.get(&node.name).map(Replacement::to_mark);
        let soft = |value| Marks { unneeded: Some(value), state: Some(UNNEEDED.into()), ..Marks::default() };
        let marks = match (self.drains.get(&node.name), self.timers.get(&node.name)) {
            (Some(drain), _) if drain.has_marked() => drain.marks(None),
            (Some(_), _) => return None,
            // A halt may be for another autoscaler, which sets and lifts the same taint. So we only keep what we have.
            (None, Some(_)) if self.halted => present().within(Scope::Ours).unneeded.map(soft).unwrap_or_default(),
            (None, Some(timer)) => soft(stamp(timer.since)),
            (None, None) => Marks::default(),
        };
        Some((Marks { replacement, ..marks }, if self.halted { Scope::Ours } else { Scope::All }))
    }
}

/// Whether a leaving node's termination may be ours. What the cloud or a person terminates is theirs to drain.
fn is_our_leaver(node: &Node, before: Option<Standing>, now: Timestamp) -> bool {
    before == Some(Standing::HandedOver)
        || Marks::on(node).claims_hard_taint()
        || now < after(node.created, LATE_REGISTRATION)
}

/// These marks with the hard taint, for a node whose instance is being terminated.
fn terminating(marks: Marks, now: Timestamp) -> Marks {
    let state = if marks.claims_hard_taint() { marks.state } else { Some(TERMINATING.into()) };
    Marks { unneeded: None, draining: Some(stamp(now)), state, drained: true, ..marks }
}
