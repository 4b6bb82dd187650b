//! Reads of nodes and pods that go to the API server itself.
//!
//! A watch that lags or hangs looks the same as a quiet one, so the gate never clears a removal on the watch alone.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::model::{Name, Node, Pod};

/// How long an answer is relied on. A read that has failed is not repeated for as long.
const ANSWER_TTL: SignedDuration = SignedDuration::from_secs(3);

/// Something to read from the API server.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum LiveRead {
    /// One node and its pods.
    Node(Name),
    AllNodes,
}

/// How a [`LiveRead`] ended.
#[derive(Debug)]
pub(crate) enum LiveAnswer {
    Node(Box<Node>, Vec<Pod>),
    AllNodes(Vec<Node>),
    NotFound,
    Failed,
}

/// Why a [`LiveRead`] has no answer to go by.
#[derive(Debug)]
pub(super) enum NoAnswer {
    /// The read has not been made, or its answer has expired.
    NotRequested(LiveRead),
    /// The read is in flight, or it failed and can be repeated in a moment.
    Waiting,
}

#[derive(Debug)]
enum ReadState {
    InFlight,
    Answered { answer: LiveAnswer, expires_at: Timestamp },
}

/// The reads that are in flight or were just answered. All groups share them, so one list of the nodes serves many.
#[derive(Debug, Default)]
pub(crate) struct LiveReads {
    reads: BTreeMap<LiveRead, ReadState>,
}

impl LiveReads {
    /// Records a read as in flight. Returns `false`, and the call need not be made, if it already is or has an answer.
    pub fn start(&mut self, read: &LiveRead) -> bool {
        if self.reads.contains_key(read) {
            return false;
        }
        self.reads.insert(read.clone(), ReadState::InFlight);
        true
    }

    pub fn finish(&mut self, read: LiveRead, answer: LiveAnswer, now: Timestamp) {
        self.reads.insert(read, ReadState::Answered { answer, expires_at: now + ANSWER_TTL });
    }

    /// Drops the answers that have expired, and returns when the next one will.
    pub fn expire(&mut self, now: Timestamp) -> Option<Timestamp> {
        let expiry = |state: &ReadState| match state {
            ReadState::InFlight => None,
            ReadState::Answered { expires_at, .. } => Some(*expires_at),
        };
        self.reads.retain(|_, state| expiry(state).is_none_or(|expires_at| now < expires_at));
        self.reads.values().filter_map(expiry).min()
    }

    /// A node and its pods, or `None` if the API server has no such node.
    pub(super) fn node(&self, name: &Name) -> Result<Option<(&Node, &[Pod])>, NoAnswer> {
        match self.answer(LiveRead::Node(name.clone()))? {
            LiveAnswer::Node(node, pods) => Ok(Some((node, pods))),
            LiveAnswer::NotFound => Ok(None),
            _ => Err(NoAnswer::Waiting),
        }
    }

    pub(super) fn all_nodes(&self) -> Result<&[Node], NoAnswer> {
        match self.answer(LiveRead::AllNodes)? {
            LiveAnswer::AllNodes(nodes) => Ok(nodes),
            _ => Err(NoAnswer::Waiting),
        }
    }

    fn answer(&self, read: LiveRead) -> Result<&LiveAnswer, NoAnswer> {
        match self.reads.get(&read) {
            None => Err(NoAnswer::NotRequested(read)),
            Some(ReadState::InFlight) => Err(NoAnswer::Waiting),
            Some(ReadState::Answered { answer, .. }) => Ok(answer),
        }
    }
}
