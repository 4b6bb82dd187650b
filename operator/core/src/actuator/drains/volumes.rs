//! The wait for a drained node's volumes to detach.
//!
//! If the instance goes first, a volume that was still mounted stays attached until Kubernetes forces it off six
//! minutes later, and the pod that has moved cannot start until then.

use jiff::SignedDuration;
use rustc_hash::FxHashMap;

use super::context::DrainContext;
use crate::{
    cluster::Cluster,
    model::{Attachment, Name, Pod, Role, Volume},
};

/// The longest wait. A working driver needs well under this, and one that is broken must not keep the node for good.
pub(super) const DETACH_TIME: SignedDuration = SignedDuration::from_mins(3);

/// The VolumeAttachments of each of these nodes.
pub(super) fn attachments_by_node<'a>(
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

/// Whether a volume of an evicted pod is still attached, and can be expected to detach.
pub(super) fn has_volume_to_detach(listed_pods: &[Pod], context: &DrainContext) -> bool {
    // Only the node's kubelet can unmount a volume.
    if !context.node.ready {
        return false;
    }
    // The list has the DaemonSet pods that have been evicted since, and the watch has those that have come since.
    let pods = listed_pods.iter().chain(context.watched_pods());
    let pods_that_stay = pods.filter(|pod| pod.class.role != Role::Workload);
    for attachment in context.attachments {
        if !pods_that_stay.clone().any(|pod| mounts(pod, attachment, context.inputs.cluster)) {
            return true;
        }
    }
    false
}

fn mounts(pod: &Pod, attachment: &Attachment, cluster: &Cluster) -> bool {
    // The attachment of an inline volume names no PersistentVolume, so only its driver can be compared.
    if attachment.volume.is_none() {
        let has_same_driver =
            |volume: &Volume| matches!(volume, Volume::Attached(disk) if disk.driver == attachment.driver);
        return pod.class.volumes.iter().any(has_same_driver);
    }
    let mut claims = pod.class.claims().filter_map(|key| cluster.storage.claims.get(&key));
    claims.any(|claim| claim.volume == attachment.volume)
}
