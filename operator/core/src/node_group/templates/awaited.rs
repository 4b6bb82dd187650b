//! What a Ready node may still be about to get: labels, huge pages and DaemonSet pods often come a little later.

use jiff::SignedDuration;

use super::declared::{is_platform, overridden};
use crate::{
    cloud::Description,
    cluster::Cluster,
    model::{Effect, Node, NodeTemplate, Taint, is_device, is_same_device},
    scheduler::awaits_daemon_pod,
    settings::Policy,
};

/// The longest wait for labels and resources. An agent must pull its image first, and may restart the kubelet.
const LONGEST_WAIT: SignedDuration = SignedDuration::from_mins(2);
/// DaemonSet pods are made within seconds or, if a quota or a webhook refuses them, on no node at all.
const WAIT_FOR_DAEMON_PODS: SignedDuration = SignedDuration::from_secs(30);
/// Agents that nobody has told us of cordon or taint a node while they start. A longer wait would delay every fallback.
const WAIT_TO_BE_LET_IN: SignedDuration = SignedDuration::from_secs(15);

/// Whether a node that has been usable for this long is still waited for, to get what its template promised.
pub(crate) fn is_awaited(
    node: &Node,
    waited: SignedDuration,
    template: Option<&NodeTemplate>,
    description: &Description,
    policy: &Policy,
    cluster: &Cluster,
) -> bool {
    if waited >= LONGEST_WAIT {
        return false;
    }
    let declared = overridden(description.template.clone(), &policy.template, &[]);
    let template = template.unwrap_or(&declared);
    let is_unexpected = |taint: &Taint| taint.effect != Effect::PreferNoSchedule && !template.taints.contains(taint);
    if waited < WAIT_TO_BE_LET_IN && (node.unschedulable || node.taints.iter().any(is_unexpected)) {
        return true;
    }
    for (key, promised) in template.labels.iter().filter(|(key, _)| !is_platform(key, &description.conventions)) {
        // A value that was only learned, such as the version of an image, may rightly be another by now.
        let is_declared = declared.labels.get(key) == Some(promised);
        if node.labels.get(key).is_none_or(|value| is_declared && value != promised) {
            return true;
        }
    }
    for (promised, _) in &template.allocatable.extended {
        let mut offered = node.allocatable.extended.iter();
        if !offered.any(|(name, _)| name == promised || (is_device(promised) && is_same_device(name, promised))) {
            return true;
        }
    }
    waited < WAIT_FOR_DAEMON_PODS && awaits_daemon_pod(cluster, node)
}
