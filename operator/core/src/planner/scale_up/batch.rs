//! Decides when to plan: at once for a lone pod, and at the end of a burst for the rest.

use jiff::{SignedDuration, Timestamp};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    backlog::{self, BACKLOG, candidates, is_in_line},
    filling::Filling,
};
use crate::{
    cluster::Cluster,
    model::{Controller, ControllerKey, Key, Owner, OwnerKind, Placement, Pod},
    node_group::MemberState,
    plan::Inputs,
};

/// How long to wait for the next sign of progress, and how long in all.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Patience {
    gap: SignedDuration,
    total: SignedDuration,
}

/// For when nothing says that more is coming, but it often is: objects that are applied together come this close.
const BRIEF: Patience = Patience { gap: SignedDuration::from_millis(100), total: SignedDuration::from_secs(1) };
/// For when a controller or the scheduler is visibly at work.
const LONG: Patience = Patience { gap: SignedDuration::from_secs(1), total: SignedDuration::from_secs(10) };
/// For when every pod exists and only the scheduler is at work. The gap is since the last creation, and is longer than
/// the brief one because the API server is busy.
const BACKLOGGED: Patience = Patience { gap: SignedDuration::from_millis(300), total: LONG.total };
/// For when new nodes have room for refused pods. The gap outlasts the scheduler's longest back-off.
const RETRYING: Patience = Patience { gap: SignedDuration::from_secs(12), total: SignedDuration::from_secs(20) };

/// Holds back buying while a burst of pods is still arriving, or the scheduler is working through one.
#[derive(Debug, Default)]
pub struct Batch {
    /// The pods that the last plan to go ahead had to provide for.
    answered: FxHashSet<Key>,
    /// Controllers that have been waited for in vain, and how many pods each lacked.
    stuck: FxHashMap<ControllerKey, u32>,
    /// What the last call saw.
    seen: Counts,
    hold: Option<Hold>,
}

#[derive(Debug, Clone, Copy)]
struct Hold {
    since: Timestamp,
    last_progress: Timestamp,
    /// When a backlog last grew by a pod that was created.
    last_created: Timestamp,
    for_new_pods: bool,
}

#[derive(Debug, Clone, Copy, Default)]
struct Counts {
    /// Unschedulable pods that no plan has seen.
    new: usize,
    /// Those that a plan has.
    old: usize,
    /// Pods in line for the scheduler that no plan has counted.
    queued: usize,
    /// Usable nodes that we manage.
    nodes: u32,
}

impl Batch {
    /// Called before each plan. If more pods are about to come, says until when to put off planning.
    pub fn hold_until(&mut self, inputs: &Inputs) -> Option<Timestamp> {
        let (counts, owners) = self.count(inputs);
        let before = std::mem::replace(&mut self.seen, counts);
        let for_new_pods = counts.new > 0;
        self.hold = self.hold.filter(|hold| hold.for_new_pods == for_new_pods && counts.new + counts.old > 0);
        let created = counts.queued >= BACKLOG && counts.new + counts.queued > before.new + before.queued;
        // While the scheduler fills new nodes, what it will leave over is not known, and buying for it bit by bit
        // would take many small nodes. While it refuses pods that have been provided for, nothing changes.
        let scheduling = counts.old > 0 && (counts.old != before.old || counts.nodes > before.nodes);
        let progress = if for_new_pods { counts.new > before.new || created } else { scheduling };
        if progress {
            let now = inputs.now;
            let hold = self.hold.unwrap_or(Hold { since: now, last_progress: now, last_created: now, for_new_pods });
            let last_created = if created { now } else { hold.last_created };
            self.hold = Some(Hold { last_progress: now, last_created, ..hold });
        }
        if let Some(hold) = self.hold
            && let Some(patience) =
                if for_new_pods { self.patience(inputs, counts, &owners) } else { for_old_pods(inputs) }
        {
            let after = |time: Timestamp, wait| time.saturating_add(wait).unwrap_or(time);
            let quiet =
                after(if patience == BACKLOGGED { hold.last_created } else { hold.last_progress }, patience.gap);
            let until = quiet.min(after(hold.since, patience.total));
            if until > inputs.now {
                return Some(until);
            }
            if for_new_pods && quiet <= inputs.now {
                self.stuck = short_controllers(inputs.cluster).map(|(key, missing)| (key.clone(), missing)).collect();
            }
        }
        self.release(inputs);
        None
    }

