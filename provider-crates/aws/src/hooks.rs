//! The lifecycle hooks that hold terminations back.

use std::time::Duration;

use aws_sdk_autoscaling::Client;
use nodetide_provider::{CloudError, LifecycleHook};

use crate::{
    call::{call, call_if_permitted},
    count,
};

/// How long a hook waits to be completed, or `None` if IAM does not permit asking or the hook has been deleted.
pub(crate) async fn timeout(client: &Client, group: &str, name: &str) -> Result<Option<Duration>, CloudError> {
    let request = client.describe_lifecycle_hooks().auto_scaling_group_name(group).lifecycle_hook_names(name);
    let reply = call_if_permitted("autoscaling:DescribeLifecycleHooks", request.send()).await?;
    let mut hooks = reply.iter().flat_map(|reply| reply.lifecycle_hooks());
    let hook = hooks.find(|hook| hook.lifecycle_hook_name() == Some(name));
    Ok(hook.and_then(|hook| count(hook.heartbeat_timeout())).map(|seconds| Duration::from_secs(seconds.into())))
}

/// Completes a hook by its instance's id, so that the message's token need not be kept. `CONTINUE` leaves the group's
/// other hooks their time, which `ABANDON` would cut short.
pub(crate) async fn complete(client: &Client, group: &str, hook: &LifecycleHook) -> Result<(), CloudError> {
    let request = client
        .complete_lifecycle_action()
        .auto_scaling_group_name(group)
        .lifecycle_hook_name(&*hook.name)
        .instance_id(&*hook.instance)
        .lifecycle_action_result("CONTINUE");
    match call("autoscaling:CompleteLifecycleAction", request.send()).await {
        Err(error) if error.message.to_lowercase().contains("no active lifecycle action") => Ok(()),
        outcome => outcome.map(drop),
    }
}
