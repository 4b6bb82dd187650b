//! Which groups there are in one scope, such as a region, and when to list it again.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::{
    actuator::{denial::Denial, writes::LAUNCH_RETRY},
    cloud::{CloudError, GroupId, GroupSelector, Listing, retry::RetryState},
};

/// The least time between listings of one scope, however many policies arrive or groups are changing.
const MIN_LIST_INTERVAL: SignedDuration = SignedDuration::from_secs(1);
/// No listing waits long for prices, so the first one that lacks them is followed by another after this time.
const PRICE_LOOKUP_TIME: SignedDuration = SignedDuration::from_secs(2);

/// What is known of one scope.
#[derive(Debug, Default)]
pub(super) struct Discovery {
    /// The selectors of the scope's policies.
    pub selectors: Vec<GroupSelector>,
    /// The selectors of the last listing that succeeded.
    pub listed_selectors: Vec<GroupSelector>,
    /// The groups in that listing, with their tags.
    pub groups: BTreeMap<GroupId, BTreeMap<String, String>>,
    /// Listings that fail, or reads that are throttled by a limit that the scope's groups share.
    pub retry: Option<RetryState>,
    /// The groups share their credentials, so a launch that is denied in one is not tried in the others.
    pub launch_denial: Denial,
    /// Whether the next listing is wanted as soon as possible, rather than after the refresh interval.
    pub list_early: bool,
    /// Whether the last listing lacked a price that may yet come.
    awaits_prices: bool,
    /// When to list again for those prices.
    prices_due: Option<Timestamp>,
    last_started: Option<Timestamp>,
    /// Whether a listing has begun and not ended.
    pub in_flight: bool,
}

impl Discovery {
    /// Whether the cloud has answered for this selector, or has kept failing to.
    pub fn has_answered(&self, selector: &GroupSelector) -> bool {
        self.listed_selectors.contains(selector) || self.lasting_error().is_some()
    }

    /// The error of listings that have been failing for more than a moment.
    pub fn lasting_error(&self) -> Option<&CloudError> {
        self.retry.as_ref().filter(|retry| retry.is_lasting()).map(|retry| &retry.error)
    }

    /// Until when the cloud wants no reads at all.
    pub fn throttled_until(&self) -> Option<Timestamp> {
        self.retry.as_ref().filter(|retry| retry.is_throttling()).map(|retry| retry.retry_at)
    }

    /// Whether a launch is worth trying.
    pub fn may_launch(&self, now: Timestamp) -> bool {
        !self.launch_denial.is_within(LAUNCH_RETRY, now)
    }

    /// When the next listing is due, unless one is in flight.
    pub fn next_due(&self, refresh_interval: SignedDuration) -> Option<Timestamp> {
        let Some(last_started) = self.last_started else { return Some(Timestamp::MIN) };
        if self.in_flight {
            return None;
        }
        if let Some(retry) = &self.retry {
            return Some(retry.retry_at);
        }
        let has_new_selector = self.selectors.iter().any(|selector| !self.listed_selectors.contains(selector));
        if self.list_early || has_new_selector {
            return Some(last_started + MIN_LIST_INTERVAL);
        }
        let routine = last_started + refresh_interval.max(MIN_LIST_INTERVAL);
        Some(self.prices_due.map_or(routine, |due| due.min(routine)))
    }

    /// Records that a listing begins.
    pub fn start(&mut self, now: Timestamp) {
        self.in_flight = true;
        self.list_early = false;
        self.last_started = Some(now);
    }

    /// Takes a listing for these selectors, and returns whether the groups, their tags or the selectors have changed.
    pub fn succeeded(&mut self, selectors: Vec<GroupSelector>, listing: &Listing, now: Timestamp) -> bool {
        self.in_flight = false;
        // A read may have been throttled while this listing was in flight, and that pause still holds.
        self.retry.take_if(|retry| !retry.is_throttling() || retry.retry_at <= now);
        let awaits_prices = listing.groups.iter().any(|group| group.description.is_price_awaited);
        self.prices_due = (awaits_prices && !self.awaits_prices).then(|| now + PRICE_LOOKUP_TIME);
        self.awaits_prices = awaits_prices;
        let readable = listing.groups.iter().map(|group| (&group.id, &group.description.tags));
        let unreadable = listing.unreadable.iter().map(|group| (&group.id, &group.tags));
        let groups = readable.chain(unreadable).map(|(id, tags)| (id.clone(), tags.clone())).collect();
        let changed = groups != self.groups || selectors != self.listed_selectors;
        self.groups = groups;
        self.listed_selectors = selectors;
        changed
    }

    /// Takes a listing's failure. The groups of the last listing still stand.
    pub fn failed(&mut self, error: CloudError, now: Timestamp, rng: &mut fastrand::Rng) {
        self.in_flight = false;
        RetryState::record(&mut self.retry, error, now, rng);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::cloud::{Description, GroupReading, Scope};

    #[test]
    fn prices_that_are_awaited_cost_one_more_listing() {
        let group = GroupReading {
            id: GroupId { scope: Scope::new("cloud", "here"), name: "a".into() },
            size: 0,
            version: None,
            instances: Vec::new(),
            launch_failures: Vec::new(),
            description: Arc::new(Description { is_price_awaited: true, ..Description::default() }),
        };
        let listing = Listing { groups: vec![group], unreadable: Vec::new() };
        let (mut discovery, mut now) = (Discovery::default(), Timestamp::UNIX_EPOCH);
        for expected in [2, 62, 122] {
            discovery.start(now);
            discovery.succeeded(Vec::new(), &listing, now);
            now = discovery.next_due(SignedDuration::from_mins(1)).unwrap();
            assert_eq!(now.as_second(), expected);
        }
    }
}
