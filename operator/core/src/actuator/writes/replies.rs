//! What the reply to a write means for the ledger.

use jiff::Timestamp;

use super::Executor;
use crate::{
    actuator::intent::{Intent, Purpose, Target},
    cloud::{CloudError, CloudErrorKind, GroupReading, Launched},
    model::Name,
    node_group::{
        BackoffCause, Group,
        ledger::{Ledger, ScaleUpFailure},
        memory::Change,
    },
    plan::{Increase, notice::Notice},
};

/// The receipt of a write that has been sent.
#[derive(Debug, Clone)]
pub(crate) struct Sent {
    pub(super) intent: Intent,
    pub(super) increases: Vec<Increase>,
    newly_protected: Vec<Name>,
    /// Whether it could leave the group with a surplus.
    risks_surplus: bool,
    /// The size that it sets, if no recent write of ours could explain that size in a read.
    telltale: Option<u32>,
    /// When an earlier attempt was sent that may have taken effect, or still may.
    pub(super) earlier_at: Option<Timestamp>,
    at: Timestamp,
}

impl Sent {
    /// The receipt of a write that is not in the ledger yet.
    pub(super) fn new(intent: Intent, ledger: &Ledger, reading: &GroupReading, at: Timestamp) -> Self {
        let (mut newly_protected, mut telltale) = (Vec::new(), None);
        match &intent {
            Intent::Protect(instances) => {
                newly_protected.extend(instances.iter().filter(|id| !ledger.protection.is_ours(id)).cloned());
            }
            Intent::Resize { to: size, .. } => {
                let is_other =
                    |change: &Change| matches!(change, Change::Resize { from, to } if from != size && to != size);
                let is_new = ledger.risks.in_doubt_until().is_none()
                    && ledger.writes.iter().all(|it| is_other(&it.write.change));
                telltale = is_new.then_some(*size);
            }
            Intent::Remove { .. } | Intent::Unprotect(_) => {}
        }
        let risks_surplus = intent.risks_surplus(reading);
        Self { intent, increases: Vec::new(), newly_protected, risks_surplus, telltale, earlier_at: None, at }
    }
}

/// What others must hear of a reply.
#[derive(Debug, Default)]
pub(crate) struct Outcome {
    pub notices: Vec<Notice>,
    /// Drained nodes that the cloud will not terminate, and why.
    pub not_terminated: Vec<(Name, String)>,
    /// That our credentials may not launch instances, in the cloud's words.
    pub launch_denial: Option<CloudError>,
}

impl Executor {
    /// The cloud has accepted a write. With `ongoing`, an operation follows that can still fail.
    pub fn accepted(
        &mut self,
        ledger: &mut Ledger,
        sent: &Sent,
        ongoing: bool,
        group: Option<&Group>,
        now: Timestamp,
    ) -> Outcome {
        self.sending = false;
        // Deletions that are accepted and then fail would otherwise never be spaced out.
        if !(ongoing && matches!(sent.intent, Intent::Remove { .. })) {
            self.pauses.succeeded(sent.intent.sort());
        }
        let replaces = group.is_some_and(|group| group.description.conventions.size_is_goal);
        for change in sent.intent.changes() {
            let Some(entry) = ledger.writes.find(&change) else { continue };
            // A new size stands from now on, even if the machines then fail to come.
            entry.open = ongoing && matches!(change, Change::Remove { .. });
            entry.write.done = !entry.open;
            if let Change::Remove { shrink, .. } = &mut entry.write.change {
                *shrink &= !(replaces && sent.intent.is_repeat());
            }
        }
        match &sent.intent {
            Intent::Resize { purpose: Purpose::Planned(_) | Purpose::Repeat, .. } => {
                ledger.last_increase = Some(sent.at)
            }
            Intent::Protect(instances) => {
                ledger.protection.set(instances, now);
                self.protection_denial = None;
            }
            Intent::Unprotect(instances) => ledger.protection.cleared(instances, now),
            Intent::Resize { .. } => {}
            Intent::Remove { .. } => {
                self.singly &= self.stored.as_ref().is_some_and(|rest| !rest.intent.changes().is_empty())
            }
        }
        match &sent.intent {
            _ if !sent.risks_surplus => {}
            Intent::Resize { to, purpose, .. } => ledger.risks.resized(*to, *purpose == Purpose::KeepSurplus, now),
            _ => ledger.risks.decremented(now),
        }
        Outcome { notices: group.map_or_else(Vec::new, |group| announce(sent, group)), ..Outcome::default() }
    }

