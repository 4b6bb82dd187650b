//! The taints, the label and the annotations that we put on nodes, and the writes that keep them as they should be.
//!
//! Each write states all of a node's marks, so it is safe to repeat and makes good any write that was lost.

use std::collections::VecDeque;

use jiff::{SignedDuration, Timestamp};
use rustc_hash::FxHashMap;

use crate::{
    actuator::calls::{ClusterCall, ClusterError, Effects, NodeEdit},
    cloud::retry::doubling_pause,
    cluster::Cluster,
    model::{DRAINING_TAINT, Effect, Name, Node, Taint, UNNEEDED_TAINT, Uid, after},
};

pub(super) use crate::plan::marks::{taint_value as stamp, time_in_taint as read_stamp, *};

/// How long a write of ours is believed over a watch that does not show it.
const WATCH_LAG: SignedDuration = SignedDuration::from_secs(30);
/// The pause after a failed write, which doubles up to the longest. A wrong mark is never left for good.
const FIRST_RETRY: SignedDuration = SignedDuration::from_millis(500);
const LONGEST_RETRY: SignedDuration = SignedDuration::from_mins(1);
/// The most writes in flight before the queue waits, so that soft taints cannot crowd out other calls.
const MAX_IN_FLIGHT: usize = 16;

impl Marks {
    pub(super) fn within(self, scope: Scope) -> Self {
        if scope == Scope::Ours { self.only_ours() } else { self }
    }

    fn edit(&self, node: &Node, scope: Scope, ours: Placed) -> NodeEdit {
        let mut edit = NodeEdit { node: node.name.clone(), uid: node.uid.clone(), ..NodeEdit::default() };
        let soft = (UNNEEDED_TAINT, &self.unneeded, Effect::PreferNoSchedule, ours.soft_taint);
        let hard = (DRAINING_TAINT, &self.draining, Effect::NoSchedule, ours.hard_taint);
        for (key, value, effect, may_be_ours) in [soft, hard] {
            match value {
                Some(value) => edit.add_taints.push(Taint::new(key, value.clone(), effect)),
                None if may_be_ours || scope == Scope::All => edit.remove_taints.push(key.into()),
                None => {}
            }
        }
        let flag = |is_set: bool| is_set.then(|| Name::from("true"));
        if ours.label {
            edit.labels.push((BALANCERS_LABEL.into(), flag(self.left_balancers)));
        }
        edit.annotations = vec![
            (STATE_ANNOTATION.into(), self.state.clone()),
            (BALANCERS_ANNOTATION.into(), flag(self.left_balancers)),
            (DRAINED_ANNOTATION.into(), flag(self.drained)),
            (REPLACEMENT_ANNOTATION.into(), self.replacement.clone()),
        ];
        edit
    }
}

/// Which of a node's taints a write may take off.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    /// Also those that an earlier autoscaler left.
    All,
    /// Only those that we have signed.
    Ours,
}

/// Which of the marks that others use too we may have put on a node.
#[derive(Debug, Clone, Copy, Default)]
struct Placed {
    soft_taint: bool,
    hard_taint: bool,
    label: bool,
}

impl Placed {
    fn add(&mut self, ours: &Marks) {
        self.soft_taint |= ours.unneeded.is_some();
        self.hard_taint |= ours.draining.is_some();
        self.label |= ours.left_balancers;
    }
}

/// Our last write to a node, until the watch shows it.
#[derive(Debug)]
struct Write {
    uid: Uid,
    marks: Marks,
    scope: Scope,
    /// What may be ours even if this write does not say so, because it may not have landed.
    placed: Placed,
    failures: u32,
    progress: Progress,
}

#[derive(Debug)]
enum Progress {
    InFlight,
    Done(Timestamp),
    Failed { retry_at: Timestamp, why: String },
}

/// Writes marks, one call for a node at a time.
#[derive(Debug, Default)]
pub(super) struct Marker {
    writes: FxHashMap<Name, Write>,
    in_flight: usize,
    /// The nodes whose marks may be wrong.
    pub queue: VecDeque<Name>,
}

