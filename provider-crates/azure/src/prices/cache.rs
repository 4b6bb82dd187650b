//! Keeps each size's prices, and fetches them in the background so that no read ever waits for the price list.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use tokio::{
    sync::Semaphore,
    time::{Instant, sleep_until},
};
use url::Url;

use super::list::{self, Failure, Offer};
use crate::{Result, http::http_client, lock};

const TTL: Duration = Duration::from_hours(12);
/// The pause after a failure doubles from the first to the longest, since a firewall may block the list for good.
const FIRST_PAUSE: Duration = Duration::from_secs(15);
const LONGEST_PAUSE: Duration = Duration::from_hours(1);
const MAX_CONCURRENT_FETCHES: usize = 4;

/// A location in lower case, and a VM size as Azure spells it.
pub type Key = (String, String);

/// What is known of one size.
#[derive(Clone, Default)]
pub struct Entry {
    pub prices: HashMap<Offer, f64>,
    /// Whether the list has ever answered. If so, it has no price for an offer that is missing here.
    pub is_answered: bool,
    /// Why the latest fetch failed.
    pub failure: Option<String>,
    pause: Duration,
    due: Option<Instant>,
    is_in_flight: bool,
}

/// The prices from one endpoint.
pub struct PriceCache {
    endpoint: Url,
    client: OnceLock<Result<reqwest::Client>>,
    entries: Mutex<HashMap<Key, Entry>>,
    slots: Semaphore,
    throttled_until: Mutex<Option<Instant>>,
}

impl PriceCache {
    pub fn new(endpoint: Url) -> Self {
        let slots = Semaphore::new(MAX_CONCURRENT_FETCHES);
        Self { endpoint, client: OnceLock::new(), entries: Mutex::default(), slots, throttled_until: Mutex::default() }
    }

    /// What is known now. If a fetch is due, it is begun for a later caller.
    pub fn get(self: &Arc<Self>, key: Key) -> Entry {
        let mut entries = lock(&self.entries);
        let entry = entries.entry(key.clone()).or_default();
        if !entry.is_in_flight && entry.due.is_none_or(|due| due <= Instant::now()) {
            entry.is_in_flight = true;
            tokio::spawn(self.clone().refresh(key));
        }
        entry.clone()
    }

    async fn refresh(self: Arc<Self>, key: Key) {
        let outcome = self.fetch(&key).await;
        let mut entries = lock(&self.entries);
        let entry = entries.entry(key).or_default();
        match outcome {
            Ok(prices) => {
                // Sizes have dropped out of the list for days, so a price that is missing does not erase an old one.
                entry.pause = if prices.is_empty() { LONGEST_PAUSE } else { TTL };
                entry.prices.extend(prices);
                (entry.is_answered, entry.failure) = (true, None);
            }
            Err(Failure { message, .. }) => {
                tracing::debug!(error = message, "a look-up of prices failed");
                entry.pause = if entry.failure.is_some() { LONGEST_PAUSE.min(entry.pause * 2) } else { FIRST_PAUSE };
                entry.failure = Some(message);
            }
        }
        (entry.due, entry.is_in_flight) = (Some(Instant::now() + entry.pause), false);
    }

    async fn fetch(&self, (location, size): &Key) -> Result<HashMap<Offer, f64>, Failure> {
        let _slot = self.slots.acquire().await;
        let throttled_until = *lock(&self.throttled_until);
        if let Some(time) = throttled_until {
            sleep_until(time).await;
        }
        let client = self.client.get_or_init(|| http_client(self.endpoint.scheme() == "https"));
        let client = client.as_ref().map_err(|error| error.message.clone())?;
        let outcome = list::fetch(client, &self.endpoint, location, size).await;
        if let Err(Failure { pause: Some(pause), .. }) = &outcome {
            *lock(&self.throttled_until) = Some(Instant::now() + *pause);
        }
        outcome
    }
}
