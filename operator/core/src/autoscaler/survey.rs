//! Builds the fleet, and each policy's report, from the accounts.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::{
    Autoscaler, PolicyReport, Problem, ProblemKind, StepInput,
    group_state::{NodeGroupState, problem},
    owners::GroupOwners,
};
use crate::{
    cloud::{CloudError, CloudErrorKind, GroupId},
    cluster::Cluster,
    model::Name,
    node_group::{
        Group, Hold, MemberState, NodeGroups, Upgrade,
        account::EndedPurchase,
        ledger::{LedgerInputs, NodeIndex, ScaleUpFailure},
    },
    plan::notice::Notice,
    settings::{Config, Mode},
};

/// How long a group that has gone from the listings is remembered, in case it was the listing that was wrong.
const FORGET_AFTER: SignedDuration = SignedDuration::from_mins(10);
/// The same while our scale-in protection is on it. Clearing that can wait for a write that got no answer.
const FORGET_PROTECTED_AFTER: SignedDuration = SignedDuration::from_hours(1);

impl Autoscaler {
    /// Settles anew which policy has which group, after the settings or a listing have changed.
    pub(super) fn settle_claims(&mut self, now: Timestamp) {
        let accounts = &mut self.accounts;
        let had = |policy: &Name, id: &GroupId| accounts.get(id).is_some_and(|account| account.policy == *policy);
        self.claims = GroupOwners::settle(&self.policies, &self.scopes, had);
        for (id, claim) in &self.claims.groups {
            let account = accounts.entry(id.clone()).or_default();
            if account.policy != claim.policy.name {
                // What is unsent was stored in the other policy's status.
                account.executor.cancel(&mut account.ledger);
                account.policy = claim.policy.name.clone();
            }
            account.unclaimed_since = None;
        }
        for (id, account) in accounts.iter_mut().filter(|(id, _)| !self.claims.groups.contains_key(id)) {
            account.executor.cancel(&mut account.ledger);
            // Until its scope has been listed, a restored group is not missing but unknown.
            if self.scopes.get(&id.scope).is_none_or(|discovery| !discovery.listed.is_empty()) {
                account.unclaimed_since.get_or_insert(now);
            }
        }
    }

    /// Brings `report.node_groups`, `report.halt` and the policies' problems up to date.
    pub(super) fn survey(&mut self, moment: &StepInput, nodes: &NodeIndex) {
        let now = moment.now;
        self.accounts.retain(|_, account| {
            let patience = if account.ledger.protection.is_empty() { FORGET_AFTER } else { FORGET_PROTECTED_AFTER };
            account.unclaimed_since.is_none_or(|since| now < since + patience)
        });
        self.templates.retain(|group| self.accounts.contains_key(group));
        let mut policies = self.policy_reports();
        let (mut groups, mut failures) = (Vec::new(), Vec::new());
        for (id, claim) in &self.claims.groups {
            let (Some(account), Some(report)) = (self.accounts.get_mut(id), policies.get_mut(&claim.policy.name))
            else {
                continue;
            };
            let around = LedgerInputs {
                cluster: moment.cluster,
                nodes,
                policy: &claim.policy,
                config: &self.config,
                template: self.templates.last(id),
                current: moment.stale.is_none(),
                unsent: account.executor.unsent(),
                now,
            };
            match account.view(claim, &around) {
                Ok((group, failure)) => {
                    failures.extend(failure.map(|failure| (groups.len(), failure)));
                    groups.push(group);
                }
                Err(problem) => report.problems.extend(problem),
            }
            report.problems.extend(lasting_trouble(account).map(|error| problem(id, error)));
            report.resolved &= account.observed.is_some() || lasting_trouble(account).is_some();
        }
        failures.iter().for_each(|(at, failure)| self.back_off(&groups[*at], failure, now));
        for group in &mut groups {
            if let (Some(account), Some(discovery)) = (self.accounts.get(&group.id), self.scopes.get(&group.id.scope)) {
                group.blocked = account.blocked(group, discovery, now);
            }
        }
        policies.values_mut().for_each(|report| report.problems.sort());
        let mut node_groups = NodeGroups::new(groups);
        self.hold_doubtful_members(&mut node_groups, moment.cluster, now);
        self.add_warnings(&node_groups, &mut policies);
        // Templates and verdicts each go by the other, so the templates have those of the last look.
        node_groups.restrictions.clone_from(&self.report.node_groups.restrictions);
        self.templates.resolve(&mut node_groups, moment.cluster, &self.config, now);
        self.count_unattended(&mut node_groups, nodes, now);
        self.review_purchases(&mut node_groups, moment);
        let halt = self.halt(moment, &node_groups);
        if halt != self.report.halt || !same_prospects(&node_groups, &self.report.node_groups) {
            self.pace.replan();
        }
        (self.report.node_groups, self.report.policies, self.report.halt) = (node_groups, policies, halt);
    }

