//! PersistentVolumeClaims, and the templates that they are made from.

use k8s_openapi::api::core::v1 as api;
use nodetide_core::{
    cluster::Cluster,
    model::{AccessModes, Claim, Key, Name, Requirement, Selector, Test, VolumeTraits},
};

use super::{
    Watched,
    fields::{ResourceRequirements, kind, non_empty, slim, storage_bytes},
    metadata::{BIND_COMPLETED, LEGACY_CLASS, Metadata, SELECTED_NODE},
    selectors::LabelSelector,
    upsert,
};

kind! {
    /// A PersistentVolumeClaim.
    pub struct PersistentVolumeClaim: api::PersistentVolumeClaim {
        spec: ClaimSpec,
        status: ClaimStatus,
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
        resources: ResourceRequirements,
        selector: LabelSelector,
        volume_name: String,
    }

    struct ClaimStatus {
        phase: String,
    }
}

impl ClaimTemplate {
    pub fn model(&self) -> Claim {
        claim(&self.metadata, &self.spec)
    }
}

impl Watched for PersistentVolumeClaim {
    type Model = Claim;

    fn key(&self) -> Key {
        self.metadata.key()
    }

    fn model(&self) -> Claim {
        Claim { lost: self.status.phase == "Lost", ..claim(&self.metadata, &self.spec) }
    }

    fn put(cluster: &mut Cluster, key: Key, claim: Claim) -> bool {
        upsert!(cluster.storage.claims, key, claim)
    }

    fn remove(cluster: &mut Cluster, key: &Key) -> bool {
        cluster.storage.claims.remove(key).is_some()
    }

    fn keys(cluster: &Cluster) -> Vec<Key> {
        cluster.storage.claims.keys().cloned().collect()
    }
}

fn claim(metadata: &Metadata, spec: &ClaimSpec) -> Claim {
    let volume = non_empty(&spec.volume_name).map(Name::from);
    let class = metadata.annotation(LEGACY_CLASS).or(spec.storage_class_name.as_deref());
    let matches_nothing = || Selector(vec![Requirement { key: Name::default(), test: Test::In(Vec::new()) }]);
    Claim {
        uid: metadata.uid(),
        owner: metadata.controller().map(|owner| non_empty(&owner.uid).unwrap_or(&owner.name).into()),
        wants: VolumeTraits {
            class: class.unwrap_or_default().into(),
            bytes: storage_bytes(&spec.resources.requests),
            modes: AccessModes::parse(&spec.access_modes),
            block: spec.volume_mode == "Block",
            attributes: spec.volume_attributes_class_name.as_str().into(),
        },
        // The control plane fills in the default class and marks a bound claim, but not in a manifest.
        takes_default_class: class.is_none() && !metadata.is_stored(),
        selector: spec.selector.model().unwrap_or_else(|_| matches_nothing()),
        bound: volume.is_some() && (metadata.annotation(BIND_COMPLETED).is_some() || !metadata.is_stored()),
        volume,
        selected_node: metadata.annotation(SELECTED_NODE).map(Name::from),
        deleting: metadata.deleting().is_some(),
        lost: false,
    }
}
