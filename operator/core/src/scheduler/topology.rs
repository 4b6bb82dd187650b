//! The rules about pods on other nodes: affinity, anti-affinity and topology spread.

use rustc_hash::FxHashMap;

use super::{
    NodeIx,
    bars::Crowd,
    counters::{CounterIx, Counters, Scope, Subject, is_about},
    failure::{FilterFailure, Refusal, require},
    nodes::Nodes,
};
use crate::model::{Class, Constraints, PodTerm, Requirement, Selector, Spread, Test};

/// The counters that each class is judged by.
#[derive(Debug, Default)]
pub(super) struct Topology(FxHashMap<Class, Rules>);

impl Topology {
    pub fn check<R: Refusal>(
        &mut self,
        pod: &Class,
        node: NodeIx,
        counters: &mut Counters,
        nodes: &Nodes,
    ) -> Result<(), R> {
        let Some(rules) = self.rules(pod, counters, nodes) else { return Ok(()) };
        rules.check_spread(&pod.constraints.spread, node, counters, nodes)?;
        rules.check_affinity(node, counters)
    }

    /// What a pod is judged by, unless no pod on another node can matter to it.
    pub fn rules(&mut self, pod: &Class, counters: &mut Counters, nodes: &Nodes) -> Option<&Rules> {
        let Constraints { affinity, anti_affinity, spread, .. } = &*pod.constraints;
        let terms = counters.cluster.pod_index.term_count() + counters.changes.term_count();
        if terms == 0 && affinity.is_empty() && anti_affinity.is_empty() && spread.is_empty() {
            return None;
        }
        let rules = self.0.entry(pod.clone()).or_insert_with(|| Rules::new(pod, counters, nodes));
        // A simulation never forgets a term, so their number tells whether a pod with a new one has been placed.
        if rules.terms_seen != terms {
            rules.shunned_by = shunned_by(pod, counters, nodes);
            rules.terms_seen = terms;
        }
        Some(rules)
    }
}

#[derive(Debug)]
pub(super) struct Rules {
    /// One for each term, all of them counting the pods that match every term.
    affinity: Vec<CounterIx>,
    /// Whether the pod matches its own affinity, so that the first replica may go anywhere.
    may_go_first: bool,
    anti_affinity: Vec<CounterIx>,
    /// One for each constraint, and whether the pod itself counts.
    spread: Vec<(CounterIx, bool)>,
    shunned_by: Vec<CounterIx>,
    terms_seen: usize,
}

