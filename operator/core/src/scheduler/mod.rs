//! The scheduler's filters, over a cluster that can be changed and changed back.
//!
//! This file holds the changes and their undoing. The rules are in `host` (one node's labels, taints and room),
//! `topology` (pods on other nodes), and `claims` and `volumes`. `bars` restates some of them for searches.

mod bars;
mod claims;
mod counters;
mod daemons;
mod failure;
mod host;
mod nodes;
pub(crate) mod nominations;
#[cfg(test)]
mod tests;
mod topology;
mod volumes;

use std::sync::Arc;

pub(crate) use bars::{Bar, Barred};
pub(crate) use daemons::awaits_daemon_pod;
pub use failure::{ClaimFault, FilterFailure};
pub use host::daemon_requests;
pub(crate) use host::{NewNode, Selection, admits, admits_new};
use rustc_hash::FxHashMap;

use self::{
    counters::Counters,
    failure::{Refusal, require},
    host::{Host, Shape, has_room, imagined_name, taken_port},
    nodes::{AssumedPod, Nodes, Origin},
    topology::Topology,
    volumes::Volumes,
};
use crate::{
    cluster::Cluster,
    cluster::pod_index::PodCount,
    model::{Class, Name, Node, NodeTemplate, Pod, Resources, Taint},
};

/// A node in a [`Simulation`]. Indexes are dense from zero, and an undone node's is used again.
///
/// Passing a simulation an index that it did not give out, or that has been undone, is a bug and panics.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeIx(pub u32);

impl NodeIx {
    #[inline]
    fn at(self) -> usize {
        self.0 as usize
    }
}

/// A point that a [`Simulation`] can go back to.
#[derive(Debug, Clone, Copy)]
pub struct Checkpoint(usize);

/// A change, with what it takes to undo it. Numbers are positions among a node's guests or residents.
#[derive(Debug)]
enum Change {
    Placed(NodeIx),
    Unplaced(NodeIx, usize, Box<AssumedPod>),
    Evicted(NodeIx, usize),
    Restored(NodeIx, usize),
    Added(NodeIx),
    Removed(NodeIx),
    Tainted(NodeIx),
    Untainted(NodeIx, Vec<Taint>),
}

/// The cluster with imagined changes on top. It borrows the cluster and never copies its pods.
#[derive(Debug)]
pub struct Simulation<'a> {
    cluster: &'a Cluster,
    nodes: Nodes<'a>,
    counters: Counters<'a>,
    topology: Topology,
    volumes: Volumes<'a>,
    shapes: FxHashMap<NodeTemplate, Arc<Shape>>,
    /// Names of imagined nodes, kept so that adding and undoing a node does not intern one each time.
    names: Vec<Name>,
    log: Vec<Change>,
}

impl<'a> Simulation<'a> {
    /// The cluster as it is, with nominated pods placed on their nodes. Looks at no bound pod.
    pub fn new(cluster: &'a Cluster) -> Self {
        let mut simulation = Self {
            cluster,
            nodes: Nodes::new(cluster),
            counters: Counters::new(cluster),
            topology: Topology::default(),
            volumes: Volumes::new(cluster),
            shapes: FxHashMap::default(),
            names: vec![imagined_name(0)],
            log: Vec::new(),
        };
        for pod in cluster.pending().filter(|pod| pod.deleting.is_none()) {
            if let Some(name) = pod.placement.nominated_node()
                && let Some(node) = simulation.find(name)
            {
                simulation.place(&pod.class, node);
            }
        }
        simulation
    }

    /// The nodes that are present: the cluster's by name, then the added ones.
    pub fn nodes(&self) -> impl Iterator<Item = NodeIx> {
        self.nodes.present()
    }

    /// A node of the cluster, unless it was removed.
    pub fn find(&self, name: &Name) -> Option<NodeIx> {
        self.nodes.find(name)
    }

    /// A node as it now is. The first look at an added node costs a few microseconds.
    pub fn node(&self, node: NodeIx) -> &Node {
        self.nodes.slots[node.at()].node()
    }

    /// What is not requested on a node.
    #[inline]
    pub fn free(&self, node: NodeIx) -> &Resources {
        &self.nodes.rooms[node.at()].free
    }

    /// What would be free on a node that [`Self::add_node`] has just added.
    pub fn free_on_new(&mut self, template: &NodeTemplate) -> Resources {
        self.shape(template).free.clone()
    }

    /// The pods that this simulation has placed on a node: nominated ones, but not a new node's DaemonSet pods.
    pub fn placed(&self, node: NodeIx) -> impl Iterator<Item = &Class> {
        self.nodes.slots[node.at()].guests.iter().map(|guest| &guest.class)
    }

    /// Why no node at all can take this pod: something unsimulated, or a claim that is missing or unbound.
    pub fn pre_filter_failure(&mut self, pod: &Class) -> Option<FilterFailure> {
        match &pod.constraints.unsimulated {
            Some(what) => Some(FilterFailure::Unsimulated(what.clone())),
            None if pod.volumes.is_empty() => None,
            None => self.volumes.claims(pod).err(),
        }
    }

