//! The status of the config.

use std::collections::BTreeSet;

use nodetide_core::{
    model::Placement,
    node_group::{Group, MemberState},
    plan::NoScaleUpReason,
    settings::Mode,
};
use nodetide_crds::{AutoscalerConfig, AutoscalerConfigStatus, Decision, NodeCounts, PodCounts};

use super::{
    View,
    conditions::{Conditions, Readiness, STEADY, summary},
};
use crate::{
    report::events::KEPT_DECISIONS,
    spec::ConfigState,
    text::{count, findings},
};

/// What is known of a Cluster Autoscaler in the same cluster.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Rival {
    /// None is active.
    Absent,
    /// RBAC does not let us read its Lease, and nothing else shows one.
    Hidden,
    /// One cannot be ruled out, as this sentence says.
    Possible(String),
    /// One is active, as this sentence says.
    Active(String),
}

impl Rival {
    /// The grounds for waiting, if there are any.
    pub fn evidence(&self) -> Option<&str> {
        match self {
            Self::Absent | Self::Hidden => None,
            Self::Possible(evidence) | Self::Active(evidence) => Some(evidence),
        }
    }
}

/// The config's next status. `decisions` are the latest of this process; those of an earlier one stay until these
/// displace them.
pub fn config_status(
    config: &AutoscalerConfig,
    view: &View,
    rival: &Rival,
    decisions: &[Decision],
) -> AutoscalerConfigStatus {
    let previous = config.status.clone().unwrap_or_default();
    let generation = config.metadata.generation.unwrap_or_default();
    let ready = match (&view.reconciled.config, view.reconciled.settings.config.mode) {
        (ConfigState::Invalid(problem), _) => (Readiness::Stalled, "InvalidSpec", problem.as_str()),
        (ConfigState::Missing, _) => (Readiness::Pending, "Progressing", "the config has not been read yet"),
        (ConfigState::Valid, Mode::Active) => (Readiness::Ready, "Active", "decisions are carried out"),
        (ConfigState::Valid, Mode::DryRun) => (Readiness::Ready, "DryRun", "decisions are only reported"),
    };
    let mut conditions = Conditions::new(&previous.conditions, generation, view.now, ready);
    // Another autoscaler is no fault of the cluster's, and has a condition of its own.
    let waiting = view.report.waits_for_rival;
    match &view.report.halt {
        Some(why) if !waiting => conditions.set("ClusterHealthy", Some(false), "RemovalsHalted", why),
        _ => conditions.set("ClusterHealthy", Some(true), "Healthy", ""),
    }
    conditions.flag("LimitReached", limit_reached(view), "WithinLimits");
    let (active, reason, message) = rival_condition(rival, waiting);
    conditions.set("RivalAutoscaler", active, reason, &message);
    let conditions = conditions.finish();

    let mut decided: Vec<_> = previous.decisions.into_iter().filter(|old| !decisions.contains(old)).collect();
    decided.extend_from_slice(decisions);
    decided.drain(..decided.len().saturating_sub(KEPT_DECISIONS));
    let rival_words = if waiting { "Removals on hold" } else { "Rival autoscaler" };
    let notable = [
        ("ClusterHealthy", "False", "Removals halted"),
        ("RivalAutoscaler", "True", rival_words),
        ("RivalAutoscaler", "Unknown", rival_words),
        ("LimitReached", "True", "Limit reached"),
    ];
    let (nodes, pending_pods) = (nodes(view), pending_pods(view));
    AutoscalerConfigStatus {
        observed_generation: generation,
        summary: summary(&conditions, &notable).unwrap_or_else(|| activity(&nodes, &pending_pods)),
        conditions,
        nodes,
        pending_pods,
        decisions: decided,
    }
}

fn rival_condition(rival: &Rival, waiting: bool) -> (Option<bool>, &'static str, String) {
    let hold = if waiting { " Drains and removals are on hold; scale-up goes on." } else { "" };
    match rival {
        Rival::Absent => (Some(false), "NoneSeen", String::new()),
        Rival::Hidden => {
            (Some(false), "NoneSeen", "RBAC does not allow reading the Cluster Autoscaler's Lease.".into())
        }
        Rival::Possible(evidence) => (None, "CannotTell", format!("{evidence}{hold}")),
        Rival::Active(evidence) => (Some(true), "ClusterAutoscalerActive", format!("{evidence}{hold}")),
    }
}

fn activity(nodes: &NodeCounts, pods: &PodCounts) -> String {
    match (pods.unplaced, nodes.starting) {
        (0, 0) => STEADY.to_owned(),
        (0, starting) => format!("{} starting", count(starting, "node")),
        (unplaced, _) => format!("No node for {}", count(unplaced, "pending pod")),
    }
}

fn pending_pods(view: &View) -> PodCounts {
    PodCounts {
        total: view.cluster.pending().filter(|pod| pod.placement == Placement::Unschedulable).count() as u32,
        unplaced: view.report.plan.up.unplaced.iter().map(|unplaced| unplaced.pods.len()).sum::<usize>() as u32,
    }
}

fn nodes(view: &View) -> NodeCounts {
    let (cluster, node_groups) = (view.cluster, &view.report.node_groups);
    NodeCounts {
        total: cluster.nodes().len() as u32,
        ready: cluster.nodes().filter(|node| node.ready).count() as u32,
        managed: cluster.nodes().filter(|node| node_groups.member(&node.name).is_some()).count() as u32,
        unneeded: view.report.plan.down.unneeded.len() as u32,
        starting: node_groups.groups.iter().map(starting).fold(0, u32::saturating_add),
    }
}

/// How many of a group's nodes are on their way, registered or not.
pub(super) fn starting(group: &Group) -> u32 {
    let registered = group.members.iter().filter(|one| one.state == MemberState::Starting && one.node.is_some());
    group.upcoming.saturating_add(registered.count() as u32)
}

fn limit_reached(view: &View) -> Option<(&'static str, String)> {
    let obstacles = view.report.plan.up.unplaced.iter().flat_map(|unplaced| &unplaced.reasons);
    let limits =
        obstacles.map(|rejection| &rejection.obstacle).filter(|one| matches!(one, NoScaleUpReason::Limit { .. }));
    if let Some(message) = findings(limits.map(NoScaleUpReason::to_string).collect::<BTreeSet<_>>()) {
        return Some(("PodsLeftPending", message));
    }
    let most = view.reconciled.settings.config.max_nodes?;
    let upcoming: usize = view.report.node_groups.groups.iter().map(|group| group.upcoming as usize).sum();
    let full = view.cluster.nodes().len() + upcoming >= most as usize;
    full.then(|| ("AtNodeLimit", format!("the cluster is at its limit of {}", count(most, "node"))))
}
