//! Takes a write through its steps: into status, past a fresh read and the gate, and out to the cloud.

use jiff::{SignedDuration, Timestamp};

use super::{Executor, Sent, pauses::Sort};
use crate::{
    actuator::{
        calls::{CloudCall, ClusterCall},
        context::Context,
        gate::{Decision, Gate},
        intent::{Intent, Purpose},
    },
    cloud::{CallId, GroupId, GroupReading},
    model::Name,
    node_group::ledger::{Ledger, Observation},
};

/// How old the read before a write may be. The longer this is, the more room other writers have to get in between.
const FRESH: SignedDuration = SignedDuration::from_secs(5);
/// How long an adoption may wait for reads of other groups. The cloud trims a true latecomer in about twenty seconds.
const DOUBT_KEEPS: SignedDuration = SignedDuration::from_secs(3);
/// How long a stored write may wait before it is stored anew. After a crash, its time says when it may have been sent.
const STORED_KEEPS: SignedDuration = SignedDuration::from_secs(60);
/// How long a denial of scale-in protection lets a write go without. The next write asks for it again.
const DENIAL_COVERS: SignedDuration = SignedDuration::from_secs(10);
/// How long after a denial nothing is begun that needs protection.
const PROTECTION_RETRY: SignedDuration = SignedDuration::from_secs(60);

/// What the executor needs next.
#[derive(Debug)]
pub(crate) enum Need {
    /// The policy's status must be written.
    Save,
    /// The group must be read.
    Read,
    /// These groups should be read, if that can be done by this time.
    ReadBy(Vec<GroupId>, Timestamp),
    /// The group must be inspected.
    Inspect,
    /// These calls to the API server must be made.
    Look(Vec<ClusterCall>),
    /// This call must be made, and its reply handed back with the receipt.
    Send(CloudCall, Box<Sent>),
    /// Nothing until this time.
    Wait(Timestamp),
}

/// A write on its way to being sent.
#[derive(Debug)]
pub(crate) struct Stored {
    pub intent: Intent,
    pub at: Timestamp,
    /// The instances that it protects, or that are protected before it. Status holds them, so that they get cleared.
    pub to_protect: Vec<Name>,
    revision: u64,
    /// The first call whose reading is fresh enough, once the intent is saved.
    read_from: Option<CallId>,
}

impl Stored {
    /// Before counting an unlisted Node as ours, ask the cloud whose it is, and read the groups that are launching.
    fn doubt(&mut self, gate: &Gate, ledger: &Ledger, observed: &Observation, context: &Context) -> Option<Need> {
        let Intent::Resize { from, purpose: Purpose::Adopt, .. } = self.intent else { return None };
        let until = self.at + DOUBT_KEEPS;
        if context.now >= until || ledger.writes.staying(&observed.reading).count() as u32 > from {
            return None;
        }
        let read_from = *self.read_from.get_or_insert(context.next_call);
        let own = (observed.reading.id.clone(), observed.call);
        let unread = context.launching.iter().chain([&own]).filter(|(_, call)| *call < read_from);
        let unread: Vec<_> = unread.map(|(group, _)| group.clone()).collect();
        (!unread.is_empty() || gate.inspector.is_identifying()).then_some(Need::ReadBy(unread, until))
    }

    /// What is still missing before the gate is asked.
    fn need(&mut self, gate: &Gate, ledger: &Ledger, observed: &Observation, context: &Context) -> Option<Need> {
        if context.saved < self.revision {
            return Some(Need::Save);
        }
        if let Some(need) = self.doubt(gate, ledger, observed, context) {
            return Some(need);
        }
        if context.now > observed.began + FRESH && context.now > observed.ended + FRESH / 5 {
            self.read_from = self.read_from.filter(|from| observed.call < *from);
        }
        (observed.call < *self.read_from.get_or_insert(context.next_call)).then_some(Need::Read)
    }
}

