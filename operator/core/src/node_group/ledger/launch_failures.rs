//! Decides when the cloud's reports of failed launches mean that a group cannot deliver.
//!
//! The cloud keeps such reports for weeks, and makes one for each zone that it tries. So a report counts only if it is
//! newer than the gap that it would explain, and one zone's only once the others have failed too or had their turn.

use jiff::{SignedDuration, Timestamp};

use super::{Observation, READ_LAG, Requests, ScaleUpFailure};
use crate::{
    cloud::{LaunchFailure, LaunchFault},
    model::Name,
    node_group::{BackoffCause, memory::Request},
};

/// How far a cloud's clock, which may also drop fractions of a second, is allowed to be behind ours.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(5);
/// How long a group gets to launch in its other zones. Pods wait this long for nothing if those are sold out too.
const OTHER_ZONES: SignedDuration = SignedDuration::from_secs(30);

/// What has been made of one group's failed launches.
#[derive(Debug, Default)]
pub(super) struct LaunchFailures {
    /// The time of the last one that was acted on.
    handled: Option<Timestamp>,
    /// When a read last showed the group with every instance that it should have.
    pub full_at: Option<Timestamp>,
    /// Until when the zones that have not failed may still deliver.
    pub wait_until: Option<Timestamp>,
}

impl LaunchFailures {
    pub fn restore(handled: Option<Timestamp>) -> Self {
        Self { handled, ..Self::default() }
    }

    /// Gives up on the unfilled places that the group has failed to fill.
    pub fn judge(&mut self, requests: &mut Requests, observed: &Observation) -> Option<ScaleUpFailure> {
        let reading = &observed.reading;
        let mut news: Vec<&LaunchFailure> = reading.launch_failures.iter().collect();
        news.retain(|failure| requests.unfilled(|request| self.explains(failure, request, observed)) > 0);
        let Some(newest) = news.iter().max_by_key(|failure| failure.at) else {
            // The next read may show the failure again, and must not start the wait afresh.
            self.wait_until.take_if(|_| requests.unfilled(|request| !request.failed) == 0);
            return None;
        };
        if has_untried_zone(&news, &reading.description.zones)
            && observed.began < *self.wait_until.get_or_insert(observed.ended + OTHER_ZONES)
        {
            return None;
        }
        let asked = requests.fail_unfilled(|request| self.explains(newest, request, observed))?;
        (self.handled, self.wait_until) = (Some(newest.at), None);
        Some(ScaleUpFailure { asked, cause: BackoffCause::Launch(newest.fault), message: newest.message.clone() })
    }

    /// Whether this failure is news, and can be why this request is open.
    fn explains(&self, failure: &LaunchFailure, request: &Request, observed: &Observation) -> bool {
        if request.failed || Some(failure.at) <= self.handled || request.ours && observed.began < request.since {
            return false;
        }
        let gap_opened = match self.full_at {
            _ if request.ours => request.since.max(self.full_at.unwrap_or(request.since)),
            Some(full_at) => full_at,
            // Someone else asked before our first read. While the shortage lasts, the cloud reports it again and again.
            None => request.since - READ_LAG,
        };
        gap_opened.duration_since(failure.at) <= CLOCK_SKEW
    }
}

/// Whether the group has a zone in which these failures leave it a chance.
fn has_untried_zone(failures: &[&LaunchFailure], zones: &[Name]) -> bool {
    let holds_everywhere = |failure: &&LaunchFailure| match failure.fault {
        LaunchFault::Quota => true,
        LaunchFault::NoCapacity => false,
        LaunchFault::Bootstrap | LaunchFault::Other => failure.zone.is_none(),
    };
    let has_failed = |zone: &Name| failures.iter().any(|failure| failure.zone.as_ref() == Some(zone));
    zones.len() > 1 && !failures.iter().any(holds_everywhere) && !zones.iter().all(has_failed)
}
