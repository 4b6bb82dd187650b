use jiff::SignedDuration;
use nodetide_core::{
    cloud::{MatchedBy, TagOptions},
    model::{Effect, Taint},
    settings::*,
};
use serde_json::{Value, json};

use super::*;

pub(crate) fn config(spec: Value) -> AutoscalerConfig {
    let metadata = json!({"name": "default", "uid": "config-uid", "generation": 1});
    serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
}

/// A policy for the group of its own name, with these fields on top.
pub(crate) fn policy(name: &str, fields: Value) -> NodeGroupPolicy {
    let mut spec = json!({"aws": {"region": "us-east-1", "autoScalingGroups": [name]}});
    spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    let metadata = json!({"name": name, "uid": format!("{name}-uid"), "generation": 1});
    serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
}

fn seconds(count: i64) -> SignedDuration {
    SignedDuration::from_secs(count)
}

/// What the API server makes of an empty value.
fn defaulted(schema: &Value) -> Value {
    let Some(fields) = schema["properties"].as_object() else { return schema["default"].clone() };
    let fields = fields.iter().filter(|(_, field)| field.get("default").is_some());
    fields.map(|(name, field)| (name.clone(), defaulted(field))).collect()
}

/// Every scalar in `value`, by its JSON pointer.
fn leaves(path: &str, value: &Value) -> Vec<String> {
    let Some(fields) = value.as_object() else { return vec![path.to_owned()] };
    fields.iter().flat_map(|(name, field)| leaves(&format!("{path}/{name}"), field)).collect()
}

