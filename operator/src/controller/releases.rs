//! Releases a pod from its ReplicaSet, and puts it back. Each is one patch, so no crash can leave it half done.
//!
//! A released pod keeps its owner reference, though not as its controller. So if the Deployment is deleted meanwhile,
//! the garbage collector deletes the pod too, even while nodetide is down.

use k8s_openapi::api::core::v1::{Pod, Service};
use kube::{
    ResourceExt,
    api::{ListParams, PartialObjectMeta, Patch},
};
use nodetide_core::{
    actuator::calls::{ClusterError, Release},
    model::{RELEASED_FROM, TEMPLATE_HASH_LABEL},
};
use serde_json::{Value, json};

use crate::client::{ApiError, ApiServer, patch_params, request};

pub(super) async fn release(api: &ApiServer, release: &Release) -> Result<(), ClusterError> {
    let pod = read(api, release).await?;
    let Some(owner) = pod.owner_references().iter().find(|owner| owner.name == *release.replica_set.name) else {
        return Err(ClusterError::Refused("it no longer belongs to its ReplicaSet".to_owned()));
    };
    check_no_service_loses(api, &pod, release).await?;
    let metadata = json!({
        "uid": release.uid.0,
        "labels": {TEMPLATE_HASH_LABEL: null},
        "annotations": {RELEASED_FROM: owner.name},
        "ownerReferences": [{"uid": owner.uid, "controller": false}],
    });
    patch(api, release, metadata).await
}

pub(super) async fn put_back(api: &ApiServer, release: &Release) -> Result<(), ClusterError> {
    let pod = read(api, release).await?;
    let mut metadata = json!({
        "uid": release.uid.0,
        "labels": {TEMPLATE_HASH_LABEL: release.replica_set.template_hash()},
        "annotations": {RELEASED_FROM: null},
    });
    // The ReplicaSet would adopt the pod by itself, but until then the pod would seem to have no controller.
    if let Some(owner) = pod.owner_references().iter().find(|owner| owner.name == *release.replica_set.name) {
        metadata["ownerReferences"] = json!([{"uid": owner.uid, "controller": true}]);
    }
    patch(api, release, metadata).await
}

/// The pod's metadata. A pod that is terminating counts as gone.
async fn read(api: &ApiServer, release: &Release) -> Result<PartialObjectMeta<Pod>, ClusterError> {
    let pods = api.namespaced::<Pod>(&release.pod.namespace);
    let pod = request(pods.get_metadata(&release.pod.name)).await.map_err(cluster_error)?;
    let is_same = pod.metadata.uid.as_deref() == Some(&*release.uid.0);
    if is_same && pod.metadata.deletion_timestamp.is_none() { Ok(pod) } else { Err(ClusterError::Gone) }
}

/// A Service that selects on the label would stop routing to the pod as soon as it is released.
async fn check_no_service_loses(
    api: &ApiServer,
    pod: &PartialObjectMeta<Pod>,
    release: &Release,
) -> Result<(), ClusterError> {
    let services = api.namespaced::<Service>(&release.pod.namespace);
    for service in request(services.list(&ListParams::default())).await.map_err(cluster_error)? {
        let Some(selector) = service.spec.as_ref().and_then(|spec| spec.selector.as_ref()) else { continue };
        let selects_pod = selector.iter().all(|(key, value)| pod.labels().get(key) == Some(value));
        if selects_pod && selector.contains_key(TEMPLATE_HASH_LABEL) {
            let name = service.name_any();
            return Err(ClusterError::Refused(format!("the Service {name} selects it by {TEMPLATE_HASH_LABEL}")));
        }
    }
    Ok(())
}

/// A uid cannot be changed, so naming it keeps the patch from a later pod of the same name.
async fn patch(api: &ApiServer, release: &Release, metadata: Value) -> Result<(), ClusterError> {
    let pods = api.namespaced::<Pod>(&release.pod.namespace);
    let patch = Patch::Strategic(json!({"metadata": metadata}));
    request(pods.patch_metadata(&release.pod.name, &patch_params(), &patch)).await.map(drop).map_err(cluster_error)
}

fn cluster_error(error: ApiError) -> ClusterError {
    match error.code() {
        Some(404) => ClusterError::Gone,
        Some(403) => ClusterError::Refused(format!("this needs the chart value rbac.startNewPodFirst: {error}")),
        _ => ClusterError::Failed(error.to_string()),
    }
}