impl Executor {
    /// Takes the next step towards the group's most urgent write.
    pub fn advance(&mut self, ledger: &mut Ledger, observed: &Observation, context: &Context) -> Option<Need> {
        if self.sending {
            return None;
        }
        let (reading, now) = (&observed.reading, context.now);
        self.pauses.forget_the_past(now);
        let wanted = self.next_intent(ledger, reading, context);
        let earlier = self.stored.take().filter(|stored| now < stored.at + STORED_KEEPS);
        let Some(wanted) = wanted else { return self.pauses.next_end(now).map(Need::Wait) };
        let not_before = self.pauses.next_turn(&reading.description.conventions);
        if now < not_before {
            return Some(Need::Wait(not_before));
        }
        let kept = earlier.and_then(|stored| Some(Stored { intent: stored.intent.narrowed_to(&wanted)?, ..stored }));
        let revision = context.revision;
        let mut stored =
            kept.unwrap_or(Stored { intent: wanted, at: now, to_protect: Vec::new(), revision, read_from: None });
        let exposed = self.exposed_by(&stored.intent, ledger, reading, context);
        let to_protect = if let Intent::Protect(instances) = &stored.intent { instances } else { &exposed };
        if to_protect.iter().any(|id| !stored.to_protect.contains(id) && !ledger.protection.is_ours(id)) {
            stored.revision = revision;
        }
        stored.to_protect.clone_from(to_protect);
        let need = match stored.need(&self.gate, ledger, observed, context) {
            Some(need) => Some(need),
            None => match self.gate.decide(&stored, &exposed, ledger, reading, context) {
                Decision::Send(call) => return Some(self.send(call, stored, ledger, reading, now)),
                Decision::Protect(instances) => {
                    let call = CloudCall::Protect { group: reading.id.clone(), instances: instances.clone() };
                    Some(self.enter(call, Intent::Protect(instances), ledger, reading, now))
                }
                Decision::Inspect => Some(Need::Inspect),
                Decision::Look(calls) => Some(Need::Look(calls)),
                Decision::Wait => None,
                Decision::Refused => return Some(Need::Wait(now)),
            },
        };
        self.stored = Some(stored);
        need
    }

    /// Whether scale-in protection is worth asking for.
    pub(super) fn may_protect(&self, now: Timestamp) -> bool {
        self.protection_denial.as_ref().is_none_or(|(at, _)| now >= *at + PROTECTION_RETRY)
    }

    /// The instances to protect before this write.
    pub(super) fn exposed_by(
        &self,
        intent: &Intent,
        ledger: &Ledger,
        reading: &GroupReading,
        context: &Context,
    ) -> Vec<Name> {
        let now = context.now;
        let cannot_wait = intent.is_rescue() && self.pauses.of(Sort::Protect, now).is_some();
        let is_denied = self.protection_denial.as_ref().is_some_and(|(at, _)| now < *at + DENIAL_COVERS);
        if !intent.risks_surplus(reading) || is_denied || cannot_wait {
            return Vec::new();
        }
        let mut exposed = ledger.exposed(reading, context.nodes, now);
        // Of several targets, one may be put back in service after the decrement for another has left a surplus.
        if let Intent::Remove { targets, .. } = intent
            && let [only] = &targets[..]
        {
            exposed.retain(|id| *id != only.instance.id);
        }
        exposed
    }

    /// Sends what the gate has cleared of a stored write. The rest of it stays stored.
    fn send(
        &mut self,
        call: CloudCall,
        stored: Stored,
        ledger: &mut Ledger,
        reading: &GroupReading,
        now: Timestamp,
    ) -> Need {
        let intent = match (stored.intent, &call) {
            (Intent::Remove { targets, shrink, repeat, batch }, CloudCall::Remove { clearance, .. }) => {
                let (targets, rest) = targets.into_iter().partition(|it| clearance.instances.contains(&it.instance.id));
                self.stored =
                    Some(Stored { intent: Intent::Remove { targets: rest, shrink, repeat, batch }, ..stored });
                Intent::Remove { targets, shrink, repeat, batch }
            }
            (intent, _) => intent,
        };
        self.enter(call, intent, ledger, reading, now)
    }

    /// Enters a write in the ledger, and makes its call.
    fn enter(
        &mut self,
        call: CloudCall,
        intent: Intent,
        ledger: &mut Ledger,
        reading: &GroupReading,
        now: Timestamp,
    ) -> Need {
        let mut sent = Sent::new(intent, ledger, reading, now);
        match &sent.intent {
            // If the instances turn out not to be there, the places are ours to withdraw again.
            Intent::Resize { from, to, .. } if sent.intent.is_rescue() => ledger.requests.reopen(*to - *from, now),
            Intent::Resize { purpose: Purpose::Planned(parts), .. } => {
                sent.increases = self.planned.drain(..*parts).collect();
                self.planned_at = now;
            }
            Intent::Protect(instances) => ledger.protection.setting(instances),
            Intent::Unprotect(instances) => ledger.protection.clearing(instances),
            Intent::Resize { .. } | Intent::Remove { .. } => {}
        }
        for write in sent.intent.writes(now) {
            ledger.risks.sending(&write.change);
            sent.earlier_at = ledger.writes.begin(write, reading.version.clone()).or(sent.earlier_at);
        }
        self.sending = true;
        self.pauses.sent(&reading.description.conventions, now);
        Need::Send(call, Box::new(sent))
    }
}
