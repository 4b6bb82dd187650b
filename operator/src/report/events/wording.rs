//! The words for each notice. They serve as its log line, its event and its entry among the last decisions, so each
//! stands on its own. The reasons are the Cluster Autoscaler's, so that alerts on them carry over.

use nodetide_core::{
    cloud::GroupId,
    model::{Key, Name},
    node_group::{
        Backoff, BackoffCause,
        purchases::{DemandBackoff, Fault, IncreaseCause, LaunchReason, Outcome},
    },
    plan::{Increase, NoScaleUpReason, Removal, RemovalCause, Unplaced, notice::Notice},
};

use super::event::{Subject, Telling};
use crate::text::count;

/// A notice's words, and the objects that they go on. A purchase that was not in vain is only counted.
pub(super) fn of(notice: &Notice) -> Option<(Telling, Vec<Subject>)> {
    let on_policy = |policy: &Name| vec![Subject::Policy(policy.clone())];
    let on_node = |node: &Name| vec![Subject::Node(node.clone())];
    Some(match notice {
        Notice::ScaledUp { policy, increase, max } => {
            (Telling::normal("ScaledUpGroup", format!("scaled up {}", growth(increase, *max))), on_policy(policy))
        }
        Notice::WouldScaleUp { policy, increase, max } => {
            (Telling::normal("WouldScaleUp", format!("would scale up {}", growth(increase, *max))), on_policy(policy))
        }
        Notice::BackedOff { policy, group, backoff } => (backed_off(group, backoff), on_policy(policy)),
        Notice::PurchaseEnded { policy, group, reason, outcome, nodes } => {
            (in_vain(group, reason, outcome, *nodes)?, on_policy(policy))
        }
        Notice::DemandBackedOff { policy, backoff } => (demand_backed_off(backoff), on_policy(policy)),
        Notice::Withdrew { policy, group, from, to } => {
            let note = format!("withdrew an unfilled request: lowered {group} from {from} to {to}");
            (Telling::normal("WithdrewScaleUp", note), on_policy(policy))
        }
        Notice::KeptSurplus { policy, group, from, to } => {
            let note = format!(
                "raised {group} from {from} to {to}: a late or crossed write had left instances above its size"
            );
            (Telling::warning("RestoredSize", note), on_policy(policy))
        }
        Notice::RemovedStuck { policy, group, instance } => {
            let note = format!("removed instance {instance} of {group}, which is no node of this cluster");
            (Telling::normal("DeleteUnregistered", note), on_policy(policy))
        }
        Notice::RemoveStuckFailed { policy, group, instance, why } => {
            let note = format!("could not remove instance {instance} of {group}: {why}");
            (Telling::warning("DeleteUnregisteredFailed", note), on_policy(policy))
        }
        Notice::DrainStarted { removal, .. } => {
            (Telling::normal("ScaleDown", format!("draining {}", loss(removal))), on_node(&removal.node))
        }
        Notice::WouldScaleDown { policy, removal } => {
            let subjects = [on_policy(policy), on_node(&removal.node)].concat();
            (Telling::normal("WouldScaleDown", format!("would remove {}", loss(removal))), subjects)
        }
        Notice::Evicted { pod, uid, node } => {
            let note = format!("evicted pod {pod} to remove node {node}");
            (Telling::normal("ScaleDown", note), vec![Subject::Pod(pod.clone(), uid.clone())])
        }
        Notice::EvictionFailed { pod, uid, node, why } => {
            let note = format!("could not evict pod {pod} from node {node}: {why}");
            (Telling::warning("ScaleDownFailed", note), vec![Subject::Pod(pod.clone(), uid.clone())])
        }
        Notice::DrainUndone { node, why } => {
            (Telling::warning("ScaleDownFailed", format!("put node {node} back in service: {why}")), on_node(node))
        }
        Notice::ScaledDown { policy, removal } => {
            let reason = if removal.cause == RemovalCause::Empty { "ScaleDownEmpty" } else { "ScaleDown" };
            (Telling::normal(reason, format!("removed {}", loss(removal))), on_policy(policy))
        }
        Notice::WaitingForRival { why } => (
            Telling::warning("RivalAutoscaler", format!("holding all drains and removals: {why}")),
            vec![Subject::Config],
        ),
        Notice::ClusterUnhealthy { why } => {
            (Telling::warning("ClusterUnhealthy", format!("halted all removals: {why}")), vec![Subject::Config])
        }
    })
}

