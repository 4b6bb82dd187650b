//! The changes that a user can be advised to make, and how each is made in a forecast.

use std::{fmt, sync::Arc};

use super::forecast::Forecast;
use crate::{
    cloud::{Description, GroupId},
    cost::workload::Workload,
    model::{Class, Eviction, INSTANCE_TYPE_LABEL, Key, Name, Node, Pod, PodClass, Resources, SafeToEvict},
    node_group::{Group, Template, TemplateSource},
    settings::{Consolidation, Policy},
};

const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";

/// Something that a user can change.
#[derive(Debug, Clone, PartialEq)]
pub enum Change {
    /// Stop something from holding nodes.
    Unpin(Pin),
    /// Consolidate at least this much in every group.
    Consolidation(Consolidation),
    /// Raise `utilizationThreshold` to this in every group.
    UtilizationThreshold(f64),
    /// Add a group of another machine type beside each of some groups.
    AddGroups {
        /// The groups whose labels, taints and policy the new ones have.
        like: Vec<GroupId>,
        /// What the new ones launch.
        machine: MachineType,
    },
}

/// What holds a node that could otherwise go.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pin {
    /// This PodDisruptionBudget allows no disruption.
    Budget(Key),
    /// Nodes of this group have this annotation.
    NodeAnnotation(GroupId, &'static str),
    /// The pods of this workload have `safe-to-evict: "false"`.
    NotSafeToEvict(Workload),
    /// The pods of this workload have `karpenter.sh/do-not-disrupt`.
    DoNotDisrupt(Workload),
    /// The pods of this workload are evicted only with `safe-to-evict: "true"`, for the reason in these words.
    NeedsSafeToEvict(Workload, String),
}

/// A machine type whose size and price are known.
#[derive(Debug, Clone, PartialEq)]
pub struct MachineType {
    /// Its name.
    pub name: Name,
    /// What one costs.
    pub hourly_price: f64,
    /// The group that pays that price.
    pub seen_in: GroupId,
    /// What the machine has.
    pub capacity: Resources,
    /// What pods may have.
    pub allocatable: Resources,
}

impl Change {
    /// A fixed word for it. Scripts rely on these.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Unpin(Pin::Budget(_)) => "PodDisruptionBudget",
            Self::Unpin(Pin::NodeAnnotation(..)) => "NodeAnnotation",
            Self::Unpin(_) => "PodAnnotation",
            Self::Consolidation(_) => "Consolidation",
            Self::UtilizationThreshold(_) => "UtilizationThreshold",
            Self::AddGroups { .. } => "MachineType",
        }
    }

    /// Whether whoever makes the `other` change has made this one too.
    pub(super) fn is_part_of(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::UtilizationThreshold(own), Self::UtilizationThreshold(other)) => own <= other,
            (Self::Consolidation(Consolidation::Underutilized), Self::Consolidation(Consolidation::Replace)) => true,
            _ => self == other,
        }
    }

    pub(super) fn apply(&self, forecast: &mut Forecast) {
        let settings = forecast.node_groups.groups.iter_mut().map(|group| &mut group.scale_down);
        match self {
            Self::Unpin(pin) => pin.remove(forecast),
            Self::Consolidation(consolidation) => {
                for settings in settings.filter(|settings| settings.consolidation != Consolidation::Replace) {
                    settings.consolidation = *consolidation;
                }
            }
            Self::UtilizationThreshold(threshold) => {
                for settings in settings {
                    settings.utilization_threshold = settings.utilization_threshold.max(*threshold);
                }
            }
            Self::AddGroups { like, machine } => {
                let models = like.iter().filter_map(|id| forecast.node_groups.group(id));
                let new_groups: Vec<Group> = models.filter_map(|model| machine.group_like(model)).collect();
                forecast.node_groups.groups.extend(new_groups);
                forecast.index_groups();
            }
        }
    }
}

