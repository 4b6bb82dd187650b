//! A model of how the default scheduler scores nodes, quick enough to run thousands of times for one plan.
//!
//! Three scores bear on plain pods. Least allocated and balanced allocation add up to the smaller of the shares of CPU
//! and memory that would be left. The built-in soft spread of a workload over hosts and zones has twice that weight.

use super::model::{Amounts, Model, NodeCounts};

/// The most nodes that it can hold.
pub(super) const MAX_NODES: usize = 1 << 12;
/// What the spread score adds to every node's crowding: the default skews of 3 for hosts and 5 for zones, less one each.
const BASE_CROWDING: f32 = 6.0;
/// The crowding of a node that does not suit a pod type.
const BARRED: f32 = f32::INFINITY;

/// New nodes that are being filled. Each property has an array of its own, so that scoring runs on vector instructions.
#[derive(Debug)]
pub(super) struct Scheduler<'a> {
    model: &'a Model,
    node_type: Vec<usize>,
    zone: Vec<u32>,
    cpu: Vec<f32>,
    memory: Vec<f32>,
    storage: Vec<f32>,
    pods: Vec<f32>,
    /// The share of the node that a unit of CPU is, and of memory.
    per_cpu: Vec<f32>,
    per_memory: Vec<f32>,
    /// For each pod type and node, the weighted count of that type's pods on the node and in its zone.
    crowding: Vec<f32>,
    /// The highest of those for each pod type.
    most_crowded: Vec<f32>,
    host_weight: f32,
    zone_weight: f32,
}

impl<'a> Scheduler<'a> {
    pub(super) fn new(model: &'a Model) -> Self {
        let zones = model.node_types.iter().flat_map(|node_type| &node_type.zones).max().map_or(0, |last| last + 1);
        let (node_type, zone, cpu, memory, storage, pods, per_cpu, per_memory, crowding, most_crowded) =
            Default::default();
        let (host_weight, zone_weight) = (0.0, weight(zones as usize));
        Self {
            model,
            node_type,
            zone,
            cpu,
            memory,
            storage,
            pods,
            per_cpu,
            per_memory,
            crowding,
            most_crowded,
            host_weight,
            zone_weight,
        }
    }

    /// Starts afresh with these nodes, numbered type by type. None of them has joined yet.
    pub(super) fn start(&mut self, counts: &NodeCounts) {
        let (node_types, pod_types) = (&self.model.node_types, &self.model.pod_types);
        let of_each = || counts.0.iter().map(|&nodes| nodes as usize).enumerate();
        self.node_type.clear();
        self.zone.clear();
        for (node_type, nodes) in of_each() {
            self.node_type.extend(std::iter::repeat_n(node_type, nodes));
            self.zone.extend(node_types[node_type].zones.iter().cycle().take(nodes));
        }
        let Self { cpu, memory, storage, pods, per_cpu, per_memory, .. } = self;
        for amounts in [cpu, memory, storage, pods, per_cpu, per_memory] {
            amounts.clear();
            amounts.resize(self.node_type.len(), -1.0);
        }
        self.crowding.clear();
        for pod_type in pod_types {
            for (node_type, nodes) in of_each() {
                self.crowding.extend(std::iter::repeat_n(if pod_type.suits[node_type] { 0.0 } else { BARRED }, nodes));
            }
        }
        self.most_crowded.clear();
        self.most_crowded.resize(pod_types.len(), 0.0);
        self.host_weight = weight(self.node_type.len());
    }

    /// Opens these nodes to pods.
    pub(super) fn join(&mut self, nodes: impl IntoIterator<Item = usize>) {
        for node in nodes {
            let node_type = &self.model.node_types[self.node_type[node]];
            self.set_room(node, node_type.free);
            self.per_cpu[node] = node_type.allocatable.cpu.max(1.0).recip();
            self.per_memory[node] = node_type.allocatable.memory.max(1.0).recip();
        }
    }

    /// Puts a pod of this type on the node that scores best, if any has room.
    pub(super) fn place(&mut self, pod_type: usize) -> Option<usize> {
        let node = self.best_node(pod_type)?;
        let room = Amounts {
            cpu: self.cpu[node],
            memory: self.memory[node],
            storage: self.storage[node],
            pods: self.pods[node],
        };
        self.set_room(node, room.combine(self.model.pod_types[pod_type].requests, |room, taken| room - taken));
        let crowding = &mut self.crowding[pod_type * self.zone.len()..][..self.zone.len()];
        let (its_zone, zone_weight) = (self.zone[node], self.zone_weight);
        for (crowding, &zone) in crowding.iter_mut().zip(&self.zone) {
            *crowding += if zone == its_zone { zone_weight } else { 0.0 };
        }
        crowding[node] += self.host_weight;
        self.most_crowded[pod_type] = self.most_crowded[pod_type].max(crowding[node]);
        Some(node)
    }

    fn best_node(&self, pod_type: usize) -> Option<usize> {
        let nodes = self.zone.len();
        let [cpu, memory, storage, pods, per_cpu, per_memory] =
            [&self.cpu, &self.memory, &self.storage, &self.pods, &self.per_cpu, &self.per_memory];
        let (cpu, memory, storage, pods) = (&cpu[..nodes], &memory[..nodes], &storage[..nodes], &pods[..nodes]);
        let (per_cpu, per_memory) = (&per_cpu[..nodes], &per_memory[..nodes]);
        let crowding = &self.crowding[pod_type * nodes..][..nodes];
        let wanted = self.model.pod_types[pod_type].requests;
        let spread = 2.0 / (BASE_CROWDING + self.most_crowded[pod_type]);
        let mut best = 0;
        for node in 0..nodes {
            let room = Amounts { cpu: cpu[node], memory: memory[node], storage: storage[node], pods: pods[node] };
            let cpu_left = (room.cpu - wanted.cpu) * per_cpu[node];
            let memory_left = (room.memory - wanted.memory) * per_memory[node];
            let left = if cpu_left < memory_left { cpu_left } else { memory_left };
            let score = 8.0 + left - crowding[node] * spread;
            // Positive floats sort as their bits do, and the lowest bits are free to say which node it is.
            let ranked = (score.to_bits() as i32 & -(MAX_NODES as i32)) | node as i32;
            best = best.max(if wanted.fit_in(room) { ranked } else { 0 });
        }
        (best > 0).then_some(best as usize % MAX_NODES)
    }

    fn set_room(&mut self, node: usize, room: Amounts) {
        (self.cpu[node], self.memory[node]) = (room.cpu, room.memory);
        (self.storage[node], self.pods[node]) = (room.storage, room.pods);
    }
}

/// What a pod counts for in the spread score, by the number of hosts or zones.
fn weight(domains: usize) -> f32 {
    (domains as f32 + 2.0).ln()
}
