//! The nodes that stay, and which of them the scheduler prefers for a pod.

use std::{cmp::Reverse, collections::BTreeSet, ops::Deref};

use crate::{
    model::{Name, Node, PodClass, Resources},
    scheduler::admits,
};

/// Scores this close are a tie: the scheduler rounds them, and adds others that we do not model.
const NEAR_TIE: f64 = 0.1;
/// About the square root of a large cluster, so that going through the blocks and through one block cost alike.
const BLOCK: usize = 48;
/// A ceiling is summed in another order than a score, and must not round to less.
const ROUNDING: f64 = 1e-9;

/// Which of equally empty nodes gets a pod. The scheduler draws lots, so a drain must be harmless either way.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Tie {
    First,
    Last,
}

/// A node that stays, with the room that it has if headroom holds none.
pub(super) struct Stayer<'a> {
    pub node: &'a Node,
    pub policy: Option<&'a Name>,
    pub free: Resources,
    pub goes: bool,
}

impl Stayer<'_> {
    /// The scheduler's `LeastAllocated` score.
    fn emptiness_with(&self, requests: &Resources) -> f64 {
        share(self.free.cpu as f64 - requests.cpu as f64, self.node.allocatable.cpu)
            + share(self.free.memory as f64 - requests.memory as f64, self.node.allocatable.memory)
    }

    /// Its score, if it takes the pod and the score is `wanted`. Selectors cost the most, so they are tried last.
    fn score(&self, class: &PodClass, wanted: impl Fn(f64) -> bool) -> Option<f64> {
        let has_room = !self.goes && class.requests.fits_in(&self.free);
        (has_room.then(|| self.emptiness_with(&class.requests)))
            .filter(|score| wanted(*score) && admits(self.node, &class.constraints))
    }
}

/// Stayers of about one size, which a search skips together if none can score enough.
struct Block {
    /// In ascending order.
    members: Vec<usize>,
    most_cpu: i64,
    most_memory: i64,
    most_emptiness: f64,
    policies: BTreeSet<Name>,
}

impl Block {
    fn new(members: &[usize], all: &[Stayer]) -> Self {
        let sizes = members.iter().map(|at| &all[*at].node.allocatable);
        let mut block = Self {
            members: members.to_vec(),
            most_cpu: sizes.clone().map(|size| size.cpu).max().unwrap_or(0),
            most_memory: sizes.map(|size| size.memory).max().unwrap_or(0),
            most_emptiness: 0.0,
            policies: members.iter().filter_map(|at| all[*at].policy.cloned()).collect(),
        };
        block.members.sort_unstable();
        block.refresh(all);
        block
    }

    fn refresh(&mut self, all: &[Stayer]) {
        let (nothing, staying) = (Resources::default(), self.members.iter().map(|at| &all[*at]).filter(|it| !it.goes));
        self.most_emptiness = staying.map(|it| it.emptiness_with(&nothing)).fold(f64::NEG_INFINITY, f64::max);
    }

    /// No member scores more than this.
    fn ceiling(&self, requests: &Resources) -> f64 {
        let taken = share(requests.cpu as f64, self.most_cpu) + share(requests.memory as f64, self.most_memory);
        self.most_emptiness - taken + ROUNDING
    }
}

/// Every stayer. It dereferences to them, in the order in which they were given.
pub(super) struct Stayers<'a> {
    all: Vec<Stayer<'a>>,
    blocks: Vec<Block>,
    block_of: Vec<usize>,
}

impl<'a> Stayers<'a> {
    pub fn new(all: Vec<Stayer<'a>>) -> Self {
        let mut by_size: Vec<usize> = (0..all.len()).collect();
        by_size.sort_by_key(|at| (all[*at].node.allocatable.cpu, all[*at].node.allocatable.memory, all[*at].policy));
        let mut block_of = vec![0; all.len()];
        by_size.iter().enumerate().for_each(|(place, at)| block_of[*at] = place / BLOCK);
        Self { blocks: by_size.chunks(BLOCK).map(|members| Block::new(members, &all)).collect(), block_of, all }
    }

    pub fn change(&mut self, at: usize, change: impl FnOnce(&mut Stayer)) {
        change(&mut self.all[at]);
        self.blocks[self.block_of[at]].refresh(&self.all);
    }

