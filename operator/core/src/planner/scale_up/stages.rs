//! Works out which offers each demand can use, and the order in which demands are served.
//!
//! Higher priority comes first, so that it wins when limits bind. Then come the pods with the fewest groups to choose
//! from, since the others can ride along on the nodes that those need anyway.

use std::{cmp::Reverse, collections::BTreeMap, rc::Rc};

use rustc_hash::FxHashMap;

use super::{equivalence::PodEquivalenceGroup, supply::Supply};
use crate::{
    planner::price::worth,
    scheduler::{Selection, Simulation, admits_new},
};

/// A set of offers: whether each one is in it.
pub(super) type Offers = Rc<[bool]>;

/// The offers that a demand can use.
#[derive(Debug, Clone)]
pub(super) struct Reach {
    /// Those that are large enough and suit it.
    pub(super) possible: Offers,
    /// Of those, the ones that do so in whichever zone the cloud puts the node.
    pub(super) certain: Offers,
    /// The certain ones if size were no object.
    suitable: Offers,
    /// Whether every group's node is too small for it or does not suit it, which no limit or delay bears on.
    pub(super) fits_no_group: bool,
}

/// Demands of one priority that suit the same offers. Nodes are chosen by how well they pack these.
#[derive(Debug)]
pub(super) struct Tier {
    /// By place in the demands, largest first.
    pub(super) demands: Vec<usize>,
    /// Those that fit the fewest machine sizes come first.
    pub(super) stages: Vec<Stage>,
}

/// Demands of a tier that fit the same offers. Every node that is added for them takes at least one.
#[derive(Debug)]
pub(super) struct Stage {
    /// By place in the demands, largest first.
    pub(super) demands: Vec<usize>,
    pub(super) offers: Offers,
}

/// Keeps one copy of each set, numbered in the order of first sight.
#[derive(Default)]
struct Sets(FxHashMap<Offers, usize>);

impl Sets {
    fn share(&mut self, offers: &[bool]) -> Offers {
        if let Some((shared, _)) = self.0.get_key_value(offers) {
            return shared.clone();
        }
        let shared = Offers::from(offers);
        self.0.insert(shared.clone(), self.0.len());
        shared
    }
}

/// The reach of each demand, and the tiers in the order in which to serve them.
pub(super) fn arrange(
    supply: &mut Supply,
    simulation: &mut Simulation,
    demands: &[PodEquivalenceGroup],
) -> (Vec<Reach>, Vec<Tier>) {
    if demands.iter().all(|demand| demand.left == 0) {
        return Default::default();
    }
    supply.make_offers(simulation);
    let mut sets = Sets::default();
    let nothing = sets.share(&vec![false; supply.offers.len()]);
    let nowhere = Reach { possible: nothing.clone(), certain: nothing.clone(), suitable: nothing, fits_no_group: true };
    let unmountable = unmountable(supply, simulation, demands);
    let largest = supply.offers.iter().map(|offer| worth(&offer.free)).fold(0.0, f64::max);
    let mut selected = FxHashMap::default();
    let mut reaches = Vec::with_capacity(demands.len());
    for (at, demand) in demands.iter().enumerate() {
        if demand.left == 0 || demand.worth > largest {
            reaches.push(nowhere.clone());
            continue;
        }
        let selected = selected.entry(Selection::of(&demand.class)).or_insert_with_key(|selection| {
            let templates = supply.offers.iter().map(|offer| &offer.template);
            let set: Vec<_> = templates.map(|node| admits_new(node, selection.rules())).collect();
            sets.share(&set)
        });
        if !selected.contains(&true) {
            reaches.push(nowhere.clone());
            continue;
        }
        let mut set = selected.to_vec();
        unmountable.get(&at).into_iter().flatten().for_each(|&offer| set[offer] = false);
        reaches.push(reach(supply, demand, set, &mut sets));
    }

    let rank = |set: &Offers| (set.iter().filter(|included| **included).count(), sets.0[set]);
    let mut tiers = BTreeMap::<_, (Vec<usize>, BTreeMap<_, Stage>)>::new();
    for (at, (demand, reach)) in
        demands.iter().zip(&reaches).enumerate().filter(|(_, (_, it))| it.possible.contains(&true))
    {
        let (all, stages) = tiers.entry((Reverse(demand.class.priority), rank(&reach.suitable))).or_default();
        all.push(at);
        let new = || Stage { demands: Vec::new(), offers: reach.certain.clone() };
        stages.entry(rank(&reach.certain)).or_insert_with(new).demands.push(at);
    }
    let tiers = tiers.into_values().map(|(demands, stages)| Tier { demands, stages: stages.into_values().collect() });
    (reaches, tiers.collect())
}

/// Narrows the offers whose labels, taints and zone suit a demand.
fn reach(supply: &Supply, demand: &PodEquivalenceGroup, mut set: Vec<bool>, sets: &mut Sets) -> Reach {
    let requests = &demand.class.requests;
    let mut possible = set.clone();
    let fits_no_group = !supply.offers.iter().zip(&set).any(|(offer, &suits)| suits && requests.fits_in(&offer.free));
    for (at, offer) in supply.offers.iter().enumerate() {
        if set[at] {
            let policy = &supply.group(offer.group).policy;
            set[at] = demand.policy.as_ref().is_none_or(|name| *name == policy.name)
                && demand.waited.is_some_and(|waited| waited >= policy.scale_up.new_pod_delay)
                && !demand.missed_zone.contains(&offer.group)
                && !demand.sits_out
                && !demand.avoided.contains(&offer.group)
                && !demand.doubted.contains(&offer.group)
                && requests.extended.iter().all(|(name, _)| offer.free.get(name) > 0);
            possible[at] = set[at] && requests.fits_in(&offer.free);
        }
    }
    let mut in_every_zone = |set: &[bool]| {
        let zones = supply.offers.iter().map(|offer| &set[offer.zones.clone()]);
        sets.share(&zones.map(|zones| zones.iter().all(|included| *included)).collect::<Vec<_>>())
    };
    Reach {
        certain: in_every_zone(&possible),
        suitable: in_every_zone(&set),
        possible: sets.share(&possible),
        fits_no_group,
    }
}

/// For each demand that has volumes, the offers on which they cannot be mounted.
fn unmountable(
    supply: &Supply,
    simulation: &mut Simulation,
    demands: &[PodEquivalenceGroup],
) -> FxHashMap<usize, Vec<usize>> {
    let with_volumes = demands.iter().enumerate().filter(|(_, it)| it.left > 0 && !it.class.volumes.is_empty());
    let with_volumes: Vec<_> = with_volumes.collect();
    let mut refused = FxHashMap::<_, Vec<_>>::default();
    for (offer_at, offer) in supply.offers.iter().enumerate().filter(|_| !with_volumes.is_empty()) {
        let mark = simulation.checkpoint();
        let node = simulation.add_node(&offer.template);
        for (at, _) in with_volumes.iter().filter(|(_, demand)| !simulation.passes_static_filters(&demand.class, node))
        {
            refused.entry(*at).or_default().push(offer_at);
        }
        simulation.undo(mark);
    }
    refused
}
