//! The rules that look at one node or one pod: what protects it, and how full it is.

use jiff::Timestamp;
use rustc_hash::FxHashMap;

use super::{evictions::Traffic, jobs::PromisedRetries};
use crate::{
    cluster::{Cluster, pod_index::SelectorIndex},
    eviction::DrainAction,
    model::{
        Class, ControllerKey, DRAINING_TAINT, DisruptionBudget, Effect, Key, Name, Node, OwnerKind, Pod, PodClass,
        Resources, Role, SafeToEvict, Taint, after,
    },
    node_group::{Blocked, Group, Hold, Member, MemberState, Upgrade},
    plan::{BlockingPodReason, Inputs, RemovalCause, UnremovableReason},
    settings::{Config, Consolidation},
};

pub(super) fn is_unreadable(group: &Group) -> bool {
    matches!(group.blocked, Some(Blocked::Unreadable(_)))
}

/// What keeps a node whatever is on it.
pub(super) fn node_objection(group: &Group, member: &Member, node: &Node) -> Option<UnremovableReason> {
    if member.state == MemberState::Leaving {
        return Some(UnremovableReason::Leaving);
    }
    if is_unreadable(group) {
        return Some(UnremovableReason::Unreadable);
    }
    if let Some(hold) = &member.hold {
        return Some(kept_for(hold));
    }
    if let Upgrade::UnderWay(words) = &group.upgrade {
        return Some(UnremovableReason::Upgrading(words.clone()));
    }
    match (member.state, node.protection()) {
        (_, Some(annotation)) => Some(UnremovableReason::Annotated(annotation)),
        (MemberState::Starting, _) => Some(UnremovableReason::Starting),
        (MemberState::Stuck, _) => None,
        _ if !group.scale_down.enabled => Some(UnremovableReason::Disabled),
        (MemberState::Unready, _) if !group.scale_down.unready_enabled => Some(UnremovableReason::UnreadyDisabled),
        _ => None,
    }
}

pub(super) fn kept_for(hold: &Hold) -> UnremovableReason {
    match hold {
        Hold::Cloud => UnremovableReason::Held,
        Hold::Stopped => UnremovableReason::Stopped,
        Hold::Doubt(why) => UnremovableReason::Doubt(why.clone()),
    }
}

/// A ready node that runs a workload is not broken, whatever else it lacks and whatever the cloud says of it.
pub(super) fn in_use<'p>(
    cause: RemovalCause,
    node: &Node,
    mut pods: impl Iterator<Item = &'p Pod>,
) -> Option<UnremovableReason> {
    if !cause.is_breakage() || !node.ready {
        return None;
    }
    pods.find(|pod| pod.is_running_workload()).map(|pod| UnremovableReason::InUse(pod.key.clone()))
}

/// What a node carries.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Utilization<'a> {
    /// How many pods need room elsewhere.
    pub moves: u32,
    /// How many workload pods a drain would evict.
    pub evictions: u32,
    /// The requested share of `resource`.
    pub share: f64,
    /// Its GPUs if it has any, else the fuller of CPU and memory.
    resource: &'a str,
    threshold: f64,
}

impl<'a> Utilization<'a> {
    pub(super) fn of<'p>(
        pods: impl Iterator<Item = &'p Pod> + Clone,
        node: &'a Node,
        group: &Group,
        config: &Config,
    ) -> Self {
        let settings = &group.scale_down;
        let counted = pods.clone().filter(|pod| {
            !matches!(DrainAction::of(pod, config), DrainAction::AwaitTermination | DrainAction::EvictExpendable)
        });
        let gpu = node.allocatable.fullest_accelerator(counted.map(|pod| &pod.class.requests)).map(|name| &**name);
        let amounts = |of: &Resources| [of.cpu, of.memory, gpu.map_or(0, |gpu| of.get(gpu))];
        let (mut load, mut used, mut room) = (Self::default(), [0_i64; 3], amounts(&node.allocatable));
        for pod in pods {
            let fate = DrainAction::of(pod, config);
            load.moves += u32::from(fate == DrainAction::Move);
            load.evictions += u32::from(fate.is_eviction());
            let ignored = match pod.class.role {
                _ if matches!(fate, DrainAction::AwaitTermination | DrainAction::EvictExpendable) => continue,
                Role::Daemon => settings.ignore_daemon_sets_utilization,
                Role::Mirror => settings.ignore_mirror_pods_utilization,
                Role::Workload => false,
            };
            for (at, amount) in amounts(&pod.class.requests).into_iter().enumerate() {
                if ignored {
                    room[at] = room[at].saturating_sub(amount);
                } else {
                    used[at] = used[at].saturating_add(amount);
                }
            }
        }
        let [cpu, memory, gpus] = [0, 1, 2].map(|at| used[at] as f64 / room[at].max(1) as f64);
        (load.resource, load.share, load.threshold) = match gpu {
            Some(gpu) => (gpu, gpus, settings.gpu_utilization_threshold),
            None if memory > cpu => ("memory", memory, settings.utilization_threshold),
            None => ("cpu", cpu, settings.utilization_threshold),
        };
        load
    }

    /// Why the node is too busy to go. One with nothing to move never is, however large its DaemonSet pods.
    pub(super) fn objection(&self, group: &Group) -> Option<UnremovableReason> {
        let Self { moves, share, resource, threshold, .. } = *self;
        match group.scale_down.consolidation {
            _ if moves == 0 => None,
            Consolidation::Empty => Some(UnremovableReason::NotEmpty(moves)),
            _ => {
                (share > threshold).then(|| UnremovableReason::Utilized { resource: resource.into(), share, threshold })
            }
        }
    }
}

