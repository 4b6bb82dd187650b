//! Which policy manages which group.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use super::{Problem, ProblemKind, discovery::Discovery};
use crate::{
    cloud::{GroupId, MatchedBy, Scope},
    model::Name,
    settings::Policy,
};

/// The most groups that a policy may match: beyond this, its status would not fit in etcd.
pub const MAX_GROUPS_PER_POLICY: usize = 200;

/// A policy's hold on a group.
#[derive(Debug, Clone)]
pub(super) struct Claim {
    pub policy: Arc<Policy>,
    pub by: MatchedBy,
}

/// Who has what, and what each policy lacks.
#[derive(Debug, Default)]
pub(super) struct GroupOwners {
    pub groups: BTreeMap<GroupId, Claim>,
    pub problems: Vec<(Name, Problem)>,
}

impl GroupOwners {
    /// Gives each listed group to its best claimant. A policy that matches too many keeps those that it `had`.
    pub fn settle(
        policies: &[Arc<Policy>],
        scopes: &BTreeMap<Scope, Discovery>,
        had: impl Fn(&Name, &GroupId) -> bool,
    ) -> Self {
        let mut claims = Self::default();
        let mut by_age: Vec<_> = policies.iter().collect();
        by_age.sort_by_key(|policy| (policy.created, &policy.name));
        let mut bids = Vec::new();
        for policy in by_age {
            let Some(discovery) = scopes.get(&policy.scope) else { continue };
            let found = discovery.found.iter();
            let matched: Vec<_> =
                found.filter_map(|(id, tags)| Some((id, policy.selector.matches(&id.name, tags)?))).collect();
            if discovery.listed.contains(&policy.selector) {
                claims.report_missing(policy, &matched);
            }
            bids.extend(matched.into_iter().map(|(id, by)| (id, Claim { policy: policy.clone(), by })));
        }
        bids.sort_by_key(|(_, claim)| Reverse(claim.by));
        for (id, bid) in bids {
            let winner = claims.groups.entry(id.clone()).or_insert_with(|| bid.clone());
            if winner.by == bid.by && winner.policy.name != bid.policy.name {
                let message = format!("{id} is managed by the older policy {}", winner.policy.name);
                claims.report(&bid.policy, ProblemKind::Conflict, message);
            }
        }
        policies.iter().for_each(|policy| claims.cap(policy, &had));
        claims
    }

    fn report_missing(&mut self, policy: &Policy, matched: &[(&GroupId, MatchedBy)]) {
        let selector = &policy.selector;
        for name in selector.names.iter().filter(|name| !matched.iter().any(|(id, _)| selector.same(&id.name, name))) {
            self.report(policy, ProblemKind::GroupNotFound, format!("there is no group {}/{name}", policy.scope));
        }
        if matched.is_empty() && selector.names.is_empty() {
            self.report(policy, ProblemKind::GroupNotFound, format!("no group in {} matches", policy.scope));
        }
    }

    fn cap(&mut self, policy: &Policy, had: impl Fn(&Name, &GroupId) -> bool) {
        let count = self.groups.values().filter(|claim| claim.policy.name == policy.name).count();
        if count > MAX_GROUPS_PER_POLICY {
            self.groups.retain(|id, claim| claim.policy.name != policy.name || had(&policy.name, id));
            let message = format!(
                "{count} groups match and the limit is {MAX_GROUPS_PER_POLICY}, so it takes on no further ones"
            );
            self.report(policy, ProblemKind::TooManyGroups, message);
        }
    }

    fn report(&mut self, policy: &Policy, kind: ProblemKind, message: String) {
        self.problems.push((policy.name.clone(), Problem { kind, message }));
    }
}
