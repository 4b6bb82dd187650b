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
const REFRESH_PATIENCE: Duration = Duration::from_secs(1);
/// A refusal will be repeated until someone mends its cause.
const AFTER_REFUSAL: Duration = Duration::from_mins(5);
/// Entries that nobody asks for go after this long, which bounds the cache.
const UNUSED: Duration = Duration::from_hours(24);

/// How one kind of look-up is timed.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Timing {
    /// How long a value is trusted.
    pub lifetime: Duration,
    /// How long after its start a first look-up is still waited for.
    pub patience: Duration,
    /// The pause after a failure that may pass by itself.
    pub after_failure: Duration,
    /// The pause after a denial.
    pub after_denial: Duration,
    /// Whether IAM can deny single keys. If not, one denial answers for all of them.
    pub denied_by_key: bool,
}

impl Timing {
    /// For what a group's template cannot do without.
    pub const fn lasting(lifetime: Duration) -> Self {
        Self {
            lifetime,
            patience: Duration::from_secs(8),
            after_failure: Duration::from_secs(20),
            after_denial: Duration::from_mins(15),
            denied_by_key: false,
        }
    }
}

/// What a caller may spend on a look-up.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Effort {
    /// No call and no time: it takes what is there.
    Peek,
    /// It starts what is due, and waits until this time at the latest.
    Until(Instant),
}

/// Why a value is not known.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Gap {
    /// No look-up has ended yet.
    Pending,
    /// Every look-up so far has failed, the last in this way.
    Failed(CloudError),
}

impl Gap {
    /// The gap left by something that does not exist.
    pub fn missing(message: impl Into<String>) -> Self {
        Self::Failed(CloudError::new(CloudErrorKind::NotFound, message))
    }

    /// Whether the look-up failed in this way.
    pub fn is(&self, kind: CloudErrorKind) -> bool {
        matches!(self, Self::Failed(error) if error.kind == kind)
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
    timing: Timing,
    slots: Semaphore,
    entries: Mutex<HashMap<K, Entry<V>>>,
    /// A denial that holds for every key, and until when it is believed.
    denial: Mutex<Option<(CloudError, Instant)>>,
}

struct Entry<V> {
    known: Result<V, Gap>,
    due: Instant,
    used: Instant,
    /// Closes when the latest look-up ends, however it ends. Nobody waits for it beyond the time.
    flight: Option<(watch::Receiver<()>, Instant)>,
}

impl<K: Clone + Eq + Hash + Send + Sync + 'static, V: Clone + Send + 'static> Cache<K, V> {
    /// An empty cache.
    pub fn new(timing: Timing) -> Self {
        let slots = Semaphore::new(PARALLEL);
        Self(Arc::new(Shared { timing, slots, entries: Mutex::default(), denial: Mutex::default() }))
    }

    /// The value of one key. `fetch` is only polled if the key is due.
    pub async fn get(
        &self,
        key: K,
        effort: Effort,
        fetch: impl Future<Output = Result<V, CloudError>> + Send + 'static,
    ) -> Result<V, Gap> {
        let fetch_one = |keys: Vec<K>| async move { Ok(keys.into_iter().zip([fetch.await?]).collect()) };
        self.get_many(&[key], effort, fetch_one).await.pop().unwrap_or(Err(Gap::Pending))
    }

    /// The values of these keys, in order. `fetch` is given those that are due, and leaves out what does not exist.
    pub async fn get_many<F>(&self, keys: &[K], effort: Effort, fetch: impl FnOnce(Vec<K>) -> F) -> Vec<Result<V, Gap>>
    where
        F: Future<Output = Result<HashMap<K, V>, CloudError>> + Send + 'static,
    {
        if let Effort::Until(deadline) = effort {
            let (landed, flight) = watch::channel(());
            let due = self.0.claim(keys, &flight);
            if !due.is_empty() {
                tokio::spawn(self.0.clone().look_up(due.clone(), Box::pin(fetch(due)), landed));
            }
            let flights: Vec<_> = {
                let entries = lock(&self.0.entries);
                keys.iter().filter_map(|key| entries.get(key)?.flight.clone()).collect()
            };
            for (mut flight, patience) in flights {
                let _landed_or_late = timeout_at(deadline.min(patience), flight.changed()).await;
            }
        }
        let entries = lock(&self.0.entries);
        keys.iter().map(|key| entries.get(key).map_or(Err(Gap::Pending), |entry| entry.known.clone())).collect()
    }

