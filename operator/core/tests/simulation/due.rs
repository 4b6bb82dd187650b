//! Which nodes really are due, by the true state of the world and its settings, and since when.

use std::collections::BTreeMap;

use nodetide_core::{
    SignedDuration, Timestamp,
    model::{DisruptionReason, InterruptionKind, Name, Node, REMOVE_ANNOTATION, REPLACE_ANNOTATION},
    settings::Policy,
};

use crate::{
    checker::{HIDDEN, WRITE_WINDOW},
    cloud::{Group, Machine},
    world::{MINUTE, Millis, SECOND, World, timestamp},
};

/// From this long before its deadline, maintenance is an interruption.
const IMMINENT: Millis = 10 * MINUTE;

/// A node that is due, or has been.
#[derive(Debug, Default)]
pub struct Record {
    /// When each reason last held.
    pub held_at: BTreeMap<DisruptionReason, Millis>,
    /// Since when it has been due with no break that the operator must have seen.
    pub since: Option<Millis>,
    /// Since when it has not been due.
    break_since: Option<Millis>,
}

/// What the checker knows of due nodes.
#[derive(Debug, Default)]
pub struct DueRecords {
    pub nodes: BTreeMap<Name, Record>,
    /// For each node, the reasons that come true at a set time, each with when it was last seen to be coming.
    coming: BTreeMap<Name, BTreeMap<(DisruptionReason, Timestamp), Millis>>,
    /// Since when the workloads have stayed as they are, so that whatever is bought is bought for a due node.
    pub steady_since: Option<Millis>,
    /// How many purchases have had a reason since then.
    pub purchases_needed: usize,
}

/// A Node with what is behind it.
#[derive(Clone, Copy)]
pub struct Managed<'a> {
    pub node: &'a Node,
    pub machine: &'a Machine,
    pub group: &'a Group,
    pub policy: &'a Policy,
}

impl Managed<'_> {
    /// The reasons for which it may be drained now.
    pub fn reasons(&self, now: Millis) -> Vec<DisruptionReason> {
        let Self { node, machine, group, policy } = *self;
        let (lifecycle, notice) = (&policy.lifecycle, node.interruption.as_ref());
        let is_imminent = notice.is_some_and(|notice| {
            matches!(notice.kind, InterruptionKind::SpotInterruption | InterruptionKind::Termination)
                || notice.deadline.is_some_and(|deadline| deadline <= timestamp(now + IMMINENT))
        });
        // The nodes are spread over the last tenth of their time.
        let is_old = lifecycle.max_age.is_some_and(|age| node.created + age * 9 / 10 <= timestamp(now));
        let reasons = [
            (DisruptionReason::Interrupted, is_imminent),
            (DisruptionReason::AtRisk, notice.is_some()),
            (DisruptionReason::RemoveRequested, node.is_annotated(REMOVE_ANNOTATION)),
            (DisruptionReason::ReplaceRequested, node.is_annotated(REPLACE_ANNOTATION)),
            (DisruptionReason::Unhealthy, self.has_fault(now, None)),
            (DisruptionReason::OutOfDate, lifecycle.replace_out_of_date && group.is_out_of_date(machine)),
            (DisruptionReason::Expired, is_old),
        ];
        reasons.into_iter().filter(|(_, holds)| *holds).map(|(reason, _)| reason).collect()
    }

    /// The reasons that come true if nothing changes, each with its time.
    fn coming_reasons(&self) -> Vec<(DisruptionReason, Timestamp)> {
        let mut coming = Vec::new();
        if let Some(deadline) = self.node.interruption.as_ref().and_then(|notice| notice.deadline) {
            coming.push((DisruptionReason::Interrupted, deadline - SignedDuration::from_millis(IMMINENT)));
        }
        for rule in &self.policy.lifecycle.repair {
            for condition in self.node.conditions.iter().filter(|condition| rule.matches(condition)) {
                coming.extend(condition.since.map(|since| (DisruptionReason::Unhealthy, since + rule.after)));
            }
        }
        coming
    }

    /// Whether it has had a condition that is listed for repair for this time, or else for the time in the rule.
    pub fn has_fault(&self, now: Millis, time: Option<Millis>) -> bool {
        for rule in &self.policy.lifecycle.repair {
            let began_by = timestamp(now - time.unwrap_or(rule.after.as_millis() as Millis));
            for condition in &self.node.conditions {
                let is_listed = condition.name == rule.condition && condition.status == rule.status;
                if is_listed && condition.since.is_some_and(|since| since <= began_by) {
                    return true;
                }
            }
        }
        false
    }
}

