//! What the API server itself has just said of nodes and their pods. A watch can lag or hang and look no different.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::{
    actuator::calls::{ClusterCall, ClusterError, ClusterReply},
    model::{Name, Node, Pod},
};

/// How long an answer vouches for anything. A call that has failed is not made again for as long.
const FRESH: SignedDuration = SignedDuration::from_secs(3);

/// The state of one question.
#[derive(Debug)]
pub(super) enum Finding<T> {
    /// It has not been asked, or the answer is too old.
    Missing,
    /// It has been asked, or will be again in a moment.
    Awaited,
    /// There is no such node.
    Gone,
    Found(T),
}

/// A call's reply and when it came, or `None` while it is under way.
type Answer = Option<(Timestamp, Result<ClusterReply, ClusterError>)>;

/// The gates' calls to the API server. All groups share them, so that one list of the nodes serves many.
#[derive(Debug, Default)]
pub(crate) struct Evidence {
    /// By the node that was read; `None` is the list of all.
    answers: BTreeMap<Option<Name>, Answer>,
    /// The calls that the caller has not been given yet.
    pub outbox: Vec<ClusterCall>,
}

impl Evidence {
    /// Makes a call, unless it is under way or has just been answered.
    pub fn ask(&mut self, call: ClusterCall) {
        if let Some(subject) = subject(&call).filter(|subject| !self.answers.contains_key(subject)) {
            self.answers.insert(subject, None);
            self.outbox.push(call);
        }
    }

    /// Whether a call is one of these.
    pub fn makes(call: &ClusterCall) -> bool {
        subject(call).is_some()
    }

    pub fn replied(&mut self, call: &ClusterCall, reply: Result<ClusterReply, ClusterError>, now: Timestamp) {
        self.answers.extend(subject(call).map(|subject| (subject, Some((now, reply)))));
    }

    /// Drops the answers that are too old, and says when the next one will be.
    pub fn expire(&mut self, now: Timestamp) -> Option<Timestamp> {
        self.answers.retain(|_, answer| answer.as_ref().is_none_or(|(at, _)| now < *at + FRESH));
        self.answers.values().flatten().map(|(at, _)| *at + FRESH).min()
    }

    /// One node, and its pods.
    pub(super) fn node(&self, name: &Name) -> Finding<(&Node, &[Pod])> {
        match self.answers.get(&Some(name.clone())) {
            None => Finding::Missing,
            Some(Some((_, Ok(ClusterReply::Node(node, pods))))) => Finding::Found((node, pods)),
            Some(Some((_, Err(ClusterError::Gone)))) => Finding::Gone,
            Some(_) => Finding::Awaited,
        }
    }

    /// Every node.
    pub(super) fn nodes(&self) -> Finding<&[Node]> {
        match self.answers.get(&None) {
            None => Finding::Missing,
            Some(Some((_, Ok(ClusterReply::Nodes(nodes))))) => Finding::Found(nodes),
            Some(_) => Finding::Awaited,
        }
    }
}

fn subject(call: &ClusterCall) -> Option<Option<Name>> {
    match call {
        ClusterCall::ReadNode { node } => Some(Some(node.clone())),
        ClusterCall::ListNodes => Some(None),
        ClusterCall::EditNode(_) | ClusterCall::Evict { .. } | ClusterCall::ListPods { .. } => None,
    }
}
