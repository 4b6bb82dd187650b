use nodetide_core::model::{Effect, INSTANCE_TYPE_LABEL, Taint};
use nodetide_provider::CloudErrorKind;
use serde_json::{Value, json};

use super::*;

const MIB: i64 = 1 << 20;
const POOL: Pool = Pool { resource_group: "MC_shop_shop_westeurope", properties: None };

fn sizes() -> Sizes {
    let sku = |name: &str, capabilities: &[(&str, &str)]| {
        let capabilities: Vec<_> =
            capabilities.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
        let restrictions = json!([{"type": "Zone", "restrictionInfo": {"zones": ["3"]}}]);
        json!({"resourceType": "virtualMachines", "name": name, "capabilities": capabilities, "restrictions": restrictions})
    };
    let skus = json!([
        sku("Standard_D4", &[("vCPUs", "4"), ("MemoryGB", "16"), ("MaxDataDiskCount", "8")]),
        sku("Standard_E8-2", &[("vCPUs", "8"), ("vCPUsAvailable", "2"), ("MemoryGB", "64")]),
        sku("Standard_A0", &[("vCPUs", "1"), ("MemoryGB", "0.75"), ("CpuArchitectureType", "Arm64")]),
        sku("Standard_NC6", &[("vCPUs", "6"), ("MemoryGB", "56"), ("GPUs", "1")]),
        sku("Standard_NP10s", &[("vCPUs", "10"), ("MemoryGB", "168"), ("GPUs", "1")]),
        {"resourceType": "disks", "name": "Standard_D4"},
        {"name": 7},
    ]);
    Sizes::new(serde_json::from_str(&skus.to_string()).unwrap())
}

fn set(edit: impl FnOnce(&mut Value)) -> ScaleSet {
    let mut set = json!({
        "name": "pool", "location": "WestEurope", "sku": {"name": "standard_d4", "capacity": 0}, "zones": null,
        "properties": {"virtualMachineProfile": {"storageProfile": {"osDisk": {"diskSizeGB": 100}, "dataDisks": [{}]}}},
    });
    edit(&mut set);
    serde_json::from_value(set).unwrap()
}

fn described(edit: impl FnOnce(&mut Value)) -> Description {
    describe(&set(edit), Ok(&sizes()), POOL)
}

fn label<'a>(description: &'a Description, key: &str) -> Option<&'a str> {
    description.template.labels.value(key).map(|value| &**value)
}

#[test]
fn a_plain_set_has_reservations_and_no_aks_labels() {
    let description = described(|_| {});
    let template = &description.template;
    assert_eq!((template.capacity.cpu, template.allocatable.cpu), (4000, 3860));
    assert_eq!((template.capacity.memory / MIB, template.allocatable.memory / MIB), (15728, 13378));
    assert_eq!((template.capacity.storage >> 30, template.allocatable.storage >> 30), (100, 87));
    assert_eq!(template.attach_limits, [("disk.csi.azure.com".into(), 7)]);
    assert_eq!((label(&description, ZONE_LABEL), label(&description, DISK_ZONE_LABEL)), (Some("0"), Some("")));
    assert_eq!(label(&description, "storageprofile"), None);
    assert_eq!((description.default_max, description.unsupported, description.warnings), (None, None, vec![]));
}

#[test]
fn an_aks_spot_pool_with_gpus_has_its_labels_and_taint() {
    let description = described(|set| {
        set["sku"]["name"] = json!("Standard_NC6");
        set["zones"] = json!(["2", "1"]);
        set["tags"] = json!({"AKS-managed-poolname": "gpu"});
        set["properties"]["virtualMachineProfile"]["priority"] = json!("Spot");
    });
    for (key, value) in [("agentpool", "gpu"), ("accelerator", "nvidia"), (ZONE_LABEL, "westeurope-1")] {
        assert_eq!(label(&description, key), Some(value));
    }
    let taint = Taint::new("kubernetes.azure.com/scalesetpriority", "spot", Effect::NoSchedule);
    assert_eq!(description.template.taints, [taint]);
    assert_eq!(description.template.allocatable.get("nvidia.com/gpu"), 1);
    assert_eq!(description.zones, ["westeurope-1", "westeurope-2"]);
    assert_eq!(description.zone_labels[1].value(DISK_ZONE_LABEL).unwrap(), "westeurope-2");
}

#[test]
fn either_tag_names_the_pool() {
    for (tags, expected) in [
        (json!({"poolName": "old"}), Some("old")),
        (json!({"poolName": "old", "aks-managed-poolName": "new"}), Some("new")),
        (json!({}), None),
    ] {
        let set = set(|set| set["tags"] = tags);
        assert_eq!(set.pool_name(), expected);
        assert_eq!(label(&describe(&set, Ok(&sizes()), POOL), "agentpool"), expected);
    }
}

#[test]
fn an_aks_pool_has_the_labels_that_daemon_sets_and_pods_select() {
    let description = described(|set| {
        set["tags"] = json!({"aks-managed-poolName": "work"});
        let image = json!({"id": "/subscriptions/s/galleries/AKSUbuntu/images/2204gen2containerd/versions/1"});
        set["properties"]["virtualMachineProfile"]["storageProfile"]["imageReference"] = image;
    });
    for (key, value) in [
        ("cluster", "MC_shop_shop_westeurope"),
        ("role", "agent"),
        ("mode", "user"),
        ("os-sku", "Ubuntu"),
        ("sku-cpu", "4"),
        ("sku-memory", "16384"),
    ] {
        assert_eq!(label(&description, &format!("kubernetes.azure.com/{key}")), Some(value));
    }
}

