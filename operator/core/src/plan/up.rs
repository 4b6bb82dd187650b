//! The half of a plan that adds nodes.

use std::fmt;

use crate::{
    cloud::GroupId,
    fit::Misfit,
    fleet::Blocked,
    model::{Key, Name},
};

/// What to add, and what becomes of every pending pod.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ScaleUpPlan {
    /// At most one for each group.
    pub increases: Vec<Increase>,
    /// Pending pods that need nothing bought.
    pub waiting: Vec<Waiting>,
    /// Pending pods that no new node is bought for.
    pub unplaced: Vec<Unplaced>,
    /// For each policy that is short of headroom, how many replicas have no room.
    pub headroom_short: Vec<(Name, u32)>,
}

/// A group to make larger.
#[derive(Debug, Clone, PartialEq)]
pub struct Increase {
    /// Which group.
    pub group: GroupId,
    /// The target that the plan assumed.
    pub from: u32,
    /// The new target.
    pub to: u32,
    /// The main reason.
    pub cause: IncreaseCause,
    /// The pending pods that the new nodes are for.
    pub pods: Vec<Key>,
}

/// Why a group grows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IncreaseCause {
    /// Pods are pending.
    Pods,
    /// It is below its minimum.
    Minimum,
    /// Its policy is short of headroom.
    Headroom,
    /// A dearer node is to be replaced.
    Replacement,
}

/// Pending pods that need nothing bought, for one reason.
#[derive(Debug, Clone, PartialEq)]
pub struct Waiting {
    /// The pods.
    pub pods: Vec<Key>,
    /// What they wait for.
    pub until: WaitsFor,
}

/// What a pending pod waits for.
#[derive(Debug, Clone, PartialEq)]
pub enum WaitsFor {
    /// The scheduler: this node has room.
    Node(Name),
    /// A node of this group that is starting.
    StartingNode(GroupId),
    /// Its own age, or the rest of its burst.
    Delay,
}

/// Pending pods that get no node, for the same reasons.
#[derive(Debug, Clone, PartialEq)]
pub struct Unplaced {
    /// The pods.
    pub pods: Vec<Key>,
    /// What stopped them, by set of groups.
    pub reasons: Vec<Rejection>,
}

/// What stopped a pod in some groups.
#[derive(Debug, Clone, PartialEq)]
pub struct Rejection {
    /// The groups; none if the reason is the pod's own.
    pub groups: Vec<GroupId>,
    /// What stopped it.
    pub obstacle: Obstacle,
}

/// What stops a pod from getting a new node.
#[derive(Debug, Clone, PartialEq)]
pub enum Obstacle {
    /// A rule of the scheduler.
    Misfit(Misfit),
    /// The group is at this maximum.
    AtMaximum(u32),
    /// A cluster-wide limit, on `nodes` or on a resource.
    Limit {
        /// What is limited.
        resource: Name,
        /// The limit.
        limit: i64,
    },
    /// The group cannot grow now.
    Blocked(Blocked),
}

impl Obstacle {
    /// A fixed word for it.
    pub fn reason(&self) -> &'static str {
        todo!()
    }

    /// What would change it, in a few words.
    pub fn remedy(&self) -> String {
        todo!()
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, _f: &mut fmt::Formatter<'_>) -> fmt::Result {
        todo!()
    }
}

/// The text of the pods' event: each obstacle with its groups, bounded in length.
impl fmt::Display for Unplaced {
    fn fmt(&self, _f: &mut fmt::Formatter<'_>) -> fmt::Result {
        todo!()
    }
}
