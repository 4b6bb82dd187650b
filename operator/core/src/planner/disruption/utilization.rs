//! How full a node is, by the requests of its pods.

use crate::{
    eviction::DrainAction,
    model::{Node, Pod, Resources, Role},
    node_group::Group,
    plan::UnremovableReason,
    settings::{Config, Consolidation},
};

/// What a node carries.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Utilization<'a> {
    /// How many pods would need room on another node.
    pub pods_to_move: u32,
    /// How many workload pods a drain would evict, expendable ones included.
    pub pods_to_evict: u32,
    /// The share of `resource` that is requested, from 0 to 1.
    pub share: f64,
    /// The node's fullest accelerator if it has any, and otherwise the fuller of CPU and memory.
    resource: &'a str,
    threshold: f64,
}

/// One resource of a node.
struct Usage {
    requested: i64,
    available: i64,
}

impl Usage {
    fn of(allocatable: i64) -> Self {
        Self { requested: 0, available: allocatable }
    }

    /// An ignored pod makes the node smaller instead of fuller, as in the Cluster Autoscaler.
    fn add(&mut self, request: i64, is_ignored: bool) {
        if is_ignored {
            self.available = self.available.saturating_sub(request);
        } else {
            self.requested = self.requested.saturating_add(request);
        }
    }

    fn share(&self) -> f64 {
        self.requested as f64 / self.available.max(1) as f64
    }
}

impl<'a> Utilization<'a> {
    pub(super) fn of<'p>(
        pods: impl Iterator<Item = &'p Pod> + Clone,
        node: &'a Node,
        group: &Group,
        config: &Config,
    ) -> Self {
        let settings = &group.scale_down;
        let counted = pods.clone().filter(|pod| is_counted(DrainAction::of(pod, config)));
        let accelerator = node.allocatable.fullest_accelerator(counted.map(|pod| &pod.class.requests));
        let accelerators_in = |resources: &Resources| accelerator.map_or(0, |name| resources.get(name));

        let mut cpu = Usage::of(node.allocatable.cpu);
        let mut memory = Usage::of(node.allocatable.memory);
        let mut accelerators = Usage::of(accelerators_in(&node.allocatable));
        let (mut pods_to_move, mut pods_to_evict) = (0, 0);
        for pod in pods {
            let action = DrainAction::of(pod, config);
            pods_to_move += u32::from(action == DrainAction::Move);
            pods_to_evict += u32::from(action.is_eviction());
            if !is_counted(action) {
                continue;
            }
            let is_ignored = match pod.class.role {
                Role::Daemon => settings.ignore_daemon_sets_utilization,
                Role::Mirror => settings.ignore_mirror_pods_utilization,
                Role::Workload => false,
            };
            let requests = &pod.class.requests;
            cpu.add(requests.cpu, is_ignored);
            memory.add(requests.memory, is_ignored);
            accelerators.add(accelerators_in(requests), is_ignored);
        }

        let (resource, share, threshold) = match accelerator {
            Some(name) => (&**name, accelerators.share(), settings.gpu_utilization_threshold),
            None if memory.share() > cpu.share() => ("memory", memory.share(), settings.utilization_threshold),
            None => ("cpu", cpu.share(), settings.utilization_threshold),
        };
        Self { pods_to_move, pods_to_evict, share, resource, threshold }
    }

    /// Checks that the node is not too busy to go. One with nothing to move never is, however large its DaemonSet pods.
    pub(super) fn check(&self, group: &Group) -> Result<(), UnremovableReason> {
        let Self { pods_to_move, share, resource, threshold, .. } = *self;
        if pods_to_move == 0 {
            Ok(())
        } else if group.scale_down.consolidation == Consolidation::Empty {
            Err(UnremovableReason::NotEmpty(pods_to_move))
        } else if share > threshold {
            Err(UnremovableReason::Utilized { resource: resource.into(), share, threshold })
        } else {
            Ok(())
        }
    }
}

/// Terminating and expendable pods keep no node, so their requests do not count.
fn is_counted(action: DrainAction) -> bool {
    !matches!(action, DrainAction::AwaitTermination | DrainAction::EvictExpendable)
}
