//! What `startNewPodFirst` reads of Deployments, PodDisruptionBudgets and pods.

use super::*;

#[test]
fn a_rollout_of_one_replica_surges_if_max_unavailable_comes_to_zero() {
    let rolling = |fields: Value| json!({"strategy": {"type": "RollingUpdate", "rollingUpdate": fields}});
    for (spec, surges) in [
        (json!({}), true),
        (rolling(json!({"maxUnavailable": 0, "maxSurge": 1})), true),
        (rolling(json!({"maxUnavailable": "99%", "maxSurge": "1%"})), true),
        (rolling(json!({"maxUnavailable": "100%"})), false),
        (rolling(json!({"maxUnavailable": 1})), false),
        (rolling(json!({"maxUnavailable": "25%", "maxSurge": 0})), false),
        (rolling(json!({"maxSurge": "0%"})), false),
        (json!({"strategy": {"type": "Recreate"}}), false),
        (json!({"paused": true}), false),
    ] {
        let deployment = read::<Deployment>(json!({"metadata": {}, "spec": spec})).model();
        assert_eq!(deployment.rollout.unwrap().surges, surges, "{spec}");
    }
}

#[test]
fn a_budget_forbids_disruption_only_if_no_number_of_replicas_would_open_it() {
    for (spec, forbids) in [
        (json!({"maxUnavailable": 0}), true),
        (json!({"maxUnavailable": "0%"}), true),
        (json!({"minAvailable": "100%"}), true),
        (json!({"minAvailable": 100}), false),
        (json!({"minAvailable": "50%"}), false),
        (json!({"maxUnavailable": 1}), false),
    ] {
        let budget = read::<PodDisruptionBudget>(json!({"metadata": {}, "spec": spec})).model();
        assert_eq!(budget.forbids_disruption, forbids, "{spec}");
    }
}

#[test]
fn a_pod_is_released_only_if_it_names_a_replica_set_and_has_no_controller() {
    let class = annotated(model::RELEASED_FROM, "web-5d8f");
    assert!(class.eviction.is_released && class.owner.as_ref().unwrap().name == "web-5d8f");
    assert!(!annotated(model::RELEASED_FROM, "true").eviction.is_released);
    let owner = json!({"kind": "DaemonSet", "name": "agent", "controller": true});
    let metadata = json!({"annotations": {model::RELEASED_FROM: "web-5d8f"}, "ownerReferences": [owner]});
    assert!(!pod(metadata, Value::Null).class.eviction.is_released);
}

#[test]
fn any_other_value_than_true_opts_out() {
    for (value, wish) in [("true", Some(true)), ("false", Some(false)), ("False", Some(false))] {
        assert_eq!(annotated("nodetide.io/start-new-pod-first", value).eviction.start_new_pod_first, wish);
    }
}
