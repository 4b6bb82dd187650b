//! Lists each scope that a policy points at, and remembers which groups are there.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::{
    actuator::{calls::CloudCall, writes::LAUNCH_RETRY},
    cloud::{CloudError, GroupId, GroupSelector, Listing, Scope, retry::RetryState},
};

/// The least time between listings of one scope, however many policies arrive or groups are busy.
const LISTING_GAP: SignedDuration = SignedDuration::from_secs(1);

/// What is known of one scope.
#[derive(Debug, Default)]
pub(super) struct Discovery {
    /// The selectors of its policies.
    pub wanted: Vec<GroupSelector>,
    /// The selectors of the last listing that succeeded.
    pub listed: Vec<GroupSelector>,
    /// The groups that it showed, with their tags.
    pub found: BTreeMap<GroupId, BTreeMap<String, String>>,
    /// Listings that fail, or reads that are throttled by a limit that its groups share.
    pub trouble: Option<RetryState>,
    /// When a launch was last denied and in what words, unless one has worked since. One denial answers for all groups.
    pub launch_denial: Option<(Timestamp, CloudError)>,
    last_call: Option<Timestamp>,
    calling: bool,
    /// Whether a listing is wanted before the refresh interval is over.
    hurried: bool,
}

impl Discovery {
    /// Asks for the next listing as soon as may be.
    pub fn hurry(&mut self) {
        self.hurried = true;
    }

    /// Whether a listing has been asked for already.
    pub fn is_listing_soon(&self) -> bool {
        self.hurried
    }

    /// Whether the cloud has answered for this selector, or has kept failing to.
    pub fn has_answered(&self, selector: &GroupSelector) -> bool {
        self.listed.contains(selector) || self.trouble.as_ref().is_some_and(RetryState::is_lasting)
    }

    /// Until when the cloud wants no reads at all.
    pub fn throttled_until(&self) -> Option<Timestamp> {
        self.trouble.as_ref().filter(|trouble| trouble.is_throttling()).map(|trouble| trouble.retry_at)
    }

    /// Whether a launch is worth trying.
    pub fn may_launch(&self, now: Timestamp) -> bool {
        self.launch_denial.as_ref().is_none_or(|(at, _)| now >= *at + LAUNCH_RETRY)
    }

    /// Takes the denial of a launch. The first words stay, so that status does not change with each.
    pub fn launch_denied(&mut self, error: &CloudError, now: Timestamp) {
        self.launch_denial.get_or_insert_with(|| (now, error.clone())).0 = now;
    }

    /// When the next listing is due, unless one is under way.
    pub fn due(&self, refresh_interval: SignedDuration) -> Option<Timestamp> {
        let Some(last) = self.last_call else { return Some(Timestamp::MIN) };
        let hurried = self.hurried || self.wanted.iter().any(|selector| !self.listed.contains(selector));
        let pause = if hurried { LISTING_GAP } else { refresh_interval.max(LISTING_GAP) };
        (!self.calling).then(|| self.trouble.as_ref().map_or(last + pause, |trouble| trouble.retry_at))
    }

    /// Starts a listing.
    pub fn call(&mut self, scope: &Scope, now: Timestamp) -> CloudCall {
        (self.calling, self.hurried, self.last_call) = (true, false, Some(now));
        CloudCall::List { scope: scope.clone(), selectors: self.wanted.clone() }
    }

    /// Takes a listing for these selectors, and says whether it changes which groups there are.
    pub fn succeeded(&mut self, selectors: Vec<GroupSelector>, listing: &Listing, now: Timestamp) -> bool {
        self.calling = false;
        // A read may have been throttled while this listing was under way.
        self.trouble.take_if(|trouble| !trouble.is_throttling() || trouble.retry_at <= now);
        let read = listing.groups.iter().map(|group| (&group.id, &group.description.tags));
        let unread = listing.unreadable.iter().map(|group| (&group.id, &group.tags));
        let found = read.chain(unread).map(|(id, tags)| (id.clone(), tags.clone())).collect();
        let changed = found != self.found || selectors != self.listed;
        (self.found, self.listed) = (found, selectors);
        changed
    }

    /// Takes a listing's failure. What was found before still stands.
    pub fn failed(&mut self, error: CloudError, now: Timestamp, rng: &mut fastrand::Rng) {
        self.calling = false;
        RetryState::record(&mut self.trouble, error, now, rng);
    }
}
