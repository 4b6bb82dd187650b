//! A plan as `nodetide plan` shows it. These types are its JSON, which scripts rely on: only add to them.

use std::collections::BTreeMap;

use jiff::Timestamp;
use nodetide_core::{
    cloud::GroupId,
    model::{Key, Name, Placement, Resources, units::format_amount},
    node_group::{Group, MemberState, purchases::IncreaseCause},
    plan::{Increase, Rejection, Removal, UnremovableReason, WaitsFor},
};
use serde::Serialize;

use super::Preview;

/// A whole plan.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Summary {
    pub(super) at: Timestamp,
    pub(super) nodes: usize,
    pub(super) pods: usize,
    pub(super) groups: Vec<GroupLine>,
    pub(super) scale_up: Vec<ScaleUp>,
    pub(super) scale_down: Vec<ScaleDown>,
    pub(super) unplaced: Vec<UnplacedPod>,
    pub(super) waiting: Vec<WaitingPod>,
    pub(super) kept: Vec<KeptNode>,
    pub(super) headroom_short: BTreeMap<Name, u32>,
    pub(super) hourly_cost: Cost,
    notes: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct GroupLine {
    pub group: String,
    pub policy: Option<Name>,
    pub min_size: u32,
    pub max_size: u32,
    pub before: u32,
    /// Once all of `scaleUp` and `scaleDown` has happened.
    pub after: u32,
    pub machine_type: Option<Name>,
    pub hourly_price: Option<f64>,
    /// Of its next node.
    pub allocatable: BTreeMap<String, String>,
}

#[derive(Serialize)]
pub(super) struct ScaleUp {
    pub group: String,
    pub policy: Option<Name>,
    pub from: u32,
    pub to: u32,
    pub cause: &'static str,
    pub pods: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ScaleDown {
    pub node: Name,
    pub group: String,
    pub policy: Option<Name>,
    pub cause: &'static str,
    /// Those that must move.
    pub pods: Vec<String>,
    /// The timer or the budget that it waits for, unless it goes now.
    pub waits_for: Option<Hold>,
}

/// What keeps a node, for now or for good.
#[derive(Serialize)]
pub(super) struct Hold {
    pub reason: &'static str,
    pub message: String,
    pub until: Option<Timestamp>,
}

#[derive(Serialize)]
pub(super) struct KeptNode {
    pub node: Name,
    #[serde(flatten)]
    pub hold: Hold,
}

#[derive(Serialize)]
pub(super) struct UnplacedPod {
    pub pod: String,
    pub reasons: std::rc::Rc<[Reason]>,
}

#[derive(PartialEq, Serialize)]
pub(super) struct Reason {
    pub reason: &'static str,
    pub groups: Vec<String>,
    pub message: String,
    pub remedy: String,
}

#[derive(Serialize)]
pub(super) struct WaitingPod {
    pub pod: String,
    pub reason: &'static str,
}

/// Sums over the groups whose price is known; with none of those, there are none.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Cost {
    pub before: Option<f64>,
    pub after: Option<f64>,
    pub groups_without_price: usize,
}

impl Summary {
    pub(crate) fn of(preview: &Preview) -> Self {
        let plan = &preview.report.plan;
        let increases = plan.up.increases.iter().chain(&plan.down.replacements);
        let scale_up: Vec<_> = increases.map(|increase| scale_up(preview, increase)).collect();
        let (scale_down, kept) = scale_down(preview);
        let line = |group| group_line(preview, group, &scale_up, &scale_down);
        let groups: Vec<_> = preview.report.node_groups.groups.iter().map(line).collect();
        let unplaced = plan.up.unplaced.iter().flat_map(|unplaced| {
            let reasons: std::rc::Rc<[_]> = unplaced.reasons.iter().map(reason).collect();
            unplaced.pods.iter().map(move |pod| UnplacedPod { pod: pod.to_string(), reasons: reasons.clone() })
        });
        Self {
            at: preview.now,
            nodes: preview.cluster.nodes().len(),
            pods: preview.cluster.pods().len(),
            hourly_cost: cost(&groups),
            groups,
            scale_up,
            scale_down,
            unplaced: unplaced.collect(),
            waiting: waiting(preview),
            kept,
            headroom_short: plan.up.headroom_short.iter().cloned().collect(),
            notes: preview.notes.clone(),
        }
    }

    /// How many pods would stay pending.
    pub(crate) fn unplaced_pods(&self) -> usize {
        self.unplaced.len()
    }
}

impl Preview {
    /// The policy that manages a group, unless the group was inferred.
    pub(super) fn policy_of(&self, group: &GroupId) -> Option<Name> {
        self.report.node_groups.group(group).filter(|_| !self.inferred).map(|group| group.policy.name.clone())
    }
}

fn texts(keys: &[Key]) -> Vec<String> {
    keys.iter().map(Key::to_string).collect()
}

