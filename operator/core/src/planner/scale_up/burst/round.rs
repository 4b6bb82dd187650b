//! How far a pool has come with the pods that are pending.

use jiff::SignedDuration;

use super::pool::Pool;
use crate::{
    node_group::MemberState,
    planner::price::worth,
    planner::scale_up::{equivalence::PodEquivalenceGroup, supply::Supply},
};

/// For how long after one node of a round has joined the others are taken to be right behind it.
const STRAGGLE: SignedDuration = SignedDuration::from_secs(30);

/// Which round of nodes the pods are waiting for. It is read from the cluster, so a restart does not lose it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Round {
    /// No node has joined since the oldest of them was created.
    First {
        /// Whether an earlier plan has asked for nodes.
        ordered: bool,
    },
    /// Some nodes of the first round have joined, and others are about to.
    Joining {
        /// How many have.
        nodes: u32,
        /// What those hold.
        worth: f64,
    },
    /// They have been passed over.
    Later,
}

impl Round {
    pub(super) fn of(pool: &Pool, supply: &Supply, demands: &[PodEquivalenceGroup]) -> Self {
        let since = pool.demands.iter().map(|&at| demands[at].since).min();
        let offers = || pool.families.iter().flat_map(|family| supply.one_for_each_group(family));
        let mut joined = Vec::new();
        for offer in offers() {
            let ready = supply.group(offer.group).members.iter().filter(|it| it.state == MemberState::Ready);
            let nodes = ready.filter_map(|member| supply.inputs.cluster.node(member.node.as_ref()?));
            let new = nodes.filter(|node| Some(node.created) > since);
            joined.extend(new.map(|node| (node.created.max(node.ready_changed), worth(&offer.free))));
        }
        let ordered = offers().any(|offer| supply.accounts[offer.group].on_order > 0);
        let times = || joined.iter().map(|(time, _)| *time);
        let Some((first, last)) = times().min().zip(times().max()) else { return Self::First { ordered } };
        let last_increase = offers().filter_map(|offer| supply.group(offer.group).last_increase).max();
        if ordered && last_increase < Some(first) && supply.inputs.now.duration_since(last) < STRAGGLE {
            Self::Joining { nodes: joined.len() as u32, worth: joined.iter().map(|(_, worth)| worth).sum() }
        } else {
            Self::Later
        }
    }
}
