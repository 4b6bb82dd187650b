//! The whole autoscaler as a state machine: observations in, calls out.

mod report;

use jiff::Timestamp;
pub use report::*;

use crate::{
    calls::{CallId, CloudReply, ClusterCall, ClusterError, ClusterReply, Effects},
    cloud::{CloudError, GroupId, GroupReading},
    cluster::Cluster,
    memory::GroupMemory,
    model::Name,
    settings::Settings,
};

/// What the caller knows at one step.
#[derive(Clone, Copy)]
pub struct Moment<'a> {
    /// The cluster, once every watch has synced.
    pub cluster: &'a Cluster,
    /// Whether the cluster has changed since the last step.
    pub changed: bool,
    /// Why the view of the cluster may be out of date, if it may.
    pub stale: Option<&'a str>,
    /// The time. It never runs backwards.
    pub now: Timestamp,
    /// Whether a newly unschedulable pod or a cloud's reply is waiting, so that a scale-down pass should give way.
    pub interrupted: &'a dyn Fn() -> bool,
}

/// The autoscaler. Call [`Self::step`] after anything has changed, and at the time that the last step asked for.
#[derive(Debug)]
pub struct Autoscaler {
    report: Report,
}

#[allow(unused_variables)]
impl Autoscaler {
    /// An autoscaler with no policies. The seed is for jitter.
    pub fn new(seed: u64) -> Self {
        todo!()
    }

    /// Takes back what a policy's status holds about a group. Call it before the first step.
    pub fn restore(&mut self, policy: &Name, group: GroupId, memory: GroupMemory) {
        todo!()
    }

    /// Replaces the settings.
    pub fn configure(&mut self, settings: Settings) {
        todo!()
    }

    /// Plans if there is reason to, and says what to do next.
    pub fn step(&mut self, moment: Moment) -> Effects {
        todo!()
    }

    /// Takes the reply to a cloud call. Every call must get one.
    pub fn cloud_replied(&mut self, call: CallId, reply: Result<CloudReply, CloudError>, now: Timestamp) {
        todo!()
    }

    /// Takes the reply to a call to the API server. Every call must get one.
    pub fn cluster_replied(&mut self, call: &ClusterCall, reply: Result<ClusterReply, ClusterError>, now: Timestamp) {
        todo!()
    }

    /// Takes the news that a policy's status holds the memory of the report with this revision.
    /// No write goes to a cloud before it is stored there, so that a crash cannot lose it.
    pub fn saved(&mut self, policy: &Name, revision: u64) {
        todo!()
    }

    /// What the last step knew and decided.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// One whole plan from groups that were read elsewhere, with no batching and no calls.
    pub fn preview(
        settings: Settings,
        groups: Vec<(GroupReading, GroupMemory)>,
        cluster: &Cluster,
        now: Timestamp,
    ) -> Report {
        todo!()
    }
}
