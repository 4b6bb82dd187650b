//! Why a group is short of instances. A failed launch leaves nothing behind but a scaling activity.

use std::time::Duration;

use aws_sdk_autoscaling::{
    Client,
    types::{Activity, Filter},
};
use jiff::Timestamp;
use nodetide_core::cloud::{LaunchFailure, LaunchFault};
use nodetide_provider::{CloudError, CloudErrorKind, Name};
use tokio::time::Instant;

use crate::{
    cache::{Cache, Effort, Timing},
    call::{call, shorten},
};

const FAILED: [&str; 2] = ["Failed", "Cancelled"];

/// Never reused while AWS answers. The cache is there to remember denials and to cut the wait short.
const TIMING: Timing = Timing {
    patience: Duration::from_secs(2),
    after_failure: Duration::from_secs(5),
    ..Timing::lasting(Duration::ZERO)
};

/// The scaling activities of a region.
pub(crate) struct Activities {
    client: Client,
    failures: Cache<Name, Option<LaunchFailure>>,
}

impl Activities {
    pub fn new(client: Client) -> Self {
        Self { client, failures: Cache::new(TIMING) }
    }

    /// The group's newest failed launch, if there is one and it can be found out quickly.
    pub async fn launch_failure(&self, group: &Name) -> Option<LaunchFailure> {
        let effort = Effort::Until(Instant::now() + TIMING.patience);
        self.failures.get(group.clone(), effort, fetch(self.client.clone(), group.clone())).await.ok().flatten()
    }

    /// Why activities cannot be read, if they were denied when last needed.
    pub fn denial(&self) -> Option<CloudError> {
        self.failures.denial()
    }
}

async fn fetch(client: Client, group: Name) -> Result<Option<LaunchFailure>, CloudError> {
    const ACTION: &str = "autoscaling:DescribeScalingActivities";
    let request = client.describe_scaling_activities().auto_scaling_group_name(&*group);
    // Unfinished activities are listed first, so without the filter a large scale-up hides its failures.
    let failed = Filter::builder().name("Status").set_values(Some(FAILED.map(str::to_owned).into())).build();
    let page = match call(ACTION, request.clone().filters(failed).send()).await {
        // Filters are a late addition to this call, which not every partition may have.
        Err(error) if error.kind == CloudErrorKind::Rejected => call(ACTION, request.send()).await?,
        page => page?,
    };
    Ok(page.activities().iter().filter_map(failed_launch).max_by_key(|failure| failure.at))
}

fn failed_launch(activity: &Activity) -> Option<LaunchFailure> {
    let description = activity.description().unwrap_or_default();
    if !FAILED.contains(&activity.status_code()?.as_str()) || !description.starts_with("Launching") {
        return None;
    }
    let at = Timestamp::from_nanosecond(activity.start_time()?.as_nanos()).ok()?;
    let message = activity.status_message().unwrap_or(description);
    Some(LaunchFailure { at, fault: fault(&format!("{message} {description}")), message: shorten(message) })
}

/// AWS gives the reason only as prose.
pub(crate) fn fault(reason: &str) -> LaunchFault {
    let reason = reason.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| reason.contains(phrase));
    // Being throttled or short of permissions is no shortage of machines, though the words are alike.
    if says(&["requestlimitexceeded", "sufficient permission", "not authorized"]) {
        LaunchFault::Other
    } else if says(&["limitexceeded", "countexceeded", "count exceeded", "vcpu limit", "quota", "instance limit"]) {
        LaunchFault::Quota
    } else if says(&[
        "sufficient",
        "no spot capacity",
        "spot request price",
        "spotmaxprice",
        "unfulfillable",
        "not enough free addr",
    ]) {
        LaunchFault::NoCapacity
    } else if says(&["lifecycle action", "unhealthy"]) {
        LaunchFault::Bootstrap
    } else {
        LaunchFault::Other
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reasons_are_told_apart() {
        for (reason, expected) in [
            ("We currently do not have sufficient m5.large capacity in the Availability Zone", LaunchFault::NoCapacity),
            ("Could not launch Spot Instances. UnfulfillableCapacity - Unable to fulfill", LaunchFault::NoCapacity),
            ("Your Spot request price of 0.01 is lower than the minimum required", LaunchFault::NoCapacity),
            ("You have requested more vCPU capacity than your current vCPU limit of 32", LaunchFault::Quota),
            ("Could not launch Spot Instances. MaxSpotInstanceCountExceeded", LaunchFault::Quota),
            ("Instance failed to complete user's Lifecycle Action", LaunchFault::Bootstrap),
            ("The image id '[ami-1]' does not exist", LaunchFault::Other),
            ("SpotMaxPriceTooLow", LaunchFault::NoCapacity),
            ("RequestLimitExceeded: Request limit exceeded", LaunchFault::Other),
            ("You have insufficient permissions to use the launch template", LaunchFault::Other),
        ] {
            assert_eq!(fault(reason), expected, "{reason}");
        }
    }
}
