//! Remembers look-ups, and keeps slow or failing ones from holding up their callers.
//!
//! A look-up runs in a task of its own, once however many ask. Callers wait for it only so long, and what comes
//! later is there for the next caller. A value outlives a failed refresh.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Mutex},
    time::Duration,
};

use nodetide_provider::{CloudError, CloudErrorKind};
use tokio::{
    sync::{Semaphore, watch},
    time::{Instant, timeout_at},
};

use crate::lock;

/// Look-ups of one kind that run at once. More would drain rate limits that the whole account shares.
const PARALLEL: usize = 8;
/// How long a caller waits for a look-up that has ended before, well or badly.
const REFRESH_WAIT: Duration = Duration::from_secs(1);
/// A refusal will be repeated until someone mends its cause.
const AFTER_REFUSAL: Duration = Duration::from_mins(5);
/// Entries that nobody asks for go after this long, which bounds the cache.
const UNUSED: Duration = Duration::from_hours(24);

/// How one kind of look-up is timed.
#[derive(Debug, Clone, Copy)]
pub(crate) struct CachePolicy {
    /// How long a value is trusted.
    pub ttl: Duration,
    /// How long after its start a first look-up is still waited for.
    pub first_wait: Duration,
    /// The pause after a failure that may pass by itself.
    pub after_failure: Duration,
    /// The pause after a denial.
    pub after_denial: Duration,
    /// Whether IAM can deny single keys. If not, one denial answers for all of them.
    pub denied_by_key: bool,
}

impl CachePolicy {
    /// For what a group's template cannot do without.
    pub const fn with_ttl(ttl: Duration) -> Self {
        Self {
            ttl,
            first_wait: Duration::from_secs(8),
            after_failure: Duration::from_secs(20),
            after_denial: Duration::from_mins(15),
            denied_by_key: false,
        }
    }
}

/// How long a caller may wait for a look-up.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Wait {
    /// No call and no time: it takes what is there.
    CachedOnly,
    /// It starts what is due, and waits until this time at the latest.
    Until(Instant),
}

impl Wait {
    /// Starts the same look-ups, and waits for none.
    pub fn without_delay(self) -> Self {
        match self {
            Self::CachedOnly => Self::CachedOnly,
            Self::Until(_) => Self::Until(Instant::now()),
        }
    }
}

/// Why a value is not known.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Unknown {
    /// No look-up has ended yet.
    Pending,
    /// Every look-up so far has failed, the last in this way.
    Failed(CloudError),
}

impl Unknown {
    /// For something that does not exist.
    pub fn missing(message: impl Into<String>) -> Self {
        Self::Failed(CloudError::new(CloudErrorKind::NotFound, message))
    }

    /// Whether the look-up failed in this way.
    pub fn is(&self, kind: CloudErrorKind) -> bool {
        matches!(self, Self::Failed(error) if error.kind == kind)
    }

    /// Whether the value may come with nobody's help.
    pub fn may_pass(&self) -> bool {
        match self {
            Self::Pending => true,
            Self::Failed(error) => matches!(error.kind, CloudErrorKind::Unavailable | CloudErrorKind::Throttled(_)),
        }
    }

    /// A warning that says what is lost and why.
    pub fn warning(&self, loss: &str) -> String {
        match self {
            Self::Pending => format!("{loss}: AWS has not answered yet"),
            Self::Failed(error) => format!("{loss}: {error}"),
        }
    }
}

/// The look-ups of one kind.
pub(crate) struct Cache<K, V>(Arc<Shared<K, V>>);

struct Shared<K, V> {
    policy: CachePolicy,
    slots: Semaphore,
    entries: Mutex<HashMap<K, Entry<V>>>,
    /// A denial that holds for every key, and until when it is believed.
    denial: Mutex<Option<(CloudError, Instant)>>,
}

struct Entry<V> {
    known: Result<V, Unknown>,
    due: Instant,
    used: Instant,
    /// When the latest look-up began, if it gave a value.
    answered_as_of: Option<Instant>,
    in_flight: Option<InFlight>,
}

/// A look-up that has been started.
#[derive(Clone)]
struct InFlight {
    /// Closes when the look-up ends, however it ends.
    done: watch::Receiver<()>,
    /// Nobody waits for it beyond this.
    wait_until: Instant,
}