fn scale_up(preview: &Preview, Increase { group, from, to, cause, pods }: &Increase) -> ScaleUp {
    let cause = match cause {
        IncreaseCause::Pods => "Pods",
        IncreaseCause::Minimum => "Minimum",
        IncreaseCause::Headroom => "Headroom",
        IncreaseCause::Replacement => "Replacement",
    };
    ScaleUp {
        group: group.to_string(),
        policy: preview.policy_of(group),
        from: *from,
        to: *to,
        cause,
        pods: texts(pods),
    }
}

/// The nodes that go, now or once their wait is over, and those that stay.
fn scale_down(preview: &Preview) -> (Vec<ScaleDown>, Vec<KeptNode>) {
    let plan = &preview.report.plan.down;
    let hold =
        |kept: &UnremovableReason| Hold { reason: kept.reason(), message: kept.to_string(), until: kept.until() };
    let mut kept: BTreeMap<&Name, &UnremovableReason> = plan.kept.iter().map(|(node, kept)| (node, kept)).collect();
    let line = |node: &Name, group: &GroupId, cause, pods: &[Key], waits_for| ScaleDown {
        node: node.clone(),
        group: group.to_string(),
        policy: preview.policy_of(group),
        cause,
        pods: texts(pods),
        waits_for,
    };
    let mut going = Vec::new();
    for node in &plan.draining {
        let member = preview.report.node_groups.member(node).filter(|(_, member)| member.state != MemberState::Leaving);
        going.extend(member.map(|(group, _)| line(node, &group.id, "Draining", &[], None)));
    }
    for Removal { node, group, cause, pods } in plan.removals.iter().chain(&plan.unneeded) {
        // No wait ends this.
        if !matches!(kept.get(node), Some(UnremovableReason::Headroom(_))) {
            going.push(line(node, group, cause.as_str(), pods, kept.remove(node).map(hold)));
        }
    }
    (going, kept.into_iter().map(|(node, kept)| KeptNode { node: node.clone(), hold: hold(kept) }).collect())
}

fn reason(Rejection { groups, obstacle }: &Rejection) -> Reason {
    let groups = groups.iter().map(GroupId::to_string).collect();
    Reason { reason: obstacle.reason(), groups, message: obstacle.to_string(), remedy: obstacle.remedy() }
}

/// The pending pods that are neither bought a node nor refused one.
fn waiting(preview: &Preview) -> Vec<WaitingPod> {
    let (plan, mut pods) = (&preview.report.plan.up, BTreeMap::new());
    for pod in preview.cluster.pending().filter(|pod| pod.deleting.is_none()) {
        pods.insert(&pod.key, if pod.placement == Placement::Gated { "SchedulingGate" } else { "Scheduler" });
    }
    for waiting in &plan.waiting {
        let reason = match waiting.until {
            WaitsFor::Node(_) => "ExistingNode",
            WaitsFor::StoppingPods(_) => "StoppingPods",
            WaitsFor::DrainCalledOff(_) => "DrainCalledOff",
            WaitsFor::StartingNode(_) => "StartingNode",
            WaitsFor::Delay => "Delay",
        };
        pods.extend(waiting.pods.iter().map(|pod| (pod, reason)));
    }
    let bought_for = plan.increases.iter().flat_map(|increase| &increase.pods);
    for pod in bought_for.chain(plan.unplaced.iter().flat_map(|unplaced| &unplaced.pods)) {
        pods.remove(pod);
    }
    pods.into_iter().map(|(pod, reason)| WaitingPod { pod: pod.to_string(), reason }).collect()
}

fn group_line(preview: &Preview, group: &Group, up: &[ScaleUp], down: &[ScaleDown]) -> GroupLine {
    let id = group.id.to_string();
    let added: u32 = up.iter().filter(|up| up.group == id).map(|up| up.to.saturating_sub(up.from)).sum();
    let removed = down.iter().filter(|down| down.group == id).count() as u32;
    let amounts = |all: &Resources| all.iter().map(|(name, it)| (name.to_owned(), format_amount(name, it))).collect();
    GroupLine {
        group: id,
        policy: preview.policy_of(&group.id),
        min_size: group.bounds.min,
        max_size: group.bounds.max,
        before: group.target,
        after: group.target.saturating_add(added).saturating_sub(removed),
        machine_type: group.description.machine_type.clone(),
        hourly_price: group.hourly_price(),
        allocatable: group.template.as_ref().map(|template| amounts(&template.node.allocatable)).unwrap_or_default(),
    }
}

fn cost(groups: &[GroupLine]) -> Cost {
    let sum = |size: fn(&GroupLine) -> u32| {
        let costs = groups.iter().filter_map(|group| Some(group.hourly_price? * f64::from(size(group))));
        // Rounded, to be rid of the noise that sums of floats have.
        costs.reduce(|sum, cost| sum + cost).map(|sum| (sum * 1e6).round() / 1e6)
    };
    let unpriced = groups.iter().filter(|group| group.hourly_price.is_none() && group.before.max(group.after) > 0);
    Cost { before: sum(|group| group.before), after: sum(|group| group.after), groups_without_price: unpriced.count() }
}
