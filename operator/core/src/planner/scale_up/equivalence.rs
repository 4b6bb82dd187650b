//! Which pending pods count, gathered into demands of identical pods.

use std::{cmp::Reverse, collections::BTreeSet};

use jiff::{SignedDuration, Timestamp};
use rustc_hash::{FxHashMap, FxHashSet};

use super::backlog;
use crate::{
    model::{Class, HOSTNAME_LABEL, Key, Name, Placement, Pod, Role},
    plan::{Inputs, NoScaleUpReason, Rejection, ScaleUpPlan, Unplaced, Waiting, WaitsFor},
    planner::{headroom::Reserved, price::worth},
    scheduler::{NodeIx, Simulation},
};

/// Identical pods that need a place, or the replicas of some headroom.
#[derive(Debug)]
pub(super) struct PodEquivalenceGroup<'a> {
    pub(super) class: Class,
    /// The pods, in the order in which they get the places in `homes`. Headroom has none.
    pub(super) pods: Vec<&'a Pod>,
    /// The only policy whose groups will do.
    pub(super) policy: Option<Name>,
    /// When the oldest pod was created.
    pub(super) since: Timestamp,
    /// The longest delay, of those that apply to it, that every pod has sat out; `None` if not even its own.
    pub(super) waited: Option<SignedDuration>,
    /// What each is worth.
    pub(super) worth: f64,
    /// How many have no place yet.
    pub(super) left: u32,
    /// The node of each one that has.
    pub(super) homes: Vec<NodeIx>,
    /// How many of those need no new node anywhere.
    pub(super) fitting_now: usize,
    /// Nodes with room that refused it, if it [`Self::depends_on_others`].
    pub(super) refused_by: Vec<NodeIx>,
    /// Groups whose newest node went to a zone that it cannot use, by place in the fleet.
    pub(super) missed_zone: Vec<usize>,
    /// The groups that it tries last, by place in the fleet, because a node of theirs did not serve it.
    pub(super) avoided: Vec<usize>,
    /// The groups that it tries just before those, because they are similar.
    pub(super) doubted: Vec<usize>,
    /// The backoffs that hold for it, by place in the fleet's restrictions.
    pub(super) backoffs: Vec<usize>,
    /// Whether it gets no new node in this pass, because it is backed off and comes after all others.
    pub(super) sits_out: bool,
    /// Whether every group's node is too small for it or does not suit it, once that has been worked out.
    pub(super) fits_no_group: bool,
    /// If those without a place are left to the next round, a group whose new nodes they wait for meanwhile.
    pub(super) waits_for: Option<usize>,
}

impl<'a> PodEquivalenceGroup<'a> {
    fn new(class: &Class, waited: Option<SignedDuration>) -> Self {
        Self {
            class: class.clone(),
            pods: Vec::new(),
            policy: None,
            since: Timestamp::MAX,
            waited,
            worth: worth(&class.requests),
            left: 0,
            homes: Vec::new(),
            fitting_now: 0,
            refused_by: Vec::new(),
            missed_zone: Vec::new(),
            avoided: Vec::new(),
            doubted: Vec::new(),
            backoffs: Vec::new(),
            sits_out: false,
            fits_no_group: false,
            waits_for: None,
        }
    }

    /// The replicas that found no room.
    pub(super) fn for_headroom(reserved: &Reserved) -> Self {
        let policy = Some(reserved.policy.clone());
        Self { policy, left: reserved.short, ..Self::new(&reserved.class, Some(SignedDuration::MAX)) }
    }

    /// Whether a node that refuses it may accept it once other pods have been placed.
    pub(super) fn depends_on_others(&self) -> bool {
        !self.class.constraints.spread.is_empty() || !self.class.constraints.affinity.is_empty()
    }

    /// Whether a node that takes one will take as many as it has room for, once other zones have caught up.
    pub(super) fn only_spreads_over_zones(&self) -> bool {
        let rules = &self.class.constraints;
        !rules.spread.is_empty()
            && rules.spread.iter().all(|spread| spread.topology_key != HOSTNAME_LABEL)
            && rules.anti_affinity.is_empty()
            && rules.host_ports.is_empty()
    }

    /// Puts one on a node, without checking.
    pub(super) fn place(&mut self, simulation: &mut Simulation, node: NodeIx) {
        simulation.place(&self.class, node);
        self.homes.push(node);
        self.left -= 1;
    }

    /// Leaves the pods that have no place until this group's new nodes have been filled.
    pub(super) fn put_off(&mut self, group: usize) {
        self.waits_for = (std::mem::take(&mut self.left) > 0).then_some(group);
    }

