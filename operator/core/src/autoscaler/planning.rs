//! Makes the plans that are due, and hands what they decide to the executors.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::{Autoscaler, Report, StepInput, plan_timer::Turn};
use crate::{
    cloud::GroupId,
    model::Name,
    node_group::{NodeGroups, purchases::LaunchReason},
    plan::{Increase, Inputs, Plan, PlannedPurchase, WaitsFor, notice::Notice},
    planner::scale_up,
    scheduler::Simulation,
    settings::Mode,
};

/// How long the first plan waits for every scope to be listed. Without a scope we would not know of the nodes that
/// are starting there; but a cloud that is down must not stop the others.
const FIRST_LISTINGS: SignedDuration = SignedDuration::from_secs(10);
/// How soon to plan again while pods wait for their age, or for room that may not come in time.
const POD_DELAY_CHECK: SignedDuration = SignedDuration::from_secs(1);

impl Autoscaler {
    /// Plans what is due, and says whether scale-down was among it.
    pub(super) fn plan(&mut self, moment: &StepInput) -> bool {
        let now = moment.now;
        let patience = *self.started.get_or_insert(now) + FIRST_LISTINGS;
        if self.report.planned_up.is_none() && now < patience && self.report.policies.values().any(|it| !it.resolved) {
            self.held_until = Some(patience);
            return false;
        }
        let down_is_due = self.down_due(moment) <= now;
        let starved = down_is_due && self.pace.down_is_starved(now);
        let buying = self.accounts.values().any(|account| account.executor.unsent() > 0);
        let down_may_run = down_is_due && (starved || !buying);
        if now < self.up_due() && !down_may_run {
            return false;
        }
        let report = &mut self.report;
        let inputs = Inputs { cluster: moment.cluster, node_groups: &report.node_groups, config: &self.config, now };
        self.held_until = self.batch.hold_until(&inputs).filter(|until| *until > now);
        if self.held_until.is_some() {
            return false;
        }
        let mut simulation = Simulation::new(moment.cluster);
        report.plan.up = scale_up::plan_with_cache(&inputs, &mut simulation, &mut self.misfits);
        report.planned_up = Some(now);
        self.scale_down.give_way_to(&report.plan.up);
        self.pace.planned_up(self.misfits.pods());
        let active = self.config.mode == Mode::Active;
        let mut increases = report.plan.up.increases.clone();
        let turn = self.pace.down_turn(starved, buying || (active && !increases.is_empty())).filter(|_| down_is_due);
        let planned_down = turn.is_some_and(|turn| self.plan_down(turn, moment, &mut simulation));
        if planned_down {
            increases.extend(self.report.plan.down.replacements.iter().cloned());
        }
        if active {
            self.open_purchases(planned_down, now);
            increases.into_iter().for_each(|increase| self.grow(increase, now));
        }
        self.notices.extend(self.rehearsal.news(&self.report.plan, &self.report.node_groups, active));
        planned_down
    }

    /// Plans scale-down, and says whether it got to the end.
    fn plan_down(&mut self, turn: Turn, moment: &StepInput, simulation: &mut Simulation) -> bool {
        let Report { node_groups, plan, halt, planned_down, .. } = &mut self.report;
        let (halt, now) = (halt.as_deref(), moment.now);
        let inputs = Inputs { cluster: moment.cluster, node_groups, config: &self.config, now };
        let down = match (turn, self.config.mode) {
            (Turn::Whole, _) => self.scale_down.plan(&inputs, simulation, halt, moment.interrupted),
            (Turn::Slice, Mode::Active) => {
                Some(self.scale_down.plan_slice(&inputs, simulation, halt, std::mem::take(&mut plan.down)))
            }
            // There is no scale-up to delay, and slices would announce the same removals again in every round.
            (Turn::Slice, Mode::DryRun) => self.scale_down.plan(&inputs, simulation, halt, &|| false),
        };
        let Some(down) = down else {
            self.pace.gave_way();
            return false;
        };
        (plan.down, *planned_down) = (down, Some(now));
        self.pace.planned_down(if self.config.mode == Mode::Active { turn } else { Turn::Whole });
        true
    }

