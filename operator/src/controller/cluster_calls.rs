//! Makes the core's calls to the API server: node edits, evictions, and the last look at nodes and their pods.

use k8s_openapi::api::core::v1 as api;
use kube::api::{DeleteParams, EvictParams, Patch, Preconditions};
use nodetide_core::{
    SignedDuration,
    actuator::calls::{ClusterCall, ClusterError, ClusterReply, NodeEdit},
    model::{Key, Name, Uid},
};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::{
    client::{ApiError, ApiServer, REQUEST_TIMEOUT, RateLimiter, patch_params, request},
    translate::{self, Watched},
    watch,
};

/// Tries at one node edit while others keep changing the node. After that the core decides whether to ask again.
const EDIT_TRIES: usize = 5;

/// The core's way to the API server.
pub(super) struct ClusterCalls {
    api: ApiServer,
    edits: RateLimiter,
    evictions: RateLimiter,
    lists: RateLimiter,
}

/// The parts of a node that an edit needs. Taints stay whole, so that others' go back as they came.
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
            edits: RateLimiter::new(16, 50, 200),
            evictions: RateLimiter::new(16, 50, 200),
            lists: RateLimiter::new(8, 20, 100),
        }
    }

    pub(super) async fn perform(&self, call: &ClusterCall) -> Result<ClusterReply, ClusterError> {
        match call {
            ClusterCall::EditNode(edit) => {
                let _turn = self.edits.turn().await;
                self.edit(edit).await.map(|()| ClusterReply::Done)
            }
            ClusterCall::Evict { pod, uid, grace_period } => {
                let _turn = self.evictions.turn().await;
                self.evict(pod, uid, *grace_period).await.map(|()| ClusterReply::Done).map_err(eviction_error)
            }
            ClusterCall::ListPods { node } => {
                let _turn = self.lists.turn().await;
                in_time(watch::pods_on(&self.api, node)).await.map(ClusterReply::Pods)
            }
            ClusterCall::ReadNode { node } => {
                let _turn = self.lists.turn().await;
                let found: Option<translate::Node> = request(self.api.all().get_opt(node)).await.map_err(failed)?;
                let found = found.ok_or(ClusterError::Gone)?.model();
                Ok(ClusterReply::Node(Box::new(found), in_time(watch::pods_on(&self.api, node)).await?))
            }
            ClusterCall::ListNodes => {
                let _turn = self.lists.turn().await;
                watch::all_nodes(&self.api).await.map(ClusterReply::Nodes).map_err(failed)
            }
        }
    }

    async fn edit(&self, edit: &NodeEdit) -> Result<(), ClusterError> {
        let nodes = self.api.all::<EditedNode>();
        for _ in 0..EDIT_TRIES {
            let node: Option<EditedNode> = request(nodes.get_opt(&edit.node)).await.map_err(failed)?;
            let node = node.filter(|node| node.metadata.uid.as_deref() == Some(&*edit.uid.0));
            let Some(patch) = patch(&node.ok_or(ClusterError::Gone)?, edit) else { return Ok(()) };
            match request(nodes.patch(&edit.node, &patch_params(), &Patch::Merge(patch))).await {
                // The next read tells a node that has changed from one that has gone.
                Err(error) if matches!(error.code(), Some(404 | 409)) => {}
                outcome => return outcome.map(drop).map_err(failed),
            }
        }
        Err(ClusterError::Failed(format!("the node was changed by others {EDIT_TRIES} times in a row")))
    }

    async fn evict(&self, pod: &Key, uid: &Uid, grace_period: Option<SignedDuration>) -> Result<(), ApiError> {
        let options = DeleteParams {
            preconditions: Some(Preconditions { uid: Some(uid.0.to_string()), resource_version: None }),
            // Zero would remove the pod from the API at once, while its containers may still run.
            grace_period_seconds: grace_period.map(|time| time.as_secs().max(1).try_into().unwrap_or(u32::MAX)),
            ..DeleteParams::default()
        };
        let params = EvictParams { delete_options: Some(options), ..EvictParams::default() };
        request(self.api.namespaced::<api::Pod>(&pod.namespace).evict(&pod.name, &params)).await.map(drop)
    }
}

