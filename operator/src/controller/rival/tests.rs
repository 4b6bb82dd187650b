//! The detector against a scripted API server, in virtual time.

use std::sync::{Arc, Mutex};

use jiff::SignedDuration;
use serde_json::{Value, json};

use super::*;

/// The answers about the two objects: each an object, or an HTTP status.
#[derive(Clone)]
struct Objects(Arc<Mutex<[Value; 2]>>);

impl Objects {
    async fn look_at(lease: Value, status: Value) -> (Self, RivalDetector) {
        let objects = Self(Arc::new(Mutex::new([lease, status])));
        let served = objects.clone();
        let api = ApiServer::scripted(move |request| {
            let answer = served.0.lock().unwrap()[usize::from(request.uri().path().ends_with(STATUS))].clone();
            (answer.as_u64().unwrap_or(200) as u16, answer.to_string().into())
        });
        (objects, RivalDetector::start(api).await)
    }

    fn set_lease(&self, lease: Value) {
        self.0.lock().unwrap()[0] = lease;
    }

    fn set_status(&self, status: Value) {
        self.0.lock().unwrap()[1] = status;
    }
}

fn ago(seconds: i64) -> Timestamp {
    Timestamp::now() - SignedDuration::from_secs(seconds)
}

/// A Lease that was written so many seconds ago, by a holder whose clock is `behind`.
fn lease(holder: &str, lasts: u32, age: i64, behind: i64) -> Value {
    let renewed = format!("{:.6}", ago(age + behind));
    let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": lasts, "renewTime": renewed});
    json!({"metadata": {"managedFields": [{"time": ago(age)}]}, "spec": spec})
}

fn status(age: i64) -> Value {
    let updated = ago(age).strftime("%F %T%.f +0000 UTC").to_string();
    json!({"metadata": {"managedFields": [{"time": ago(age)}], "annotations": {LAST_UPDATED: updated}}})
}

fn none() -> Value {
    json!(404)
}

fn word(rival: &RivalState) -> &'static str {
    match rival {
        RivalState::Absent => "absent",
        RivalState::Forbidden => "hidden",
        RivalState::Possible(_) => "possible",
        RivalState::Active(_) => "active",
    }
}

/// The next answer, and the seconds that it took.
async fn next(detector: &mut RivalDetector) -> (&'static str, u64) {
    let began = Instant::now();
    let state = timeout(Duration::from_hours(1), detector.changed()).await;
    (state.as_ref().map_or("unchanged", word), began.elapsed().as_secs())
}

#[tokio::test(start_paused = true)]
async fn the_first_look_tells_the_living_from_their_leftovers() {
    for (lease, status, expected) in [
        (none(), none(), "absent"),
        (lease("ca", 15, 2, 0), none(), "active"),
        (lease("ca", 15, 30, 0), status(35), "absent"),
        (lease("ca", 600, 120, 0), none(), "active"),
        (lease("", 15, 2, 0), status(3), "absent"),
        (lease("ca", 15, 2, 3600), none(), "possible"),
        (lease("ca", 15, 600, -3600), none(), "absent"),
        (none(), status(120), "active"),
        (none(), status(600), "absent"),
        (lease("ca", 15, 9000, 0), status(5), "active"),
        (json!(500), none(), "possible"),
        (none(), json!(429), "possible"),
        (json!(403), json!(403), "hidden"),
        (json!(403), status(5), "active"),
    ] {
        let (_, detector) = Objects::look_at(lease.clone(), status.clone()).await;
        assert_eq!(word(detector.state()), expected, "{lease} {status}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_start_is_seen_at_once_and_a_lease_expires_by_its_own_duration() {
    let (objects, mut detector) = Objects::look_at(none(), none()).await;
    objects.set_lease(lease("ca", 90, 0, 0));
    assert_eq!(next(&mut detector).await, ("active", 2));
    assert_eq!(next(&mut detector).await, ("absent", 90));
}

#[tokio::test(start_paused = true)]
async fn a_renewal_counts_whatever_the_holders_clock_says() {
    for behind in [3600, -3600] {
        let (objects, mut detector) = Objects::look_at(lease("ca", 16, 2, behind), none()).await;
        objects.set_lease(lease("ca", 16, 0, behind));
        assert_eq!(next(&mut detector).await, ("active", 2));
        assert_eq!(next(&mut detector).await, ("absent", 16));
    }
}

#[tokio::test(start_paused = true)]
async fn the_last_status_does_not_outlast_a_lease_that_was_let_go() {
    for released in [none(), lease("", 1, 0, 0)] {
        let (objects, mut detector) = Objects::look_at(lease("ca", 15, 1, 0), status(5)).await;
        objects.set_lease(released);
        objects.set_status(status(0));
        assert_eq!(next(&mut detector).await, ("absent", 2));
        assert_eq!(next(&mut detector).await.0, "unchanged");
        objects.set_status(status(-1));
        assert_eq!(next(&mut detector).await.0, "active");
    }
}

#[tokio::test(start_paused = true)]
async fn looks_that_keep_failing_are_doubt() {
    let (objects, mut detector) = Objects::look_at(none(), none()).await;
    objects.set_lease(json!(503));
    assert_eq!(next(&mut detector).await, ("possible", 6));
    objects.set_lease(none());
    assert_eq!(next(&mut detector).await, ("absent", 2));
}

#[test]
fn go_times_are_read_in_any_zone() {
    let noon = "2026-08-01T12:00:00Z".parse().ok();
    assert_eq!(go_time("2026-08-01 12:00:00.000 +0000 UTC"), noon);
    assert_eq!(go_time("2026-08-01 14:00:00 +0200 CEST m=+12.5"), noon);
    assert_eq!(go_time("yesterday"), None);
}
