//! Counts of pods per topology domain. Each is made when a rule first asks for it, and kept true from then on.

use std::{collections::BTreeMap, sync::Arc};

use rustc_hash::FxHashMap;

use super::{NodeIx, host::Host, nodes::Nodes};
use crate::{
    cluster::{
        Cluster,
        pod_index::{PodCount, PodIndex, SelectorIndex, distinct},
    },
    model::{Class, Name, NodeTerm, PodClass, PodTerm, Requirement, Selector, Toleration},
};

/// The label that the API server gives every namespace.
const NAMESPACE_LABEL: &str = "kubernetes.io/metadata.name";

/// Which nodes take part in a count, and the label that sorts them into domains.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Scope {
    pub key: Name,
    pub selector: Selector,
    pub affinity: Option<Vec<NodeTerm>>,
    /// If given, nodes with other taints are left out.
    pub tolerations: Option<Vec<Toleration>>,
}

impl Scope {
    /// Every node that has the label.
    pub fn all(key: &Name) -> Self {
        Self { key: key.clone(), selector: Selector::default(), affinity: None, tolerations: None }
    }

    fn domain_of<'n>(&self, host: Host<'n>) -> Option<&'n Name> {
        host.label(&self.key).filter(|_| {
            host.meets(&self.selector)
                && host.meets_affinity(self.affinity.as_deref())
                && self.tolerations.as_ref().is_none_or(|tolerations| host.untolerated(tolerations).is_none())
        })
    }
}

/// Which pods a counter counts.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Subject {
    /// Those that match all of these terms.
    Matching(Vec<PodTerm>),
    /// Those that carry this anti-affinity term.
    Carrying(Arc<PodTerm>),
    /// Those in this namespace that match and are not terminating.
    Live(Name, Selector),
}

impl Subject {
    fn selector(&self) -> Option<&Selector> {
        match self {
            Self::Matching(terms) => terms.first()?.selector.as_ref(),
            Self::Carrying(_) => None,
            // To the scheduler an empty spread selector counts no pod, though it matches all.
            Self::Live(_, selector) => Some(selector).filter(|selector| !selector.0.is_empty()),
        }
    }

    fn covers(&self, pod: &PodClass, cluster: &Cluster) -> bool {
        match self {
            Self::Matching(terms) => terms.iter().all(|term| is_about(term, pod, cluster)),
            Self::Carrying(term) => pod.constraints.anti_affinity.contains(term),
            Self::Live(namespace, selector) => pod.namespace == *namespace && selector.matches(&pod.labels),
        }
    }

    fn classes<'c, N: Clone + Eq + std::hash::Hash>(
        &self,
        census: &'c PodIndex<N>,
        cluster: &Cluster,
    ) -> Vec<&'c Class> {
        let mut classes = match self {
            Self::Carrying(term) => census.carriers(term),
            _ => self.selector().map(|selector| census.candidates(selector)).unwrap_or_default(),
        };
        classes.retain(|class| self.covers(class, cluster));
        classes
    }
}

/// Whether an affinity term matches a pod.
pub(super) fn is_about(term: &PodTerm, pod: &PodClass, cluster: &Cluster) -> bool {
    let selects_namespace = |selector: &Selector| match cluster.namespaces.get(&pod.namespace) {
        Some(labels) => selector.matches(labels),
        None => (selector.0.iter())
            .all(|Requirement { key, test }| test.passes((*key == NAMESPACE_LABEL).then_some(&pod.namespace))),
    };
    term.selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels))
        && (term.namespaces.contains(&pod.namespace) || term.namespace_selector.as_ref().is_some_and(selects_namespace))
}

type Domain = u32;

/// Numbers the label values that are domains.
#[derive(Debug, Default)]
struct Domains {
    numbers: FxHashMap<Name, Domain>,
    values: Vec<Name>,
}

impl Domains {
    fn number(&mut self, value: &Name) -> Domain {
        if let Some(known) = self.numbers.get(value) {
            return *known;
        }
        self.values.push(value.clone());
        *self.numbers.entry(value.clone()).or_insert(self.values.len() as Domain - 1)
    }
}