    /// Whether the scheduler would let the pod onto the node. Cheap, above all when it says no.
    #[inline]
    pub fn fits(&mut self, pod: &Class, node: NodeIx) -> bool {
        pod.requests.fits_in(self.free(node)) && self.judge::<()>(pod, node).is_ok()
    }

    /// The same with the reason. Rules that no other pod can change (selectors, taints) are named first.
    pub fn check(&mut self, pod: &Class, node: NodeIx) -> Result<(), FilterFailure> {
        self.judge(pod, node)
    }

    /// Whether the pod passes the rules that do not depend on what runs where: selectors, taints and the reach of its
    /// volumes. If not, no eviction and no further node helps.
    pub fn passes_static_filters(&mut self, pod: &Class, node: NodeIx) -> bool {
        suits::<()>(pod, self.nodes.slots[node.at()].host(), &mut self.volumes).is_ok()
    }

    /// Those same rules, and room for this one pod, on a new node of a template. No node is added.
    pub fn check_template(&mut self, pod: &Class, template: &NodeTemplate) -> Result<(), FilterFailure> {
        suits::<FilterFailure>(pod, Host::imagined(&self.names[0], template), &mut self.volumes)?;
        has_room(&pod.requests, &self.shape(template).free)
    }

    fn judge<R: Refusal>(&mut self, pod: &Class, node: NodeIx) -> Result<(), R> {
        let (slot, room) = (&self.nodes.slots[node.at()], &self.nodes.rooms[node.at()]);
        require(room.present, || FilterFailure::Removed)?;
        suits(pod, slot.host(), &mut self.volumes)?;
        has_room(&pod.requests, &room.free)?;
        if !pod.constraints.host_ports.is_empty()
            && let Some(port) = taken_port(&pod.constraints.host_ports, slot.pods())
        {
            return Err(R::because(|| FilterFailure::HostPort(port.clone())));
        }
        self.topology.check(pod, node, &mut self.counters, &self.nodes)?;
        if pod.volumes.is_empty() { Ok(()) } else { self.volumes.available(pod, slot) }
    }

    /// Puts a pod on a node, without checking.
    pub fn place(&mut self, pod: &Class, node: NodeIx) {
        let slot = &self.nodes.slots[node.at()];
        let guest = AssumedPod { class: pod.clone(), bindings: self.volumes.bindings(pod, slot.host()) };
        self.seat(node, slot.guests.len(), guest);
        self.log.push(Change::Placed(node));
    }

    /// Takes off a node one pod that [`Self::place`] put there, if there is one.
    pub fn unplace(&mut self, pod: &Class, node: NodeIx) {
        if let Some(at) = self.nodes.slots[node.at()].guests.iter().rposition(|guest| guest.class == *pod) {
            let guest = self.unseat(node, at);
            self.log.push(Change::Unplaced(node, at, Box::new(guest)));
        }
    }

    /// Takes one of the cluster's own pods off its node, if it is still there.
    pub fn evict(&mut self, pod: &Pod, node: NodeIx) {
        let slot = &self.nodes.slots[node.at()];
        let residents = slot.residents();
        let by_address = residents.iter().position(|resident| std::ptr::eq(&**resident, pod));
        let found = by_address.or_else(|| residents.iter().position(|resident| resident.key == pod.key));
        if let Some(at) = found.filter(|at| !slot.is_evicted(*at)) {
            self.set_evicted(node, at, true);
            self.log.push(Change::Evicted(node, at));
        }
    }

    /// Puts back a pod that [`Self::evict`] took off, even if its room has been given to others since.
    pub fn restore(&mut self, pod: &Pod, node: NodeIx) {
        let slot = &self.nodes.slots[node.at()];
        let found = slot.residents().iter().position(|resident| resident.key == pod.key);
        if let Some(at) = found.filter(|at| slot.is_evicted(*at)) {
            self.set_evicted(node, at, false);
            self.log.push(Change::Restored(node, at));
        }
    }

    /// Adds a node with a hostname of its own, its static pods, and the pods that DaemonSets would put there.
    pub fn add_node(&mut self, template: &NodeTemplate) -> NodeIx {
        let shape = self.shape(template);
        let number = self.nodes.imagined() + 1;
        if number == self.names.len() {
            self.names.push(imagined_name(number));
        }
        let free = shape.free.clone();
        let node = self.nodes.push(Origin::Imagined(self.names[number].clone(), shape), free, false);
        self.record_daemons(node, 1);
        self.set_present(node, true);
        self.log.push(Change::Added(node));
        node
    }

    /// Notes which node group an added node belongs to, by the caller's number for that group.
    pub(crate) fn set_group(&mut self, node: NodeIx, group: usize) {
        self.nodes.slots[node.at()].group = Some(group);
    }

    /// What [`Self::set_group`] noted for a node.
    pub(crate) fn group(&self, node: NodeIx) -> Option<usize> {
        self.nodes.slots[node.at()].group
    }