    /// Judges the nodes that were bought, and tells the fleet what follows for the next purchases.
    fn review_purchases(&mut self, node_groups: &mut NodeGroups, moment: &StepInput) {
        self.purchases.retain(|group| self.accounts.contains_key(group));
        if moment.stale.is_none() {
            for ended in self.purchases.review(node_groups, moment.cluster, &self.config, moment.now) {
                let EndedPurchase { policy, group, reason, outcome, nodes } = ended;
                self.notices.push(Notice::PurchaseEnded { policy, group, reason, outcome, nodes });
            }
        }
        node_groups.restrictions = self.purchases.restrictions(node_groups, moment.now);
        if node_groups.restrictions != self.report.node_groups.restrictions {
            for group in &node_groups.groups {
                for backoff in node_groups.restrictions.in_force_for(&group.id) {
                    if backoff.since == moment.now {
                        let (policy, backoff) = (group.policy.name.clone(), backoff.clone());
                        self.notices.push(Notice::DemandBackedOff { policy, backoff });
                    }
                }
            }
        }
    }

    fn add_warnings(&self, node_groups: &NodeGroups, policies: &mut BTreeMap<Name, PolicyReport>) {
        for group in &node_groups.groups {
            let id = &group.id;
            let known = (self.accounts.get(id), self.claims.groups.get(id), self.scopes.get(&id.scope));
            if let ((Some(account), Some(claim), Some(discovery)), Some(report)) =
                (known, policies.get_mut(&group.policy.name))
            {
                report
                    .warnings
                    .extend(account.warnings(group, claim, discovery).into_iter().map(|text| (id.clone(), text)));
            }
        }
    }

    /// Why nothing may be removed, if that is so. The start of a halt is announced.
    fn halt(&mut self, moment: &StepInput, node_groups: &NodeGroups) -> Option<String> {
        let was_waiting = std::mem::take(&mut self.report.waits_for_rival);
        let stale = moment.stale.map(str::to_owned);
        if let Some(why) = stale.or_else(|| unhealthy(moment.cluster, node_groups, &self.config, moment.now)) {
            if self.report.halt.is_none() || was_waiting {
                self.notices.push(Notice::ClusterUnhealthy { why: why.clone() });
            }
            return Some(why);
        }
        // A dry run beside the other autoscaler is how people try us, so it goes on saying what it would remove.
        let why = moment.rival.filter(|_| self.config.waits_for_rival && self.config.mode == Mode::Active)?;
        if !was_waiting {
            self.notices.push(Notice::WaitingForRival { why: why.to_owned() });
        }
        self.report.waits_for_rival = true;
        Some(why.to_owned())
    }

    /// Adds each group's memory to its policy's report. This comes last in a step, so that it holds every write.
    pub(super) fn report_memory(&mut self) {
        for (id, account) in &self.accounts {
            let Some(report) = self.report.policies.get_mut(&account.policy) else { continue };
            let mut memory = account.ledger.memory();
            account.executor.remember(&mut memory);
            self.purchases.remember(id, &mut memory);
            memory.learned = self.templates.learned(id).cloned();
            report.memory.insert(id.clone(), memory);
        }
    }

