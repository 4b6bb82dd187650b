//! The managed groups as a plan sees them: the ledger, the settings and the cluster's nodes, joined at one moment.

pub(crate) mod account;
mod backoff;
mod digest;
mod learned;
pub(crate) mod ledger;
pub mod memory;
pub mod purchases;
mod template;
pub mod templates;

use std::{
    ops::{Index, IndexMut},
    sync::Arc,
};

pub use backoff::{Backoff, BackoffCause};
pub use digest::digest;
use jiff::Timestamp;
pub use learned::{Difference, Learned};
use rustc_hash::FxHashMap;
pub use template::{Similarity, Template, TemplateSource};

use crate::{
    cloud::{Bounds, Description, GroupId},
    model::{Name, Resources},
    node_group::purchases::PurchaseRestrictions,
    settings::{Policy, ScaleDownSettings},
};

/// A group's place in [`NodeGroups::groups`]. It also indexes any `Vec` that has one item for each group.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupIx(pub usize);

impl Index<GroupIx> for NodeGroups {
    type Output = Group;

    fn index(&self, group: GroupIx) -> &Group {
        &self.groups[group]
    }
}

impl<T> Index<GroupIx> for Vec<T> {
    type Output = T;

    fn index(&self, group: GroupIx) -> &T {
        &self[group.0]
    }
}

impl<T> IndexMut<GroupIx> for Vec<T> {
    fn index_mut(&mut self, group: GroupIx) -> &mut T {
        &mut self[group.0]
    }
}

/// Every managed group.
#[derive(Debug, Clone, Default)]
pub struct NodeGroups {
    /// The groups, by id.
    pub groups: Vec<Group>,
    /// What nodes that were bought in vain mean for the next purchases.
    pub restrictions: PurchaseRestrictions,
    /// The machines that were on their way in groups that are missing from `groups`, because they cannot be read or
    /// are no longer managed: the capacity of one, and how many. No pod can count on them, but limits do.
    pub unattended: Vec<(Resources, u32)>,
    /// For each managed node, its place in `groups` and in that group's `members`.
    by_node: FxHashMap<Name, (usize, usize)>,
}

impl NodeGroups {
    /// The fleet of these groups.
    pub fn new(mut groups: Vec<Group>) -> Self {
        groups.sort_by(|one, other| one.id.cmp(&other.id));
        let mut by_node = FxHashMap::default();
        for (at, group) in groups.iter().enumerate() {
            let nodes = group.members.iter().enumerate();
            by_node.extend(nodes.filter_map(|(place, member)| Some((member.node.clone()?, (at, place)))));
        }
        Self { groups, restrictions: PurchaseRestrictions::default(), unattended: Vec::new(), by_node }
    }

    /// Every group, with its index.
    pub fn indexed(&self) -> impl Iterator<Item = (GroupIx, &Group)> {
        self.groups.iter().enumerate().map(|(index, group)| (GroupIx(index), group))
    }

    /// Where a group is in `groups`.
    pub fn position(&self, id: &GroupId) -> Option<GroupIx> {
        self.groups.binary_search_by(|group| group.id.cmp(id)).ok().map(GroupIx)
    }

    /// One group.
    pub fn group(&self, id: &GroupId) -> Option<&Group> {
        self.position(id).map(|at| &self.groups[at])
    }

    /// The group and the member that a node is, if we manage it.
    pub fn member(&self, node: &Name) -> Option<(&Group, &Member)> {
        self.by_node.get(node).map(|&(at, place)| (&self.groups[at], &self.groups[at].members[place]))
    }
}

/// One managed group.
#[derive(Debug, Clone)]
pub struct Group {
    /// Which one.
    pub id: GroupId,
    /// The policy that manages it.
    pub policy: Arc<Policy>,
    /// What the cloud says of it.
    pub description: Arc<Description>,
    /// The bounds in force: the policy's, raised by an open schedule and narrowed by the cloud's.
    pub bounds: Bounds,
    /// Its size once our writes have taken effect.
    pub target: u32,
    /// Its instances.
    pub members: Vec<Member>,
    /// How many nodes are on their way and have not registered, with or without an instance. Those that we have given
    /// up on are not among them, and those that have registered are members in [`MemberState::Starting`].
    pub upcoming: u32,
    /// How many more machines it has or may yet get, on which no pod can count: requests that we have given up on and
    /// not withdrawn, instances with no Node that are not coming, and removals that can still fail. Limits count them.
    pub uncertain: u32,
    /// Why it cannot grow now, other than its maximum.
    pub blocked: Option<Blocked>,
    /// Whether the cloud is upgrading it. Nothing is removed from it meanwhile.
    pub upgrade: Upgrade,
    /// When we last made it larger.
    pub last_increase: Option<Timestamp>,
    /// The scale-down settings in force.
    pub scale_down: ScaleDownSettings,
    /// Its next node, if enough is known.
    pub template: Option<Template>,
    /// The groups that it balances with.
    pub similarity: Similarity,
}

