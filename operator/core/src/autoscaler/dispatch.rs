//! Makes the cloud calls that are due, and routes their replies.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{Autoscaler, StepInput, discovery::Discovery, group_state::NodeGroupState};
use crate::{
    actuator::{
        calls::{CloudCall, CloudReply, Effects, Operation},
        context::Context,
        writes::{Need, Outcome, Sent},
    },
    cloud::{
        CallId, CloudError, CloudErrorKind, GroupId, GroupSelector, Launched, Listing, MatchedBy, Scope,
        retry::RetryState,
    },
    model::Name,
    node_group::ledger::{NodeIndex, Observation},
    plan::Removal,
    settings::Mode,
};

/// With this many groups of a scope to look in on, one listing is kinder to the cloud than a read of each.
const LIST_INSTEAD: usize = 5;

/// What a call was for.
#[derive(Debug)]
pub(super) enum Errand {
    List(Scope, Vec<GroupSelector>),
    Read(GroupId),
    Inspect(GroupId, Vec<Name>),
    Write(GroupId, Sent),
    Follow(GroupId, Sent),
}

/// The cloud calls that have no reply yet.
#[derive(Debug, Default)]
pub(super) struct Calls {
    next: u64,
    open: BTreeMap<CallId, (Errand, Timestamp)>,
    /// Those that the caller has not been given yet.
    pub outbox: Vec<(CallId, CloudCall)>,
}

impl Calls {
    pub fn make(&mut self, call: CloudCall, errand: Errand, now: Timestamp) {
        let id = CallId(self.next);
        self.next += 1;
        self.open.insert(id, (errand, now));
        self.outbox.push((id, call));
    }
}

impl Autoscaler {
    /// Moves each group's next write on, and returns the groups that must be read for it.
    pub(super) fn write(&mut self, moment: &StepInput, nodes: &NodeIndex, drained: &[Removal]) -> Vec<GroupId> {
        let (now, mut to_read) = (moment.now, Vec::new());
        if let Some(time) = self.evidence.expire(now) {
            self.pace.look_by(time);
        }
        let launching: Vec<_> = self.accounts.values().filter_map(NodeGroupState::launching).collect();
        for (id, account) in &mut self.accounts {
            let Some(observed) = &account.observed else { continue };
            let (ledger, executor) = (&mut account.ledger, &mut account.executor);
            let report = self.report.policies.get_mut(&account.policy);
            let context = Context {
                group: self.report.node_groups.group(id).filter(|_| self.config.mode == Mode::Active),
                named: self.claims.groups.get(id).is_some_and(|claim| claim.by == MatchedBy::Name),
                unregistered: &account.unregistered,
                drained,
                launching: &launching,
                node_groups: &self.report.node_groups,
                cluster: moment.cluster,
                nodes,
                evidence: &self.evidence,
                halted: self.report.halt.is_some(),
                may_launch: self.scopes.get(&id.scope).is_some_and(|discovery| discovery.may_launch(now)),
                nonce: self.rng.u128(..),
                revision: self.report.revision,
                // A deleted policy has no status, and its last writes only make the earlier ones safe.
                saved: if report.is_some() { self.saved.get(&account.policy).copied().unwrap_or(0) } else { u64::MAX },
                next_call: CallId(self.calls.next),
                now,
            };
            if executor.drop_outdated(ledger, &observed.reading, context.group, now) {
                self.pace.replan();
                self.pace.look_now();
            }
            let need = executor.advance(ledger, observed, &context);
            for (removal, why) in executor.take_kept() {
                self.scale_down.termination_failed(&removal.node, &why, now);
            }
            account.awaits_inspection = matches!(need, Some(Need::Inspect));
            match need {
                Some(Need::Save) => report.into_iter().for_each(|report| report.save_now = true),
                Some(Need::Read) => to_read.push(id.clone()),
                Some(Need::ReadBy(groups, time)) => {
                    to_read.extend(groups);
                    self.pace.look_by(time);
                }
                Some(Need::Send(call, sent)) => self.calls.make(call, Errand::Write(id.clone(), *sent), now),
                Some(Need::Look(calls)) => calls.into_iter().for_each(|call| self.evidence.ask(call)),
                Some(Need::Wait(time)) => self.pace.look_by(time),
                Some(Need::Inspect) | None => {}
            }
        }
        to_read
    }

