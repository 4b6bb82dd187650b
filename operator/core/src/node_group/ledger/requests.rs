//! The capacity that has been asked for and is not usable yet, and since when.
//!
//! A request is a number of slots with one deadline. An instance fills a slot, and gives it back if the cloud replaces
//! the instance, so nothing that the cloud does extends a deadline. A slot ends when its instance has a usable Node.

use jiff::{SignedDuration, Timestamp};

use crate::{model::Name, node_group::memory::Request};

/// Slots that are opened within this time share one request, which keeps the list short.
const SAME_REQUEST: SignedDuration = SignedDuration::from_secs(2);

/// A group's open requests.
#[derive(Debug, Default)]
pub(crate) struct Requests {
    /// Oldest first.
    open: Vec<Request>,
    /// How many of the unfilled slots an instance has given back.
    vacated: u32,
}

impl Requests {
    pub(super) fn restore(open: Vec<Request>) -> Self {
        Self { open, vacated: 0 }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Request> {
        self.open.iter()
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Request> {
        self.open.iter_mut()
    }

    /// The request that the instance with this uid is in.
    pub(super) fn of(&self, uid: &Name) -> Option<&Request> {
        self.open.iter().find(|request| request.instances.contains(uid))
    }

    /// How many slots of the selected requests have no instance.
    pub fn unfilled(&self, selects: impl Fn(&Request) -> bool) -> u32 {
        self.open.iter().filter(|request| selects(request)).fold(0, |sum, request| sum.saturating_add(request.unfilled))
    }

    /// Opens a request of ours.
    pub fn ask(&mut self, count: u32, now: Timestamp) {
        self.open.push(Request { since: now, ours: true, unfilled: count, ..Request::default() });
    }

    /// Opens slots of ours that have failed already, so that no pod counts on them.
    pub fn reopen(&mut self, count: u32, now: Timestamp) {
        self.find_or_add(Request { since: now, ours: true, failed: true, ..Request::default() }).unfilled += count;
    }

    /// Takes back slots of our newest requests, for an increase that was never made.
    pub fn retract(&mut self, count: u32) {
        take_unfilled(self.open.iter_mut().rev().filter(|request| request.ours && !request.failed), count);
    }

    /// Gives up on the unfilled slots of the selected requests, and returns when the first of those was made.
    /// The instances that they already have are still upcoming.
    pub fn fail_unfilled(&mut self, selects: impl Fn(&Request) -> bool) -> Option<Timestamp> {
        let mut failed = Vec::new();
        for request in &mut self.open {
            if !request.failed && request.unfilled > 0 && selects(request) {
                let unfilled = std::mem::take(&mut request.unfilled);
                failed.push(Request { failed: true, unfilled, instances: Vec::new(), ..*request });
            }
        }
        let first = failed.first().map(|request| request.since);
        self.open.extend(failed);
        self.open.sort_by_key(|request| request.since);
        first
    }

    /// Puts a new instance in the oldest unfilled slot. If there is none, someone else has asked for the instance.
    ///
    /// What a group launches by itself while it is backed off counts as failed. An instance whose request has failed,
    /// or was made before `late_before`, gets a deadline of its own, or it would be terminated while it boots.
    pub(super) fn fill(
        &mut self,
        uid: Name,
        launched_at: Timestamp,
        is_backed_off: bool,
        late_before: Option<Timestamp>,
    ) {
        // The replacement of an instance inherits its deadline, however late it comes.
        let is_replacement = self.vacated > 0;
        self.vacated = self.vacated.saturating_sub(1);

        let with_slot = |failed| self.open.iter().position(|request| request.unfilled > 0 && request.failed == failed);
        let mut own_request = Request { since: launched_at, failed: is_backed_off, ..Request::default() };
        if let Some(index) = with_slot(false).or_else(|| with_slot(true)) {
            let request = &mut self.open[index];
            request.unfilled -= 1;
            let is_late = !is_replacement && late_before.is_some_and(|time| request.since < time);
            if !request.failed && !is_late {
                request.instances.push(uid);
                return;
            }
            own_request.ours = request.ours;
            own_request.failed = request.failed;
        }
        self.find_or_add(own_request).instances.push(uid);
    }

    /// Takes out the instances that have gone. The slot of each for which `keeps_slot` holds is unfilled again.
    pub(super) fn vacate(&mut self, has_gone: impl Fn(&Name) -> bool, keeps_slot: impl Fn(&Name) -> bool) {
        for request in &mut self.open {
            let slots = request.instances.extract_if(.., |uid| has_gone(uid)).filter(&keeps_slot).count() as u32;
            request.unfilled += slots;
            self.vacated += slots;
        }
    }

    /// Ends an instance's slot.
    pub(super) fn remove_instance(&mut self, uid: &Name) {
        for request in &mut self.open {
            request.instances.retain(|other| other != uid);
        }
    }

    /// Moves an instance that nobody waits for any more to a failed request, whose time starts now.
    pub(super) fn abandon(&mut self, uid: Name, now: Timestamp) {
        self.remove_instance(&uid);
        self.find_or_add(Request { since: now, failed: true, ..Request::default() }).instances.push(uid);
    }

    /// Makes the unfilled slots add up to the number of instances that the group lacks.
    ///
    /// They differ when someone else has changed the size. Failed slots are then the first to be dropped.
    pub(super) fn set_unfilled(&mut self, missing: u32, is_backed_off: bool, now: Timestamp) {
        let unfilled = self.unfilled(|_| true);
        if unfilled < missing {
            let outside_request = Request { since: now, failed: is_backed_off, ..Request::default() };
            self.find_or_add(outside_request).unfilled += missing - unfilled;
        } else {
            let excess = take_unfilled(self.open.iter_mut().filter(|request| request.failed), unfilled - missing);
            take_unfilled(self.open.iter_mut().filter(|request| !request.failed), excess);
        }
        self.open.retain(|request| request.unfilled > 0 || !request.instances.is_empty());
        self.vacated = self.vacated.min(self.unfilled(|_| true));
    }

    /// The open request that is like this empty one, which is added if there is none.
    fn find_or_add(&mut self, wanted: Request) -> &mut Request {
        let existing = self.open.iter().position(|request| {
            request.ours == wanted.ours
                && request.failed == wanted.failed
                && wanted.since.duration_since(request.since).abs() <= SAME_REQUEST
        });
        let index = existing.unwrap_or_else(|| {
            let index = self.open.partition_point(|request| request.since <= wanted.since);
            self.open.insert(index, wanted);
            index
        });
        &mut self.open[index]
    }
}

/// Drops up to `count` unfilled slots from these requests in turn, and returns how many more were to be dropped.
fn take_unfilled<'a>(requests: impl Iterator<Item = &'a mut Request>, mut count: u32) -> u32 {
    for request in requests {
        let taken = request.unfilled.min(count);
        request.unfilled -= taken;
        count -= taken;
    }
    count
}
