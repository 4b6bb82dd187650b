//! Remembers a flood of pods that fit nowhere, so that the plans for other pods need not go over it again.

use jiff::{SignedDuration, Timestamp};
use rustc_hash::FxHashMap;

use super::equivalence::PodEquivalenceGroup;
use crate::{
    cloud::GroupId,
    model::{Class, NodeTemplate},
    plan::{Inputs, Rejection, ScaleUpPlan, Unplaced},
};

/// Fewer pods than this are not worth remembering, and are checked in every plan.
const MIN_PODS: usize = 500;
/// How long the cache is used, unless the groups or their templates change first.
const MAX_AGE: SignedDuration = SignedDuration::from_secs(10);

/// The classes of pod that no node has room for, and that no group's node would take whatever the limits.
#[derive(Debug, Default)]
pub struct NoFitCache {
    /// When every pod was last checked.
    checked: Timestamp,
    /// The groups that there were then, with their templates.
    templates: Vec<(GroupId, Option<NodeTemplate>)>,
    /// For each class, an index into `reasons`. Many classes share their reasons.
    classes: FxHashMap<Class, usize>,
    reasons: Vec<Vec<Rejection>>,
    /// How many such pods the last plan had.
    pods: usize,
    /// Whether a plan has taken reasons from the cache.
    was_used: bool,
}

impl NoFitCache {
    /// How many pending pods the next plan will skip.
    pub(crate) fn pods(&self) -> usize {
        self.pods
    }

    /// When a plan is due to check the pods that other plans have skipped.
    pub(crate) fn due(&self) -> Option<Timestamp> {
        self.was_used.then(|| self.checked + MAX_AGE)
    }

    /// Takes out the pod groups that are known not to fit, and returns their part of the plan.
    pub(super) fn take_known(&mut self, pod_groups: &mut Vec<PodEquivalenceGroup>, inputs: &Inputs) -> Vec<Unplaced> {
        if !self.is_valid(inputs) {
            *self = Self { checked: inputs.now, ..Self::default() };
            return Vec::new();
        }
        let mut pods_by_reasons = vec![Vec::new(); self.reasons.len()];
        pod_groups.retain(|pod_group| match self.classes.get(&pod_group.class) {
            Some(&index) if pod_group.waited.is_some() => {
                pods_by_reasons[index].extend(pod_group.unplaced_keys());
                false
            }
            _ => true,
        });
        self.pods = pods_by_reasons.iter().map(Vec::len).sum();
        self.was_used = true;
        let known = pods_by_reasons.into_iter().zip(&self.reasons).filter(|(pods, _)| !pods.is_empty());
        known.map(|(pods, reasons)| Unplaced { pods, reasons: reasons.clone() }).collect()
    }

    fn is_valid(&self, inputs: &Inputs) -> bool {
        let cached_templates = self.templates.iter().map(|(id, template)| (id, template.as_ref()));
        !self.classes.is_empty() && inputs.now < self.checked + MAX_AGE && templates(inputs).eq(cached_templates)
    }

    /// Adds the pods that a plan has found to fit nowhere, with their reasons, if there are enough of them in all.
    pub(super) fn remember(&mut self, inputs: &Inputs, pod_groups: &[PodEquivalenceGroup], plan: &ScaleUpPlan) {
        let not_fitting = || pod_groups.iter().filter(|pod_group| fits_nowhere(pod_group));
        self.pods += not_fitting().map(|pod_group| pod_group.pods.len()).sum::<usize>();
        if self.pods < MIN_PODS {
            *self = Self::default();
            return;
        }
        if self.templates.is_empty() {
            self.templates = templates(inputs).map(|(id, template)| (id.clone(), template.cloned())).collect();
        }
        // The plan lists pods and not classes, so each class is found there by its first pod.
        let class_by_first_pod: FxHashMap<_, _> =
            not_fitting().filter_map(|pod_group| Some((&pod_group.pods.first()?.key, &pod_group.class))).collect();
        for unplaced in &plan.unplaced {
            let mut classes = unplaced.pods.iter().filter_map(|pod| class_by_first_pod.get(pod)).peekable();
            if classes.peek().is_some() {
                self.classes.extend(classes.map(|&class| (class.clone(), self.reasons.len())));
                self.reasons.push(unplaced.reasons.clone());
            }
        }
    }
}

fn fits_nowhere(pod_group: &PodEquivalenceGroup) -> bool {
    pod_group.fits_no_group && pod_group.placements.is_empty() && pod_group.waited.is_some()
}

fn templates<'a>(inputs: &Inputs<'a>) -> impl Iterator<Item = (&'a GroupId, Option<&'a NodeTemplate>)> {
    inputs.node_groups.groups.iter().map(|group| (&group.id, group.template.as_ref().map(|template| &template.node)))
}
