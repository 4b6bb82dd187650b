//! Scale-in protection: what reads say of it, and setting it for many instances of which some refuse.

use nodetide_e2e::cloud::CallKind;
use nodetide_provider::CloudErrorKind::*;

use super::*;

const LAUNCH_HOOK: Duration = Duration::from_mins(30);

fn protected(fixture: &Fixture) -> usize {
    fixture.cloud.with("a", |group| group.instances.iter().filter(|instance| instance.protected).count())
}

#[tokio::test]
async fn a_group_that_protects_new_instances_says_so() {
    let fixture =
        Fixture::new([Group { size: 1, protects_new: true, ..group("a") }, Group { size: 1, ..group("b") }]).await;
    let groups = fixture.list().await;
    let seen: Vec<_> =
        groups.iter().map(|it| (it.description.protects_new_instances, it.instances[0].protected)).collect();
    assert_eq!(seen, [(true, true), (false, false)]);
}

#[tokio::test]
async fn only_an_instance_in_service_or_in_standby_accepts_protection() {
    let fixture = Fixture::new([group("a")]).await;
    for (refuses, states) in [
        (false, "InService EnteringStandby Standby"),
        (true, "Pending Pending:Wait Pending:Proceed Terminating:Wait Detaching Quarantined NotInventedYet"),
    ] {
        for state in states.split(' ') {
            fixture.set_fields("a", json!({"Instances": [{"InstanceId": "i-1", "LifecycleState": state}]}));
            assert_eq!(fixture.aws.read(&id("a")).await.unwrap().instances[0].refuses_protection, refuses, "{state}");
        }
    }
}

#[tokio::test]
async fn an_instance_that_has_left_or_refuses_is_skipped() {
    let listed_for = Duration::from_hours(1);
    let fixture = Fixture::new([Group { size: 70, pending_for: LAUNCH_HOOK, listed_for, ..group("a") }]).await;
    let mut ids = fixture.ids("a");
    fixture.aws.protect(&id("a"), &ids, true).await.unwrap();
    assert_eq!((protected(&fixture), fixture.count("SetInstanceProtection")), (70, 2));

    // One is terminating and its replacement pending. The id that is gone begins like all the others.
    fixture.cloud.with("a", |group| group.terminate(&ids[3], false));
    ids = fixture.ids("a");
    ids.insert(10, "i-000".into());
    fixture.aws.protect(&id("a"), &ids, false).await.unwrap();
    assert_eq!((protected(&fixture), fixture.count("SetInstanceProtection")), (1, 2 + 2 + 3));
    fixture.aws.protect(&id("a"), &ids, true).await.unwrap();
    assert_eq!(protected(&fixture), 70);
    fixture.aws.protect(&id("a"), &["i-gone".into()], true).await.unwrap();
}

#[tokio::test]
async fn an_instance_that_a_refusal_does_not_name_is_found_and_skipped() {
    let fixture = Fixture::new([Group { size: 48, ..group("a") }]).await;
    fixture.endpoint.extras().terse_refusals = true;
    let mut ids = fixture.ids("a");
    ids.insert(7, "i-gone".into());
    ids.push("i-gone-too".into());
    fixture.aws.protect(&id("a"), &ids, true).await.unwrap();
    assert_eq!(protected(&fixture), 48);
    assert!(fixture.count("SetInstanceProtection") < 25);
}

#[tokio::test]
async fn a_batch_that_hangs_does_not_hold_up_the_others() {
    let fixture = Fixture::new([Group { size: 400, ..group("a") }]).await;
    fixture.cloud.fail(CallKind::Protect, Fault::Slow(Duration::from_hours(1)), 1);
    let (group, ids) = (id("a"), fixture.ids("a"));
    let all_protected = async {
        while protected(&fixture) < 400 {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::select! {
        outcome = fixture.aws.protect(&group, &ids, true) => panic!("the first batch was waited for: {outcome:?}"),
        () = all_protected => {}
    }
}

#[tokio::test]
async fn it_is_a_refusal_only_if_no_batch_took_effect() {
    let fixture = Fixture::new([Group { size: 100, ..group("a") }]).await;
    let ids = fixture.ids("a");
    assert_eq!(fixture.aws.protect(&id("gone"), &ids, true).await.unwrap_err().kind, NotFound);
    for (denied_batches, kind, done) in [(2, Denied, 0), (1, Unavailable, 50)] {
        fixture.cloud.fail(CallKind::Protect, Fault::Denied, denied_batches);
        assert_eq!(fixture.aws.protect(&id("a"), &ids, true).await.unwrap_err().kind, kind);
        assert_eq!(protected(&fixture), done);
    }
}

#[tokio::test]
async fn a_resize_that_lands_late_takes_only_unprotected_instances() {
    let fixture = Fixture::new([Group { size: 1, ..group("a") }]).await;
    fixture.cloud.fail(CallKind::Resize, Fault::Late, 1);
    assert_eq!(fixture.aws.resize(&id("a"), 2, None).await.unwrap_err().kind, Unavailable);
    fixture.cloud.with("a", |group| group.pending_for = Duration::ZERO);
    fixture.aws.resize(&id("a"), 4, None).await.unwrap();
    let ids = fixture.ids("a");
    fixture.aws.protect(&id("a"), &ids[..3], true).await.unwrap();

    fixture.cloud.land_late_writes();
    let victims: Vec<_> =
        fixture.cloud.with("a", |it| it.terminations.iter().map(|it| it.instance.id.clone()).collect());
    assert_eq!((fixture.cloud.size("a"), victims), (2, vec![ids[3].to_string()]));
}
