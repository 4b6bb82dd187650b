//! The clocks of capacity that is not usable yet.
//!
//! A request is a number of places. An instance fills one, and gives it back if the cloud replaces it, so no change
//! of cloud state restarts a clock. A place is done when its instance has a usable Node.

use jiff::{SignedDuration, Timestamp};

use crate::{model::Name, node_group::memory::Request};

/// Capacity that others add within this time shares one clock, which keeps the list short.
const SAME_REQUEST: SignedDuration = SignedDuration::from_secs(2);

/// A group's open requests, oldest first.
#[derive(Debug, Clone, Default)]
pub(crate) struct Requests(pub Vec<Request>);

impl Requests {
    /// Opens a request of ours.
    pub fn ask(&mut self, count: u32, now: Timestamp) {
        self.0.push(Request { since: now, ours: true, unfilled: count, ..Request::default() });
    }

    /// Opens places of ours that do not count as coming.
    pub fn reopen(&mut self, count: u32, now: Timestamp) {
        self.open(now, true, true).unfilled += count;
    }

    /// Takes back places of our newest requests, for an increase that was never made.
    pub fn retract(&mut self, mut count: u32) {
        for request in self.0.iter_mut().rev().filter(|request| request.ours && !request.failed) {
            let taken = request.unfilled.min(count);
            request.unfilled -= taken;
            count -= taken;
        }
    }

    /// Gives a new instance a place. With none free, someone else has asked for it, at about `since`.
    /// `doubted` says that the group is backed off, so that what it launches by itself does not count as coming.
    /// A place that was opened before `late` has too little time left for a boot.
    pub fn fill(&mut self, instance: Name, since: Timestamp, doubted: bool, late: Option<Timestamp>) {
        let free = |failed: bool| self.0.iter().position(|request| request.unfilled > 0 && request.failed == failed);
        let request = match (free(false), free(true)) {
            (Some(at), _) if Some(self.0[at].since) >= late => {
                self.0[at].unfilled -= 1;
                &mut self.0[at]
            }
            // A latecomer gets a clock of its own, or it would be terminated while it boots.
            (Some(at), _) | (None, Some(at)) => {
                self.0[at].unfilled -= 1;
                self.open(since, self.0[at].ours, self.0[at].failed)
            }
            (None, None) => self.open(since, false, doubted),
        };
        request.instances.push(instance);
    }

    /// Gives an instance that nobody waits for any more a clock of its own.
    pub fn abandon(&mut self, instance: Name, now: Timestamp) {
        self.0.iter_mut().for_each(|request| request.instances.retain(|other| *other != instance));
        self.open(now, false, true).instances.push(instance);
    }

    /// Makes the unfilled places add up to `gap`: the group's size less its instances.
    pub fn match_gap(&mut self, gap: u32, doubted: bool, now: Timestamp) {
        let unfilled = self.unfilled(|_| true);
        if unfilled < gap {
            self.open(now, false, doubted).unfilled += gap - unfilled;
        }
        let mut excess = unfilled.saturating_sub(gap);
        for failed in [true, false] {
            for request in self.0.iter_mut().filter(|request| request.failed == failed) {
                let taken = request.unfilled.min(excess);
                request.unfilled -= taken;
                excess -= taken;
            }
        }
        self.0.retain(|request| request.unfilled > 0 || !request.instances.is_empty());
    }

    /// Gives up on the unfilled places of some requests, and says when the first of them was made.
    /// Their instances keep counting as coming.
    pub fn fail_unfilled(&mut self, which: impl Fn(&Request) -> bool) -> Option<Timestamp> {
        let mut failed = Vec::new();
        for request in self.0.iter_mut().filter(|open| !open.failed && open.unfilled > 0 && which(open)) {
            let unfilled = std::mem::take(&mut request.unfilled);
            failed.push(Request { failed: true, unfilled, instances: Vec::new(), ..*request });
        }
        let first = failed.first().map(|request| request.since);
        self.0.extend(failed);
        self.0.sort_by_key(|request| request.since);
        first
    }

    /// How many places of some requests have no instance.
    pub fn unfilled(&self, which: impl Fn(&Request) -> bool) -> u32 {
        self.0.iter().filter(|request| which(request)).fold(0, |sum, request| sum.saturating_add(request.unfilled))
    }

    fn open(&mut self, since: Timestamp, ours: bool, failed: bool) -> &mut Request {
        let same = |request: &Request| {
            (request.ours, request.failed) == (ours, failed)
                && since.duration_since(request.since).abs() <= SAME_REQUEST
        };
        let at = self.0.iter().position(same).unwrap_or_else(|| {
            let at = self.0.partition_point(|request| request.since <= since);
            self.0.insert(at, Request { since, ours, failed, ..Request::default() });
            at
        });
        &mut self.0[at]
    }
}
