//! Tells which new Nodes may be running on instances of a group that its reads do not list yet.
//!
//! Any such Node holds up a withdrawal. Fargate, Karpenter or a group that we do not manage can add Nodes without end,
//! so each that can be shown to run elsewhere must be.

use jiff::{SignedDuration, Timestamp};

use super::{
    Gate,
    identity::{is_foreign, named_instance, names_another_group, names_of},
};
use crate::{
    actuator::context::Context,
    cloud::GroupReading,
    model::{Name, Node, ZONE_LABEL},
};

/// How long a Node that no read lists may be a latecomer. After that it is taken to be someone else's.
const LATECOMER_FOR: SignedDuration = SignedDuration::from_mins(5);

impl Gate {
    /// How many of these Nodes may be latecomers to a withdrawal at this time. The cloud is asked whose each one is.
    pub(in crate::actuator) fn latecomers<'n>(
        &mut self,
        nodes: impl Iterator<Item = &'n Node>,
        withdrawn_at: Timestamp,
        reading: &GroupReading,
        context: &Context,
    ) -> u32 {
        let (description, mut count) = (&reading.description, 0);
        for node in nodes.filter(|node| node.created >= withdrawn_at - LATECOMER_FOR) {
            let is_elsewhere = context.node_groups.member(&node.name).is_some()
                || node.labels.value(ZONE_LABEL).is_some_and(|zone| !description.zones.contains(zone))
                || is_foreign(node, description)
                || names_another_group(node, &reading.id, description);
            if !is_elsewhere && !self.cloud_disowns(node, reading, context.now) {
                count += 1;
            }
        }
        count
    }

    fn cloud_disowns(&mut self, node: &Node, reading: &GroupReading, now: Timestamp) -> bool {
        let Some(id) = named_instance(node, &reading.description).map(Name::from) else {
            return false;
        };
        self.inspector.identify_unlisted(&id, now);
        // A providerID can be left from an earlier machine, so a name or an address must agree with it.
        self.inspector
            .identity(&id)
            .is_some_and(|identity| identity.is_foreign && names_of(node).any(|name| identity.names.contains(name)))
    }
}
