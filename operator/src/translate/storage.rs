//! Claims, volumes, classes, and what CSI drivers report.

use k8s_openapi::api::{core::v1 as base, storage::v1 as api};
use nodetide_core::{
    cluster::Cluster,
    model::{
        self, AccessModes, Attachment, Claim, Disk, Key, Labels, Name, Requirement, Selector, StorageCapacity, Test,
        VolumeTraits, ZONE_LABEL,
    },
};

use super::{
    Watched,
    fields::{Amount, Amounts, count, given, kind, slim},
    metadata::{BIND_COMPLETED, DEFAULT_CLASS, LEGACY_CLASS, Metadata, SELECTED_NODE},
    requests::Requirements,
    selectors::{Expression, LabelSelector, NodeSelector},
    store, unscoped,
    volumes::{AzureDisk, EbsDisk, driver_of},
};

kind! {
    /// A PersistentVolumeClaim.
    pub struct PersistentVolumeClaim: base::PersistentVolumeClaim {
        spec: ClaimSpec,
        status: Phase,
    }

    /// A PersistentVolume.
    pub struct PersistentVolume: base::PersistentVolume {
        spec: VolumeSpec,
        status: Phase,
    }

    /// A StorageClass.
    pub struct StorageClass: api::StorageClass {
        provisioner: String,
        volume_binding_mode: String,
        allowed_topologies: Vec<TopologyTerm>,
    }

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
    pub(super) struct ClaimTemplate {
        pub metadata: Metadata,
        spec: ClaimSpec,
    }

    struct ClaimSpec {
        storage_class_name: Option<String>,
        volume_attributes_class_name: String,
        access_modes: Vec<String>,
        volume_mode: String,
        resources: Requirements,
        selector: LabelSelector,
        volume_name: String,
    }

    struct Phase {
        phase: String,
    }

    struct VolumeSpec {
        storage_class_name: String,
        volume_attributes_class_name: String,
        access_modes: Vec<String>,
        volume_mode: String,
        capacity: Amounts,
        claim_ref: Option<ClaimRef>,
        node_affinity: VolumeAffinity,
        csi: Option<CsiDisk>,
        aws_elastic_block_store: Option<EbsDisk>,
        azure_disk: Option<AzureDisk>,
    }

    struct ClaimRef {
        namespace: String,
        name: String,
        uid: String,
    }

    struct VolumeAffinity {
        required: Option<NodeSelector>,
    }

    struct CsiDisk {
        driver: String,
        volume_handle: String,
    }

    struct TopologyTerm {
        match_label_expressions: Vec<Expression>,
    }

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

fn bytes(amounts: &Amounts) -> i64 {
    amounts.get("storage").map_or(0, |amount| amount.of("storage"))
}

fn claim(metadata: &Metadata, spec: &ClaimSpec) -> Claim {
    let volume = given(&spec.volume_name).map(Name::from);
    let class = metadata.annotation(LEGACY_CLASS).or(spec.storage_class_name.as_deref());
    let nothing = || Selector(vec![Requirement { key: Name::default(), test: Test::In(Vec::new()) }]);
    Claim {
        uid: metadata.uid(),
        owner: metadata.controller().map(|owner| given(&owner.uid).unwrap_or(&owner.name).into()),
        wants: VolumeTraits {
            class: class.unwrap_or_default().into(),
            bytes: bytes(&spec.resources.requests),
            modes: AccessModes::parse(&spec.access_modes),
            block: spec.volume_mode == "Block",
            attributes: spec.volume_attributes_class_name.as_str().into(),
        },
        takes_default_class: class.is_none() && !metadata.is_stored(),
        selector: spec.selector.model().unwrap_or_else(|_| nothing()),
        bound: volume.is_some() && (metadata.annotation(BIND_COMPLETED).is_some() || !metadata.is_stored()),
        volume,
        selected_node: metadata.annotation(SELECTED_NODE).map(Name::from),
        deleting: metadata.deleting().is_some(),
        lost: false,
    }
}

impl ClaimTemplate {
    pub fn model(&self) -> Claim {
        claim(&self.metadata, &self.spec)
    }
}

impl PersistentVolume {
    fn translate(&self) -> model::PersistentVolume {
        let Self { metadata, spec, status, .. } = self;
        // The scheduler tests a volume's affinity against labels only, so `matchFields` always passes.
        let terms = spec.node_affinity.required.as_ref().map(|required| required.model().unwrap_or_default());
        let mut node_affinity = terms.map(|terms| terms.into_iter().map(|term| term.labels).collect());
        let labels = metadata.labels();
        if spec.aws_elastic_block_store.is_some() {
            move_to_ebs_topology(&mut node_affinity, &labels);
        }
        let csi =
            |csi: &CsiDisk| Disk { driver: csi.driver.as_str().into(), handle: csi.volume_handle.as_str().into() };
        model::PersistentVolume {
            offers: VolumeTraits {
                class: metadata.annotation(LEGACY_CLASS).unwrap_or(&spec.storage_class_name).into(),
                bytes: bytes(&spec.capacity),
                modes: AccessModes::parse(&spec.access_modes),
                block: spec.volume_mode == "Block",
                attributes: spec.volume_attributes_class_name.as_str().into(),
            },
            labels,
            node_affinity,
            disk: (spec.csi.as_ref().map(csi))
                .or_else(|| spec.aws_elastic_block_store.as_ref().map(EbsDisk::disk))
                .or_else(|| spec.azure_disk.as_ref().map(AzureDisk::disk)),
            migrated: spec.aws_elastic_block_store.is_some() || spec.azure_disk.is_some(),
            claim: spec.claim_ref.as_ref().map(|ClaimRef { namespace, name, uid }| {
                (Key::new(namespace.as_str(), name.as_str()), given(uid).map(Into::into))
            }),
            available: status.phase == "Available" || (status.phase.is_empty() && !metadata.is_stored()),
            deleting: metadata.deleting().is_some(),
        }
    }
}

/// The scheduler looks for an in-tree EBS volume's zone under the CSI driver's own node label.
fn move_to_ebs_topology(affinity: &mut Option<Vec<Selector>>, labels: &Labels) {
    const DRIVER_ZONE: &str = "topology.ebs.csi.aws.com/zone";
    const BETA_ZONE: &str = "failure-domain.beta.kubernetes.io/zone";
    let in_affinity = |key: &&str| affinity.iter().flatten().flat_map(|term| &term.0).any(|test| test.key == *key);
    let required = [ZONE_LABEL, BETA_ZONE].into_iter().find(in_affinity);
    let labelled = [ZONE_LABEL, BETA_ZONE].into_iter().find_map(|key| Some((key, labels.value(key)?)));
    if let (None, Some((_, zones))) = (required, labelled) {
        let zones =
            Requirement { key: DRIVER_ZONE.into(), test: Test::In(zones.split("__").map(Name::from).collect()) };
        affinity
            .get_or_insert_with(|| vec![Selector::default()])
            .iter_mut()
            .for_each(|term| term.0.push(zones.clone()));
    }
    let is_beta = required.or(labelled.map(|(key, _)| key)) == Some(BETA_ZONE);
    for requirement in affinity.iter_mut().flatten().flat_map(|term| &mut term.0) {
        if required == Some(&requirement.key) {
            requirement.key = DRIVER_ZONE.into();
        } else if is_beta && requirement.key == "failure-domain.beta.kubernetes.io/region" {
            requirement.key = "topology.kubernetes.io/region".into();
        }
    }
}

impl StorageClass {
    fn translate(&self) -> model::StorageClass {
        let terms = self.allowed_topologies.iter().map(|term| &term.match_label_expressions);
        let terms = terms.filter(|term| !term.is_empty());
        let terms = terms.map(|term| Selector(term.iter().map(Expression::topology).collect()));
        let provisioner = given(&self.provisioner).filter(|name| *name != "kubernetes.io/no-provisioner");
        model::StorageClass {
            provisioner: provisioner.map(|name| driver_of(name).into()),
            waits_for_consumer: self.volume_binding_mode == "WaitForFirstConsumer",
            topologies: (!self.allowed_topologies.is_empty()).then(|| terms.collect()),
            default_since: (self.metadata.annotation(DEFAULT_CLASS) == Some("true")).then(|| self.metadata.created()),
        }
    }
}

impl CsiNode {
    fn translate(&self) -> Option<Vec<(Name, u32)>> {
        let limit = |driver: &CsiNodeDriver| Some((driver.name.as_str().into(), count(driver.allocatable.count?)));
        let mut limits: Vec<_> = self.spec.drivers.iter().filter_map(limit).collect();
        limits.sort();
        Some(limits).filter(|limits| !limits.is_empty())
    }
}

/// Watches a cluster-scoped kind that one map of `Storage` holds by name. A model of `None` is not kept.
macro_rules! by_name {
    ($kind:ident in $map:ident: $model:ty = $translate:expr) => {
        impl Watched for $kind {
            type Model = Option<$model>;

            fn key(&self) -> Key {
                self.metadata.unscoped_key()
            }

            fn model(&self) -> Self::Model {
                $translate(self).into()
            }

            fn put(cluster: &mut Cluster, key: Key, model: Self::Model) -> bool {
                store!(cluster.storage.$map, key.name, model)
            }

            fn remove(cluster: &mut Cluster, key: &Key) -> bool {
                cluster.storage.$map.remove(&key.name).is_some()
            }

            fn keys(cluster: &Cluster) -> Vec<Key> {
                unscoped(cluster.storage.$map.keys())
            }
        }
    };
}

impl VolumeAttachment {
    fn translate(&self) -> Attachment {
        let AttachmentSpec { attacher, node_name, source } = &self.spec;
        let volume = given(&source.persistent_volume_name).map(Name::from);
        Attachment { node: node_name.as_str().into(), driver: attacher.as_str().into(), volume }
    }
}

by_name!(PersistentVolume in volumes: model::PersistentVolume = Self::translate);
by_name!(StorageClass in classes: model::StorageClass = Self::translate);
by_name!(CsiNode in limits: Vec<(Name, u32)> = Self::translate);
by_name!(VolumeAttachment in attachments: Attachment = Self::translate);

impl Watched for PersistentVolumeClaim {
    type Model = Claim;

    fn key(&self) -> Key {
        self.metadata.key()
    }

    fn model(&self) -> Claim {
        Claim { lost: self.status.phase == "Lost", ..claim(&self.metadata, &self.spec) }
    }

    fn put(cluster: &mut Cluster, key: Key, claim: Claim) -> bool {
        store!(cluster.storage.claims, key, Some(claim))
    }

    fn remove(cluster: &mut Cluster, key: &Key) -> bool {
        cluster.storage.claims.remove(key).is_some()
    }

    fn keys(cluster: &Cluster) -> Vec<Key> {
        cluster.storage.claims.keys().cloned().collect()
    }
}

impl Watched for CsiDriver {
    /// Whether it publishes its capacity.
    type Model = bool;

    fn key(&self) -> Key {
        self.metadata.unscoped_key()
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
        unscoped(&cluster.storage.publishing_capacity)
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
            largest: self.maximum_volume_size.as_ref().or(self.capacity.as_ref()).map(|size| size.of("storage")),
        }
    }

    fn put(cluster: &mut Cluster, key: Key, model: StorageCapacity) -> bool {
        store!(cluster.storage.capacities, key, Some(model))
    }

    fn remove(cluster: &mut Cluster, key: &Key) -> bool {
        cluster.storage.capacities.remove(key).is_some()
    }

    fn keys(cluster: &Cluster) -> Vec<Key> {
        cluster.storage.capacities.keys().cloned().collect()
    }
}
