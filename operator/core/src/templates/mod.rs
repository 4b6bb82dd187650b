//! What each group's next node will be, and which groups are alike.

use std::collections::BTreeMap;

use crate::{
    cloud::{Description, GroupId},
    cluster::Cluster,
    fleet::Fleet,
    model::{Node, NodeTemplate},
    settings::{Config, Policy},
};

/// A group's next node.
#[derive(Debug, Clone, PartialEq)]
pub struct Template {
    /// The node, with the policy's overrides applied.
    pub node: NodeTemplate,
    /// Where it comes from.
    pub source: Source,
}

/// Where a template comes from.
#[derive(Debug, Clone, PartialEq)]
pub enum Source {
    /// The cloud's description and the tags.
    Declared,
    /// A real node of the group.
    Learned,
    /// A real node of this similar group.
    Borrowed(GroupId),
}

/// What a real node has taught us about its group.
#[derive(Debug, Clone, PartialEq)]
pub struct Learned {
    /// The node, cleaned of what is temporary or its own.
    pub node: NodeTemplate,
    /// A stable digest of the declared template at the time. When that changes, this is dropped.
    pub declared: String,
}

/// The groups that a group balances with.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Similarity {
    /// The similar groups, by id.
    pub similar: Vec<GroupId>,
    /// A few groups that are nearly similar, each with the label or resource that differs.
    pub near_misses: Vec<(GroupId, String)>,
}

/// Works out templates and similarity, and remembers what it has learned.
#[derive(Debug, Default)]
pub struct Templates {
    learned: BTreeMap<GroupId, Learned>,
}

impl Templates {
    /// Takes back what was learned before a restart.
    pub fn restore(&mut self, group: GroupId, learned: Learned) {
        self.learned.insert(group, learned);
    }

    /// What is worth keeping for a restart.
    pub fn learned(&self, group: &GroupId) -> Option<&Learned> {
        self.learned.get(group)
    }

    /// Learns from the fleet's nodes, then fills in each group's `template` and `similarity`.
    pub fn resolve(&mut self, _fleet: &mut Fleet, _cluster: &Cluster, _config: &Config) {
        todo!()
    }
}

/// What a node of this group still lacks to be usable (readiness, promised devices, the end of a startup taint).
pub fn lacking(_node: &Node, _description: &Description, _policy: &Policy, _config: &Config) -> Option<String> {
    todo!()
}
