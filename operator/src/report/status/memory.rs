//! Keeps a group's memory in its policy's status, and gives it back exactly.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use nodetide_core::{
    cloud::{GroupId, Launch, LaunchFault},
    model::Name,
    node_group::{
        Backoff, BackoffCause,
        memory::{Change, GroupMemory, Request, Write},
    },
};
use nodetide_crds::{
    BackoffStatus, CloudLaunch, CloudWrite, GroupState, Instant, NodeGroupPolicy, OpenRequest, ZoneCount,
};

use super::{lesson, purchases};

/// What a policy's status holds for `Autoscaler::restore`. A part that cannot be read is left out.
pub fn memory(policy: &NodeGroupPolicy) -> Vec<(GroupId, GroupMemory)> {
    let states = policy.status.iter().flat_map(|status| &status.working_state.groups);
    states.filter_map(|state| Some((id_of(state)?, read(state)))).collect()
}

pub(super) fn id_of(state: &GroupState) -> Option<GroupId> {
    Some(GroupId { scope: state.scope.parse().ok()?, name: state.name.as_str().into() })
}

pub(super) fn write(id: &GroupId, memory: &GroupMemory) -> GroupState {
    // No `..` here or below, so that a new field cannot be forgotten.
    let GroupMemory {
        had_node,
        worked,
        last_increase,
        backoff,
        requests,
        writes,
        protected,
        unprotected,
        unprotected_at,
        watched_until,
        in_doubt_until,
        upgrade,
        purchases,
        vain_purchases,
        learned,
    } = memory;
    let texts = |names: &[Name]| names.iter().map(Name::to_string).collect();
    let request = |Request { since, ours, failed, unfilled, instances, absent_at }: &Request| OpenRequest {
        since: Instant(*since),
        ours: *ours,
        failed: *failed,
        unfilled: *unfilled,
        instances: texts(instances),
        absent_at: absent_at.map(Instant),
    };
    let write = |Write { at, change, launch, done, shown }: &Write| {
        let write = CloudWrite { at: Instant(*at), done: *done, shown: *shown, ..CloudWrite::default() };
        match change {
            Change::Resize { from, to } => {
                CloudWrite { from: Some(*from), to: Some(*to), launch: launch.as_ref().map(write_launch), ..write }
            }
            Change::Remove { instance, shrink } => {
                CloudWrite { remove: Some(instance.to_string()), shrink: *shrink, ..write }
            }
        }
    };
    GroupState {
        scope: id.scope.to_string(),
        name: id.name.to_string(),
        had_node: *had_node,
        worked: write_digests(worked),
        last_increase: last_increase.map(Instant),
        backoff: backoff.as_ref().map(write_backoff),
        requests: requests.iter().map(request).collect(),
        writes: writes.iter().map(write).collect(),
        protected: texts(protected),
        unprotected: texts(unprotected),
        unprotected_at: unprotected_at.map(Instant),
        watched_until: watched_until.map(Instant),
        in_doubt_until: in_doubt_until.map(Instant),
        upgrade: upgrade.as_ref().map(Name::to_string),
        learned: learned.as_ref().map(lesson::write),
        purchases: purchases.iter().map(purchases::write_open).collect(),
        vain_purchases: vain_purchases.iter().map(purchases::write_vain).collect(),
        reading: String::new(),
    }
}

fn write_digests(digests: &[u32]) -> String {
    let bytes: Vec<u8> = digests.iter().flat_map(|digest| digest.to_le_bytes()).collect();
    URL_SAFE_NO_PAD.encode(bytes)
}

fn write_launch(Launch { token, zones }: &Launch) -> CloudLaunch {
    let zones = zones.iter().map(|(zone, count)| ZoneCount { zone: zone.to_string(), count: *count });
    CloudLaunch { token: token.to_string(), zones: zones.collect() }
}

pub(super) fn write_backoff(Backoff { since, until, failures, cause, message }: &Backoff) -> BackoffStatus {
    BackoffStatus {
        cause: cause.as_str().to_owned(),
        message: message.clone(),
        since: Instant(*since),
        until: Instant(*until),
        failures: *failures,
    }
}

pub(super) fn read(state: &GroupState) -> GroupMemory {
    let names = |texts: &[String]| texts.iter().map(|text| text.as_str().into()).collect();
    let request = |request: &OpenRequest| Request {
        since: request.since.0,
        ours: request.ours,
        failed: request.failed,
        unfilled: request.unfilled,
        instances: names(&request.instances),
        absent_at: request.absent_at.map(|at| at.0),
    };
    let write = |write: &CloudWrite| {
        let change = match &write.remove {
            Some(instance) => Change::Remove { instance: instance.as_str().into(), shrink: write.shrink },
            None => Change::Resize { from: write.from?, to: write.to? },
        };
        let launch = write.launch.as_ref().map(read_launch);
        Some(Write { at: write.at.0, change, launch, done: write.done, shown: write.shown })
    };
    GroupMemory {
        had_node: state.had_node,
        worked: read_digests(&state.worked),
        last_increase: state.last_increase.map(|time| time.0),
        backoff: state.backoff.as_ref().map(read_backoff),
        requests: state.requests.iter().map(request).collect(),
        writes: state.writes.iter().filter_map(write).collect(),
        protected: names(&state.protected),
        unprotected: names(&state.unprotected),
        unprotected_at: state.unprotected_at.map(|time| time.0),
        watched_until: state.watched_until.map(|time| time.0),
        in_doubt_until: state.in_doubt_until.map(|time| time.0),
        upgrade: state.upgrade.as_deref().map(Name::from),
        learned: state.learned.as_ref().and_then(lesson::read),
        purchases: state.purchases.iter().filter_map(purchases::read_open).collect(),
        vain_purchases: state.vain_purchases.iter().filter_map(purchases::read_vain).collect(),
    }
}

fn read_digests(text: &str) -> Vec<u32> {
    let bytes = URL_SAFE_NO_PAD.decode(text).unwrap_or_default();
    bytes.as_chunks().0.iter().map(|digest| u32::from_le_bytes(*digest)).collect()
}

fn read_launch(launch: &CloudLaunch) -> Launch {
    let zones = launch.zones.iter().map(|part| (part.zone.as_str().into(), part.count));
    Launch { token: launch.token.as_str().into(), zones: zones.collect() }
}

fn read_backoff(backoff: &BackoffStatus) -> Backoff {
    let known = BackoffCause::ALL.iter().find(|(_, word)| *word == backoff.cause);
    Backoff {
        since: backoff.since.0,
        until: backoff.until.0,
        failures: backoff.failures,
        // A cause that a later version wrote is a backoff all the same.
        cause: known.map_or(BackoffCause::Launch(LaunchFault::Other), |(cause, _)| *cause),
        message: backoff.message.clone(),
    }
}
