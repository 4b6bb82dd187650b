//! `NodeVolumeLimits`: each CSI driver can attach only so many volumes to a node.

use std::sync::OnceLock;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::{
    cluster::pod_index::distinct,
    model::{Key, Name, PodClass, Storage, Volume},
    scheduler::{
        failure::{FilterError, FilterFailure, reject},
        node_info::NodeInfo,
    },
};

/// What a driver counts as one volume.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum VolumeId<'s> {
    Handle(&'s Name),
    /// A volume that has yet to be provisioned goes by its claim.
    Claim(&'s Key),
}

#[derive(Debug)]
struct CsiVolume<'s> {
    driver: &'s Name,
    id: VolumeId<'s>,
}

#[derive(Debug)]
pub(super) struct NodeVolumeLimits<'a> {
    storage: &'a Storage,
    /// The volume of each VolumeAttachment, by the name of its node.
    attachments: OnceLock<FxHashMap<&'a Name, Vec<CsiVolume<'a>>>>,
}

impl<'a> NodeVolumeLimits<'a> {
    pub fn new(storage: &'a Storage) -> Self {
        Self { storage, attachments: OnceLock::new() }
    }

    pub fn check<E: FilterError>(&self, pod: &PodClass, node: &NodeInfo) -> Result<(), E> {
        for (driver, limit) in node.attach_limits(self.storage) {
            let wanted: SmallVec<[VolumeId; 4]> = self.volumes_of(pod, driver).collect();
            if wanted.is_empty() {
                continue;
            }
            let mut attached: FxHashSet<_> = node.pods().flat_map(|other| self.volumes_of(other, driver)).collect();
            let added = distinct(&wanted).filter(|volume| !attached.contains(volume)).count();
            if added == 0 {
                continue;
            }
            // The scheduler counts a lingering attachment even if it is of the very volume that the pod brings.
            for attachment in self.attachments_of(node.view().name) {
                if attachment.driver == driver {
                    attached.insert(attachment.id);
                }
            }
            let volumes = (attached.len() + added) as u32;
            if volumes > *limit {
                return reject(|| FilterFailure::AttachLimit { driver: driver.clone(), volumes, limit: *limit });
            }
        }
        Ok(())
    }

    /// The volumes that a driver must attach for a pod.
    fn volumes_of<'s>(&'s self, pod: &'s PodClass, driver: &'s Name) -> impl Iterator<Item = VolumeId<'s>> {
        let volumes = pod.volumes.iter().filter_map(|volume| csi_volume(volume, &pod.namespace, self.storage));
        volumes.filter(move |volume| volume.driver == driver).map(|volume| volume.id)
    }

    fn attachments_of(&self, node: &Name) -> &[CsiVolume<'a>] {
        let by_node = self.attachments.get_or_init(|| attachments_by_node(self.storage));
        by_node.get(node).map_or(&[], Vec::as_slice)
    }
}

/// What a CSI driver attaches for one of a pod's volumes, if anything.
fn csi_volume<'s>(volume: &'s Volume, namespace: &Name, storage: &'s Storage) -> Option<CsiVolume<'s>> {
    if let Volume::Attached(disk) = volume {
        return Some(CsiVolume { driver: &disk.driver, id: VolumeId::Handle(&disk.handle) });
    }
    let (key, claim) = storage.claims.get_key_value(&Key::new(namespace.clone(), volume.claim()?.clone()))?;
    match claim.volume.as_ref().and_then(|name| storage.volumes.get(name)) {
        Some(persistent_volume) => {
            let disk = persistent_volume.disk.as_ref()?;
            Some(CsiVolume { driver: &disk.driver, id: VolumeId::Handle(&disk.handle) })
        }
        None => {
            let (_, class) = storage.class_of(claim)?;
            Some(CsiVolume { driver: class.provisioner.as_ref()?, id: VolumeId::Claim(key) })
        }
    }
}

fn attachments_by_node(storage: &Storage) -> FxHashMap<&Name, Vec<CsiVolume<'_>>> {
    let mut by_node: FxHashMap<_, Vec<_>> = FxHashMap::default();
    for attachment in storage.attachments.values() {
        let Some(volume) = attachment.volume.as_ref().and_then(|name| storage.volumes.get(name)) else { continue };
        // The scheduler counts a migrated volume that a pod mounts, but overlooks its attachment.
        if let Some(disk) = &volume.disk
            && !volume.migrated
        {
            let attached = CsiVolume { driver: &attachment.driver, id: VolumeId::Handle(&disk.handle) };
            by_node.entry(&attachment.node).or_default().push(attached);
        }
    }
    by_node
}