fn default_spec() -> Value {
    let [crd, _] = nodetide_crds::definitions();
    defaulted(&crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"])
}

#[test]
fn the_schemas_defaults_are_the_cores() {
    assert_eq!(default_spec()["scaleDown"]["drain"]["maxEvictionTime"], "2m");
    for spec in [json!({}), default_spec()] {
        let reconciled = settings(Some(&config(spec)), &[]);
        assert_eq!((reconciled.config, reconciled.settings.config), (ConfigState::Valid, Config::default()));
    }
}

#[test]
fn every_field_with_a_default_moves_a_setting_of_its_own() {
    let mut seen = vec![Config::default()];
    for path in leaves("", &default_spec()) {
        let mut spec = default_spec();
        let value = spec.pointer_mut(&path).unwrap();
        *value = match (path.as_str(), &*value) {
            ("/mode", _) => json!("DryRun"),
            ("/expanders", _) => json!(["Random"]),
            ("/scaleDown/consolidation", _) => json!("Replace"),
            ("/scaleDown/budgets", _) => json!([{"nodes": "10"}]),
            (_, Value::Bool(switch)) => json!(!switch),
            (_, Value::Number(_)) => json!(1),
            _ => json!("77s"),
        };
        let reconciled = settings(Some(&config(spec)), &[]);
        assert_eq!(reconciled.config, ConfigState::Valid, "{path}");
        assert!(!seen.contains(&reconciled.settings.config), "{path} is ignored, or sets what another field does");
        seen.push(reconciled.settings.config);
    }
}

#[test]
fn fields_without_defaults_reach_the_config() {
    let spec = json!({
        "limits": {"nodes": 500, "resources": {"cpu": 2000, "memory": "8Ti"}},
        "balancing": {"ignoreLabels": ["a"], "onlyLabels": ["b"]}, "startupTaints": ["c/"], "statusTaints": ["d"],
        "scaleDown": {"drain": {"maxGracePeriod": "10m", "systemPodTimeout": "0s"}},
    });
    let expected = Config {
        max_nodes: Some(500),
        max_resources: [("cpu".into(), 2_000_000), ("memory".into(), 8 << 40)].into(),
        ignore_labels: vec!["a".into()],
        only_labels: vec!["b".into()],
        startup_taints: vec!["c/".into()],
        status_taints: vec!["d".into()],
        drain: DrainSettings { max_grace_period: Some(seconds(600)), system_pod_timeout: None, ..Default::default() },
        ..Config::default()
    };
    assert_eq!(settings(Some(&config(spec)), &[]).settings.config, expected);
}

#[test]
fn without_a_valid_config_nothing_is_carried_out() {
    let budget = json!({"nodes": "1", "schedule": "0 0 * * *", "duration": "1h", "timeZone": "Mars/Olympus"});
    let invalid = config(json!({"mode": "Active", "scaleDown": {"budgets": [budget]}}));
    let [missing, invalid] = [None, Some(&invalid)].map(|config| settings(config, &[policy("a", json!({}))]));
    assert_eq!(missing.config, ConfigState::Missing);
    assert!(matches!(&invalid.config, ConfigState::Invalid(why) if why.starts_with("spec.scaleDown.budgets[0]: ")));
    for Reconciled { settings, .. } in [missing, invalid] {
        assert_eq!((settings.config.mode, settings.policies.len()), (Mode::DryRun, 1));
    }
}

#[test]
fn a_policy_beats_a_tag_which_beats_the_config() {
    let config = config(json!({
        "scaleUp": {"newPodDelay": "1s", "backoff": {"max": "2s"}},
        "scaleDown": {"unneededTime": "3s", "unreadyTime": "4s", "delayAfterAdd": "5s"},
    }));
    let own = json!({"scaleUp": {"newPodDelay": "6s"}, "scaleDown": {"unneededTime": "7s"}});
    let policy = settings(Some(&config), &[policy("a", own)]).settings.policies.remove(0);
    assert_eq!((policy.scale_up.new_pod_delay, policy.scale_up.backoff_max), (seconds(6), seconds(2)));
    let tags = TagOptions { unneeded_time: Some(seconds(8)), unready_time: Some(seconds(9)), ..Default::default() };
    let down = policy.scale_down_with(&tags);
    assert_eq!([down.unneeded_time, down.unready_time, down.delay_after_add], [7, 9, 5].map(seconds));
}

#[test]
fn a_policys_own_fields_reach_the_core() {
    let fields = json!({
        "aws": null,
        "azure": {"subscriptionId": "s", "resourceGroup": "MC_g", "tags": {"Pool": ""}, "namePattern": "spot"},
        "minSize": 1, "maxSize": 9, "priority": -3, "hourlyPrice": "0.192", "balancing": {"ignoreLabels": ["colour"]},
        "template": {"labels": {"a": "b"}, "taints": [{"key": "k", "effect": "NoExecute"}], "allocatable": {"cpu": "1.5"}},
        "scaleDown": {"budgets": [{"nodes": "20%"}]},
        "headroom": [{"replicas": 2, "requests": {"cpu": 1}}],
        "schedules": [{"schedule": "0 8 * * *", "duration": "1h", "timeZone": "Europe/Berlin", "minSize": 5}],
    });
    let policy = settings(None, &[policy("a", fields)]).settings.policies.remove(0);
    assert_eq!((policy.invalid, policy.scope.to_string()), (None, "azure/s/MC_g".to_owned()));
    let tags = [("pool".to_owned(), "x".to_owned())].into();
    assert_eq!(policy.selector.matches("aks-SPOT-1", &tags), Some(MatchedBy::Pattern));
    assert_eq!((policy.min_size, policy.max_size, policy.priority), (Some(1), Some(9), -3));
    assert_eq!((policy.hourly_price, policy.ignore_labels), (Some(0.192), vec!["colour".into()]));
    let template = TemplateOverrides {
        labels: [("a", "b")].into_iter().collect(),
        taints: vec![Taint::new("k", "", Effect::NoExecute)],
        allocatable: vec![("cpu".into(), 1500)],
    };
    assert_eq!(policy.template, template);
    assert_eq!(policy.budgets, [DrainBudget { nodes: NodeCount::Percent(20), window: None }]);
    assert_eq!(policy.headroom, [Headroom { replicas: 2, requests: nodetide_core::testing::resources(1000, 0, 1) }]);
    assert!(policy.schedules[0].window.is_open("2026-07-01T06:30:00Z".parse().unwrap()));
    assert_eq!(policy.schedules[0].min_size, 5);
}

#[test]
fn an_invalid_policy_names_its_field_and_keeps_its_claim() {
    let schedule = |cron, size| json!([{"schedule": cron, "duration": "1h", "minSize": size}]);
    for (fields, path) in [
        (json!({"minSize": 5, "maxSize": 2}), "spec"),
        (json!({"azure": {"subscriptionId": "s", "resourceGroup": "g", "scaleSets": ["a"]}}), "spec"),
        (json!({"hourlyPrice": "NaN"}), "spec.hourlyPrice"),
        (json!({"schedules": schedule("at eight", 1)}), "spec.schedules[0]"),
        (json!({"maxSize": 1, "schedules": schedule("0 8 * * *", 2)}), "spec.schedules[0]"),
        (json!({"scaleUp": {"maxNodeProvisionTime": "0s"}}), "spec.scaleUp.maxNodeProvisionTime"),
        (json!({"scaleDown": {"unneededTime": "9999999999h"}}), "spec.scaleDown.unneededTime"),
        (json!({"scaleDown": {"utilizationThreshold": 50}}), "spec.scaleDown.utilizationThreshold"),
        (json!({"scaleDown": {"budgets": [{"nodes": "200%"}]}}), "spec.scaleDown.budgets[0].nodes"),
        (json!({"headroom": [{"replicas": 1, "requests": {"cpu": -1}}]}), "spec.headroom[0].requests.cpu"),
        (json!({"headroom": [{"replicas": 10_001, "requests": {"cpu": 1}}]}), "spec.headroom[0]"),
    ] {
        let reconciled = settings(None, &[policy("b", json!({})), policy("a", fields)]);
        let [bad, good] = &reconciled.settings.policies[..] else { panic!("both policies are kept") };
        assert!(bad.invalid.as_ref().is_some_and(|why| why.starts_with(&format!("{path}: "))), "{:?}", bad.invalid);
        assert_eq!(bad.selector.matches("a", &BTreeMap::new()), Some(MatchedBy::Name));
        assert_eq!(reconciled.rejected[&bad.name].kind, ProblemKind::InvalidSpec);
        assert_eq!((&good.invalid, reconciled.rejected.len()), (&None, 1));
    }
}

#[test]
fn a_bad_pattern_claims_all_that_its_tags_match() {
    let aws = json!({"region": "us-east-1", "tags": {"team": ""}, "namePattern": "spot("});
    let policy = settings(None, &[policy("a", json!({"aws": aws}))]).settings.policies.remove(0);
    let why = r#"spec.aws.namePattern: "spot(" is not a usable regular expression: unclosed group"#;
    assert_eq!(policy.invalid.as_deref(), Some(why));
    assert_eq!(policy.selector.matches("any", &[("team".into(), "x".into())].into()), Some(MatchedBy::Tags));
}

#[test]
fn a_policy_with_no_cloud_is_reported_and_claims_nothing() {
    let reconciled = settings(None, &[policy("a", json!({"aws": null}))]);
    assert_eq!(reconciled.settings.policies, []);
    assert_eq!(reconciled.rejected[&Name::from("a")].message, "spec: set exactly one of aws and azure");
}
