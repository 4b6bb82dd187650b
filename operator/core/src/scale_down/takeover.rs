//! Reads our marks back after a restart, keeps them true from then on, and clears them from nodes that we lose.

use jiff::{SignedDuration, Timestamp};

use super::{
    ScaleDown, Timer, after,
    drain::Drain,
    marks::{Marks, UNNEEDED, read_stamp, stamp},
    replace::Replacement,
    rules::{budgets_over, is_unreadable},
};
use crate::{
    calls::Effects,
    fleet::{Group, MemberState},
    model::Node,
    notice::Notice,
    plan::{Inputs, Removal, RemovalCause},
    retry::by,
};

/// How long our marks stay on a node that we managed a moment ago, in case a policy is only being swapped for another.
const LOST_GRACE: SignedDuration = SignedDuration::from_secs(5);
/// How long they stay on a node that may be terminating, or whose group may not have been listed yet.
const UNKNOWN_GRACE: SignedDuration = SignedDuration::from_mins(5);

/// How a marked node stands with us.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Standing {
    Managed,
    /// Its instance may have been terminated.
    HandedOver,
    /// It is in no managed group, and our marks come off at this time.
    Orphan(Timestamp),
}

impl ScaleDown {
    /// Takes up the timers, drains and replacements of each group that has just joined the fleet.
    pub(super) fn adopt(&mut self, inputs: &Inputs) {
        self.adopted.retain(|id| inputs.fleet.group(id).is_some());
        for group in inputs.fleet.groups.iter().filter(|group| !is_unreadable(group)) {
            if self.adopted.contains(&group.id) {
                continue;
            }
            self.adopted.insert(group.id.clone());
            let staying = group.members.iter().filter(|member| member.state != MemberState::Leaving);
            for node in staying.filter_map(|member| inputs.cluster.node(member.node.as_ref()?)) {
                self.adopt_node(node, group, inputs);
            }
        }
    }

    fn adopt_node(&mut self, node: &Node, group: &Group, inputs: &Inputs) {
        let (marks, name, now) = (Marks::on(node), &node.name, inputs.now);
        if self.drains.contains_key(name) || self.timers.contains_key(name) {
            return;
        }
        if let Some(replacement) =
            marks.replacement.as_ref().and_then(|mark| Replacement::from_mark(mark, node, inputs))
        {
            self.replacements.insert(name.clone(), replacement);
        }
        let state = marks.state.as_deref();
        let cause = RemovalCause::ALL.into_iter().find(|cause| Some(cause.as_str()) == state);
        // A hard taint that we did not sign is a predecessor's. The sweep removes it, which undoes that drain.
        if let (Some(value), Some(cause)) = (&marks.draining, cause) {
            let removal = Removal { node: name.clone(), group: group.id.clone(), cause, pods: Vec::new() };
            let since = read_stamp(value, now).unwrap_or(now);
            self.drains.insert(name.clone(), Drain::resume(removal, node, since, marks.left_balancers, inputs));
            let pods = inputs.cluster.residents(name).pods.iter();
            for budget in pods.flat_map(|pod| budgets_over(inputs.cluster, &pod.class)) {
                self.traffic.spend(&budget.key, now);
            }
        } else if let Some(since) = marks.unneeded.and_then(|value| read_stamp(&value, now)) {
            self.timers.insert(name.clone(), Timer { uid: node.uid.clone(), since, rank: 0 });
        }
    }

    /// Queues every node whose marks are not what they should be, hard taints first.
    pub(super) fn sweep(&mut self, inputs: &Inputs) {
        self.sweep_at = None;
        self.marker.retire_all(inputs.cluster, inputs.now);
        self.marker.queue.clear();
        let before = std::mem::take(&mut self.standings);
        for node in inputs.cluster.nodes() {
            let known = self.marker.known(node, inputs.now);
            let is_wanted = self.timers.contains_key(&node.name)
                || self.drains.contains_key(&node.name)
                || self.replacements.contains_key(&node.name);
            if !is_wanted && known == Some(Marks::default()) {
                continue;
            }
            let is_handed_over = self.drains.get(&node.name).is_some_and(Drain::is_handed_over);
            let standing = match (inputs.fleet.member(&node.name), before.get(&node.name)) {
                (Some((_, member)), _) if member.state == MemberState::Leaving || is_handed_over => {
                    Standing::HandedOver
                }
                (Some(_), _) => Standing::Managed,
                (None, _) if known.as_ref().is_some_and(|marks| !marks.are_ours()) => continue,
                (None, Some(Standing::Orphan(until))) => Standing::Orphan(*until),
                (None, Some(Standing::Managed)) => Standing::Orphan(after(inputs.now, LOST_GRACE)),
                (None, _) => Standing::Orphan(after(inputs.now, UNKNOWN_GRACE)),
            };
            self.standings.insert(node.name.clone(), standing);
            match (standing, self.wanted(node, inputs)) {
                (Standing::Orphan(until), _) if inputs.now < until => by(&mut self.sweep_at, until),
                (_, Some(wanted)) if known.as_ref() == Some(&wanted) => {}
                (_, Some(_)) if Marks::on(node).draining.is_some() => self.marker.queue.push_front(node.name.clone()),
                (_, Some(_)) => self.marker.queue.push_back(node.name.clone()),
                (_, None) => {}
            }
        }
    }

    /// Sends as many of the queued writes as may be in flight.
    pub(super) fn flush(&mut self, inputs: &Inputs, effects: &mut Effects) {
        while let Some(name) = self.marker.next_in_queue() {
            let Some(node) = inputs.cluster.node(&name) else { continue };
            let Some(wanted) = self.wanted(node, inputs) else { continue };
            let known = self.marker.known(node, inputs.now);
            if inputs.fleet.member(&name).is_none() && known.is_some_and(|marks| marks.draining.is_some()) {
                let why = "its group is no longer managed".to_owned();
                effects.notices.push(Notice::DrainUndone { node: name.clone(), why });
            }
            self.marker.ensure(node, wanted, inputs.now, effects);
            if let Some((retry_at, _)) = self.marker.failure(&name) {
                by(&mut self.sweep_at, retry_at);
            }
        }
    }

    /// The marks that a node should have, unless it is to be left as it is.
    fn wanted(&self, node: &Node, inputs: &Inputs) -> Option<Marks> {
        let Some((group, member)) = inputs.fleet.member(&node.name) else {
            let is_due =
                matches!(self.standings.get(&node.name), Some(Standing::Orphan(until)) if *until <= inputs.now);
            // A tainted node that is not ready is likely what a termination left behind.
            return (is_due && (node.ready || Marks::on(node).draining.is_none())).then(Marks::default);
        };
        if member.state == MemberState::Leaving || !self.adopted.contains(&group.id) {
            return None;
        }
        let replacement = self.replacements.get(&node.name).map(Replacement::to_mark);
        Some(match (self.drains.get(&node.name), self.timers.get(&node.name)) {
            (Some(drain), _) => drain.marks(replacement),
            (None, Some(timer)) => Marks {
                unneeded: Some(stamp(timer.since)),
                state: Some(UNNEEDED.into()),
                replacement,
                ..Marks::default()
            },
            (None, None) => Marks { replacement, ..Marks::default() },
        })
    }
}
