//! The three writes. None is ever repeated here.

use aws_sdk_autoscaling::Client;
use nodetide_provider::{CloudError, CloudErrorKind, Name};

use crate::call::call;

/// The most instances that `SetInstanceProtection` takes.
const PROTECTION_BATCH: usize = 50;

/// Sets the desired capacity. AWS cannot make this conditional.
pub(crate) async fn resize(client: &Client, group: &str, size: u32) -> Result<(), CloudError> {
    let too_large = |_| CloudError::new(CloudErrorKind::Rejected, format!("no group can hold {size} instances"));
    let request = client
        .set_desired_capacity()
        .auto_scaling_group_name(group)
        .desired_capacity(size.try_into().map_err(too_large)?)
        .honor_cooldown(false);
    call("autoscaling:SetDesiredCapacity", request.send()).await.map(drop)
}

/// Terminates one instance. Several are refused, since one reply could not say which of them went.
pub(crate) async fn remove(client: &Client, instances: &[Name], shrink: bool) -> Result<(), CloudError> {
    let instance = match instances {
        [] => return Ok(()),
        [instance] => instance,
        _ => return Err(CloudError::new(CloudErrorKind::Rejected, "AWS instances are removed one at a time")),
    };
    let request = client
        .terminate_instance_in_auto_scaling_group()
        .instance_id(&**instance)
        .should_decrement_desired_capacity(shrink);
    call("autoscaling:TerminateInstanceInAutoScalingGroup", request.send()).await.map(drop)
}

/// Sets or clears scale-in protection, in as many batches as it takes.
pub(crate) async fn protect(client: &Client, group: &str, instances: &[Name], on: bool) -> Result<(), CloudError> {
    for (done, batch) in instances.chunks(PROTECTION_BATCH).enumerate() {
        let request = client
            .set_instance_protection()
            .auto_scaling_group_name(group)
            .set_instance_ids(Some(batch.iter().map(ToString::to_string).collect()))
            .protected_from_scale_in(on);
        match call("autoscaling:SetInstanceProtection", request.send()).await {
            Ok(_) => {}
            Err(error) if done == 0 => return Err(error),
            // Earlier batches took effect, and any other kind would tell the core that nothing did.
            Err(error) => return Err(CloudError { kind: CloudErrorKind::Unavailable, ..error }),
        }
    }
    Ok(())
}
