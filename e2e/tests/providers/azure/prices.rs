//! List prices, and what happens when the list is slow, failing or odd.

use std::{sync::Arc, time::Duration};

use nodetide_e2e::{
    azure::{Endpoint, PRICE_LOOKUP},
    cloud::{Fault, Machine},
};
use nodetide_provider::GroupReading;
use serde_json::{Value, json};

use super::{EMULATOR, PRICES_ENDPOINT, connect, connect_with, skip};
use crate::conformance::Subject;

/// What the emulator's default size costs.
const PRICE: f64 = 0.192;

async fn connect_with_prices() -> (Subject, Arc<Endpoint>) {
    connect_with(&[(PRICES_ENDPOINT, EMULATOR)]).await
}

async fn list_until(subject: &Subject, name: &str, done: impl Fn(&GroupReading) -> bool) -> GroupReading {
    for _ in 0..600 {
        let reading = subject.list(&[name]).await.unwrap().groups.remove(0);
        if done(&reading) {
            return reading;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    panic!("the listing never got there: {:#?}", subject.list(&[name]).await);
}

/// The set's price, once the list has answered.
async fn price(subject: &Subject, name: &str) -> Option<f64> {
    list_until(subject, name, |it| !it.description.is_price_awaited).await.description.hourly_price
}

fn requests(subject: &Subject) -> usize {
    subject.cloud.calls(|call| call.action == PRICE_LOOKUP).len()
}

fn fail(subject: &Subject, fault: Fault) {
    subject.cloud.intercept(move |call, _| (call.action == PRICE_LOOKUP).then_some(fault));
}

/// Merges these fields into each resource that has the key.
fn edit(endpoint: &Endpoint, key: &'static str, fields: Value) {
    endpoint.tenant().edit = Some(Box::new(move |resource| {
        if resource.get(key).is_some() {
            nodetide_e2e::workloads::merge(resource, fields.clone());
        }
    }));
}

#[tokio::test]
async fn each_kind_of_set_has_its_own_price_from_one_look_up() {
    let (subject, endpoint) = connect_with_prices().await;
    subject.add("regular", 0, |_| {});
    subject.add("spot", 0, |group| group.spot = true);
    let profile = |profile| json!({"properties": {"virtualMachineProfile": profile}});
    let windows = json!({"osDisk": {"osType": "Windows"}});
    let mix = json!({"properties": {"priorityMixPolicy": {"regularPriorityPercentageAboveBase": 50}}});
    for (name, fields, factor) in [
        ("regular", json!({"sku": {"name": "standard_d4S_V5"}}), 1.0),
        ("spot", json!({}), 0.25),
        ("spot", mix, 0.625),
        ("spot", json!({"properties": {"priorityMixPolicy": {"baseRegularPriorityCount": 1}}}), 1.0),
        ("regular", profile(json!({"storageProfile": windows})), 2.0),
        ("spot", profile(json!({"storageProfile": windows})), 0.5),
        ("regular", profile(json!({"storageProfile": windows, "licenseType": "Windows_Server"})), 1.0),
    ] {
        edit(&endpoint, "etag", fields.clone());
        let found = price(&subject, name).await.unwrap();
        assert!((found - PRICE * factor).abs() < 1e-9, "{name} with {fields} costs {found}");
        skip(Duration::from_hours(1)).await;
    }
    assert_eq!(requests(&subject), 2, "one for each page");
}

#[tokio::test]
async fn each_vm_of_a_mixed_set_has_its_own_price_and_the_next_one_the_mean() {
    let (subject, endpoint) = connect_with_prices().await;
    subject.add("mixed", 2, |group| (group.flexible, group.spot) = (true, true));
    subject.cloud.with("mixed", |group| group.instances[0].spot = false);
    let sizes = json!([{"name": "Standard_D2s_v5"}, {"name": "Standard_D4s_v5"}]);
    edit(&endpoint, "etag", json!({"sku": {"name": "Mix"}, "properties": {"skuProfile": {"vmSizes": sizes}}}));
    let reading = list_until(&subject, "mixed", |it| !it.description.is_price_awaited).await;
    let mut prices: Vec<_> = reading.instances.iter().map(|vm| vm.hourly_price.unwrap()).collect();
    prices.sort_by(f64::total_cmp);
    assert_eq!(prices, [PRICE / 4.0, PRICE]);
    assert!((reading.description.hourly_price.unwrap() - (0.096 + PRICE) / 2.0 / 4.0).abs() < 1e-9);
}

#[tokio::test]
async fn a_list_that_hangs_holds_up_neither_reads_nor_writes() {
    let (subject, _) = connect_with_prices().await;
    fail(&subject, Fault::Slow(Duration::from_hours(1)));
    let id = subject.add("a", 1, |_| {});
    list_until(&subject, "a", |_| requests(&subject) == 1).await;
    subject.resize(&id, 2).await.unwrap();
    let description = subject.read(&id).await.description;
    // A read that had waited for the time-out would tell of a failure.
    assert_eq!((description.hourly_price, description.is_price_awaited), (None, true));
    assert_eq!((&description.price_denied, requests(&subject)), (&None, 1));
}

#[tokio::test]
async fn a_failure_is_told_and_tried_again_and_never_erases_a_price() {
    let (subject, endpoint) = connect_with_prices().await;
    subject.add("a", 0, |_| {});
    fail(&subject, Fault::Unavailable);
    let failed = list_until(&subject, "a", |it| it.description.price_denied.is_some()).await.description;
    assert!(failed.is_price_awaited && failed.price_denied.as_ref().unwrap().contains("HTTP 503"), "{failed:?}");

    subject.cloud.heal();
    skip(Duration::from_mins(1)).await;
    assert_eq!(price(&subject, "a").await, Some(PRICE));

    // Each look-up begins only once the one before it has ended, so a third request shows what the first left.
    let stays_through_look_ups = async || {
        let wanted = requests(&subject) + 3;
        while requests(&subject) < wanted {
            skip(Duration::from_hours(12)).await;
            assert_eq!(price(&subject, "a").await, Some(PRICE));
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    fail(&subject, Fault::Unavailable);
    stays_through_look_ups().await;
    subject.cloud.heal();
    edit(&endpoint, "retailPrice", json!({"retailPrice": "soon"}));
    stays_through_look_ups().await;
}

#[tokio::test]
async fn a_throttled_list_is_not_asked_about_other_sizes() {
    let (subject, _) = connect_with_prices().await;
    subject.add("a", 0, |_| {});
    subject.add("b", 0, |group| group.machine = Machine::named("Standard_D2s_v5"));
    fail(&subject, Fault::Throttled(Duration::ZERO));
    list_until(&subject, "a", |it| it.description.price_denied.is_some()).await;
    subject.cloud.heal();
    for _ in 0..5 {
        subject.list(&["b"]).await.unwrap();
    }
    assert_eq!(requests(&subject), 1);
    skip(Duration::from_mins(1)).await;
    assert_eq!(price(&subject, "b").await, Some(0.096));
}

#[tokio::test]
async fn a_size_that_is_not_listed_has_no_price() {
    let (subject, endpoint) = connect_with_prices().await;
    subject.add("a", 0, |_| {});
    edit(&endpoint, "retailPrice", json!({"armSkuName": "Standard_Other"}));
    assert_eq!(price(&subject, "a").await, None);
}

#[tokio::test]
async fn a_link_to_another_address_is_not_followed() {
    let (subject, endpoint) = connect_with_prices().await;
    let (other, other_endpoint) = connect_with_prices().await;
    let id = subject.add("a", 0, |_| {});
    // The sizes come in pages too, so they are read first, while the list fails.
    fail(&subject, Fault::Unavailable);
    list_until(&subject, "a", |it| it.description.price_denied.is_some()).await;
    subject.cloud.heal();
    endpoint.tenant().link_origin = other_endpoint.url().to_owned();
    skip(Duration::from_mins(1)).await;
    let is_refused = |why: &String| why.contains("another address");
    list_until(&subject, &id.name, |it| it.description.price_denied.as_ref().is_some_and(is_refused)).await;
    assert_eq!(requests(&other), 0);
}

#[tokio::test]
async fn without_a_usable_endpoint_only_the_prices_are_missing() {
    let (wrong, _) = connect_with(&[(PRICES_ENDPOINT, "not an address")]).await;
    for (subject, is_warned_of) in [(connect().await, false), (wrong, true)] {
        let id = subject.add("a", 1, |_| {});
        let description = subject.read(&id).await.description;
        assert_eq!((description.hourly_price, description.is_price_awaited, requests(&subject)), (None, false, 0));
        assert_eq!(description.price_denied.as_ref().is_some_and(|why| why.contains(PRICES_ENDPOINT)), is_warned_of);
    }
}
