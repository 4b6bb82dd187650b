//! `PodTopologySpread`: the node's domain may not get more than `maxSkew` pods ahead of the emptiest domain.

use crate::{
    model::{Class, Constraints, Requirement, Selector, Spread, Test},
    scheduler::{
        NodeIx,
        counters::{CounterIx, Counters, DomainLimit, PodQuery, Topology},
        failure::{FilterError, FilterFailure, reject},
        node_info::{NodeInfo, NodeInfos},
    },
};

/// The filter for one class of pod.
#[derive(Debug)]
pub(super) struct PodTopologySpread {
    constraints: Vec<CountedConstraint>,
}

#[derive(Debug)]
struct CountedConstraint {
    counter: CounterIx,
    /// Whether the pod matches the constraint's selector, and so adds to the domain that it goes to.
    counts_itself: bool,
    max_skew: u32,
    min_domains: u32,
}

impl PodTopologySpread {
    pub fn new(pod: &Class, counters: &mut Counters, nodes: &NodeInfos) -> Self {
        let mut constraints = Vec::with_capacity(pod.constraints.spread.len());
        for spread in &pod.constraints.spread {
            let selector = spread.selector.clone().unwrap_or_default();
            let query = PodQuery::Spread { namespace: pod.namespace.clone(), selector };
            constraints.push(CountedConstraint {
                counter: counters.get_or_create(query, eligible_nodes(spread, &pod.constraints), nodes),
                counts_itself: spread.selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels)),
                max_skew: spread.max_skew,
                min_domains: spread.min_domains,
            });
        }
        Self { constraints }
    }

    pub fn check<E: FilterError>(&self, node: NodeIx, info: &NodeInfo, counters: &Counters) -> Result<(), E> {
        for &CountedConstraint { counter, counts_itself, max_skew, min_domains } in &self.constraints {
            let Some(pods_before) = counters.pods_in_domain(counter, node) else {
                // The node has passed the pod's selectors and taints, so it must lack the key of some constraint.
                return reject(|| {
                    let mut keys = self.constraints.iter().map(|other| counters.topology_key(other.counter));
                    let missing = keys.find(|key| info.view().label(key).is_none());
                    FilterFailure::NoTopologyLabel(missing.unwrap_or(counters.topology_key(counter)).clone())
                });
            };
            let pods = pods_before + u32::from(counts_itself);
            let fewest = counters.global_minimum(counter, min_domains);
            if pods.saturating_sub(fewest) > max_skew {
                let key = counters.topology_key(counter);
                return reject(|| FilterFailure::Spread { key: key.clone(), pods, fewest, max_skew });
            }
        }
        Ok(())
    }

    /// Each constraint as a limit on what a domain may hold just now.
    pub fn limits(&self, counters: &Counters) -> impl Iterator<Item = DomainLimit> {
        self.constraints.iter().map(|&CountedConstraint { counter, counts_itself, max_skew, min_domains }| {
            let fewest = counters.global_minimum(counter, min_domains);
            DomainLimit { counter, max_pods: i64::from(fewest) + i64::from(max_skew) - i64::from(counts_itself) }
        })
    }
}

/// The nodes that count for a constraint: those that have the key of every constraint of the pod, and that pass its
/// `nodeAffinityPolicy` and `nodeTaintsPolicy`.
fn eligible_nodes(spread: &Spread, constraints: &Constraints) -> Topology {
    let mut requirements = Vec::new();
    for other in &constraints.spread {
        if other.topology_key != spread.topology_key {
            requirements.push(Requirement { key: other.topology_key.clone(), test: Test::Exists });
        }
    }
    let mut node_affinity = None;
    if spread.honor_affinity {
        requirements.extend_from_slice(&constraints.node_selector.0);
        node_affinity = constraints.node_affinity.clone();
    }
    Topology {
        key: spread.topology_key.clone(),
        node_selector: Selector(requirements),
        node_affinity,
        tolerations: spread.honor_taints.then(|| constraints.tolerations.clone()),
    }
}
