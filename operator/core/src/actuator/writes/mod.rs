//! Makes one group's writes, one at a time.
//!
//! Every write takes the same steps: it is stored in status, so that a crash cannot lose it; the group is read; the
//! write is worked out again from that read; and only if it comes out the same, and the `gate` clears it, is it sent.

mod increases;
mod pauses;
mod removals;
mod replies;
pub(super) mod sending;
mod surplus;
mod withdrawal;

pub(crate) use increases::LAUNCH_RETRY;
use jiff::{SignedDuration, Timestamp};
use pauses::{Pauses, Sort};
pub(crate) use replies::{Outcome, Sent};
pub(crate) use sending::Need;
use sending::Stored;

use crate::{
    actuator::context::Context,
    actuator::{
        gate::Gate,
        intent::{Intent, Purpose},
    },
    cloud::{CloudError, GroupReading, retry::RetryState},
    model::Name,
    node_group::{
        Blocked, Group,
        ledger::{Ledger, SizeEstimate},
        memory::GroupMemory,
    },
    plan::{Increase, Removal},
};

/// How long a planned increase may wait to be sent. After that the pods may be gone, so it is planned anew.
const PLAN_KEEPS: SignedDuration = SignedDuration::from_secs(60);
/// How long a write whose reply was lost gets to show in reads before it is sent again.
const RESEND_AFTER: SignedDuration = SignedDuration::from_secs(10);

/// Makes one group's writes.
#[derive(Debug, Default)]
pub(crate) struct Executor {
    /// Increases that plans have decided on and that are not sent yet. Each starts where the one before ends.
    planned: Vec<Increase>,
    planned_at: Timestamp,
    stored: Option<Stored>,
    sending: bool,
    pauses: Pauses,
    /// Whether a batch was refused for one missing instance, so that removals go one by one.
    singly: bool,
    /// When the cloud last refused to launch instances in this group, though it may take a size.
    launch_refused_at: Option<Timestamp>,
    /// When scale-in protection was last denied and in what words, unless it has worked since.
    protection_denial: Option<(Timestamp, CloudError)>,
    pub gate: Gate,
}

impl Executor {
    /// Takes on an increase. From now on its nodes count as coming.
    pub fn grow(&mut self, ledger: &mut Ledger, increase: Increase, now: Timestamp) {
        if self.planned.is_empty() {
            self.planned_at = now;
        }
        ledger.requests.ask(increase.to - increase.from, now);
        self.planned.push(increase);
    }

    /// How many nodes are decided on and not asked for yet.
    pub fn unsent(&self) -> u32 {
        self.planned.iter().map(|increase| increase.to - increase.from).sum()
    }

    /// Drops all that has not been sent.
    pub fn cancel(&mut self, ledger: &mut Ledger) {
        ledger.requests.retract(self.unsent());
        self.planned.clear();
        self.stored = None;
    }

    /// Drops the planned increases if what they assumed no longer holds, and says whether it did.
    pub fn drop_outdated(
        &mut self,
        ledger: &mut Ledger,
        reading: &GroupReading,
        group: Option<&Group>,
        now: Timestamp,
    ) -> bool {
        let outdated = self.planned.first().is_some_and(|first| {
            first.from != ledger.writes.size(reading, SizeEstimate::Likely)
                || group.is_none_or(|group| group.blocked.is_some() || first.from >= group.bounds.max)
                || now > self.planned_at + PLAN_KEEPS
        });
        if outdated {
            self.cancel(ledger);
        }
        outdated
    }

    /// Why an increase could not be written now, whatever a plan says.
    pub fn obstacle(
        &self,
        ledger: &Ledger,
        reading: &GroupReading,
        group: &Group,
        may_launch: bool,
        now: Timestamp,
    ) -> Option<Blocked> {
        let protection = self.pauses.of(Sort::Protect, now).filter(|_| !self.launches(reading, may_launch, now));
        if let Some(trouble) =
            self.pauses.of(Sort::Resize, now).into_iter().chain(protection).find(|run| run.is_lasting())
        {
            return Some(Blocked::CannotLaunch(trouble.error.message.clone()));
        }
        // The next size would be that from before the withdrawal, which is more than plans and limits allow for.
        if reading.version.is_none()
            && ledger.writes.size(reading, SizeEstimate::Ceiling) > ledger.writes.greatest_size(reading)
        {
            return Some(Blocked::CannotLaunch("the cloud has not answered a withdrawal".to_owned()));
        }
        let has_room = ledger.writes.size(reading, SizeEstimate::Likely) < group.bounds.max;
        (has_room && increases::raise(ledger, reading, group, 1).is_none())
            .then(|| Blocked::CannotLaunch("it may still be at its maximum, until a decrease is confirmed".to_owned()))
    }