    /// Removes a node with all that is on it.
    pub fn remove_node(&mut self, node: NodeIx) {
        if self.is_present(node) {
            self.set_present(node, false);
            self.log.push(Change::Removed(node));
        }
    }

    /// Adds a taint to a node.
    pub fn taint(&mut self, node: NodeIx, taint: Taint) {
        self.change_taints(node, |taints| taints.push(taint));
        self.log.push(Change::Tainted(node));
    }

    /// Takes the taints with this key off a node.
    pub fn untaint(&mut self, node: NodeIx, key: &str) {
        self.log.push(Change::Untainted(node, self.node(node).taints.clone()));
        self.change_taints(node, |taints| taints.retain(|taint| taint.key != key));
    }

    /// The present state, for [`Self::undo`].
    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint(self.log.len())
    }

    /// Takes back every change since the mark.
    pub fn undo(&mut self, mark: Checkpoint) {
        while self.log.len() > mark.0
            && let Some(change) = self.log.pop()
        {
            match change {
                Change::Placed(node) => drop(self.unseat(node, self.nodes.slots[node.at()].guests.len() - 1)),
                Change::Unplaced(node, at, guest) => self.seat(node, at, *guest),
                Change::Evicted(node, at) => self.set_evicted(node, at, false),
                Change::Restored(node, at) => self.set_evicted(node, at, true),
                Change::Untainted(node, before) => self.change_taints(node, |taints| *taints = before),
                Change::Added(node) => {
                    self.set_present(node, false);
                    self.record_daemons(node, -1);
                    self.nodes.pop();
                }
                Change::Removed(node) => self.set_present(node, true),
                Change::Tainted(node) => self.change_taints(node, |taints| drop(taints.pop())),
            }
        }
    }

    fn shape(&mut self, template: &NodeTemplate) -> Arc<Shape> {
        if let Some(shape) = self.shapes.get(template) {
            return shape.clone();
        }
        self.shapes.entry(template.clone()).or_insert(Arc::new(Shape::new(self.cluster, template))).clone()
    }

    fn is_present(&self, node: NodeIx) -> bool {
        self.nodes.rooms[node.at()].present
    }

    fn seat(&mut self, node: NodeIx, at: usize, guest: AssumedPod) {
        if self.is_present(node) {
            self.volumes.hold(&guest.bindings, 1);
        }
        self.account(&guest.class, node, PodCount::of(1, false));
        self.nodes.slots[node.at()].guests.insert(at, guest);
    }

    fn unseat(&mut self, node: NodeIx, at: usize) -> AssumedPod {
        let guest = self.nodes.slots[node.at()].guests.remove(at);
        if self.is_present(node) {
            self.volumes.hold(&guest.bindings, -1);
        }
        self.account(&guest.class, node, PodCount::of(-1, false));
        guest
    }

    fn set_evicted(&mut self, node: NodeIx, at: usize, evicted: bool) {
        let slot = &mut self.nodes.slots[node.at()];
        slot.set_evicted(at, evicted);
        let pod = &slot.residents()[at];
        self.account(&pod.class, node, PodCount::of(if evicted { -1 } else { 1 }, pod.deleting.is_some()));
    }

    /// Brings every sum up to date for one pod that comes or has gone.
    fn account(&mut self, pod: &Class, node: NodeIx, change: PodCount) {
        self.nodes.charge(pod, node, change.all);
        self.counters.record(pod, node, change);
        if self.is_present(node) {
            self.volumes.mount(pod, change.all);
        }
    }

    fn record_daemons(&mut self, node: NodeIx, change: i32) {
        for pod in self.nodes.slots[node.at()].daemons() {
            self.counters.changes.add(pod, &node, PodCount::of(change, false));
        }
    }

    fn set_present(&mut self, node: NodeIx, present: bool) {
        self.nodes.rooms[node.at()].present = present;
        if present {
            self.counters.enter(node, &self.nodes);
        } else {
            self.counters.leave(node, &self.nodes);
        }
        let (slot, change) = (&self.nodes.slots[node.at()], if present { 1 } else { -1 });
        slot.pods().for_each(|pod| self.volumes.mount(pod, change));
        slot.guests.iter().for_each(|guest| self.volumes.hold(&guest.bindings, change));
    }

    fn change_taints(&mut self, node: NodeIx, change: impl FnOnce(&mut Vec<Taint>)) {
        self.nodes.slots[node.at()].change_taints(change);
        if self.is_present(node) && self.counters.heed_taints() {
            self.counters.leave(node, &self.nodes);
            self.counters.enter(node, &self.nodes);
        }
    }
}

fn suits<R: Refusal>(pod: &Class, host: Host, volumes: &mut Volumes) -> Result<(), R> {
    if let Some(what) = &pod.constraints.unsimulated {
        return Err(R::because(|| FilterFailure::Unsimulated(what.clone())));
    }
    host.admits(&pod.constraints)?;
    if pod.volumes.is_empty() { Ok(()) } else { volumes.in_reach(pod, host) }
}
