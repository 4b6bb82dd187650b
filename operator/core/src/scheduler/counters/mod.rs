//! Counts of pods in each topology domain, for affinity, anti-affinity and topology spread.
//!
//! kube-scheduler counts afresh for every pod. A plan tries far too many pods for that, so a counter is made when a
//! filter first asks for it, and is kept up to date from then on.

mod domains;
mod pod_query;

use std::{collections::BTreeMap, sync::Arc};

use rustc_hash::FxHashMap;

use self::domains::{DomainIx, DomainNames, NodesByLabel, Partition};
pub(super) use self::{
    domains::Topology,
    pod_query::{PodQuery, term_matches},
};
use super::{NodeIx, node_info::NodeInfos};
use crate::{
    cluster::{
        Cluster,
        pod_index::{PodCount, PodIndex, SelectorIndex, distinct},
    },
    model::{Class, Name, PodTerm},
};

/// Names one of the [`Counters`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct CounterIx(usize);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
struct PartitionIx(usize);

/// The most pods that a counter may show in a node's domain, if a pod is to go there.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct DomainLimit {
    pub counter: CounterIx,
    pub max_pods: i64,
}

/// How many pods of one query are in each domain of one partition.
#[derive(Debug)]
struct Counter {
    query: PodQuery,
    partition: PartitionIx,
    /// Only the domains that have pods.
    pods_by_domain: FxHashMap<DomainIx, i32>,
    /// How many of those domains have each number of pods, so the first key is the minimum. Only spread needs it.
    histogram: BTreeMap<i32, u32>,
}

impl Counter {
    fn new(query: PodQuery, partition: PartitionIx) -> Self {
        Self { query, partition, pods_by_domain: FxHashMap::default(), histogram: BTreeMap::new() }
    }

    fn add(&mut self, domain: DomainIx, change: PodCount) {
        let is_spread = matches!(self.query, PodQuery::Spread { .. });
        let pods = self.pods_by_domain.entry(domain).or_default();
        let before = *pods;
        let after = before + if is_spread { change.live } else { change.all };
        *pods = after;
        if after == 0 {
            self.pods_by_domain.remove(&domain);
        }
        if is_spread {
            self.move_in_histogram(before, after);
        }
    }

    fn move_in_histogram(&mut self, before: i32, after: i32) {
        if after != 0 {
            *self.histogram.entry(after).or_default() += 1;
        }
        if let Some(domains) = self.histogram.get_mut(&before) {
            *domains -= 1;
            if *domains == 0 {
                self.histogram.remove(&before);
            }
        }
    }
}

/// Every counter of a simulation.
#[derive(Debug)]
pub(super) struct Counters<'a> {
    cluster: &'a Cluster,
    /// How the simulation's pods differ from the cluster's own index, on removed nodes too.
    changes: PodIndex<NodeIx>,
    domain_names: DomainNames,
    nodes_by_label: NodesByLabel,
    partitions: Vec<Partition>,
    partition_by_topology: FxHashMap<Topology, PartitionIx>,
    counters: Vec<Counter>,
    by_query: FxHashMap<(PodQuery, PartitionIx), CounterIx>,
    /// With `by_anti_affinity`, this finds the counters that a pod may count for, without trying them all.
    by_selector: SelectorIndex<CounterIx>,
    by_anti_affinity: FxHashMap<Arc<PodTerm>, CounterIx>,
}

