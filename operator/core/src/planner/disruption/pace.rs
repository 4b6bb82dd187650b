//! How many drains may run at once: the drain budgets, and PodDisruptionBudgets counted across nodes.

use jiff::Timestamp;
use rustc_hash::FxHashMap;

use super::{forecast::HeadroomForecast, rules::PodRules};
use crate::{
    model::{Key, Name, Pod},
    node_group::{Group, MemberState},
    plan::{Inputs, UnremovableReason},
    settings::{DrainBudget, NodeCount},
};

/// The most removals under way, empty nodes included. It bounds the calls in flight, and the harm of a mistake.
const MAX_REMOVALS: u32 = 100;

/// The drains that a set of budgets allows at once.
#[derive(Debug, Clone, Copy)]
struct Allowance {
    allowed: u32,
    used: u32,
}

impl Allowance {
    /// The strictest of the budgets that apply now.
    fn new(budgets: &[DrainBudget], nodes: u32, now: Timestamp) -> Self {
        let applying = budgets.iter().filter(|budget| budget.window.as_ref().is_none_or(|window| window.is_open(now)));
        let allowed = applying.map(|budget| match budget.nodes {
            NodeCount::Exactly(count) => count,
            NodeCount::Percent(percent) => nodes.saturating_mul(percent).div_ceil(100),
        });
        Self { allowed: allowed.min().unwrap_or(u32::MAX), used: 0 }
    }

    fn objection(&self, policy: Option<&Name>) -> Option<UnremovableReason> {
        (self.used >= self.allowed)
            .then(|| UnremovableReason::DrainBudget { allowed: self.allowed, policy: policy.cloned() })
    }
}

/// What the drains so far have left of every budget.
pub(super) struct DisruptionBudgets<'a> {
    pub forecast: HeadroomForecast<'a>,
    removals: u32,
    cluster: Allowance,
    policies: FxHashMap<&'a Name, Allowance>,
    /// For each PodDisruptionBudget, the evictions still to come.
    promised: FxHashMap<&'a Key, u32>,
}

impl<'a> DisruptionBudgets<'a> {
    pub(super) fn new(inputs: &Inputs<'a>, forecast: HeadroomForecast<'a>) -> Self {
        let mut sizes = FxHashMap::<&Name, (&[DrainBudget], u32)>::default();
        for group in &inputs.node_groups.groups {
            let nodes = group.members.iter().filter(|one| one.node.is_some() && one.state != MemberState::Leaving);
            sizes.entry(&group.policy.name).or_insert((&group.policy.budgets, 0)).1 += nodes.count() as u32;
        }
        let all = sizes.values().map(|(_, nodes)| nodes).sum();
        let allowance = |(name, (budgets, nodes))| (name, Allowance::new(budgets, nodes, inputs.now));
        Self {
            forecast,
            removals: 0,
            cluster: Allowance::new(&inputs.config.budgets, all, inputs.now),
            policies: sizes.into_iter().map(allowance).collect(),
            promised: FxHashMap::default(),
        }
    }

    /// Why the drain of a node with these pods must wait. It is `occupied` if it has workload pods to evict.
    pub(super) fn objection(
        &self,
        group: &Group,
        pods: &[&Pod],
        occupied: bool,
        rules: &mut PodRules,
    ) -> Option<UnremovableReason> {
        let policy = &group.policy.name;
        if occupied
            && let Some(kept) = self.cluster.objection(None).or(self.policies.get(policy)?.objection(Some(policy)))
        {
            return Some(kept);
        }
        if self.removals >= MAX_REMOVALS {
            return Some(UnremovableReason::Queued(MAX_REMOVALS));
        }
        let mut wanted = FxHashMap::<&Key, u32>::default();
        pods.iter().find_map(|pod| {
            let budget = rules.charged(pod)?;
            let (wanted, promised) = (wanted.entry(&budget.key).or_default(), self.promised.get(&budget.key));
            *wanted += 1;
            // A node that has the budget to itself may hold more pods than it allows: they leave one after another.
            let allowed = promised.map_or(budget.allowed > 0, |promised| promised + *wanted <= budget.allowed);
            (!allowed).then(|| UnremovableReason::DisruptionBudget { pod: pod.key.clone(), budget: budget.key.clone() })
        })
    }

    /// Whether any drain that has been counted has workload pods to evict.
    pub(super) fn is_moving_pods(&self) -> bool {
        self.cluster.used > 0
    }

    /// Counts a drain.
    pub(super) fn admit(&mut self, group: &Group, pods: &[&Pod], occupied: bool, rules: &mut PodRules<'a>) {
        self.removals += 1;
        self.cluster.used += u32::from(occupied);
        if let Some(policy) = self.policies.get_mut(&group.policy.name) {
            policy.used += u32::from(occupied);
        }
        for budget in pods.iter().filter_map(|pod| rules.charged(pod)) {
            *self.promised.entry(&budget.key).or_default() += 1;
        }
    }
}

/// When a budget's window next opens or closes.
pub(super) fn next_change(inputs: &Inputs) -> Option<Timestamp> {
    let budgets =
        inputs.node_groups.groups.iter().flat_map(|group| &group.policy.budgets).chain(&inputs.config.budgets);
    budgets.filter_map(|budget| budget.window.as_ref()?.next_change(inputs.now)).min()
}
