//! The config's condition about its interruption queues.

use std::collections::BTreeMap;

use nodetide_core::settings::{InterruptionQueue, Mode};
use nodetide_crds::{AutoscalerConfig, AutoscalerConfigStatus};

use super::conditions::{self, Cause, Conditions, Headline, STEADY, Status};
use crate::{report::RenderInput, text::summarize};

const CONDITION: &str = "InterruptionQueuesReady";

/// For each queue that has been tried, what is wrong with it, if anything.
pub type QueueProblems = BTreeMap<InterruptionQueue, Option<String>>;

/// Adds the condition to the config's next status, if the config names a queue.
pub fn add_queue_condition(
    next: &mut AutoscalerConfigStatus,
    config: &AutoscalerConfig,
    input: &RenderInput,
    problems: &QueueProblems,
) {
    let settings = &input.specs.settings.config;
    let queues = &settings.interruption_queues;
    if queues.is_empty() {
        return;
    }
    let failures = queues.iter().filter_map(|queue| Some(format!("{queue}: {}", problems.get(queue)?.as_ref()?)));
    let (status, cause) = if settings.mode == Mode::DryRun {
        (Status::Unknown, Cause::new("DryRun", "queues are not read in DryRun"))
    } else if let Some(message) = summarize(failures) {
        (Status::False, Cause::new("QueueFailing", message))
    } else if queues.iter().all(|queue| problems.contains_key(queue)) {
        (Status::True, Cause::new("Receiving", ""))
    } else {
        (Status::Unknown, Cause::new("Progressing", "a queue has not answered yet"))
    };
    let previous = config.status.as_ref().map_or(&[][..], |status| &status.conditions);
    let mut conditions = Conditions::new(previous, next.observed_generation, input.now);
    conditions.add(CONDITION, status, cause);
    let added = conditions.finish();
    let headline = Headline { type_: CONDITION, status: Status::False, title: "Interruption queue" };
    if next.summary == STEADY
        && let Some(summary) = conditions::summary(&added, &[headline])
    {
        next.summary = summary;
    }
    next.conditions.extend(added);
}
