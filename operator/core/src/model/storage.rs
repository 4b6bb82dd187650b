//! Volumes, as far as they decide where a pod can run.

use std::{cmp::Reverse, collections::BTreeMap};

use jiff::Timestamp;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Key, Labels, Name, Selector, Uid};

/// A pod's volume that bears on scheduling.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Volume {
    /// A PersistentVolumeClaim in the pod's namespace.
    Claim(Name),
    /// The claim of a generic ephemeral volume.
    Ephemeral {
        /// The claim's name.
        claim: Name,
        /// The pod, which must own the claim.
        pod: Uid,
    },
    /// An inline disk that two pods on a node can share only if both mount it read-only.
    Exclusive {
        /// Its kind and identity.
        disk: Name,
        /// Whether this pod lets other readers in.
        read_only: bool,
    },
    /// An inline disk that counts against a driver's attach limit.
    Attached(Disk),
}

impl Volume {
    /// The claim that it mounts.
    pub fn claim(&self) -> Option<&Name> {
        match self {
            Self::Claim(claim) | Self::Ephemeral { claim, .. } => Some(claim),
            Self::Exclusive { .. } | Self::Attached(_) => None,
        }
    }
}

/// A disk as its CSI driver knows it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Disk {
    /// The driver.
    pub driver: Name,
    /// The driver's name for it.
    pub handle: Name,
}

/// A set of access modes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct AccessModes(u8);

impl AccessModes {
    /// The mode that each bit stands for, lowest first.
    const NAMES: [&str; 4] = ["ReadWriteOncePod", "ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany"];
    const READ_WRITE_ONCE_POD: Self = Self(1);
    const READ_ONLY_MANY: Self = Self(1 << 2);
    const READ_WRITE_MANY: Self = Self(1 << 3);

    /// The modes that Kubernetes spells this way.
    pub fn parse<S: AsRef<str>>(names: &[S]) -> Self {
        let mut bits = 0;
        for (bit, mode) in Self::NAMES.into_iter().enumerate() {
            if names.iter().any(|name| name.as_ref() == mode) {
                bits |= 1 << bit;
            }
        }
        Self(bits)
    }

    /// Whether `ReadWriteOncePod` is among them.
    pub fn one_pod_only(self) -> bool {
        self.include(Self::READ_WRITE_ONCE_POD)
    }

    /// Whether pods on two nodes can mount such a volume at once.
    pub fn many_nodes(self) -> bool {
        // A volume that is both `ReadWriteOnce` and `ReadOnlyMany` may well be mounted for writing.
        self == Self::READ_ONLY_MANY || self.include(Self::READ_WRITE_MANY)
    }

    /// Whether all of `wanted` are among them.
    pub fn include(self, wanted: Self) -> bool {
        self.0 & wanted.0 == wanted.0
    }
}

/// What a claim asks of a volume, or what a volume offers.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct VolumeTraits {
    /// The StorageClass, or empty.
    pub class: Name,
    /// The size in bytes.
    pub bytes: i64,
    /// The access modes.
    pub modes: AccessModes,
    /// Whether `volumeMode` is `Block`.
    pub block: bool,
    /// The VolumeAttributesClass, or empty.
    pub attributes: Name,
}

/// A PersistentVolumeClaim.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Claim {
    /// Its uid.
    pub uid: Uid,
    /// The uid of its controller.
    pub owner: Option<Uid>,
    /// What it asks for.
    pub wants: VolumeTraits,
    /// Whether it comes from a manifest that names no class, so that the API server would give it the default.
    pub takes_default_class: bool,
    /// The labels that an existing volume must have.
    pub selector: Selector,
    /// `spec.volumeName`.
    pub volume: Option<Name>,
    /// Whether the binding to [`Self::volume`] is complete.
    pub bound: bool,
    /// The node that the scheduler has chosen for provisioning.
    pub selected_node: Option<Name>,
    /// Whether it is being deleted.
    pub deleting: bool,
    /// Whether its phase is `Lost`.
    pub lost: bool,
}

/// A PersistentVolume.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct PersistentVolume {
    /// What it offers.
    pub offers: VolumeTraits,
    /// Its labels, which may name its zones.
    pub labels: Labels,
    /// Required node affinity: a node's labels must match one of these.
    pub node_affinity: Option<Vec<Selector>>,
    /// The disk behind it, if a CSI driver handles it.
    pub disk: Option<Disk>,
    /// Whether it is of an in-tree type that the driver has taken over.
    pub migrated: bool,
    /// `claimRef`: the claim that it is bound to or reserved for, and that claim's uid if it is given.
    pub claim: Option<(Key, Option<Uid>)>,
    /// Whether its phase is `Available`.
    pub available: bool,
    /// Whether it is being deleted.
    pub deleting: bool,
}

/// A StorageClass.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct StorageClass {
    /// The driver that makes its volumes, unless they are made by hand.
    pub provisioner: Option<Name>,
    /// Whether its claims are bound only once a pod has a node.
    pub waits_for_consumer: bool,
    /// `allowedTopologies`: a node's labels must match one of these.
    pub topologies: Option<Vec<Selector>>,
    /// When it was created, if it is marked as the default. The newest default wins.
    pub default_since: Option<Timestamp>,
}

/// A CSIStorageCapacity.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct StorageCapacity {
    /// The StorageClass.
    pub class: Name,
    /// The nodes that can reach the storage; `None` is none.
    pub nodes: Option<Selector>,
    /// The largest volume that can be made, in bytes.
    pub largest: Option<i64>,
}

/// A VolumeAttachment.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Attachment {
    /// The node.
    pub node: Name,
    /// The driver.
    pub driver: Name,
    /// The PersistentVolume, unless the disk is named in a pod's own spec.
    pub volume: Option<Name>,
}

/// Claims, volumes, classes and drivers. The hash maps have no fixed order.
#[derive(Debug, Clone, Default)]
pub struct Storage {
    /// The PersistentVolumeClaims.
    pub claims: FxHashMap<Key, Claim>,
    /// The PersistentVolumes.
    pub volumes: FxHashMap<Name, PersistentVolume>,
    /// The StorageClasses.
    pub classes: FxHashMap<Name, StorageClass>,
    /// From each node's CSINode, the most volumes that each driver can attach, sorted by driver.
    pub limits: FxHashMap<Name, Vec<(Name, u32)>>,
    /// The CSIDrivers that publish their capacity.
    pub publishing_capacity: FxHashSet<Name>,
    /// The CSIStorageCapacities.
    pub capacities: BTreeMap<Key, StorageCapacity>,
    /// The VolumeAttachments.
    pub attachments: FxHashMap<Name, Attachment>,
}

impl Storage {
    /// A claim's StorageClass, with its name.
    pub fn class_of(&self, claim: &Claim) -> Option<(&Name, &StorageClass)> {
        if !claim.takes_default_class {
            return self.classes.get_key_value(&claim.wants.class);
        }
        let defaults = self.classes.iter().filter(|(_, class)| class.default_since.is_some());
        defaults.max_by_key(|(name, class)| (class.default_since, Reverse(*name)))
    }

    /// The most volumes that each CSI driver can attach to this node.
    pub fn attach_limits(&self, node: &Name) -> &[(Name, u32)] {
        self.limits.get(node).map_or(&[], Vec::as_slice)
    }
}
