//! The two writes that can end an instance. Neither is ever repeated here.

use aws_sdk_autoscaling::Client;
use nodetide_provider::{CloudError, CloudErrorKind, Name};

use crate::call::call;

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
