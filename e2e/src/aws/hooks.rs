//! A group's lifecycle hook for terminations.

use serde_json::{Value, json};

use super::{
    Extras,
    auto_scaling::{named, named_mut},
    sqs::{QUEUE, event},
    wire::{Refusal, Request},
};
use crate::cloud::Groups;

/// The name of every group's hook.
pub const HOOK: &str = "drain";
const TRANSITION: &str = "autoscaling:EC2_INSTANCE_TERMINATING";

pub(super) fn describe(request: &Request, groups: &Groups) -> Result<Value, Refusal> {
    let names = request.list("LifecycleHookNames.member");
    let timeout = named(request, groups)?.hook_timeout.filter(|_| names.is_empty() || names.contains(&HOOK));
    let hook = timeout.map(|timeout| {
        json!({"LifecycleHookName": HOOK, "LifecycleTransition": TRANSITION, "HeartbeatTimeout": timeout.as_secs()})
    });
    Ok(json!({"LifecycleHooks": Vec::from_iter(hook)}))
}

pub(super) fn complete(request: &Request, groups: &mut Groups) -> Result<Value, Refusal> {
    let id = request.get("InstanceId").unwrap_or_default();
    if request.get("LifecycleActionResult") != Some("CONTINUE") {
        return Err(Refusal::invalid("Only CONTINUE is emulated"));
    }
    if request.get("LifecycleHookName") == Some(HOOK) && named_mut(request, groups)?.complete_hook(id) {
        Ok(json!({}))
    } else {
        Err(Refusal::invalid(format!("No active Lifecycle Action found with instance ID {id}")))
    }
}

/// Puts a message in the queue for each instance that has begun to wait.
pub(super) fn announce(groups: &mut Groups, extras: &mut Extras) {
    let Some(queue) = extras.queues.get_mut(QUEUE) else { return };
    for group in groups.values_mut() {
        for instance in &mut group.instances {
            let Some(action) = instance.lifecycle_action.as_mut().filter(|action| !action.is_announced) else {
                continue;
            };
            action.is_announced = true;
            let detail = json!({
                "AutoScalingGroupName": group.name,
                "EC2InstanceId": instance.id,
                "LifecycleHookName": HOOK,
                "LifecycleTransition": TRANSITION,
            });
            queue.send(event("aws.autoscaling", "EC2 Instance-terminate Lifecycle Action", detail));
        }
    }
}