impl Marker {
    /// The marks that a node has, unless a write leaves that in doubt.
    pub(super) fn known(&self, node: &Node, now: Timestamp) -> Option<Marks> {
        match self.writes.get(&node.name) {
            Some(Write { progress: Progress::InFlight, .. }) => None,
            Some(write) if write.uid != node.uid => Some(Marks::on(node)),
            Some(Write { progress: Progress::Failed { .. }, .. }) => None,
            Some(Write { progress: Progress::Done(at), marks, .. }) if now < after(*at, WATCH_LAG) => {
                Some(marks.clone())
            }
            _ => Some(Marks::on(node)),
        }
    }

    /// Says whether a node has these marks, and sees to it if not.
    pub(super) fn ensure(
        &mut self,
        node: &Node,
        wanted: Marks,
        scope: Scope,
        now: Timestamp,
        effects: &mut Effects,
    ) -> bool {
        self.retire(node, now);
        let known = self.known(node, now).map(|known| known.within(scope));
        if known.as_ref() == Some(&wanted) {
            return true;
        }
        let (mut placed, mut failures) = (Placed::default(), 0);
        match self.writes.get(&node.name) {
            Some(Write { progress: Progress::InFlight, .. }) => return false,
            Some(Write { progress: Progress::Failed { retry_at, .. }, .. }) if now < *retry_at => {
                effects.wake_by(*retry_at);
                return false;
            }
            Some(write @ Write { progress: Progress::Failed { .. }, .. }) => {
                (placed, failures) = (write.placed, write.failures);
            }
            _ => {}
        }
        placed.add(&known.unwrap_or_default().within(Scope::Ours));
        placed.add(&wanted);
        effects.cluster.push(ClusterCall::EditNode(wanted.edit(node, scope, placed)));
        let (uid, progress) = (node.uid.clone(), Progress::InFlight);
        self.writes.insert(node.name.clone(), Write { uid, marks: wanted, scope, placed, failures, progress });
        self.in_flight += 1;
        false
    }

    /// Forgets a write that the watch shows or should have by now. From then on, a change by anyone else is noticed.
    fn retire(&mut self, node: &Node, now: Timestamp) {
        let is_over = self.writes.get(&node.name).is_some_and(|write| match write.progress {
            Progress::InFlight => false,
            _ if write.uid != node.uid => true,
            Progress::Done(at) => write.marks == Marks::on(node).within(write.scope) || now >= after(at, WATCH_LAG),
            Progress::Failed { .. } => false,
        });
        if is_over {
            self.writes.remove(&node.name);
        }
    }

    /// Forgets every write that is over.
    pub(super) fn retire_all(&mut self, cluster: &Cluster, now: Timestamp) {
        self.writes.retain(|name, write| matches!(write.progress, Progress::InFlight) || cluster.node(name).is_some());
        let nodes: Vec<&Node> = self.writes.keys().filter_map(|name| cluster.node(name)).collect();
        nodes.into_iter().for_each(|node| self.retire(node, now));
    }

    /// The next node in the queue, if there is room for another write.
    pub(super) fn next_in_queue(&mut self) -> Option<Name> {
        if self.in_flight < MAX_IN_FLIGHT { self.queue.pop_front() } else { None }
    }

    /// Whether every soft taint that should be there has been tried.
    pub(super) fn has_caught_up(&self) -> bool {
        let is_soft = |write: &Write| matches!(write.progress, Progress::InFlight) && write.marks.unneeded.is_some();
        self.queue.is_empty() && !self.writes.values().any(is_soft)
    }

    /// When to try a failed write to this node again, and what went wrong.
    pub(super) fn failure(&self, node: &Name) -> Option<(Timestamp, &str)> {
        match &self.writes.get(node)?.progress {
            Progress::Failed { retry_at, why } => Some((*retry_at, why)),
            _ => None,
        }
    }

    pub(super) fn replied(&mut self, node: &Name, reply: Result<(), ClusterError>, now: Timestamp) {
        let write = self.writes.get_mut(node).filter(|write| matches!(write.progress, Progress::InFlight));
        let Some(write) = write else { return };
        self.in_flight -= 1;
        write.failures += u32::from(reply.is_err());
        let retry_at = after(now, doubling_pause(FIRST_RETRY, write.failures.saturating_sub(1), LONGEST_RETRY));
        write.progress = match reply {
            Ok(()) => Progress::Done(now),
            Err(error) => Progress::Failed { retry_at, why: error.to_string() },
        };
        // What is wanted may have changed in the meantime.
        self.queue.push_front(node.clone());
    }
}