    /// The cloud has answered a launch, with all of its instances or with fewer.
    pub fn launched(
        &mut self,
        ledger: &mut Ledger,
        mut sent: Sent,
        launched: Launched,
        group: Option<&Group>,
        now: Timestamp,
    ) -> Outcome {
        let Intent::Resize { from, to, launch: Some(launch), .. } = &mut sent.intent else { return Outcome::default() };
        let count = launch.count().min(launched.instances.len() as u32);
        ledger.requests.retract(launch.count() - count);
        *to = *from + count;
        if let Some(entry) = ledger.writes.find_launch(&launch.token) {
            entry.write.change = Change::Resize { from: *from, to: *to };
            entry.launched = launched.instances.last().cloned();
        }
        ledger.failure = launched.shortfall.map(|error| failure(&sent, &error)).or(ledger.failure.take());
        if count > 0 {
            return self.accepted(ledger, &sent, false, group, now);
        }
        self.sending = false;
        self.pauses.succeeded(sent.intent.sort());
        sent.intent.changes().iter().for_each(|change| ledger.writes.forget(change));
        Outcome::default()
    }

    /// A write's call has failed.
    pub fn failed(
        &mut self,
        ledger: &mut Ledger,
        sent: &Sent,
        error: CloudError,
        group: Option<&Group>,
        (now, rng): (Timestamp, &mut fastrand::Rng),
    ) -> Outcome {
        self.sending = false;
        if let Some(outcome) = self.do_without(ledger, sent, &error, now) {
            return outcome;
        }
        if error.kind == CloudErrorKind::Unavailable {
            note_unanswered(ledger, sent);
        }
        // What was stored behind it rested on this write going through.
        self.stored = None;
        if let (Intent::Remove { targets, .. }, CloudErrorKind::NotFound) = (&sent.intent, error.kind) {
            self.singly = targets.len() > 1;
            if !self.singly {
                already_gone(ledger, sent);
                return Outcome::default();
            }
        }
        let lasting = self.pauses.failed(sent.intent.sort(), error.clone(), now, rng);
        // An increase that neither a reply nor a read confirms must not keep its pods waiting.
        let hopeless = lasting && matches!(sent.intent, Intent::Resize { purpose: Purpose::Repeat, .. });
        if error.kind == CloudErrorKind::Unavailable && !hopeless {
            leave_in_doubt(ledger, sent);
            if !sent.increases.is_empty() {
                ledger.last_increase = Some(sent.at);
            }
            Outcome::default()
        } else {
            self.refused(ledger, sent, &error, group, now)
        }
    }

    /// Launches and scale-in protection are optional. If one of them is refused, the group is scaled without it.
    fn do_without(&mut self, ledger: &mut Ledger, sent: &Sent, error: &CloudError, now: Timestamp) -> Option<Outcome> {
        let mut outcome = Outcome::default();
        match (&sent.intent, error.kind) {
            (Intent::Protect(_) | Intent::Unprotect(_), CloudErrorKind::Denied | CloudErrorKind::Rejected) => {
                take_back(ledger, sent);
                self.pauses.succeeded(sent.intent.sort());
                // The first words stay, since later ones would rewrite status for a new request id.
                self.protection_denial.get_or_insert_with(|| (now, error.clone())).0 = now;
            }
            (Intent::Resize { launch: Some(_), .. }, CloudErrorKind::Denied | CloudErrorKind::Rejected)
                if sent.earlier_at.is_none() =>
            {
                take_back(ledger, sent);
                self.planned.splice(..0, sent.increases.iter().cloned());
                if error.kind == CloudErrorKind::Denied {
                    outcome.launch_denial = Some(error.clone());
                } else {
                    self.launch_refused_at = Some(now);
                }
            }
            _ => return None,
        }
        Some(outcome)
    }

    /// A write's operation has ended, or we have lost sight of it.
    pub fn finished(
        &mut self,
        ledger: &mut Ledger,
        sent: &Sent,
        result: Result<(), CloudError>,
        group: Option<&Group>,
        (now, rng): (Timestamp, &mut fastrand::Rng),
    ) -> Outcome {
        use CloudErrorKind::{Conflict, Launch, Rejected};
        leave_in_doubt(ledger, sent);
        match (result, &sent.intent) {
            (Ok(()), Intent::Remove { .. }) => {
                self.pauses.succeeded(sent.intent.sort());
                for change in sent.intent.changes() {
                    ledger.writes.find(&change).into_iter().for_each(|entry| entry.write.done = true);
                }
            }
            (Err(error), Intent::Resize { .. }) if matches!(error.kind, Launch(_) | Rejected) => {
                ledger.requests.fail_unfilled(|request| request.since <= sent.at);
                ledger.failure = Some(failure(sent, &error));
            }
            (Err(error), Intent::Remove { targets, .. }) if matches!(error.kind, Launch(_) | Rejected | Conflict) => {
                take_back(ledger, sent);
                let outcome =
                    if error.kind == Conflict { Outcome::default() } else { not_removed(targets, &error, group) };
                self.pauses.failed(sent.intent.sort(), error, now, rng);
                return outcome;
            }
            _ => {}
        }
        Outcome::default()
    }

