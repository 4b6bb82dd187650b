//! What CSI drivers report: attach limits, attachments and capacity.

use k8s_openapi::api::storage::v1 as api;
use nodetide_core::{
    cluster::Cluster,
    model::{Attachment, Key, Name, StorageCapacity},
};

use super::{
    Watched, cluster_scoped_keys,
    fields::{Amount, kind, non_empty, slim, unsigned},
    selectors::LabelSelector,
    upsert,
};

kind! {
    /// A CSINode, which holds a node's attach limits.
    pub struct CsiNode: api::CSINode {
        spec: CsiNodeSpec,
    }

    /// A CSIDriver.
    pub struct CsiDriver: api::CSIDriver {
        spec: CsiDriverSpec,
    }

    /// A CSIStorageCapacity.
    pub struct CsiStorageCapacity: api::CSIStorageCapacity {
        storage_class_name: String,
        node_topology: Option<LabelSelector>,
        capacity: Option<Amount>,
        maximum_volume_size: Option<Amount>,
    }

    /// A VolumeAttachment.
    pub struct VolumeAttachment: api::VolumeAttachment {
        spec: AttachmentSpec,
    }
}

slim! {
    struct CsiNodeSpec {
        drivers: Vec<CsiNodeDriver>,
    }

    struct CsiNodeDriver {
        name: String,
        allocatable: AttachLimit,
    }

    struct AttachLimit {
        count: Option<i32>,
    }

    struct CsiDriverSpec {
        storage_capacity: bool,
    }

    struct AttachmentSpec {
        attacher: String,
        node_name: String,
        source: AttachmentSource,
    }

    struct AttachmentSource {
        persistent_volume_name: String,
    }
}

impl Watched for CsiNode {
    /// The attach limit of each driver that has one.
    type Model = Vec<(Name, u32)>;

    fn key(&self) -> Key {
        self.metadata.cluster_scoped_key()
    }

    fn model(&self) -> Self::Model {
        let mut limits = Vec::new();
        for driver in &self.spec.drivers {
            if let Some(count) = driver.allocatable.count {
                limits.push((driver.name.as_str().into(), unsigned(count)));
            }
        }
        limits.sort();
        limits
    }

    fn put(cluster: &mut Cluster, key: Key, limits: Self::Model) -> bool {
        if limits.is_empty() { Self::remove(cluster, &key) } else { upsert!(cluster.storage.limits, key.name, limits) }
    }

    fn remove(cluster: &mut Cluster, key: &Key) -> bool {
        cluster.storage.limits.remove(&key.name).is_some()
    }

    fn keys(cluster: &Cluster) -> Vec<Key> {
        cluster_scoped_keys(cluster.storage.limits.keys())
    }
}

impl Watched for VolumeAttachment {
    type Model = Attachment;

    fn key(&self) -> Key {
        self.metadata.cluster_scoped_key()
    }

    fn model(&self) -> Self::Model {
        let AttachmentSpec { attacher, node_name, source } = &self.spec;
        let volume = non_empty(&source.persistent_volume_name).map(Name::from);
        Attachment { node: node_name.as_str().into(), driver: attacher.as_str().into(), volume }
    }

    fn put(cluster: &mut Cluster, key: Key, model: Self::Model) -> bool {
        upsert!(cluster.storage.attachments, key.name, model)
    }

    fn remove(cluster: &mut Cluster, key: &Key) -> bool {
        cluster.storage.attachments.remove(&key.name).is_some()
    }

    fn keys(cluster: &Cluster) -> Vec<Key> {
        cluster_scoped_keys(cluster.storage.attachments.keys())
    }
}

impl Watched for CsiDriver {
    /// Whether it publishes its capacity.
    type Model = bool;

    fn key(&self) -> Key {
        self.metadata.cluster_scoped_key()
    }

    fn model(&self) -> bool {
        self.spec.storage_capacity
    }

    fn put(cluster: &mut Cluster, key: Key, publishes: bool) -> bool {
        if publishes { cluster.storage.publishing_capacity.insert(key.name) } else { Self::remove(cluster, &key) }
    }

    fn remove(cluster: &mut Cluster, key: &Key) -> bool {
        cluster.storage.publishing_capacity.remove(&key.name)
    }

    fn keys(cluster: &Cluster) -> Vec<Key> {
        cluster_scoped_keys(&cluster.storage.publishing_capacity)
    }
}

impl Watched for CsiStorageCapacity {
    type Model = StorageCapacity;

    fn key(&self) -> Key {
        self.metadata.key()
    }

    fn model(&self) -> StorageCapacity {
        StorageCapacity {
            class: self.storage_class_name.as_str().into(),
            nodes: self.node_topology.as_ref().and_then(|selector| selector.model().ok()),
            largest: self
                .maximum_volume_size
                .as_ref()
                .or(self.capacity.as_ref())
                .map(|size| size.in_units_of("storage")),
        }
    }

    fn put(cluster: &mut Cluster, key: Key, model: StorageCapacity) -> bool {
        upsert!(cluster.storage.capacities, key, model)
    }

    fn remove(cluster: &mut Cluster, key: &Key) -> bool {
        cluster.storage.capacities.remove(key).is_some()
    }

    fn keys(cluster: &Cluster) -> Vec<Key> {
        cluster.storage.capacities.keys().cloned().collect()
    }
}