    /// The writes and inspections that have been failing.
    pub fn troubles(&self) -> impl Iterator<Item = &RetryState> {
        self.pauses.troubles().chain(&self.gate.inspector.trouble)
    }

    /// The optional calls that were denied, and what is lost by that.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.gate.inspector.warnings.clone();
        if let Some((_, denial)) = &self.protection_denial {
            warnings.push(format!(
                "without scale-in protection, no unfilled request is withdrawn, and a write that comes late or crosses \
                 another can cost a busy node: {denial}"
            ));
        }
        warnings
    }

    /// Takes the drained nodes that the gate has found must stay after all, each with the reason.
    pub fn take_kept(&mut self) -> Vec<(Removal, Name)> {
        std::mem::take(&mut self.gate.kept)
    }

    /// Adds the write that is about to be sent to what a restart must know.
    pub fn remember(&self, memory: &mut GroupMemory) {
        let Some(Stored { intent, at, to_protect, .. }) = &self.stored else { return };
        memory.protected.extend(to_protect.iter().cloned());
        memory.protected.sort();
        memory.protected.dedup();
        if !intent.is_repeat() {
            memory.writes.extend(intent.writes(*at));
        }
        if let Intent::Resize { purpose: Purpose::Planned(_), .. } = intent {
            memory.last_increase = Some(*at);
        }
    }

    /// When the group should be read again for the executor's sake.
    pub fn next_read(&self, ledger: &Ledger, read_at: Timestamp) -> Option<Timestamp> {
        let stored = self.stored.as_ref().map(|stored| &stored.intent);
        surplus::next_read(ledger, matches!(stored, Some(Intent::Resize { purpose: Purpose::Withdraw, .. })), read_at)
    }

    /// The most urgent write. A group that is not being managed only has its earlier writes brought to a safe end.
    fn next_intent(&mut self, ledger: &Ledger, reading: &GroupReading, context: &Context) -> Option<Intent> {
        let now = context.now;
        let rescue = withdrawal::adoption(&mut self.gate, ledger, reading, context)
            .or_else(|| surplus::keep(ledger, reading, context));
        let newcomers = self.ready(surplus::protect_newcomers(ledger, reading, context), ledger, reading, context);
        // While a surplus waits to be kept, the protection is all that saves it, and no other size can be trusted.
        if rescue.is_some() || newcomers.is_some() {
            return self.ready(rescue, ledger, reading, context).or(newcomers);
        }
        if let Some(group) = context.group {
            let increase = self
                .increase(ledger, reading, group, context)
                .or_else(|| increases::repeated_increase(ledger, reading, group, now));
            let repeated_removal = self.repeated_removal(ledger, reading, context);
            let removal = self.removal(ledger, reading, group, context);
            let withdrawal = withdrawal::lowering(ledger, reading, group)
                .filter(|_| self.may_protect(now) && self.gate.may_withdraw(ledger, reading, context));
            for intent in [increase, repeated_removal, removal, withdrawal] {
                if let Some(intent) = self.ready(intent, ledger, reading, context) {
                    return Some(intent);
                }
            }
        }
        self.ready(surplus::unprotect(ledger, now), ledger, reading, context)
    }

    /// The intent, unless writes of its sort are paused, or the protection that must come before it is.
    fn ready(
        &self,
        intent: Option<Intent>,
        ledger: &Ledger,
        reading: &GroupReading,
        context: &Context,
    ) -> Option<Intent> {
        let now = context.now;
        let intent = intent.filter(|intent| self.pauses.of(intent.sort(), now).is_none())?;
        let is_held_up = match intent {
            Intent::Protect(_) | Intent::Unprotect(_) => !self.may_protect(now),
            _ if intent.risks_surplus(reading) && !intent.is_rescue() && !ledger.protection.is_reliable(now) => true,
            _ => {
                self.pauses.of(Sort::Protect, now).is_some()
                    && !self.exposed_by(&intent, ledger, reading, context).is_empty()
            }
        };
        (!is_held_up).then_some(intent)
    }
}
