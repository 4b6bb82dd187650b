//! Remembers, for each class of pod, which counters `PodTopologySpread` and `InterPodAffinity` read.

use rustc_hash::FxHashMap;

use super::{inter_pod_affinity::InterPodAffinity, pod_topology_spread::PodTopologySpread};
use crate::{
    cluster::Cluster,
    model::{Class, Constraints},
    scheduler::{counters::Counters, node_info::NodeInfos},
};

/// The two filters that look at pods on other nodes, set up for one class.
#[derive(Debug)]
pub(super) struct TopologyFilters {
    pub affinity: InterPodAffinity,
    pub spread: PodTopologySpread,
}

#[derive(Debug)]
pub(super) struct TopologyCache<'a> {
    cluster: &'a Cluster,
    by_class: FxHashMap<Class, TopologyFilters>,
}

impl<'a> TopologyCache<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self { cluster, by_class: FxHashMap::default() }
    }

    /// The filters for a pod, unless no pod on another node can matter to it.
    pub fn of(&mut self, pod: &Class, counters: &mut Counters, nodes: &NodeInfos) -> Option<&TopologyFilters> {
        let Constraints { affinity, anti_affinity, spread, .. } = &*pod.constraints;
        let has_own_rules = !affinity.is_empty() || !anti_affinity.is_empty() || !spread.is_empty();
        if !has_own_rules && counters.anti_affinity_term_count() == 0 {
            return None;
        }
        let filters = self.by_class.entry(pod.clone()).or_insert_with(|| TopologyFilters {
            affinity: InterPodAffinity::new(pod, self.cluster, counters, nodes),
            spread: PodTopologySpread::new(pod, counters, nodes),
        });
        filters.affinity.refresh_existing_anti_affinity(pod, counters, nodes);
        Some(filters)
    }
}
