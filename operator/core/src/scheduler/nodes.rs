//! The nodes of a simulation, and the pods that are on each.

use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use super::{
    NodeIx,
    host::{Host, Shape},
    volumes::Binding,
};
use crate::{
    cluster::Cluster,
    model::{Class, HOSTNAME_LABEL, Name, Node, Pod, Resources, Storage, Taint},
};

/// Every node, removed ones included, by [`NodeIx`].
#[derive(Debug)]
pub(super) struct Nodes<'a> {
    pub slots: Vec<Slot<'a>>,
    /// Apart from the slots, so that a search for room reads one cache line a node.
    pub rooms: Vec<FreeResources>,
    real: FxHashMap<&'a Name, NodeIx>,
}

#[derive(Debug)]
pub(super) struct FreeResources {
    pub free: Resources,
    pub present: bool,
}

impl<'a> Nodes<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        let real = cluster.nodes().zip(0..).map(|(node, at)| (&node.name, NodeIx(at))).collect();
        let count = cluster.nodes().len();
        let mut nodes = Self { slots: Vec::with_capacity(count), rooms: Vec::with_capacity(count), real };
        for node in cluster.nodes() {
            let residents = cluster.node_pods(&node.name);
            let mut free = node.allocatable.clone();
            free -= &residents.requested;
            nodes.push(Origin::Real(node, &residents.pods), free, true);
        }
        nodes
    }

    pub fn push(&mut self, origin: Origin<'a>, free: Resources, present: bool) -> NodeIx {
        self.slots.push(Slot { origin, copy: OnceLock::new(), evicted: Vec::new(), guests: Vec::new(), group: None });
        self.rooms.push(FreeResources { free, present });
        NodeIx(self.slots.len() as u32 - 1)
    }

    pub fn pop(&mut self) {
        self.slots.pop();
        self.rooms.pop();
    }

    pub fn imagined(&self) -> usize {
        self.slots.len() - self.real.len()
    }

    pub fn present(&self) -> impl Iterator<Item = NodeIx> {
        self.rooms.iter().zip(0..).filter(|(room, _)| room.present).map(|(_, at)| NodeIx(at))
    }

    pub fn find(&self, name: &Name) -> Option<NodeIx> {
        self.real.get(name).copied().filter(|node| self.rooms[node.at()].present)
    }

    /// Brings what is free up to date after a pod has come (`1`) or gone (`-1`).
    pub fn charge(&mut self, pod: &Class, node: NodeIx, change: i32) {
        let free = &mut self.rooms[node.at()].free;
        if change > 0 {
            *free -= &pod.requests;
        } else if free.iter().all(|(_, amount)| amount > i64::MIN / 2) {
            *free += &pod.requests;
        } else {
            // A sum that may have saturated cannot be undone by addition.
            let slot = &self.slots[node.at()];
            *free = slot.node().allocatable.clone();
            if let Origin::Imagined(_, shape) = &slot.origin {
                *free -= &shape.template.static_pods;
            }
            slot.pods().for_each(|pod| *free -= &pod.requests);
        }
    }
}

#[derive(Debug)]
pub(super) enum Origin<'a> {
    Real(&'a Node, &'a [Arc<Pod>]),
    Imagined(Name, Arc<Shape>),
}

/// A pod that the simulation has put on a node.
#[derive(Debug)]
pub(super) struct AssumedPod {
    pub class: Class,
    /// How its unbound claims were settled.
    pub bindings: Vec<Binding>,
}

#[derive(Debug)]
pub(super) struct Slot<'a> {
    origin: Origin<'a>,
    /// Made only when the node is tainted, or when someone asks to see an imagined one.
    copy: OnceLock<Box<Node>>,
    /// By position among the node's own pods; empty until one is evicted.
    evicted: Vec<bool>,
    pub guests: Vec<AssumedPod>,
    /// The node group of an added node.
    pub group: Option<usize>,
}

impl<'a> Slot<'a> {
    #[inline]
    pub fn host(&self) -> Host<'_> {
        match (self.copy.get(), &self.origin) {
            (Some(node), _) => Host::real(node),
            (None, Origin::Real(node, _)) => Host::real(node),
            (None, Origin::Imagined(name, shape)) => Host::imagined(name, &shape.template),
        }
    }

    pub fn node(&self) -> &Node {
        match (self.copy.get(), &self.origin) {
            (Some(node), _) => node,
            (None, Origin::Real(node, _)) => node,
            (None, Origin::Imagined(name, shape)) => self.copy.get_or_init(|| {
                let template = &shape.template;
                Box::new(Node {
                    name: name.clone(),
                    labels: template.labels.with([(HOSTNAME_LABEL, name.clone())]),
                    taints: template.taints.clone(),
                    capacity: template.capacity.clone(),
                    allocatable: template.allocatable.clone(),
                    features: template.features.clone(),
                    ready: true,
                    ..Node::default()
                })
            }),
        }
    }

    pub fn change_taints(&mut self, change: impl FnOnce(&mut Vec<Taint>)) {
        let mut node = self.copy.take().unwrap_or_else(|| Box::new(self.node().clone()));
        change(&mut node.taints);
        self.copy = node.into();
    }

    pub fn attach_limits<'s>(&'s self, storage: &'s Storage) -> &'s [(Name, u32)] {
        match &self.origin {
            Origin::Real(node, _) => storage.attach_limits(&node.name),
            Origin::Imagined(_, shape) => &shape.template.attach_limits,
        }
    }

    /// The cluster's own pods, evicted or not.
    pub fn residents(&self) -> &'a [Arc<Pod>] {
        match self.origin {
            Origin::Real(_, residents) => residents,
            Origin::Imagined(..) => &[],
        }
    }

    pub fn daemons(&self) -> &[Class] {
        match &self.origin {
            Origin::Real(..) => &[],
            Origin::Imagined(_, shape) => &shape.daemons,
        }
    }

    pub fn is_evicted(&self, resident: usize) -> bool {
        self.evicted.get(resident) == Some(&true)
    }

    pub fn set_evicted(&mut self, resident: usize, evicted: bool) {
        self.evicted.resize(self.residents().len(), false);
        self.evicted[resident] = evicted;
    }

    /// Every pod that is on the node now, and whether it is terminating.
    pub fn occupants(&self) -> impl Iterator<Item = (&Class, bool)> {
        let residents = self.residents().iter().enumerate().filter(|(at, _)| !self.is_evicted(*at));
        let others = self.daemons().iter().chain(self.guests.iter().map(|guest| &guest.class));
        residents.map(|(_, pod)| (&pod.class, pod.deleting.is_some())).chain(others.map(|class| (class, false)))
    }

    pub fn pods(&self) -> impl Iterator<Item = &Class> {
        self.occupants().map(|(class, _)| class)
    }
}
