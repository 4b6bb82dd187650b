//! The interruption queue, and lifecycle hooks.

use nodetide_core::model::InterruptionKind;
use nodetide_e2e::aws::{HOOK, QUEUE, spot_warning};
use nodetide_provider::{CloudErrorKind, InterruptionQueue, LifecycleHook, MessageContent, Poll};

use super::*;

pub(super) const AT_ONCE: Poll = Poll { wait: Duration::ZERO, redeliver_after: Duration::ZERO };

pub(super) fn queue() -> InterruptionQueue {
    InterruptionQueue { scope: scope(), name: QUEUE.into() }
}

#[tokio::test]
async fn a_message_comes_again_until_it_is_deleted() {
    let Fixture { aws, endpoint, cloud } = Fixture::new([]).await;
    let mut foreign = spot_warning("i-2");
    foreign["account"] = "210987654321".into();
    for body in ["x".repeat(1 << 20), foreign.to_string(), spot_warning("i-1").to_string()] {
        endpoint.with_queue(|queue| queue.send(body));
    }
    assert_eq!(aws.receive(&queue(), AT_ONCE).await.unwrap().len(), 3);
    let messages = aws.receive(&queue(), AT_ONCE).await.unwrap();
    assert_eq!([&messages[0].content, &messages[1].content], [&MessageContent::Unreadable, &MessageContent::Foreign]);
    let MessageContent::Notices(notices) = &messages[2].content else { panic!("{:?}", messages[2]) };
    assert_eq!((&*notices[0].instance, notices[0].notice.kind), ("i-1", InterruptionKind::SpotInterruption));

    for message in &messages {
        aws.delete_message(&queue(), &message.receipt).await.unwrap();
    }
    assert_eq!(aws.receive(&queue(), AT_ONCE).await.unwrap(), []);
    assert_eq!(cloud.calls(|call| call.action == "sqs:GetQueueUrl").len(), 1);
}

#[tokio::test]
async fn a_queue_that_is_missing_or_denied_is_an_error_until_it_is_put_right() {
    let fixture = Fixture::new([]).await;
    let missing = fixture.aws.receive(&queue(), AT_ONCE).await.unwrap_err();
    assert!(missing.message.starts_with("sqs:GetQueueUrl: QueueDoesNotExist"), "{missing}");
    fixture.endpoint.with_queue(|queue| queue.send("{}"));
    fixture.fail("ReceiveMessage", Fault::Denied);
    assert_eq!(fixture.aws.receive(&queue(), AT_ONCE).await.unwrap_err().kind, CloudErrorKind::Denied);
    fixture.cloud.heal();
    assert_eq!(fixture.aws.receive(&queue(), AT_ONCE).await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_hook_is_completed_by_its_instance_and_a_repeat_is_no_error() {
    let timeout = Duration::from_secs(600);
    let fixture = Fixture::new([Group { size: 1, hook_timeout: Some(timeout), ..group("a") }]).await;
    let hook = LifecycleHook { instance: fixture.ids("a").remove(0), name: HOOK.into() };
    let ended = || fixture.cloud.with("a", |group| group.terminations.len());
    fixture.aws.remove(&id("a"), std::slice::from_ref(&hook.instance), true).await.unwrap();
    assert_eq!(ended(), 0);
    for _ in 0..2 {
        fixture.aws.complete_hook(&id("a"), &hook).await.unwrap();
        assert_eq!(ended(), 1);
    }
    fixture.fail("CompleteLifecycleAction", Fault::Denied);
    assert_eq!(fixture.aws.complete_hook(&id("a"), &hook).await.unwrap_err().kind, CloudErrorKind::Denied);

    assert_eq!(fixture.aws.hook_timeout(&id("a"), HOOK).await, Ok(Some(timeout)));
    assert_eq!(fixture.aws.hook_timeout(&id("a"), "deleted").await, Ok(None));
    fixture.fail("DescribeLifecycleHooks", Fault::Denied);
    assert_eq!(fixture.aws.hook_timeout(&id("a"), HOOK).await, Ok(None));
}
