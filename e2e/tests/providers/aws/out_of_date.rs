//! Which instances differ from what their group launches, and what it costs to know.

use super::*;

const ONE_FOR_TWO: &str = "it runs version 1 of the launch template, and its group launches version 2";
const LOOK_UP: &str = "DescribeLaunchTemplateVersions";

fn template(id: &str, version: &str) -> Value {
    json!({"LaunchTemplateId": id, "Version": version})
}

fn versions(count: usize) -> Vec<Value> {
    vec![json!({"instanceType": "m5.xlarge"}); count]
}

/// How each instance differs, oldest first, or an empty text.
fn differences(reading: &GroupReading) -> Vec<&str> {
    reading.instances.iter().map(|instance| instance.out_of_date.as_deref().unwrap_or_default()).collect()
}

impl Fixture {
    /// Adds an instance with these fields to the group `a`, and gives its id.
    fn launch(&self, fields: Value) -> String {
        let id = self.cloud.with("a", |group| group.launch_in(&group.zones[0].clone(), 1).remove(0));
        self.endpoint.extras().member_fields.insert(id.clone(), fields);
        id
    }

    fn launch_version(&self, version: &str) -> String {
        self.launch(json!({"LaunchTemplate": template("lt-a", version)}))
    }

    fn use_version(&self, version: &str) {
        self.set_fields("a", json!({"LaunchTemplate": template("lt-a", version)}));
    }

    async fn until_differences(&self, expected: &[&str]) -> GroupReading {
        let is_so = |groups: &[GroupReading]| {
            differences(&groups[0]) == expected && groups[0].description.launch_version.is_some()
        };
        self.list_until(is_so).await.remove(0)
    }
}

#[tokio::test]
async fn a_numbered_version_is_compared_with_no_look_up() {
    let fixture = Fixture::new([Group { size: 1, ..group("a") }]).await;
    fixture.fail(LOOK_UP, Fault::Denied);
    let before = fixture.until_differences(&[""]).await.description;
    fixture.cloud.with("a", |group| {
        group.release();
        group.resize(2);
    });
    assert_eq!(differences(&fixture.aws.read(&id("a")).await.unwrap()), [ONE_FOR_TWO, ""]);
    fixture.describe_when(|after| after.launch_version != before.launch_version).await;
    assert_eq!(fixture.count("DescribeInstances"), 0);
}

#[tokio::test]
async fn templates_and_configurations_are_told_apart_and_the_unknown_is_left_alone() {
    let fixture = Fixture::new([group("a")]).await;
    fixture.set_template("lt-a", 1, versions(2));
    fixture.use_version("2");
    fixture.launch(json!({"LaunchTemplate": null}));
    fixture.launch_version("$Latest");
    fixture.launch(json!({"LaunchTemplate": template("lt-b", "2")}));
    for name in ["old", "new"] {
        fixture.launch(json!({"LaunchTemplate": null, "LaunchConfigurationName": name}));
    }
    let configured = "it comes from a launch configuration, and its group has a launch template";
    let other = "it comes from another launch template than its group's";
    fixture.until_differences(&["", "", other, configured, configured]).await;

    fixture.set_fields("a", json!({"LaunchTemplate": null, "LaunchConfigurationName": "new"}));
    let templated = "it comes from a launch template, and its group has a launch configuration";
    let other = "it comes from another launch configuration than its group's";
    fixture.until_differences(&["", templated, templated, other, ""]).await;
}

#[tokio::test]
async fn an_instance_is_compared_with_the_override_of_its_type() {
    let fixture = Fixture::new([group("a")]).await;
    fixture.set_template("lt-arm", 1, versions(2));
    let arm = template("lt-arm", "$Latest");
    let overrides = json!([
        {"InstanceType": "m5.large", "ImageId": "ami-x86_64"},
        {"InstanceType": "m6g.large", "LaunchTemplateSpecification": arm},
    ]);
    fixture.mix("a", overrides, 100);
    for (instance_type, id, version, image) in [
        ("m5.large", "lt-base", "1", None),
        ("m5.large", "lt-base", "1", Some("ami-old")),
        ("m6g.large", "lt-arm", "2", None),
        ("m6g.large", "lt-arm", "1", None),
        ("c5.large", "lt-base", "1", None),
    ] {
        fixture
            .launch(json!({"InstanceType": instance_type, "LaunchTemplate": template(id, version), "ImageId": image}));
    }
    let image = "it runs the image ami-old, and its group launches ami-x86_64";
    fixture.until_differences(&["", image, "", ONE_FOR_TWO, "its group no longer launches c5.large"]).await;

    // None of the types meets these requirements today.
    let required = json!({"VCpuCount": {"Min": 8}, "MemoryMiB": {"Min": 1}});
    let overrides = json!([
        {"InstanceRequirements": required},
        {"InstanceRequirements": required, "LaunchTemplateSpecification": arm},
    ]);
    fixture.mix("a", overrides, 100);
    fixture.until_differences(&["", "", "", ONE_FOR_TWO, ""]).await;
}

#[tokio::test]
async fn a_new_instance_that_is_ahead_of_a_cached_alias_has_it_looked_up_again() {
    for alias in ["$Latest", "$Default"] {
        let fixture = Fixture::new([group("a")]).await;
        fixture.set_template("lt-a", 1, versions(1));
        fixture.use_version(alias);
        fixture.launch_version("1");
        let before = fixture.until_differences(&[""]).await.description;

        fixture.set_template("lt-a", 2, versions(2));
        fixture.launch_version("2");
        assert_eq!(differences(&fixture.aws.read(&id("a")).await.unwrap()), ["", ""]);
        let after = fixture.until_differences(&[ONE_FOR_TWO, ""]).await.description;
        assert_ne!(before.launch_version, after.launch_version);

        fixture.launch_version("2");
        fixture.until_differences(&[ONE_FOR_TWO, "", ""]).await;
        assert_eq!(fixture.count(LOOK_UP), 2, "{alias}");
    }
}