impl Pin {
    fn remove(&self, forecast: &mut Forecast) {
        match self {
            Self::Budget(key) => {
                if let Some(budget) = forecast.cluster.budgets.get_mut(key) {
                    (budget.allowed, budget.forbids_disruption) = (u32::MAX, false);
                }
            }
            Self::NodeAnnotation(group, annotation) => {
                let members = forecast.node_groups.group(group).into_iter().flat_map(|group| &group.members);
                for name in members.filter_map(|member| member.node.as_ref()) {
                    let Some(node) = forecast.cluster.node(name).cloned() else { continue };
                    let annotations = node.annotations.with([(*annotation, "false")]);
                    forecast.cluster.put_node(Node { annotations, ..node });
                }
            }
            Self::NotSafeToEvict(workload) => edit_pods(forecast, workload, |pod| {
                pod.safe_to_evict.take_if(|value| *value == SafeToEvict::No);
            }),
            Self::DoNotDisrupt(workload) => edit_pods(forecast, workload, |pod| pod.do_not_disrupt = None),
            Self::NeedsSafeToEvict(workload, _) => {
                edit_pods(forecast, workload, |pod| pod.safe_to_evict = Some(SafeToEvict::Yes));
            }
        }
    }
}

fn edit_pods(forecast: &mut Forecast, workload: &Workload, edit: impl Fn(&mut Eviction)) {
    let belongs = |pod: &&Pod| pod.key.namespace == workload.key.namespace && Workload::of(pod) == *workload;
    let pods: Vec<Pod> = forecast.cluster.pods().filter(belongs).cloned().collect();
    for pod in pods {
        let mut class = PodClass::clone(&pod.class);
        edit(&mut class.eviction);
        forecast.cluster.put_pod(Pod { class: Class::new(class), ..pod });
    }
}

impl MachineType {
    /// An empty group that differs from the `model` in its machine type, and has no bounds.
    fn group_like(&self, model: &Group) -> Option<Group> {
        let mut node = model.template_with(&[(INSTANCE_TYPE_LABEL, &self.name)].into_iter().collect())?;
        // The cloud would give a new group a name of its own, so the pods that select the old one would not move.
        let conventions = &model.description.conventions;
        for key in conventions.identity_labels.iter().chain(&conventions.pool_labels) {
            if node.labels.value(key).is_some() {
                node.labels = node.labels.with([(key.clone(), "new")]);
            }
        }
        (node.capacity, node.allocatable) = (self.capacity.clone(), self.allocatable.clone());
        let id = GroupId { name: format!("{} as {}", model.id.name, self.name).into(), ..model.id.clone() };
        let policy = Policy { hourly_price: Some(self.hourly_price), ..Policy::clone(&model.policy) };
        let description = Description {
            machine_type: Some(self.name.clone()),
            zones: model.description.zones.clone(),
            zone_labels: model.description.zone_labels.clone(),
            conventions: model.description.conventions.clone(),
            template: node.clone(),
            ..Description::default()
        };
        Some(Group {
            bounds: Default::default(),
            scale_down: model.scale_down.clone(),
            template: Some(Template { node, source: TemplateSource::Declared }),
            ..Group::new(id, Arc::new(policy), Arc::new(description))
        })
    }
}

/// What to do, as a clause.
impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unpin(Pin::Budget(key)) => write!(f, "let the PodDisruptionBudget {key} allow a disruption"),
            Self::Unpin(Pin::NodeAnnotation(group, annotation)) => {
                write!(f, "remove the annotation {annotation} from the nodes of {group}")
            }
            Self::Unpin(Pin::NotSafeToEvict(workload)) => {
                write!(f, "remove the pod annotation {SAFE_TO_EVICT}=false from {workload}")
            }
            Self::Unpin(Pin::DoNotDisrupt(workload)) => {
                write!(f, "remove the pod annotation karpenter.sh/do-not-disrupt from {workload}")
            }
            Self::Unpin(Pin::NeedsSafeToEvict(workload, why)) => {
                write!(f, "add the pod annotation {SAFE_TO_EVICT}=true to {workload}, where a pod {why}")
            }
            Self::Consolidation(consolidation) => write!(f, "set scaleDown.consolidation to {consolidation:?}"),
            Self::UtilizationThreshold(threshold) => write!(f, "raise scaleDown.utilizationThreshold to {threshold}"),
            Self::AddGroups { like, machine: MachineType { name, hourly_price, seen_in, .. } } => {
                let like: Vec<String> = like.iter().map(GroupId::to_string).collect();
                let like = like.join(", one like ");
                write!(f, "add a group like {like}, but of {name} at {hourly_price} an hour as in {seen_in}")
            }
        }
    }
}
