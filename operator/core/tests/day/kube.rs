//! A model of the API server, the scheduler, the kubelets, and the controllers of ReplicaSets and their budgets.

use std::cmp::Reverse;

use nodetide_core::{
    SignedDuration, Timestamp,
    actuator::calls::{ClusterCall, ClusterError, ClusterReply},
    cluster::Cluster,
    model::{Controller, ControllerKey, DaemonSet, DisruptionBudget, Key, Name, Node, Placement, Pod, Selector},
    scheduler::Simulation,
    testing::{self, NAMESPACE, Replicas},
};

use crate::{
    machines::{AGENT_MEBIBYTES, AGENT_MILLICORES},
    scoring::best_node,
};

const GRACE: SignedDuration = SignedDuration::from_secs(30);
/// How long a pod really takes to stop.
const SHUTDOWN: SignedDuration = SignedDuration::from_secs(2);
const MAX_UNAVAILABLE_PERCENT: usize = 34;

pub struct Service {
    pub class: Replicas,
    pub replicas: usize,
}

pub struct Kube {
    pub cluster: Cluster,
    pub services: Vec<Service>,
    pub now: Timestamp,
    pub evictions: u32,
    /// Whether anything has changed since this was last cleared.
    pub changed: bool,
    agent: Replicas,
    rng: fastrand::Rng,
}

impl Kube {
    pub fn new(services: Vec<Service>, seed: u64) -> Self {
        let agent = testing::class("agent", AGENT_MILLICORES, AGENT_MEBIBYTES).daemon().build();
        let mut cluster = Cluster::default();
        cluster.daemon_sets.insert(Key::new(NAMESPACE, "agent"), DaemonSet { pod: agent.0.clone() });
        let now = Timestamp::from_second(1_800_000_000).unwrap();
        Self { cluster, services, now, evictions: 0, changed: true, agent, rng: fastrand::Rng::with_seed(seed) }
    }

    pub fn add_node(&mut self, node: Node) {
        self.put(self.agent.on(&format!("agent-{}", node.name), &node.name));
        self.cluster.put_node(node);
    }

    pub fn remove_node(&mut self, name: &Name) {
        for pod in self.pods_on(name) {
            assert!(pod.class == self.agent.0, "{} died with {name}", pod.key);
            self.cluster.remove_pod(&pod.key);
        }
        self.changed |= self.cluster.remove_node(name);
    }

    /// How many pods of the services have no node.
    pub fn waiting(&self) -> usize {
        self.cluster.pending().len()
    }

    /// One round of the kubelets, the controllers and the scheduler.
    pub fn work(&mut self) {
        let stopped =
            self.cluster.pods().filter(|pod| pod.deleting.is_some_and(|end| end - GRACE + SHUTDOWN <= self.now));
        for key in stopped.map(|pod| pod.key.clone()).collect::<Vec<_>>() {
            self.changed |= self.cluster.remove_pod(&key);
        }
        if self.changed {
            (0..self.services.len()).for_each(|service| self.reconcile(service));
            self.schedule();
            (0..self.services.len()).for_each(|service| self.update_budget(service));
        }
    }

    pub fn serve(&mut self, call: &ClusterCall) -> Result<ClusterReply, ClusterError> {
        match call {
            ClusterCall::EditNode(edit) => {
                let mut node = self.cluster.node(&edit.node).ok_or(ClusterError::Gone)?.clone();
                testing::apply_edit(&mut node, edit);
                self.changed |= self.cluster.put_node(node);
                Ok(ClusterReply::Done)
            }
            ClusterCall::Evict { pod, .. } => self.evict(pod),
            ClusterCall::ListPods { node } => Ok(ClusterReply::Pods(self.pods_on(node))),
            ClusterCall::ReadNode { node } => {
                let found = self.cluster.node(node).ok_or(ClusterError::Gone)?;
                Ok(ClusterReply::Node(Box::new(found.clone()), self.pods_on(node)))
            }
            ClusterCall::ListNodes => Ok(ClusterReply::Nodes(self.cluster.nodes().cloned().collect())),
            _ => panic!("nothing here calls for {call:?}"),
        }
    }

