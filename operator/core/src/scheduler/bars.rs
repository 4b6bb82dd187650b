//! A pod's rules in a form that pods share, so that one refusal can spare a search many more.
//!
//! Bars only ever rule nodes out. A node that passes them all may still refuse the pod.

use smallvec::SmallVec;

use super::{NodeIx, Simulation, counters::CounterIx, host::taken_port};
use crate::model::{Class, HostPort, Name, Resources};

/// A rule that no further pod can lift. It says the same of a node for every pod that is under it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Bar {
    /// This much disk and of extended resources must be free.
    FreeResources(Resources),
    /// This port must be free.
    Port(HostPort),
    /// Anti-affinity or spread.
    Crowd(Crowd),
}

/// The most pods that a counter may show in the node's domain.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Crowd {
    pub(super) counter: CounterIx,
    pub(super) most: i64,
}

/// A pod has few bars.
pub(crate) type Bars = SmallVec<[Bar; 2]>;

/// What a bar rules out.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Barred<'s> {
    /// The node, for as long as no pod leaves it.
    Node,
    /// Every node that has this label, until the next change.
    Domain { key: &'s Name, value: &'s Name },
}

impl Simulation<'_> {
    /// The bars that a pod is under just now.
    pub(crate) fn bars(&mut self, pod: &Class) -> Bars {
        let Resources { storage, extended, .. } = &pod.requests;
        let mut bars: Bars = pod.constraints.host_ports.iter().cloned().map(Bar::Port).collect();
        if *storage > 0 || !extended.is_empty() {
            bars.push(Bar::FreeResources(Resources {
                storage: *storage,
                extended: extended.clone(),
                ..Resources::default()
            }));
        }
        if let Some(rules) = self.topology.rules(pod, &mut self.counters, &self.nodes) {
            bars.extend(rules.crowds(&pod.constraints.spread, &self.counters).map(Bar::Crowd));
        }
        bars
    }

    /// What a bar rules out, if it rules out this node.
    pub(crate) fn barred(&self, bar: &Bar, node: NodeIx) -> Option<Barred<'_>> {
        let slot = &self.nodes.slots[node.at()];
        match bar {
            Bar::FreeResources(requests) => (!requests.fits_in(self.free(node))).then_some(Barred::Node),
            Bar::Port(port) => taken_port(std::slice::from_ref(port), slot.pods()).map(|_| Barred::Node),
            Bar::Crowd(Crowd { counter, most }) => {
                self.counters.around(*counter, node).filter(|pods| i64::from(*pods) > *most)?;
                if self.counters.is_alone(*counter, node) {
                    return Some(Barred::Node);
                }
                let key = self.counters.key(*counter);
                Some(Barred::Domain { key, value: slot.host().label(key)? })
            }
        }
    }

    /// If affinity ties a pod to some domains just now: their label, and its values.
    pub(crate) fn company(&mut self, pod: &Class) -> Option<(&Name, impl ExactSizeIterator<Item = &Name>)> {
        if pod.constraints.affinity.is_empty() {
            return None;
        }
        let counter = self.topology.rules(pod, &mut self.counters, &self.nodes)?.company(&self.counters)?;
        Some((self.counters.key(counter), self.counters.occupied(counter)))
    }
}