/// A pod's own word that it must not be evicted. No switch, role or priority overrides it.
pub(super) fn protection(pod: &Pod, now: Timestamp) -> Option<BlockingPodReason> {
    let eviction = &pod.class.eviction;
    if pod.deleting.is_some() {
        return None;
    }
    if eviction.safe_to_evict == Some(SafeToEvict::No) {
        return Some(BlockingPodReason::NotSafeToEvict);
    }
    let until = after(pod.created, eviction.do_not_disrupt?);
    (now < until).then_some(BlockingPodReason::DoNotDisrupt((until < Timestamp::MAX).then_some(until)))
}

/// The PodDisruptionBudgets that cover a pod.
pub(super) fn budgets_over<'a>(cluster: &'a Cluster, pod: &PodClass) -> impl Iterator<Item = &'a DisruptionBudget> {
    budgets_in(cluster, &pod.namespace).filter(|budget| covers(budget, pod))
}

fn budgets_in<'a>(cluster: &'a Cluster, namespace: &Name) -> impl Iterator<Item = &'a DisruptionBudget> {
    let onwards = cluster.budgets.range(Key::new(namespace.clone(), "")..).map(|(_, budget)| budget);
    onwards.take_while(move |budget| budget.key.namespace == *namespace)
}

fn covers(budget: &DisruptionBudget, pod: &PodClass) -> bool {
    budget.selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels))
}

/// The budgets over the pods of one class.
#[derive(Clone, Copy)]
enum Cover<'a> {
    None,
    One(&'a DisruptionBudget),
    Several,
}

/// The drain rules for pods. What follows from a pod's class alone is worked out once.
pub(super) struct PodRules<'a> {
    inputs: Inputs<'a>,
    traffic: &'a Traffic,
    drain_taint: Taint,
    /// The budgets of each namespace that has been asked about.
    budgets: FxHashMap<Name, SelectorIndex<&'a DisruptionBudget>>,
    classes: FxHashMap<Class, (Cover<'a>, Option<BlockingPodReason>)>,
    pub retries: PromisedRetries<'a>,
}

impl<'a> PodRules<'a> {
    pub(super) fn new(inputs: Inputs<'a>, traffic: &'a Traffic) -> Self {
        let drain_taint = Taint::new(DRAINING_TAINT, "0", Effect::NoSchedule);
        let retries = PromisedRetries::new(inputs, &traffic.retries);
        Self { inputs, traffic, drain_taint, budgets: FxHashMap::default(), classes: FxHashMap::default(), retries }
    }

