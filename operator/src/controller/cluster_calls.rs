//! Makes the core's calls to the API server: node edits, evictions, and fresh reads of nodes and their pods.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1 as api;
use kube::{
    ResourceExt,
    api::{DeleteParams, EvictParams, Patch, Preconditions},
};
use nodetide_core::{
    SignedDuration,
    actuator::calls::{ClusterCall, ClusterError, ClusterReply, NodeEdit},
    model::{Key, Name, Pod, Taint, Uid},
};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::releases;
use crate::{
    client::{ApiError, ApiServer, REQUEST_TIMEOUT, RateLimit, RateLimiter, patch_params, request, with_timeout},
    translate::{self, Watched},
    watch,
};

/// How often an edit is tried while others keep changing the node. After that the core decides whether to ask again.
const EDIT_TRIES: usize = 5;
const WRITE_LIMIT: RateLimit = RateLimit { concurrent: 16, per_second: 50, burst: 200 };
const READ_LIMIT: RateLimit = RateLimit { concurrent: 8, per_second: 20, burst: 100 };

/// Performs [`ClusterCall`]s, with a rate limiter for each sort.
pub(super) struct ClusterCalls {
    api: ApiServer,
    edits: RateLimiter,
    evictions: RateLimiter,
    reads: RateLimiter,
}

/// The parts of a node that an edit needs. Taints stay JSON, so that others' are written back unchanged.
#[derive(Debug, Clone, Default, Deserialize, kube::Resource)]
#[resource(inherit = api::Node)]
#[serde(default)]
struct EditedNode {
    metadata: kube::api::ObjectMeta,
    spec: EditedSpec,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct EditedSpec {
    taints: Vec<Value>,
}

impl ClusterCalls {
    pub(super) fn new(api: ApiServer) -> Self {
        Self {
            api,
            edits: RateLimiter::new(WRITE_LIMIT),
            evictions: RateLimiter::new(WRITE_LIMIT),
            reads: RateLimiter::new(READ_LIMIT),
        }
    }

    pub(super) async fn perform(&self, call: &ClusterCall) -> Result<ClusterReply, ClusterError> {
        let limiter = match call {
            ClusterCall::EditNode(_) | ClusterCall::ReleasePod(_) | ClusterCall::PutPodBack(_) => &self.edits,
            ClusterCall::Evict { .. } | ClusterCall::DeletePod { .. } => &self.evictions,
            ClusterCall::ListPods { .. } | ClusterCall::ReadNode { .. } | ClusterCall::ListNodes => &self.reads,
        };
        let _permit = limiter.acquire().await;
        match call {
            ClusterCall::EditNode(edit) => {
                self.edit_node(edit).await?;
                Ok(ClusterReply::Done)
            }
            ClusterCall::Evict { pod, uid, grace_period } => {
                self.evict(pod, uid, *grace_period).await.map_err(eviction_error)?;
                Ok(ClusterReply::Done)
            }
            ClusterCall::DeletePod { pod, uid, grace_period } => {
                let pods = self.api.namespaced::<api::Pod>(&pod.namespace);
                request(pods.delete(&pod.name, &delete_options(uid, *grace_period))).await.map_err(eviction_error)?;
                Ok(ClusterReply::Done)
            }
            ClusterCall::ReleasePod(release) => {
                releases::release(&self.api, release).await?;
                Ok(ClusterReply::Done)
            }
            ClusterCall::PutPodBack(release) => {
                releases::put_back(&self.api, release).await?;
                Ok(ClusterReply::Done)
            }
            ClusterCall::ListPods { node } => Ok(ClusterReply::Pods(self.list_pods(node).await?)),
            ClusterCall::ReadNode { node } => {
                let found = request(self.api.all::<translate::Node>().get_opt(node)).await?;
                let found = found.ok_or(ClusterError::Gone)?.model();
                Ok(ClusterReply::Node(Box::new(found), self.list_pods(node).await?))
            }
            ClusterCall::ListNodes => Ok(ClusterReply::Nodes(watch::all_nodes(&self.api).await?)),
        }
    }

    async fn list_pods(&self, node: &str) -> Result<Vec<Pod>, ApiError> {
        with_timeout(REQUEST_TIMEOUT, watch::pods_on(&self.api, node)).await
    }

