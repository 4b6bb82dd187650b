//! All that is kept about one group, and the view of it that plans get.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::{Problem, ProblemKind, discovery::Discovery, owners::Claim, read_budget::ReadBudget};
use crate::{
    actuator::writes::Executor,
    cloud::{
        Bounds, CallId, CloudError, CloudErrorKind, Description, GroupId, GroupReading, Instance, MatchedBy,
        retry::RetryState,
    },
    model::Name,
    node_group::{
        Blocked, Group, Hold, Member, Upgrade,
        ledger::{Ledger, LedgerInputs, Observation, ScaleUpFailure},
        memory::GroupMemory,
    },
    settings::Policy,
};

/// How many instances a warning names. Status holds it, so it is bounded.
const MOST_NAMED: usize = 5;

/// All that is kept about one group.
#[derive(Debug, Default)]
pub(super) struct NodeGroupState {
    /// The policy whose status holds its memory.
    pub policy: Name,
    pub ledger: Ledger,
    pub executor: Executor,
    pub observed: Option<Observation>,
    /// Reads of this group that fail.
    pub trouble: Option<RetryState>,
    /// Whether a read of this group alone is under way.
    pub reading: bool,
    read_budget: ReadBudget,
    /// When an operation on it last ended, which is when its outcome can be read.
    pub operation_ended: Option<Timestamp>,
    /// Whether its next write waits for an inspection.
    pub awaits_inspection: bool,
    /// Since when no policy has claimed it.
    pub unclaimed_since: Option<Timestamp>,
    /// Since when it has been missing from the fleet, for whatever reason.
    pub unattended_since: Option<Timestamp>,
    /// From the last view: the stuck instances that have no Node, each with whether we asked for it.
    pub unregistered: Vec<(Instance, bool)>,
}

impl NodeGroupState {
    pub fn restore(policy: Name, memory: GroupMemory) -> Self {
        Self { policy, ledger: Ledger::restore(memory), ..Self::default() }
    }

    /// Takes a reading, unless a later call has been answered first.
    pub fn observe(&mut self, observed: Observation) {
        if self.observed.as_ref().is_none_or(|latest| latest.call <= observed.call) {
            self.ledger.observe(&observed, self.observed.as_ref());
            self.observed = Some(observed);
        }
    }

    /// The group as plans see it, with any failure that this look is the first to find.
    pub fn view(
        &mut self,
        claim: &Claim,
        around: &LedgerInputs,
    ) -> Result<(Group, Option<ScaleUpFailure>), Option<Problem>> {
        let observed = self.observed.as_ref().filter(|_| claim.policy.manages(claim.by)).ok_or(None)?;
        let (id, description) = (&observed.reading.id, &observed.reading.description);
        let unsupported = |why: &str| Problem { kind: ProblemKind::Unsupported, message: format!("{id}: {why}") };
        if let Some(why) = &description.unsupported {
            return Err(Some(unsupported(why)));
        }
        let bounds = bounds(&claim.policy, description, around.now)
            .ok_or_else(|| unsupported("the cloud gives it no maximum, so the policy must set maxSize"))?;
        let census = self.ledger.instance_states(observed, around);
        self.unregistered = census.unregistered;
        let group = Group {
            bounds,
            upgrade: self.upgrade(description, &census.members, around),
            target: census.target,
            members: census.members,
            upcoming: census.upcoming,
            uncertain: census.uncertain,
            last_increase: self.ledger.last_increase,
            ..Group::new(id.clone(), Arc::clone(&claim.policy), Arc::clone(description))
        };
        Ok((group, census.failure))
    }

    fn upgrade(&self, description: &Description, members: &[Member], around: &LedgerInputs) -> Upgrade {
        if let Some(why) = &self.ledger.upgrade {
            return Upgrade::UnderWay(why.clone());
        }
        if let Some((key, value)) = &description.conventions.upgrade_annotation {
            let mut nodes = members.iter().filter_map(|member| around.cluster.node(member.node.as_ref()?));
            if nodes.any(|node| node.annotations.value(key) == Some(value)) {
                return Upgrade::UnderWay(format!("a node has the annotation {key}={value}").into());
            }
        }
        if self.executor.gate.inspector.is_current(around.now) { Upgrade::None } else { Upgrade::Unknown }
    }

    /// Its id and the call that last read it, if it has yet to list an instance that was asked for.
    pub fn launching(&self) -> Option<(GroupId, CallId)> {
        let observed = self.observed.as_ref().filter(|_| self.ledger.requests.unfilled(|it| !it.failed) > 0)?;
        Some((observed.reading.id.clone(), observed.call))
    }

    /// Why its size is not known: its own reads keep failing, or its scope's have since it was last read.
    pub fn unreadable<'a>(&'a self, discovery: &'a Discovery) -> Option<&'a CloudError> {
        let observed = self.observed.as_ref()?;
        let unread_since = |trouble: &&RetryState| trouble.is_throttling() || observed.began <= trouble.since;
        let mut troubles = self.trouble.iter().chain(discovery.trouble.iter().filter(unread_since));
        troubles.find(|trouble| trouble.is_lasting()).map(|trouble| &trouble.error)
    }

