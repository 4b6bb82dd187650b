//! The pods on nodes, and how each one ended.

use std::{
    collections::{HashMap, HashSet},
    time::{Duration, Instant},
};

use k8s_openapi::api::core::v1::Pod;
use kube::{ResourceExt, runtime::watcher::Event};

/// A pod on a node.
#[derive(Debug, Clone)]
pub struct Resident {
    /// Its name.
    pub name: String,
    /// Its `app` label.
    pub app: String,
    /// Its node.
    pub node: String,
    /// Whether a DaemonSet owns it.
    pub daemon: bool,
    /// Whether it is running and not being deleted.
    pub running: bool,
}

/// A pod that left its node.
#[derive(Debug, Clone)]
pub struct Departure {
    /// Which one.
    pub pod: Resident,
    /// How.
    pub fate: Fate,
    /// When.
    pub at: Instant,
}

/// How a pod left its node.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    /// It was evicted, and had its grace period.
    Evicted,
    /// It was deleted without the Eviction API, as its controller does when scaled in.
    Deleted,
    /// Its instance stopped under it.
    Killed,
}

/// A write that a kubelet owes.
pub enum Task {
    Start { url: String },
    Remove { url: String },
}

struct Tracked {
    resident: Resident,
    url: String,
    evicted: bool,
    stops_at: Option<Instant>,
    departed: bool,
}

/// Bound pods by uid.
#[derive(Default)]
pub struct Pods {
    tracked: HashMap<String, Tracked>,
    relisted: HashSet<String>,
    pub departures: Vec<Departure>,
    pub starts_none: bool,
}

impl Pods {
    pub fn residents(&self) -> impl Iterator<Item = &Resident> {
        self.tracked.values().filter(|pod| !pod.departed).map(|pod| &pod.resident)
    }

    /// Takes in one event of the watch.
    pub fn see(&mut self, event: Event<Pod>) -> Vec<Task> {
        match event {
            Event::Apply(pod) => return self.update(&pod).into_iter().collect(),
            Event::InitApply(pod) => {
                self.relisted.extend(pod.uid());
                return self.update(&pod).into_iter().collect();
            }
            Event::Delete(pod) => self.forget(|uid| pod.metadata.uid.as_deref() == Some(uid)),
            Event::Init => self.relisted.clear(),
            Event::InitDone => {
                let present = std::mem::take(&mut self.relisted);
                self.forget(|uid| !present.contains(uid));
            }
        }
        Vec::new()
    }

    /// Ends the pods whose node is among the `stopped`, and those whose grace period is over.
    ///
    /// A pod's object lasts until this has run. So an instance that is terminated once its pods are gone from the API
    /// server never counts as having killed them, however far the watch lags.
    pub fn advance(&mut self, stopped: &HashSet<&str>) -> Vec<Task> {
        let now = Instant::now();
        let mut tasks = Vec::new();
        for pod in self.tracked.values_mut().filter(|pod| !pod.departed) {
            let fate = match pod.stops_at {
                _ if stopped.contains(pod.resident.node.as_str()) => Fate::Killed,
                Some(at) if at <= now => pod.orderly_fate(),
                _ => continue,
            };
            pod.departed = true;
            self.departures.push(Departure { pod: pod.resident.clone(), fate, at: now });
            tasks.push(Task::Remove { url: pod.url.clone() });
        }
        tasks
    }

    fn update(&mut self, pod: &Pod) -> Option<Task> {
        let (uid, node, status) = (pod.uid()?, pod.spec.as_ref()?.node_name.clone()?, pod.status.as_ref()?);
        let url = format!("/api/v1/namespaces/{}/pods/{}", pod.namespace()?, pod.name_any());
        let deleting = pod.metadata.deletion_timestamp.is_some();
        let starts = !self.tracked.contains_key(&uid) && !deleting && status.phase.as_deref() == Some("Pending");
        let tracked = self.tracked.entry(uid).or_insert_with(|| {
            let app = pod.labels().get("app").cloned().unwrap_or_default();
            let daemon = pod.owner_references().iter().any(|owner| owner.kind == "DaemonSet");
            let resident = Resident { name: pod.name_any(), app, node, daemon, running: false };
            Tracked { resident, url: url.clone(), evicted: false, stops_at: None, departed: false }
        });
        tracked.resident.running = !deleting && status.phase.as_deref() == Some("Running");
        tracked.evicted |= status.conditions.iter().flatten().any(|condition| condition.type_ == "DisruptionTarget");
        if let Some(grace) = pod.metadata.deletion_grace_period_seconds {
            tracked.stops_at.get_or_insert(Instant::now() + Duration::from_secs(grace.unsigned_abs()));
        }
        (starts && !self.starts_none).then_some(Task::Start { url })
    }

    fn forget(&mut self, gone: impl Fn(&str) -> bool) {
        for (_, pod) in self.tracked.extract_if(|uid, _| gone(uid)).filter(|(_, pod)| !pod.departed) {
            self.departures.push(Departure { fate: pod.orderly_fate(), pod: pod.resident, at: Instant::now() });
        }
    }
}

impl Tracked {
    fn orderly_fate(&self) -> Fate {
        if self.evicted { Fate::Evicted } else { Fate::Deleted }
    }
}
