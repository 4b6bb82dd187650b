//! `VolumeRestrictions`: a `ReadWriteOncePod` claim serves one pod, and an inline disk one writer on each node.

use rustc_hash::FxHashMap;

use super::claims::PodClaims;
use crate::{
    cluster::Cluster,
    model::{Key, Name, PodClass, Volume},
    scheduler::{
        failure::{ClaimFault, FilterError, FilterFailure, reject},
        node_info::NodeInfo,
    },
};

#[derive(Debug)]
pub struct VolumeRestrictions<'a> {
    cluster: &'a Cluster,
    /// How many more pods mount each claim than in the cluster. It may be negative.
    extra_mounts: FxHashMap<Key, i32>,
}

impl<'a> VolumeRestrictions<'a> {
    pub(super) fn new(cluster: &'a Cluster) -> Self {
        Self { cluster, extra_mounts: FxHashMap::default() }
    }

    /// Notes that a pod has come (`1`) or gone (`-1`).
    pub fn count_mounts(&mut self, pod: &PodClass, change: i32) {
        for claim in pod.claims() {
            *self.extra_mounts.entry(claim).or_default() += change;
        }
    }

    pub(super) fn check<E: FilterError>(&self, pod: &PodClass, claims: &PodClaims, node: &NodeInfo) -> Result<(), E> {
        for &claim in &claims.read_write_once_pod {
            let mounts = self.cluster.mounts.get(claim).unwrap_or(&0) + self.extra_mounts.get(claim).unwrap_or(&0);
            if mounts > 0 {
                return reject(|| FilterFailure::Claim(claim.name.clone(), ClaimFault::InUse));
            }
        }
        for volume in &pod.volumes {
            if let Volume::Exclusive { disk, read_only } = volume
                && has_disk_conflict(node, disk, *read_only)
            {
                return reject(|| FilterFailure::DiskInUse(disk.clone()));
            }
        }
        Ok(())
    }
}

/// Two pods on a node may share an inline disk only if both mount it read-only.
fn has_disk_conflict(node: &NodeInfo, wanted_disk: &Name, wants_read_only: bool) -> bool {
    node.pods().flat_map(|pod| &pod.volumes).any(|volume| match volume {
        Volume::Exclusive { disk, read_only } => disk == wanted_disk && !(wants_read_only && *read_only),
        _ => false,
    })
}
