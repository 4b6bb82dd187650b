//! Turns notices and plans into log lines and Kubernetes events. The caller sends the events.
//!
//! Decisions are few and go out first. Events on pods can number tens of thousands, so they wait in bounded queues and
//! go out at a pace that the API server will not notice.

mod event;
mod told;
mod unplaced;
mod wording;

#[cfg(test)]
mod tests;

use std::{collections::VecDeque, sync::Arc};

pub use event::Event;
use event::{Subject, Telling};
use jiff::{SignedDuration, Timestamp};
use nodetide_core::{model::Placement, plan::notice::Notice};
use nodetide_crds::{Decision, Instant};
use told::Told;
use unplaced::UnplacedPods;

use crate::{report::status::View, text::whole_seconds};

/// How many decisions the config's status shows.
pub(crate) const KEPT_DECISIONS: usize = 10;
/// The length of each queue. Beyond it the oldest event is dropped; the log still has its decision.
const MAX_QUEUED: usize = 5_000;
/// How many events on pods may go out at once, and how soon one more may after that.
const POD_BURST: i32 = 200;
const POD_INTERVAL: SignedDuration = SignedDuration::from_millis(100);
/// How long the same words about the same object are not repeated.
const QUIET: SignedDuration = SignedDuration::from_mins(5);

/// The events that are waiting, and the memory of those that went out.
#[derive(Debug, Default)]
pub struct Events {
    decided: Queue,
    evicted: Queue,
    helped: Queue,
    unplaced: UnplacedPods,
    told: Told,
    /// The time up to which the allowance for events on pods is used up.
    spent_until: Timestamp,
    decisions: Vec<Decision>,
}

#[derive(Debug, Default)]
struct Queue(VecDeque<(Subject, Arc<Telling>)>);

impl Queue {
    fn push(&mut self, subject: Subject, telling: &Arc<Telling>) {
        if self.0.len() == MAX_QUEUED {
            self.0.pop_front();
        }
        self.0.push_back((subject, telling.clone()));
    }

    /// The next event that is still `wanted`, has an object to go on, and is no repeat.
    fn pop(&mut self, told: &mut Told, view: &View, wanted: impl Fn(&Subject) -> bool) -> Option<Event> {
        std::iter::from_fn(|| self.0.pop_front())
            .filter(|(subject, _)| wanted(subject))
            .filter_map(|(subject, telling)| Event::new(&subject, &telling, view))
            .find(|event| {
                told.is_news((&event.regarding.uid, &event.regarding.name, event.reason, &event.note), QUIET, view.now)
            })
    }
}

impl Events {
    /// Takes a step's notices and plan. Each notice is logged at once; an unchanged plan costs next to nothing.
    pub fn record(&mut self, notices: &[Notice], view: &View) {
        for notice in notices {
            let Some((telling, subjects)) = wording::of(notice) else { continue };
            let (reason, message) = (telling.reason, &telling.note);
            if telling.warning {
                tracing::warn!(reason, "{message}");
            } else {
                tracing::info!(reason, "{message}");
            }
            let eviction = matches!(notice, Notice::Evicted { .. } | Notice::EvictionFailed { .. });
            if !eviction {
                let time = Instant(whole_seconds(view.now));
                self.decisions.push(Decision { time, reason: reason.to_owned(), message: message.clone() });
            }
            let (queue, telling) = (if eviction { &mut self.evicted } else { &mut self.decided }, Arc::new(telling));
            subjects.into_iter().for_each(|subject| queue.push(subject, &telling));
            if let Some((telling, pods)) = wording::for_pods(notice) {
                let telling = Arc::new(telling);
                for pod in pods.iter().filter_map(|key| view.cluster.pod(key)) {
                    self.helped.push(Subject::Pod(pod.key.clone(), pod.uid.clone()), &telling);
                }
            }
        }
        self.decisions.drain(..self.decisions.len().saturating_sub(KEPT_DECISIONS));
        if self.unplaced.follow(view)
            && let Some(telling) = wording::node_limit(&view.report.plan.up.unplaced)
        {
            self.decided.push(Subject::Config, &Arc::new(telling));
        }
    }

    /// At most `room` events to send now, decisions first. The rest wait for a later call.
    pub fn due(&mut self, room: usize, view: &View) -> Vec<Event> {
        let mut due: Vec<_> =
            std::iter::from_fn(|| self.decided.pop(&mut self.told, view, |_| true)).take(room).collect();
        // A pod that got its node while its event was waiting has nothing left to explain.
        let pending = |subject: &Subject| match subject {
            Subject::Pod(key, _) => {
                view.cluster.pod(key).is_some_and(|pod| !matches!(pod.placement, Placement::Bound(_)))
            }
            _ => true,
        };
        let later = |time: Timestamp, by: SignedDuration| time.saturating_add(by).unwrap_or(time);
        self.spent_until = self.spent_until.max(later(view.now, -POD_INTERVAL * POD_BURST));
        while due.len() < room && later(self.spent_until, POD_INTERVAL) <= view.now {
            let next = (self.evicted.pop(&mut self.told, view, |_| true))
                .or_else(|| self.helped.pop(&mut self.told, view, pending))
                .or_else(|| self.unplaced.pop(&mut self.told, view));
            let Some(event) = next else { break };
            self.spent_until = later(self.spent_until, POD_INTERVAL);
            due.push(event);
        }
        due
    }

    /// The last decisions, oldest first, for the config's status.
    pub fn decisions(&self) -> &[Decision] {
        &self.decisions
    }
}