    fn evict(&mut self, key: &Key) -> Result<ClusterReply, ClusterError> {
        let pod = self.cluster.pod(key).ok_or(ClusterError::Gone)?.clone();
        if let Some(service) = self.services.iter().position(|service| service.class.0 == pod.class)
            && pod.deleting.is_none()
        {
            if self.disruptions_allowed(service) == 0 {
                return Err(ClusterError::Refused("the budget allows no disruption".to_owned()));
            }
            self.evictions += 1;
        }
        self.stop(pod);
        Ok(ClusterReply::Done)
    }

    fn stop(&mut self, pod: Pod) {
        if matches!(pod.placement, Placement::Bound(_)) {
            self.put(Pod { deleting: pod.deleting.or(Some(self.now + GRACE)), ..pod });
        } else {
            self.changed |= self.cluster.remove_pod(&pod.key);
        }
    }

    fn put(&mut self, pod: Pod) {
        self.changed |= self.cluster.put_pod(pod);
    }

    fn pods_on(&self, node: &Name) -> Vec<Pod> {
        self.cluster.node_pods(node).pods.iter().map(|pod| Pod::clone(pod)).collect()
    }

    fn pods_of(&self, service: usize) -> impl Iterator<Item = &Pod> {
        self.cluster.pods().filter(move |pod| pod.class == self.services[service].class.0 && pod.deleting.is_none())
    }

    /// Pods with no node are deleted first, then those on the nodes with the most siblings, and then the youngest.
    /// Ages count by their logarithm, and the name breaks ties.
    fn reconcile(&mut self, service: usize) {
        let (class, replicas) = (self.services[service].class.clone(), self.services[service].replicas);
        let key = ControllerKey { namespace: NAMESPACE.into(), owner: class.owner.clone().unwrap() };
        self.cluster.controllers.insert(key, Controller { replicas: replicas as u32, ..Controller::default() });
        let mut pods: Vec<Pod> = self.pods_of(service).cloned().collect();
        for _ in pods.len()..replicas {
            let name = format!("pod-{:016x}", self.rng.u64(..));
            self.put(Pod { placement: Placement::Queued, created: self.now, ..class.pending(&name) });
        }
        let surplus = pods.len().saturating_sub(replicas);
        if surplus > 0 {
            pods.sort_by_cached_key(|pod| {
                let siblings = self.pods_of(service).filter(|other| other.placement == pod.placement).count();
                let age = self.now.duration_since(pod.created).as_nanos().max(1).ilog2();
                (pod.ready, Reverse(siblings), age, pod.key.clone())
            });
            pods.into_iter().take(surplus).for_each(|pod| self.stop(pod));
        }
    }

    fn schedule(&mut self) {
        let mut queue: Vec<Pod> = self.cluster.pending().cloned().collect();
        if queue.is_empty() {
            return;
        }
        queue.sort_by_key(|pod| (pod.created, pod.key.clone()));
        let mut simulation = Simulation::new(&self.cluster);
        for pod in &mut queue {
            pod.placement = Placement::Unschedulable;
            if let Some(node) = best_node(&self.cluster, &mut simulation, &pod.class, &mut self.rng) {
                simulation.place(&pod.class, node);
                (pod.placement, pod.ready) = (Placement::Bound(simulation.node(node).name.clone()), true);
            }
        }
        queue.into_iter().for_each(|pod| self.put(pod));
    }

    fn disruptions_allowed(&self, service: usize) -> u32 {
        let replicas = self.services[service].replicas;
        let healthy = self.pods_of(service).filter(|pod| pod.ready).count();
        (healthy + (replicas * MAX_UNAVAILABLE_PERCENT).div_ceil(100)).saturating_sub(replicas) as u32
    }

    fn update_budget(&mut self, service: usize) {
        let name = self.services[service].class.labels.value("app").unwrap();
        let budget = DisruptionBudget {
            key: Key::new(NAMESPACE, name.clone()),
            selector: Some(Selector::of([("app", name.clone())])),
            allowed: self.disruptions_allowed(service),
            evicts_unhealthy: true,
            is_met: true,
            forbids_disruption: false,
        };
        self.cluster.budgets.insert(budget.key.clone(), budget);
    }
}