    /// Makes the reads that writes wait for, and the reads and listings that are due.
    pub(super) fn read(&mut self, mut urgent: Vec<GroupId>, now: Timestamp) {
        let mut due: BTreeMap<Scope, Vec<GroupId>> = BTreeMap::new();
        for (id, account) in self.accounts.iter().filter(|(_, account)| !account.reading) {
            match account.next_read(self.report.node_groups.group(id).map(|group| &*group.policy)) {
                Some(time) if time > now => self.pace.look_by(time),
                // A listing does not cover a group that has no policy, nor tell whether reads of one work again.
                Some(_) if account.trouble.is_some() || account.unclaimed_since.is_some() => urgent.push(id.clone()),
                Some(_) => due.entry(id.scope.clone()).or_default().push(id.clone()),
                None => {}
            }
        }
        for (scope, groups) in due {
            match self.scopes.get_mut(&scope) {
                Some(discovery) if groups.len() >= LIST_INSTEAD && discovery.trouble.is_none() => {
                    if !discovery.is_listing_soon() {
                        for group in &groups {
                            self.accounts.get_mut(group).into_iter().for_each(|account| account.spend_read(now));
                        }
                    }
                    discovery.hurry();
                }
                _ => urgent.extend(groups),
            }
        }
        for group in urgent {
            let Some(account) = self.accounts.get_mut(&group).filter(|account| !account.reading) else { continue };
            let throttled = self.scopes.get(&group.scope).and_then(Discovery::throttled_until);
            let retry_at = account.trouble.as_ref().map(|trouble| trouble.retry_at);
            match throttled.max(retry_at).max(Some(account.next_turn(true))) {
                Some(time) if time > now => self.pace.look_by(time),
                _ => {
                    account.reading = true;
                    account.spend_read(now);
                    self.calls.make(CloudCall::Read { group: group.clone() }, Errand::Read(group), now);
                }
            }
        }
        for (scope, discovery) in &mut self.scopes {
            match discovery.due(self.config.refresh_interval) {
                Some(time) if time > now => self.pace.look_by(time),
                Some(_) => {
                    let errand = Errand::List(scope.clone(), discovery.wanted.clone());
                    self.calls.make(discovery.call(scope, now), errand, now);
                }
                None => {}
            }
        }
    }

    /// Takes the reply to a cloud call. Every call must get one.
    pub fn cloud_replied(&mut self, call: CallId, reply: Result<CloudReply, CloudError>, now: Timestamp) {
        let Some((errand, began)) = self.calls.open.remove(&call) else { return };
        self.pace.look_now();
        let observed = |reading| Observation { reading, call, began, ended: now };
        let failure = |reply: Result<CloudReply, CloudError>| {
            reply.err().unwrap_or_else(|| CloudError::new(CloudErrorKind::Unavailable, "the reply is to another call"))
        };
        match (errand, reply) {
            (Errand::List(scope, selectors), Ok(CloudReply::Listed(listing))) => {
                self.listed(&scope, selectors, &listing, now);
                listing.groups.into_iter().for_each(|reading| self.observe(&reading.id.clone(), observed(reading)));
            }
            (Errand::List(scope, _), reply) => {
                if let Some(discovery) = self.scopes.get_mut(&scope) {
                    discovery.failed(failure(reply), now, &mut self.rng);
                }
            }
            (Errand::Read(group), Ok(CloudReply::Read(reading))) => {
                self.read_ended(&group, None, now);
                self.observe(&group, observed(reading));
            }
            (Errand::Read(group), reply) => self.read_ended(&group, Some(failure(reply)), now),
            (Errand::Inspect(group, instances), Ok(CloudReply::Inspected(inspection))) => {
                self.inspected(&group, instances, &inspection, began);
            }
            (Errand::Inspect(group, _), reply) => self.inspection_failed(&group, failure(reply), now),
            (Errand::Write(group, sent), Ok(CloudReply::Launched(launched))) => {
                self.launched(&group, sent, launched, now)
            }
            (Errand::Write(group, sent), Ok(CloudReply::Written(operation))) => {
                self.written(group, sent, Ok(operation), now)
            }
            (Errand::Write(group, sent), reply) => self.written(group, sent, Err(failure(reply)), now),
            (Errand::Follow(group, sent), reply) => self.followed(&group, &sent, reply.map(drop), now),
        }
    }