    async fn edit_node(&self, edit: &NodeEdit) -> Result<(), ClusterError> {
        let nodes = self.api.all::<EditedNode>();
        for _ in 0..EDIT_TRIES {
            let node = match request(nodes.get_opt(&edit.node)).await? {
                Some(node) if node.metadata.uid.as_deref() == Some(&*edit.uid.0) => node,
                _ => return Err(ClusterError::Gone),
            };
            let Some(patch) = merge_patch(&node, edit) else { return Ok(()) };
            match request(nodes.patch(&edit.node, &patch_params(), &Patch::Merge(patch))).await {
                Ok(_) => return Ok(()),
                // The next read tells a node that has changed from one that has gone.
                Err(error) if matches!(error.code(), Some(404 | 409)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Err(ClusterError::Failed(format!("the node was changed by others {EDIT_TRIES} times in a row")))
    }

    async fn evict(&self, pod: &Key, uid: &Uid, grace_period: Option<SignedDuration>) -> Result<(), ApiError> {
        let params = EvictParams { delete_options: Some(delete_options(uid, grace_period)), ..EvictParams::default() };
        request(self.api.namespaced::<api::Pod>(&pod.namespace).evict(&pod.name, &params)).await.map(drop)
    }
}

fn delete_options(uid: &Uid, grace_period: Option<SignedDuration>) -> DeleteParams {
    DeleteParams {
        preconditions: Some(Preconditions { uid: Some(uid.0.to_string()), resource_version: None }),
        // Zero would remove the pod from the API at once, while its containers may still run.
        grace_period_seconds: grace_period.map(|time| time.as_secs().max(1).try_into().unwrap_or(u32::MAX)),
        ..DeleteParams::default()
    }
}

/// The merge patch that makes this edit, or `None` if the node needs no change.
///
/// A merge patch replaces the whole list of taints, so this one names the resource version that the list was read
/// from. That also keeps it from reaching a later node of the same name.
fn merge_patch(node: &EditedNode, edit: &NodeEdit) -> Option<Value> {
    let taints = edited_taints(&node.spec.taints, edit);
    let labels = changed_entries(node.labels(), &edit.labels);
    let annotations = changed_entries(node.annotations(), &edit.annotations);
    let taints_differ = taints != node.spec.taints;
    if !taints_differ && labels.is_empty() && annotations.is_empty() {
        return None;
    }
    let mut patch = json!({"metadata": {"resourceVersion": node.metadata.resource_version}});
    if !labels.is_empty() {
        patch["metadata"]["labels"] = labels.into();
    }
    if !annotations.is_empty() {
        patch["metadata"]["annotations"] = annotations.into();
    }
    if taints_differ {
        patch["spec"] = json!({"taints": taints});
    }
    Some(patch)
}

/// The node's taints after the edit. A taint that is added replaces any other with its key.
fn edited_taints(current: &[Value], edit: &NodeEdit) -> Vec<Value> {
    let mut taints = Vec::new();
    for taint in current {
        let key = taint["key"].as_str().unwrap_or_default();
        let value = taint["value"].as_str().unwrap_or_default();
        let is_wanted = edit.add_taints.iter().any(|added| same_key_and_effect(taint, added) && added.value == value);
        let is_replaced = edit.add_taints.iter().any(|added| added.key == key);
        let is_removed = edit.remove_taints.iter().any(|removed| *removed == key);
        if is_wanted || !(is_replaced || is_removed) {
            taints.push(taint.clone());
        }
    }
    for added in &edit.add_taints {
        if !taints.iter().any(|taint| same_key_and_effect(taint, added)) {
            taints.push(json!({"key": added.key, "value": added.value, "effect": added.effect.as_str()}));
        }
    }
    taints
}

fn same_key_and_effect(taint: &Value, other: &Taint) -> bool {
    taint["key"] == *other.key && taint["effect"] == other.effect.as_str()
}

/// The labels or annotations that are not yet as wanted. In a merge patch, null removes one.
fn changed_entries(current: &BTreeMap<String, String>, wanted: &[(Name, Option<Name>)]) -> Map<String, Value> {
    let mut changed = Map::new();
    for (key, value) in wanted {
        if current.get(&**key).map(String::as_str) != value.as_deref() {
            changed.insert(key.to_string(), json!(value));
        }
    }
    changed
}

fn eviction_error(error: ApiError) -> ClusterError {
    let ApiError::Refused(status) = &error else { return error.into() };
    match status.code {
        404 => ClusterError::Gone,
        // A conflict may also be over the PodDisruptionBudget's status, and then the pod is still there.
        409 if status.message.contains("UID in") => ClusterError::Gone,
        429 => {
            let cause = status.details.as_ref().and_then(|details| details.causes.first());
            ClusterError::Refused(cause.map_or(&status.message, |cause| &cause.message).clone())
        }
        _ => error.into(),
    }
}

impl From<ApiError> for ClusterError {
    fn from(error: ApiError) -> Self {
        Self::Failed(error.to_string())
    }
}

#[cfg(test)]
mod tests {
    use nodetide_core::model::Effect;

    use super::*;

    fn node(taints: Value) -> EditedNode {
        let metadata = json!({"resourceVersion": "7", "labels": {"pool": "a"}, "annotations": {"note": "x"}});
        serde_json::from_value(json!({"metadata": metadata, "spec": {"taints": taints}})).unwrap()
    }

    fn tainting(value: &str) -> NodeEdit {
        NodeEdit { add_taints: vec![Taint::new("ours", value, Effect::NoSchedule)], ..NodeEdit::default() }
    }

    #[test]
    fn others_taints_go_back_whole_under_the_version_that_was_read() {
        let theirs = json!({"key": "theirs", "effect": "NoExecute", "timeAdded": "2026-01-01T00:00:00Z", "new": 1});
        let before = node(json!([{"key": "ours", "value": "1", "effect": "PreferNoSchedule"}, theirs]));
        let taints = json!([theirs, {"key": "ours", "value": "2", "effect": "NoSchedule"}]);
        let expected = json!({"metadata": {"resourceVersion": "7"}, "spec": {"taints": taints}});
        assert_eq!(merge_patch(&before, &tainting("2")), Some(expected));

        let removal = NodeEdit { remove_taints: vec!["ours".into()], ..NodeEdit::default() };
        assert_eq!(merge_patch(&before, &removal).unwrap()["spec"]["taints"], json!([theirs]));
    }

    #[test]
    fn an_edit_that_is_made_already_writes_nothing() {
        let node = node(json!([{"key": "ours", "effect": "NoSchedule"}, {"key": "theirs", "effect": "NoSchedule"}]));
        let edit = NodeEdit {
            remove_taints: vec!["absent".into()],
            labels: vec![("pool".into(), Some("a".into())), ("absent".into(), None)],
            ..tainting("")
        };
        assert_eq!(merge_patch(&node, &edit), None);
    }

    #[test]
    fn labels_and_annotations_are_set_and_removed_one_by_one() {
        let edit = NodeEdit {
            labels: vec![("drain".into(), Some("yes".into()))],
            annotations: vec![("note".into(), None)],
            ..NodeEdit::default()
        };
        let metadata = json!({"resourceVersion": "7", "labels": {"drain": "yes"}, "annotations": {"note": null}});
        assert_eq!(merge_patch(&node(json!([])), &edit), Some(json!({"metadata": metadata})));
    }

    #[test]
    fn only_a_missing_or_replaced_pod_counts_as_gone() {
        let error = |status: Value| eviction_error(ApiError::Refused(serde_json::from_value(status).unwrap()));
        let replaced = "Precondition failed: UID in precondition: a, UID in object meta: b";
        assert_eq!(error(json!({"code": 404})), ClusterError::Gone);
        assert_eq!(error(json!({"code": 409, "message": replaced})), ClusterError::Gone);
        assert!(matches!(error(json!({"code": 409, "message": "it has been modified"})), ClusterError::Failed(_)));
        assert!(matches!(error(json!({"code": 500, "message": "two budgets"})), ClusterError::Failed(_)));
        let refusal = json!({"code": 429, "message": "no", "details": {"causes": [{"message": "web needs 2"}]}});
        assert_eq!(error(refusal), ClusterError::Refused("web needs 2".into()));
    }
}