    /// Goes round the nodes that refused it until none takes another, and says whether any did.
    pub(super) fn retry(&mut self, simulation: &mut Simulation) -> bool {
        let before = self.left;
        let mut nodes = std::mem::take(&mut self.refused_by);
        while self.left > 0 {
            let left = self.left;
            nodes.retain(|&node| {
                while self.left > 0 && simulation.fits(&self.class, node) {
                    self.place(simulation, node);
                }
                self.left > 0 && self.class.requests.fits_in(simulation.free(node))
            });
            if self.left == left {
                break;
            }
        }
        self.refused_by = nodes;
        self.left < before
    }

    /// The pods that have no place.
    pub(super) fn homeless(&self) -> impl Iterator<Item = Key> {
        self.pods.iter().skip(self.homes.len()).map(|pod| pod.key.clone())
    }
}

/// Orders demands by priority, then by size.
pub(super) fn sort(demands: &mut [PodEquivalenceGroup]) {
    demands.sort_by_key(|demand| (Reverse(demand.class.priority), Reverse(demand.worth.to_bits())));
}

/// The demands of the pods that need a place. Pods that have been nominated for one go into the plan, unless
/// they are `held_up` there.
pub(super) fn gather<'a>(
    inputs: &Inputs<'a>,
    held_up: &FxHashSet<&Key>,
    plan: &mut ScaleUpPlan,
) -> Vec<PodEquivalenceGroup<'a>> {
    let pending = || inputs.cluster.pending().filter(|pod| pod.deleting.is_none());
    let controller = |pod: &'a Pod| Some((&pod.key.namespace, pod.class.owner.as_ref()?));
    let refused = pending().filter(|pod| pod.placement == Placement::Unschedulable);
    let bursting: FxHashSet<_> = refused.filter_map(controller).collect();
    let behind = backlog::is_behind(inputs);
    let delays: BTreeSet<_> =
        inputs.node_groups.groups.iter().map(|group| group.policy.scale_up.new_pod_delay).collect();

    let mut demands = Vec::new();
    let mut places = FxHashMap::default();
    for pod in pending() {
        match &pod.placement {
            Placement::Unschedulable => {}
            // The scheduler will judge it as it did its siblings.
            Placement::Queued
                if pod.class.role == Role::Workload && controller(pod).is_some_and(|it| bursting.contains(&it)) => {}
            Placement::Queued if behind && backlog::is_candidate(inputs, pod) && backlog::is_in_line(inputs, pod) => {}
            Placement::Nominated(_) if held_up.contains(&pod.key) => {}
            Placement::Nominated(node) | Placement::Binding(node) => {
                plan.waiting.push(Waiting { pods: vec![pod.key.clone()], until: WaitsFor::Node(node.clone()) });
                continue;
            }
            _ => continue,
        }
        // The API server's clock may be ahead of ours, which must not turn no delay into one.
        let age = inputs.now.duration_since(pod.created).max(SignedDuration::ZERO);
        let sat_out = delays.range(..=age).next_back().copied().unwrap_or_default();
        let waited = (age >= pod.class.scale_up_delay).then_some(sat_out);
        let at = *places.entry((&pod.class, waited)).or_insert_with(|| {
            demands.push(PodEquivalenceGroup::new(&pod.class, waited));
            demands.len() - 1
        });
        let demand = &mut demands[at];
        demand.pods.push(pod);
        demand.left += 1;
        demand.since = demand.since.min(pod.created);
    }
    demands
}

/// Moves the pods that no node would help into the plan, and sorts the rest.
pub(super) fn screen(
    inputs: &Inputs,
    simulation: &mut Simulation,
    demands: &mut Vec<PodEquivalenceGroup>,
    plan: &mut ScaleUpPlan,
) {
    demands.retain(|demand| {
        let Some(obstacle) = own_obstacle(inputs, simulation, &demand.class) else { return true };
        let reasons = vec![Rejection { groups: Vec::new(), obstacle }];
        plan.unplaced.push(Unplaced { pods: demand.homeless().collect(), reasons });
        false
    });
    sort(demands);
}

fn own_obstacle(inputs: &Inputs, simulation: &mut Simulation, class: &Class) -> Option<NoScaleUpReason> {
    if class.role != Role::Workload {
        Some(NoScaleUpReason::DaemonPod)
    } else if class.priority < inputs.config.expendable_below {
        Some(NoScaleUpReason::Expendable(inputs.config.expendable_below))
    } else {
        simulation.pre_filter_failure(class).map(NoScaleUpReason::FilterFailure)
    }
}
