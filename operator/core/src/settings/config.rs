//! The cluster-wide settings, from the `AutoscalerConfig`.

use std::collections::BTreeMap;

use jiff::SignedDuration;

use super::{
    drain::{DrainBudget, DrainSettings, NodeCount},
    lifecycle::{InterruptionQueue, LifecycleSettings},
    scale_down::ScaleDownSettings,
    scale_up::ScaleUpSettings,
};
use crate::model::{Name, PodClass};

/// Whether decisions are carried out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// They are carried out.
    Active,
    /// They are only reported.
    DryRun,
}

/// A way to choose among groups that could all take the pods.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Expander {
    /// The highest policy priority.
    Priority,
    /// The least cost for what is placed.
    Price,
    /// The least CPU and memory left unused.
    LeastWaste,
    /// The most pods placed.
    MostPods,
    /// The fewest nodes.
    LeastNodes,
    /// A group picked at random.
    Random,
}

/// The cluster-wide settings.
#[derive(Debug, Clone, PartialEq)]
pub struct Config {
    /// Whether decisions are carried out.
    pub mode: Mode,
    /// How groups are chosen. Each expander breaks the ties of the one before.
    pub expanders: Vec<Expander>,
    /// The longest time between plans.
    pub scan_interval: SignedDuration,
    /// The time between listings of a cloud at rest.
    pub refresh_interval: SignedDuration,
    /// The most nodes in the cluster, managed or not.
    pub max_nodes: Option<u32>,
    /// The most capacity in the cluster, by resource.
    pub max_resources: BTreeMap<Name, i64>,
    /// The most that the cluster's nodes may cost an hour.
    pub max_hourly_cost: Option<f64>,
    /// Whether similar groups grow and shrink evenly.
    pub balancing: bool,
    /// Labels that may differ between similar groups.
    pub ignore_labels: Vec<Name>,
    /// If any, groups are similar exactly when these labels agree.
    pub only_labels: Vec<Name>,
    /// Pods of a lower priority get no node bought and need no room kept.
    pub expendable_below: i32,
    /// Keys, or prefixes that end in `/`, of further taints that mean that a node is still starting.
    pub startup_taints: Vec<Name>,
    /// Keys, or prefixes that end in `/`, of further taints that come and go and so are no part of a template.
    pub status_taints: Vec<Name>,
    /// The cluster is unhealthy with more unready nodes than this, if they are also above the share.
    pub max_unready_nodes: u32,
    /// The share of unready nodes, from 0 to 1, that goes with `max_unready_nodes`.
    pub max_unready_share: f64,
    /// Whether nothing is removed while another autoscaler is active in the cluster.
    pub waits_for_rival: bool,
    /// How a group grows, unless its policy says otherwise.
    pub scale_up: ScaleUpSettings,
    /// How a group shrinks, unless its policy or its tags say otherwise.
    pub scale_down: ScaleDownSettings,
    /// Limits on how many drains run at once, across the cluster.
    pub budgets: Vec<DrainBudget>,
    /// Which pods may be evicted, and how.
    pub drain: DrainSettings,
    /// When nodes are replaced, unless their policy says otherwise.
    pub lifecycle: LifecycleSettings,
    /// The queues that the leader reads.
    pub interruption_queues: Vec<InterruptionQueue>,
}

impl Config {
    /// Whether such pods get no node bought, and need no room kept.
    pub(crate) fn is_expendable(&self, class: &PodClass) -> bool {
        class.priority < self.expendable_below
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            mode: Mode::Active,
            expanders: vec![Expander::Priority, Expander::Price, Expander::LeastWaste],
            scan_interval: SignedDuration::from_secs(10),
            refresh_interval: SignedDuration::from_mins(1),
            max_nodes: None,
            max_resources: BTreeMap::new(),
            max_hourly_cost: None,
            balancing: true,
            ignore_labels: Vec::new(),
            only_labels: Vec::new(),
            expendable_below: -10,
            startup_taints: Vec::new(),
            status_taints: Vec::new(),
            max_unready_nodes: 3,
            max_unready_share: 0.45,
            waits_for_rival: true,
            scale_up: ScaleUpSettings::default(),
            scale_down: ScaleDownSettings::default(),
            budgets: vec![DrainBudget::of(NodeCount::Percent(10))],
            drain: DrainSettings::default(),
            lifecycle: LifecycleSettings::default(),
            interruption_queues: Vec::new(),
        }
    }
}
