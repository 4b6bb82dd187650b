//! `InterPodAffinity`: the pod's required affinity and anti-affinity, and the anti-affinity of other pods to it.

use crate::{
    cluster::Cluster,
    model::Class,
    scheduler::{
        NodeIx,
        counters::{CounterIx, Counters, DomainLimit, PodQuery, Topology, term_matches},
        failure::{FilterError, FilterFailure, reject},
        node_info::NodeInfos,
    },
};

/// The filter for one class of pod.
#[derive(Debug)]
pub(super) struct InterPodAffinity {
    /// A counter for each term's topology key. As in kube-scheduler, a pod counts only if it matches every term.
    affinity: Vec<CounterIx>,
    matches_own_affinity: bool,
    /// A counter for each term.
    anti_affinity: Vec<CounterIx>,
    /// Counters of the pods that have anti-affinity to this one.
    existing_anti_affinity: Vec<CounterIx>,
    /// How many anti-affinity terms the simulation knew when `existing_anti_affinity` was made.
    terms_seen: usize,
}

impl InterPodAffinity {
    /// Call [`Self::refresh_existing_anti_affinity`] before each use.
    pub fn new(pod: &Class, cluster: &Cluster, counters: &mut Counters, nodes: &NodeInfos) -> Self {
        let constraints = &*pod.constraints;
        let mut affinity = Vec::new();
        for term in &constraints.affinity {
            let query = PodQuery::MatchingTerms(constraints.affinity.clone());
            affinity.push(counters.get_or_create(query, Topology::of_all_nodes(&term.topology_key), nodes));
        }
        let mut anti_affinity = Vec::new();
        for term in &constraints.anti_affinity {
            let query = PodQuery::MatchingTerms(vec![term.clone()]);
            anti_affinity.push(counters.get_or_create(query, Topology::of_all_nodes(&term.topology_key), nodes));
        }
        Self {
            affinity,
            matches_own_affinity: constraints.affinity.iter().all(|term| term_matches(term, pod, cluster)),
            anti_affinity,
            existing_anti_affinity: Vec::new(),
            terms_seen: 0,
        }
    }

    /// Looks again for pods with anti-affinity to this one, if a pod with a new term has been placed.
    #[inline]
    pub fn refresh_existing_anti_affinity(&mut self, pod: &Class, counters: &mut Counters, nodes: &NodeInfos) {
        let terms = counters.anti_affinity_term_count();
        if self.terms_seen != terms {
            self.existing_anti_affinity = existing_anti_affinity(pod, counters, nodes);
            self.terms_seen = terms;
        }
    }

    pub fn check<E: FilterError>(&self, node: NodeIx, counters: &Counters) -> Result<(), E> {
        let key = |counter| counters.topology_key(counter).clone();
        let is_first_replica = self.is_first_replica(counters);
        for &counter in &self.affinity {
            match counters.pods_in_domain(counter, node) {
                None => return reject(|| FilterFailure::NoTopologyLabel(key(counter))),
                Some(0) if !is_first_replica => return reject(|| FilterFailure::Affinity(key(counter))),
                Some(_) => {}
            }
        }
        let has_pods = |counter| counters.pods_in_domain(counter, node).is_some_and(|pods| pods > 0);
        for &counter in &self.anti_affinity {
            if has_pods(counter) {
                return reject(|| FilterFailure::AntiAffinity(key(counter)));
            }
        }
        for &counter in &self.existing_anti_affinity {
            if has_pods(counter) {
                return reject(|| FilterFailure::ExistingPodAntiAffinity(key(counter)));
            }
        }
        Ok(())
    }

    /// Anti-affinity in both directions, as limits on what a domain may hold.
    pub fn limits(&self) -> impl Iterator<Item = DomainLimit> {
        let counters = self.anti_affinity.iter().chain(&self.existing_anti_affinity);
        counters.map(|&counter| DomainLimit { counter, max_pods: 0 })
    }

    /// A counter that must show a pod in the node's domain.
    pub fn required_counter(&self, counters: &Counters) -> Option<CounterIx> {
        if self.is_first_replica(counters) { None } else { self.affinity.first().copied() }
    }

    /// The first of some pods with affinity to each other may go anywhere, or none of them could ever start.
    fn is_first_replica(&self, counters: &Counters) -> bool {
        self.matches_own_affinity && self.affinity.iter().all(|counter| counters.is_empty(*counter))
    }
}

fn existing_anti_affinity(pod: &Class, counters: &mut Counters, nodes: &NodeInfos) -> Vec<CounterIx> {
    let mut found = Vec::new();
    for term in counters.anti_affinity_terms_matching(pod) {
        let topology = Topology::of_all_nodes(&term.topology_key);
        found.push(counters.get_or_create(PodQuery::WithAntiAffinity(term), topology, nodes));
    }
    // Sorted by key, so that the reason given does not depend on the order in which pods were seen.
    found.sort_by_key(|counter| (counters.topology_key(*counter), *counter));
    found.dedup();
    found
}
