//! What the groups can give: the nodes that are on their way, and those that may be bought.

use rustc_hash::FxHashMap;

use crate::{
    model::{HOSTNAME_LABEL, Labels, Node, NodeTemplate, Resources, Role, ZONE_LABEL},
    node_group::{
        Group, GroupIx, MemberState,
        purchases::{IncreaseCause, LaunchReason},
    },
    plan::{Inputs, NoScaleUpReason},
    planner::capacity::Capacity,
    scheduler::{NodeIx, Simulation},
};

/// The most nodes that one plan imagines: twice what Kubernetes supports. It bounds the work when a maximum or a
/// cloud's size is absurd.
const MAX_NEW_NODES: usize = 10_000;

/// The groups, as the plan so far leaves them.
#[derive(Debug)]
pub(super) struct Supply<'a> {
    pub(super) inputs: Inputs<'a>,
    /// By place in the fleet.
    pub(super) accounts: Vec<PlannedSize>,
    /// Every kind of node that can be had. Empty until [`Self::make_offers`].
    pub(super) offers: Vec<ExpansionOption>,
    /// The offers of each set of groups that are similar, directly or through another.
    pub(super) families: Vec<Vec<usize>>,
    /// The imagined nodes: each one's group, and whether this plan buys it.
    pub(super) added: FxHashMap<NodeIx, (usize, bool)>,
    /// The backoffs of the demands that are being served just now, by place in the fleet's restrictions.
    pub(super) heeded: Vec<usize>,
    /// How many nodes each backoff still allows.
    trials: Vec<u32>,
    capacity: Capacity<'a>,
}

/// One group's part in the plan.
#[derive(Debug, Clone, Default)]
pub(super) struct PlannedSize {
    /// Its size without its stock.
    pub(super) size: u32,
    /// Nodes that it gets whatever the pods need, and that have been given no pods yet.
    pub(super) stock: u32,
    /// How many nodes this plan buys.
    pub(super) bought: u32,
    /// How many of those are for its minimum.
    pub(super) for_minimum: u32,
    /// How many are for headroom.
    pub(super) for_headroom: u32,
    /// The main reason.
    pub(super) cause: Option<IncreaseCause>,
    /// How much of the stock was asked for before this plan.
    pub(super) on_order: u32,
}

/// A group's next node, in one of its zones.
#[derive(Debug)]
pub(super) struct ExpansionOption {
    /// The group's place in the fleet.
    pub(super) group: usize,
    /// The place in `offers` of each of the group's zones.
    pub(super) zones: std::ops::Range<usize>,
    pub(super) template: NodeTemplate,
    /// What DaemonSets and static pods leave of it.
    pub(super) free: Resources,
    /// How many nodes the group has in this zone, if it spans several.
    nodes: u32,
    /// Whether the group's newest node is in this zone, if it spans several.
    pub(super) had_newest: bool,
    /// Whether this plan already hopes for a node in this zone.
    pub(super) on_trial: bool,
}

fn registered<'a>(inputs: &Inputs<'a>, group: &'a Group) -> impl Iterator<Item = (&'a Node, MemberState)> {
    let cluster = inputs.cluster;
    group.members.iter().filter_map(move |member| Some((cluster.node(member.node.as_ref()?)?, member.state)))
}

fn has_workload(inputs: &Inputs, node: &Node) -> bool {
    inputs.cluster.node_pods(&node.name).pods.iter().any(|pod| pod.class.role == Role::Workload)
}

impl<'a> Supply<'a> {
    /// Takes leaving nodes out of the simulation, treats starting ones as what they will be, and meets minimums.
    pub(super) fn new(inputs: &Inputs<'a>, simulation: &mut Simulation) -> Self {
        let capacity = Capacity::new(inputs);
        let (accounts, offers, families, added) = Default::default();
        let trials = inputs.node_groups.restrictions.backoffs.iter().map(|backoff| backoff.allowance()).collect();
        let mut supply =
            Self { inputs: *inputs, accounts, offers, families, added, heeded: Vec::new(), trials, capacity };
        for (at, group) in inputs.node_groups.groups.iter().enumerate() {
            let mut stock = group.upcoming;
            for member in &group.members {
                let starting = member.state == MemberState::Starting && group.template.is_some();
                if (starting || member.state == MemberState::Leaving)
                    && let Some(name) = &member.node
                    && let Some((node, index)) = inputs.cluster.node(name).zip(simulation.find(name))
                {
                    simulation.remove_node(index);
                    if starting && !supply.stand_in(simulation, at, node) {
                        stock += 1;
                    }
                }
            }
            let size = group.target.saturating_sub(stock);
            supply.accounts.push(PlannedSize { size, stock, on_order: stock, ..PlannedSize::default() });
            supply.meet_minimum(at);
        }
        supply
    }

