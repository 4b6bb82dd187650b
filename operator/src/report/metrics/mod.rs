//! Prometheus metrics: the Cluster Autoscaler's that dashboards use, under their own names, and ours.
//!
//! A label's values come from a fixed set or from the policies and groups in force, never from pods, nodes or errors.

mod counters;
mod gauges;
mod queue_messages;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use counters::Counters;
use gauges::Gauges;
use nodetide_core::{actuator::calls::CloudCall, cloud::CloudError, model::InterruptionKind, plan::notice::Notice};
use prometheus_client::{encoding::text, metrics::gauge::Gauge, registry::Registry};
pub use queue_messages::MessageOutcome;
use queue_messages::QueueMessages;

use crate::report::RenderInput;

type Labels = Vec<(&'static str, String)>;

/// Every metric. Share it between the loop and the HTTP server.
#[derive(Debug)]
pub struct Metrics {
    registry: Registry,
    leader: Gauge,
    counters: Counters,
    queue_messages: QueueMessages,
    gauges: Arc<Gauges>,
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::default();
        let leader = Gauge::default();
        let gauges = Arc::new(Gauges::default());
        registry.register("nodetide_leader", "Whether this replica makes the decisions", leader.clone());
        registry.register_collector(Box::new(gauges.clone()));
        let queue_messages = QueueMessages::new(&mut registry);
        Self { counters: Counters::new(&mut registry), queue_messages, registry, leader, gauges }
    }
}

impl Metrics {
    /// The media type of [`Self::encode`].
    pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

    /// The answer to a scrape.
    pub fn encode(&self) -> String {
        let mut page = String::new();
        if let Err(error) = text::encode(&mut page, &self.registry) {
            tracing::warn!(%error, "could not encode the metrics");
        }
        page
    }

    /// Says whether this replica leads. A standby reports nothing about the cluster, so sums over replicas are right.
    pub fn set_leader(&self, leading: bool) {
        self.leader.set(leading.into());
        if !leading {
            self.gauges.clear();
        }
    }

    /// Counts a step that gave these notices and took this long. It is cheap enough for every step.
    pub fn record_step(&self, notices: &[Notice], input: &RenderInput, took: Duration) {
        self.counters.record_step(input, took);
        for notice in notices {
            self.counters.record_notice(notice, input);
        }
    }

    /// Replaces every gauge about the cluster and its groups. It goes over all nodes, so call it with the statuses.
    pub fn update_gauges(&self, input: &RenderInput) {
        self.gauges.replace(input);
    }

    /// Counts a message from an interruption queue. It has no kind unless it gives notice for an instance.
    pub fn record_queue_message(&self, kind: Option<InterruptionKind>, outcome: MessageOutcome) {
        self.queue_messages.add(kind, outcome, 1);
    }

    /// Counts a call to a cloud that has ended.
    pub fn record_cloud_call(&self, call: &CloudCall, error: Option<&CloudError>, took: Duration) {
        self.counters.record_cloud_call(call, error, took);
    }
}
