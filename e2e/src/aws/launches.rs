//! `LaunchInstances`: who may call it, for which groups, and how a client token replays its reply.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    Extras,
    auto_scaling::{describe, named_mut},
    wire::{Refusal, Request},
};
use crate::cloud::{Group, Groups};

/// How `LaunchInstances` behaves.
#[derive(Debug, Default)]
pub struct Launches {
    /// Whether IAM permits it. At first it does not, as under a policy with only the required actions.
    pub permitted: bool,
    /// The code and words of an error that every new launch gets in its reply, in place of instances.
    pub error: Option<(&'static str, &'static str)>,
    /// The status and code with which every new launch is refused.
    pub refusal: Option<(u16, &'static str)>,
    /// While set, EC2 is slow: a new launch takes effect but is answered with its token alone, and a repeat must wait.
    pub slow: bool,
    /// The parameters and the reply of each client token.
    replies: BTreeMap<String, (Parameters, Value)>,
}

#[derive(Debug, PartialEq)]
struct Parameters {
    group: String,
    zones: Vec<String>,
    count: u32,
}

pub(super) fn launch_instances(request: &Request, groups: &mut Groups, extras: &mut Extras) -> Result<Value, Refusal> {
    let token = request.get("ClientToken").unwrap_or_default();
    if !(1..=64).contains(&token.len()) {
        return Err(Refusal::invalid("ClientToken must have a length from 1 to 64"));
    }
    if request.get("RetryStrategy").is_some_and(|strategy| strategy != "none") {
        return Err(Refusal::invalid("Only the retry strategy none is emulated"));
    }
    let group = named_mut(request, groups)?;
    let parameters = Parameters {
        group: group.name.clone(),
        zones: request.list("AvailabilityZones.member").into_iter().map(str::to_owned).collect(),
        count: request.number("RequestedCapacity").unwrap_or(0),
    };
    match extras.launches.replies.get(token) {
        Some((first, _)) if *first != parameters => {
            return Err(Refusal::new("IdempotentParameterMismatch", "The token was used with other parameters."));
        }
        Some(_) if extras.launches.slow => {
            return Err(Refusal { status: 500, ..Refusal::new("IdempotentCallInProgress", "Try again.") });
        }
        Some((_, reply)) => return Ok(reply.clone()),
        None => {}
    }
    if let Some((status, code)) = extras.launches.refusal {
        return Err(Refusal { status, ..Refusal::new(code, "The launch is refused.") });
    }
    check_support(&describe(group, extras))?;
    let mut reply = launch(group, &parameters, extras.launches.error)?;
    reply["ClientToken"] = token.into();
    extras.launches.replies.insert(token.to_owned(), (parameters, reply.clone()));
    Ok(if extras.launches.slow { json!({"ClientToken": token}) } else { reply })
}

fn check_support(description: &Value) -> Result<(), Refusal> {
    let distribution = &description["MixedInstancesPolicy"]["InstancesDistribution"];
    let on_demand_percent = distribution["OnDemandPercentageAboveBaseCapacity"].as_u64().unwrap_or(100);
    let has_on_demand = on_demand_percent > 0 || distribution["OnDemandBaseCapacity"].as_u64().unwrap_or(0) > 0;
    let obstacle = if !description["LaunchConfigurationName"].is_null() {
        "a launch configuration"
    } else if !description["WarmPoolConfiguration"].is_null() {
        "a warm pool"
    } else if has_on_demand && on_demand_percent < 100 {
        "both On-Demand and Spot Instances"
    } else {
        return Ok(());
    };
    Err(Refusal::new("UnsupportedOperation", format!("A group with {obstacle} is not supported.")))
}

fn launch(group: &mut Group, parameters: &Parameters, error: Option<(&str, &str)>) -> Result<Value, Refusal> {
    let zone = match (&parameters.zones[..], &group.zones[..]) {
        ([zone], zones) if zones.contains(zone) => zone.clone(),
        ([], [only]) => only.clone(),
        _ => return Err(Refusal::invalid("Exactly one of the group's Availability Zones must be specified.")),
    };
    let count = parameters.count;
    if !(1..=100).contains(&count) {
        return Err(Refusal::invalid("RequestedCapacity must be from 1 to 100."));
    }
    if group.size + count > group.max {
        return Err(Refusal::invalid(format!("The launch would take the group above its max size of {}.", group.max)));
    }
    let ids = if error.is_some() { Vec::new() } else { group.launch_in(&zone, count) };
    let (mut instances, mut errors, machine) = (Vec::new(), Vec::new(), group.machine.name);
    if !ids.is_empty() {
        instances.push(json!({"InstanceType": machine, "AvailabilityZone": zone, "InstanceIds": ids}));
    }
    if ids.len() < count as usize {
        let sold_out = format!("{zone} has no {machine} left.");
        let (code, message) = error.unwrap_or(("InsufficientInstanceCapacity", &sold_out));
        errors.push(
            json!({"InstanceType": machine, "AvailabilityZone": zone, "ErrorCode": code, "ErrorMessage": message}),
        );
    }
    Ok(json!({"AutoScalingGroupName": group.name, "Instances": instances, "Errors": errors}))
}