    /// Adds a starting node as it will be, if it has pods or a zone of its own already. Otherwise it is plain stock,
    /// so that its registering does not change the plan.
    fn stand_in(&mut self, simulation: &mut Simulation, group: usize, node: &Node) -> bool {
        let spans_zones = self.group(group).description.zone_labels.len() > 1;
        if !spans_zones && !has_workload(&self.inputs, node) {
            return false;
        }
        let zone = zone_of(self.group(group), node).map(|at| &self.group(group).description.zone_labels[at]);
        let own = node.labels.iter().filter(|(key, _)| **key != HOSTNAME_LABEL);
        let labels =
            zone.into_iter().flat_map(Labels::iter).chain(own).map(|(key, value)| (key.clone(), value.clone()));
        let Some(template) = template_with(self.group(group), &labels.collect()) else { return false };
        let index = simulation.add_node(&template);
        let pods = self.inputs.cluster.node_pods(&node.name).pods.iter();
        pods.filter(|pod| pod.class.role == Role::Workload).for_each(|pod| simulation.place(&pod.class, index));
        simulation.set_group(index, group);
        self.added.insert(index, (group, false));
        true
    }

    fn meet_minimum(&mut self, at: usize) {
        let group = self.group(at);
        let missing = group.bounds.min.saturating_sub(group.target);
        if missing == 0 {
            return;
        }
        self.heeded = self.inputs.node_groups.restrictions.selecting(&LaunchReason::minimum(&group.id).demand);
        for _ in 0..missing.min(MAX_NEW_NODES as u32) {
            if self.can_buy(at).is_err() {
                break;
            }
            self.buy(at, IncreaseCause::Minimum);
        }
        self.heeded.clear();
    }

