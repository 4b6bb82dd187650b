//! Remembers a flood of pods that fit nowhere, so that the plans for other pods need not go over it.

use jiff::{SignedDuration, Timestamp};
use rustc_hash::FxHashMap;

use super::equivalence::PodEquivalenceGroup;
use crate::{
    cloud::GroupId,
    model::{Class, NodeTemplate},
    plan::{Inputs, Rejection, ScaleUpPlan, Unplaced},
};

/// Fewer pods than this are judged afresh in every plan.
const FLOOD: usize = 500;
/// How long a verdict stands, unless the groups change.
const RECHECK: SignedDuration = SignedDuration::from_secs(10);

/// The kinds of pod that no node has room for and that no group's node would take, whatever the limits.
#[derive(Debug, Default)]
pub struct NoFitCache {
    /// When every pod was last judged.
    judged: Timestamp,
    /// The groups that there were then, and their nodes.
    groups: Vec<(GroupId, Option<NodeTemplate>)>,
    /// Each kind's place in `reasons`.
    kinds: FxHashMap<Class, usize>,
    reasons: Vec<Vec<Rejection>>,
    /// How many such pods the last plan had.
    pods: usize,
    /// Whether a plan has gone by these verdicts.
    relied_on: bool,
}

impl NoFitCache {
    /// How many pending pods the next plan will pass over.
    pub(crate) fn pods(&self) -> usize {
        self.pods
    }

    /// When a plan must check the verdicts that others have gone by.
    pub(crate) fn due(&self) -> Option<Timestamp> {
        self.relied_on.then(|| self.judged + RECHECK)
    }

    /// Takes out the demands whose verdict stands, and returns their part of the plan.
    pub(super) fn set_aside(&mut self, demands: &mut Vec<PodEquivalenceGroup>, inputs: &Inputs) -> Vec<Unplaced> {
        let same_groups = || groups(inputs).eq(self.groups.iter().map(|(id, node)| (id, node.as_ref())));
        if self.kinds.is_empty() || inputs.now >= self.judged + RECHECK || !same_groups() {
            *self = Self { judged: inputs.now, ..Self::default() };
            return Vec::new();
        }
        let mut pods = vec![Vec::new(); self.reasons.len()];
        demands.retain(|demand| {
            let verdict = self.kinds.get(&demand.class).filter(|_| demand.waited.is_some());
            verdict.inspect(|&&at| pods[at].extend(demand.homeless())).is_none()
        });
        (self.pods, self.relied_on) = (pods.iter().map(Vec::len).sum(), true);
        let sets = pods.into_iter().zip(&self.reasons).filter(|(pods, _)| !pods.is_empty());
        sets.map(|(pods, reasons)| Unplaced { pods, reasons: reasons.clone() }).collect()
    }

    /// Adds the verdicts that a plan has reached, if they are of a flood.
    pub(super) fn learn(&mut self, inputs: &Inputs, demands: &[PodEquivalenceGroup], plan: &ScaleUpPlan) {
        let misfits = || demands.iter().filter(|it| it.fits_no_group && it.homes.is_empty() && it.waited.is_some());
        self.pods += misfits().map(|demand| demand.pods.len()).sum::<usize>();
        if self.pods < FLOOD {
            *self = Self::default();
            return;
        }
        if self.groups.is_empty() {
            self.groups = groups(inputs).map(|(id, node)| (id.clone(), node.cloned())).collect();
        }
        let by_first_pod: FxHashMap<_, _> =
            misfits().filter_map(|it| Some((&it.pods.first()?.key, &it.class))).collect();
        for set in &plan.unplaced {
            let mut kinds = set.pods.iter().filter_map(|pod| by_first_pod.get(pod)).peekable();
            if kinds.peek().is_some() {
                self.kinds.extend(kinds.map(|&class| (class.clone(), self.reasons.len())));
                self.reasons.push(set.reasons.clone());
            }
        }
    }
}

fn groups<'a>(inputs: &Inputs<'a>) -> impl Iterator<Item = (&'a GroupId, Option<&'a NodeTemplate>)> {
    inputs.node_groups.groups.iter().map(|group| (&group.id, group.template.as_ref().map(|template| &template.node)))
}