impl World {
    /// Every Node whose machine the cloud still lists.
    pub fn managed(&self) -> impl Iterator<Item = Managed<'_>> {
        self.kubelets.keys().filter_map(|name| self.managed_node(name))
    }

    pub fn managed_node(&self, name: &Name) -> Option<Managed<'_>> {
        let kubelet = self.kubelets.get(name)?;
        let group = &self.groups[kubelet.group];
        Some(Managed {
            node: self.kube.nodes.get(name)?,
            machine: group.machines.iter().find(|machine| machine.uid == kubelet.machine)?,
            group,
            policy: self.settings.policies.iter().find(|policy| policy.name == group.name.as_str())?,
        })
    }

    /// Brings the checker's records up to date.
    pub fn record_due_nodes(&mut self) {
        let (now, mut records) = (self.now, std::mem::take(&mut self.checker.due));
        for managed in self.managed() {
            for coming in managed.coming_reasons() {
                records.coming.entry(managed.node.name.clone()).or_default().insert(coming, now);
            }
            let reasons = managed.reasons(now);
            if !reasons.is_empty() {
                let record = records.nodes.entry(managed.node.name.clone()).or_default();
                let has_become_due = record.break_since.take().is_some() || record.since.is_none();
                if has_become_due && let Some(since) = records.steady_since {
                    // A new node may hold the room of another due node, which then needs a second.
                    records.purchases_needed += if managed.machine.launched_at < since { 1 } else { 2 };
                }
                // The records are made once a second.
                record.since.get_or_insert(now - SECOND);
                record.held_at.extend(reasons.into_iter().map(|reason| (reason, now)));
            } else if let Some(record) = records.nodes.get_mut(&managed.node.name) {
                record.break_since.get_or_insert(now);
                if !record.held_at.keys().any(|reason| self.may_seem_due(record, *reason)) {
                    record.since = None;
                }
            }
        }
        // A read from the time of its boot can show a machine as out of date once it has joined.
        for (group, policy) in self.groups.iter().zip(&self.settings.policies) {
            let booting = group.machines.iter().filter(|machine| machine.joins_at.is_some());
            for machine in booting.filter(|it| policy.lifecycle.replace_out_of_date && group.is_out_of_date(it)) {
                let held_at = [(DisruptionReason::OutOfDate, now)].into();
                records
                    .nodes
                    .insert(machine.host.clone(), Record { held_at, since: Some(now), break_since: Some(now) });
            }
        }
        self.checker.due = records;
    }

    /// Whether a reason would have come true by now, had it not been called off while the operator could not see.
    pub fn may_seem_to_have_come(&self, name: &Name, reason: DisruptionReason) -> bool {
        let last_seen = self.checker.last_clear_view(self.now) - SECOND - WRITE_WINDOW;
        let mut coming = self.checker.due.coming.get(name).into_iter().flatten();
        coming.any(|(&(its, time), &seen_at)| its == reason && time <= timestamp(self.now) && seen_at >= last_seen)
    }

    /// Whether a reason has held so lately that the operator may not know better.
    pub fn may_seem_due(&self, record: &Record, reason: DisruptionReason) -> bool {
        let refresh = self.settings.config.refresh_interval.as_millis() as Millis;
        let lag = if reason == DisruptionReason::OutOfDate { HIDDEN + refresh } else { WRITE_WINDOW };
        record.held_at.get(&reason).is_some_and(|at| at + SECOND + lag >= self.checker.last_clear_view(self.now))
    }
}
