//! Makes one group's writes, one at a time.
//!
//! Every write takes the same steps: it is stored in status, so that a crash cannot lose it; the group is read; the
//! write is worked out again from that read; and only if it comes out the same is it sent.

mod intent;
mod pauses;
mod replies;
mod withdrawal;

use intent::{Intent, Purpose};
use jiff::{SignedDuration, Timestamp};
use pauses::{Pauses, Sort};
pub(crate) use replies::{Outcome, Sent};
use withdrawal::Withdrawal;

use crate::{
    calls::{CallId, CloudCall},
    cloud::{GroupId, GroupReading, Instance},
    cluster::Cluster,
    fleet::{Blocked, Fleet, Group},
    ledger::{Estimate, Ledger, NodeIndex, Observed},
    memory::{GroupMemory, Write},
    plan::{Increase, Removal},
    retry::Trouble,
};

/// How old the read before a write may be. The longer this is, the more room other writers have to get in between.
const FRESH: SignedDuration = SignedDuration::from_secs(5);
/// How long a planned increase may wait to be sent. After that the pods may be gone, so it is planned anew.
const PLAN_KEEPS: SignedDuration = SignedDuration::from_secs(60);
/// How long an adoption may wait for reads of other groups. The cloud trims a true latecomer in about twenty seconds.
const DOUBT_KEEPS: SignedDuration = SignedDuration::from_secs(3);

/// What the executor goes by, besides the ledger.
pub(crate) struct Context<'a> {
    /// The group, unless it is no longer managed.
    pub group: Option<&'a Group>,
    /// Whether its policy names it, rather than matching it by tags.
    pub named: bool,
    /// Its stuck instances that have no Node, each with whether we asked for it.
    pub unregistered: &'a [(Instance, bool)],
    /// The drained nodes of all groups.
    pub drained: &'a [Removal],
    /// The groups that have yet to list an instance that was asked for, each with the call that last read it.
    pub launching: &'a [(GroupId, CallId)],
    pub fleet: &'a Fleet,
    pub cluster: &'a Cluster,
    pub nodes: &'a NodeIndex<'a>,
    /// Whether nothing may be removed.
    pub halted: bool,
    /// The revision of the report that this step makes, and the last that the group's policy has stored.
    pub revision: u64,
    pub saved: u64,
    /// The id of the next call. Any read with this id or a later one begins after this step.
    pub next_call: CallId,
    pub now: Timestamp,
}

/// What the executor needs next.
#[derive(Debug)]
pub(crate) enum Need {
    /// The policy's status must be written.
    Save,
    /// The group must be read.
    Read,
    /// These groups should be read, if that can be done by this time.
    ReadBy(Vec<GroupId>, Timestamp),
    /// This call must be made, and its reply handed back with the receipt.
    Send(CloudCall, Sent),
    /// Nothing until this time.
    Wait(Timestamp),
}

/// A write on its way to being sent.
#[derive(Debug)]
struct Stored {
    intent: Intent,
    at: Timestamp,
    revision: u64,
    /// The first call whose reading is fresh enough, once the intent is saved.
    read_from: Option<CallId>,
}

