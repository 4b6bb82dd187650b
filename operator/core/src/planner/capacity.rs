//! The cluster-wide limits on nodes and resources, and how much of each is taken.

use crate::{
    model::{DRAINING_TAINT, Name, Node, Resources},
    node_group::MemberState,
    plan::{Inputs, NoScaleUpReason},
};

/// What is left under each of the config's limits.
#[derive(Debug, Clone)]
pub(crate) struct Limits(Vec<Limit>);

#[derive(Debug, Clone)]
struct Limit {
    /// What is limited; `None` is the number of nodes.
    resource: Option<Name>,
    most: i64,
    taken: i64,
}

impl Limit {
    fn share_of(&self, capacity: &Resources) -> i64 {
        self.resource.as_ref().map_or(1, |resource| capacity.get(resource))
    }
}

impl Limits {
    /// Counts every node, managed or not, and those that may yet come. What this plan adds is left to [`Self::take`].
    pub(crate) fn new(inputs: &Inputs) -> Self {
        let nodes = inputs.config.max_nodes.map(|most| (None, i64::from(most)));
        let resources = inputs.config.max_resources.iter().map(|(name, most)| (Some(name.clone()), *most));
        let limits = nodes.into_iter().chain(resources).map(|(resource, most)| Limit { resource, most, taken: 0 });
        let mut limits = Self(limits.collect());
        if limits.0.is_empty() {
            return limits;
        }
        for capacity in inputs.cluster.nodes().filter_map(|node| counted_capacity(inputs, node)) {
            limits.take(capacity, 1);
        }
        for group in &inputs.node_groups.groups {
            let node = group.template.as_ref().map_or(&group.description.template, |template| &template.node);
            limits.take(&node.capacity, group.upcoming.saturating_add(group.uncertain));
        }
        for (capacity, machines) in &inputs.node_groups.unattended {
            limits.take(capacity, *machines);
        }
        limits
    }

    /// Whether one more node of this capacity stays within every limit that it bears on.
    pub(crate) fn admit(&self, capacity: &Resources) -> Result<(), NoScaleUpReason> {
        let passed = |limit: &&Limit| {
            let share = limit.share_of(capacity);
            share > 0 && limit.taken.saturating_add(share) > limit.most
        };
        self.0.iter().find(passed).map_or(Ok(()), |limit| {
            let resource = limit.resource.clone().unwrap_or_else(|| "nodes".into());
            Err(NoScaleUpReason::Limit { resource, limit: limit.most })
        })
    }

    /// Counts more nodes of this capacity.
    pub(crate) fn take(&mut self, capacity: &Resources, nodes: u32) {
        for limit in &mut self.0 {
            limit.taken = limit.taken.saturating_add(limit.share_of(capacity).saturating_mul(nodes.into()));
        }
    }
}

fn counted_capacity<'a>(inputs: &Inputs<'a>, node: &'a Node) -> Option<&'a Resources> {
    match inputs.node_groups.member(&node.name) {
        Some((_, member)) if member.state == MemberState::Leaving => None,
        // It may not show its devices yet.
        Some((group, member)) if member.state == MemberState::Starting => {
            Some(group.template.as_ref().map_or(&node.capacity, |template| &template.node.capacity))
        }
        // Such a node stands for a serverless service, and reports a capacity that nobody pays for.
        None if node.labels.value("type").is_some_and(|kind| kind == "virtual-kubelet") => None,
        // A drained instance that went back to a warm pool leaves this behind.
        None if node.is_shut_down() && node.taint(DRAINING_TAINT).is_some() => None,
        _ => Some(&node.capacity),
    }
}
