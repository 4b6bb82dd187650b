//! Grows a group with `LaunchInstances`, which can only add instances and is safe to repeat.
//!
//! AWS replays its reply to a client token for eight hours. Each request here, token included, follows from the
//! [`Launch`] and the replies so far, so a repeat retraces the same requests and goes on where they ended. A request
//! that AWS refuses leaves nothing to replay and may succeed next time, so no other zone is ever asked in its place.

use aws_sdk_autoscaling::{
    Client,
    operation::launch_instances::LaunchInstancesOutput,
    types::{AutoScalingGroup, RetryStrategy},
};
use nodetide_core::cloud::LaunchFault;
use nodetide_provider::{CloudError, CloudErrorKind, Launch, Launched, Name};

use crate::{
    activities::fault,
    call::{call, explain, shorten},
};

const ACTION: &str = "autoscaling:LaunchInstances";
/// The most instances that one request launches.
const BATCH: u32 = 100;

/// Whether AWS takes `LaunchInstances` for a group that is set up like this.
pub(crate) fn is_supported(group: &AutoScalingGroup) -> bool {
    let mixed = group.mixed_instances_policy();
    let blends_spot = mixed.and_then(|policy| policy.instances_distribution()).is_some_and(|distribution| {
        match distribution.on_demand_percentage_above_base_capacity.unwrap_or(100) {
            100 => false,
            0 => distribution.on_demand_base_capacity.unwrap_or(0) > 0,
            _ => true,
        }
    });
    let has_template = group.launch_template.is_some() || mixed.is_some();
    has_template && !blends_spot && group.warm_pool_configuration.is_none() && !group.availability_zones().is_empty()
}

/// Launches what is asked for in each zone, and what a zone cannot give in the others.
pub(crate) async fn launch(client: &Client, group: &str, launch: &Launch) -> Result<Launched, CloudError> {
    // A launch that was stored and read back must give the same tokens, in whatever order its zones now come.
    let mut zones = launch.zones.clone();
    zones.sort();
    let mut attempt = Attempt { client, group, token: &launch.token, instances: Vec::new(), shortage: None };
    let outcome = attempt.fill_zones(zones, launch.count()).await;
    let Attempt { instances, shortage, .. } = attempt;
    let error = match outcome {
        Ok(()) if instances.len() >= launch.count() as usize => return Ok(Launched { instances, shortfall: None }),
        Ok(()) => shortage.unwrap_or_else(|| outcome_unknown("AWS launched too few instances")),
        // No other zone may be asked after a refusal. Given a size instead, the group tries them all by itself.
        Err(error) if instances.is_empty() && launch.zones.len() > 1 && is_refused_for_capacity(&error) => {
            return Err(error);
        }
        Err(error) => error,
    };
    to_outcome(instances, error)
}

fn is_refused_for_capacity(error: &CloudError) -> bool {
    error.kind == CloudErrorKind::Rejected && fault(&error.message) == LaunchFault::NoCapacity
}

/// What the core must make of a launch that got these instances and then ended in this error.
fn to_outcome(instances: Vec<Name>, error: CloudError) -> Result<Launched, CloudError> {
    let fault = match error.kind {
        CloudErrorKind::Throttled(_) | CloudErrorKind::Denied if instances.is_empty() => return Err(error),
        // These pass by themselves, and a repeat finishes the launch.
        CloudErrorKind::Throttled(_) | CloudErrorKind::Conflict | CloudErrorKind::Unavailable => {
            return Err(CloudError { kind: CloudErrorKind::Unavailable, ..error });
        }
        CloudErrorKind::Denied => LaunchFault::Other,
        CloudErrorKind::Launch(fault) => fault,
        CloudErrorKind::NotFound | CloudErrorKind::Rejected => fault(&error.message),
    };
    // The group launches with a role of its own when its size is set, which may work where this call does not.
    if instances.is_empty() && !matches!(fault, LaunchFault::NoCapacity | LaunchFault::Quota) {
        return Err(CloudError { kind: CloudErrorKind::Rejected, ..error });
    }
    Ok(Launched { instances, shortfall: Some(CloudError { kind: CloudErrorKind::Launch(fault), ..error }) })
}

