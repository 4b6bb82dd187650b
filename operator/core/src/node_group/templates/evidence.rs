//! Decides in what real nodes overrule what was promised: the newest node and one more must agree.

use std::cmp::Reverse;

use jiff::{SignedDuration, Timestamp};

use super::{Difference, Learned, promise::Promise, sample::Sample};

/// How many of the newest nodes are heard.
pub(super) const SAMPLES: usize = 3;
/// What a node gets or loses this soon after it registers is part of how it comes up.
const COMING_UP: SignedDuration = SignedDuration::from_mins(2);

/// How the newest nodes differ from what was promised. The fields are those of [`Learned`].
#[derive(Debug)]
pub(super) struct Evidence {
    pub newest: Timestamp,
    pub confirmed: Vec<Difference>,
    pub suspected: Vec<Difference>,
}

/// Weighs the samples, of which there is at least one, and the newest node of the lesson if that has gone.
pub(super) fn weigh(samples: &[Sample], before: Option<&Learned>, promise: &Promise, now: Timestamp) -> Evidence {
    let taught_until = before.and_then(|before| before.newest);
    let remembered: Vec<_> = before.iter().flat_map(|it| it.confirmed.iter().chain(&it.suspected)).cloned().collect();
    let mut nodes: Vec<_> = samples.iter().map(|it| (it.node.created, promise.differences(&it.shown))).collect();

    // What happens to a node after it has taught, such as a taint for maintenance, says nothing of the next one. It
    // counts only if a node has also come up with it.
    let mut known = remembered.clone();
    known.extend(before.iter().flat_map(|before| promise.differences(&before.node)).filter(is_taint));
    for (created, differences) in &nodes {
        let age = now.duration_since(*created);
        if age < COMING_UP || taught_until.is_some_and(|until| *created > until) {
            known.extend(differences.iter().cloned());
        } else if taught_until.is_none() {
            // A policy's template is often written to tell of a change that the nodes from before it do not have.
            let (overrides, is_recent) = (&promise.group.policy.template, age < 2 * COMING_UP);
            known.extend(differences.iter().filter(|it| is_recent || !it.is_promised_by(overrides)).cloned());
        }
    }
    for (_, differences) in &mut nodes {
        differences.retain(|difference| known.contains(difference));
    }

    // A node that served no pod is soon removed, so two that agree may never be there at the same time.
    if let Some(created) = taught_until.filter(|until| nodes.iter().all(|(created, _)| created != until)) {
        nodes.push((created, remembered));
        nodes.sort_by_key(|(created, _)| Reverse(*created));
    }
    nodes.truncate(SAMPLES);
    let (newest, differences) = nodes.remove(0);
    let (mut confirmed, mut suspected): (Vec<_>, Vec<_>) = differences.into_iter().partition(|difference| {
        nodes.iter().any(|(_, other)| other.contains(difference))
            || before.is_some_and(|before| before.confirmed.contains(difference))
            || (promise.is_empty() && samples.len() == 1)
    });
    confirmed.sort();
    suspected.sort();
    Evidence { newest, confirmed, suspected }
}

pub(super) fn is_taint(difference: &Difference) -> bool {
    matches!(difference, Difference::Taint(_))
}
