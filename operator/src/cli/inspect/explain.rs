//! One pod's or one node's part in a plan, in a few lines.

use anyhow::{Context, Result};
use nodetide_core::{
    model::{Key, Name, Node, Placement, Pod, Resources, units::format_amount},
    plan::{Removal, RemovalCause, Unplaced, WaitsFor},
};

use super::{
    Preview,
    page::{ASIDE, PLAIN, Page},
    text::SHOWN_NAMES,
};
use crate::text::{count, first};

impl Preview {
    /// Why a pod is pending, and what would change that.
    pub(crate) fn explain_pod(&self, key: &Key, colour: bool) -> Result<String> {
        let pod = self.cluster.pod(key).with_context(|| self.no_such_pod(key))?;
        let mut page = Page::new(colour);
        let unplaced = self.report.plan.up.unplaced.iter().find(|unplaced| unplaced.pods.contains(key));
        match unplaced {
            Some(_) => page.heading(format_args!("Pod {key} is pending, and no node would be added for it.")),
            None => page.heading(format_args!("Pod {key} {}.", self.prospect(pod))),
        }
        page.line(PLAIN, format_args!("  It requests {}.", requests(&pod.class.requests)));
        unplaced.into_iter().for_each(|unplaced| write_reasons(&mut page, unplaced));
        Ok(page.text)
    }

    fn no_such_pod(&self, key: &Key) -> String {
        let namesakes = self.cluster.pods().filter(|pod| pod.key.name == key.name);
        let hint = namesakes.map(|pod| &pod.key.namespace).min().map(|namespace| format!("; try -n {namespace}"));
        format!("there is no pod {key}, or it has finished{}", hint.unwrap_or_default())
    }

    /// What becomes of a pod that is not refused a node, as the rest of a sentence.
    fn prospect(&self, pod: &Pod) -> String {
        let plan = &self.report.plan.up;
        if let Some(increase) = plan.increases.iter().find(|increase| increase.pods.contains(&pod.key)) {
            let (group, from, to) = (&increase.group, increase.from, increase.to);
            return format!("is pending, and {group} would grow from {from} to {to} to take it");
        }
        let waiting = plan.waiting.iter().find(|waiting| waiting.pods.contains(&pod.key));
        let why = match (&pod.placement, waiting.map(|waiting| &waiting.until)) {
            (Placement::Bound(node), _) => return format!("has been scheduled to node {node}, so it needs no other"),
            _ if pod.deleting.is_some() => return "is being deleted, so it needs no node".into(),
            (Placement::Nominated(node), _) if self.has_stopping_pods(node) => {
                format!("while the scheduler preempts other pods on node {node}")
            }
            (Placement::Nominated(node) | Placement::Binding(node), _) => {
                format!("until the scheduler has bound it to node {node}, which it has chosen")
            }
            (Placement::Gated, _) => "until its scheduling gates are removed; no node is added before that".into(),
            (_, Some(WaitsFor::Node(node))) => format!("until the scheduler places it; node {node} has room"),
            (_, Some(WaitsFor::StoppingPods(node))) => {
                format!("until pods that are stopping have gone, which makes room on node {node}")
            }
            (_, Some(WaitsFor::DrainCalledOff(node))) => format!("until the drain of node {node} is called off for it"),
            (_, Some(WaitsFor::StartingNode(group))) => format!("until a node that is starting in {group} is ready"),
            (_, Some(WaitsFor::Delay)) => {
                "and too young to add a node for; see scaleUp.newPodDelay and its pod-scale-up-delay annotation".into()
            }
            (_, None) => "and no scheduler has tried it yet; if that lasts, check its schedulerName".into(),
        };
        format!("is pending {why}")
    }

    fn has_stopping_pods(&self, node: &Name) -> bool {
        self.cluster.node_pods(node).pods.iter().any(|pod| pod.deleting.is_some())
    }

