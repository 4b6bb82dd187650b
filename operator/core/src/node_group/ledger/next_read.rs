//! When a group must be read again, because something is under way in it.

use jiff::{SignedDuration, Timestamp};

use super::{Ledger, inputs::Observation};

/// The shortest pause between reads while a write has yet to show, or an instance has yet to be launched.
const PAUSE_FOR_CLOUD: SignedDuration = SignedDuration::from_secs(1);
/// The shortest pause while an instance that we have removed is still listed.
const PAUSE_FOR_TERMINATION: SignedDuration = SignedDuration::from_secs(5);
/// The shortest pause while instances boot.
const PAUSE_FOR_BOOT: SignedDuration = SignedDuration::from_secs(10);
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_secs(20);

impl Ledger {
    /// When the group should be read again, or `None` if nothing is under way.
    pub fn next_read(&self, observed: &Observation, provision_time: SignedDuration) -> Option<Timestamp> {
        let read_at = observed.began;
        // Most failures come in the first seconds, so the pause grows with the time that has been waited.
        let poll = |waiting_since: Timestamp, shortest_pause: SignedDuration| {
            read_at + (read_at.duration_since(waiting_since) / 4).clamp(shortest_pause, LONGEST_PAUSE)
        };

        // An open write needs no polling, since the end of its operation causes a read.
        let unshown = self.writes.iter().filter(|tracked| !tracked.write.shown && !tracked.open);
        let for_writes = unshown.map(|tracked| poll(tracked.write.at, PAUSE_FOR_CLOUD));

        let is_terminating = observed.reading.instances.iter().any(|instance| self.writes.removes(&instance.uid));
        let for_terminations = match self.writes.iter().next_back() {
            Some(last) if is_terminating => Some(poll(last.write.at, PAUSE_FOR_TERMINATION)),
            _ => None,
        };

        let pending = self.requests.iter().filter(|request| !request.failed);
        let for_requests = pending
            .map(|request| poll(request.since, if request.unfilled > 0 { PAUSE_FOR_CLOUD } else { PAUSE_FOR_BOOT }));

        // Each of these can be decided only by a read that begins after it.
        let timeouts = self.requests.iter().filter_map(|request| request.since.checked_add(provision_time).ok());
        let deadlines = timeouts
            .chain(self.launch_failures.wait_until)
            .chain(self.history.node_deleted_at.values().copied())
            .filter(|deadline| *deadline > read_at);

        for_writes.chain(for_terminations).chain(for_requests).chain(deadlines).min()
    }
}
