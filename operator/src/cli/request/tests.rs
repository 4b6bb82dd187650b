//! The follower against a scripted API server, in virtual time.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use serde_json::Value;

use super::*;

fn node(annotations: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a", "uid": "1", "annotations": annotations}})
}

fn requested() -> Value {
    node(json!({REPLACE_ANNOTATION: "true"}))
}

fn refusal(code: u16, reason: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": reason,
    })
}

/// Follows a replacement while the node reads as each of these in turn, and then as the last. All else is forbidden.
async fn follow(reads: Vec<Value>) -> (Result<Ending, String>, Vec<String>) {
    let count = Arc::new(AtomicUsize::new(0));
    let api = ApiServer::scripted(move |request| {
        let answer = match request.uri().path() {
            "/api/v1/nodes/a" => reads[count.fetch_add(1, Ordering::Relaxed).min(reads.len() - 1)].clone(),
            _ => refusal(403, "Forbidden"),
        };
        (answer["code"].as_u64().unwrap_or(200) as u16, answer.to_string().into())
    });
    let before = serde_json::from_value(node(json!({}))).unwrap();
    let mut lines = Vec::new();
    let say = |line: &str| {
        lines.push(line.to_owned());
        Ok(())
    };
    let ending = Follower::new(&api, Request::Replace, &before, say).follow().await;
    (ending.map_err(|error| error.to_string()), lines)
}

#[tokio::test(start_paused = true)]
async fn the_right_to_read_the_node_is_enough_and_a_short_outage_is_sat_out() {
    let drained = node(json!({REPLACE_ANNOTATION: "true", "nodetide.io/drained": "true"}));
    let reads = vec![requested(), refusal(503, "Unavailable"), drained.clone(), drained, refusal(404, "NotFound")];
    let (ending, lines) = follow(reads).await;
    assert_eq!(ending, Ok(Ending::Gone));
    assert!(lines[0].starts_with("you may not list events"));
    assert_eq!(lines[1..], ["it is drained, and its instance is being terminated"]);
}

#[tokio::test(start_paused = true)]
async fn a_new_node_of_the_same_name_means_that_the_old_one_has_gone() {
    let mut namesake = node(json!({}));
    namesake["metadata"]["uid"] = json!("2");
    assert_eq!(follow(vec![requested(), namesake]).await.0, Ok(Ending::Gone));
}

#[tokio::test(start_paused = true)]
async fn the_wait_ends_when_nothing_can_come_of_it() {
    assert_eq!(follow(vec![requested()]).await.0, Ok(Ending::Unanswered));
    for (last_read, error) in [
        (node(json!({})), "the request for node a was withdrawn"),
        (node(json!({REMOVE_ANNOTATION: "true"})), "someone has since requested the removal of node a instead"),
        (refusal(503, "Unavailable"), "cannot read node a, whose request stands"),
    ] {
        assert_eq!(follow(vec![requested(), last_read]).await.0, Err(error.to_owned()));
    }
}

#[test]
fn a_name_cannot_reach_into_the_url() {
    assert_eq!(parse_node_name("ip-10-0-1-7.ec2.internal").as_deref(), Ok("ip-10-0-1-7.ec2.internal"));
    for name in ["", "..", "a/status", "a?dryRun=All", "a b", "a%2F"] {
        assert!(parse_node_name(name).is_err(), "{name}");
    }
}