    /// Enters what the plans have just bought in the account of purchases.
    fn open_purchases(&mut self, planned_down: bool, now: Timestamp) {
        let Report { node_groups, plan, .. } = &self.report;
        for PlannedPurchase { group, reason, nodes } in &plan.up.purchases {
            if let Some(group) = node_groups.group(group) {
                self.purchases.buy(group, reason.clone(), *nodes, now);
            }
        }
        for Increase { group, from, to, .. } in plan.down.replacements.iter().filter(|_| planned_down) {
            if let Some(group) = node_groups.group(group) {
                self.purchases.buy(group, LaunchReason::replacement(&group.id), to - from, now);
            }
        }
    }

    fn grow(&mut self, increase: Increase, now: Timestamp) {
        if let Some(account) = self.accounts.get_mut(&increase.group).filter(|_| increase.to > increase.from) {
            account.executor.grow(&mut account.ledger, increase, now);
        }
    }

    fn up_due(&self) -> Timestamp {
        let delayed = self
            .report
            .plan
            .up
            .waiting
            .iter()
            .any(|waiting| matches!(waiting.until, WaitsFor::Delay | WaitsFor::StoppingPods(_)));
        let interval = if delayed { POD_DELAY_CHECK.min(self.config.scan_interval) } else { self.config.scan_interval };
        self.pace.up_due(self.report.planned_up, interval).min(self.misfits.due().unwrap_or(Timestamp::MAX))
    }

    fn down_due(&self, moment: &StepInput) -> Timestamp {
        let (last, asked) = (self.report.planned_down, self.scale_down.next_plan());
        self.pace.down_due(last, asked, self.config.scan_interval, moment.cluster)
    }

    /// Asks for a look when the next plan is due, or a backoff or a schedule changes what it would decide.
    pub(super) fn schedule_plans(&mut self, moment: &StepInput) {
        let now = moment.now;
        self.held_until = self.held_until.filter(|until| *until > now);
        let due = self.held_until.unwrap_or_else(|| self.up_due().min(self.down_due(moment)));
        if due > now {
            self.pace.look_by(due);
        } else {
            self.pace.look_calmly(moment.cluster);
        }
        let backoffs = self.accounts.values().filter_map(|account| Some(account.ledger.backoff(now)?.until));
        let demands = self.report.node_groups.restrictions.backoffs.iter().map(|backoff| backoff.until);
        let backoffs = backoffs.chain(demands.filter(|until| *until > now));
        let schedules = self.policies.iter().flat_map(|policy| &policy.schedules);
        let changes = backoffs.chain(schedules.filter_map(|entry| entry.window.next_change(now)));
        changes.min().into_iter().for_each(|time| self.pace.look_by(time));
    }
}

/// What `DryRun` has announced, so that it is not announced with every plan.
#[derive(Debug, Default)]
pub(super) struct DryRunEvents {
    increases: BTreeSet<(GroupId, u32)>,
    removals: BTreeSet<Name>,
}

impl DryRunEvents {
    fn news(&mut self, plan: &Plan, node_groups: &NodeGroups, active: bool) -> Vec<Notice> {
        let (told, mut notices) = (std::mem::take(self), Vec::new());
        if active {
            return notices;
        }
        for increase in plan.up.increases.iter().chain(&plan.down.replacements) {
            let key = (increase.group.clone(), increase.to);
            if let Some(group) = node_groups.group(&increase.group).filter(|_| !told.increases.contains(&key)) {
                let (policy, max) = (group.policy.name.clone(), group.bounds.max);
                notices.push(Notice::WouldScaleUp { policy, increase: increase.clone(), max });
            }
            self.increases.insert(key);
        }
        for removal in &plan.down.removals {
            if let Some(group) = node_groups.group(&removal.group).filter(|_| !told.removals.contains(&removal.node)) {
                notices.push(Notice::WouldScaleDown { policy: group.policy.name.clone(), removal: removal.clone() });
            }
            self.removals.insert(removal.node.clone());
        }
        notices
    }
}