    /// Why a node stays or goes, and what would change that.
    pub(crate) fn explain_node(&self, name: &Name, colour: bool) -> Result<String> {
        let node = self.cluster.node(name).with_context(|| format!("there is no node {name}"))?;
        let (plan, mut page) = (&self.report.plan.down, Page::new(colour));
        let kept = plan.kept.iter().find(|(node, _)| node == name).map(|(_, kept)| kept);
        let removal = plan.removals.iter().chain(&plan.unneeded).find(|removal| removal.node == *name);
        let group = self.report.node_groups.member(name).map(|(group, _)| group);
        let verdict = match (group, kept, removal) {
            (None, ..) => "stays: it is in no group that a policy manages".to_owned(),
            (_, Some(kept), Some(_)) => format!("stays for now: {kept}"),
            (_, Some(kept), None) => format!("stays: {kept}"),
            (_, None, Some(_)) => "would be removed now".to_owned(),
            (_, None, None) => "is being drained".to_owned(),
        };
        page.heading(format_args!("Node {name} {verdict}."));
        if let Some(group) = group {
            let policy = self.policy_of(&group.id).map(|policy| format!(" of policy {policy}")).unwrap_or_default();
            let (id, size, bounds) = (&group.id, count(group.target, "node"), group.bounds);
            page.line(
                PLAIN,
                format_args!("  Its group {id}{policy} has {size}, and may have {} to {}.", bounds.min, bounds.max),
            );
        }
        page.line(PLAIN, format_args!("  {}.", self.load(node)));
        removal.into_iter().for_each(|removal| page.line(PLAIN, format_args!("  {}.", why_it_can_go(removal))));
        let unmanaged = group.is_none().then(|| "select its group in a NodeGroupPolicy that is Ready".to_owned());
        if let Some(remedy) = unmanaged.or_else(|| kept.map(|kept| kept.remedy())) {
            page.line(ASIDE, format_args!("  To change that: {remedy}."));
        }
        Ok(page.text)
    }

    fn load(&self, node: &Node) -> String {
        let residents = self.cluster.node_pods(&node.name);
        let telling =
            node.allocatable.iter().filter(|(name, _)| matches!(*name, "cpu" | "memory") || name.contains('/'));
        let shares = telling.map(|(name, all)| {
            format!("{} of {} {name}", format_amount(name, residents.requested.get(name)), format_amount(name, all))
        });
        format!("It has {}. Requested: {}", count(residents.pods.len(), "pod"), shares.collect::<Vec<_>>().join(", "))
    }
}

fn requests(requests: &Resources) -> String {
    let amounts = requests.iter().filter(|(name, _)| *name != "pods");
    let amounts: Vec<_> = amounts.map(|(name, amount)| format!("{} {name}", format_amount(name, amount))).collect();
    if amounts.is_empty() { "no resources".into() } else { amounts.join(", ") }
}

fn write_reasons(page: &mut Page, unplaced: &Unplaced) {
    for alike in unplaced.reasons.chunk_by(|one, other| one.obstacle.remedy() == other.obstacle.remedy()) {
        for rejection in alike {
            let groups = first(SHOWN_NAMES, &rejection.groups).join(", ");
            let subject = if groups.is_empty() { "The reason" } else { &groups };
            page.line(PLAIN, format_args!("  {subject}: {}.", rejection.obstacle));
        }
        page.line(ASIDE, format_args!("    To change that: {}.", alike[0].obstacle.remedy()));
    }
}

fn why_it_can_go(removal: &Removal) -> String {
    match removal.cause {
        RemovalCause::Empty => "No pod on it needs another place".into(),
        RemovalCause::Underutilized => {
            format!("There is room elsewhere for {}", first(SHOWN_NAMES, &removal.pods).join(", "))
        }
        RemovalCause::Unready => "It is not ready".into(),
        RemovalCause::NeverUsable => "It never became usable".into(),
        RemovalCause::Replaced => "A cheaper node takes its pods".into(),
    }
}
