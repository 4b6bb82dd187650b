//! Decides when to plan: straight away for a lone pod, and at the end of a burst for the rest.
//!
//! A batching window stays open while there is progress, up to a maximum. For *new* pods, which no plan has seen,
//! progress is the arrival of more. For *old* pods it is the scheduler's filling of the nodes that were bought for
//! them.

use jiff::{SignedDuration, Timestamp};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    backlog::{MIN_BACKLOG, candidates, is_in_active_queue, scheduler_is_behind},
    scheduler_progress::SchedulerProgress,
};
use crate::{
    cluster::Cluster,
    model::{Controller, ControllerKey, Key, OwnerKind, Placement, Pod},
    node_group::MemberState,
    plan::Inputs,
};

/// How long a window stays open.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Timeouts {
    /// How long to wait for the next sign of progress.
    idle: SignedDuration,
    /// How long to wait in all.
    max: SignedDuration,
}

/// For when nothing says that more pods are coming, but they often are. Objects that are applied together come this
/// close.
const BRIEF: Timeouts = Timeouts { idle: SignedDuration::from_millis(100), max: SignedDuration::from_secs(1) };
/// For when a controller or the scheduler is visibly at work.
const LONG: Timeouts = Timeouts { idle: SignedDuration::from_secs(1), max: SignedDuration::from_secs(10) };
/// For when every pod exists and only the scheduler is at work. Here only the creation of a pod counts as progress. The
/// idle time is longer than the brief one because the API server is busy.
const BACKLOG: Timeouts = Timeouts { idle: SignedDuration::from_millis(300), max: LONG.max };
/// For when new nodes have room for refused pods. The idle time outlasts the scheduler's longest backoff.
const RETRYING: Timeouts = Timeouts { idle: SignedDuration::from_secs(12), max: SignedDuration::from_secs(20) };

/// Holds back buying while a burst of pods is still arriving, or the scheduler is working through one.
#[derive(Debug, Default)]
pub struct Batch {
    /// The pods that the last plan to go ahead had to provide for.
    planned_for: FxHashSet<Key>,
    /// The controllers that have been waited for in vain, and how many pods each one lacked then.
    stuck: FxHashMap<ControllerKey, u32>,
    /// What the last call saw.
    counts: Counts,
    window: Option<Window>,
}

/// An open batching window.
#[derive(Debug, Clone, Copy)]
struct Window {
    opened: Timestamp,
    last_progress: Timestamp,
    /// When the creation of a pod last made the scheduler's backlog longer.
    last_created: Timestamp,
    is_for_new_pods: bool,
}

#[derive(Debug, Clone, Copy, Default)]
struct Counts {
    /// Unschedulable pods that no plan has seen.
    new: usize,
    /// Unschedulable pods that a plan has seen.
    old: usize,
    /// Pods that the scheduler is about to try, and that no plan has counted.
    queued: usize,
    /// Usable nodes that we manage. They are counted only while pods are unschedulable.
    nodes: u32,
}

impl Batch {
    /// To be called before each plan. If more pods are about to come, it says until when to put off planning.
    pub fn hold_until(&mut self, inputs: &Inputs) -> Option<Timestamp> {
        let (counts, owners_of_new_pods) = self.count(inputs);
        self.note_progress(counts, inputs.now);
        if let Some(window) = self.window
            && let Some(timeouts) = self.timeouts(inputs, &owners_of_new_pods)
        {
            let idle_since = if timeouts == BACKLOG { window.last_created } else { window.last_progress };
            let idle_ends = idle_since.saturating_add(timeouts.idle).unwrap_or(idle_since);
            let closes = idle_ends.min(window.opened.saturating_add(timeouts.max).unwrap_or(window.opened));
            if closes > inputs.now {
                return Some(closes);
            }
            if window.is_for_new_pods && idle_ends <= inputs.now {
                self.stuck = short_controllers(inputs.cluster).map(|(key, missing)| (key.clone(), missing)).collect();
            }
        }
        self.close_window(inputs);
        None
    }

    /// Counts the pending pods, and lists the controllers of the new ones.
    fn count(&self, inputs: &Inputs) -> (Counts, FxHashSet<ControllerKey>) {
        let mut counts = Counts::default();
        let mut owners = FxHashSet::default();
        let mut previous_class = None;
        for pod in candidates(inputs) {
            let is_planned_for = self.planned_for.contains(&pod.key);
            if pod.placement != Placement::Unschedulable {
                if !is_planned_for && is_in_active_queue(inputs, pod) {
                    counts.queued += 1;
                }
            } else if is_planned_for {
                counts.old += 1;
            } else {
                counts.new += 1;
                // Siblings are mostly listed together, so this saves building the same key for each of them.
                if previous_class != Some(&pod.class)
                    && let Some(owner) = &pod.class.owner
                {
                    owners.insert(ControllerKey { namespace: pod.key.namespace.clone(), owner: owner.clone() });
                }
                previous_class = Some(&pod.class);
            }
        }
        if counts.new + counts.old > 0 {
            counts.nodes = inputs.node_groups.groups.iter().map(|group| group.count(MemberState::Ready)).sum();
        }
        (counts, owners)
    }

