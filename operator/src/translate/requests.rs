//! What the scheduler reserves for a pod.

use std::collections::BTreeMap;

use nodetide_core::model::{ContainerRequests, Interned, Resources, TemplateRequests, units::Quantity};

use super::{
    fields::{Amounts, ResourceRequirements, find_condition, non_empty},
    pod_spec::{Container, PodSpec, PodStatus},
    selectors::Unsupported,
};

/// The name under which a pod's overhead is listed among its containers. No container can have it.
const OVERHEAD: &str = "(overhead)";

/// Exact amounts by resource. The scheduler rounds once for the whole pod, not for each container.
#[derive(Debug, Clone, Default)]
struct ResourceList<'p>(BTreeMap<&'p str, Quantity>);

impl<'p> ResourceList<'p> {
    fn of(amounts: &'p Amounts) -> Self {
        Self(amounts.iter().map(|(name, amount)| (name.as_str(), amount.value.unwrap_or_default())).collect())
    }

    fn add(&mut self, other: &Self) {
        for (&name, &amount) in &other.0 {
            self.0.entry(name).and_modify(|sum| *sum = *sum + amount).or_insert(amount);
        }
    }

    fn raise_to(&mut self, other: &Self) {
        for (&name, &amount) in &other.0 {
            self.0.entry(name).and_modify(|max| *max = amount.max(*max)).or_insert(amount);
        }
    }

    fn rounded(&self) -> Resources {
        self.0.iter().map(|(name, amount)| (name, amount.amount_of(name))).collect()
    }
}

/// The pod's requests, including the one pod that it counts for.
pub(super) fn pod_requests(spec: &PodSpec, status: &PodStatus) -> Resources {
    let mut total = peak_of_containers(spec, status);
    let pod_level = pod_level_requests(spec, status, &total);
    total.0.extend(pod_level.0);
    total.add(&ResourceList::of(&spec.overhead));
    Resources { pods: 1, ..total.rounded() }
}

/// The most that the containers request at any one time.
fn peak_of_containers<'p>(spec: &'p PodSpec, status: &'p PodStatus) -> ResourceList<'p> {
    let mut running = ResourceList::default();
    let mut init_peak = ResourceList::default();
    for container in &spec.init_containers {
        if container.is_sidecar() {
            running.add(&current_requests(container, status));
        } else {
            // An init container runs beside the sidecars that were started before it.
            let mut with_sidecars = declared_requests(container);
            with_sidecars.add(&running);
            init_peak.raise_to(&with_sidecars);
        }
    }
    for container in &spec.containers {
        running.add(&current_requests(container, status));
    }
    running.raise_to(&init_peak);
    running
}

/// What `spec.resources` requests for the whole pod. For these resources, it replaces what the containers request.
fn pod_level_requests<'p>(spec: &'p PodSpec, status: &'p PodStatus, containers: &ResourceList) -> ResourceList<'p> {
    let is_huge_pages = |name: &str| name.starts_with("hugepages-");
    // A limit stands in for a missing request, except for CPU or memory that the containers request.
    let mut requests = ResourceList::of(&spec.resources.limits);
    requests.0.retain(|name, _| is_huge_pages(name) || !containers.0.contains_key(name));
    requests.0.extend(ResourceList::of(&spec.resources.requests).0);
    requests.0.retain(|name, _| is_huge_pages(name) || matches!(*name, "cpu" | "memory"));
    if let Some(actual) = &status.resources {
        // The status sums up the whole pod, but counts only for what is requested at the pod's level.
        let reserved = reserved_during_resize(&requests, actual, &status.allocated_resources, status);
        for (name, amount) in &mut requests.0 {
            *amount = reserved.0.get(name).copied().unwrap_or(*amount);
        }
    }
    requests
}

/// What each long-running container requests. A RuntimeClass's overhead is listed like a container, because it is
/// added at admission just as a sidecar may be.
pub(super) fn container_requests(spec: &PodSpec, status: &PodStatus) -> ContainerRequests {
    let mut requests = Vec::new();
    for container in spec.long_running_containers() {
        requests.push((container.name.as_str().into(), current_requests(container, status).rounded()));
    }
    if !spec.overhead.is_empty() {
        requests.push((OVERHEAD.into(), ResourceList::of(&spec.overhead).rounded()));
    }
    Interned::new(requests)
}

/// What a controller's next pod will request. `revision` may be empty.
pub(super) fn template_requests(spec: &PodSpec, revision: &str) -> Interned<TemplateRequests> {
    let containers = spec.init_containers.iter().chain(&spec.containers).map(|container| container.name.as_str());
    let overhead = (!spec.overhead.is_empty()).then_some(OVERHEAD);
    Interned::new(TemplateRequests {
        requests: pod_requests(spec, &PodStatus::default()),
        containers: containers.chain(overhead).map(Into::into).collect(),
        revision: non_empty(revision).map(Into::into),
    })
}

/// Fails if [`pod_requests`] had to leave out an amount.
pub(super) fn check_amounts(spec: &PodSpec) -> Result<(), Unsupported> {
    let requirements = spec.all_containers().map(|container| &container.resources).chain([&spec.resources]);
    let lists = requirements.flat_map(|resources| [&resources.requests, &resources.limits]).chain([&spec.overhead]);
    match lists.flatten().find(|(_, amount)| amount.value.is_none()) {
        Some((name, _)) => Err(Unsupported(format!("an amount of {name} that is out of range"))),
        None => Ok(()),
    }
}

/// A container's requests by its spec. A limit stands in for a missing request: the API server fills that in for pods,
/// but not for templates.
fn declared_requests(container: &Container) -> ResourceList<'_> {
    let mut requests = ResourceList::of(&container.resources.limits);
    requests.0.extend(ResourceList::of(&container.resources.requests).0);
    requests
}

/// A container's requests, allowing for an in-place resize.
fn current_requests<'p>(container: &'p Container, pod_status: &'p PodStatus) -> ResourceList<'p> {
    let declared = declared_requests(container);
    let mut statuses = pod_status.container_statuses.iter().chain(&pod_status.init_container_statuses);
    if let Some(status) = statuses.find(|status| status.name == container.name)
        && let Some(actual) = &status.resources
    {
        return reserved_during_resize(&declared, actual, &status.allocated_resources, pod_status);
    }
    declared
}

/// During a resize, the scheduler reserves the most of what is desired, what the kubelet has allocated and what is in
/// effect. It leaves out what is desired if the kubelet has found that infeasible.
fn reserved_during_resize<'p>(
    desired: &ResourceList<'p>,
    actual: &'p ResourceRequirements,
    allocated: &'p Amounts,
    status: &PodStatus,
) -> ResourceList<'p> {
    let mut reserved = ResourceList::of(&actual.requests);
    reserved.raise_to(&ResourceList::of(allocated));
    let pending = find_condition(&status.conditions, "PodResizePending", "True");
    if pending.is_none_or(|pending| pending.reason != "Infeasible") {
        reserved.raise_to(desired);
    }
    reserved
}
