//! Decides which pods may be evicted together, so that none can take the only room of another.
//!
//! The scheduler follows no plan of ours, and takes successors in whatever order they are created. So the question is
//! how many other pods could land, wherever they like, before a pod has no node left. No more than that many may be on
//! their way together with it, and the pods that can bear the fewest go first. With room to spare, all go at once.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::{RemovalSimulator, search::size};
use crate::{
    model::{Class, Constraints, Interned, Name, Node, Pod, Resources, Uid},
    plan::drains::Turn,
    scheduler::admits,
};

/// A pod's nodes are counted only until it can bear this many others. That bounds the work in a large cluster.
const ENOUGH: usize = 250;

/// A pod that is about to need a node.
pub(in crate::planner::disruption) struct DisplacedPod<'p> {
    pub class: Class,
    /// The pod and its node, if its eviction can still be put off.
    pub waiting: Option<(&'p Pod, &'p Name)>,
}

/// Where the pods of one class can land.
struct Prospects<'a> {
    nodes: Vec<&'a Node>,
    /// How many other pods can land without filling all those nodes.
    bears: usize,
}

/// What all the travellers request.
struct Crowd<'p> {
    count: usize,
    /// For each resource, the largest request first.
    requests: FxHashMap<&'p str, Vec<i64>>,
    /// How many have rules by which one pod can close a node to another, whatever room is left.
    exclusive: usize,
}

impl<'a> RemovalSimulator<'a, '_, '_> {
    /// The turns of the travellers from these `draining` nodes. It changes nothing.
    pub(in crate::planner::disruption) fn turns(
        &mut self,
        draining: &[&Name],
        mut travellers: Vec<DisplacedPod>,
    ) -> FxHashMap<Uid, Turn> {
        let (mark, crowd) = (self.simulation.checkpoint(), Crowd::new(&travellers));
        for node in draining {
            if let Some(index) = self.simulation.find(node) {
                self.empty(node, index);
            }
        }
        let mut prospects = FxHashMap::default();
        for traveller in &travellers {
            prospects.entry(traveller.class.clone()).or_insert_with(|| self.prospects(&traveller.class, &crowd));
        }
        self.simulation.undo(mark);
        travellers.sort_by_cached_key(|DisplacedPod { class, waiting }| {
            let Prospects { nodes, bears } = &prospects[class];
            // A pod that has no node yet may have one once the pods that it follows or spreads with have landed.
            (waiting.is_some(), nodes.is_empty(), *bears, class.priority, Reverse(size(&class.requests)))
        });
        let held = hold_back(&travellers, &prospects);

        let (mut turns, mut lowest_held) = (FxHashMap::default(), FxHashMap::<&Name, i32>::default());
        for (traveller, is_held) in travellers.iter().zip(held).rev() {
            let Some((pod, node)) = traveller.waiting else { continue };
            let lowest = lowest_held.entry(node).or_insert(i32::MAX);
            if is_held {
                *lowest = pod.class.priority.min(*lowest);
                turns.insert(pod.uid.clone(), Turn::Later);
            } else if *lowest < pod.class.priority {
                turns.insert(pod.uid.clone(), Turn::Early);
            }
        }
        turns
    }

    fn prospects(&mut self, class: &Class, crowd: &Crowd) -> Prospects<'a> {
        // It needs no room, but would take that of others.
        if class.priority < self.inputs.config.expendable_below {
            return Prospects { nodes: Vec::new(), bears: usize::MAX };
        }
        let (mut nodes, mut to_fill, mut start) = (Vec::new(), 0, 0);
        while to_fill < crowd.count.min(ENOUGH + 1)
            && let Some(at) = self.search.next_fit(class, self.simulation, start, |_| true)
        {
            nodes.push(self.slots[at].node);
            to_fill += crowd.fewest_to_crowd_out(class, self.simulation.free(self.slots[at].index));
            start = at + 1;
        }
        Prospects { nodes, bears: to_fill.min(crowd.count).saturating_sub(1) }
    }
}

/// For each traveller, whether it must wait. Each is protected from those that come after it, and the first never waits.
fn hold_back(travellers: &[DisplacedPod], prospects: &FxHashMap<Class, Prospects>) -> Vec<bool> {
    let (mut held, mut going) = (vec![false; travellers.len()], (0..travellers.len()).collect::<Vec<_>>());
    for (at, traveller) in travellers.iter().enumerate() {
        let Prospects { nodes, bears } = &prospects[&traveller.class];
        if nodes.is_empty() && *bears == 0 {
            held[at] |= at > 0 && traveller.waiting.is_some();
        } else if going.len() - usize::from(!held[at]) > *bears {
            let mut competes = FxHashMap::<&Interned<Constraints>, bool>::default();
            let rivals = going.iter().copied().filter(|other| {
                let rules = &travellers[*other].class.constraints;
                *other != at && *competes.entry(rules).or_insert_with(|| nodes.iter().any(|node| admits(node, rules)))
            });
            for rival in rivals.skip(*bears) {
                let later = rival.max(at);
                held[later] |= travellers[later].waiting.is_some();
            }
        }
        going.retain(|other| !held[*other]);
    }
    held
}

impl<'p> Crowd<'p> {
    fn new(travellers: &'p [DisplacedPod]) -> Self {
        let mut requests = FxHashMap::<_, Vec<_>>::default();
        for (resource, amount) in travellers.iter().flat_map(|traveller| traveller.class.requests.iter()) {
            requests.entry(resource).or_default().push(amount);
        }
        requests.values_mut().for_each(|amounts| amounts.sort_unstable_by_key(|amount| Reverse(*amount)));
        let exclusive = travellers.iter().filter(|traveller| is_exclusive(&traveller.class)).count();
        Self { count: travellers.len(), requests, exclusive }
    }

    /// The fewest of the others that could leave one of them no place on a node with this much free. If all of them
    /// could not, it is one more than there are.
    fn fewest_to_crowd_out(&self, class: &Class, free: &Resources) -> usize {
        if is_exclusive(class) && self.exclusive > 1 {
            return 1;
        }
        let mut fewest = self.count;
        for (resource, own) in class.requests.iter() {
            let amounts = &self.requests[resource];
            let itself = amounts.partition_point(|amount| *amount > own);
            let mut spare = free.get(resource).saturating_sub(own);
            for (landed, amount) in amounts[..itself].iter().chain(&amounts[itself + 1..]).take(fewest).enumerate() {
                spare = spare.saturating_sub(*amount);
                if spare < 0 {
                    fewest = landed + 1;
                    break;
                }
            }
        }
        fewest
    }
}

fn is_exclusive(class: &Class) -> bool {
    let rules = &class.constraints;
    !rules.host_ports.is_empty() || !rules.anti_affinity.is_empty() || !rules.spread.is_empty()
}
