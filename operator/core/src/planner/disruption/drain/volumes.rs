//! The wait for a drained node's volumes to detach.
//!
//! If the instance goes first, a volume that was still mounted stays attached until Kubernetes forces it off six
//! minutes later, and the pod that has moved cannot start until then.

use jiff::SignedDuration;
use rustc_hash::FxHashMap;

use super::{Context, Drain};
use crate::{
    cluster::Cluster,
    model::{Attachment, Key, Name, Pod, Role, Volume, after},
};

/// The longest wait. A working driver needs well under this, and one that is broken must not keep the node for good.
const DETACH_TIME: SignedDuration = SignedDuration::from_mins(3);

/// The VolumeAttachments of each of these nodes.
pub(in crate::planner::disruption) fn attachments_by_node<'a>(
    cluster: &'a Cluster,
    nodes: &'a [Name],
) -> FxHashMap<&'a Name, Vec<&'a Attachment>> {
    let mut by_node: FxHashMap<_, _> = nodes.iter().map(|node| (node, Vec::new())).collect();
    for attachment in cluster.storage.attachments.values() {
        if let Some(attachments) = by_node.get_mut(&attachment.node) {
            attachments.push(attachment);
        }
    }
    by_node
}

impl Drain {
    /// Whether a volume is still to detach, and there is time left for that. The first call starts the clock.
    pub(super) fn awaits_volumes(&mut self, context: &mut Context) -> bool {
        let (cluster, node) = (context.inputs.cluster, context.node);
        let deadline = *self.detach_by.get_or_insert(after(context.inputs.now, DETACH_TIME));
        // The list has the DaemonSet pods that have been evicted since, and the watch those that have come since.
        let pods = self.approved.iter().chain(cluster.node_pods(&node.name).pods.iter().map(|pod| &**pod));
        let staying = pods.filter(|pod| pod.class.role != Role::Workload);
        let is_awaited = |attachment: &&Attachment| !staying.clone().any(|pod| mounts(pod, attachment, cluster));
        // Only the node's kubelet can unmount a volume.
        node.ready && context.attachments.iter().any(is_awaited) && !context.reached(deadline)
    }
}

fn mounts(pod: &Pod, attachment: &Attachment, cluster: &Cluster) -> bool {
    if attachment.volume.is_none() {
        let is_of_driver =
            |volume: &Volume| matches!(volume, Volume::Attached(disk) if disk.driver == attachment.driver);
        return pod.class.volumes.iter().any(is_of_driver);
    }
    let is_its_claim =
        |key: Key| cluster.storage.claims.get(&key).is_some_and(|claim| claim.volume == attachment.volume);
    pod.class.claims().any(is_its_claim)
}
