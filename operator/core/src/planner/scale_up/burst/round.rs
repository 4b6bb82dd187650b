//! Which round of nodes a burst's pods are waiting for.

use jiff::SignedDuration;

use super::candidates::Burst;
use crate::{
    node_group::MemberState,
    planner::{
        price::worth,
        scale_up::{equivalence::PodEquivalenceGroup, new_nodes::NewNodes, scheduler_progress::joined},
    },
};

/// For how long after one node of a round has joined the others are expected to follow.
const MAX_JOIN_GAP: SignedDuration = SignedDuration::from_secs(30);

/// It is read from the cluster, so a restart does not lose it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Round {
    /// No node has joined since the oldest of the pods was created.
    First {
        /// Whether an earlier plan has asked for nodes.
        requested: bool,
    },
    /// Some nodes of the first round have joined, and others are about to.
    Joining {
        /// How many have joined.
        nodes: u32,
        /// What their room for pods is worth.
        worth: f64,
    },
    /// The first round has joined, and the pods were left over.
    Later,
}

impl Round {
    pub(super) fn of(burst: &Burst, new_nodes: &NewNodes, pod_groups: &[PodEquivalenceGroup]) -> Self {
        let first_created = burst.pod_groups.iter().map(|&index| pod_groups[index].first_created).min();
        let mut join_times = Vec::new();
        let mut joined_worth = 0.0;
        for index in burst.options() {
            let option = &new_nodes.options[index];
            // A group that spans zones has several options, and must be counted once.
            if option.all_zones.start != index {
                continue;
            }
            let ready =
                new_nodes.group(option.group).members.iter().filter(|member| member.state == MemberState::Ready);
            for node in ready.filter_map(|member| new_nodes.inputs.cluster.node(member.node.as_ref()?)) {
                if Some(node.created) > first_created {
                    join_times.push(joined(node));
                    joined_worth += worth(&option.free);
                }
            }
        }
        let requested = burst.groups(new_nodes).any(|group| new_nodes.sizes[group].requested_earlier > 0);
        let (Some(&first_joined), Some(&last_joined)) = (join_times.iter().min(), join_times.iter().max()) else {
            return Self::First { requested };
        };
        let last_increase = burst.groups(new_nodes).filter_map(|group| new_nodes.group(group).last_increase).max();
        let rest_is_of_same_round = requested && last_increase < Some(first_joined);
        if rest_is_of_same_round && new_nodes.inputs.now.duration_since(last_joined) < MAX_JOIN_GAP {
            Self::Joining { nodes: join_times.len() as u32, worth: joined_worth }
        } else {
            Self::Later
        }
    }
}