impl<K: Clone + Eq + Hash + Send + Sync + 'static, V: Clone + Send + 'static> Cache<K, V> {
    /// An empty cache.
    pub fn new(policy: CachePolicy) -> Self {
        let slots = Semaphore::new(PARALLEL);
        Self(Arc::new(Shared { policy, slots, entries: Mutex::default(), denial: Mutex::default() }))
    }

    /// The value of one key. `fetch` is only polled if the key is due.
    pub async fn get(
        &self,
        key: K,
        wait: Wait,
        fetch: impl Future<Output = Result<V, CloudError>> + Send + 'static,
    ) -> Result<V, Unknown> {
        let fetch_one = |keys: Vec<K>| async move { Ok(keys.into_iter().zip([fetch.await?]).collect()) };
        self.get_many(&[key], wait, fetch_one).await.pop().unwrap_or(Err(Unknown::Pending))
    }

    /// The values of these keys, in order. `fetch` is given those that are due, and leaves out what does not exist.
    pub async fn get_many<F>(&self, keys: &[K], wait: Wait, fetch: impl FnOnce(Vec<K>) -> F) -> Vec<Result<V, Unknown>>
    where
        F: Future<Output = Result<HashMap<K, V>, CloudError>> + Send + 'static,
    {
        if let Wait::Until(deadline) = wait {
            let (done_sender, done) = watch::channel(());
            let due = self.0.claim(keys, &done);
            if !due.is_empty() {
                tokio::spawn(self.0.clone().look_up(due.clone(), Box::pin(fetch(due)), done_sender));
            }
            let in_flight: Vec<_> = {
                let entries = lock(&self.0.entries);
                keys.iter().filter_map(|key| entries.get(key)?.in_flight.clone()).collect()
            };
            for InFlight { mut done, wait_until } in in_flight {
                let until = deadline.min(wait_until);
                if Instant::now() < until {
                    // Whether it has ended or is late, the entry says what is known.
                    let _ = timeout_at(until, done.changed()).await;
                }
            }
        }
        let entries = lock(&self.0.entries);
        keys.iter().map(|key| entries.get(key).map_or(Err(Unknown::Pending), |entry| entry.known.clone())).collect()
    }

    /// Makes a key due if its value was asked for before this time. The pause after a failure still holds.
    pub fn expire_if_older(&self, key: &K, time: Instant) {
        if let Some(entry) = lock(&self.0.entries).get_mut(key)
            && entry.answered_as_of.is_some_and(|asked_at| asked_at < time)
        {
            entry.due = time;
        }
    }

    /// The denial that the latest look-up met, if it holds for every key.
    pub fn denial(&self) -> Option<CloudError> {
        lock(&self.0.denial).clone().map(|(error, _)| error)
    }
}

impl<K: Clone + Eq + Hash, V> Shared<K, V> {
    /// Marks the keys that are due as being looked up until `done` closes, and returns them.
    fn claim(&self, keys: &[K], done: &watch::Receiver<()>) -> Vec<K> {
        let now = Instant::now();
        let mut entries = lock(&self.entries);
        let mut due = Vec::new();
        for key in keys {
            let new_entry =
                || Entry { known: Err(Unknown::Pending), due: now, used: now, answered_as_of: None, in_flight: None };
            let entry = entries.entry(key.clone()).or_insert_with(new_entry);
            entry.used = now;
            entry.in_flight.take_if(|in_flight| in_flight.done.has_changed().is_err());
            if entry.in_flight.is_none() && entry.due <= now {
                let is_first = matches!(entry.known, Err(Unknown::Pending));
                let wait = if is_first { self.policy.first_wait } else { REFRESH_WAIT };
                entry.in_flight = Some(InFlight { done: done.clone(), wait_until: now + wait });
                due.push(key.clone());
            }
        }
        if !due.is_empty() {
            entries.retain(|_, entry| now < entry.used + UNUSED);
        }
        due
    }

    async fn look_up(
        self: Arc<Self>,
        keys: Vec<K>,
        fetch: impl Future<Output = Result<HashMap<K, V>, CloudError>>,
        _done: watch::Sender<()>,
    ) {
        let _slot = self.slots.acquire().await;
        let asked_at = Instant::now();
        let denial_in_force = lock(&self.denial).clone().filter(|(_, until)| Instant::now() < *until);
        let mut outcome = match denial_in_force {
            Some(denial) => Err(denial),
            None => self.record_outcome(fetch.await),
        };
        let now = Instant::now();
        let mut entries = lock(&self.entries);
        for key in keys {
            let Some(entry) = entries.get_mut(&key) else { continue };
            let (known, due) = match outcome.as_mut().map(|values| values.remove(&key)) {
                Ok(Some(value)) => (Ok(value), now + self.policy.ttl),
                Ok(None) => {
                    (Err(Unknown::missing("AWS lists none")), now + AFTER_REFUSAL.max(self.policy.after_failure))
                }
                Err((error, due)) => (Err(Unknown::Failed(error.clone())), *due),
            };
            entry.due = due;
            entry.answered_as_of = known.is_ok().then_some(asked_at);
            // A failure never replaces a value.
            if known.is_ok() || entry.known.is_err() {
                entry.known = known;
            }
        }
    }

