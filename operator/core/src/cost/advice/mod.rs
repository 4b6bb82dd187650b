//! Which changes would save how much. Each is tried out with the real planner.
//!
//! First a `forecast` runs the planner until it rests, so that no change is credited with what would happen anyway.
//! Then each `change` is made on a copy of that, and the planner runs again. The difference in cost is the saving.

mod change;
mod forecast;
mod machine_types;
mod outcome;
mod pins;
mod spreading;

pub use self::change::{Change, MachineType, Pin};
use self::forecast::Forecast;
use crate::{
    cloud::GroupId,
    model::Name,
    plan::{Inputs, ScaleDownPlan, UnremovableReason},
    settings::Consolidation,
};

/// The thresholds that are tried.
const THRESHOLDS: [f64; 3] = [0.7, 1.0, 0.85];
/// A smaller difference between two sums of prices is a rounding error.
const PRICE_TOLERANCE: f64 = 1e-6;
/// The number of plans times the number of pods and nodes stays below this, which bounds the time that advice takes.
const MAX_WORK: usize = 12_000_000;
const MIN_PLANS: usize = 24;
const MAX_PLANS: usize = 600;
/// One trial may use this part of all the plans.
const MIN_TRIALS: usize = 6;

/// What could be saved.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Advice {
    /// What the priced nodes will cost with no change, once the planner has nothing left to do. If it was still busy
    /// when the plans ran out, this is `None` and there are no savings.
    pub hourly_cost_at_rest: Option<f64>,
    /// The largest first. Each is worked out by itself, so they do not add up.
    pub savings: Vec<Saving>,
    /// How many more ideas there were when the plans ran out.
    pub untried: usize,
}

/// What some changes would save, if they are made together.
#[derive(Debug, Clone, PartialEq)]
pub struct Saving {
    /// What to change.
    pub changes: Vec<Change>,
    /// How much less the priced nodes would cost.
    pub hourly: f64,
    /// How many nodes with no known price would go besides.
    pub unpriced_nodes: u32,
    /// The existing nodes that would go.
    pub nodes: Vec<Name>,
    /// The groups whose size would change.
    pub resized: Vec<Resized>,
    /// Whether the planner was still busy when the trial's plans ran out, so that more may be saved.
    pub is_partial: bool,
}

/// A group's size without a change, and with it.
#[derive(Debug, Clone, PartialEq)]
pub struct Resized {
    /// Which group. It may be one that the change adds.
    pub group: GroupId,
    /// Its size without the change.
    pub from: u32,
    /// Its size with the change.
    pub to: u32,
}

impl Advice {
    /// Tries as many changes as the size of the cluster allows.
    pub fn of(inputs: &Inputs) -> Self {
        let size = inputs.cluster.pods().len() + inputs.cluster.nodes().len();
        Self::within(inputs, (MAX_WORK / size.max(1)).clamp(MIN_PLANS, MAX_PLANS))
    }

    /// Tries changes until it has made so many plans.
    pub fn within(inputs: &Inputs, max_plans: usize) -> Self {
        let mut baseline = Forecast::new(inputs);
        let run = baseline.run(max_plans);
        let Some(plan) = run.at_rest else { return Self::default() };
        let cost = baseline.sizes().values().fold(0.0, |sum, size| sum + size.hourly);
        let mut advice = Self { hourly_cost_at_rest: Some(cost), ..Self::default() };

        let mut plans_left = max_plans - run.plans;
        let mut found = Vec::new();
        for changes in ideas(&baseline.inputs(), &plan.down) {
            if plans_left == 0 {
                advice.untried += 1;
                continue;
            }
            let mut trial = baseline.clone();
            for change in &changes {
                change.apply(&mut trial);
            }
            let run = trial.run(plans_left.min(max_plans.div_ceil(MIN_TRIALS)));
            plans_left -= run.plans;
            found.extend(Saving::between(&baseline, &trial, changes, run.at_rest.is_none()));
        }
        let is_needless = |saving: &Saving| found.iter().any(|other| other.makes_needless(saving));
        advice.savings = found.iter().filter(|saving| !is_needless(saving)).cloned().collect();
        advice.savings.sort_by(|left, right| {
            right.hourly.total_cmp(&left.hourly).then(right.unpriced_nodes.cmp(&left.unpriced_nodes))
        });
        keep_best_machine_types(&mut advice.savings);
        advice
    }
}

