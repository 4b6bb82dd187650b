//! What users asked for: the config and the policies, checked and parsed. Defaults equal the resources' own.

pub mod schedule;

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::{
    cloud::{GroupSelector, MatchedBy, Scope, TagOptions},
    model::{Class, Labels, Name, Resources, Taint},
    settings::schedule::Window,
};

const fn minutes(count: i64) -> SignedDuration {
    SignedDuration::from_mins(count)
}

/// Everything that users declared.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Settings {
    /// The config. Where there is none, the defaults in [`Mode::DryRun`].
    pub config: Config,
    /// Every policy, the invalid ones too.
    pub policies: Vec<Policy>,
}

/// Whether decisions are carried out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// They are.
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
    /// Any.
    Random,
}

/// The cluster-wide settings.
#[derive(Debug, Clone, PartialEq)]
pub struct Config {
    /// Whether decisions are carried out.
    pub mode: Mode,
    /// Each breaks the ties of the one before.
    pub expanders: Vec<Expander>,
    /// The longest time between plans.
    pub scan_interval: SignedDuration,
    /// The time between listings of a cloud at rest.
    pub refresh_interval: SignedDuration,
    /// The most nodes in the cluster, managed or not.
    pub max_nodes: Option<u32>,
    /// The most capacity in the cluster, by resource.
    pub max_resources: BTreeMap<Name, i64>,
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
    /// That share, from 0 to 1.
    pub max_unready_share: f64,
    /// Whether nothing is removed while another autoscaler is active in the cluster.
    pub waits_for_rival: bool,
    /// The default for every group.
    pub scale_up: ScaleUpSettings,
    /// The default for every group.
    pub scale_down: ScaleDownSettings,
    /// Limits on the drains at once, across the cluster.
    pub budgets: Vec<DrainBudget>,
    /// Which pods may be evicted, and how.
    pub drain: DrainSettings,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            mode: Mode::Active,
            expanders: vec![Expander::Priority, Expander::Price, Expander::LeastWaste],
            scan_interval: SignedDuration::from_secs(10),
            refresh_interval: minutes(1),
            max_nodes: None,
            max_resources: BTreeMap::new(),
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
            budgets: vec![DrainBudget { nodes: NodeCount::Percent(10), window: None }],
            drain: DrainSettings::default(),
        }
    }
}

/// How a group grows.
#[derive(Debug, Clone, PartialEq)]
pub struct ScaleUpSettings {
    /// How long a node may take from the request until it is usable.
    pub max_node_provision_time: SignedDuration,
    /// How old a pod must be before a node is bought for it.
    pub new_pod_delay: SignedDuration,
    /// The first backoff.
    pub backoff_initial: SignedDuration,
    /// The longest backoff.
    pub backoff_max: SignedDuration,
    /// How long after the last failure the backoff starts from the first again.
    pub backoff_reset: SignedDuration,
}

impl Default for ScaleUpSettings {
    fn default() -> Self {
        Self {
            max_node_provision_time: minutes(15),
            new_pod_delay: SignedDuration::ZERO,
            backoff_initial: minutes(5),
            backoff_max: minutes(30),
            backoff_reset: minutes(180),
        }
    }
}

/// Which nodes may go.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Consolidation {
    /// Those with no pod to move.
    Empty,
    /// Also those at or below the threshold.
    Underutilized,
    /// Also those that a cheaper node can replace.
    Replace,
}

/// How a group shrinks.
#[derive(Debug, Clone, PartialEq)]
pub struct ScaleDownSettings {
    /// Whether it does.
    pub enabled: bool,
    /// Which nodes may go.
    pub consolidation: Consolidation,
    /// A node is underused at or below this share of its CPU and memory.
    pub utilization_threshold: f64,
    /// A GPU node is underused at or below this share of its GPUs.
    pub gpu_utilization_threshold: f64,
    /// Whether DaemonSet pods are left out of that share.
    pub ignore_daemon_sets_utilization: bool,
    /// Whether mirror pods are left out of that share.
    pub ignore_mirror_pods_utilization: bool,
    /// How long a node must be unneeded.
    pub unneeded_time: SignedDuration,
    /// Whether nodes that are not ready are removed.
    pub unready_enabled: bool,
    /// How long such a node must be unneeded.
    pub unready_time: SignedDuration,
    /// How long after our last increase of the group.
    pub delay_after_add: SignedDuration,
    /// How long a node is left alone after a failed drain or removal.
    pub delay_after_failure: SignedDuration,
    /// The least share of a node's price that replacing it must save.
    pub replace_min_saving: f64,
    /// How old a node must be before it is replaced.
    pub replace_min_node_age: SignedDuration,
}