    /// Keeps track of denials, and adds to a failure when to try again.
    fn record_outcome<T>(&self, outcome: Result<T, CloudError>) -> Result<T, (CloudError, Instant)> {
        let error = match outcome {
            Ok(values) => {
                *lock(&self.denial) = None;
                return Ok(values);
            }
            Err(error) => error,
        };
        tracing::debug!(%error, "a look-up failed");
        let pause = match error.kind {
            CloudErrorKind::Denied => self.policy.after_denial,
            CloudErrorKind::NotFound | CloudErrorKind::Rejected => AFTER_REFUSAL.max(self.policy.after_failure),
            CloudErrorKind::Throttled(Some(wait)) => wait.unsigned_abs().max(self.policy.after_failure),
            _ => self.policy.after_failure,
        };
        let failure = (error, Instant::now() + pause);
        if failure.0.kind == CloudErrorKind::Denied && !self.policy.denied_by_key {
            *lock(&self.denial) = Some(failure.clone());
        }
        Err(failure)
    }
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use tokio::time::{advance, sleep};

    use super::*;

    const CACHE_POLICY: CachePolicy = CachePolicy::with_ttl(Duration::from_hours(1));

    fn patient() -> Wait {
        Wait::Until(Instant::now() + Duration::from_mins(1))
    }

    fn failure(kind: CloudErrorKind) -> CloudError {
        CloudError::new(kind, "no")
    }

    #[tokio::test(start_paused = true)]
    async fn a_value_is_kept_for_its_lifetime_and_through_a_failed_refresh() {
        let cache = Cache::new(CACHE_POLICY);
        assert_eq!(cache.get("a", patient(), ready(Ok(1))).await, Ok(1));
        assert_eq!(cache.get("a", patient(), ready(Ok(2))).await, Ok(1));
        advance(CACHE_POLICY.ttl).await;
        assert_eq!(cache.get("a", Wait::CachedOnly, ready(Ok(3))).await, Ok(1));
        assert_eq!(cache.get("a", patient(), ready(Err(failure(CloudErrorKind::Unavailable)))).await, Ok(1));
        assert_eq!(cache.get("a", patient(), ready(Ok(4))).await, Ok(1));
        advance(CACHE_POLICY.after_failure).await;
        assert_eq!(cache.get("a", patient(), ready(Ok(5))).await, Ok(5));
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_look_up_is_waited_for_once_and_lands_later() {
        let (cache, start) = (Cache::new(CACHE_POLICY), Instant::now());
        let slow = async {
            sleep(CACHE_POLICY.first_wait * 2).await;
            Ok(1)
        };
        assert_eq!(cache.get("a", patient(), slow).await, Err(Unknown::Pending));
        assert_eq!(cache.get("a", patient(), ready(Ok(2))).await, Err(Unknown::Pending));
        assert_eq!(cache.get("b", patient(), ready(Ok(3))).await, Ok(3));
        assert_eq!(start.elapsed(), CACHE_POLICY.first_wait);
        sleep(CACHE_POLICY.first_wait * 2).await;
        assert_eq!(cache.get("a", Wait::CachedOnly, ready(Ok(4))).await, Ok(1));
    }

    #[tokio::test(start_paused = true)]
    async fn one_denial_answers_for_every_key_until_it_lapses() {
        let (cache, denied) = (Cache::new(CACHE_POLICY), failure(CloudErrorKind::Denied));
        assert_eq!(cache.get("a", patient(), ready(Err(denied.clone()))).await, Err(Unknown::Failed(denied.clone())));
        assert_eq!(cache.get("b", patient(), ready(Ok(1))).await, Err(Unknown::Failed(denied)));
        advance(CACHE_POLICY.after_denial).await;
        assert_eq!(cache.get("b", patient(), ready(Ok(2))).await, Ok(2));
        assert_eq!(cache.denial(), None);
    }
}
