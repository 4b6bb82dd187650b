//! The capacity reservations that a group targets.

use super::*;

const ID: &str = "cr-1";
const LOOKUP: &str = "DescribeCapacityReservations";

fn target() -> Value {
    json!({"CapacityReservationSpecification": {
        "CapacityReservationPreference": "capacity-reservations-first",
        "CapacityReservationTarget": {"CapacityReservationIds": [ID]},
    }})
}

/// Has a group target a reservation that suits it, with so many unused places.
pub(super) fn reserve(fixture: &Fixture, group: &str, unused: u32) {
    let (machine, zone) = fixture.cloud.with(group, |group| (group.machine.name, group.zones[0].clone()));
    let reservation = json!({
        "instanceType": machine, "availabilityZone": zone, "instancePlatform": "Linux/UNIX",
        "state": "active", "availableInstanceCount": unused,
    });
    fixture.endpoint.extras().reservations.insert(ID.to_owned(), reservation);
    fixture.set_fields(group, target());
}

fn edit_reservation(fixture: &Fixture, field: &str, value: Value) {
    fixture.endpoint.extras().reservations.get_mut(ID).unwrap()[field] = value;
}

/// Two instances, of which the first is in a reservation with three unused places.
async fn reserved() -> Fixture {
    let fixture = Fixture::new([Group { size: 2, ..group("a") }]).await;
    reserve(&fixture, "a", 3);
    let first = fixture.ids("a")[0].to_string();
    fixture.endpoint.extras().instance_fields.insert(first, json!({"capacityReservationId": ID}));
    fixture
}

async fn until_reserved(fixture: &Fixture, size: u32, instances: usize) {
    let expected = &fixture.ids("a")[..instances];
    let holds = |groups: &[GroupReading]| {
        let reserved = groups[0].instances.iter().filter(|instance| instance.is_reserved);
        groups[0].description.reserved_size == size && reserved.map(|instance| &instance.id).eq(expected)
    };
    fixture.list_until(holds).await;
}

#[tokio::test]
async fn new_instances_use_up_the_room_before_ec2_is_asked_again() {
    let fixture = reserved().await;
    until_reserved(&fixture, 5, 1).await;
    let lookups = fixture.count(LOOKUP);
    fixture.list().await;
    fixture.cloud.with("a", |group| group.resize(4));
    assert_eq!(fixture.aws.read(&id("a")).await.unwrap().description.reserved_size, 5);
    assert_eq!(fixture.count(LOOKUP), lookups);

    // Someone else has taken the last place.
    edit_reservation(&fixture, "availableInstanceCount", json!(0));
    until_reserved(&fixture, 0, 1).await;
}

#[tokio::test]
async fn a_reservation_that_has_ended_or_gone_holds_nothing() {
    for is_listed in [true, false] {
        let fixture = reserved().await;
        until_reserved(&fixture, 5, 1).await;
        edit_reservation(&fixture, "state", json!("cancelled"));
        fixture.endpoint.extras().reservations.retain(|_, _| is_listed);
        skip(Duration::from_mins(5)).await;
        until_reserved(&fixture, 0, 0).await;
    }
}

#[tokio::test]
async fn room_that_the_next_instance_may_miss_does_not_count() {
    for (field, value) in
        [("instanceType", "c5.xlarge"), ("availabilityZone", "us-east-1f"), ("instancePlatform", "Windows")]
    {
        let fixture = reserved().await;
        edit_reservation(&fixture, field, json!(value));
        until_reserved(&fixture, 0, 1).await;
    }
    let fixture = reserved().await;
    fixture.cloud.with("a", |group| group.zones.push("us-east-1f".to_owned()));
    until_reserved(&fixture, 0, 1).await;
}

#[tokio::test]
async fn a_launch_template_can_name_the_reservation() {
    let fixture = reserved().await;
    let spec = json!({"capacityReservationTarget": {"capacityReservationId": ID}});
    fixture.set_template("lt-own", 1, [json!({"instanceType": "m5.xlarge", "capacityReservationSpecification": spec})]);
    fixture.set_fields("a", json!({"LaunchTemplate": {"LaunchTemplateId": "lt-own", "Version": "1"}}));
    until_reserved(&fixture, 5, 1).await;
}

#[tokio::test]
async fn every_instance_may_be_reserved_until_ec2_has_answered() {
    for action in [LOOKUP, "DescribeInstances"] {
        let fixture = reserved().await;
        fixture.fail(action, Fault::Unavailable);
        fixture.list_until(|_| fixture.count(action) > 0).await;
        let groups = fixture.list().await;
        assert!(groups[0].instances.iter().all(|instance| instance.is_reserved), "{action}");
    }
}