impl Default for ScaleDownSettings {
    fn default() -> Self {
        Self {
            enabled: true,
            consolidation: Consolidation::Underutilized,
            utilization_threshold: 0.5,
            gpu_utilization_threshold: 0.5,
            ignore_daemon_sets_utilization: false,
            ignore_mirror_pods_utilization: false,
            unneeded_time: minutes(10),
            unready_enabled: true,
            unready_time: minutes(20),
            delay_after_add: minutes(10),
            delay_after_failure: minutes(3),
            replace_min_saving: 0.15,
            replace_min_node_age: minutes(30),
        }
    }
}

/// Which pods may be evicted, and how.
#[derive(Debug, Clone, PartialEq)]
pub struct DrainSettings {
    /// Whether a `kube-system` pod without a disruption budget keeps its node.
    pub skip_nodes_with_system_pods: bool,
    /// The age at which such a pod stops doing so; `None` is never.
    pub system_pod_timeout: Option<SignedDuration>,
    /// Whether a pod with local storage keeps its node.
    pub skip_nodes_with_local_storage: bool,
    /// Whether a pod of a controller that we do not know, or cannot find, keeps its node.
    pub skip_nodes_with_custom_controller_pods: bool,
    /// A pod of a ReplicaSet or ReplicationController with fewer replicas keeps its node.
    pub min_replica_count: u32,
    /// Whether DaemonSet pods are evicted from nodes that had other pods.
    pub evict_daemon_sets_from_occupied_nodes: bool,
    /// Whether DaemonSet pods are evicted from empty nodes.
    pub evict_daemon_sets_from_empty_nodes: bool,
    /// A cap on each pod's grace period; `None` gives each its own.
    pub max_grace_period: Option<SignedDuration>,
    /// How long evictions may be refused, with no progress, before the drain is undone.
    pub max_eviction_time: SignedDuration,
    /// How long `delay-deletion` annotations can hold a drained node.
    pub max_deletion_delay: SignedDuration,
}

impl Default for DrainSettings {
    fn default() -> Self {
        Self {
            skip_nodes_with_system_pods: true,
            system_pod_timeout: Some(minutes(60)),
            skip_nodes_with_local_storage: true,
            skip_nodes_with_custom_controller_pods: true,
            min_replica_count: 0,
            evict_daemon_sets_from_occupied_nodes: true,
            evict_daemon_sets_from_empty_nodes: false,
            max_grace_period: None,
            max_eviction_time: minutes(2),
            max_deletion_delay: minutes(2),
        }
    }
}

/// A limit on the drains at once.
#[derive(Debug, Clone, PartialEq)]
pub struct DrainBudget {
    /// How many.
    pub nodes: NodeCount,
    /// When it applies; `None` is always.
    pub window: Option<Window>,
}

/// A number of nodes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NodeCount {
    /// This many.
    Exactly(u32),
    /// This share of the managed nodes, rounded up.
    Percent(u32),
}

