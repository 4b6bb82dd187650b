//! Asks the API server itself for the pods on a node. A watch can lag, so no drain evicts or ends on its word alone.

use jiff::{SignedDuration, Timestamp};

use super::context::DrainContext;
use crate::{
    actuator::calls::{ClusterCall, ClusterError, ClusterReply},
    model::{Pod, after},
};

/// The pause between lists that fail or still show a pod.
pub(super) const LIST_RETRY: SignedDuration = SignedDuration::from_secs(1);

/// One drain's requests for the list of its node's pods.
#[derive(Debug)]
pub(super) struct PodList {
    state: ListState,
    /// Why the last request failed, if it did.
    pub error: Option<String>,
}

#[derive(Debug)]
enum ListState {
    Due(Timestamp),
    Asked(Timestamp),
    Answered(ListedPods),
}

/// The pods that were on the node at some time after `asked_at`.
#[derive(Debug)]
pub(super) struct ListedPods {
    pub asked_at: Timestamp,
    pub pods: Vec<Pod>,
}

impl PodList {
    pub(super) fn new(now: Timestamp) -> Self {
        Self { state: ListState::Due(now), error: None }
    }

    /// Sets the time of the next request. The answer to an earlier one is dropped.
    pub(super) fn schedule(&mut self, time: Timestamp) {
        self.state = ListState::Due(time);
    }

    /// Brings the next request forward to this time.
    pub(super) fn schedule_by(&mut self, time: Timestamp) {
        if let ListState::Due(due) = &mut self.state {
            *due = time.min(*due);
        }
    }

    /// When the next request is due, unless one has been sent.
    pub(super) fn due(&self) -> Option<Timestamp> {
        if let ListState::Due(due) = self.state { Some(due) } else { None }
    }

    /// Sends the request when it is due, and returns the answer once it has come.
    pub(super) fn poll(&mut self, context: &mut DrainContext) -> Option<ListedPods> {
        let node = &context.node.name;
        let now = context.inputs.now;
        if let ListState::Due(due) = self.state {
            // A call of an earlier drain may still be in flight. Its answer is too old for this one, so we wait it out.
            if context.is_due_or_wake_at(due) && context.in_flight.pod_lists.insert(node.clone()) {
                context.effects.cluster.push(ClusterCall::ListPods { node: node.clone() });
                self.state = ListState::Asked(now);
            }
            return None;
        }
        let ListState::Answered(answer) = &mut self.state else { return None };
        let answer = ListedPods { asked_at: answer.asked_at, pods: std::mem::take(&mut answer.pods) };
        self.schedule(now);
        Some(answer)
    }

    pub(super) fn replied(&mut self, reply: Result<ClusterReply, ClusterError>, now: Timestamp) {
        let ListState::Asked(asked_at) = self.state else { return };
        self.error = reply.as_ref().err().map(ToString::to_string);
        self.state = match reply {
            Ok(ClusterReply::Pods(pods)) => ListState::Answered(ListedPods { asked_at, pods }),
            _ => ListState::Due(after(now, LIST_RETRY)),
        };
    }
}