fn backed_off(group: &GroupId, backoff: &Backoff) -> Telling {
    let reason = match backoff.cause {
        BackoffCause::Launch(_) => "ScaleUpFailed",
        BackoffCause::Timeout => "ScaleUpTimedOut",
        BackoffCause::Refused => "FailedToScaleUpGroup",
    };
    let (until, cause, message) = (backoff.until, backoff.cause.as_str(), &backoff.message);
    Telling::warning(reason, format!("backed off {group} until {until:.0} ({cause}): {message}"))
}

fn in_vain(group: &GroupId, reason: &LaunchReason, outcome: &Outcome, nodes: u32) -> Option<Telling> {
    let Outcome::Vain(Fault { cause, message }) = outcome else { return None };
    let (nodes, subject, cause) = (count(nodes, "node"), &reason.subject, cause.as_str());
    Some(Telling::warning("ScaleUpInVain", format!("{nodes} of {group} did not serve {subject} ({cause}): {message}")))
}

fn demand_backed_off(backoff: &DemandBackoff) -> Telling {
    let DemandBackoff { subject, group, nodes, fault, until, .. } = backoff;
    let place = if backoff.everywhere { "any group".to_owned() } else { group.to_string() };
    let (cause, message) = (fault.cause.as_str(), &fault.message);
    let note =
        format!("not growing {place} for {subject} until {until:.0}, after {nodes} nodes in vain ({cause}): {message}");
    Telling::warning("DemandBackedOff", note)
}

fn growth(Increase { group, from, to, cause, pods }: &Increase, max: u32) -> String {
    let why = match cause {
        IncreaseCause::Pods => format!("for {}", count(pods.len(), "pending pod")),
        IncreaseCause::Minimum => "to reach its minimum".to_owned(),
        IncreaseCause::Headroom => "to keep its policy's headroom".to_owned(),
        IncreaseCause::Replacement => "to replace a dearer node".to_owned(),
    };
    format!("{group} from {from} to {to} (max {max}) {why}")
}

fn loss(Removal { node, group, cause, pods }: &Removal) -> String {
    let why = match cause {
        RemovalCause::Empty => "empty",
        RemovalCause::Underutilized => "underused",
        RemovalCause::Unready => "not ready for too long",
        RemovalCause::NeverUsable => "never usable",
        RemovalCause::Replaced => "replaced by a cheaper node",
    };
    let moving = if pods.is_empty() { String::new() } else { format!(", with {} to move", count(pods.len(), "pod")) };
    format!("node {node} of {group}: {why}{moving}")
}

/// The words for the pods that an increase is for, in the form that the Cluster Autoscaler gives them.
pub(super) fn for_pods(notice: &Notice) -> Option<(Telling, &[Key])> {
    let (reason, verb, increase, max) = match notice {
        Notice::ScaledUp { increase, max, .. } => ("TriggeredScaleUp", "triggered", increase, max),
        Notice::WouldScaleUp { increase, max, .. } => ("WouldScaleUp", "would trigger", increase, max),
        _ => return None,
    };
    let Increase { group, from, to, pods, .. } = increase;
    let note = format!("pod {verb} scale-up: [{{{} {from}->{to} (max: {max})}}]", group.name);
    Some((Telling::normal(reason, note), pods))
}

pub(super) fn unplaced(set: &Unplaced) -> Telling {
    Telling::normal("NotTriggerScaleUp", format!("pod didn't trigger scale-up: {set}"))
}

/// The warning that the limit on nodes leaves pods pending, if it does.
pub(super) fn node_limit(unplaced: &[Unplaced]) -> Option<Telling> {
    let mut obstacles = unplaced.iter().flat_map(|set| &set.reasons).map(|rejection| &rejection.obstacle);
    let limit = obstacles.find(|one| matches!(one, NoScaleUpReason::Limit { resource, .. } if resource == "nodes"))?;
    Some(Telling::warning("MaxNodesTotalReached", format!("pods stay pending: {limit}")))
}