    /// The denial that the latest look-up met, if it holds for every key.
    pub fn denial(&self) -> Option<CloudError> {
        lock(&self.0.denial).clone().map(|(error, _)| error)
    }
}

impl<K: Clone + Eq + Hash, V> Shared<K, V> {
    /// Puts the keys that are due on this flight, and returns them.
    fn claim(&self, keys: &[K], flight: &watch::Receiver<()>) -> Vec<K> {
        let (now, mut entries, mut due) = (Instant::now(), lock(&self.entries), Vec::new());
        for key in keys {
            let unknown = || Entry { known: Err(Gap::Pending), due: now, used: now, flight: None };
            let entry = entries.entry(key.clone()).or_insert_with(unknown);
            entry.used = now;
            entry.flight.take_if(|(flight, _)| flight.has_changed().is_err());
            if entry.flight.is_none() && entry.due <= now {
                let first = matches!(entry.known, Err(Gap::Pending));
                let patience = if first { self.timing.patience } else { REFRESH_PATIENCE };
                entry.flight = Some((flight.clone(), now + patience));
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
        _landed: watch::Sender<()>,
    ) {
        let _slot = self.slots.acquire().await;
        let standing = lock(&self.denial).clone().filter(|(_, until)| Instant::now() < *until);
        let mut outcome = match standing {
            Some(denial) => Err(denial),
            None => self.note(fetch.await),
        };
        let (now, mut entries) = (Instant::now(), lock(&self.entries));
        for key in keys {
            let Some(entry) = entries.get_mut(&key) else { continue };
            let (known, due) = match outcome.as_mut().map(|values| values.remove(&key)) {
                Ok(Some(value)) => (Ok(value), now + self.timing.lifetime),
                Ok(None) => (Err(Gap::missing("AWS lists none")), now + AFTER_REFUSAL.max(self.timing.after_failure)),
                Err((error, due)) => (Err(Gap::Failed(error.clone())), *due),
            };
            entry.due = due;
            if known.is_ok() || entry.known.is_err() {
                entry.known = known;
            }
        }
    }

    /// Keeps track of denials, and adds to a failure when to try again.
    fn note<T>(&self, outcome: Result<T, CloudError>) -> Result<T, (CloudError, Instant)> {
        let error = match outcome {
            Ok(values) => {
                *lock(&self.denial) = None;
                return Ok(values);
            }
            Err(error) => error,
        };
        tracing::debug!(%error, "a look-up failed");
        let pause = match error.kind {
            CloudErrorKind::Denied => self.timing.after_denial,
            CloudErrorKind::NotFound | CloudErrorKind::Rejected => AFTER_REFUSAL.max(self.timing.after_failure),
            CloudErrorKind::Throttled(Some(wait)) => wait.unsigned_abs().max(self.timing.after_failure),
            _ => self.timing.after_failure,
        };
        let failure = (error, Instant::now() + pause);
        if failure.0.kind == CloudErrorKind::Denied && !self.timing.denied_by_key {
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

    const TIMING: Timing = Timing::lasting(Duration::from_hours(1));

    fn patient() -> Effort {
        Effort::Until(Instant::now() + Duration::from_mins(1))
    }

    fn failure(kind: CloudErrorKind) -> CloudError {
        CloudError::new(kind, "no")
    }

    #[tokio::test(start_paused = true)]
    async fn a_value_is_kept_for_its_lifetime_and_through_a_failed_refresh() {
        let cache = Cache::new(TIMING);
        assert_eq!(cache.get("a", patient(), ready(Ok(1))).await, Ok(1));
        assert_eq!(cache.get("a", patient(), ready(Ok(2))).await, Ok(1));
        advance(TIMING.lifetime).await;
        assert_eq!(cache.get("a", Effort::Peek, ready(Ok(3))).await, Ok(1));
        assert_eq!(cache.get("a", patient(), ready(Err(failure(CloudErrorKind::Unavailable)))).await, Ok(1));
        assert_eq!(cache.get("a", patient(), ready(Ok(4))).await, Ok(1));
        advance(TIMING.after_failure).await;
        assert_eq!(cache.get("a", patient(), ready(Ok(5))).await, Ok(5));
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_look_up_is_waited_for_once_and_lands_later() {
        let (cache, start) = (Cache::new(TIMING), Instant::now());
        let slow = async {
            sleep(TIMING.patience * 2).await;
            Ok(1)
        };
        assert_eq!(cache.get("a", patient(), slow).await, Err(Gap::Pending));
        assert_eq!(cache.get("a", patient(), ready(Ok(2))).await, Err(Gap::Pending));
        assert_eq!(cache.get("b", patient(), ready(Ok(3))).await, Ok(3));
        assert_eq!(start.elapsed(), TIMING.patience);
        sleep(TIMING.patience * 2).await;
        assert_eq!(cache.get("a", Effort::Peek, ready(Ok(4))).await, Ok(1));
    }

    #[tokio::test(start_paused = true)]
    async fn one_denial_answers_for_every_key_until_it_lapses() {
        let (cache, denied) = (Cache::new(TIMING), failure(CloudErrorKind::Denied));
        assert_eq!(cache.get("a", patient(), ready(Err(denied.clone()))).await, Err(Gap::Failed(denied.clone())));
        assert_eq!(cache.get("b", patient(), ready(Ok(1))).await, Err(Gap::Failed(denied)));
        advance(TIMING.after_denial).await;
        assert_eq!(cache.get("b", patient(), ready(Ok(2))).await, Ok(2));
        assert_eq!(cache.denial(), None);
    }
}
