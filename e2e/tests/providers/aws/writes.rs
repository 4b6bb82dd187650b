//! Writes, and what their failures tell the core.

use aws_config::credential_process::CredentialProcessProvider;
use axum::{Router, http::StatusCode};
use nodetide_e2e::cloud::CallKind;
use nodetide_provider::CloudErrorKind::*;
use tokio::io::AsyncReadExt;

use super::*;

#[tokio::test]
async fn a_failed_write_is_sent_once_and_sorted_by_what_is_certain() {
    let fixture = Fixture::new([Group { size: 4, ..group("a") }]).await;
    let victim = &fixture.ids("a")[..1];
    let faults = [
        (Fault::Throttled(Duration::ZERO), Throttled(None), 4),
        (Fault::Denied, Denied, 4),
        (Fault::Unavailable, Unavailable, 4),
        (Fault::ReplyLost, Unavailable, 3),
    ];
    for (fault, kind, size) in faults {
        fixture.cloud.fail(CallKind::Remove, fault, 1);
        assert_eq!(fixture.aws.remove(&id("a"), victim, true).await.unwrap_err().kind, kind);
        assert_eq!(fixture.cloud.size("a"), size);
    }
    assert_eq!(fixture.count("TerminateInstanceInAutoScalingGroup"), faults.len());
}

#[tokio::test]
async fn bounds_and_missing_things_are_refusals() {
    let fixture = Fixture::new([Group { size: 2, min: 2, max: 3, ..group("a") }]).await;
    let (aws, a, ids) = (&fixture.aws, id("a"), fixture.ids("a"));
    for size in [1, 4, u32::MAX] {
        assert_eq!(aws.resize(&a, size, None).await.unwrap_err().kind, Rejected);
    }
    assert_eq!(aws.resize(&id("gone"), 1, None).await.unwrap_err().kind, NotFound);
    assert_eq!(aws.remove(&a, &["i-gone".into()], true).await.unwrap_err().kind, NotFound);
    assert_eq!(aws.remove(&a, &ids, false).await.unwrap_err().kind, Rejected);
    assert_eq!(aws.remove(&a, &ids[..1], true).await.unwrap_err().kind, Rejected);
    assert!(fixture.cloud.with("a", |group| group.terminations.is_empty()));

    aws.remove(&a, &ids[..1], false).await.unwrap();
    assert_eq!(fixture.cloud.with("a", |group| (group.size, group.terminations.len())), (2, 1));
}

#[tokio::test]
async fn a_connection_that_breaks_or_hangs_leaves_the_write_in_doubt() {
    for hangs in [false, true] {
        let (listener, aws) = listener().await;
        let server = async {
            let (mut connection, _) = listener.accept().await.unwrap();
            connection.read_u8().await.unwrap();
            if hangs {
                skip(Duration::from_secs(30)).await;
            }
            hangs.then_some(connection)
        };
        let group = id("a");
        let (outcome, _open) = tokio::join!(aws.resize(&group, 1, None), server);
        assert_eq!(outcome.unwrap_err().kind, Unavailable);
    }
}

#[tokio::test]
async fn without_credentials_nothing_is_sent_and_nothing_is_in_doubt() {
    let fixture = Fixture::new([group("a")]).await;
    let mut unsigned = config(fixture.endpoint.url()).await.into_builder();
    unsigned.set_credentials_provider(None);
    let error = Aws::new(unsigned.build()).resize(&id("a"), 1, None).await.unwrap_err();
    assert_eq!((error.kind, fixture.count("")), (Denied, 0), "{error}");
}

#[tokio::test]
async fn what_a_failing_credential_process_prints_is_not_passed_on() {
    let fixture = Fixture::new([group("a")]).await;
    let process = CredentialProcessProvider::new("echo SECRET >&2; exit 3".to_owned());
    let loader = aws_config::defaults(BehaviorVersion::latest()).empty_test_environment().region("us-east-1");
    let config = loader.endpoint_url(fixture.endpoint.url()).credentials_provider(process).load().await;
    let error = Aws::new(config).read(&id("a")).await.unwrap_err();
    assert!(error.message.contains("exit status: 3") && !error.message.contains("SECRET"), "{error}");
}

#[tokio::test]
async fn a_refusal_that_echoes_the_session_token_is_not_passed_on() {
    let (listener, aws) = listener().await;
    let refusal = "<ErrorResponse><Error><Code>SignatureDoesNotMatch</Code>\
        <Message>It should have been x-amz-security-token:SECRET</Message></Error></ErrorResponse>";
    tokio::spawn(axum::serve(listener, Router::new().fallback((StatusCode::FORBIDDEN, refusal))).into_future());
    let error = aws.read(&id("a")).await.unwrap_err();
    assert_eq!(error.kind, Denied);
    assert_eq!(error.message, "autoscaling:DescribeAutoScalingGroups: SignatureDoesNotMatch");
}