    fn policy_reports(&self) -> BTreeMap<Name, PolicyReport> {
        let mut reports = BTreeMap::new();
        for policy in &self.policies {
            let discovery = self.scopes.get(&policy.scope);
            let trouble = discovery.and_then(|discovery| discovery.trouble.as_ref()).filter(|run| run.is_lasting());
            let invalid = policy.invalid.iter().chain(&policy.faults);
            let invalid = invalid.map(|message| Problem { kind: ProblemKind::InvalidSpec, message: message.clone() });
            let report = PolicyReport {
                resolved: policy.invalid.is_some()
                    || discovery.is_some_and(|known| known.has_answered(&policy.selector)),
                problems: invalid.chain(trouble.map(|run| problem(&policy.scope, &run.error))).collect(),
                ..PolicyReport::default()
            };
            reports.insert(policy.name.clone(), report);
        }
        for (policy, problem) in &self.claims.problems {
            reports.entry(policy.clone()).or_default().problems.push(problem.clone());
        }
        reports
    }

    fn back_off(&mut self, group: &Group, failure: &ScaleUpFailure, now: Timestamp) {
        let Some(account) = self.accounts.get_mut(&group.id) else { return };
        let Some(backoff) = account.ledger.back_off(failure, &group.policy.scale_up, now).cloned() else { return };
        self.notices.push(Notice::BackedOff { policy: group.policy.name.clone(), group: group.id.clone(), backoff });
        let rivals = self.claims.groups.iter().filter(|(_, claim)| claim.policy.priority >= group.policy.priority);
        for (id, _) in rivals.filter(|(id, _)| **id != group.id) {
            self.accounts.get_mut(id).into_iter().for_each(|rival| rival.ledger.extend_backoff(failure, now));
        }
    }
}

/// The failure of a group's own reads or writes that a person must hear of. A refused increase is a backoff instead.
fn lasting_trouble(account: &NodeGroupState) -> Option<&CloudError> {
    use CloudErrorKind::{Launch, Rejected};
    let writes = account.executor.troubles().filter(|run| !matches!(run.error.kind, Launch(_) | Rejected));
    account.trouble.iter().chain(writes).find(|run| run.is_lasting()).map(|run| &run.error)
}

/// Whether a plan would see the same groups in both.
fn same_prospects(one: &NodeGroups, other: &NodeGroups) -> bool {
    let is_upgrading = |group: &Group| matches!(group.upgrade, Upgrade::UnderWay(_));
    let same = |(a, b): (&Group, &Group)| {
        (&a.id, a.bounds, a.target, a.upcoming, a.uncertain, &a.blocked, &a.members)
            == (&b.id, b.bounds, b.target, b.upcoming, b.uncertain, &b.blocked, &b.members)
            && a.description == b.description
            && is_upgrading(a) == is_upgrading(b)
    };
    one.restrictions == other.restrictions
        && one.unattended == other.unattended
        && one.groups.len() == other.groups.len()
        && one.groups.iter().zip(&other.groups).all(same)
}

/// Says so if too many nodes are unready. The likely cause is then the network, and the nodes may well be busy.
fn unhealthy(cluster: &Cluster, node_groups: &NodeGroups, config: &Config, now: Timestamp) -> Option<String> {
    let (mut unready, mut all) = (0, 0);
    for node in cluster.nodes() {
        let member = node_groups.member(&node.name).map(|(_, member)| member);
        // A machine that is known to be off says nothing about the network, for better or worse.
        if node.is_shut_down() || member.is_some_and(|member| member.hold == Some(Hold::Stopped)) {
            continue;
        }
        let should_be_ready = match member {
            Some(member) => member.state == MemberState::Unready,
            None => now.duration_since(node.created) > config.scale_up.max_node_provision_time,
        };
        unready += usize::from(should_be_ready && !node.ready);
        all += 1;
    }
    (unready > config.max_unready_nodes as usize && unready as f64 > config.max_unready_share * all as f64)
        .then(|| format!("{unready} of {all} nodes are not ready"))
}
