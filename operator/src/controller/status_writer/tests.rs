//! When a status is written, and when it counts as stored.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::*;
use crate::client::election::Term;

type Status = AutoscalerConfigStatus;

fn status(summary: &str) -> Status {
    Status { summary: summary.into(), ..Status::default() }
}

fn watched(version: &str, summary: &str) -> AutoscalerConfig {
    let metadata = json!({"name": "default", "uid": "one", "resourceVersion": version});
    serde_json::from_value(json!({"metadata": metadata, "spec": {}, "status": status(summary)})).unwrap()
}

fn tracking(object: &AutoscalerConfig) -> StatusWriter<AutoscalerConfig> {
    let mut statuses = StatusWriter::new();
    statuses.track([object]);
    statuses
}

fn write(outcome: Outcome<Status>) -> StatusWrite<Status> {
    let Outcome::Write(write) = outcome else { panic!("{outcome:?} is no write") };
    write
}

#[test]
fn routine_statuses_are_rendered_only_when_due() {
    let (object, start) = (watched("9", "a"), Instant::now());
    let mut statuses = tracking(&object);
    assert_eq!(statuses.next_due(), None);
    statuses.mark_dirty(start);
    assert_eq!(statuses.poll(&object, false, start, |_| panic!("rendered early")), Outcome::NotYet);
    assert_eq!(statuses.poll(&object, false, start + DEBOUNCE, |_| status("a")), Outcome::Stored);
    assert_eq!(statuses.next_due(), None);
    statuses.mark_dirty(start + DEBOUNCE);
    assert_eq!(statuses.next_due(), Some(start + DEBOUNCE + MIN_INTERVAL));
}

#[test]
fn a_change_brings_a_later_rendering_forward_but_not_a_retry() {
    let (object, now) = (watched("9", "a"), Instant::now());
    let mut statuses = tracking(&object);
    statuses.render_by(now + MIN_INTERVAL * 10);
    statuses.mark_one_dirty("another", now);
    assert_eq!(statuses.next_due(), Some(now + MIN_INTERVAL * 10));
    statuses.mark_one_dirty("default", now);
    assert_eq!(statuses.next_due(), Some(now + DEBOUNCE));

    let failed = write(statuses.poll(&object, true, now, |_| status("b")));
    statuses.finished(failed, Err(ApiError::timed_out()), now + MIN_INTERVAL * 5);
    let retry = statuses.next_due();
    statuses.mark_dirty(now);
    assert_eq!(statuses.next_due(), retry);
}

#[test]
fn a_watched_object_is_checked_only_in_a_new_version() {
    let (object, now) = (watched("9", "a"), Instant::now());
    let mut statuses = tracking(&object);
    statuses.note_versions([&object], now);
    assert_eq!(statuses.poll(&object, false, now + DEBOUNCE, |_| status("a")), Outcome::Stored);
    statuses.note_versions([&object], now);
    assert_eq!(statuses.next_due(), None);
    statuses.note_versions([&watched("10", "edited")], now);
    assert!(statuses.next_due().is_some());
}

#[test]
fn an_urgent_status_waits_only_for_the_write_before_it() {
    let (object, now) = (watched("9", "a"), Instant::now());
    let mut statuses = tracking(&object);
    let first = write(statuses.poll(&object, true, now, |_| status("b")));
    assert_eq!(statuses.poll(&object, true, now, |_| status("c")), Outcome::NotYet);
    assert!(statuses.finished(first, Ok("10".into()), now));
    assert_eq!(write(statuses.poll(&object, true, now, |_| status("c"))).version, "10");
}

#[test]
fn a_lagging_watch_never_makes_a_status_look_stored() {
    let (object, now) = (watched("9", "a"), Instant::now());
    let mut statuses = tracking(&object);
    let first = write(statuses.poll(&object, true, now, |_| status("b")));
    statuses.finished(first, Ok("10".into()), now);
    assert_eq!(statuses.poll(&object, true, now, |_| status("b")), Outcome::Stored);
    write(statuses.poll(&object, true, now, |_| status("a")));
}

#[test]
fn a_status_that_someone_else_changed_is_written_again() {
    let (object, now) = (watched("9", "a"), Instant::now());
    let mut statuses = tracking(&object);
    let first = write(statuses.poll(&object, true, now, |_| status("b")));
    statuses.finished(first, Ok("10".into()), now);
    assert_eq!(write(statuses.poll(&watched("11", "theirs"), true, now, |_| status("b"))).version, "11");
}

#[test]
fn after_a_lost_reply_even_the_old_status_is_written_but_not_at_once() {
    let (object, now) = (watched("9", "a"), Instant::now());
    let mut statuses = tracking(&object);
    let lost = write(statuses.poll(&object, true, now, |_| status("b")));
    assert!(!statuses.finished(lost, Err(ApiError::timed_out()), now));
    assert_eq!(statuses.poll(&object, true, now, |_| status("a")), Outcome::NotYet);
    write(statuses.poll(&object, true, now + MIN_INTERVAL, |_| status("a")));
}

#[test]
fn a_write_says_nothing_of_a_later_object_of_the_same_name() {
    let (mut object, now) = (watched("9", "a"), Instant::now());
    let mut statuses = tracking(&object);
    let first = write(statuses.poll(&object, true, now, |_| status("b")));
    object.metadata.uid = Some("two".into());
    statuses.track([&object]);
    assert!(!statuses.finished(first, Ok("10".into()), now));
}

#[tokio::test]
async fn a_conflict_is_retried_by_the_leader_and_not_by_a_deposed_one() {
    for deposed in [false, true] {
        let (term, versions) = (Term::without_election(), Arc::new(Mutex::new(Vec::new())));
        let (ended, named) = (term.clone(), versions.clone());
        let api = ApiServer::scripted(move |request| {
            let latest = json!(watched("20", "newer")).to_string().into();
            if request.method() == "GET" {
                if deposed {
                    ended.end();
                }
                return (200, latest);
            }
            let version = serde_json::from_slice::<Value>(request.body()).unwrap()[0]["value"].take();
            named.lock().unwrap().push(version.clone());
            if version == "20" { (200, latest) } else { (409, "conflict".into()) }
        });
        let object = watched("9", "a");
        let write = write(tracking(&object).poll(&object, true, Instant::now(), |_| status("b")));
        let outcome = term.fence(send::<AutoscalerConfig>(&api, &write)).await;
        assert_eq!(outcome.is_some_and(|outcome| outcome.is_ok()), !deposed);
        assert_eq!(*versions.lock().unwrap(), ["9", "20"][..if deposed { 1 } else { 2 }]);
    }
}
