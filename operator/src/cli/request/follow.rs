//! Follows a request by reading the node, its events and its pods every few seconds, and says what has changed.
//!
//! Only the node is essential. Without the right to list events or pods there is just less to say.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::{Event, Node};
use kube::{ResourceExt, api::ListParams};
use nodetide_core::{
    model::{DRAINING_TAINT, DUE_ANNOTATION, Role},
    plan::marks::DRAINED_ANNOTATION,
};
use tokio::time::{Instant, sleep};

use super::Request;
use crate::{
    client::{ApiError, ApiServer, request},
    text::{abridge, count},
    watch::pods_on,
};

const POLL_INTERVAL: Duration = Duration::from_secs(2);
/// How long an operator may take to show that it has seen the request. It allows for a change of leader.
const ANSWER_TIME: Duration = Duration::from_secs(60);
/// How long the API server may fail without a break, as it does during an upgrade of the control plane.
const LONGEST_OUTAGE: Duration = Duration::from_secs(120);
const MAX_NAMED_PODS: usize = 3;

/// How a wait ends, unless it fails.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    Gone,
    Unanswered,
    TimedOut,
    Interrupted,
}

/// What has been seen of one request, and `say`, which prints a line.
pub(super) struct Follower<'a, Say> {
    api: &'a ApiServer,
    wanted: Request,
    /// The node as it was before the request.
    node: &'a Node,
    say: Say,
    was_answered: bool,
    /// The uids of the events that are not to be shown again.
    seen_events: BTreeSet<String>,
    may_list_events: bool,
    /// The last line about the drain.
    drain: Option<String>,
}

impl<'a, Say: FnMut(&str) -> Result<()>> Follower<'a, Say> {
    pub(super) fn new(api: &'a ApiServer, wanted: Request, node: &'a Node, say: Say) -> Self {
        let seen_events = BTreeSet::new();
        Self { api, wanted, node, say, was_answered: false, seen_events, may_list_events: true, drain: None }
    }

    /// Whether an operator has shown that it knows of the request.
    pub(super) fn was_answered(&self) -> bool {
        self.was_answered
    }

    /// Leaves out the events from before the request. If the node was due already, the last still says where it stands.
    pub(super) async fn skip_past_events(&mut self) {
        // If they cannot be read now, the worst that follows is a few old lines.
        let mut events = self.events().await.unwrap_or_default();
        if self.node.annotations().contains_key(DUE_ANNOTATION) {
            events.pop();
        }
        self.seen_events.extend(events.iter().filter_map(ResourceExt::uid));
    }

    pub(super) async fn follow(&mut self) -> Result<Ending> {
        let (name, started) = (self.node.name_any(), Instant::now());
        let mut last_read = started;
        loop {
            match request(self.api.all::<Node>().get_opt(&name)).await {
                Ok(node) => {
                    last_read = Instant::now();
                    self.show_new_events().await?;
                    let Some(node) = node.filter(|node| node.uid() == self.node.uid()) else { return Ok(Ending::Gone) };
                    self.look_at(&node).await?;
                    if !self.was_answered && started.elapsed() >= ANSWER_TIME {
                        return Ok(Ending::Unanswered);
                    }
                }
                Err(_) if last_read.elapsed() < LONGEST_OUTAGE => {}
                Err(error) => return Err(error).context(format!("cannot read node {name}, whose request stands")),
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    async fn look_at(&mut self, node: &Node) -> Result<()> {
        let (name, annotations) = (node.name_any(), node.annotations());
        let is_drained = annotations.contains_key(DRAINED_ANNOTATION);
        if !self.wanted.is_on(node) && !is_drained {
            let other = self.wanted.other();
            if other.is_on(node) {
                bail!("someone has since requested the {} of node {name} instead", other.noun());
            }
            bail!("the request for node {name} was withdrawn");
        }
        let mut taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
        let is_draining = taints.any(|taint| taint.key == DRAINING_TAINT);
        self.was_answered |= is_draining || annotations.contains_key(DUE_ANNOTATION);
        let line = if is_drained {
            Some("it is drained, and its instance is being terminated".to_owned())
        } else if is_draining {
            self.pods_left(&name).await.or_else(|| self.drain.clone())
        } else {
            None
        };
        if line != self.drain
            && let Some(line) = &line
        {
            (self.say)(line)?;
        }
        self.drain = line;
        Ok(())
    }

    /// A line about the workload pods that are still on the node, if they can be listed.
    async fn pods_left(&self, node: &str) -> Option<String> {
        let pods = pods_on(self.api, node).await.ok()?;
        let left: Vec<_> = pods.iter().filter(|pod| pod.class.role == Role::Workload).map(|pod| &pod.key).collect();
        if left.is_empty() {
            return Some("no pod is left to move".to_owned());
        }
        Some(format!("{} left: {}", count(left.len(), "pod"), abridge(MAX_NAMED_PODS, &left).join(", ")))
    }

    async fn show_new_events(&mut self) -> Result<()> {
        if !self.may_list_events {
            return Ok(());
        }
        let events = match self.events().await {
            Ok(events) => events,
            Err(error) if error.code() == Some(403) => {
                self.may_list_events = false;
                return (self.say)(
                    "you may not list events in the namespace default, which say what the node waits for",
                );
            }
            // The next round will have them.
            Err(_) => return Ok(()),
        };
        for event in events {
            if self.seen_events.insert(event.uid().unwrap_or_default()) {
                // While removals are halted, the operator answers with events alone.
                self.was_answered = true;
                (self.say)(&event.message.unwrap_or_default())?;
            }
        }
        Ok(())
    }

    /// The operator's events on the node, oldest first.
    async fn events(&self) -> Result<Vec<Event>, ApiError> {
        let selector = format!("involvedObject.uid={}", self.node.uid().unwrap_or_default());
        let params = ListParams::default().fields(&selector);
        let mut events = request(self.api.namespaced::<Event>("default").list(&params)).await?.items;
        events.retain(|event| event.reporting_component.as_deref() == Some("nodetide"));
        // The events of one step have the same time, and versions of one kind of object rise with each write.
        events.sort_by_key(|event| event.resource_version().and_then(|version| version.parse::<u128>().ok()));
        Ok(events)
    }
}
