//! The election's rules, and two replicas against a scripted API server in virtual time.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, Ordering},
};

use axum::body::Body;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::*;

fn held_by(identity: &str) -> Lease {
    Lease { spec: Some(claimed(LeaseSpec::default(), identity, Timestamp::UNIX_EPOCH)), ..Lease::default() }
}

#[test]
fn anothers_lease_is_waited_out_however_old_its_times_look() {
    assert!(!may_claim(&held_by("other"), "me", Duration::from_millis(14_999)));
    assert!(may_claim(&held_by("other"), "me", Duration::from_secs(15)));
}

#[test]
fn a_free_lease_or_our_own_is_claimed_at_once() {
    for lease in [Lease::default(), held_by(""), held_by("me")] {
        assert!(may_claim(&lease, "me", Duration::ZERO), "{lease:?}");
    }
}

#[test]
fn an_edited_duration_can_only_lengthen_the_wait() {
    for seconds in [-1, 1, 60] {
        let mut lease = held_by("other");
        lease.spec.as_mut().unwrap().lease_duration_seconds = Some(seconds);
        assert!(!may_claim(&lease, "me", RENEW_DEADLINE));
        assert_eq!(may_claim(&lease, "me", Duration::from_secs(20)), seconds < 20);
    }
}

#[test]
fn only_a_change_of_holder_is_a_transition() {
    let later = Timestamp::from_second(60).unwrap();
    let renewed = claimed(held_by("me").spec.unwrap(), "me", later);
    assert_eq!((renewed.lease_transitions, &renewed.renew_time), (Some(0), &Some(MicroTime(later))));
    assert_eq!(renewed.acquire_time, Some(MicroTime(Timestamp::UNIX_EPOCH)));
    let taken = claimed(renewed, "other", later);
    assert_eq!((taken.lease_transitions, taken.acquire_time), (Some(1), Some(MicroTime(later))));
}

/// The Lease, and the last resource version that was given out.
type Store = Arc<Mutex<(Option<Lease>, u32)>>;

struct Candidate {
    terms: watch::Receiver<Option<Term>>,
    cut_off: Arc<AtomicBool>,
    stop: CancellationToken,
    task: JoinHandle<()>,
}

impl Candidate {
    fn start(store: &Store, identity: &str) -> Self {
        let (store, cut_off) = (store.clone(), Arc::new(AtomicBool::new(false)));
        let is_cut_off = cut_off.clone();
        let api = ApiServer::scripted(move |request| match is_cut_off.load(Ordering::SeqCst) {
            true => (503, Body::empty()),
            false => answer(&store, &request),
        });
        let ((announce, terms), stop) = (watch::channel(None), CancellationToken::new());
        let (mut election, stopped) = (Election::new(&api, "default", "nodetide", identity, announce), stop.clone());
        let task = tokio::spawn(async move {
            stopped.run_until_cancelled(election.campaign()).await;
            election.resign().await.unwrap();
        });
        Self { terms, cut_off, stop, task }
    }

    fn term(&self) -> Option<Term> {
        self.terms.borrow().clone().filter(Term::holds)
    }
}

fn answer(store: &Store, request: &http::Request<Vec<u8>>) -> (u16, Body) {
    let (stored, version) = &mut *store.lock().unwrap();
    if request.method() != "GET" && (stored.is_some() || request.method() == "POST") {
        let mut new: Lease = serde_json::from_slice(request.body()).unwrap();
        if new.metadata.resource_version != stored.as_ref().and_then(|lease| lease.metadata.resource_version.clone()) {
            return (409, Body::empty());
        }
        *version += 1;
        new.metadata.resource_version = Some(version.to_string());
        *stored = Some(new);
    }
    stored.as_ref().map_or((404, Body::empty()), |lease| (200, serde_json::to_vec(lease).unwrap().into()))
}

/// A leader and a standby that have been so for a minute.
async fn pair(store: &Store) -> (Candidate, Candidate) {
    let leader = Candidate::start(store, "first");
    sleep(Duration::from_millis(100)).await;
    let (term, standby) = (leader.term().unwrap(), Candidate::start(store, "second"));
    assert_eq!(takeover(&leader, &standby).await, None);
    assert!(term.holds());
    (leader, standby)
}

/// How long the standby takes to lead, if it does within a minute. The two may never lead at once.
async fn takeover(leader: &Candidate, standby: &Candidate) -> Option<Duration> {
    let start = Instant::now();
    while start.elapsed() < Duration::from_secs(60) {
        if standby.term().is_some() {
            assert!(leader.term().is_none(), "there are two leaders");
            return Some(start.elapsed());
        }
        sleep(Duration::from_millis(50)).await;
    }
    None
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_resigns_is_followed_at_once() {
    let (leader, standby) = pair(&Store::default()).await;
    leader.stop.cancel();
    assert!(takeover(&leader, &standby).await.unwrap() < Duration::from_secs(1));
}

#[tokio::test(start_paused = true)]
async fn a_standby_that_stops_leaves_the_lease_alone() {
    let store = Store::default();
    let (_leader, standby) = pair(&store).await;
    standby.stop.cancel();
    standby.task.await.unwrap();
    assert_eq!(holder(store.lock().unwrap().0.as_ref().unwrap()).unwrap(), "first");
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_dies_is_waited_out() {
    let (leader, standby) = pair(&Store::default()).await;
    leader.task.abort();
    assert!((13..17).contains(&takeover(&leader, &standby).await.unwrap().as_secs()));
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_was_cut_off_comes_back_as_a_standby() {
    let (leader, standby) = pair(&Store::default()).await;
    leader.cut_off.store(true, Ordering::SeqCst);
    takeover(&leader, &standby).await.unwrap();
    leader.cut_off.store(false, Ordering::SeqCst);
    assert_eq!(takeover(&standby, &leader).await, None);
}

#[tokio::test(start_paused = true)]
async fn a_short_outage_keeps_the_term_and_a_long_one_starts_another() {
    let leader = Candidate::start(&Store::default(), "only");
    for (seconds, kept) in [(5, true), (11, false)] {
        sleep(Duration::from_secs(3)).await;
        let term = leader.term().unwrap();
        leader.cut_off.store(true, Ordering::SeqCst);
        sleep(Duration::from_secs(seconds)).await;
        leader.cut_off.store(false, Ordering::SeqCst);
        sleep(Duration::from_secs(10)).await;
        assert_eq!((term.holds(), leader.term().is_some()), (kept, true));
    }
}

#[tokio::test(start_paused = true)]
async fn a_deleted_lease_makes_no_second_leader() {
    let store = Store::default();
    let (leader, standby) = pair(&store).await;
    store.lock().unwrap().0 = None;
    assert_eq!(takeover(&leader, &standby).await, None);
    assert!(leader.term().is_some());
}