#[tokio::test]
async fn an_alias_that_moves_back_while_it_cannot_be_looked_up_stops_the_roll() {
    let fixture = Fixture::new([group("a")]).await;
    fixture.set_template("lt-a", 2, versions(2));
    fixture.use_version("$Default");
    fixture.launch_version("1");
    fixture.launch_version("2");
    fixture.until_differences(&[ONE_FOR_TWO, ""]).await;

    fixture.fail(LOOK_UP, Fault::Unavailable);
    fixture.set_template("lt-a", 1, versions(2));
    fixture.launch_version("1");
    assert_eq!(differences(&fixture.list().await[0]), ["", "", ""]);

    fixture.list_until(|_| !fixture.cloud.calls(|call| call.fault.is_some()).is_empty()).await;
    fixture.cloud.heal();
    skip(Duration::from_mins(2)).await;
    let two_for_one = "it runs version 2 of the launch template, and its group launches version 1";
    fixture.until_differences(&["", two_for_one, ""]).await;
}

#[tokio::test]
async fn an_alias_that_is_denied_or_behind_makes_nothing_out_of_date() {
    for is_denied in [true, false] {
        let fixture = Fixture::new([group("a")]).await;
        fixture.set_template("lt-a", 1, versions(if is_denied { 3 } else { 1 }));
        fixture.use_version("$Latest");
        fixture.launch_version("2");
        if is_denied {
            fixture.fail(LOOK_UP, Fault::Denied);
        }
        fixture.describe().await;
        let calls = fixture.count(LOOK_UP);
        assert_eq!((differences(&fixture.list().await[0]), fixture.count(LOOK_UP)), (vec![""], calls));
    }
}

/// A group of one instance, whose image comes from a parameter that holds `ami-1`.
async fn with_image_parameter() -> Fixture {
    let fixture = Fixture::new([group("a")]).await;
    fixture.set_template("lt-a", 1, [json!({"instanceType": "m5.xlarge", "imageId": "resolve:ssm:/nodes"})]);
    fixture.use_version("1");
    publish_and_launch(&fixture, "ami-1");
    fixture
}

fn publish_and_launch(fixture: &Fixture, image: &str) {
    let instance = fixture.launch_version("1");
    let mut extras = fixture.endpoint.extras();
    extras.parameters.insert("/nodes".to_owned(), image.to_owned());
    extras.instance_fields.insert(instance, json!({"imageId": image}));
}

#[tokio::test]
async fn an_image_parameter_is_followed_with_few_calls() {
    let fixture = with_image_parameter().await;
    let calls = || [LOOK_UP, "DescribeInstances"].map(|action| fixture.count(action));
    let first = fixture.until_differences(&[""]).await.description;

    fixture.endpoint.extras().parameters.insert("/nodes".to_owned(), "ami-2".to_owned());
    skip(Duration::from_mins(5)).await;
    let second = fixture.until_differences(&["it runs the image ami-1, and its group launches ami-2"]).await;
    assert_ne!(first.launch_version, second.description.launch_version);
    fixture.list().await;
    assert_eq!(calls(), [3, 1]);

    publish_and_launch(&fixture, "ami-3");
    let spares_the_new = |groups: &[GroupReading]| {
        assert_eq!(differences(&groups[0])[1], "");
        differences(&groups[0])[0].ends_with("ami-3")
    };
    fixture.list_until(spares_the_new).await;
    assert_eq!(calls(), [4, 2]);
}

#[tokio::test]
async fn an_image_that_may_not_be_looked_up_is_a_warning() {
    for denied in [LOOK_UP, "DescribeInstances"] {
        let fixture = with_image_parameter().await;
        fixture.endpoint.extras().parameters.clear();
        if denied != LOOK_UP {
            fixture.endpoint.extras().parameters.insert("/nodes".to_owned(), "ami-2".to_owned());
            fixture.fail(denied, Fault::Denied);
        }
        let description = fixture.describe_when(|it| warns(it, "a new image") && warns(it, denied)).await;
        assert_eq!((description.template.capacity.cpu, description.failed_lookups.len()), (4000, 0));
        let calls = fixture.count(denied);
        assert_eq!((differences(&fixture.list().await[0]), fixture.count(denied)), (vec![""], calls));
    }
}

#[tokio::test]
async fn managed_node_groups_and_warm_pools_are_counted_and_not_rolled() {
    let managed = tagged("managed", &[("eks:cluster-name", "prod"), ("eks:nodegroup-name", "web")]);
    let fixture = Fixture::new([managed, group("plain"), group("warm")].map(|it| Group { size: 1, ..it })).await;
    fixture.set_fields("warm", json!({"WarmPoolConfiguration": {"MinSize": 1}}));
    fixture.cloud.lock().groups.values_mut().for_each(Group::release);
    let groups = fixture.list().await;
    assert!(groups.iter().all(|group| differences(group) == [ONE_FOR_TWO]));
    assert_eq!(Vec::from_iter(groups.iter().map(|it| it.description.cannot_roll.is_some())), [true, false, true]);
}