    /// Counts the pending pods, and lists the controllers of the new ones.
    fn count(&self, inputs: &Inputs) -> (Counts, FxHashSet<ControllerKey>) {
        let mut counts = Counts::default();
        let mut owners = FxHashSet::default();
        let mut last_class = None;
        for pod in candidates(inputs) {
            match (pod.placement == Placement::Unschedulable, self.answered.contains(&pod.key)) {
                (true, true) => counts.old += 1,
                (true, false) => {
                    counts.new += 1;
                    if last_class.replace(&pod.class) != Some(&pod.class) {
                        let key = |owner| ControllerKey { namespace: pod.key.namespace.clone(), owner };
                        owners.extend(pod.class.owner.clone().map(key));
                    }
                }
                (false, false) if is_in_line(inputs, pod) => counts.queued += 1,
                (false, _) => {}
            }
        }
        if counts.new + counts.old > 0 {
            counts.nodes = inputs.node_groups.groups.iter().map(|group| group.count(MemberState::Ready)).sum();
        }
        (counts, owners)
    }

    fn patience(&self, inputs: &Inputs, counts: Counts, owners: &FxHashSet<ControllerKey>) -> Option<Patience> {
        let short = short_controllers(inputs.cluster);
        let mut at_work = short.filter(|(key, missing)| self.stuck.get(key) != Some(missing)).peekable();
        if counts.queued >= BACKLOG && at_work.peek().is_none() {
            return Some(BACKLOGGED);
        }
        let more_coming = counts.queued > 0 || at_work.peek().is_some();
        match (counts.new > 1, more_coming) {
            (true, true) => Some(LONG),
            (false, true) if at_work.any(|(key, _)| owners.contains(key)) => Some(LONG),
            (true, false) | (false, true) => Some(BRIEF),
            (false, false) => None,
        }
    }

    fn release(&mut self, inputs: &Inputs) {
        self.hold = None;
        let Counts { new, old, queued, nodes } = self.seen;
        let behind = backlog::is_behind(inputs);
        if new > 0 || behind || old != self.answered.len() {
            let counted = |pod: &&Pod| {
                pod.placement == Placement::Unschedulable
                    || (is_in_line(inputs, pod) && (behind || self.answered.contains(&pod.key)))
            };
            self.answered = candidates(inputs).filter(counted).map(|pod| pod.key.clone()).collect();
        }
        self.seen = Counts { new: 0, old: old + new, queued: if behind { 0 } else { queued }, nodes };
    }
}

fn for_old_pods(inputs: &Inputs) -> Option<Patience> {
    match Filling::of(inputs) {
        Filling::Unfinished => Some(RETRYING),
        Filling::Unknown => Some(LONG),
        Filling::Finished => None,
    }
}

/// The controllers that still mean to create pods, and how many.
fn short_controllers(cluster: &Cluster) -> impl Iterator<Item = (&ControllerKey, u32)> {
    let active = cluster.controllers.iter().filter(|(_, controller)| controller.replicas > 0 && !controller.stalled);
    active.map(|(key, controller)| (key, missing(cluster, key, controller))).filter(|(_, missing)| *missing > 0)
}

fn missing(cluster: &Cluster, key: &ControllerKey, controller: &Controller) -> u32 {
    if key.owner.kind != OwnerKind::Deployment {
        return controller.replicas.saturating_sub(cluster.pods_owned_by(key));
    }
    if controller.created >= controller.replicas {
        return 0;
    }
    // A Deployment's status trails its pods, so go by what it has passed on to the ReplicaSets that bear its name.
    let prefix = format!("{}-", key.owner.name);
    let owner = Owner { kind: OwnerKind::ReplicaSet, name: prefix.as_str().into() };
    let sets = cluster.controllers.range(ControllerKey { namespace: key.namespace.clone(), owner }..);
    let sets = sets.map_while(|(set, controller)| {
        let same_kind = set.namespace == key.namespace && set.owner.kind == OwnerKind::ReplicaSet;
        Some((set.owner.name.strip_prefix(&prefix).filter(|_| same_kind)?, controller.replicas))
    });
    sets.filter(|(hash, _)| !hash.contains('-')).fold(controller.replicas, |left, (_, set)| left.saturating_sub(set))
}
