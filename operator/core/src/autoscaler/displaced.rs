//! Records the pods that drains for a scheduled maximum are about to evict, until the window closes.
//!
//! The record is saved before the evictions, so that a new leader does not take those pods for new demand.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::{Autoscaler, StepInput};
use crate::{
    cloud::GroupId,
    cluster::Cluster,
    eviction::DrainAction,
    model::{Pod, Uid},
    node_group::displaced::{DisplacedCounts, Displacement, MAX_DISPLACED_WORKLOADS, workload_digest, workload_of},
};

/// The record of each group that has one.
#[derive(Debug, Default)]
pub(super) struct DisplacedRecords(BTreeMap<GroupId, GroupRecord>);

#[derive(Debug, Default)]
struct GroupRecord {
    pods: DisplacedCounts,
    /// The pods that this process has counted, since a drain may be reviewed more than once.
    counted: FxHashSet<Uid>,
    /// The revision of the first report that holds all of `pods`.
    revision: u64,
}

impl DisplacedRecords {
    pub fn restore(&mut self, group: GroupId, pods: DisplacedCounts) {
        if !pods.is_empty() {
            self.0.insert(group, GroupRecord { pods, ..GroupRecord::default() });
        }
    }

    pub fn of(&self, group: &GroupId) -> Option<&DisplacedCounts> {
        self.0.get(group).map(|record| &record.pods)
    }

    fn add(&mut self, group: &GroupId, pod: &Pod, cluster: &Cluster, revision: u64) {
        let workload = workload_of(pod, cluster);
        let digest = workload_digest(&workload);
        // A pod that lands on another node that goes is evicted again under a new name. So that it is not counted
        // without end, a workload never has more displaced pods than replicas.
        let so_far: u32 = self.0.values().filter_map(|record| record.pods.get(&digest)).sum();
        let has_more = cluster.controllers.get(&workload).is_none_or(|controller| so_far < controller.replicas);
        let record = self.0.entry(group.clone()).or_default();
        let has_room = record.pods.len() < MAX_DISPLACED_WORKLOADS || record.pods.contains_key(&digest);
        if has_room && has_more && record.counted.insert(pod.uid.clone()) {
            *record.pods.entry(digest).or_default() += 1;
            record.revision = revision;
        }
    }
}

impl Autoscaler {
    /// Adds the pods of the drains that have just passed their review. This comes between planning and acting.
    pub(super) fn record_displaced_pods(&mut self, input: &StepInput) {
        let mut has_pods = false;
        for (group, pod) in self.scale_down.pods_to_displace() {
            if DrainAction::of(pod, &self.config) == DrainAction::Move {
                self.displaced.add(group, pod, input.cluster, self.report.revision);
                has_pods = true;
            }
        }
        if has_pods {
            self.report_displaced_pods(input);
        }
    }

    /// Forgets the records whose windows have closed, shows the others to plans, and asks for them to be saved.
    pub(super) fn report_displaced_pods(&mut self, input: &StepInput) {
        let mut displaced = Vec::new();
        self.displaced.0.retain(|group, record| {
            let Some(name) = self.groups.get(group).map(|state| &state.policy) else { return false };
            let policy = self.policies.iter().find(|policy| policy.name == *name);
            let Some(maximum) = policy.and_then(|policy| policy.open_maximum(input.now)) else { return false };
            let is_saved = record.revision <= self.saved_revisions.get(name).copied().unwrap_or(0);
            if !is_saved && let Some(report) = self.report.policies.get_mut(name) {
                report.save_now = true;
            }
            displaced.push(Displacement { group: group.clone(), maximum, pods: record.pods.clone(), is_saved });
            true
        });
        self.report.node_groups.displaced = displaced;
    }
}