/// Of new groups that would take the place of the same groups or nodes, keeps those that come first.
fn keep_best_machine_types(savings: &mut Vec<Saving>) {
    let mut seen: Vec<(Vec<GroupId>, Vec<Name>)> = Vec::new();
    savings.retain(|saving| {
        let Some(Change::AddGroups { like, .. }) = saving.changes.last() else { return true };
        let is_new = seen.iter().all(|(groups, nodes)| groups != like && *nodes != saving.nodes);
        seen.push((like.clone(), saving.nodes.clone()));
        is_new
    });
}

/// The sets of changes to try. The kinds take turns, so that each has some of the plans.
fn ideas(inputs: &Inputs, plan: &ScaleDownPlan) -> Vec<Vec<Change>> {
    let any_group_has =
        |consolidation| inputs.managed_nodes().any(|(_, group, _)| group.scale_down.consolidation == consolidation);
    let mut settings = Vec::new();
    let mut replace = Vec::new();
    if any_group_has(Consolidation::Empty) || any_group_has(Consolidation::Underutilized) {
        replace.push(Change::Consolidation(Consolidation::Replace));
        settings.push(replace.clone());
    }
    if any_group_has(Consolidation::Empty) {
        settings.push(vec![Change::Consolidation(Consolidation::Underutilized)]);
    }
    for threshold in THRESHOLDS {
        let is_below =
            |why: &UnremovableReason| matches!(why, UnremovableReason::Utilized { share, .. } if *share <= threshold);
        if plan.kept.iter().any(|(_, why)| is_below(why)) {
            settings.push(vec![Change::UtilizationThreshold(threshold)]);
        }
    }
    let pins = pins::find(inputs, plan).into_iter().map(|pins| pins.into_iter().map(Change::Unpin).collect());
    // Running pods move to a new group only under `Replace`.
    let groups = machine_types::find(inputs).into_iter().map(|change| [replace.clone(), vec![change]].concat());

    let mut ideas: Vec<(usize, Vec<Change>)> = settings.into_iter().enumerate().collect();
    ideas.extend(pins.enumerate());
    ideas.extend(groups.enumerate());
    ideas.sort_by_key(|(turn, _)| *turn);
    ideas.into_iter().map(|(_, changes)| changes).collect()
}

impl Saving {
    /// What a trial saves. Nothing counts as saved if more pods are pending, or a node with no price was bought.
    fn between(baseline: &Forecast, trial: &Forecast, changes: Vec<Change>, is_partial: bool) -> Option<Self> {
        if trial.cluster.pending().len() > baseline.cluster.pending().len() {
            return None;
        }
        let names = baseline.cluster.nodes().map(|node| &node.name);
        let nodes =
            names.filter(|name| baseline.is_real(name) && trial.cluster.node(name).is_none()).cloned().collect();
        let mut saving = Self { changes, hourly: 0.0, unpriced_nodes: 0, nodes, resized: Vec::new(), is_partial };
        let sizes_before = baseline.sizes();
        for (group, after) in trial.sizes() {
            let before = sizes_before.get(group).copied().unwrap_or_default();
            saving.hourly += before.hourly - after.hourly;
            saving.unpriced_nodes += before.unpriced.checked_sub(after.unpriced)?;
            if before.nodes != after.nodes {
                saving.resized.push(Resized { group: group.clone(), from: before.nodes, to: after.nodes });
            }
        }
        if saving.hourly.abs() < PRICE_TOLERANCE {
            saving.hourly = 0.0;
        }
        (saving.hourly > 0.0 || (saving.hourly == 0.0 && saving.unpriced_nodes > 0)).then_some(saving)
    }

    /// Whether this saves as much as the `other`, with only a part of its changes.
    fn makes_needless(&self, other: &Self) -> bool {
        self.changes != other.changes
            && self.changes.iter().all(|own| other.changes.iter().any(|change| own.is_part_of(change)))
            && self.hourly > other.hourly - PRICE_TOLERANCE
            && self.unpriced_nodes >= other.unpriced_nodes
    }
}
