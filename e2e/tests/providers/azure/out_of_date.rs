//! Which VMs differ from what their set launches, and when that shows.

use std::time::Duration;

use nodetide_e2e::{cloud::Group, workloads::merge};
use nodetide_provider::{GroupReading, GroupSelector};
use serde_json::{Value, json};

use super::{connect, connect_with, skip};

const ONE_FOR_TWO: &str = "it runs version 1.0.0 of the image, and its scale set launches version 2.0.0";
const OLD_MODEL: &str = "it does not have its scale set's latest model";

/// How each VM differs, oldest first, or an empty text.
fn differences(reading: &GroupReading) -> Vec<&str> {
    reading.instances.iter().map(|vm| vm.out_of_date.as_deref().unwrap_or_default()).collect()
}

fn marketplace(version: &str, exact_version: Option<&str>) -> Value {
    json!({"publisher": "a", "offer": "b", "sku": "c", "version": version, "exactVersion": exact_version})
}

/// The properties of a VM that runs this image.
fn vm(image: Value, latest_model_applied: Option<bool>) -> Value {
    json!({"storageProfile": {"imageReference": image}, "latestModelApplied": latest_model_applied})
}

/// Reads a set that has this image and these further properties, and whose VMs have these, oldest first.
async fn read(image: Value, properties: Value, vms: Vec<Value>) -> GroupReading {
    let (subject, endpoint) = connect_with(&[]).await;
    let id = subject.add("pool", vms.len() as u32, |_| {});
    endpoint.tenant().edit = Some(Box::new(move |item| {
        if let Some(index) = item["instanceId"].as_str().and_then(|id| id.parse::<usize>().ok()) {
            item["properties"]["storageProfile"] = Value::Null;
            item["properties"]["timeCreated"] = json!(format!("2026-01-0{}T00:00:00Z", index + 1));
            merge(&mut item["properties"], vms[index].clone());
        } else if item["sku"]["capacity"].is_number() {
            item["properties"]["virtualMachineProfile"]["storageProfile"]["imageReference"] = image.clone();
            merge(&mut item["properties"], properties.clone());
        }
    }));
    subject.read(&id).await
}

#[tokio::test]
async fn a_new_image_shows_in_the_next_listing_of_both_kinds_of_set() {
    for flexible in [false, true] {
        let subject = connect().await;
        subject.add("pool", 1, |group| group.flexible = flexible);
        let list = async || subject.list(&["pool"]).await.unwrap().groups.remove(0);
        let before = list().await;
        subject.cloud.with("pool", Group::release);
        let after = list().await;
        assert_eq!([differences(&before), differences(&after)], [[""], [ONE_FOR_TWO]]);
        assert_ne!(before.description.launch_version, after.description.launch_version);

        subject.cloud.with("pool", |group| group.resize(2));
        let grown = list().await;
        assert_eq!(differences(&grown), [ONE_FOR_TWO, ""]);
        assert_eq!(grown.description.launch_version, after.description.launch_version);
    }
}

#[tokio::test]
async fn the_flag_decides_only_where_images_cannot_be_compared() {
    let gallery = |path: &str| json!({"id": format!("/galleries/nodes/images/{path}")});
    let with = |mut properties: Value, more: Value| {
        merge(&mut properties, more);
        properties
    };
    let resized = json!({"hardwareProfile": {"vmSize": "Standard_D2s_v5"}});
    let (vms, expected): (Vec<_>, Vec<_>) = [
        (vm(gallery("LINUX/Versions/2.0.0"), Some(false)), ""),
        (vm(gallery("linux/versions/1.0.0"), Some(false)), ONE_FOR_TWO),
        (vm(gallery("linux/versions/3.0.0"), Some(true)), ""),
        (vm(gallery("other/versions/2.0.0"), None), "it runs another image than its scale set launches"),
        (with(vm(gallery("linux/versions/2.0.0"), None), resized), "its scale set no longer launches Standard_D2s_v5"),
        (vm(json!({"sharedGalleryImageId": "/SharedGalleries/a/Images/linux/Versions/2.0.0"}), None), ""),
        (vm(Value::Null, Some(false)), OLD_MODEL),
        (with(vm(Value::Null, Some(false)), json!({"provisioningState": "Creating"})), ""),
        (vm(Value::Null, None), ""),
    ]
    .into_iter()
    .unzip();
    assert_eq!(differences(&read(gallery("linux/versions/2.0.0"), json!({}), vms).await), expected);
}