/// The merge patch that makes this edit, unless it is made already. A patch replaces the whole list of taints, so it
/// names the version that the list was read from, which also belongs to one uid only.
fn patch(node: &EditedNode, edit: &NodeEdit) -> Option<Value> {
    let wanted = |taint: &Value| {
        edit.add_taints.iter().any(|ours| {
            let value = taint["value"].as_str().unwrap_or_default();
            taint["key"] == *ours.key && ours.value == value && taint["effect"] == ours.effect.as_str()
        })
    };
    let edited = |taint: &Value| {
        edit.remove_taints.iter().chain(edit.add_taints.iter().map(|ours| &ours.key)).any(|key| taint["key"] == **key)
    };
    let mut taints: Vec<_> = node.spec.taints.iter().filter(|taint| wanted(taint) || !edited(taint)).cloned().collect();
    for ours in &edit.add_taints {
        if !taints.iter().any(|taint| taint["key"] == *ours.key && taint["effect"] == ours.effect.as_str()) {
            taints.push(json!({"key": ours.key, "value": ours.value, "effect": ours.effect.as_str()}));
        }
    }
    let mut metadata = Map::new();
    for (field, current, entries) in [
        ("labels", &node.metadata.labels, &edit.labels),
        ("annotations", &node.metadata.annotations, &edit.annotations),
    ] {
        let differs = |(key, value): &&(Name, Option<Name>)| {
            current.as_ref().and_then(|current| current.get(&**key)).map(String::as_str) != value.as_deref()
        };
        let changes: Map<_, _> =
            entries.iter().filter(differs).map(|(key, value)| (key.to_string(), json!(value))).collect();
        if !changes.is_empty() {
            metadata.insert(field.into(), changes.into());
        }
    }
    let retainted = taints != node.spec.taints;
    if !retainted && metadata.is_empty() {
        return None;
    }
    metadata.insert("resourceVersion".into(), json!(node.metadata.resource_version));
    Some(if retainted {
        json!({"metadata": metadata, "spec": {"taints": taints}})
    } else {
        json!({"metadata": metadata})
    })
}

async fn in_time<T>(list: impl Future<Output = Result<T, ApiError>>) -> Result<T, ClusterError> {
    let outcome = tokio::time::timeout(REQUEST_TIMEOUT, list).await;
    outcome.unwrap_or_else(|_| Err(ApiError::timed_out())).map_err(failed)
}

fn eviction_error(error: ApiError) -> ClusterError {
    let ApiError::Refused(status) = &error else { return failed(error) };
    match status.code {
        404 => ClusterError::Gone,
        // A conflict may also be over the budget's status, and then the pod is still there.
        409 if status.message.contains("UID in") => ClusterError::Gone,
        429 => {
            let cause = status.details.iter().flat_map(|details| &details.causes).next();
            ClusterError::Refused(cause.map_or(&status.message, |cause| &cause.message).clone())
        }
        _ => failed(error),
    }
}

fn failed(error: ApiError) -> ClusterError {
    ClusterError::Failed(error.to_string())
}

#[cfg(test)]
mod tests {
    use nodetide_core::model::{Effect, Taint};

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
        assert_eq!(patch(&before, &tainting("2")), Some(expected));

        let removal = NodeEdit { remove_taints: vec!["ours".into()], ..NodeEdit::default() };
        assert_eq!(patch(&before, &removal).unwrap()["spec"]["taints"], json!([theirs]));
    }

    #[test]
    fn an_edit_that_is_made_already_writes_nothing() {
        let node = node(json!([{"key": "ours", "effect": "NoSchedule"}, {"key": "theirs", "effect": "NoSchedule"}]));
        let edit = NodeEdit {
            remove_taints: vec!["absent".into()],
            labels: vec![("pool".into(), Some("a".into())), ("absent".into(), None)],
            ..tainting("")
        };
        assert_eq!(patch(&node, &edit), None);
    }

    #[test]
    fn labels_and_annotations_are_set_and_removed_one_by_one() {
        let edit = NodeEdit {
            labels: vec![("drain".into(), Some("yes".into()))],
            annotations: vec![("note".into(), None)],
            ..NodeEdit::default()
        };
        let metadata = json!({"resourceVersion": "7", "labels": {"drain": "yes"}, "annotations": {"note": null}});
        assert_eq!(patch(&node(json!([])), &edit), Some(json!({"metadata": metadata})));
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