    /// The write is known to have had no effect.
    fn refused(
        &mut self,
        ledger: &mut Ledger,
        sent: &Sent,
        error: &CloudError,
        group: Option<&Group>,
        now: Timestamp,
    ) -> Outcome {
        use CloudErrorKind::{Conflict, NotFound, Throttled};
        let passing = matches!(error.kind, Throttled(_) | Conflict | NotFound);
        take_back(ledger, sent);
        match &sent.intent {
            Intent::Resize { purpose: Purpose::Planned(_), .. } => {
                self.planned.splice(..0, sent.increases.iter().cloned());
                if !passing {
                    self.cancel(ledger);
                    ledger.failure = Some(failure(sent, error));
                }
            }
            Intent::Resize { from, to, purpose: Purpose::Repeat, .. } if !passing => {
                // Plans go by the reads again, while no write goes below it for now.
                let entry = ledger.writes.find(&Change::Resize { from: *from, to: *to });
                entry.into_iter().for_each(|entry| entry.write.shown = true);
                ledger.failure = Some(ScaleUpFailure { asked: now, ..failure(sent, error) });
            }
            Intent::Remove { targets, repeat: false, .. } if !passing => return not_removed(targets, error, group),
            _ => {}
        }
        Outcome::default()
    }
}

/// A write that got no answer can still take effect, however long ago we gave up on it.
fn note_unanswered(ledger: &mut Ledger, sent: &Sent) {
    match sent.intent {
        Intent::Unprotect(_) => ledger.protection.clearing_unanswered(sent.at),
        // If it came after we had cleared our protection, it would pass for a person's for good.
        Intent::Protect(_) => ledger.risks.protection_unanswered(sent.at),
        _ if sent.risks_surplus => ledger.risks.unanswered(sent.at, sent.telltale),
        _ => {}
    }
}

/// A write is known to have had no effect. That says nothing about an earlier attempt, which stays in doubt.
fn take_back(ledger: &mut Ledger, sent: &Sent) {
    ledger.protection.forget(&sent.newly_protected);
    for change in sent.intent.changes() {
        let Some(earlier_at) = sent.earlier_at else {
            ledger.writes.forget(&change);
            continue;
        };
        if let Some(entry) = ledger.writes.find(&change) {
            (entry.open, entry.write.at) = (false, earlier_at);
        }
    }
}

fn leave_in_doubt(ledger: &mut Ledger, sent: &Sent) {
    for change in sent.intent.changes() {
        ledger.writes.find(&change).into_iter().for_each(|entry| entry.open = false);
    }
}

/// The instance left by itself, so the size did not fall on our account.
fn already_gone(ledger: &mut Ledger, sent: &Sent) {
    for change in sent.intent.changes() {
        if let Some(entry) = ledger.writes.find(&change)
            && let Change::Remove { shrink, .. } = &mut entry.write.change
        {
            (*shrink, entry.write.done, entry.open) = (false, true, false);
        }
    }
}

fn failure(sent: &Sent, error: &CloudError) -> ScaleUpFailure {
    let cause = match error.kind {
        CloudErrorKind::Launch(fault) => BackoffCause::Launch(fault),
        _ => BackoffCause::Refused,
    };
    ScaleUpFailure { asked: sent.at, cause, message: error.message.clone() }
}

fn not_removed(targets: &[Target], error: &CloudError, group: Option<&Group>) -> Outcome {
    let mut outcome = Outcome::default();
    for target in targets {
        let why = error.message.clone();
        match (&target.removal, group) {
            (Some(removal), _) => outcome.not_terminated.push((removal.node.clone(), why)),
            (None, Some(group)) => outcome.notices.push(Notice::RemoveStuckFailed {
                policy: group.policy.name.clone(),
                group: group.id.clone(),
                instance: target.instance.id.clone(),
                why,
            }),
            (None, None) => {}
        }
    }
    outcome
}

fn announce(sent: &Sent, group: &Group) -> Vec<Notice> {
    let (policy, id) = (|| group.policy.name.clone(), || group.id.clone());
    match &sent.intent {
        Intent::Resize { from, to, purpose: Purpose::Withdraw, .. } => {
            vec![Notice::Withdrew { policy: policy(), group: id(), from: *from, to: *to }]
        }
        Intent::Resize { from, to, purpose: Purpose::KeepSurplus, .. } => {
            vec![Notice::KeptSurplus { policy: policy(), group: id(), from: *from, to: *to }]
        }
        Intent::Resize { from, to, .. } => Vec::from_iter(sent.increases.first().map(|first| {
            let pods = sent.increases.iter().flat_map(|increase| increase.pods.iter().cloned()).collect();
            let increase = Increase { group: id(), from: *from, to: *to, cause: first.cause, pods };
            Notice::ScaledUp { policy: policy(), increase, max: group.bounds.max }
        })),
        Intent::Remove { targets, repeat: false, .. } => {
            let notice = |target: &Target| match target.removal.clone() {
                Some(removal) => Notice::ScaledDown { policy: policy(), removal },
                None => Notice::RemovedStuck { policy: policy(), group: id(), instance: target.instance.id.clone() },
            };
            targets.iter().map(notice).collect()
        }
        Intent::Remove { .. } | Intent::Protect(_) | Intent::Unprotect(_) => Vec::new(),
    }
}
