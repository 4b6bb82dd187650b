//! Gives each pod that gets no node an event that says why, without going over all of them at every plan.

use std::cell::OnceCell;

use jiff::{SignedDuration, Timestamp};
use nodetide_core::plan::Unplaced;

use super::{
    dedup::Deduplicator,
    event::{Event, InvolvedObject, Message},
    messages,
};
use crate::report::RenderInput;

/// The API server keeps an event for an hour, so a pod that is still pending gets another before that.
const REPEAT_INTERVAL: SignedDuration = SignedDuration::from_mins(45);
/// How often the pods of an unchanged plan are gone over, to find those that are due for another event.
const RESCAN_INTERVAL: SignedDuration = SignedDuration::from_mins(5);

/// A scan over the last plan's unplaced pods, which advances as events are taken.
#[derive(Debug, Default)]
pub(super) struct UnplacedPods {
    planned_at: Option<Timestamp>,
    scan_started: Timestamp,
    /// The pods that share their reasons, each set with its message. That is rendered when its first pod comes up.
    sets: Vec<(Unplaced, OnceCell<Message>)>,
    next_set: usize,
    next_pod: usize,
}

impl UnplacedPods {
    /// Takes the latest plan, and says whether a new scan has started.
    pub(super) fn update(&mut self, input: &RenderInput) -> bool {
        let latest = &input.report.plan.up.unplaced;
        let is_new_plan = self.planned_at != input.report.planned_up;
        self.planned_at = input.report.planned_up;
        if is_new_plan && !self.sets.iter().map(|(set, _)| set).eq(latest) {
            self.sets = latest.iter().map(|set| (set.clone(), OnceCell::new())).collect();
        } else if input.now.duration_since(self.scan_started) < RESCAN_INTERVAL {
            return false;
        }
        self.scan_started = input.now;
        self.next_set = 0;
        self.next_pod = 0;
        true
    }

    /// The event for the next pod that has not had it lately.
    pub(super) fn pop(&mut self, sent: &mut Deduplicator, input: &RenderInput) -> Option<Event> {
        while let Some((set, message)) = self.sets.get(self.next_set) {
            let Some(key) = set.pods.get(self.next_pod) else {
                self.next_set += 1;
                self.next_pod = 0;
                continue;
            };
            self.next_pod += 1;
            let Some(pod) = input.cluster.pod(key) else { continue };
            let message = message.get_or_init(|| messages::for_unplaced(set));
            if sent.admit((&pod.uid, &message.note), REPEAT_INTERVAL, input.now) {
                return Event::new(&InvolvedObject::Pod(key.clone(), pod.uid.clone()), message, input);
            }
        }
        None
    }
}
