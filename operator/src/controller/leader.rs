//! What a replica does while it leads: steps the autoscaler, and turns what it asks for into fenced tasks.
//!
//! All of it lives for one term. The next term starts from the statuses and taints, just as a new process would.

use std::{sync::Arc, time::Duration};

use kube::ResourceExt;
use nodetide_core::{
    Timestamp,
    autoscaler::{Autoscaler, StepInput},
    model::Name,
};
use nodetide_crds::{AutoscalerConfig, NodeGroupPolicy};
use tokio::time::Instant;

use super::{
    Shared,
    clock::Clock,
    event_queue::EventQueue,
    rival::Lookout,
    statuses::{Statuses, Turn},
    tasks::{Reply, Tasks},
};
use crate::{
    client::election::Term,
    report::{
        events::Events,
        status::{self, Rival},
    },
    spec::{self, Reconciled},
    watch::{Changes, View},
};

/// How long after a step the gauges are brought up to date, and after a batch of events the next is asked for.
const REPORT_PACE: Duration = Duration::from_secs(1);
/// The pause between steps that nothing from outside has prompted, so that a fault in the core cannot spin the loop.
const SELF_STEP_PAUSE: Duration = Duration::from_millis(2);

/// One term's state.
pub(super) struct Leader {
    shared: Arc<Shared>,
    clock: Clock,
    autoscaler: Autoscaler,
    reconciled: Reconciled,
    tasks: Tasks,
    policies: Statuses<NodeGroupPolicy>,
    config: Statuses<AutoscalerConfig>,
    events: Events,
    event_queue: EventQueue,
    /// What is known of a Cluster Autoscaler in this cluster.
    rival: Rival,
    /// What the last step was told about the view.
    stale: Option<String>,
    /// Whether the autoscaler has been told something since its last step.
    told: bool,
    step_due: Option<Instant>,
    gauges_due: Option<Instant>,
    events_due: Option<Instant>,
}

impl Leader {
    /// Starts from what the policies' statuses hold. The view must have their latest versions.
    pub(super) fn begin(shared: Arc<Shared>, term: Term, view: &View, lookout: Lookout) -> Self {
        let mut autoscaler = Autoscaler::new(fastrand::u64(..));
        for policy in view.policies() {
            let name = Name::from(policy.name_any());
            status::memory(policy).into_iter().for_each(|(group, memory)| autoscaler.restore(&name, group, memory));
            for (group, node) in status::declared_nodes(policy) {
                autoscaler.restore_declared(group, node);
            }
        }
        let mut tasks = Tasks::new(shared.clone(), term);
        let (event_queue, sender) = EventQueue::new(shared.api.clone());
        tasks.spawn(sender);
        let rival = lookout.answer().clone();
        tasks.look_for_rival(lookout);
        shared.metrics.set_leader(true);
        Self {
            shared,
            clock: Clock::new(),
            autoscaler,
            reconciled: spec::settings(None, &[]),
            tasks,
            policies: Statuses::new(),
            config: Statuses::new(),
            events: Events::default(),
            event_queue,
            rival,
            stale: None,
            told: false,
            step_due: None,
            gauges_due: None,
            events_due: None,
        }
    }

    /// Does all that is due. On the first turn, everything must count as changed. While `stopping`, no status waits.
    pub(super) fn turn(&mut self, view: &View, changes: Changes, stopping: bool) {
        while let Some(reply) = self.tasks.next_reply() {
            self.take(reply);
        }
        if changes.specs {
            self.configure(view);
        }
        let stale = view.staleness();
        if self.told || changes.cluster || stale != self.stale || has_come(self.step_due) {
            self.stale = stale;
            self.step(view, changes.cluster);
        }
        if changes.resources {
            self.touch_statuses();
        }
        let now = self.clock.now();
        self.write_statuses(view, now, stopping);
        self.report(view, now);
    }

    /// When to take the next turn, if nothing happens before.
    pub(super) fn next_turn(&self) -> Option<Instant> {
        let told = self.told.then(|| Instant::now() + SELF_STEP_PAUSE);
        let statuses = [self.policies.next_due(), self.config.next_due()];
        [told, self.step_due, self.gauges_due, self.events_due].into_iter().chain(statuses).flatten().min()
    }

    /// Waits for a reply. It is safe to cancel.
    pub(super) async fn replied(&mut self) {
        let reply = self.tasks.reply().await;
        self.take(reply);
    }

    /// Whether stopping now would cut nothing short.
    pub(super) fn is_at_rest(&self) -> bool {
        !self.told && !self.tasks.is_busy() && self.event_queue.is_empty()
    }

    fn configure(&mut self, view: &View) {
        self.reconciled = spec::settings(view.config(), view.policies());
        self.autoscaler.configure(self.reconciled.settings.clone());
        self.policies.track(view.policies());
        self.config.track(view.config());
        self.told = true;
    }

