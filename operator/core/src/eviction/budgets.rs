//! Finds the PodDisruptionBudgets that cover a pod.

use rustc_hash::FxHashMap;

use crate::{
    cluster::{Cluster, pod_index::SelectorIndex},
    model::{DisruptionBudget, Key, Name, PodClass},
};

/// The PodDisruptionBudgets that cover a pod. It looks at every budget of the namespace, so a caller with many pods
/// uses a [`BudgetIndex`].
pub(crate) fn budgets_covering<'a>(cluster: &'a Cluster, pod: &PodClass) -> impl Iterator<Item = &'a DisruptionBudget> {
    budgets_in(cluster, &pod.namespace).filter(|budget| covers(budget, pod))
}

fn budgets_in<'a>(cluster: &'a Cluster, namespace: &Name) -> impl Iterator<Item = &'a DisruptionBudget> {
    let first_key = Key::new(namespace.clone(), "");
    let budgets = cluster.budgets.range(first_key..).map(|(_, budget)| budget);
    budgets.take_while(move |budget| budget.key.namespace == *namespace)
}

fn covers(budget: &DisruptionBudget, pod: &PodClass) -> bool {
    budget.selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels))
}

/// The budgets that cover a pod.
#[derive(Clone, Copy)]
pub(super) enum Coverage<'a> {
    None,
    One(&'a DisruptionBudget),
    Several,
}

/// The budgets of each namespace, indexed by selector when a pod of that namespace is first looked up.
pub(super) struct BudgetIndex<'a> {
    cluster: &'a Cluster,
    namespaces: FxHashMap<Name, SelectorIndex<&'a DisruptionBudget>>,
}

impl<'a> BudgetIndex<'a> {
    pub(super) fn new(cluster: &'a Cluster) -> Self {
        Self { cluster, namespaces: FxHashMap::default() }
    }

    pub(super) fn coverage(&mut self, pod: &PodClass) -> Coverage<'a> {
        let index = self.namespaces.entry(pod.namespace.clone()).or_insert_with(|| {
            let mut index = SelectorIndex::default();
            for budget in budgets_in(self.cluster, &pod.namespace) {
                if let Some(selector) = &budget.selector {
                    index.insert(selector, budget);
                }
            }
            index
        });
        let mut budgets = index.candidates(&pod.labels).filter(|budget| covers(budget, pod));
        match (budgets.next(), budgets.next()) {
            (None, _) => Coverage::None,
            (Some(budget), None) => Coverage::One(budget),
            (Some(_), Some(_)) => Coverage::Several,
        }
    }
}