impl<'a> Counters<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self {
            cluster,
            changes: PodIndex::default(),
            domain_names: DomainNames::default(),
            nodes_by_label: NodesByLabel::default(),
            partitions: Vec::new(),
            partition_by_topology: FxHashMap::default(),
            counters: Vec::new(),
            by_query: FxHashMap::default(),
            by_selector: SelectorIndex::default(),
            by_anti_affinity: FxHashMap::default(),
        }
    }

    /// The counter of these pods over these nodes. Making one takes time in proportion to the pods that it counts.
    pub fn get_or_create(&mut self, query: PodQuery, topology: Topology, nodes: &NodeInfos) -> CounterIx {
        let key = (query, self.get_or_create_partition(topology, nodes));
        if let Some(known) = self.by_query.get(&key) {
            return *known;
        }
        let (query, partition) = &key;
        let index = CounterIx(self.counters.len());
        self.counters.push(self.count_afresh(query, *partition, nodes));
        if let PodQuery::WithAntiAffinity(term) = query {
            self.by_anti_affinity.insert(term.clone(), index);
        } else if let Some(selector) = query.selector() {
            self.by_selector.insert(selector, index);
        }
        self.by_query.insert(key, index);
        index
    }

    fn get_or_create_partition(&mut self, topology: Topology, nodes: &NodeInfos) -> PartitionIx {
        *self.partition_by_topology.entry(topology).or_insert_with_key(|topology| {
            let mut partition = Partition::new(topology.clone());
            for node in self.nodes_by_label.candidates(topology, nodes) {
                partition.add_node(node, nodes[node].view(), &mut self.domain_names);
            }
            self.partitions.push(partition);
            PartitionIx(self.partitions.len() - 1)
        })
    }

    fn count_afresh(&self, query: &PodQuery, partition: PartitionIx, nodes: &NodeInfos) -> Counter {
        let mut counter = Counter::new(query.clone(), partition);
        let mut add = |node, pods| {
            if let Some(domain) = self.partitions[partition.0].domain_of(node) {
                counter.add(domain, pods);
            }
        };
        let real_pods = &self.cluster.pod_index;
        for class in query.classes_in(real_pods, self.cluster) {
            for (name, pods) in real_pods.nodes_of(class) {
                if let Some(node) = nodes.find(name) {
                    add(node, pods);
                }
            }
        }
        for class in query.classes_in(&self.changes, self.cluster) {
            for (node, pods) in self.changes.nodes_of(class) {
                add(*node, pods);
            }
        }
        counter
    }

    /// Notes that a pod has come to a node or left it.
    pub fn record_pod(&mut self, pod: &Class, node: NodeIx, change: PodCount) {
        self.changes.add(pod, &node, change);
        self.update_counters(pod, node, change);
    }

    /// Makes the pods that a new node starts with known to later counters (`1`), or takes that back (`-1`).
    pub fn index_template_pods(&mut self, node: NodeIx, nodes: &NodeInfos, change: i32) {
        for pod in nodes[node].template_pods() {
            self.changes.add(pod, &node, PodCount::of(change, false));
        }
    }

    /// Takes a node and its pods into every count.
    pub fn add_node(&mut self, node: NodeIx, nodes: &NodeInfos) {
        let view = nodes[node].view();
        for partition in &mut self.partitions {
            partition.add_node(node, view, &mut self.domain_names);
        }
        self.update_counters_for_node(node, nodes, 1);
    }

    /// Takes a node and its pods out of every count.
    pub fn remove_node(&mut self, node: NodeIx, nodes: &NodeInfos) {
        self.update_counters_for_node(node, nodes, -1);
        for partition in &mut self.partitions {
            partition.remove_node(node);
        }
    }

    fn update_counters_for_node(&mut self, node: NodeIx, nodes: &NodeInfos, change: i32) {
        if self.counters.is_empty() {
            return;
        }
        for pod in nodes[node].remaining_bound_pods() {
            self.update_counters(&pod.class, node, PodCount::of(change, pod.deleting.is_some()));
        }
        for pod in nodes[node].simulated_pods() {
            self.update_counters(pod, node, PodCount::of(change, false));
        }
    }

    fn update_counters(&mut self, pod: &Class, node: NodeIx, change: PodCount) {
        let of_own_terms = distinct(&pod.constraints.anti_affinity).filter_map(|term| self.by_anti_affinity.get(term));
        for index in self.by_selector.candidates(&pod.labels).chain(of_own_terms) {
            let counter = &mut self.counters[index.0];
            if let Some(domain) = self.partitions[counter.partition.0].domain_of(node)
                && counter.query.matches(pod, self.cluster)
            {
                counter.add(domain, change);
            }
        }
    }

    /// Whether a node's taints bear on any count.
    pub fn depend_on_taints(&self) -> bool {
        self.partitions.iter().any(|partition| partition.topology.tolerations.is_some())
    }

    /// How many anti-affinity terms real and simulated pods have. It never falls, since a simulation forgets no term.
    pub fn anti_affinity_term_count(&self) -> usize {
        self.cluster.pod_index.term_count() + self.changes.term_count()
    }

    /// The anti-affinity terms of real and simulated pods that match this pod. A term may be listed twice.
    pub fn anti_affinity_terms_matching(&self, pod: &Class) -> Vec<Arc<PodTerm>> {
        let candidates = self.cluster.pod_index.terms_about(&pod.labels).chain(self.changes.terms_about(&pod.labels));
        candidates.filter(|term| term_matches(term, pod, self.cluster)).cloned().collect()
    }

    /// The label whose values are a counter's domains.
    pub fn topology_key(&self, counter: CounterIx) -> &Name {
        &self.partition_of(counter).topology.key
    }

    /// How many pods are in a node's domain, if it is in one.
    pub fn pods_in_domain(&self, counter: CounterIx, node: NodeIx) -> Option<u32> {
        let domain = self.partition_of(counter).domain_of(node)?;
        Some(self.counters[counter.0].pods_by_domain.get(&domain).map_or(0, |pods| pods.unsigned_abs()))
    }

    /// Whether a node is the only one in its domain.
    pub fn is_alone_in_domain(&self, counter: CounterIx, node: NodeIx) -> bool {
        self.partition_of(counter).is_alone_in_domain(node)
    }

    /// The domains that have pods, in no fixed order.
    pub fn occupied_domains(&self, counter: CounterIx) -> impl ExactSizeIterator<Item = &Name> {
        self.counters[counter.0].pods_by_domain.keys().map(|domain| self.domain_names.value(*domain))
    }

    /// Whether no domain has a pod.
    pub fn is_empty(&self, counter: CounterIx) -> bool {
        self.counters[counter.0].pods_by_domain.is_empty()
    }

    /// How many pods the emptiest domain has, or zero while there are fewer domains than `min_domains`.
    pub fn global_minimum(&self, counter: CounterIx, min_domains: u32) -> u32 {
        let domains = self.partition_of(counter).domain_count();
        let counter = &self.counters[counter.0];
        let has_empty_domain = counter.pods_by_domain.len() < domains;
        if has_empty_domain || domains < min_domains as usize {
            return 0;
        }
        counter.histogram.first_key_value().map_or(0, |(pods, _)| pods.unsigned_abs())
    }

    fn partition_of(&self, counter: CounterIx) -> &Partition {
        &self.partitions[self.counters[counter.0].partition.0]
    }
}
