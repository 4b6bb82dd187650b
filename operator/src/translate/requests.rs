//! What the scheduler reserves for a pod.

use std::collections::BTreeMap;

use nodetide_core::model::{ContainerRequests, Interned, Resources, TemplateRequests, units::Quantity};

use super::{
    fields::{Amounts, condition, given, slim},
    pod::{Container, PodSpec, PodStatus},
    selectors::Unknown,
};

slim! {
    pub(super) struct Requirements {
        pub requests: Amounts,
        limits: Amounts,
    }

    pub(super) struct ContainerStatus {
        name: String,
        pub resources: Option<Requirements>,
        allocated_resources: Amounts,
    }
}

/// No container can have this name.
const OVERHEAD: &str = "(overhead)";

/// Exact amounts. The scheduler rounds once for the whole pod, not for each container.
#[derive(Debug, Clone, Default)]
struct Exact<'p>(BTreeMap<&'p str, Quantity>);

impl<'p> Exact<'p> {
    fn of(amounts: &'p Amounts) -> Self {
        Self(amounts.iter().map(|(name, amount)| (name.as_str(), amount.value.unwrap_or_default())).collect())
    }

    fn merge(&mut self, other: &Self, combine: impl Fn(Quantity, Quantity) -> Quantity) {
        for (name, amount) in &other.0 {
            self.0.entry(name).and_modify(|held| *held = combine(*held, *amount)).or_insert(*amount);
        }
    }

    fn add(&mut self, other: &Self) {
        self.merge(other, |held, amount| held + amount);
    }

    fn raise_to(&mut self, other: &Self) {
        self.merge(other, Ord::max);
    }

    fn rounded(&self) -> Resources {
        self.0.iter().map(|(name, amount)| (name, amount.amount_of(name))).collect()
    }
}

/// The pod's requests, with its one pod slot.
pub(super) fn requests(spec: &PodSpec, status: &PodStatus) -> Resources {
    let mut total = Exact::default();
    let mut init_peak = Exact::default();
    for container in &spec.init_containers {
        if container.is_sidecar() {
            total.add(&resized(container, status));
        } else {
            // So far the total is that of the sidecars that were started before this container.
            let mut during = declared(container);
            during.add(&total);
            init_peak.raise_to(&during);
        }
    }
    spec.containers.iter().for_each(|container| total.add(&resized(container, status)));
    total.raise_to(&init_peak);

    // A pod-level limit stands in for a missing request, except where the containers request CPU or memory.
    let is_huge = |name: &str| name.starts_with("hugepages-");
    let mut pod_level = Exact::of(&spec.resources.limits);
    pod_level.0.retain(|name, _| is_huge(name) || !total.0.contains_key(name));
    pod_level.0.extend(Exact::of(&spec.resources.requests).0);
    if let Some(actual) = &status.resources {
        // The status sums up the whole pod, but counts only for what is requested at its level.
        let held = held(actual, &status.allocated_resources, &pod_level, status);
        for (name, amount) in &mut pod_level.0 {
            *amount = held.0.get(name).copied().unwrap_or(*amount);
        }
    }
    total.0.extend(pod_level.0.into_iter().filter(|(name, _)| is_huge(name) || matches!(*name, "cpu" | "memory")));

    total.add(&Exact::of(&spec.overhead));
    Resources { pods: 1, ..total.rounded() }
}

/// What each container requests that keeps running. The overhead of a RuntimeClass is added at admission as a sidecar
/// may be, so it is listed like one.
pub(super) fn container_requests(spec: &PodSpec, status: &PodStatus) -> ContainerRequests {
    let mut requests = Vec::new();
    for container in spec.init_containers.iter().filter(|container| container.is_sidecar()).chain(&spec.containers) {
        requests.push((container.name.as_str().into(), resized(container, status).rounded()));
    }
    if !spec.overhead.is_empty() {
        requests.push((OVERHEAD.into(), Exact::of(&spec.overhead).rounded()));
    }
    Interned::new(requests)
}

/// What a controller's next pod will request. `revision` may be empty.
pub(super) fn template_requests(spec: &PodSpec, revision: &str) -> Interned<TemplateRequests> {
    let names = spec.init_containers.iter().chain(&spec.containers).map(|container| container.name.as_str());
    Interned::new(TemplateRequests {
        requests: requests(spec, &PodStatus::default()),
        containers: names.chain((!spec.overhead.is_empty()).then_some(OVERHEAD)).map(Into::into).collect(),
        revision: given(revision).map(Into::into),
    })
}

/// Fails if [`requests`] had to leave out an amount.
pub(super) fn check_amounts(spec: &PodSpec) -> Result<(), Unknown> {
    let containers = spec.containers.iter().chain(&spec.init_containers).map(|container| &container.resources);
    let amounts = containers.chain([&spec.resources]).flat_map(|resources| [&resources.requests, &resources.limits]);
    let unreadable = amounts.chain([&spec.overhead]).flatten().find(|(_, amount)| amount.value.is_none());
    unreadable.map_or(Ok(()), |(name, _)| Err(Unknown(format!("an amount of {name} that is out of range"))))
}

/// A limit stands in for a missing request. The API server does that for pods, but not for templates.
fn declared(container: &Container) -> Exact<'_> {
    let mut requests = Exact::of(&container.resources.limits);
    requests.0.extend(Exact::of(&container.resources.requests).0);
    requests
}

fn resized<'p>(container: &'p Container, status: &'p PodStatus) -> Exact<'p> {
    let mut statuses = status.container_statuses.iter().chain(&status.init_container_statuses);
    let Some(ContainerStatus { resources: Some(actual), allocated_resources, .. }) =
        statuses.find(|status| status.name == container.name)
    else {
        return declared(container);
    };
    held(actual, allocated_resources, &declared(container), status)
}

/// During a resize a container or a pod holds the most of what it has, has been granted and asks for.
fn held<'p>(actual: &'p Requirements, granted: &'p Amounts, asked: &Exact<'p>, status: &PodStatus) -> Exact<'p> {
    let mut held = Exact::of(&actual.requests);
    held.raise_to(&Exact::of(granted));
    if condition(&status.conditions, "PodResizePending", "True").is_none_or(|pending| pending.reason != "Infeasible") {
        held.raise_to(asked);
    }
    held
}