impl Stored {
    /// An adoption that rests on a Node that no read lists first has the groups read that may have launched it.
    fn doubt(&mut self, ledger: &Ledger, observed: &Observed, context: &Context) -> Option<Need> {
        let Intent::Resize { from, purpose: Purpose::Adopt, .. } = self.intent else { return None };
        let until = self.at + DOUBT_KEEPS;
        if context.now >= until || ledger.writes.staying(&observed.reading).count() as u32 > from {
            return None;
        }
        let read_from = *self.read_from.get_or_insert(context.next_call);
        let own = (observed.reading.id.clone(), observed.call);
        let unread = context.launching.iter().chain([&own]).filter(|(_, call)| *call < read_from);
        let unread: Vec<_> = unread.map(|(group, _)| group.clone()).collect();
        (!unread.is_empty()).then_some(Need::ReadBy(unread, until))
    }
}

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
    withdrawal: Withdrawal,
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
            first.from != ledger.writes.size(reading, Estimate::Likely)
                || group.is_none_or(|group| group.blocked.is_some() || first.from >= group.bounds.max)
                || now > self.planned_at + PLAN_KEEPS
        });
        if outdated {
            self.cancel(ledger);
        }
        outdated
    }

    /// Why an increase could not be written now, whatever a plan says.
    pub fn obstacle(&self, ledger: &Ledger, reading: &GroupReading, group: &Group, now: Timestamp) -> Option<Blocked> {
        if let Some(trouble) = self.pauses.of(Sort::Resize, now).filter(|trouble| trouble.is_lasting()) {
            return Some(Blocked::CannotLaunch(trouble.error.message.clone()));
        }
        let has_room = ledger.writes.size(reading, Estimate::Likely) < group.bounds.max;
        (has_room && intent::raise(ledger, reading, group, 1).is_none())
            .then(|| Blocked::CannotLaunch("it may still be at its maximum, until a decrease is confirmed".to_owned()))
    }

    /// The writes that have been failing.
    pub fn troubles(&self) -> impl Iterator<Item = &Trouble> {
        self.pauses.troubles()
    }

    /// The drained nodes that must stay after all, because others have left the group meanwhile.
    pub fn kept_by_minimum<'a>(ledger: &Ledger, reading: &GroupReading, context: &Context<'a>) -> Vec<&'a Removal> {
        context.group.map_or_else(Vec::new, |group| intent::sort_drained(ledger, reading, group, context).1)
    }

    /// Adds the write that is about to be sent to what a restart must know.
    pub fn remember(&self, memory: &mut GroupMemory) {
        let Some(Stored { intent, at, .. }) = self.stored.as_ref().filter(|stored| !stored.intent.is_repeat()) else {
            return;
        };
        memory.writes.extend(intent.changes().into_iter().map(|change| Write {
            at: *at,
            change,
            done: false,
            shown: false,
        }));
        if let Intent::Resize { purpose: Purpose::Planned(_), .. } = intent {
            memory.last_increase = Some(*at);
        }
        if let Intent::Protect { instances, protected: true } = intent {
            let new: Vec<_> = instances.iter().filter(|id| !memory.protected.contains(id)).cloned().collect();
            memory.protected.extend(new);
        }
    }

    /// When the group should be read again for the executor's sake.
    pub fn next_read(&self, ledger: &Ledger, read_at: Timestamp) -> Option<Timestamp> {
        self.withdrawal.next_read(ledger, read_at)
    }

    /// Takes the next step towards the group's most urgent write.
    pub fn advance(&mut self, ledger: &mut Ledger, observed: &Observed, context: &Context) -> Option<Need> {
        if self.sending {
            return None;
        }
        let reading = &observed.reading;
        self.pauses.forget_the_past(context.now);
        let wanted = self.next_intent(ledger, reading, context);
        let earlier = self.stored.take();
        let Some(wanted) = wanted else { return self.pauses.next_end(context.now).map(Need::Wait) };
        if matches!(&wanted, Intent::Protect { instances, .. } if instances.is_empty()) {
            ledger.protected.clear();
            return None;
        }
        let not_before = self.pauses.next_turn(&reading.description.conventions);
        if context.now < not_before {
            return Some(Need::Wait(not_before));
        }
        let kept = earlier.and_then(|stored| Some(Stored { intent: stored.intent.narrowed_to(&wanted)?, ..stored }));
        let mut stored =
            kept.unwrap_or(Stored { intent: wanted, at: context.now, revision: context.revision, read_from: None });
        let need = if context.saved < stored.revision {
            Need::Save
        } else if let Some(need) = stored.doubt(ledger, observed, context) {
            need
        } else if observed.call < *stored.read_from.get_or_insert(context.next_call) {
            Need::Read
        } else if context.now > observed.began + FRESH && context.now > observed.ended + FRESH / 5 {
            stored.read_from = Some(context.next_call);
            Need::Read
        } else {
            return Some(self.send(stored, ledger, reading, context.now));
        };
        self.stored = Some(stored);
        Some(need)
    }

    fn stored_intent(&self) -> Option<&Intent> {
        self.stored.as_ref().map(|stored| &stored.intent)
    }

    /// Enters the write in the ledger, and makes its call.
    fn send(&mut self, stored: Stored, ledger: &mut Ledger, reading: &GroupReading, now: Timestamp) -> Need {
        let conventions = &reading.description.conventions;
        let group: GroupId = reading.id.clone();
        let mut sent =
            Sent { intent: stored.intent, increases: Vec::new(), newly_protected: Vec::new(), repeats: false, at: now };
        let call = match &mut sent.intent {
            Intent::Resize { from, to, purpose } => {
                if *purpose == Purpose::Adopt {
                    // If the latecomer turns out to be someone else's node, this is ours to withdraw again.
                    ledger.requests.reopen(*to - *from, now);
                }
                if let Purpose::Planned(parts) = *purpose {
                    sent.increases = self.planned.drain(..parts).collect();
                    self.planned_at = now;
                }
                CloudCall::Resize { group, size: *to, version: reading.version.clone() }
            }
            Intent::Remove { targets, shrink, repeat } => {
                let batch = if self.singly { 1 } else { conventions.removal_batch.max(1) };
                let rest = targets.split_off(batch.min(targets.len()));
                let intent = Intent::Remove { targets: rest, shrink: *shrink, repeat: *repeat };
                self.stored = Some(Stored { intent, ..stored });
                // The first attempt may have lowered the size already, and a second decrement would cost another node.
                let shrink = *shrink && !(*repeat && conventions.size_is_goal);
                CloudCall::Remove { group, instances: targets.iter().map(|target| target.id.clone()).collect(), shrink }
            }
            Intent::Protect { instances, protected } => {
                sent.newly_protected = instances.iter().filter(|id| !ledger.protected.contains(id)).cloned().collect();
                ledger.protected.extend(sent.newly_protected.iter().cloned());
                if !*protected {
                    self.withdrawal.releasing(instances, reading, now);
                }
                CloudCall::Protect { group, instances: instances.clone(), protected: *protected }
            }
        };
        for change in sent.intent.changes() {
            sent.repeats |= ledger.writes.begin(change, reading.version.clone(), now);
        }
        self.sending = true;
        self.pauses.sent(conventions, now);
        Need::Send(call, sent)
    }
}