/// The nodes of a [`Scope`], sorted into domains. Counters share it, so a new node costs nothing per counter.
#[derive(Debug)]
struct Partition {
    scope: Scope,
    /// By node.
    domains: Vec<Option<Domain>>,
    /// How many nodes each domain has; none is empty.
    sizes: FxHashMap<Domain, u32>,
}

impl Partition {
    fn domain(&self, node: NodeIx) -> Option<Domain> {
        *self.domains.get(node.at())?
    }

    fn enter(&mut self, node: NodeIx, host: Host, domains: &mut Domains) {
        let Some(value) = self.scope.domain_of(host) else { return };
        let domain = domains.number(value);
        if self.domains.len() <= node.at() {
            self.domains.resize(node.at() + 1, None);
        }
        self.domains[node.at()] = Some(domain);
        *self.sizes.entry(domain).or_default() += 1;
    }

    fn leave(&mut self, node: NodeIx) {
        let Some(domain) = self.domains.get_mut(node.at()).and_then(Option::take) else { return };
        let size = self.sizes.entry(domain).or_insert(1);
        *size -= 1;
        if *size == 0 {
            self.sizes.remove(&domain);
        }
    }
}

#[derive(Debug)]
struct Counter {
    subject: Subject,
    partition: usize,
    /// Only domains that have pods.
    pods: FxHashMap<Domain, i32>,
    /// How many of those domains have each number of pods, which gives the minimum at once. Kept for spread only.
    levels: BTreeMap<i32, u32>,
}

impl Counter {
    fn add(&mut self, domain: Domain, change: PodCount) {
        let is_spread = matches!(self.subject, Subject::Live(..));
        let pods = self.pods.entry(domain).or_default();
        let before = *pods;
        *pods += if is_spread { change.live } else { change.all };
        let after = *pods;
        if after == 0 {
            self.pods.remove(&domain);
        }
        if is_spread && after != 0 {
            *self.levels.entry(after).or_default() += 1;
        }
        if let Some(domains) = self.levels.get_mut(&before) {
            *domains -= 1;
            if *domains == 0 {
                self.levels.remove(&before);
            }
        }
    }
}

/// Names a counter.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct CounterIx(usize);

/// Every counter of a simulation.
#[derive(Debug)]
pub(super) struct Counters<'a> {
    pub cluster: &'a Cluster,
    /// How the simulation differs from the cluster's own census, on removed nodes too.
    pub changes: PodIndex<NodeIx>,
    domains: Domains,
    partitions: Vec<Partition>,
    by_scope: FxHashMap<Scope, usize>,
    counters: Vec<Counter>,
    by_subject: FxHashMap<(Subject, usize), CounterIx>,
    by_selector: SelectorIndex<CounterIx>,
    by_term: FxHashMap<Arc<PodTerm>, CounterIx>,
}