    pub(super) fn listed(&mut self, scope: &Scope, selectors: Vec<GroupSelector>, listing: &Listing, now: Timestamp) {
        if self.scopes.get_mut(scope).is_some_and(|discovery| discovery.succeeded(selectors, listing, now)) {
            self.settle_claims(now);
        }
        for group in &listing.unreadable {
            if let Some(account) = self.accounts.get_mut(&group.id).filter(|account| account.trouble.is_none()) {
                RetryState::record(&mut account.trouble, group.error.clone(), now, &mut self.rng);
            }
        }
    }

    pub(super) fn observe(&mut self, group: &GroupId, mut observed: Observation) {
        if let Some(account) = self.accounts.get_mut(group) {
            observed.reading.id = group.clone();
            account.observe(observed);
        }
    }

    fn read_ended(&mut self, group: &GroupId, error: Option<CloudError>, now: Timestamp) {
        let Some(account) = self.accounts.get_mut(group) else { return };
        account.reading = false;
        let discovery = self.scopes.get_mut(&group.scope);
        match (error, discovery) {
            (None, _) => account.trouble = None,
            (Some(error @ CloudError { kind: CloudErrorKind::Throttled(_), .. }), Some(discovery))
                if account.shares_rate_limit() =>
            {
                RetryState::record(&mut discovery.trouble, error, now, &mut self.rng);
            }
            (Some(error), discovery) => {
                if error.kind == CloudErrorKind::NotFound && account.trouble.is_none() {
                    discovery.into_iter().for_each(Discovery::hurry);
                }
                RetryState::record(&mut account.trouble, error, now, &mut self.rng);
            }
        }
    }

    fn written(&mut self, id: GroupId, sent: Sent, reply: Result<Option<Operation>, CloudError>, now: Timestamp) {
        let Some(account) = self.accounts.get_mut(&id) else { return };
        let (ledger, group) = (&mut account.ledger, self.report.node_groups.group(&id));
        let outcome = match reply {
            Ok(operation) => {
                let outcome = account.executor.accepted(ledger, &sent, operation.is_some(), group, now);
                if let Some(operation) = operation {
                    self.calls.make(
                        CloudCall::Follow { group: id.clone(), operation },
                        Errand::Follow(id.clone(), sent),
                        now,
                    );
                }
                outcome
            }
            Err(error) => account.executor.failed(ledger, &sent, error, group, (now, &mut self.rng)),
        };
        if let (Some(error), Some(discovery)) = (&outcome.launch_denial, self.scopes.get_mut(&id.scope)) {
            discovery.launch_denied(error, now);
        }
        self.pass_on(outcome, now);
    }

    fn launched(&mut self, id: &GroupId, sent: Sent, launched: Launched, now: Timestamp) {
        if let Some(discovery) = self.scopes.get_mut(&id.scope) {
            discovery.launch_denial = None;
        }
        let Some(account) = self.accounts.get_mut(id) else { return };
        let outcome =
            account.executor.launched(&mut account.ledger, sent, launched, self.report.node_groups.group(id), now);
        self.pass_on(outcome, now);
    }

    fn followed(&mut self, id: &GroupId, sent: &Sent, result: Result<(), CloudError>, now: Timestamp) {
        let Some(account) = self.accounts.get_mut(id) else { return };
        let group = self.report.node_groups.group(id);
        account.operation_ended = Some(now);
        let outcome = account.executor.finished(&mut account.ledger, sent, result, group, (now, &mut self.rng));
        self.pass_on(outcome, now);
    }

    fn pass_on(&mut self, outcome: Outcome, now: Timestamp) {
        self.notices.extend(outcome.notices);
        for (node, why) in outcome.not_terminated {
            self.scale_down.termination_failed(&node, &why, now);
        }
    }

    /// Hands over what has gathered since the last step.
    pub(super) fn flush(&mut self, effects: &mut Effects) {
        effects.cloud.append(&mut self.calls.outbox);
        effects.cluster.append(&mut self.evidence.outbox);
        self.notices.append(&mut effects.notices);
        effects.notices = std::mem::take(&mut self.notices);
        effects.wake_at.into_iter().for_each(|time| self.pace.look_by(time));
        effects.wake_at = self.pace.look_at;
    }
}