    fn take(&mut self, reply: Reply) {
        let now = self.clock.now();
        match reply {
            Reply::Cloud(call, reply) => self.autoscaler.cloud_replied(call, reply, now),
            Reply::Cluster(call, reply) => self.autoscaler.cluster_replied(&call, reply, now),
            Reply::Policy { write, outcome, revision } => {
                let name = Name::from(write.name.as_str());
                if self.policies.finished(*write, outcome, Instant::now()) {
                    self.autoscaler.saved(&name, revision);
                    self.told |= self.awaits_save(&name);
                }
                return;
            }
            Reply::Config(write, outcome) => {
                self.config.finished(*write, outcome, Instant::now());
                return;
            }
            Reply::Rival(rival) => {
                self.rival = rival;
                self.config.touch(Instant::now());
            }
        }
        self.told = true;
    }

    fn awaits_save(&self, policy: &Name) -> bool {
        self.autoscaler.report().policies.get(policy).is_some_and(|policy| policy.save_now)
    }

    fn step(&mut self, view: &View, changed: bool) {
        let (now, started) = (self.clock.now(), Instant::now());
        let interrupted = &|| self.shared.urgency.is_raised();
        let moment = StepInput {
            cluster: &view.cluster,
            changed,
            stale: self.stale.as_deref(),
            rival: self.rival.evidence(),
            now,
            interrupted,
        };
        let revision = self.autoscaler.report().revision;
        let effects = self.autoscaler.step(moment);
        let took = started.elapsed();
        effects.cloud.into_iter().for_each(|(id, call)| self.tasks.call_cloud(id, call));
        effects.cluster.into_iter().for_each(|call| self.tasks.call_cluster(call));
        self.told = false;
        self.step_due = effects.wake_at.map(|time| self.clock.instant_of(time).max(Instant::now() + SELF_STEP_PAUSE));

        let seen = seen(&self.reconciled, &self.autoscaler, view, now);
        self.shared.metrics.stepped(&effects.notices, &seen, took);
        self.events.record(&effects.notices, &seen);
        self.events_due = Some(started);
        if seen.report.revision != revision || !effects.notices.is_empty() {
            self.gauges_due.get_or_insert(started + REPORT_PACE);
            self.touch_statuses();
        }
    }

    fn touch_statuses(&mut self) {
        let now = Instant::now();
        self.policies.touch(now);
        self.config.touch(now);
    }

    fn write_statuses(&mut self, view: &View, now: Timestamp, stopping: bool) {
        let seen = seen(&self.reconciled, &self.autoscaler, view, now);
        let (revision, instant) = (seen.report.revision, Instant::now());
        let awaited: Vec<_> = seen.report.policies.iter().filter(|(_, it)| it.save_now).map(|(name, _)| name).collect();
        let mut stored = Vec::new();
        for policy in view.policies() {
            let name = policy.metadata.name.as_deref().unwrap_or_default();
            let awaited = awaited.iter().any(|awaited| **awaited == name);
            let render = |policy: &_| status::policy_status(policy, &seen);
            match self.policies.turn(policy, awaited || stopping, instant, render) {
                Turn::Write(write) => self.tasks.write_policy(write, revision),
                Turn::Stored if awaited => stored.push(Name::from(name)),
                Turn::Stored | Turn::NotYet => {}
            }
        }
        let render = |config: &_| status::config_status(config, &seen, &self.rival, self.events.decisions());
        if let Some(Turn::Write(write)) =
            view.config().map(|config| self.config.turn(config, stopping, instant, render))
        {
            self.tasks.write_config(write);
        }
        for policy in stored {
            self.autoscaler.saved(&policy, revision);
            self.told = true;
        }
    }

    fn report(&mut self, view: &View, now: Timestamp) {
        let seen = seen(&self.reconciled, &self.autoscaler, view, now);
        if has_come(self.gauges_due) {
            self.shared.metrics.observe(&seen);
            self.gauges_due = None;
        }
        if has_come(self.events_due) {
            let events = self.events.due(self.event_queue.capacity(), &seen);
            // More may be waiting for room, or for their turn.
            let more = !events.is_empty() || !self.event_queue.is_empty();
            self.events_due = more.then(|| Instant::now() + REPORT_PACE);
            events.iter().for_each(|event| self.event_queue.push(event.to_object(&self.shared.identity, now)));
        }
    }
}

impl Drop for Leader {
    fn drop(&mut self) {
        self.shared.metrics.set_leader(false);
    }
}

fn seen<'a>(
    reconciled: &'a Reconciled,
    autoscaler: &'a Autoscaler,
    view: &'a View,
    now: Timestamp,
) -> status::View<'a> {
    status::View { reconciled, report: autoscaler.report(), cluster: &view.cluster, now }
}

fn has_come(time: Option<Instant>) -> bool {
    time.is_some_and(|time| time <= Instant::now())
}
