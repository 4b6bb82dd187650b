//! Tells each pod that gets no node why, without going over all of them at every plan.

use std::cell::OnceCell;

use jiff::{SignedDuration, Timestamp};
use nodetide_core::plan::Unplaced;

use super::{
    event::{Event, Subject, Telling},
    told::Told,
    wording,
};
use crate::report::status::View;

/// The API server keeps an event for an hour, so a pod that is still pending is told again before that.
const QUIET: SignedDuration = SignedDuration::from_mins(45);
/// How often an unchanged plan is gone over for such pods.
const ROUND: SignedDuration = SignedDuration::from_mins(5);

/// The last plan's unplaced pods, and how far their telling has come.
#[derive(Debug, Default)]
pub(super) struct UnplacedPods {
    planned: Option<Timestamp>,
    round_began: Timestamp,
    /// Each set's words are rendered when its first pod comes up.
    sets: Vec<(Unplaced, OnceCell<Telling>)>,
    set: usize,
    pod: usize,
}

impl UnplacedPods {
    /// Takes the latest plan, and says whether a new round of telling begins.
    pub(super) fn follow(&mut self, view: &View) -> bool {
        let latest = &view.report.plan.up.unplaced;
        let replanned = std::mem::replace(&mut self.planned, view.report.planned_up) != view.report.planned_up;
        if replanned && !self.sets.iter().map(|(set, _)| set).eq(latest) {
            self.sets = latest.iter().map(|set| (set.clone(), OnceCell::new())).collect();
        } else if view.now.duration_since(self.round_began) < ROUND {
            return false;
        }
        (self.round_began, self.set, self.pod) = (view.now, 0, 0);
        true
    }

    /// The event for the next pod that has not been told.
    pub(super) fn pop(&mut self, told: &mut Told, view: &View) -> Option<Event> {
        while let Some((set, telling)) = self.sets.get(self.set) {
            let Some(key) = set.pods.get(self.pod) else {
                (self.set, self.pod) = (self.set + 1, 0);
                continue;
            };
            self.pod += 1;
            let Some(pod) = view.cluster.pod(key) else { continue };
            let telling = telling.get_or_init(|| wording::unplaced(set));
            if told.is_news((&pod.uid, &telling.note), QUIET, view.now) {
                return Event::new(&Subject::Pod(key.clone(), pod.uid.clone()), telling, view);
            }
        }
        None
    }
}