    pub(super) fn group(&self, at: usize) -> &'a Group {
        &self.inputs.node_groups.groups[at]
    }

    /// Whether the group may have one more node than the plan gives it so far.
    pub(super) fn can_buy(&self, at: usize) -> Result<(), NoScaleUpReason> {
        self.capacity.remaining(GroupIx(at))?;
        self.within_backoffs(&self.heeded, at)
    }

    /// Whether a demand with these backoffs may have a node of the group.
    pub(super) fn within_backoffs(&self, backoffs: &[usize], at: usize) -> Result<(), NoScaleUpReason> {
        for &place in backoffs {
            let backoff = &self.inputs.node_groups.restrictions.backoffs[place];
            if self.trials[place] == 0 && backoff.holds_in(&self.group(at).id) {
                return Err(NoScaleUpReason::NewNodeUnused(Box::new(backoff.clone())));
            }
        }
        Ok(())
    }

    /// How many more nodes the group may have, as far as can be said without knowing what others take of the limits.
    pub(super) fn room_to_grow(&self, at: usize) -> u32 {
        self.capacity.remaining(GroupIx(at)).unwrap_or(0)
    }

    /// The first of each group's offers among these.
    pub(super) fn one_for_each_group(&self, offers: &[usize]) -> impl Iterator<Item = &ExpansionOption> {
        offers.iter().filter(|&&at| self.offers[at].zones.start == at).map(|&at| &self.offers[at])
    }

    /// Buys so many nodes of each family for pods, each from its smallest group. If one is refused, none is bought.
    pub(super) fn buy_all<'f>(&mut self, wanted: impl Iterator<Item = (&'f [usize], u32)>) -> bool {
        let before = (self.accounts.clone(), self.capacity.clone());
        for family in wanted.flat_map(|(family, nodes)| std::iter::repeat_n(family, nodes as usize)) {
            let groups = self.one_for_each_group(family).map(|offer| offer.group);
            let size = |&at: &usize| self.accounts[at].size.saturating_add(self.accounts[at].stock);
            let Some(smallest) = groups.filter(|&at| self.can_buy(at).is_ok()).min_by_key(size) else {
                (self.accounts, self.capacity) = before;
                return false;
            };
            self.buy(smallest, IncreaseCause::Pods);
        }
        true
    }

    /// One of these offers that a node in stock can be expected to be.
    pub(super) fn next_in_stock(&self, offers: &[usize]) -> Option<usize> {
        offers.iter().copied().find(|&offer| self.accounts[self.offers[offer].group].stock > 0 && self.is_next(offer))
    }

    /// Whether the plan has imagined as many nodes as it may.
    pub(super) fn is_exhausted(&self) -> bool {
        self.added.len() >= MAX_NEW_NODES
    }

    /// Adds a node to the group's stock.
    pub(super) fn buy(&mut self, at: usize, cause: IncreaseCause) {
        self.capacity.buy(GroupIx(at), 1);
        for &place in &self.heeded {
            if self.inputs.node_groups.restrictions.backoffs[place].holds_in(&self.inputs.node_groups.groups[at].id) {
                self.trials[place] = self.trials[place].saturating_sub(1);
            }
        }
        let account = &mut self.accounts[at];
        account.for_minimum += u32::from(cause == IncreaseCause::Minimum);
        account.for_headroom += u32::from(cause == IncreaseCause::Headroom);
        account.bought = self.capacity.bought(GroupIx(at));
        account.stock += 1;
        if account.cause.is_none() || cause == IncreaseCause::Pods {
            account.cause = Some(cause);
        }
    }

    /// Records that a node in the simulation is one of the stock of this offer's group.
    pub(super) fn draw(&mut self, simulation: &mut Simulation, offer: usize, node: NodeIx) {
        let offer = &mut self.offers[offer];
        simulation.set_group(node, offer.group);
        offer.nodes += 1;
        let account = &mut self.accounts[offer.group];
        self.added.insert(node, (offer.group, account.on_order == 0));
        account.on_order = account.on_order.saturating_sub(1);
        account.stock -= 1;
        account.size = account.size.saturating_add(1);
    }

    /// Whether the group's next node can be expected in this offer's zone. Clouds fill their emptiest zone first.
    pub(super) fn is_next(&self, offer: usize) -> bool {
        let offer = &self.offers[offer];
        self.offers[offer.zones.clone()].iter().all(|other| other.nodes >= offer.nodes)
    }

    /// Works out the offers, unless that has been done.
    pub(super) fn make_offers(&mut self, simulation: &mut Simulation) {
        if !self.offers.is_empty() {
            return;
        }
        let anywhere = [Labels::default()];
        for (at, group) in self.inputs.node_groups.groups.iter().enumerate() {
            let spans_zones = group.description.zone_labels.len() > 1;
            let zones = if spans_zones { &group.description.zone_labels[..] } else { &anywhere };
            let nodes = spans_zones.then(|| registered(&self.inputs, group)).into_iter().flatten();
            let nodes = nodes.filter(|(_, state)| *state != MemberState::Leaving);
            let nodes: Vec<_> = nodes.map(|(node, _)| (node.created, zone_of(group, node))).collect();
            let first = self.offers.len();
            for (zone, labels) in zones.iter().enumerate() {
                let Some(template) = template_with(group, labels) else { break };
                let free = simulation.free_on_new(&template);
                self.offers.push(ExpansionOption {
                    group: at,
                    zones: first..first + zones.len(),
                    template,
                    free,
                    nodes: nodes.iter().filter(|(_, place)| *place == Some(zone)).count() as u32,
                    had_newest: nodes.iter().max().is_some_and(|(_, place)| *place == Some(zone)),
                    on_trial: false,
                });
            }
        }
        self.families = self.find_families();
    }

    fn find_families(&self) -> Vec<Vec<usize>> {
        let mut families: Vec<Vec<usize>> = Vec::new();
        let mut positions = FxHashMap::default();
        for (index, offer) in self.offers.iter().enumerate() {
            let position = *positions.entry(self.group(offer.group).family()).or_insert(families.len());
            if position == families.len() {
                families.push(Vec::new());
            }
            families[position].push(index);
        }
        families
    }

    /// Puts the stock that no pod needed into the simulation.
    pub(super) fn add_spare_nodes(&mut self, simulation: &mut Simulation) {
        if self.accounts.iter().all(|account| account.stock == 0) {
            return;
        }
        self.make_offers(simulation);
        for first in 0..self.offers.len() {
            let (group, zones) = (self.offers[first].group, self.offers[first].zones.clone());
            while self.accounts[group].stock > 0 && !self.is_exhausted() {
                let offer = zones.clone().find(|&offer| self.is_next(offer)).unwrap_or(first);
                let node = simulation.add_node(&self.offers[offer].template);
                self.draw(simulation, offer, node);
            }
        }
    }
}

/// Which of the group's zones a node is in.
fn zone_of(group: &Group, node: &Node) -> Option<usize> {
    let zone = node.labels.value(ZONE_LABEL)?;
    group.description.zone_labels.iter().position(|labels| labels.value(ZONE_LABEL) == Some(zone))
}

/// The group's next node, with these labels on top.
fn template_with(group: &Group, labels: &Labels) -> Option<NodeTemplate> {
    let template = &group.template.as_ref()?.node;
    let labels = template.labels.with(labels.iter().map(|(key, value)| (key.clone(), value.clone())));
    Some(NodeTemplate { labels, ..template.clone() })
}