/// One policy.
#[derive(Debug, Clone, PartialEq)]
pub struct Policy {
    /// Its name.
    pub name: Name,
    /// When it was created; the older of two equal claims wins.
    pub created: Timestamp,
    /// Where its groups are.
    pub scope: Scope,
    /// Which they are.
    pub selector: GroupSelector,
    /// Why it manages nothing. It still claims its groups, so that no looser policy takes them over.
    pub invalid: Option<String>,
    /// Values that could not be used, each with what holds in its place. The rest is in force.
    pub faults: Vec<String>,
    /// Whether its pattern is one of those, so that it only claims the groups that its tags match.
    pub named_only: bool,
    /// The minimum of each group.
    pub min_size: Option<u32>,
    /// The maximum of each group.
    pub max_size: Option<u32>,
    /// Higher wins.
    pub priority: i32,
    /// What a node costs an hour, in place of the cloud's price.
    pub hourly_price: Option<f64>,
    /// What the cloud cannot tell about a new node.
    pub template: TemplateOverrides,
    /// Further labels that may differ between its groups and similar ones.
    pub ignore_labels: Vec<Name>,
    /// The config's settings with its overrides applied.
    pub scale_up: ScaleUpSettings,
    /// The config's settings with its overrides applied.
    pub scale_down: ScaleDownSettings,
    /// Those of its overrides that a group's tags can also set, and that beat the tags.
    pub pinned: TagOptions,
    /// Further limits on the drains at once among its own nodes.
    pub budgets: Vec<DrainBudget>,
    /// Room to keep free across its groups.
    pub headroom: Vec<Headroom>,
    /// Times of a higher minimum.
    pub schedules: Vec<ScheduledMinimum>,
    /// The highest minimum of a schedule whose times could not be read. No group shrinks below it, or grows for it.
    pub keep_at_least: u32,
}

impl Policy {
    /// A policy that overrides nothing in `config`.
    pub fn new(name: Name, scope: Scope, selector: GroupSelector, config: &Config) -> Self {
        Self {
            name,
            created: Timestamp::UNIX_EPOCH,
            scope,
            selector,
            invalid: None,
            faults: Vec::new(),
            named_only: false,
            min_size: None,
            max_size: None,
            priority: 0,
            hourly_price: None,
            template: TemplateOverrides::default(),
            ignore_labels: Vec::new(),
            scale_up: config.scale_up.clone(),
            scale_down: config.scale_down.clone(),
            pinned: TagOptions::default(),
            budgets: Vec::new(),
            headroom: Vec::new(),
            schedules: Vec::new(),
            keep_at_least: 0,
        }
    }

    /// Whether it scales a group that it has claimed in this way.
    pub fn manages(&self, by: MatchedBy) -> bool {
        self.invalid.is_none() && (!self.named_only || by == MatchedBy::Name)
    }

    /// The settings in force for a group with these tags: policy beats tag beats config.
    pub fn scale_down_with(&self, tags: &TagOptions) -> ScaleDownSettings {
        let (own, base) = (&self.pinned, &self.scale_down);
        ScaleDownSettings {
            utilization_threshold: (own.utilization_threshold.or(tags.utilization_threshold))
                .unwrap_or(base.utilization_threshold),
            gpu_utilization_threshold: (own.gpu_utilization_threshold.or(tags.gpu_utilization_threshold))
                .unwrap_or(base.gpu_utilization_threshold),
            unneeded_time: own.unneeded_time.or(tags.unneeded_time).unwrap_or(base.unneeded_time),
            unready_time: own.unready_time.or(tags.unready_time).unwrap_or(base.unready_time),
            ignore_daemon_sets_utilization: (own
                .ignore_daemon_sets_utilization
                .or(tags.ignore_daemon_sets_utilization))
            .unwrap_or(base.ignore_daemon_sets_utilization),
            ..base.clone()
        }
    }
}

/// A policy's word on a new node, which beats what is declared or learned.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct TemplateOverrides {
    /// Labels to set.
    pub labels: Labels,
    /// Taints to add.
    pub taints: Vec<Taint>,
    /// Allocatable amounts to set, by resource. Zero takes a resource away.
    pub allocatable: Vec<(Name, i64)>,
}

/// Room for pods that do not exist.
#[derive(Debug, Clone, PartialEq)]
pub struct Headroom {
    /// How many.
    pub replicas: u32,
    /// What each requests, its pod slot included.
    pub requests: Resources,
}

impl Headroom {
    /// The pod that stands for one replica. It may run on any node of its policy, whatever that group's taints.
    pub fn class(&self) -> Class {
        let anything = crate::model::Toleration::default();
        let constraints = crate::model::Constraints { tolerations: vec![anything], ..Default::default() };
        let requests = self.requests.clone();
        Class::new(crate::model::PodClass { requests, constraints: constraints.into(), ..Default::default() })
    }
}

/// A higher minimum during a window.
#[derive(Debug, Clone, PartialEq)]
pub struct ScheduledMinimum {
    /// When.
    pub window: Window,
    /// The minimum of each group then.
    pub min_size: u32,
}
