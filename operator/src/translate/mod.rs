//! Turns Kubernetes objects into the core's model.
//!
//! Each watched kind has a slim type that decodes only the fields that planning reads. Whatever an API server accepts
//! decodes, so one odd object cannot stop a watch. The types also serialize, as manifests that hold nothing secret.

use std::fmt::Debug;

use kube::Resource;
use nodetide_core::{cluster::Cluster, model::Key};
use serde::{Serialize, de::DeserializeOwned};

/// A kind of object that the cluster index holds.
pub trait Watched:
    Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Serialize + Send + Sync + 'static
{
    /// What the index keeps of an object.
    type Model: Debug + Send + 'static;

    /// Names the object. The namespace is empty for a cluster-scoped kind, and `default` where a manifest has none.
    fn key(&self) -> Key;

    /// The model form. This is the costly half of [`Self::apply`], and needs no access to the index.
    fn model(&self) -> Self::Model;

    /// Adds or replaces an object, and says whether anything changed.
    fn put(cluster: &mut Cluster, key: Key, model: Self::Model) -> bool;

    /// Removes an object, and says whether it was there.
    fn remove(cluster: &mut Cluster, key: &Key) -> bool;

    /// The objects of this kind in the index, so that a relist can remove those that it did not see.
    fn keys(cluster: &Cluster) -> Vec<Key>;

    /// Translates the object and puts it into the index, and says whether anything changed.
    fn apply(&self, cluster: &mut Cluster) -> bool {
        Self::put(cluster, self.key(), self.model())
    }
}

/// Something to do once for each watched kind.
pub trait KindVisitor {
    /// Does it for one kind.
    fn visit<K: Watched>(&mut self);
}

macro_rules! kinds {
    ($($name:ident $api:path),*) => {
        /// Visits every watched kind.
        pub fn each_kind(visitor: &mut impl KindVisitor) {
            $(visitor.visit::<$name>();)*
        }
        $(
        /// A watched kind.
        #[derive(Debug, Clone, serde::Deserialize, Serialize, Resource)]
        #[resource(inherit = $api)]
        pub struct $name {
            metadata: kube::api::ObjectMeta,
        }
        impl Watched for $name {
            type Model = ();
            fn key(&self) -> Key { todo!() }
            fn model(&self) {}
            fn put(_: &mut Cluster, _: Key, _: ()) -> bool { todo!() }
            fn remove(_: &mut Cluster, _: &Key) -> bool { todo!() }
            fn keys(_: &Cluster) -> Vec<Key> { todo!() }
        }
        )*
    };
}
use k8s_openapi::api::{
    apps::v1 as apps, batch::v1 as batch, core::v1 as base, policy::v1 as policy, storage::v1 as store,
};
kinds!(
    Pod base::Pod, Node base::Node, Namespace base::Namespace, DaemonSet apps::DaemonSet, Deployment apps::Deployment,
    ReplicaSet apps::ReplicaSet, ReplicationController base::ReplicationController, StatefulSet apps::StatefulSet,
    Job batch::Job, PodDisruptionBudget policy::PodDisruptionBudget, PersistentVolumeClaim base::PersistentVolumeClaim,
    PersistentVolume base::PersistentVolume, StorageClass store::StorageClass, CsiNode store::CSINode,
    CsiDriver store::CSIDriver, CsiStorageCapacity store::CSIStorageCapacity, VolumeAttachment store::VolumeAttachment
);