impl Group {
    /// An empty group with the policy's bounds, on which nothing has been worked out yet.
    pub fn new(id: GroupId, policy: Arc<Policy>, description: Arc<Description>) -> Self {
        Self {
            id,
            bounds: Bounds { min: policy.min_size.unwrap_or(0), max: policy.max_size.unwrap_or(u32::MAX) },
            target: 0,
            members: Vec::new(),
            upcoming: 0,
            uncertain: 0,
            blocked: None,
            upgrade: Upgrade::None,
            last_increase: None,
            scale_down: policy.scale_down_with(&description.options),
            template: None,
            similarity: Similarity::default(),
            policy,
            description,
        }
    }

    /// What a node costs an hour, if that is known.
    pub fn hourly_price(&self) -> Option<f64> {
        self.policy.hourly_price.or(self.description.hourly_price)
    }

    /// Whether it balances with this other group.
    pub fn is_similar_to(&self, other: &Self) -> bool {
        self.similarity.similar.contains(&other.id)
    }

    /// Names its family of similar groups by the first of them. A group that is like no other is its own family.
    pub fn family(&self) -> &GroupId {
        self.similarity.similar.first().map_or(&self.id, |first| first.min(&self.id))
    }

    /// Whether its template is on trial, so that a plan may buy only one node of it.
    pub fn is_retested(&self) -> bool {
        self.template.as_ref().is_some_and(|template| template.source == TemplateSource::Retest)
    }

    /// How many members are in this state.
    pub fn count(&self, state: MemberState) -> u32 {
        self.members.iter().filter(|member| member.state == state).count() as u32
    }
}

/// Why a group cannot be changed now.
#[derive(Debug, Clone, PartialEq)]
pub enum Blocked {
    /// It failed lately. It may still shrink.
    BackedOff(Backoff),
    /// The cloud launches nothing in it. It may still shrink.
    CannotLaunch(String),
    /// It cannot be read, so its size is unknown. It neither grows nor shrinks.
    Unreadable(String),
}

/// Whether the cloud is replacing a group's nodes, as in an instance refresh.
#[derive(Debug, Clone, PartialEq)]
pub enum Upgrade {
    /// It is not, as of a moment ago.
    None,
    /// It has not been asked lately. It is asked once a drain is planned, and the drain waits for the answer.
    Unknown,
    /// It is, in these words.
    UnderWay(Name),
}

/// An instance of a group.
#[derive(Debug, Clone, PartialEq)]
pub struct Member {
    /// The instance's uid.
    pub instance: Name,
    /// Its Node, if it has registered.
    pub node: Option<Name>,
    /// How it stands.
    pub state: MemberState,
    /// Why it must be left alone, whatever is on its Node.
    pub hold: Option<Hold>,
}

impl Member {
    /// Whether it is not sure which Node is its own.
    pub fn is_in_doubt(&self) -> bool {
        matches!(self.hold, Some(Hold::Doubt(_)))
    }

    /// Whether it counts towards its group's minimum. In doubt, the Node that looks ready may not be its own.
    pub fn is_healthy(&self) -> bool {
        self.state == MemberState::Ready && !self.is_in_doubt()
    }
}

/// Why an instance must be left alone.
#[derive(Debug, Clone, PartialEq)]
pub enum Hold {
    /// A person has protected it, or the cloud has set it aside.
    Cloud,
    /// A person has stopped it.
    Stopped,
    /// We cannot tell which Node is its own, for this reason.
    Doubt(Name),
}

/// How an instance stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MemberState {
    /// It is not usable yet, and still has time.
    Starting,
    /// Its Node is usable.
    Ready,
    /// Its Node was usable once, and is not now or has been deleted.
    Unready,
    /// It will never be capacity, so it goes even below the minimum; if it has a Node, after a drain.
    Stuck,
    /// It is being terminated, by us or by the cloud. No pod can count on its Node.
    Leaving,
}
