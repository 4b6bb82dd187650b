//! How few calls the provider makes, and what it does when look-ups are slow or fail.

use nodetide_e2e::cloud::{CallKind, Machine};

use super::*;

const NEVER: Fault = Fault::Slow(Duration::from_hours(1));

fn priced(groups: &[GroupReading]) -> bool {
    groups.iter().all(|group| group.description.hourly_price.is_some())
}

#[tokio::test]
async fn idle_groups_cost_one_call_a_listing() {
    let fixture = Fixture::new((0..20).map(|n| Group { by_requirements: true, ..group(&format!("pool-{n}")) })).await;
    fixture.fail("GetProducts", Fault::Denied);
    let first = fixture.list_until(|groups| groups.iter().all(|it| warns(&it.description, "no price"))).await;
    let look_ups = ["Versions", "Images", "Requirements", "InstanceTypes", "GetProducts"];
    assert_eq!(look_ups.map(|action| fixture.count(action)), [20, 1, 1, 1, 1]);

    let before = fixture.count("");
    for _ in 0..6 {
        skip(Duration::from_mins(10)).await;
        let again = fixture.list().await;
        assert!(first.iter().zip(&again).all(|(old, new)| Arc::ptr_eq(&old.description, &new.description)));
    }
    assert_eq!(fixture.count("") - before, 6);
}

#[tokio::test]
async fn aliases_are_followed_with_one_call_for_all_groups() {
    let fixture = Fixture::new([group("default"), group("latest"), group("numbered")]).await;
    let versions = ["m5.large", "m5.xlarge", "m5.2xlarge"].map(|name| json!({"instanceType": name}));
    fixture.set_template("lt-shared", 1, &versions[..2]);
    for (name, version) in [("default", None), ("latest", Some("$Latest")), ("numbered", Some("1"))] {
        fixture.set_fields(name, json!({"LaunchTemplate": {"LaunchTemplateId": "lt-shared", "Version": version}}));
    }
    let cores = |expected: [i64; 3]| {
        move |groups: &[GroupReading]| {
            priced(groups) && groups.iter().map(|it| it.description.template.capacity.cpu / 1000).eq(expected)
        }
    };
    fixture.list_until(cores([2, 4, 2])).await;
    assert_eq!(fixture.count("DescribeLaunchTemplateVersions"), 2);

    fixture.set_template("lt-shared", 2, versions);
    skip(Duration::from_mins(2)).await;
    fixture.list_until(cores([4, 8, 2])).await;
    assert_eq!(fixture.count("DescribeLaunchTemplateVersions"), 3);
}

#[tokio::test]
async fn a_read_is_one_call_whatever_has_expired_or_changed() {
    let fixture = Fixture::new([group("a")]).await;
    let listed = fixture.list_until(priced).await.remove(0);
    skip(Duration::from_hours(25)).await;
    fixture.cloud.with("a", |group| {
        group.machine = Machine::named("m5.large");
        group.resize(3);
    });
    let before = fixture.count("");
    let read = fixture.aws.read(&id("a")).await.unwrap();
    assert_eq!((read.size, fixture.count("") - before), (3, 1));
    assert!(Arc::ptr_eq(&listed.description, &read.description), "the old template stands until the next listing");
    fixture.describe_when(|it| it.template.capacity.cpu == 2000).await;
}

#[tokio::test]
async fn what_is_known_outlives_failing_look_ups() {
    let fixture = Fixture::new([group("a")]).await;
    let known = fixture.list_until(priced).await.remove(0).description;
    fixture.cloud.fail(CallKind::Lookup, Fault::Unavailable, usize::MAX);
    skip(Duration::from_hours(12)).await;
    fixture.list().await;
    skip(Duration::from_hours(13)).await;
    let failed = |_: &[GroupReading]| !fixture.cloud.calls(|call| call.fault.is_some()).is_empty();
    assert!(Arc::ptr_eq(&known, &fixture.list_until(failed).await[0].description));
}

#[tokio::test]
async fn look_ups_that_hang_hold_back_nothing_else() {
    let fixture = Fixture::new([group("fine"), Group { size: 1, capacity: 0, ..group("hanging") }]).await;
    fixture.fail("GetProducts", NEVER);
    fixture.cloud.intercept(|call, _| {
        (call.kind == CallKind::Lookup && call.group.as_deref() == Some("hanging")).then_some(NEVER)
    });
    let groups = fixture.list_until(|groups| groups[0].description.template.capacity.cpu > 0).await;
    assert_eq!((groups[0].description.hourly_price, groups[1].size), (None, 1));
    assert!(warns(&groups[1].description, "the size of a new node is unknown"));
}
