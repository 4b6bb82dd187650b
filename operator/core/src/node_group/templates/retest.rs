//! Gives the declaration another chance when a lesson keeps pods from a group and no node is left to bear it out.
//!
//! Only a new node can correct a lesson, and the lesson may be why the group gets none. So after a pause, one plan may
//! buy one node as declared. While that starts the lesson holds again, and other pods go where they went before.

use jiff::{SignedDuration, Timestamp};
use rustc_hash::FxHashSet;

use super::Learned;
use crate::{
    cluster::Cluster,
    model::{Class, Labels, NodeTemplate, Placement},
    node_group::{Group, MemberState},
    scheduler::NewNode,
};

/// A lesson that has held so often is still tested once a day.
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_hours(24);

/// Keeps a lesson's clock, and says whether it is due. `was_offered` is whether the last plan could have tested it.
pub(super) fn is_due(lesson: &mut Learned, group: &Group, was_offered: bool, now: Timestamp) -> bool {
    if group.upcoming > 0 || group.count(MemberState::Starting) > 0 {
        lesson.retests = lesson.retests.saturating_add(was_offered.into());
        lesson.retest_at = None;
        return false;
    }
    let pause = group.policy.scale_up.backoff_initial.saturating_mul(1 << lesson.retests.min(20)).min(LONGEST_PAUSE);
    now >= *lesson.retest_at.get_or_insert_with(|| now.checked_add(pause).unwrap_or(now))
}

/// The declared node, with only what the lesson adds to it.
pub(super) fn hoped_for(mut declared: NodeTemplate, learned: &NodeTemplate) -> NodeTemplate {
    declared.labels = learned.labels.with(declared.labels.iter().map(|(key, value)| (key.clone(), value.clone())));
    for (resource, amount) in learned.allocatable.iter() {
        if amount > declared.allocatable.get(resource) {
            declared.allocatable.set(resource, amount);
            declared.capacity.set(resource, learned.capacity.get(resource));
        }
    }
    declared
}

/// The kinds of pod that wait for a node.
pub(super) fn waiting(cluster: &Cluster) -> FxHashSet<&Class> {
    let refused = cluster.pending().filter(|pod| pod.placement == Placement::Unschedulable);
    refused.filter(|pod| pod.is_running_workload()).map(|pod| &pod.class).collect()
}

/// Whether one of these pods could run on the node that is hoped for, and not on the learned one.
pub(super) fn keeps_off(
    pods: &FxHashSet<&Class>,
    learned: &NodeTemplate,
    hoped: &NodeTemplate,
    group: &Group,
    cluster: &Cluster,
) -> bool {
    if pods.is_empty() || learned == hoped {
        return false;
    }
    let anywhere = [Labels::default()];
    let zones = &group.description.zone_labels;
    for zone in if zones.is_empty() { &anywhere[..] } else { zones } {
        let in_zone = |node: &NodeTemplate| {
            let labels = node.labels.with(zone.iter().map(|(key, value)| (key.clone(), value.clone())));
            NewNode::new(cluster, &NodeTemplate { labels, ..node.clone() })
        };
        let (learned, hoped) = (in_zone(learned), in_zone(hoped));
        if pods.iter().any(|pod| !learned.takes(pod) && hoped.takes(pod)) {
            return true;
        }
    }
    false
}