    /// What keeps a node with these pods. A budget that our own drains have used up is no reason if it `may_refill`.
    pub(super) fn objection<'p>(
        &mut self,
        pods: impl Iterator<Item = &'p Pod> + Clone,
        may_refill: bool,
    ) -> Option<UnremovableReason> {
        let mut closed = None;
        for pod in pods.clone() {
            if let Some(why) = self.unmovable(pod) {
                return Some(UnremovableReason::Pod { pod: pod.key.clone(), why });
            }
            if closed.is_none()
                && let Some(budget) = self.charged(pod).filter(|budget| budget.allowed == 0)
                && !(may_refill && self.traffic.spent_lately(&budget.key))
            {
                closed = Some(UnremovableReason::DisruptionBudget { pod: pod.key.clone(), budget: budget.key.clone() });
            }
        }
        self.retries.objection(pods).or(closed)
    }

    /// The budget that must allow this workload pod's eviction.
    pub(super) fn charged(&mut self, pod: &Pod) -> Option<&'a DisruptionBudget> {
        if !DrainAction::of(pod, self.inputs.config).is_eviction() || pod.phase_pending {
            return None;
        }
        match self.class(&pod.class).0 {
            Cover::One(budget) if pod.ready || !budget.evicts_unhealthy => Some(budget),
            _ => None,
        }
    }

    fn unmovable(&mut self, pod: &Pod) -> Option<BlockingPodReason> {
        let Inputs { config, now, .. } = self.inputs;
        let (fate, protected) = (DrainAction::of(pod, config), protection(pod, now));
        if protected.is_some() || !fate.is_eviction() {
            return protected;
        }
        let (cover, verdict) = self.class(&pod.class);
        // The Eviction API looks at no budget for a pod that has not started.
        if matches!(cover, Cover::Several) && !pod.phase_pending {
            return Some(BlockingPodReason::SeveralBudgets);
        }
        let is_bare_system_pod = fate == DrainAction::Move
            && config.drain.skip_nodes_with_system_pods
            && pod.key.namespace == "kube-system"
            && matches!(cover, Cover::None)
            && pod.class.eviction.safe_to_evict != Some(SafeToEvict::Yes);
        if verdict.is_some() || !is_bare_system_pod {
            return verdict;
        }
        let until = config.drain.system_pod_timeout.map(|timeout| after(pod.created, timeout));
        until.is_none_or(|until| now < until).then_some(BlockingPodReason::SystemPod(until))
    }

    fn class(&mut self, class: &Class) -> (Cover<'a>, Option<BlockingPodReason>) {
        if let Some(known) = self.classes.get(class) {
            return known.clone();
        }
        let cover = self.cover(class);
        let verdict = self.verdict(class);
        self.classes.insert(class.clone(), (cover, verdict.clone()));
        (cover, verdict)
    }

    fn cover(&mut self, class: &PodClass) -> Cover<'a> {
        let index = self.budgets.entry(class.namespace.clone()).or_insert_with(|| {
            let mut index = SelectorIndex::default();
            for budget in budgets_in(self.inputs.cluster, &class.namespace) {
                budget.selector.iter().for_each(|selector| index.insert(selector, budget));
            }
            index
        });
        let mut budgets = index.candidates(&class.labels).filter(|budget| covers(budget, class));
        match (budgets.next(), budgets.next()) {
            (None, _) => Cover::None,
            (Some(budget), None) => Cover::One(budget),
            (Some(_), Some(_)) => Cover::Several,
        }
    }

    fn verdict(&self, class: &PodClass) -> Option<BlockingPodReason> {
        let Inputs { cluster, config, .. } = self.inputs;
        let settings = &config.drain;
        let expendable = class.priority < config.expendable_below;
        let key = class.owner.clone().map(|owner| ControllerKey { namespace: class.namespace.clone(), owner });
        let controller = key.and_then(|key| cluster.controllers.get(&key));
        let kind = class.owner.as_ref().map(|owner| &owner.kind);
        if !expendable
            && matches!(kind, Some(OwnerKind::ReplicaSet | OwnerKind::ReplicationController))
            && controller.is_some_and(|controller| controller.replicas < settings.min_replica_count)
        {
            return Some(BlockingPodReason::TooFewReplicas(settings.min_replica_count));
        }
        if class.eviction.safe_to_evict == Some(SafeToEvict::Yes) {
            return None;
        }
        let comes_back = class.owner.is_some()
            && class.constraints.tolerations.iter().any(|toleration| toleration.tolerates(&self.drain_taint));
        let strict = settings.skip_nodes_with_custom_controller_pods;
        match (&class.owner, kind) {
            _ if comes_back => Some(BlockingPodReason::ToleratesDrain),
            _ if expendable => None,
            (None, _) => Some(BlockingPodReason::NotReplicated),
            (_, Some(OwnerKind::Custom(kind))) if strict => Some(BlockingPodReason::CustomController(kind.clone())),
            // A Job that the watch does not show yet may have no retries.
            (Some(owner), _) if controller.is_none() && (strict || owner.kind == OwnerKind::Job) => {
                Some(BlockingPodReason::ControllerNotFound(owner.name.clone()))
            }
            _ if !settings.skip_nodes_with_local_storage => None,
            _ => class.eviction.local_volume.clone().map(BlockingPodReason::LocalStorage),
        }
    }
}