    /// The node that the scheduler sends a pod to. The nodes of the `favoured` policy win every tie with others.
    pub fn emptiest(&self, class: &PodClass, tie: Tie, favoured: Option<&Name>) -> Option<usize> {
        let ceilings: Vec<_> = self.blocks.iter().map(|block| (block.ceiling(&class.requests), block)).collect();
        let least = self.best_score(class, &ceilings)? - NEAR_TIE;
        let draw = |policy: Option<&Name>| {
            let ties = |at: &usize| {
                let stayer = &self.all[*at];
                (policy.is_none() || stayer.policy == policy) && stayer.score(class, |score| score >= least).is_some()
            };
            let blocks = ceilings.iter().filter(|(ceiling, _)| *ceiling >= least).map(|(_, block)| block);
            let blocks = blocks.filter(|block| policy.is_none_or(|policy| block.policies.contains(policy)));
            let members = blocks.map(|block| block.members.iter().copied());
            match tie {
                Tie::First => lowest(members, ties),
                Tie::Last => lowest(members.map(|list| list.rev().map(Reverse)), |at| ties(&at.0)).map(|at| at.0),
            }
        };
        favoured.and_then(|policy| draw(Some(policy))).or_else(|| draw(None))
    }

    fn best_score(&self, class: &PodClass, ceilings: &[(f64, &Block)]) -> Option<f64> {
        let likeliest = ceilings.iter().max_by(|(one, _), (other, _)| one.total_cmp(other));
        let mut best = f64::NEG_INFINITY;
        for (ceiling, block) in likeliest.into_iter().chain(ceilings) {
            if *ceiling > best {
                let better = |best, at: &usize| self.all[*at].score(class, |score| score > best).unwrap_or(best);
                best = block.members.iter().fold(best, better);
            }
        }
        best.is_finite().then_some(best)
    }
}

impl<'a> Deref for Stayers<'a> {
    type Target = [Stayer<'a>];

    fn deref(&self) -> &Self::Target {
        &self.all
    }
}

fn share(amount: f64, all: i64) -> f64 {
    amount / all.max(1) as f64
}

/// The lowest item that passes, among lists that each ascend.
fn lowest<T: Ord>(lists: impl Iterator<Item = impl Iterator<Item = T>>, passes: impl Fn(&T) -> bool) -> Option<T> {
    lists.fold(None, |found, list| {
        let lower = list.take_while(|item| found.as_ref().is_none_or(|found| item < found)).find(&passes);
        lower.or(found)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::ZONE_LABEL,
        testing::{class, node},
    };

    fn emptiest_of_all(stayers: &[Stayer], class: &PodClass, tie: Tie) -> Option<usize> {
        let scored = stayers.iter().enumerate().filter_map(|(at, stayer)| Some((at, stayer.score(class, |_| true)?)));
        let best = scored.clone().map(|(_, score)| score).reduce(f64::max)?;
        let mut equals = scored.filter(|(_, score)| *score >= best - NEAR_TIE).map(|(at, _)| at);
        if tie == Tie::First { equals.next() } else { equals.next_back() }
    }

    #[test]
    fn skipping_blocks_changes_no_choice() {
        let mut rng = fastrand::Rng::with_seed(1);
        let some_node =
            |_| node("n", rng.i64(1..4) * 4000, rng.i64(1..4) * 4000).zone(&rng.u8(..3).to_string()).build();
        let nodes: Vec<Node> = (0..300).map(some_node).collect();
        let stayer = |node| Stayer { node, policy: None, free: Node::clone(node).allocatable, goes: false };
        let mut stayers = Stayers::new(nodes.iter().map(stayer).collect());
        for _ in 0..4000 {
            let pod = class("web", rng.i64(0..9) * 200, rng.i64(0..9) * 200);
            let pod = if rng.bool() { pod.select(ZONE_LABEL, "0") } else { pod }.build();
            let tie = if rng.bool() { Tie::First } else { Tie::Last };
            let chosen = stayers.emptiest(&pod, tie, None);
            assert_eq!(chosen, emptiest_of_all(&stayers, &pod, tie));
            chosen.into_iter().for_each(|at| stayers.change(at, |stayer| stayer.free -= &pod.requests));
            stayers.change(rng.usize(..nodes.len()), |stayer| stayer.goes = rng.u8(..5) == 0);
        }
    }
}
