//! The scheduler's filters, over a cluster that can be changed and changed back.

use std::fmt;

use crate::{
    cluster::Cluster,
    model::{Class, Name, Node, NodeTemplate, Pod, Resources, Taint},
};

/// A node in a [`Simulation`]. Indexes are dense from zero, and an undone node's is used again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeIx(pub u32);

/// A point that a [`Simulation`] can go back to.
#[derive(Debug, Clone, Copy)]
pub struct Mark(usize);

/// The rule that keeps a pod off a node, with its numbers.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Misfit {
    /// The pod needs something that we do not simulate.
    Unsimulated(Name),
}

impl Misfit {
    /// A fixed word for the rule, such as `InsufficientResources` or `UntoleratedTaint`.
    pub fn reason(&self) -> &'static str {
        todo!()
    }
}

impl fmt::Display for Misfit {
    fn fmt(&self, _f: &mut fmt::Formatter<'_>) -> fmt::Result {
        todo!()
    }
}

/// The cluster with imagined changes on top. It borrows the cluster and never copies its pods.
#[derive(Debug)]
pub struct Simulation<'a> {
    cluster: &'a Cluster,
}

#[allow(unused_variables)]
impl<'a> Simulation<'a> {
    /// The cluster as it is, with nominated pods on their nodes. Takes time in proportion to the nodes only.
    pub fn new(cluster: &'a Cluster) -> Self {
        Self { cluster }
    }

    /// The nodes that are present: the cluster's by name, then the added ones.
    pub fn nodes(&self) -> impl Iterator<Item = NodeIx> {
        std::iter::empty()
    }

    /// A node of the cluster, unless it was removed.
    pub fn find(&self, name: &Name) -> Option<NodeIx> {
        todo!()
    }

    /// A node as it now is.
    pub fn node(&self, node: NodeIx) -> &Node {
        todo!()
    }

    /// What is not requested on a node.
    pub fn free(&self, node: NodeIx) -> &Resources {
        todo!()
    }

    /// The pods that this simulation has placed on a node, other than a new node's DaemonSet pods.
    pub fn placed(&self, node: NodeIx) -> impl Iterator<Item = &Class> {
        std::iter::empty()
    }

    /// Why no node at all can take this pod: something unsimulated, or a claim that is missing or unbound.
    pub fn hopeless(&mut self, pod: &Class) -> Option<Misfit> {
        todo!()
    }

    /// Whether the scheduler would let the pod onto the node. Cheap, above all when it says no.
    pub fn fits(&mut self, pod: &Class, node: NodeIx) -> bool {
        todo!()
    }

    /// The same with the reason. Rules that no other pod can change (selectors, taints) are named first.
    pub fn check(&mut self, pod: &Class, node: NodeIx) -> Result<(), Misfit> {
        todo!()
    }

    /// Puts a pod on a node, without checking.
    pub fn place(&mut self, pod: &Class, node: NodeIx) {
        todo!()
    }

    /// Takes off a node one pod that [`Self::place`] put there.
    pub fn unplace(&mut self, pod: &Class, node: NodeIx) {
        todo!()
    }

    /// Takes one of the cluster's own pods off its node.
    pub fn evict(&mut self, pod: &Pod, node: NodeIx) {
        todo!()
    }

    /// Adds a node with a hostname of its own, its static pods, and the pods that DaemonSets would put there.
    pub fn add_node(&mut self, template: &NodeTemplate) -> NodeIx {
        todo!()
    }

    /// Removes a node with all that is on it.
    pub fn remove_node(&mut self, node: NodeIx) {
        todo!()
    }

    /// Adds a taint to a node.
    pub fn taint(&mut self, node: NodeIx, taint: Taint) {
        todo!()
    }

    /// The present state, for [`Self::undo`].
    pub fn mark(&self) -> Mark {
        todo!()
    }

    /// Takes back every change since the mark.
    pub fn undo(&mut self, mark: Mark) {
        todo!()
    }
}
