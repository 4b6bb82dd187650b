//! Decides where real nodes overrule what was expected of them: the newest node and one more must agree.

use std::cmp::Reverse;

use jiff::{SignedDuration, Timestamp};

use super::{expected::Expected, sample::Sample};
use crate::node_group::{Difference, Learned};

/// How many of the newest nodes count.
pub(super) const SAMPLES: usize = 3;
/// What a node gets or loses this soon after it registers is part of how it starts.
const STARTUP_TIME: SignedDuration = SignedDuration::from_mins(2);

/// How the newest nodes differ from what was expected. The fields are those of [`Learned`].
#[derive(Debug)]
pub(super) struct Consensus {
    pub newest: Timestamp,
    pub confirmed: Vec<Difference>,
    pub suspected: Vec<Difference>,
}

/// How one node differs from what was expected.
struct NodeDifferences {
    created: Timestamp,
    differences: Vec<Difference>,
}

impl Consensus {
    /// Compares the samples, of which there is at least one, with each other and with what was learned `before`.
    pub fn of(samples: &[Sample], before: Option<&Learned>, expected: &Expected, now: Timestamp) -> Self {
        let mut nodes = Vec::new();
        for sample in samples {
            nodes.push(NodeDifferences {
                created: sample.node.created,
                differences: expected.differences(&sample.template),
            });
        }
        // What happens to a node later, such as a taint for maintenance, says nothing of the next one.
        let at_startup = differences_at_startup(&nodes, before, expected, now);
        for node in &mut nodes {
            node.differences.retain(|difference| at_startup.contains(difference));
        }

        // A node that served no pod is soon removed, so two that agree may never be there at the same time.
        if let Some(before) = before
            && let Some(created) = before.newest
            && nodes.iter().all(|node| node.created != created)
        {
            nodes.push(NodeDifferences { created, differences: before.differences().cloned().collect() });
            nodes.sort_by_key(|node| Reverse(node.created));
        }
        nodes.truncate(SAMPLES);

        let newest = nodes.remove(0);
        let is_only_source = expected.is_undeclared() && samples.len() == 1;
        let (mut confirmed, mut suspected): (Vec<_>, Vec<_>) = newest.differences.into_iter().partition(|difference| {
            is_only_source
                || nodes.iter().any(|other| other.differences.contains(difference))
                || before.is_some_and(|before| before.confirmed.contains(difference))
        });
        confirmed.sort();
        suspected.sort();
        Self { newest: newest.created, confirmed, suspected }
    }
}

/// The differences that some node of the group can be taken to have started with.
fn differences_at_startup(
    nodes: &[NodeDifferences],
    before: Option<&Learned>,
    expected: &Expected,
    now: Timestamp,
) -> Vec<Difference> {
    let mut found = Vec::new();
    if let Some(before) = before {
        found.extend(before.differences().cloned());
        found.extend(expected.differences(&before.node).into_iter().filter(Difference::is_taint));
    }
    let overrides = &expected.group.policy.template;
    for node in nodes {
        let age = now.duration_since(node.created);
        for difference in &node.differences {
            let counts = match before.and_then(|before| before.newest) {
                Some(last_learned_from) => age < STARTUP_TIME || node.created > last_learned_from,
                // Overrides are often written to tell of a change that the nodes from before it do not have.
                None => age < 2 * STARTUP_TIME || !difference.contradicts(overrides),
            };
            if counts {
                found.push(difference.clone());
            }
        }
    }
    found
}
