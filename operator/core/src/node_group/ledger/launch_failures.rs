//! Decides when the cloud's reports of failed launches mean that a group cannot deliver.
//!
//! The cloud keeps such reports for weeks, and makes one for each zone that it tries. So a report counts only if it is
//! newer than the shortfall that it would explain. One zone's report counts only once the other zones have failed too,
//! or have had time to deliver.

use jiff::{SignedDuration, Timestamp};

use super::{READ_LAG, backoff::ScaleUpFailure, inputs::Observation, requests::Requests};
use crate::{
    cloud::{LaunchFailure, LaunchFault},
    model::Name,
    node_group::{BackoffCause, memory::Request},
};

/// How far a cloud's clock, which may also drop fractions of a second, is allowed to be behind ours.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(5);
/// How long a group gets to launch in its other zones. Pods wait this long for nothing if those are sold out too.
const WAIT_FOR_OTHER_ZONES: SignedDuration = SignedDuration::from_secs(30);

/// How far one group's reports of failed launches have been dealt with.
#[derive(Debug, Default)]
pub(super) struct LaunchFailures {
    /// The time of the last report that was acted on.
    handled_until: Option<Timestamp>,
    /// When a read last showed the group with every instance that it should have.
    pub full_at: Option<Timestamp>,
    /// Until when the zones that have not failed may still deliver.
    pub wait_until: Option<Timestamp>,
}

impl LaunchFailures {
    pub fn restore(handled_until: Option<Timestamp>) -> Self {
        Self { handled_until, ..Self::default() }
    }

    /// Gives up on the slots that the reading shows the group has failed to fill, and returns that failure.
    pub fn fail_requests(&mut self, requests: &mut Requests, observed: &Observation) -> Option<ScaleUpFailure> {
        let reading = &observed.reading;
        let mut relevant: Vec<&LaunchFailure> = reading.launch_failures.iter().collect();
        relevant.retain(|failure| requests.unfilled(|request| self.explains(failure, request, observed)) > 0);
        let Some(newest) = relevant.iter().max_by_key(|failure| failure.at) else {
            // While slots are unfilled, the next read may show a failure again, and must not restart the wait.
            if requests.unfilled(|request| !request.failed) == 0 {
                self.wait_until = None;
            }
            return None;
        };
        if has_untried_zone(&relevant, &reading.description.zones) {
            let wait_until = *self.wait_until.get_or_insert(observed.ended + WAIT_FOR_OTHER_ZONES);
            if observed.began < wait_until {
                return None;
            }
        }
        let asked = requests.fail_unfilled(|request| self.explains(newest, request, observed))?;
        self.handled_until = Some(newest.at);
        self.wait_until = None;
        Some(ScaleUpFailure { asked, cause: BackoffCause::Launch(newest.fault), message: newest.message.clone() })
    }

    /// Whether this failure is new, and can be why this request is still open.
    fn explains(&self, failure: &LaunchFailure, request: &Request, observed: &Observation) -> bool {
        let is_handled = self.handled_until.is_some_and(|until| failure.at <= until);
        let is_read_too_old = request.ours && observed.began < request.since;
        if request.failed || is_handled || is_read_too_old {
            return false;
        }
        let short_since = match self.full_at {
            Some(full_at) if request.ours => full_at.max(request.since),
            Some(full_at) => full_at,
            None if request.ours => request.since,
            // Someone else asked before our first read. While the shortage lasts, the cloud reports it again and again.
            None => request.since - READ_LAG,
        };
        short_since.duration_since(failure.at) <= CLOCK_SKEW
    }
}

/// Whether the group has a zone in which these failures leave it a chance.
fn has_untried_zone(failures: &[&LaunchFailure], zones: &[Name]) -> bool {
    let affects_all_zones = |failure: &&LaunchFailure| match failure.fault {
        LaunchFault::Quota => true,
        LaunchFault::NoCapacity => false,
        LaunchFault::Bootstrap | LaunchFault::Other => failure.zone.is_none(),
    };
    let has_failed = |zone: &Name| failures.iter().any(|failure| failure.zone.as_ref() == Some(zone));
    zones.len() > 1 && !failures.iter().any(affects_all_zones) && !zones.iter().all(has_failed)
}