    /// Opens or extends the window if there has been progress since the last call.
    fn note_progress(&mut self, counts: Counts, now: Timestamp) {
        let before = std::mem::replace(&mut self.counts, counts);
        let is_for_new_pods = counts.new > 0;
        if counts.new + counts.old == 0 || self.window.is_some_and(|window| window.is_for_new_pods != is_for_new_pods) {
            self.window = None;
        }
        let backlog_grew = counts.queued >= MIN_BACKLOG && counts.new + counts.queued > before.new + before.queued;
        let has_progressed = if is_for_new_pods {
            counts.new > before.new || backlog_grew
        } else {
            // While the scheduler fills new nodes, we do not know what it will leave over, and buying for that bit by
            // bit would take many small nodes. If it only refuses old pods again, there is nothing to wait for.
            counts.old > 0 && (counts.old != before.old || counts.nodes > before.nodes)
        };
        if has_progressed {
            let window = self.window.get_or_insert(Window {
                opened: now,
                last_progress: now,
                last_created: now,
                is_for_new_pods,
            });
            window.last_progress = now;
            if backlog_grew {
                window.last_created = now;
            }
        }
    }

    /// How long the window may stay open as things are now, or `None` if there is nothing to wait for.
    fn timeouts(&self, inputs: &Inputs, owners_of_new_pods: &FxHashSet<ControllerKey>) -> Option<Timeouts> {
        let Counts { new, queued, .. } = self.counts;
        if new == 0 {
            return match SchedulerProgress::of(inputs) {
                SchedulerProgress::Unfinished => Some(RETRYING),
                SchedulerProgress::Unknown => Some(LONG),
                SchedulerProgress::Finished => None,
            };
        }
        let short = short_controllers(inputs.cluster);
        let mut creating = short.filter(|(key, missing)| self.stuck.get(key) != Some(missing)).peekable();
        let any_is_creating = creating.peek().is_some();
        if queued >= MIN_BACKLOG && !any_is_creating {
            Some(BACKLOG)
        } else if queued == 0 && !any_is_creating {
            (new > 1).then_some(BRIEF)
        } else if new > 1 || creating.any(|(key, _)| owners_of_new_pods.contains(key)) {
            Some(LONG)
        } else {
            Some(BRIEF)
        }
    }

    /// Notes which pods the plan that now goes ahead will provide for.
    fn close_window(&mut self, inputs: &Inputs) {
        self.window = None;
        let Counts { new, old, queued, nodes } = self.counts;
        let counts_backlog = scheduler_is_behind(inputs);
        if new > 0 || counts_backlog || old != self.planned_for.len() {
            let is_planned_for = |pod: &&Pod| {
                pod.placement == Placement::Unschedulable
                    || (is_in_active_queue(inputs, pod) && (counts_backlog || self.planned_for.contains(&pod.key)))
            };
            self.planned_for = candidates(inputs).filter(is_planned_for).map(|pod| pod.key.clone()).collect();
        }
        self.counts = Counts { new: 0, old: old + new, queued: if counts_backlog { 0 } else { queued }, nodes };
    }
}

/// The controllers that still mean to create pods, and how many.
fn short_controllers(cluster: &Cluster) -> impl Iterator<Item = (&ControllerKey, u32)> {
    let active = cluster.controllers.iter().filter(|(_, controller)| controller.replicas > 0 && !controller.stalled);
    active.map(|(key, controller)| (key, missing_pods(cluster, key, controller))).filter(|(_, missing)| *missing > 0)
}

fn missing_pods(cluster: &Cluster, key: &ControllerKey, controller: &Controller) -> u32 {
    if key.owner.kind != OwnerKind::Deployment {
        return controller.replicas.saturating_sub(cluster.pods_owned_by(key));
    }
    if controller.created >= controller.replicas {
        return 0;
    }
    // A Deployment's status trails its pods, so we go by what it has passed on to its ReplicaSets.
    let mut missing = controller.replicas;
    for (_, replica_set) in cluster.replica_sets_of(key) {
        missing = missing.saturating_sub(replica_set.replicas);
    }
    missing
}
