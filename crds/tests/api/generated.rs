//! The generated files are current, and the schemas have the properties that users rely on.

use std::{env, fs, path::Path};

use nodetide_crds::{AutoscalerConfig, NodeGroupPolicy, definitions, manifests};
use serde_json::{Value, json};

use crate::{fields, reference, schema};

#[test]
fn manifests_and_reference_are_current() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut files = vec![(root.join("../docs/reference.md"), reference::render(&definitions()))];
    for crd in definitions() {
        let name = crd["metadata"]["name"].as_str().unwrap();
        files.push((root.join(format!("manifests/{name}.yaml")), serde_saphyr::to_string(&crd).unwrap()));
    }
    for (path, text) in &files {
        if env::var_os("NODETIDE_REGENERATE").is_some_and(|value| value == "1") {
            fs::write(path, text).unwrap();
        }
        let current = fs::read_to_string(path).is_ok_and(|found| found == *text);
        assert!(current, "{} is stale: run `NODETIDE_REGENERATE=1 cargo test -p nodetide-crds`", path.display());
    }
    assert_eq!(fs::read_dir(root.join("manifests")).unwrap().count(), 2, "only the CRDs belong in manifests/");
}

#[test]
fn the_yaml_stream_reads_back_as_the_definitions() {
    let read: Vec<Value> = serde_saphyr::from_multiple(&manifests().unwrap()).unwrap();
    assert_eq!(read, definitions());
}

#[test]
fn every_field_has_a_description() {
    for crd in definitions() {
        for field in fields("", schema(&crd)) {
            assert!(field.schema["description"].as_str().is_some_and(|text| !text.is_empty()), "{}", field.path);
        }
    }
}

#[test]
fn no_integer_in_a_spec_can_be_too_large_to_read() {
    for crd in definitions() {
        for field in fields("", &schema(&crd)["properties"]["spec"]) {
            let bounded = field.schema["minimum"].is_number() && field.schema["maximum"].is_number();
            assert!(field.schema["type"] != "integer" || bounded, "{}", field.path);
        }
    }
}

#[test]
fn a_default_applies_even_when_its_parent_is_left_out() {
    let [config, _] = definitions();
    let fields = fields("", &schema(&config)["properties"]["spec"]);
    for field in fields.iter().filter(|field| field.schema.get("default").is_some()) {
        let Some((parent, _)) = field.path.rsplit_once('.') else { continue };
        let parent = fields.iter().find(|other| other.path == parent).unwrap();
        assert_eq!(parent.schema["default"], json!({}), "the parent of {}", field.path);
    }
}

#[test]
fn a_policy_has_no_default_that_would_hide_the_config() {
    let [_, policy] = definitions();
    let fields = fields("", schema(&policy));
    let defaulted = fields.iter().filter(|field| field.schema.get("default").is_some()).map(|field| &*field.path);
    let mut defaulted: Vec<_> = defaulted.collect();
    defaulted.sort_unstable();
    assert_eq!(defaulted, ["spec.priority", "status", "status.observedGeneration"]);
}

#[test]
fn a_spec_prints_only_what_was_set() {
    let spec =
        json!({"scaleDown": {"enabled": false, "budgets": []}, "limits": {"resources": {"memory": 1_i64 << 40}}});
    let config: AutoscalerConfig = serde_json::from_value(json!({"metadata": {}, "spec": spec})).unwrap();
    assert_eq!(json!(config.spec), spec);

    let spec = json!({"aws": {"region": "us-east-1", "tags": {"team": ""}}, "minSize": 0});
    let policy: NodeGroupPolicy = serde_json::from_value(json!({"metadata": {}, "spec": spec})).unwrap();
    assert_eq!(json!(policy.spec), spec);
    assert_eq!(json!(policy).get("status"), None);
}

#[test]
fn an_unreadable_part_of_a_status_loses_only_itself() {
    let state =
        json!({"scope": "aws/r", "name": "a", "hadNode": true, "lastIncrease": "noon", "protected": ["i-1", 7]});
    let status = json!({
        "observedGeneration": 4, "conditions": "none", "totals": [1], "groups": [{"id": 3}],
        "workingState": {"groups": [false, state]},
    });
    let policy: NodeGroupPolicy =
        serde_json::from_value(json!({"metadata": {}, "spec": {}, "status": status})).unwrap();
    let status = policy.status.unwrap();
    assert_eq!((status.observed_generation, status.groups.len()), (4, 0));
    let kept = json!([{"scope": "aws/r", "name": "a", "hadNode": true, "protected": ["i-1"]}]);
    assert_eq!(json!(status.working_state.groups), kept);
}
