//! `consolidation: Replace`: buys one better node for all the pods of a dearer one.
//!
//! Every swap raises the priority, or keeps it and lowers the price, so no series of swaps can come full circle.

use std::{cmp::Reverse, collections::BTreeMap};

use jiff::{SignedDuration, Timestamp};
use rustc_hash::FxHashMap;

use super::{ScaleDown, order::Candidate, simulator::RemovalSimulator};
use crate::{
    cloud::{GroupId, retry::doubling_pause},
    eviction::DrainAction,
    model::{Name, Node, NodeTemplate, Pod, Resources, Uid, after},
    node_group::{
        Group, GroupIx, MemberState, Upgrade,
        purchases::{IncreaseCause, LaunchReason},
    },
    plan::{Increase, Inputs},
    planner::{capacity::Capacity, price::price_or_guess},
    scheduler::{admits, admits_new},
    settings::Consolidation,
};

/// How long a node is left alone after its replacement was given up. Each try may have paid for a node.
pub(super) const PAUSE: SignedDuration = SignedDuration::from_hours(1);
/// The same pause applies to the group that the new node was to come from, and doubles up to this.
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_hours(24);
/// The most replacements under way from a group that has yet to complete one.
const ON_TRIAL: u32 = 3;
/// How far the API server's clock may be behind ours.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(10);
/// How long the increase may take to show in the group's target.
const ORDER_TIME: SignedDuration = SignedDuration::from_mins(2);
/// How long the old node's drain may take to start, beyond the time that the new node has to become usable.
const START_TIME: SignedDuration = SignedDuration::from_mins(5);

/// A node that is being replaced.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Replacement {
    pub uid: Uid,
    pub since: Timestamp,
    /// The group that is grown.
    pub group: GroupId,
    /// How many ready nodes that group has once the new one is there.
    pub ready: u32,
}

impl Replacement {
    /// What stands for it on the old node: `SECONDS READY GROUP`.
    pub(super) fn to_mark(&self) -> Name {
        format!("{} {} {}", self.since.as_second(), self.ready, self.group).into()
    }

    /// Reads a mark back, if its group is in the fleet.
    pub(super) fn from_mark(mark: &str, node: &Node, inputs: &Inputs) -> Option<Self> {
        let mut parts = mark.splitn(3, ' ');
        let since = Timestamp::from_second(parts.next()?.parse().ok()?).ok()?.min(inputs.now);
        let (ready, id) = (parts.next()?.parse().ok()?, parts.next()?);
        let group = inputs.node_groups.groups.iter().find(|group| group.id.to_string() == id)?;
        Some(Self { uid: node.uid.clone(), since, group: group.id.clone(), ready })
    }

    /// Whether a node has joined since the order that can take the pods of the `old` one. The group may have been
    /// grown for pending pods as well, so while more nodes are to come, one that has been filled does not count.
    pub(super) fn has_arrived(&self, old: &Node, inputs: &Inputs) -> bool {
        let Some(group) = inputs.node_groups.group(&self.group) else { return false };
        let residents = inputs.cluster.node_pods(&old.name).pods.iter();
        let moving = residents.filter(|pod| DrainAction::of(pod, inputs.config) == DrainAction::Move);
        let mut requests = Resources::default();
        moving.clone().for_each(|pod| requests += &inputs.cluster.successor(pod).requests);
        let all_have_come = group.target >= self.ready && group.upcoming + group.count(MemberState::Starting) == 0;
        if !all_have_come && group.count(MemberState::Ready) < self.ready {
            return false;
        }
        let ready = group.members.iter().filter(|member| member.state == MemberState::Ready);
        ready.filter_map(|member| inputs.cluster.node(member.node.as_ref()?)).any(|node| {
            let mut room = node.allocatable.clone();
            if !all_have_come {
                room -= &inputs.cluster.node_pods(&node.name).requested;
            }
            after(node.created, CLOCK_SKEW) >= self.since
                && requests.fits_in(&room)
                && moving.clone().all(|pod| admits(node, &pod.class.constraints))
        })
    }

