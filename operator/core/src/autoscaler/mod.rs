//! The whole autoscaler as a state machine: observations in, calls out.
//!
//! A step that has reason to look does four things, in this order: it surveys the groups, plans what is due, moves
//! drains and writes on, and asks for the reads that are due.

mod discovery;
mod dispatch;
mod disruption;
mod group_state;
mod inspections;
mod owners;
mod plan_timer;
mod planning;
mod read_budget;
mod report;
mod survey;
mod unattended;

use std::{collections::BTreeMap, sync::Arc};

use discovery::Discovery;
use dispatch::Calls;
pub use disruption::DisruptionController;
use group_state::NodeGroupState;
use jiff::Timestamp;
use owners::GroupOwners;
pub use owners::MAX_GROUPS_PER_POLICY;
use plan_timer::PlanTimer;
use planning::DryRunEvents;
pub use report::*;

use crate::{
    actuator::{
        calls::{ClusterCall, ClusterError, ClusterReply, Effects},
        gate::Evidence,
    },
    cloud::{CallId, GroupId, GroupReading, Listing, Scope},
    cluster::Cluster,
    model::Name,
    node_group::{
        account::Purchases,
        ledger::{NodeIndex, Observation},
        memory::GroupMemory,
        templates::Templates,
    },
    plan::{Inputs, Plan, notice::Notice},
    planner::scale_up::{self, Batch, NoFitCache},
    scheduler::Simulation,
    settings::{Config, Mode, Policy, Settings},
};

/// What the caller knows at one step.
#[derive(Clone, Copy)]
pub struct StepInput<'a> {
    /// The cluster, once every watch has synced.
    pub cluster: &'a Cluster,
    /// Whether the cluster has changed since the last step.
    pub changed: bool,
    /// Why the view of the cluster may be out of date, if it may.
    pub stale: Option<&'a str>,
    /// What shows that another autoscaler is active in the cluster, or may be.
    pub rival: Option<&'a str>,
    /// The time. It never runs backwards.
    pub now: Timestamp,
    /// Whether a newly unschedulable pod or a cloud's reply is waiting, so that a scale-down pass should give way.
    pub interrupted: &'a dyn Fn() -> bool,
}

/// The autoscaler. Call [`Self::step`] after anything has changed, and at the time that the last step asked for.
#[derive(Debug)]
pub struct Autoscaler {
    config: Config,
    policies: Vec<Arc<Policy>>,
    /// Whether the settings have changed since the claims were settled.
    reconfigured: bool,
    scopes: BTreeMap<Scope, Discovery>,
    claims: GroupOwners,
    accounts: BTreeMap<GroupId, NodeGroupState>,
    /// The revision that each policy's status is known to hold.
    saved: BTreeMap<Name, u64>,
    templates: Templates,
    purchases: Purchases,
    batch: Batch,
    misfits: NoFitCache,
    held_until: Option<Timestamp>,
    scale_down: DisruptionController,
    rehearsal: DryRunEvents,
    /// Whether the API server has answered a call since the last step.
    answered: bool,
    started: Option<Timestamp>,
    pace: PlanTimer,
    calls: Calls,
    evidence: Evidence,
    notices: Vec<Notice>,
    report: Report,
    rng: fastrand::Rng,
}

impl Autoscaler {
    /// An autoscaler with no policies. The seed is for jitter.
    pub fn new(seed: u64) -> Self {
        Self {
            config: Config { mode: Mode::DryRun, ..Config::default() },
            policies: Vec::new(),
            reconfigured: false,
            scopes: BTreeMap::new(),
            claims: GroupOwners::default(),
            accounts: BTreeMap::new(),
            saved: BTreeMap::new(),
            templates: Templates::default(),
            purchases: Purchases::default(),
            batch: Batch::default(),
            misfits: NoFitCache::default(),
            held_until: None,
            scale_down: DisruptionController::default(),
            rehearsal: DryRunEvents::default(),
            answered: false,
            started: None,
            pace: PlanTimer::default(),
            calls: Calls::default(),
            evidence: Evidence::default(),
            notices: Vec::new(),
            report: Report::default(),
            rng: fastrand::Rng::with_seed(seed),
        }
    }

    /// Takes back what a policy's status holds about a group. Call it before the first step.
    pub fn restore(&mut self, policy: &Name, group: GroupId, mut memory: GroupMemory) {
        // A group that has just changed hands can be in two statuses, and the later write tells which is current.
        let last_write = |memory: &GroupMemory| memory.writes.last().map(|write| write.at);
        if self.accounts.get(&group).is_some_and(|known| last_write(&known.ledger.memory()) > last_write(&memory)) {
            return;
        }
        if let Some(learned) = memory.learned.take() {
            self.templates.restore(group.clone(), learned);
        }
        self.purchases.restore(group.clone(), &mut memory);
        self.accounts.insert(group, NodeGroupState::restore(policy.clone(), memory));
    }

    /// Takes back what the cloud last declared of a group's next node. Call it before the first step.
    pub fn restore_declared(&mut self, group: GroupId, node: crate::model::NodeTemplate) {
        self.templates.restore_declared(group, node);
    }