#[tokio::test]
async fn any_size_of_a_mix_is_up_to_date() {
    let mix = json!({"skuProfile": {"vmSizes": [{"name": "Standard_D2s_v5"}, {"name": "Standard_D4s_v5"}]}});
    let sized = |size| json!({"latestModelApplied": null, "hardwareProfile": {"vmSize": size}});
    let reading = read(Value::Null, mix, ["standard_d2s_v5", "Mix", "Standard_D8s_v5"].map(sized).into()).await;
    assert_eq!(differences(&reading), ["", "", "its scale set no longer launches Standard_D8s_v5"]);
}

#[tokio::test]
async fn the_latest_version_is_the_one_that_the_newest_vm_got() {
    let vms = |versions: [_; 3]| versions.map(|exact| vm(marketplace("latest", Some(exact)), Some(true))).to_vec();
    let latest = || marketplace("latest", None);
    let published = ["1.9.0", "1.10.0", "1.10.0"];
    let older = "it runs version 1.9.0 of the image, and its scale set launches version 1.10.0";
    assert_eq!(differences(&read(latest(), json!({}), vms(published)).await), [older, "", ""]);

    let withdrawn = ["1.9.0", "1.10.0", "1.9.0"];
    assert_eq!(differences(&read(latest(), json!({}), vms(withdrawn)).await), ["", "", ""]);

    let by_azure = json!({"upgradePolicy": {"automaticOSUpgradePolicy": {"enableAutomaticOSUpgrade": true}}});
    assert_eq!(differences(&read(latest(), by_azure, vms(published)).await), ["", "", ""]);
}

#[tokio::test]
async fn a_set_that_azure_upgrades_is_counted_and_not_rolled() {
    for (mode, can_roll) in [("Manual", true), ("Automatic", false), ("rolling", false)] {
        let reading =
            read(Value::Null, json!({"upgradePolicy": {"mode": mode}}), vec![vm(Value::Null, Some(false))]).await;
        assert_eq!((differences(&reading), reading.description.cannot_roll.is_none()), (vec![OLD_MODEL], can_roll));
    }
}

#[tokio::test]
async fn a_vm_that_is_upgraded_by_hand_shows_at_once_where_it_would_be_replaced() {
    let subject = connect().await;
    subject.add("pool", 1, |_| {});
    subject.cloud.with("pool", Group::release);
    subject.list(&["pool"]).await.unwrap();
    subject.cloud.with("pool", |group| group.instances[0].release = group.release);
    for (wants_fresh_instances, expected) in [(false, ONE_FOR_TWO), (true, "")] {
        let selector = GroupSelector { names: vec!["pool".into()], wants_fresh_instances, ..Default::default() };
        let listing = subject.provider.list(&subject.scope, &[selector]).await.unwrap();
        assert_eq!(differences(&listing.groups[0]), [expected]);
    }
}

#[tokio::test]
async fn aks_is_asked_about_an_upgrade_while_a_vm_is_out_of_date() {
    let subject = connect().await;
    let id = subject.add("pool", 1, |_| {});
    subject.cloud.with("pool", Group::release);
    subject.read(&id).await;
    for (state, is_upgrade) in [("Upgrading", true), ("Scaling", false), ("UpgradingNodeImageVersion", true)] {
        subject.cloud.with("pool", |group| group.pool_settings = json!({"provisioningState": state}));
        skip(Duration::from_secs(15)).await;
        assert_eq!(subject.provider.inspect(&id, &[]).await.unwrap().upgrade.is_some(), is_upgrade, "{state}");
    }
}
