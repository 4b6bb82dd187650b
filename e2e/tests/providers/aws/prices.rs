//! What each running instance costs.

use super::*;

/// Lists until the instances of the first group, oldest first, have these prices.
async fn until_prices(fixture: &Fixture, expected: &[Option<f64>]) {
    let ids = fixture.ids("a");
    let has_prices = |groups: &[GroupReading]| {
        let price = |id: &Name| groups[0].instances.iter().find(|instance| instance.id == *id)?.hourly_price;
        groups[0].description.hourly_price.is_some() && ids.iter().map(price).eq(expected.iter().copied())
    };
    fixture.list_until(has_prices).await;
}

/// A group of two types, whose second instance is of the second type.
async fn mixed(group: Group, on_demand_percent: u32) -> Fixture {
    let fixture = Fixture::new([Group { size: 2, ..group }]).await;
    fixture.mix("a", json!([{"InstanceType": "m5.xlarge"}, {"InstanceType": "c5.xlarge"}]), on_demand_percent);
    let second = fixture.ids("a")[1].to_string();
    fixture.endpoint.extras().member_fields.insert(second, json!({"InstanceType": "c5.xlarge"}));
    fixture
}

#[tokio::test]
async fn an_on_demand_instance_costs_what_its_own_type_does() {
    let fixture = mixed(group("a"), 100).await;
    until_prices(&fixture, &[Some(0.192), Some(0.17)]).await;
    assert_eq!((fixture.count("GetProducts"), fixture.count("DescribeInstances")), (2, 0));
}

#[tokio::test]
async fn a_spot_instance_costs_what_its_type_does_in_its_zone_with_no_further_call() {
    let zones = ["us-east-1a", "us-east-1c"].map(str::to_owned);
    let fixture = mixed(Group { spot: true, zones: zones.to_vec(), ..group("a") }, 0).await;
    fixture.cloud.with("a", |group| [group.instances[0].zone, group.instances[1].zone] = zones);
    until_prices(&fixture, &[Some(0.0576), Some(0.085)]).await;
    assert_eq!(["SpotPriceHistory", "GetProducts", "DescribeInstances"].map(|action| fixture.count(action)), [1, 0, 0]);
}

#[tokio::test]
async fn ec2_is_asked_once_which_instances_of_a_blend_are_spot() {
    let fixture = mixed(group("a"), 50).await;
    fixture.cloud.with("a", |group| group.instances[1].spot = true);
    until_prices(&fixture, &[Some(0.192), Some(0.051)]).await;
    for _ in 0..3 {
        skip(Duration::from_hours(12)).await;
        until_prices(&fixture, &[Some(0.192), Some(0.051)]).await;
    }
    assert_eq!(fixture.count("DescribeInstances"), 1);
}

#[tokio::test]
async fn if_ec2_does_not_tell_only_the_blend_is_known() {
    for fault in [Fault::Denied, Fault::Slow(Duration::from_hours(1))] {
        let fixture = mixed(group("a"), 50).await;
        fixture.fail("DescribeInstances", fault);
        fixture.list_until(|_| fixture.count("DescribeInstances") > 0).await;
        until_prices(&fixture, &[None, None]).await;
        assert_eq!(fixture.count("DescribeInstances"), 1);
    }
}

#[tokio::test]
async fn the_next_node_is_on_demand_until_the_base_is_filled() {
    for (base, is_on_demand) in [(3, true), (2, false)] {
        let fixture = Fixture::new([Group { size: 2, ..group("a") }]).await;
        fixture.set_template("lt-base", 1, [json!({"imageId": "ami-x86_64", "instanceType": "m5.xlarge"})]);
        let policy = json!({
            "LaunchTemplate": {"LaunchTemplateSpecification": {"LaunchTemplateId": "lt-base"}},
            "InstancesDistribution": {"OnDemandPercentageAboveBaseCapacity": 0, "OnDemandBaseCapacity": base},
        });
        fixture.set_fields("a", json!({"LaunchTemplate": null, "MixedInstancesPolicy": policy}));
        let has_price = |groups: &[GroupReading]| {
            groups[0].description.hourly_price.is_some_and(|price| (price == 0.192) == is_on_demand)
        };
        fixture.list_until(has_price).await;
    }
}