impl Rules {
    fn new(pod: &Class, counters: &mut Counters, nodes: &Nodes) -> Self {
        let rules = &*pod.constraints;
        let may_go_first = rules.affinity.iter().all(|term| is_about(term, pod, counters.cluster));
        let mut matching = |terms: Vec<PodTerm>, by: &PodTerm| {
            counters.counter(Subject::Matching(terms), Scope::all(&by.topology_key), nodes)
        };
        let affinity = rules.affinity.iter().map(|term| matching(rules.affinity.clone(), term)).collect();
        let anti_affinity = rules.anti_affinity.iter().map(|term| matching(vec![term.clone()], term)).collect();
        let spread = rules.spread.iter().map(|spread| {
            let subject = Subject::Live(pod.namespace.clone(), spread.selector.clone().unwrap_or_default());
            let counts_itself = spread.selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels));
            (counters.counter(subject, spread_scope(spread, rules), nodes), counts_itself)
        });
        Self { affinity, may_go_first, anti_affinity, spread: spread.collect(), shunned_by: Vec::new(), terms_seen: 0 }
    }

    /// Its spread and anti-affinity, and that of others about it, as limits on what a domain may hold just now.
    pub fn crowds(&self, constraints: &[Spread], counters: &Counters) -> impl Iterator<Item = Crowd> {
        let spread = constraints.iter().zip(&self.spread).map(|(spread, &(counter, counts_itself))| {
            let fewest = i64::from(counters.fewest(counter, spread.min_domains));
            Crowd { counter, most: fewest + i64::from(spread.max_skew) - i64::from(counts_itself) }
        });
        spread.chain(self.anti_affinity.iter().chain(&self.shunned_by).map(|&counter| Crowd { counter, most: 0 }))
    }

    /// A counter that must show a pod in the node's domain.
    pub fn company(&self, counters: &Counters) -> Option<CounterIx> {
        self.affinity.first().copied().filter(|_| !self.is_first(counters))
    }

    fn is_first(&self, counters: &Counters) -> bool {
        self.may_go_first && self.affinity.iter().all(|counter| counters.is_empty(*counter))
    }

    fn check_spread<R: Refusal>(
        &self,
        constraints: &[Spread],
        node: NodeIx,
        counters: &Counters,
        nodes: &Nodes,
    ) -> Result<(), R> {
        for (spread, (counter, counts_itself)) in constraints.iter().zip(&self.spread) {
            // The node has passed the pod's selectors and taints, so only a missing key can keep it out of scope.
            let Some(pods) = counters.around(*counter, node) else {
                return Err(R::because(|| {
                    let host = nodes.slots[node.at()].host();
                    let missing = constraints.iter().find(|spread| host.label(&spread.topology_key).is_none());
                    FilterFailure::NoTopologyLabel(missing.unwrap_or(spread).topology_key.clone())
                }));
            };
            let (pods, fewest) = (pods + u32::from(*counts_itself), counters.fewest(*counter, spread.min_domains));
            require(pods.saturating_sub(fewest) <= spread.max_skew, || FilterFailure::Spread {
                key: spread.topology_key.clone(),
                pods,
                fewest,
                max_skew: spread.max_skew,
            })?;
        }
        Ok(())
    }

    fn check_affinity<R: Refusal>(&self, node: NodeIx, counters: &Counters) -> Result<(), R> {
        let key = |counter: &CounterIx| counters.key(*counter).clone();
        let is_first = self.is_first(counters);
        for counter in &self.affinity {
            let pods = counters.around(*counter, node);
            require(pods.is_some(), || FilterFailure::NoTopologyLabel(key(counter)))?;
            require(is_first || pods != Some(0), || FilterFailure::Affinity(key(counter)))?;
        }
        let is_clear = |counter: &CounterIx| counters.around(*counter, node).is_none_or(|pods| pods == 0);
        for counter in &self.anti_affinity {
            require(is_clear(counter), || FilterFailure::AntiAffinity(key(counter)))?;
        }
        self.shunned_by
            .iter()
            .try_for_each(|counter| require(is_clear(counter), || FilterFailure::ExistingPodAntiAffinity(key(counter))))
    }
}

/// The nodes that count for a constraint: those that have every constraint's key and pass its two policies.
fn spread_scope(spread: &Spread, rules: &Constraints) -> Scope {
    let other_keys = rules.spread.iter().filter(|other| other.topology_key != spread.topology_key);
    let other_keys = other_keys.map(|other| Requirement { key: other.topology_key.clone(), test: Test::Exists });
    let selected = rules.node_selector.0.iter().filter(|_| spread.honor_affinity).cloned();
    Scope {
        key: spread.topology_key.clone(),
        selector: Selector(other_keys.chain(selected).collect()),
        affinity: rules.node_affinity.clone().filter(|_| spread.honor_affinity),
        tolerations: spread.honor_taints.then(|| rules.tolerations.clone()),
    }
}

/// Counters of the pods whose anti-affinity is about this one.
fn shunned_by(pod: &Class, counters: &mut Counters, nodes: &Nodes) -> Vec<CounterIx> {
    let cluster = counters.cluster;
    let terms = cluster.pod_index.terms_about(&pod.labels).chain(counters.changes.terms_about(&pod.labels));
    let terms: Vec<_> = terms.filter(|term| is_about(term, pod, cluster)).cloned().collect();
    let count = |term: std::sync::Arc<PodTerm>| {
        let scope = Scope::all(&term.topology_key);
        counters.counter(Subject::Carrying(term), scope, nodes)
    };
    let mut found: Vec<_> = terms.into_iter().map(count).collect();
    // By key, so that the reason given does not depend on the order in which pods were seen.
    found.sort_by_key(|counter| (counters.key(*counter), *counter));
    found.dedup();
    found
}
