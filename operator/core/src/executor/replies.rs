//! What the reply to a write means for the ledger.

use jiff::Timestamp;

use super::{
    Executor,
    intent::{Intent, Purpose, Target},
};
use crate::{
    cloud::{CloudError, CloudErrorKind},
    fleet::Group,
    ledger::{Failure, Ledger},
    memory::{BackoffCause, Change},
    model::Name,
    notice::Notice,
    plan::Increase,
};

/// The receipt of a write that has been sent.
#[derive(Debug, Clone)]
pub(crate) struct Sent {
    pub(super) intent: Intent,
    pub(super) increases: Vec<Increase>,
    pub(super) newly_protected: Vec<Name>,
    /// Whether an earlier attempt may have taken effect.
    pub(super) repeats: bool,
    pub(super) at: Timestamp,
}

/// What others must hear of a reply.
#[derive(Debug, Default)]
pub(crate) struct Outcome {
    pub notices: Vec<Notice>,
    /// Drained nodes that the cloud will not terminate, and why.
    pub not_terminated: Vec<(Name, String)>,
}

impl Executor {
    /// The cloud has accepted a write. With `ongoing`, an operation follows that can still fail.
    pub fn accepted(&mut self, ledger: &mut Ledger, sent: &Sent, ongoing: bool, group: Option<&Group>) -> Outcome {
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
            Intent::Protect { instances, protected: true } => self.withdrawal.protected(instances, sent.at),
            Intent::Protect { instances, protected: false } => ledger.protected.retain(|id| !instances.contains(id)),
            Intent::Resize { .. } => {}
            Intent::Remove { .. } => {
                self.singly &= self.stored.as_ref().is_some_and(|rest| !rest.intent.changes().is_empty())
            }
        }
        Outcome { notices: group.map_or_else(Vec::new, |group| announce(sent, group)), ..Outcome::default() }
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
                sent.intent.changes().iter().for_each(|change| ledger.writes.forget(change));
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
        if sent.repeats {
            // This says nothing about the first attempt.
            leave_in_doubt(ledger, sent);
        } else {
            sent.intent.changes().iter().for_each(|change| ledger.writes.forget(change));
        }
        match &sent.intent {
            Intent::Resize { purpose: Purpose::Planned(_), .. } => {
                self.planned.splice(..0, sent.increases.iter().cloned());
                if !passing {
                    self.cancel(ledger);
                    ledger.failure = Some(failure(sent, error));
                }
            }
            Intent::Resize { from, to, purpose: Purpose::Repeat } if !passing => {
                // Plans go by the reads again, while no write goes below it for now.
                let entry = ledger.writes.find(&Change::Resize { from: *from, to: *to });
                entry.into_iter().for_each(|entry| entry.write.shown = true);
                ledger.failure = Some(Failure { asked: now, ..failure(sent, error) });
            }
            Intent::Remove { targets, repeat: false, .. } if !passing => return not_removed(targets, error, group),
            // Protection is set in batches, so only a denial shows that none of them went through.
            Intent::Protect { protected: true, .. } if error.kind == CloudErrorKind::Denied => {
                ledger.protected.retain(|id| !sent.newly_protected.contains(id));
            }
            _ => {}
        }
        Outcome::default()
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

fn failure(sent: &Sent, error: &CloudError) -> Failure {
    let cause = match error.kind {
        CloudErrorKind::Launch(fault) => BackoffCause::Launch(fault),
        _ => BackoffCause::Refused,
    };
    Failure { asked: sent.at, cause, message: error.message.clone() }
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
                instance: target.id.clone(),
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
        Intent::Resize { from, to, purpose: Purpose::Withdraw } => {
            vec![Notice::Withdrew { policy: policy(), group: id(), from: *from, to: *to }]
        }
        Intent::Resize { from, to, .. } => Vec::from_iter(sent.increases.first().map(|first| {
            let pods = sent.increases.iter().flat_map(|increase| increase.pods.iter().cloned()).collect();
            let increase = Increase { group: id(), from: *from, to: *to, cause: first.cause, pods };
            Notice::ScaledUp { policy: policy(), increase, max: group.bounds.max }
        })),
        Intent::Remove { targets, repeat: false, .. } => {
            let notice = |target: &Target| match target.removal.clone() {
                Some(removal) => Notice::ScaledDown { policy: policy(), removal },
                None => Notice::RemovedStuck { policy: policy(), group: id(), instance: target.id.clone() },
            };
            targets.iter().map(notice).collect()
        }
        Intent::Remove { .. } | Intent::Protect { .. } => Vec::new(),
    }
}
