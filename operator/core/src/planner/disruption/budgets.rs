//! How many drains may run at once: the drain budgets, and PodDisruptionBudgets counted across nodes.

use jiff::Timestamp;
use rustc_hash::FxHashMap;

use crate::{
    eviction::pods::DrainabilityRules,
    model::{Key, Name, Pod},
    node_group::{Group, MemberState},
    plan::{Inputs, UnremovableReason},
    settings::{DrainBudget, NodeCount},
};

/// The most removals in progress, empty nodes included. It bounds the calls in flight, and the harm of a mistake.
const MAX_REMOVALS: u32 = 100;

/// The drains that the budgets of the config, or of one policy, allow at once.
#[derive(Debug, Clone, Copy)]
struct Allowance {
    allowed: u32,
    used: u32,
}

impl Allowance {
    /// The strictest of the budgets that apply now, for so many nodes.
    fn new(budgets: &[DrainBudget], nodes: u32, now: Timestamp) -> Self {
        let mut allowed = u32::MAX;
        for budget in budgets {
            if budget.window.as_ref().is_none_or(|window| window.is_open(now)) {
                allowed = allowed.min(match budget.nodes {
                    NodeCount::Exactly(count) => count,
                    NodeCount::Percent(percent) => nodes.saturating_mul(percent).div_ceil(100),
                });
            }
        }
        Self { allowed, used: 0 }
    }

    fn check(&self, policy: Option<&Name>) -> Result<(), UnremovableReason> {
        if self.used < self.allowed {
            return Ok(());
        }
        Err(UnremovableReason::DrainBudget { allowed: self.allowed, policy: policy.cloned() })
    }
}

/// What one drain asks of the budgets.
#[derive(Clone, Copy)]
pub(super) struct DrainRequest<'r> {
    pub group: &'r Group,
    pub pods: &'r [&'r Pod],
    /// Whether it counts against the drain budgets. The drain of an empty node does not.
    pub is_disruptive: bool,
}

/// What the drains so far have left of every budget.
pub(super) struct DisruptionBudgets<'a> {
    removals: u32,
    cluster: Allowance,
    policies: FxHashMap<&'a Name, Allowance>,
    /// For each PodDisruptionBudget, the evictions that are still to come.
    reserved_evictions: FxHashMap<&'a Key, u32>,
}

impl<'a> DisruptionBudgets<'a> {
    pub(super) fn new(inputs: &Inputs<'a>) -> Self {
        let groups = &inputs.node_groups.groups;
        let mut nodes_by_policy = FxHashMap::<&Name, u32>::default();
        for group in groups {
            let nodes = group.members.iter().filter(|member| member.node.is_some());
            let staying = nodes.filter(|member| member.state != MemberState::Leaving);
            *nodes_by_policy.entry(&group.policy.name).or_default() += staying.count() as u32;
        }
        let mut policies = FxHashMap::default();
        for group in groups {
            let policy = &group.policy;
            let allowance = || Allowance::new(&policy.budgets, nodes_by_policy[&policy.name], inputs.now);
            policies.entry(&policy.name).or_insert_with(allowance);
        }
        let cluster = Allowance::new(&inputs.config.budgets, nodes_by_policy.values().sum(), inputs.now);
        Self { removals: 0, cluster, policies, reserved_evictions: FxHashMap::default() }
    }

    /// Checks that one more drain may begin now.
    pub(super) fn check(
        &self,
        drain: DrainRequest,
        drainability: &mut DrainabilityRules,
    ) -> Result<(), UnremovableReason> {
        if drain.is_disruptive {
            let policy = &drain.group.policy.name;
            self.cluster.check(None)?;
            self.policies[policy].check(Some(policy))?;
        }
        if self.removals >= MAX_REMOVALS {
            return Err(UnremovableReason::Queued(MAX_REMOVALS));
        }
        let mut evictions = FxHashMap::<&Key, u32>::default();
        for pod in drain.pods {
            let Some(budget) = drainability.budget_of(pod) else { continue };
            let on_this_node = evictions.entry(&budget.key).or_default();
            *on_this_node += 1;
            let is_allowed = match self.reserved_evictions.get(&budget.key) {
                Some(on_other_nodes) => on_other_nodes + *on_this_node <= budget.allowed,
                // A node that has the budget to itself may hold more pods than it allows. They leave one after another.
                None => budget.allowed > 0,
            };
            if !is_allowed {
                return Err(UnremovableReason::DisruptionBudget { pod: pod.key.clone(), budget: budget.key.clone() });
            }
        }
        Ok(())
    }

    /// Counts a drain.
    pub(super) fn add(&mut self, drain: DrainRequest, drainability: &mut DrainabilityRules<'a>) {
        self.removals += 1;
        if drain.is_disruptive {
            self.cluster.used += 1;
            if let Some(policy) = self.policies.get_mut(&drain.group.policy.name) {
                policy.used += 1;
            }
        }
        for pod in drain.pods {
            if let Some(budget) = drainability.budget_of(pod) {
                *self.reserved_evictions.entry(&budget.key).or_default() += 1;
            }
        }
    }

    /// Whether any drain that has been counted evicts workload pods.
    pub(super) fn has_disruptive_drain(&self) -> bool {
        self.cluster.used > 0
    }
}

/// When the window of any drain budget next opens or closes.
pub(super) fn next_window_change(inputs: &Inputs) -> Option<Timestamp> {
    let policy_budgets = inputs.node_groups.groups.iter().flat_map(|group| &group.policy.budgets);
    let budgets = policy_budgets.chain(&inputs.config.budgets);
    budgets.filter_map(|budget| budget.window.as_ref()?.next_change(inputs.now)).min()
}
