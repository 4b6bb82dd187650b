//! Why a node stays or goes, and what would change that.

use anyhow::{Context, Result};
use nodetide_core::{
    model::{DisruptionReason, Name, Node, units::format_amount},
    plan::Removal,
};

use crate::{
    cli::inspect::{
        Preview,
        page::{DIM, PLAIN, Page, list},
    },
    text::count,
};

pub(super) fn explain(preview: &Preview, name: &Name, page: &mut Page) -> Result<()> {
    let node = preview.cluster.node(name).with_context(|| format!("there is no node {name}"))?;
    let plan = &preview.report.plan.down;
    let why_kept = plan.kept.iter().find(|(node, _)| node == name).map(|(_, why)| why);
    let removal = plan.removals.iter().chain(&plan.unneeded).find(|removal| removal.node == *name);
    let group = preview.report.node_groups.member(name).map(|(group, _)| group);
    let outcome = match (why_kept, removal) {
        _ if group.is_none() => "stays: it is in no group that a policy manages".to_owned(),
        (Some(why), Some(_)) => format!("stays for now: {why}"),
        (Some(why), None) => format!("stays: {why}"),
        (None, Some(_)) => "would be removed now".to_owned(),
        (None, None) => "is being drained".to_owned(),
    };
    page.heading(format_args!("Node {name} {outcome}."));
    if let Some(group) = group {
        let policy = preview.policy_of(&group.id).map(|policy| format!(" of policy {policy}")).unwrap_or_default();
        let (id, size, bounds) = (&group.id, count(group.target, "node"), group.bounds);
        page.line(
            PLAIN,
            format_args!("  Its group {id}{policy} has {size}, and may have {} to {}.", bounds.min, bounds.max),
        );
    }
    page.line(PLAIN, format_args!("  {}.", utilization(preview, node)));
    if let Some(removal) = removal {
        page.line(PLAIN, format_args!("  {}.", why_it_can_go(removal)));
    }
    if group.is_none() {
        page.line(DIM, "  To change that: select its group in a NodeGroupPolicy that is Ready.");
    } else if let Some(why) = why_kept {
        page.line(DIM, format_args!("  To change that: {}.", why.remedy()));
    }
    Ok(())
}

/// The node's pods, and what they request of its CPU, memory and extended resources.
fn utilization(preview: &Preview, node: &Node) -> String {
    let on_node = preview.cluster.node_pods(&node.name);
    let mut shares = Vec::new();
    for (name, allocatable) in node.allocatable.iter() {
        if matches!(name, "cpu" | "memory") || name.contains('/') {
            let requested = format_amount(name, on_node.requested.get(name));
            shares.push(format!("{requested} of {} {name}", format_amount(name, allocatable)));
        }
    }
    format!("It has {}. Requested: {}", count(on_node.pods.len(), "pod"), shares.join(", "))
}

fn why_it_can_go(removal: &Removal) -> String {
    match removal.reason {
        DisruptionReason::Empty => "No pod on it needs another place".into(),
        DisruptionReason::Underutilized => {
            format!("There is room elsewhere for {}", list(&removal.pods))
        }
        DisruptionReason::Unready => "It is not ready".into(),
        DisruptionReason::NeverUsable => "It never became usable".into(),
        DisruptionReason::Replaced => "A cheaper node takes its pods".into(),
        DisruptionReason::Interrupted => "The cloud is about to take it".into(),
        DisruptionReason::AtRisk => "It is at risk of an interruption".into(),
        DisruptionReason::Unhealthy => "It is unhealthy".into(),
        DisruptionReason::ReplaceRequested => "Its replacement was asked for".into(),
        DisruptionReason::RemoveRequested => "Its removal was asked for".into(),
        DisruptionReason::ScheduledMaximum => "Its group is above a scheduled maximum".into(),
        DisruptionReason::OutOfDate => "It is out of date".into(),
        DisruptionReason::Expired => "It is too old".into(),
    }
}