    /// Whether it is still wanted for this node of the group `old`, and can still come about.
    pub(super) fn is_alive(&self, node: &Node, old: &Group, inputs: &Inputs) -> bool {
        let Some(new) = inputs.node_groups.group(&self.group) else { return false };
        let is_ordered = new.target >= self.ready || inputs.now < after(self.since, ORDER_TIME);
        old.scale_down.consolidation == Consolidation::Replace
            && new.policy.priority >= old.policy.priority
            && inputs.now < after(after(self.since, new.policy.scale_up.max_node_provision_time), START_TIME)
            && (self.has_arrived(node, inputs) || (is_ordered && new.blocked.is_none()))
    }
}

/// How the replacements from each group have ended. What failed for one old node is likely to fail for the next.
#[derive(Debug, Default)]
pub(super) struct TrackRecords(FxHashMap<GroupId, TrackRecord>);

#[derive(Debug, Default)]
struct TrackRecord {
    /// How many times in a row it has been paused.
    failures: u32,
    paused_until: Option<Timestamp>,
}

impl TrackRecords {
    pub(super) fn served(&mut self, group: &GroupId) {
        self.0.entry(group.clone()).or_default().failures = 0;
    }

    /// Replacements that were under way together fail as one.
    pub(super) fn failed(&mut self, group: &GroupId, now: Timestamp) {
        let record = self.0.entry(group.clone()).or_default();
        if record.paused_until <= Some(now) {
            record.paused_until = Some(after(now, doubling_pause(PAUSE, record.failures, LONGEST_PAUSE)));
            record.failures += 1;
        }
    }

    pub(super) fn forget_the_past(&mut self, inputs: &Inputs) {
        self.0.retain(|group, _| inputs.node_groups.group(group).is_some());
    }

    /// The most replacements from a group that may be under way now.
    fn allowed(&self, group: &GroupId, now: Timestamp) -> u32 {
        match self.0.get(group) {
            None => ON_TRIAL,
            Some(record) if record.paused_until > Some(now) => 0,
            Some(record) if record.failures > 0 => 1,
            Some(_) => u32::MAX,
        }
    }
}

/// A group that can sell a node now.
struct Seller<'a> {
    group: &'a Group,
    position: GroupIx,
    /// The highest target that replacements may give it in this pass.
    most: u32,
    template: &'a NodeTemplate,
    price: f64,
}

/// The groups that replacements can come from, and what has been bought from them in this pass.
pub(super) struct Market<'a> {
    inputs: Inputs<'a>,
    /// The highest priority first, then the cheapest.
    sellers: Vec<Seller<'a>>,
    /// For a group's place in the fleet, whether any seller beats it.
    beaten: FxHashMap<GroupIx, bool>,
    bought: BTreeMap<&'a GroupId, Increase>,
    /// The room to grow, once that is needed. The old node counts too, as both run for a while.
    capacity: Option<Capacity<'a>>,
    /// What scale-up buys in the same plan.
    growth: &'a [(GroupId, u32)],
}

impl<'a> Market<'a> {
    /// A group that is in flux sells nothing, because then its count of ready nodes could not tell that ours has come.
    pub(super) fn new(inputs: Inputs<'a>, memory: &'a ScaleDown) -> Self {
        let growth = &memory.growth[..];
        let seller = |(position, group): (GroupIx, &'a Group)| {
            let (template, ready) = (&group.template.as_ref()?.node, || group.count(MemberState::Ready));
            let price = price_or_guess(group, &template.capacity);
            let is_steady = group.target == ready() && !matches!(group.upgrade, Upgrade::UnderWay(_));
            let grows = growth.iter().any(|(id, _)| *id == group.id);
            let under_way = memory.replacements.values().filter(|one| one.group == group.id).count() as u32;
            let allowed = memory.replaced.allowed(&group.id, inputs.now).saturating_sub(under_way);
            let most = group.target.saturating_add(allowed);
            let demand = LaunchReason::replacement(&group.id).demand;
            let is_open =
                group.blocked.is_none() && inputs.node_groups.restrictions.forbids(&demand, &group.id).is_none();
            (is_open && is_steady && !grows).then_some(Seller { group, position, most, template, price })
        };
        let is_used =
            inputs.node_groups.groups.iter().any(|group| group.scale_down.consolidation == Consolidation::Replace);
        let mut sellers: Vec<Seller> = inputs.node_groups.indexed().filter(|_| is_used).filter_map(seller).collect();
        let priority = |seller: &Seller| Reverse(seller.group.policy.priority);
        sellers.sort_by(|one, other| priority(one).cmp(&priority(other)).then(one.price.total_cmp(&other.price)));
        Self { inputs, sellers, beaten: FxHashMap::default(), bought: BTreeMap::new(), capacity: None, growth }
    }

