//! The one place that makes conditions, and so the one place that knows the kstatus rules.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use crate::text::{clip, whole_seconds};

/// The `Status` column when nothing needs attention.
pub(super) const STEADY: &str = "Steady";
const MAX_MESSAGE_BYTES: usize = 1500;

/// Whether a spec is in force.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Readiness {
    /// It is.
    Ready,
    /// It is too early to say.
    Pending,
    /// It is not, but will be without a change to it. GitOps tools wait.
    Waiting,
    /// It is not, and will not be until someone acts. GitOps tools report a failure.
    Stalled,
}

/// A resource's new conditions. `Ready` is always among them, and at most one of `Reconciling` and `Stalled`.
pub(super) struct Conditions<'a> {
    previous: &'a [Condition],
    generation: i64,
    now: Timestamp,
    list: Vec<Condition>,
}

impl<'a> Conditions<'a> {
    pub(super) fn new(
        previous: &'a [Condition],
        generation: i64,
        now: Timestamp,
        (readiness, reason, message): (Readiness, &str, &str),
    ) -> Self {
        let mut conditions = Self { previous, generation, now, list: Vec::new() };
        let (ready, abnormal) = match readiness {
            Readiness::Ready => (Some(true), None),
            Readiness::Pending => (None, Some("Reconciling")),
            Readiness::Waiting => (Some(false), Some("Reconciling")),
            Readiness::Stalled => (Some(false), Some("Stalled")),
        };
        conditions.set("Ready", ready, reason, message);
        if let Some(kind) = abnormal {
            conditions.set(kind, Some(true), reason, message);
        }
        conditions
    }

    /// Adds a condition; `None` is `Unknown`.
    pub(super) fn set(&mut self, kind: &str, holds: Option<bool>, reason: &str, message: &str) {
        let status = holds.map_or("Unknown", |holds| if holds { "True" } else { "False" });
        self.list.push(new(self.previous, self.generation, self.now, (kind, status, reason, message)));
    }

    /// Adds a condition that is true exactly when there is a finding, which is a reason and a message.
    pub(super) fn flag(&mut self, kind: &str, finding: Option<(&str, String)>, otherwise: &str) {
        match finding {
            Some((reason, message)) => self.set(kind, Some(true), reason, &message),
            None => self.set(kind, Some(false), otherwise, ""),
        }
    }

    pub(super) fn finish(self) -> Vec<Condition> {
        self.list
    }
}

/// One condition. Its transition time moves only when its status flips.
pub(super) fn new(
    previous: &[Condition],
    generation: i64,
    now: Timestamp,
    (kind, status, reason, message): (&str, &str, &str, &str),
) -> Condition {
    let unchanged = find(previous, kind, status);
    Condition {
        type_: kind.to_owned(),
        status: status.to_owned(),
        reason: reason.to_owned(),
        message: clip(message, MAX_MESSAGE_BYTES),
        observed_generation: Some(generation),
        last_transition_time: unchanged.map_or(Time(whole_seconds(now)), |before| before.last_transition_time.clone()),
    }
}

/// The condition of this type, if it has this status.
pub(super) fn find<'a>(conditions: &'a [Condition], kind: &str, status: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == kind && condition.status == status)
}

/// The `Status` column: why it is not ready, or else the first of `notable` (a type, its status, and words for it) that holds.
pub(super) fn summary(conditions: &[Condition], notable: &[(&str, &str, &str)]) -> Option<String> {
    const MAX_BYTES: usize = 100;
    let unready = conditions.iter().find(|condition| condition.type_ == "Ready" && condition.status != "True");
    let line = |words: &str, condition: &Condition| clip(&format!("{words}: {}", condition.message), MAX_BYTES);
    let noted = notable.iter().find_map(|(kind, status, words)| Some(line(words, find(conditions, kind, status)?)));
    unready.map(|ready| line(&ready.reason, ready)).or(noted)
}