    /// Replaces the settings.
    pub fn configure(&mut self, settings: Settings) {
        if settings.config == self.config && settings.policies.iter().eq(self.policies.iter().map(|policy| &**policy)) {
            return;
        }
        self.config = settings.config;
        self.policies = settings.policies.into_iter().map(Arc::new).collect();
        self.scale_down.set_has_policies(!self.policies.is_empty());
        self.saved.retain(|name, _| self.policies.iter().any(|policy| policy.name == *name));
        self.scopes.values_mut().for_each(|discovery| discovery.wanted.clear());
        for policy in &self.policies {
            let wanted = &mut self.scopes.entry(policy.scope.clone()).or_default().wanted;
            if !wanted.contains(&policy.selector) {
                wanted.push(policy.selector.clone());
            }
        }
        self.scopes.retain(|_, discovery| !discovery.wanted.is_empty());
        self.accounts.values_mut().for_each(|account| account.executor.cancel(&mut account.ledger));
        self.reconfigured = true;
        self.pace.replan();
        self.pace.look_now();
    }

    /// Plans if there is reason to, and says what to do next.
    pub fn step(&mut self, moment: StepInput) -> Effects {
        let mut effects = Effects::default();
        if std::mem::take(&mut self.answered) {
            self.pace.look_soon(moment.cluster);
        }
        if self.pace.should_look(&moment, self.scale_down.is_draining() || self.held_until.is_some()) {
            self.report.revision += 1;
            if std::mem::take(&mut self.reconfigured) {
                self.settle_claims(moment.now);
            }
            let nodes = NodeIndex::new(moment.cluster);
            self.survey(&moment, &nodes);
            let planned_down = self.plan(&moment);
            let (cluster, Report { node_groups, plan, halt, .. }) = (moment.cluster, &self.report);
            let inputs = Inputs { cluster, node_groups, config: &self.config, now: moment.now };
            let fresh = planned_down.then_some(&plan.down);
            let drained = self.scale_down.act(&inputs, fresh, halt.as_deref(), &mut effects);
            let to_read = self.write(&moment, &nodes, &drained);
            self.read(to_read, moment.now);
            self.inspect(moment.now);
            self.schedule_plans(&moment);
            self.report_memory();
        }
        self.flush(&mut effects);
        effects.wake_at = effects.wake_at.map(|time| time.max(moment.now));
        effects
    }

    /// Takes the reply to a call to the API server. Every call must get one.
    pub fn cluster_replied(&mut self, call: &ClusterCall, reply: Result<ClusterReply, ClusterError>, now: Timestamp) {
        if Evidence::makes(call) {
            self.evidence.replied(call, reply, now);
        } else {
            self.scale_down.replied(call, reply, now);
        }
        self.answered = true;
    }

    /// Takes the news that a policy's status holds the memory of the report with this revision.
    /// No write goes to a cloud before it is stored there, so that a crash cannot lose it.
    pub fn saved(&mut self, policy: &Name, revision: u64) {
        let Some(report) = self.report.policies.get(policy) else { return };
        let saved = self.saved.entry(policy.clone()).or_default();
        if revision > *saved && report.save_now {
            self.pace.look_now();
        }
        *saved = revision.max(*saved);
    }

    /// What the last step knew and decided.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// One whole plan from groups that were read elsewhere, with no batching and no calls.
    pub fn preview(
        settings: Settings,
        groups: Vec<(GroupReading, GroupMemory)>,
        cluster: &Cluster,
        now: Timestamp,
    ) -> Report {
        let mut autoscaler = Self::new(0);
        autoscaler.configure(settings);
        let mut listings: BTreeMap<Scope, Listing> = BTreeMap::new();
        for (reading, memory) in groups {
            autoscaler.restore(&Name::default(), reading.id.clone(), memory);
            listings.entry(reading.id.scope.clone()).or_default().groups.push(reading);
        }
        let scopes: Vec<_> = autoscaler.scopes.iter().map(|(scope, it)| (scope.clone(), it.wanted.clone())).collect();
        for (scope, selectors) in scopes {
            let listing = listings.remove(&scope).unwrap_or_default();
            autoscaler.listed(&scope, selectors, &listing, now);
            for reading in listing.groups {
                autoscaler
                    .observe(&reading.id.clone(), Observation { reading, call: CallId(0), began: now, ended: now });
            }
        }
        let moment = StepInput { cluster, changed: true, stale: None, rival: None, now, interrupted: &|| false };
        autoscaler.survey(&moment, &NodeIndex::new(cluster));
        autoscaler.report_memory();
        let Self { config, report, mut scale_down, .. } = autoscaler;
        let inputs = Inputs { cluster, node_groups: &report.node_groups, config: &config, now };
        let mut simulation = Simulation::new(cluster);
        let up = scale_up::plan(&inputs, &mut simulation);
        scale_down.give_way_to(&up);
        let down = scale_down.plan(&inputs, &mut simulation, report.halt.as_deref(), moment.interrupted);
        let plan = Plan { up, down: down.unwrap_or_default() };
        Report { plan, planned_up: Some(now), planned_down: Some(now), ..report }
    }
}