#[test]
fn the_reservation_follows_the_max_pods_that_a_tag_or_the_addresses_give() {
    let with = |addresses: usize, tag: Option<&str>| {
        let description = described(|set| {
            set["tags"] = json!({"aks-managed-poolName": "work"});
            if let Some(pods) = tag {
                set["tags"][format!("{TEMPLATE_TAG_PREFIX}resources_pods")] = json!(pods);
            }
            let interface = json!({"properties": {"ipConfigurations": vec![json!({}); addresses]}});
            let network = json!({"networkInterfaceConfigurations": [interface]});
            set["properties"]["virtualMachineProfile"]["networkProfile"] = network;
        });
        let template = description.template;
        (template.allocatable.pods, (template.capacity.memory - template.allocatable.memory) / MIB)
    };
    assert_eq!(with(2, None), (110, 2250 + 100));
    assert_eq!(with(31, None), (30, 650 + 100));
    assert_eq!(with(31, Some("250")), (250, 15728 / 4 + 100));
}

#[test]
fn unusual_sizes_are_read_as_nodes_see_them() {
    let of = |name: &str| described(|set| set["sku"]["name"] = json!(name));
    assert_eq!(of("Standard_E8-2").template.capacity.cpu, 2000);
    assert_eq!(of("Standard_A0").template.capacity.memory / MIB, 737);
    assert_eq!(label(&of("Standard_A0"), "kubernetes.io/arch"), Some("arm64"));
    assert_eq!(of("Standard_NP10s").template.capacity.get("nvidia.com/gpu"), 0);
}

#[test]
fn a_mix_promises_only_what_every_size_has() {
    let mix = json!({"vmSizes": [{"name": "Standard_D4"}, {"name": "Standard_E8-2"}]});
    let description = described(|set| set["properties"]["skuProfile"] = mix);
    assert_eq!((description.template.capacity.cpu, description.template.capacity.memory / MIB), (2000, 15728));
    assert_eq!((label(&description, INSTANCE_TYPE_LABEL), description.mixes_types), (None, true));
}

#[test]
fn template_tags_are_decoded() {
    let tags = [
        ("label_example.com_cost~2centre", "a"),
        ("taint_dedicated", "db:NoSchedule"),
        ("resources_example.com~2dongle", "2"),
        ("autoscaling-options_scaledownunneededtime", "5m"),
    ];
    let tags = tags.iter().map(|(key, value)| (format!("{TEMPLATE_TAG_PREFIX}{key}"), json!(value)));
    let description = described(|set| set["tags"] = Value::Object(tags.collect()));
    assert_eq!(label(&description, "example.com/cost_centre"), Some("a"));
    assert_eq!(description.template.taints, [Taint::new("dedicated", "db", Effect::NoSchedule)]);
    assert_eq!(description.template.allocatable.get("example.com/dongle"), 2);
    assert_eq!(description.options.unneeded_time, Some(SignedDuration::from_mins(5)));
}

#[test]
fn size_tags_that_make_no_sense_leave_no_maximum() {
    for (tags, expected) in [
        (json!({"Min": "1", "max": 9}), (Some(1), Some(9), 0)),
        (json!({"min": "two", "max": "9"}), (None, None, 1)),
        (json!({"min": "2", "max": "-1"}), (Some(2), None, 1)),
        (json!({"min": "5", "max": "2"}), (Some(5), None, 1)),
    ] {
        let description = described(|set| set["tags"] = tags);
        assert_eq!((description.default_min, description.default_max, description.warnings.len()), expected);
    }
}

#[test]
fn what_is_unsafe_is_refused_and_what_is_risky_is_warned_of() {
    let with = |key: &str, value: Value| described(|set| set["properties"][key] = value);
    assert!(with("overprovision", json!(true)).unsupported.unwrap().contains("overprovision"));
    assert!(with("orchestrationMode", json!("Elastic")).unsupported.unwrap().contains("Elastic"));
    assert!(with("virtualMachineProfile", Value::Null).unsupported.unwrap().contains("no VM profile"));
    assert!(with("provisioningState", json!("Deleting")).cannot_launch.is_some());
    assert_eq!(with("singlePlacementGroup", json!(true)).hard_bounds.max, 100);
    assert!(with("automaticRepairsPolicy", json!({"enabled": true})).warnings[0].contains("repairs"));
    let upgrades = json!({"mode": "rolling", "automaticOSUpgradePolicy": {"enableAutomaticOSUpgrade": true}});
    assert_eq!(with("upgradePolicy", upgrades).warnings.len(), 2);
    assert!(described(|set| set["zones"] = json!(["3"])).warnings[0].contains("restricted"));
}

#[test]
fn without_its_size_a_template_has_no_resources_and_says_why() {
    let denied = describe(&set(|_| {}), Err(&CloudError::new(CloudErrorKind::Denied, "AuthorizationFailed")), POOL);
    let unlisted = described(|set| set["sku"]["name"] = json!("Standard_Z1"));
    for (description, cause) in [(denied, "AuthorizationFailed"), (unlisted, "Standard_Z1")] {
        assert_eq!(description.template.allocatable, Default::default());
        assert_eq!(description.failed_lookups, ["VM sizes"]);
        assert!(description.warnings[0].contains(cause), "{:?}", description.warnings);
    }
}