/// One pass over the requests of a launch. They go one at a time, since AWS may refuse a write to a busy group.
struct Attempt<'a> {
    client: &'a Client,
    group: &'a str,
    token: &'a str,
    instances: Vec<Name>,
    /// Why a zone gave too few.
    shortage: Option<CloudError>,
}

impl Attempt<'_> {
    /// Every round either gets all that is missing or drops a zone, so there are no more rounds than zones.
    async fn fill_zones(&mut self, mut shares: Vec<(Name, u32)>, total: u32) -> Result<(), CloudError> {
        for round in 0..shares.len() {
            let mut zones_with_capacity = Vec::new();
            for (index, (zone, count)) in shares.into_iter().enumerate() {
                if self.fill_zone(&format!("{}-{round}-{index}", self.token), &zone, count).await? {
                    zones_with_capacity.push(zone);
                }
            }
            shares = spread(total.saturating_sub(self.instances.len() as u32), zones_with_capacity);
        }
        Ok(())
    }

    /// Says whether the zone gave all that it was asked for.
    async fn fill_zone(&mut self, token: &str, zone: &str, count: u32) -> Result<bool, CloudError> {
        for batch in 0..count.div_ceil(BATCH) {
            let wanted = BATCH.min(count - batch * BATCH);
            let request = self
                .client
                .launch_instances()
                .auto_scaling_group_name(self.group)
                .availability_zones(zone)
                .requested_capacity(wanted as i32)
                .client_token(format!("{token}-{batch}"))
                // The other strategy raises the desired capacity for what failed, which we would have to lower again.
                .retry_strategy(RetryStrategy::None);
            let reply = call(ACTION, request.send()).await?;
            let before = self.instances.len();
            for collection in reply.instances() {
                self.instances.extend(collection.instance_ids().iter().map(|id| Name::from(id.as_str())));
            }
            if self.instances.len() - before < wanted as usize {
                let shortage = shortage(&reply)?;
                // A stock-out or a quota says more than a zone that merely does not offer the instance type.
                if self.shortage.as_ref().is_none_or(|known| known.kind == CloudErrorKind::Launch(LaunchFault::Other)) {
                    self.shortage = Some(shortage);
                }
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// Shares `count` instances evenly among the zones.
fn spread(mut count: u32, zones: Vec<Name>) -> Vec<(Name, u32)> {
    let mut shares = Vec::new();
    for (zones_left, zone) in (1..=zones.len() as u32).rev().zip(zones) {
        let share = count.div_ceil(zones_left);
        count -= share;
        shares.push((zone, share));
    }
    shares
}

/// Why a reply has too few instances, or an error if no other zone should be asked for the rest.
fn shortage(reply: &LaunchInstancesOutput) -> Result<CloudError, CloudError> {
    let mut reasons = Vec::new();
    for error in reply.errors() {
        let code = error.error_code().unwrap_or_default();
        let reason = explain(code, error.error_message().unwrap_or_default());
        if ["Timeout", "InProgress", "Internal", "Unavailable"].iter().any(|word| code.contains(word)) {
            return Err(outcome_unknown(&reason));
        }
        // The call to EC2 that AWS makes for us can be denied inside a reply that looks like a success.
        if ["AccessDenied", "Unauthorized", "AuthFailure"].iter().any(|word| code.contains(word)) {
            return Err(failure(CloudErrorKind::Denied, &reason));
        }
        reasons.push(reason);
    }
    // When EC2 is slow, AWS may answer with just the token while the launch goes on.
    if reasons.is_empty() {
        return Err(outcome_unknown("AWS has not said what became of the launch"));
    }
    let reason = reasons.join("; ");
    Ok(failure(CloudErrorKind::Launch(fault(&reason)), &reason))
}

fn outcome_unknown(reason: &str) -> CloudError {
    failure(CloudErrorKind::Unavailable, reason)
}

fn failure(kind: CloudErrorKind, reason: &str) -> CloudError {
    CloudError::new(kind, shorten(&format!("{ACTION}: {reason}")))
}