    /// Why the group cannot be changed now.
    pub fn blocked(&self, group: &Group, discovery: &Discovery, now: Timestamp) -> Option<Blocked> {
        (self.unreadable(discovery).map(|error| Blocked::Unreadable(error.message.clone())))
            .or_else(|| self.ledger.backoff(now).cloned().map(Blocked::BackedOff))
            .or_else(|| group.description.cannot_launch.clone().map(Blocked::CannotLaunch))
            .or_else(|| {
                let reading = &self.observed.as_ref()?.reading;
                self.executor.obstacle(&self.ledger, reading, group, discovery.may_launch(now), now)
            })
    }

    /// What an operator should know of the way that we treat the group.
    pub fn warnings(&self, group: &Group, claim: &Claim, discovery: &Discovery) -> Vec<String> {
        let Some(Observation { reading, .. }) = &self.observed else { return Vec::new() };
        let mut warnings = held_instances(group, reading);
        let foreign = self.unregistered.iter().filter(|(_, ours)| !ours).count();
        if foreign > 0 && claim.by != MatchedBy::Name && !self.ledger.had_node {
            warnings.push(format!(
                "{foreign} of its instances never joined and are left alone: the group is matched by tag and has never \
                 had a Node here, so it may be another cluster's"
            ));
        }
        warnings.extend(self.executor.warnings());
        if let Some((_, denial)) = discovery.launch_denial.as_ref().filter(|_| reading.description.supports_launch) {
            warnings
                .push(format!("it grows by its size, with its instances protected for a minute each time: {denial}"));
        }
        warnings
    }

    /// When the group should be read by itself, if it should.
    pub fn next_read(&self, policy: Option<&Policy>) -> Option<Timestamp> {
        if let Some(trouble) = &self.trouble {
            return Some(trouble.retry_at);
        }
        let observed = self.observed.as_ref()?;
        let read_at = observed.began;
        let underway =
            policy.and_then(|policy| self.ledger.next_read(observed, policy.scale_up.max_node_provision_time));
        let outcome = self.operation_ended.filter(|ended| *ended > read_at);
        let routine = underway.map(|time| time.max(self.next_turn(false)));
        [routine, outcome, self.executor.next_read(&self.ledger, read_at)].into_iter().flatten().min()
    }

    /// When the group's own rate limit allows the next read.
    pub fn next_turn(&self, urgent: bool) -> Timestamp {
        self.read_interval().map_or(Timestamp::MIN, |interval| self.read_budget.next_turn(interval, urgent))
    }

    /// Counts a read against that limit.
    pub fn spend_read(&mut self, now: Timestamp) {
        if let Some(interval) = self.read_interval() {
            self.read_budget.spend(interval, now);
        }
    }

    /// Whether a read of it that is throttled is known to mean that reads of its neighbours would be too.
    pub fn shares_rate_limit(&self) -> bool {
        self.observed.is_some() && self.read_interval().is_none()
    }

    fn read_interval(&self) -> Option<SignedDuration> {
        self.observed.as_ref()?.reading.description.conventions.read_interval
    }
}

/// Names the instances that are left alone for a doubt, or because a person stopped them.
fn held_instances(group: &Group, reading: &GroupReading) -> Vec<String> {
    let (mut doubted, mut stopped) = (Vec::new(), Vec::new());
    for member in &group.members {
        let id =
            || reading.instances.iter().find(|instance| instance.uid == member.instance).map(|instance| &*instance.id);
        match &member.hold {
            Some(Hold::Doubt(why)) => doubted.extend(id().map(|id| (id, why))),
            Some(Hold::Stopped) => stopped.extend(member.node.as_deref().or_else(id)),
            Some(Hold::Cloud) | None => {}
        }
    }
    // A cloud lists instances in any order, and that must not look like a change.
    doubted.sort();
    stopped.sort();
    let mut warnings = Vec::new();
    if let Some((id, why)) = doubted.first() {
        warnings.push(format!("the instance {id}{} is left alone, since {why}", and_more(doubted.len() - 1)));
    }
    if !stopped.is_empty() {
        let (named, rest) = stopped.split_at(stopped.len().min(MOST_NAMED));
        warnings.push(format!("stopped by someone else and left alone: {}{}", named.join(", "), and_more(rest.len())));
    }
    warnings
}

fn and_more(count: usize) -> String {
    if count == 0 { String::new() } else { format!(" (and {count} more)") }
}

/// The problem that a failed call makes for a policy.
pub(super) fn problem(subject: &dyn std::fmt::Display, error: &CloudError) -> Problem {
    let kind = match error.kind {
        CloudErrorKind::Denied => ProblemKind::AccessDenied,
        CloudErrorKind::NotFound => ProblemKind::GroupNotFound,
        _ => ProblemKind::CloudUnavailable,
    };
    Problem { kind, message: format!("{subject}: {error}") }
}

/// The policy's bounds, raised by its open schedules and narrowed by the cloud's own.
fn bounds(policy: &Policy, description: &Description, now: Timestamp) -> Option<Bounds> {
    let hard = description.hard_bounds;
    let max = policy.max_size.or(description.default_max)?.max(hard.min).min(hard.max);
    let scheduled = policy.schedules.iter().filter(|entry| entry.window.is_open(now)).map(|entry| entry.min_size);
    let min = scheduled.fold(policy.min_size.or(description.default_min).unwrap_or(0), u32::max);
    Some(Bounds { min: min.max(hard.min).min(max), max })
}