    /// Whether any group is worth trying for this node.
    pub(super) fn has_offers_for(&mut self, old: &Candidate) -> bool {
        *self.beaten.entry(old.position).or_insert_with(|| self.sellers.iter().any(|seller| seller.beats(old)))
    }

    /// Leaves out the groups of these nodes, which are going: no group grows and shrinks at once.
    pub(super) fn leave_out_shrinking<'n>(&mut self, nodes: impl Iterator<Item = &'n Name>) {
        for (group, _) in nodes.filter_map(|node| self.inputs.node_groups.member(node)) {
            self.sellers.retain(|seller| seller.group.id != group.id);
        }
    }

    /// Buys the best node that takes all of these pods. Among equals, the smallest group grows.
    pub(super) fn buy(&mut self, old: &Candidate, pods: &[&Pod], room: &mut RemovalSimulator) -> Option<Replacement> {
        let Inputs { config, now, .. } = self.inputs;
        let moving = || pods.iter().filter(|pod| DrainAction::of(pod, config) == DrainAction::Move);
        let mut requests = Resources::default();
        moving().for_each(|pod| requests += &self.inputs.cluster.successor(pod).requests);
        let target = |group: &Group| self.bought.get(&group.id).map_or(group.target, |increase| increase.to);
        let bound_to_policy = room.has_headroom_on(&old.node.name, &old.group.policy);
        let mut offers: Vec<&Seller> = (self.sellers.iter())
            .filter(|seller| seller.beats(old) && target(seller.group) < seller.most)
            .filter(|seller| !bound_to_policy || seller.group.policy.name == old.group.policy.name)
            .filter(|seller| requests.fits_in(&seller.template.allocatable))
            .filter(|seller| moving().all(|pod| admits_new(seller.template, &pod.class.constraints)))
            .collect();
        for equals in offers.chunk_by_mut(|one, other| one.is_as_good_as(other)) {
            equals.sort_by_key(|seller| target(seller.group));
        }
        let capacity = self.capacity.get_or_insert_with(|| capacity_after(self.growth, &self.inputs));
        let &Seller { group, position, .. } = offers
            .into_iter()
            .find(|seller| capacity.can_grow(seller.position) && room.swap(&old.node.name, pods, seller.template))?;
        capacity.buy(position, 1);
        let (from, cause) = (group.target, IncreaseCause::Replacement);
        let none = Increase { group: group.id.clone(), from, to: from, cause, pods: Vec::new() };
        let increase = self.bought.entry(&group.id).or_insert(none);
        increase.to += 1;
        Some(Replacement { uid: old.node.uid.clone(), since: now, group: group.id.clone(), ready: increase.to })
    }

    /// All that was bought.
    pub(super) fn increases(&self) -> Vec<Increase> {
        self.bought.values().cloned().collect()
    }
}

/// The room to grow once these groups have grown by so many nodes.
fn capacity_after<'a>(growth: &[(GroupId, u32)], inputs: &Inputs<'a>) -> Capacity<'a> {
    let mut capacity = Capacity::new(inputs);
    for (id, nodes) in growth {
        if let Some(group) = inputs.node_groups.position(id) {
            capacity.buy(group, *nodes);
        }
    }
    capacity
}

impl Seller<'_> {
    fn beats(&self, old: &Candidate) -> bool {
        let prices = self.group.hourly_price().zip(old.group.hourly_price());
        match self.group.policy.priority.cmp(&old.group.policy.priority) {
            std::cmp::Ordering::Less => false,
            // Similar groups balance whatever their prices, and scale-up would only even them out again.
            std::cmp::Ordering::Equal if old.group.is_similar_to(self.group) => false,
            std::cmp::Ordering::Equal => prices.is_some_and(|(new, price)| {
                new < price && price - new >= price * old.group.scale_down.replace_min_saving - 1e-9
            }),
            // A spot group is often listed at the on-demand price, or at none. Its priority says that it is better.
            std::cmp::Ordering::Greater => {
                prices.map_or_else(|| self.template.capacity.cpu <= old.node.capacity.cpu, |(new, price)| new <= price)
            }
        }
    }

    fn is_as_good_as(&self, other: &Self) -> bool {
        self.group.policy.priority == other.group.policy.priority
            && (self.price == other.price || self.group.is_similar_to(other.group))
    }
}