impl<'a> Counters<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self {
            cluster,
            changes: PodIndex::default(),
            domains: Domains::default(),
            partitions: Vec::new(),
            by_scope: FxHashMap::default(),
            counters: Vec::new(),
            by_subject: FxHashMap::default(),
            by_selector: SelectorIndex::default(),
            by_term: FxHashMap::default(),
        }
    }

    /// The counter of these pods over these nodes. Making one takes time in proportion to the pods that it counts.
    pub fn counter(&mut self, subject: Subject, scope: Scope, nodes: &Nodes) -> CounterIx {
        let key = (subject, self.partition(scope, nodes));
        if let Some(known) = self.by_subject.get(&key) {
            return *known;
        }
        let (subject, partition) = &key;
        let mut counter =
            Counter { subject: subject.clone(), partition: *partition, pods: FxHashMap::default(), levels: [].into() };
        let census = &self.cluster.pod_index;
        let real = subject.classes(census, self.cluster).into_iter().flat_map(|class| census.nodes_of(class));
        let real = real.filter_map(|(name, tally)| Some((nodes.find(name)?, tally)));
        let changed = subject.classes(&self.changes, self.cluster).into_iter();
        let changed = changed.flat_map(|class| self.changes.nodes_of(class)).map(|(node, tally)| (*node, tally));
        for (node, tally) in real.chain(changed) {
            if let Some(domain) = self.partitions[*partition].domain(node) {
                counter.add(domain, tally);
            }
        }
        let made = CounterIx(self.counters.len());
        self.counters.push(counter);
        if let Subject::Carrying(term) = subject {
            self.by_term.insert(term.clone(), made);
        } else if let Some(selector) = subject.selector() {
            self.by_selector.insert(selector, made);
        }
        self.by_subject.insert(key, made);
        made
    }

    fn partition(&mut self, scope: Scope, nodes: &Nodes) -> usize {
        *self.by_scope.entry(scope).or_insert_with_key(|scope| {
            let mut partition = Partition { scope: scope.clone(), domains: Vec::new(), sizes: FxHashMap::default() };
            for node in nodes.present() {
                partition.enter(node, nodes.slots[node.at()].host(), &mut self.domains);
            }
            self.partitions.push(partition);
            self.partitions.len() - 1
        })
    }

    /// Notes that pods have come to a node or left it.
    pub fn record(&mut self, pod: &Class, node: NodeIx, change: PodCount) {
        self.changes.add(pod, &node, change);
        self.count(pod, node, change);
    }

    fn count(&mut self, pod: &Class, node: NodeIx, change: PodCount) {
        let carried = distinct(&pod.constraints.anti_affinity).filter_map(|term| self.by_term.get(term));
        for at in self.by_selector.candidates(&pod.labels).chain(carried) {
            let counter = &mut self.counters[at.0];
            if let Some(domain) = self.partitions[counter.partition].domain(node)
                && counter.subject.covers(pod, self.cluster)
            {
                counter.add(domain, change);
            }
        }
    }

    /// Takes a node and its pods into every count.
    pub fn enter(&mut self, node: NodeIx, nodes: &Nodes) {
        let host = nodes.slots[node.at()].host();
        self.partitions.iter_mut().for_each(|partition| partition.enter(node, host, &mut self.domains));
        self.count_all(node, nodes, 1);
    }

    /// Takes a node and its pods out of every count.
    pub fn leave(&mut self, node: NodeIx, nodes: &Nodes) {
        self.count_all(node, nodes, -1);
        self.partitions.iter_mut().for_each(|partition| partition.leave(node));
    }

    fn count_all(&mut self, node: NodeIx, nodes: &Nodes, change: i32) {
        if !self.counters.is_empty() {
            for (pod, terminating) in nodes.slots[node.at()].occupants() {
                self.count(pod, node, PodCount::of(change, terminating));
            }
        }
    }

    /// Whether a node's taints bear on any count.
    pub fn heed_taints(&self) -> bool {
        self.partitions.iter().any(|partition| partition.scope.tolerations.is_some())
    }

    /// The label whose values are a counter's domains.
    pub fn key(&self, counter: CounterIx) -> &Name {
        &self.partitions[self.counters[counter.0].partition].scope.key
    }

    /// How many pods are in a node's domain, if it is in one.
    pub fn around(&self, counter: CounterIx, node: NodeIx) -> Option<u32> {
        let counter = &self.counters[counter.0];
        let domain = self.partitions[counter.partition].domain(node)?;
        Some(counter.pods.get(&domain).map_or(0, |pods| pods.unsigned_abs()))
    }

    /// Whether a node is the only one in its domain.
    pub fn is_alone(&self, counter: CounterIx, node: NodeIx) -> bool {
        let partition = &self.partitions[self.counters[counter.0].partition];
        partition.domain(node).is_some_and(|domain| partition.sizes.get(&domain) == Some(&1))
    }

    /// The domains that have pods, in no fixed order.
    pub fn occupied(&self, counter: CounterIx) -> impl ExactSizeIterator<Item = &Name> {
        self.counters[counter.0].pods.keys().map(|domain| &self.domains.values[*domain as usize])
    }

    /// Whether no domain has a pod.
    pub fn is_empty(&self, counter: CounterIx) -> bool {
        self.counters[counter.0].pods.is_empty()
    }

    /// How many pods the emptiest domain has; zero while there are fewer domains than `min_domains`.
    pub fn fewest(&self, counter: CounterIx, min_domains: u32) -> u32 {
        let counter = &self.counters[counter.0];
        let domains = self.partitions[counter.partition].sizes.len();
        if counter.pods.len() < domains || domains < min_domains as usize {
            return 0;
        }
        counter.levels.first_key_value().map_or(0, |(pods, _)| pods.unsigned_abs())
    }
}
