//! Divides a node's price among its resources, so that each pod can be charged for what it requests.

use smallvec::SmallVec;

use crate::{model::Resources, planner::price::worth};

/// The part of a node's price that its accelerators stand for. No cloud prices them apart, so this is a convention.
const ACCELERATOR_SHARE: f64 = 0.75;

/// The share of one node's price that a unit of each resource stands for.
pub(super) struct Shares<'a>(SmallVec<[(&'a str, f64); 4]>);

impl<'a> Shares<'a> {
    /// `requested` is what all of the node's pods request.
    pub(super) fn new(allocatable: &'a Resources, requested: &Resources) -> Self {
        let mut weights = SmallVec::<[(&str, f64); 4]>::new();
        let cpu = worth(&Resources { cpu: allocatable.cpu, ..Resources::default() });
        let memory = worth(&Resources { memory: allocatable.memory, ..Resources::default() });
        let rest = if allocatable.accelerator_count() > 0 { 1.0 - ACCELERATOR_SHARE } else { 1.0 };
        for (resource, cores) in [("cpu", cpu), ("memory", memory)] {
            if cores > 0.0 {
                weights.push((resource, rest * cores / (cpu + memory)));
            }
        }

        // A plug-in may offer one device under several names, so the names that no pod asks for are not idle devices.
        let in_use = || allocatable.accelerators().filter(|(name, _)| requested.get(name) > 0);
        let names = in_use().count() as f64;
        weights.extend(in_use().map(|(name, _)| (&**name, ACCELERATOR_SHARE / names)));

        // Pods can request more than their node has, as after it has lost a device. They still share one price.
        for (resource, weight) in &mut weights {
            *weight /= allocatable.get(resource).max(requested.get(resource)) as f64;
        }
        Self(weights)
    }

    /// The share of the price that these requests take, from 0 to 1.
    pub(super) fn of(&self, requests: &Resources) -> f64 {
        self.0.iter().map(|(resource, share)| requests.get(resource).max(0) as f64 * share).sum::<f64>().min(1.0)
    }
}
