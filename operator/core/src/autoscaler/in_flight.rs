//! The calls that have been made, with what is needed to handle each reply.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::{
    actuator::{
        calls::{CloudCall, ClusterCall, Effects, LifecycleHook},
        hooks::HookStep,
        live_reads::{LiveRead, LiveReads},
        writes::SentWrite,
    },
    cloud::{CallId, GroupId, GroupSelector, Scope},
    model::Name,
};

/// What a cloud call is for.
#[derive(Debug)]
pub(super) enum CallPurpose {
    List { scope: Scope, selectors: Vec<GroupSelector> },
    Read { group: GroupId },
    Inspect { group: GroupId, instances: Vec<Name> },
    Write { group: GroupId, sent: SentWrite },
    FollowOperation { group: GroupId, sent: SentWrite },
    CompleteHook { group: GroupId, hook: LifecycleHook },
}

/// A cloud call that has no reply yet.
#[derive(Debug)]
pub(super) struct InFlightCall {
    pub purpose: CallPurpose,
    pub began: Timestamp,
}

/// The calls in flight. Ids rise in the order in which calls are made, so they also tell which of two reads is newer.
#[derive(Debug, Default)]
pub(super) struct InFlightCalls {
    next_id: u64,
    calls: BTreeMap<CallId, InFlightCall>,
    /// The calls that the caller has not been given yet.
    cloud_outbox: Vec<(CallId, CloudCall)>,
    cluster_outbox: Vec<ClusterCall>,
}

impl InFlightCalls {
    pub fn next_id(&self) -> CallId {
        CallId(self.next_id)
    }

    pub fn call_cloud(&mut self, call: CloudCall, purpose: CallPurpose, now: Timestamp) {
        let id = self.next_id();
        self.next_id += 1;
        self.calls.insert(id, InFlightCall { purpose, began: now });
        self.cloud_outbox.push((id, call));
    }

    /// Makes the calls that a group's lifecycle hooks need.
    pub fn start_for_hooks(&mut self, group: &GroupId, step: HookStep, live_reads: &mut LiveReads, now: Timestamp) {
        self.start_live_reads(step.live_reads, live_reads);
        for clearance in step.to_complete {
            let purpose = CallPurpose::CompleteHook { group: group.clone(), hook: (*clearance).clone() };
            self.call_cloud(CloudCall::CompleteHook { group: group.clone(), clearance }, purpose, now);
        }
    }

    /// Makes those of these reads that are not in flight or answered already.
    pub fn start_live_reads(&mut self, reads: Vec<LiveRead>, live_reads: &mut LiveReads) {
        for read in reads {
            if live_reads.start(&read) {
                self.cluster_outbox.push(ClusterCall::from_live_read(read));
            }
        }
    }

    pub fn finish(&mut self, id: CallId) -> Option<InFlightCall> {
        self.calls.remove(&id)
    }

    pub fn flush(&mut self, effects: &mut Effects) {
        effects.cloud.append(&mut self.cloud_outbox);
        effects.cluster.append(&mut self.cluster_outbox);
    }
}
