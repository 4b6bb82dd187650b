//! What only a group's scaling activities tell: why it is short of instances, and which have come back to it.

use std::{cmp::Reverse, collections::HashMap, sync::Mutex, time::Duration};

use aws_sdk_autoscaling::{
    Client,
    types::{Activity, Filter},
};
use jiff::Timestamp;
use nodetide_core::cloud::{Instance, InstanceState, LaunchFailure, LaunchFault};
use nodetide_provider::{CloudError, CloudErrorKind, Name};
use tokio::time::Instant;

use crate::{
    cache::{Cache, CachePolicy, Wait},
    call::{call, shorten},
    lock,
};

const ACTION: &str = "autoscaling:DescribeScalingActivities";
/// How long the core may take an instance for one that it is removing.
const REMOVAL_MEMORY: Duration = Duration::from_mins(15);
const FAILED: [&str; 2] = ["Failed", "Cancelled"];

/// Never reused while AWS answers. The cache is there to remember denials and to cut the wait short.
const CACHE_POLICY: CachePolicy = CachePolicy {
    first_wait: Duration::from_secs(2),
    after_failure: Duration::from_secs(5),
    ..CachePolicy::with_ttl(Duration::ZERO)
};

/// The scaling activities of a region.
pub(crate) struct Activities {
    client: Client,
    failures: Cache<Name, Vec<LaunchFailure>>,
    /// For each group, when its instances were launched again.
    relaunches: Cache<Name, HashMap<Name, Timestamp>>,
    /// When we asked for each instance's termination.
    removed: Mutex<HashMap<Name, Instant>>,
}

impl Activities {
    pub fn new(client: Client) -> Self {
        Self {
            client,
            failures: Cache::new(CACHE_POLICY),
            relaunches: Cache::new(CACHE_POLICY),
            removed: Mutex::default(),
        }
    }

    /// The group's newest failed launch in each zone, as far as can be found out quickly.
    pub async fn launch_failures(&self, group: &Name) -> Vec<LaunchFailure> {
        let fetch = fetch_failures(self.client.clone(), group.clone());
        self.failures.get(group.clone(), quickly(), fetch).await.unwrap_or_default()
    }

    /// Notes that we are terminating these instances.
    pub fn removing(&self, instances: &[Name]) {
        let mut removed = lock(&self.removed);
        removed.retain(|_, time| time.elapsed() < REMOVAL_MEMORY);
        removed.extend(instances.iter().map(|id| (id.clone(), Instant::now())));
    }

    /// If an instance that we have terminated is listed as live, finds out whether it has come back or the list is old.
    pub async fn note_relaunches(&self, group: &Name, instances: &mut [Instance]) {
        let is_suspect = |instance: &Instance| {
            instance.state == InstanceState::Live
                && lock(&self.removed).get(&instance.id).is_some_and(|time| time.elapsed() < REMOVAL_MEMORY)
        };
        if !instances.iter().any(is_suspect) {
            return;
        }
        let fetch = fetch_relaunches(self.client.clone(), group.clone());
        let relaunches = self.relaunches.get(group.clone(), quickly(), fetch).await.unwrap_or_default();
        for instance in instances {
            instance.relaunched_at = relaunches.get(&instance.id).copied();
        }
    }

    /// Why activities cannot be read, if they were denied when last needed.
    pub fn denial(&self) -> Option<CloudError> {
        self.failures.denial()
    }
}

fn quickly() -> Wait {
    Wait::Until(Instant::now() + CACHE_POLICY.first_wait)
}

async fn fetch_failures(client: Client, group: Name) -> Result<Vec<LaunchFailure>, CloudError> {
    let request = client.describe_scaling_activities().auto_scaling_group_name(&*group);
    // Unfinished activities are listed first, so without the filter a large scale-up hides its failures.
    let failed = Filter::builder().name("Status").set_values(Some(FAILED.map(str::to_owned).into())).build();
    let page = match call(ACTION, request.clone().filters(failed).send()).await {
        // Filters are a late addition to this call, which not every partition may have.
        Err(error) if error.kind == CloudErrorKind::Rejected => call(ACTION, request.send()).await?,
        page => page?,
    };
    let mut failures: Vec<_> = page.activities().iter().filter_map(failed_launch).collect();
    failures.sort_by_key(|failure| (failure.zone.clone(), Reverse(failure.at)));
    failures.dedup_by_key(|failure| failure.zone.clone());
    Ok(failures)
}

async fn fetch_relaunches(client: Client, group: Name) -> Result<HashMap<Name, Timestamp>, CloudError> {
    let request = client.describe_scaling_activities().auto_scaling_group_name(&*group);
    Ok(relaunches(call(ACTION, request.send()).await?.activities()))
}

/// The instances whose last activity launched them into the group, after an earlier one had taken them out.
fn relaunches(activities: &[Activity]) -> HashMap<Name, Timestamp> {
    let (mut launched, mut removed) = (HashMap::new(), HashMap::new());
    for activity in activities.iter().filter(|activity| !has_failed(activity)) {
        let description = activity.description().unwrap_or_default();
        let id = description.split([' ', ':', '.']).find(|word| word.starts_with("i-"));
        let (Some(id), Some(time)) = (id, start_time(activity)) else { continue };
        let is_launch = description.starts_with("Launching") && !description.contains("into warm pool");
        let times = if is_launch { &mut launched } else { &mut removed };
        let newest = times.entry(Name::from(id)).or_insert(time);
        *newest = time.max(*newest);
    }
    launched.retain(|id, time| removed.get(id).is_some_and(|removed_at| removed_at < time));
    launched
}

fn has_failed(activity: &Activity) -> bool {
    activity.status_code().is_some_and(|status| FAILED.contains(&status.as_str()))
}

fn start_time(activity: &Activity) -> Option<Timestamp> {
    Timestamp::from_nanosecond(activity.start_time()?.as_nanos()).ok()
}

fn failed_launch(activity: &Activity) -> Option<LaunchFailure> {
    let description = activity.description().unwrap_or_default();
    if !has_failed(activity) || !description.starts_with("Launching") {
        return None;
    }
    let message = activity.status_message().unwrap_or(description);
    let fault = fault(&format!("{message} {description}"));
    // The details name a zone even where it is not to blame, as for a missing image.
    let zone =
        zone_in_message(message).or_else(|| zone_in_details(activity).filter(|_| fault == LaunchFault::NoCapacity));
    Some(LaunchFailure { at: start_time(activity)?, zone, fault, message: shorten(message) })
}

/// The zone that failed is in brackets. The others that the message names are suggestions.
fn zone_in_message(message: &str) -> Option<Name> {
    let (_, rest) = message.split_once("Availability Zone")?;
    let (zone, _) = rest.split_once('(')?.1.split_once(')')?;
    Some(zone.into())
}

fn zone_in_details(activity: &Activity) -> Option<Name> {
    let details: serde_json::Value = serde_json::from_str(activity.details()?).ok()?;
    details["Availability Zone"].as_str().map(Name::from)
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
    use aws_sdk_autoscaling::primitives::DateTime;

    use super::*;

    fn activity(second: i64, status: &str, description: &str) -> Activity {
        let builder = Activity::builder().start_time(DateTime::from_secs(second)).status_code(status.into());
        builder.description(description).details(r#"{"Availability Zone":"us-east-1c"}"#).build()
    }

    #[test]
    fn a_failure_has_the_zone_that_is_to_blame() {
        for (reason, expected) in [
            ("No sufficient capacity in the Availability Zone you requested (us-east-1a). Try us-east-1b.", Some("a")),
            ("Your type (m5.large) is not supported in your requested Availability Zone (us-east-1e).", Some("e")),
            ("There is no Spot capacity available that matches your request.", Some("c")),
            ("The image id '[ami-1]' does not exist", None),
        ] {
            let failure = failed_launch(&activity(1, "Failed", &format!("Launching a new EC2 instance. {reason}")));
            assert_eq!(failure.unwrap().zone, expected.map(|zone| format!("us-east-1{zone}").into()), "{reason}");
        }
    }

    #[test]
    fn only_a_launch_after_a_removal_is_a_relaunch() {
        let found = relaunches(&[
            activity(9, "InProgress", "Terminating EC2 instance: i-again"),
            activity(8, "Failed", "Launching a new EC2 instance from warm pool: i-failed.  Status Reason: none"),
            activity(8, "Successful", "Launching a new EC2 instance from warm pool: i-again"),
            activity(7, "PreInService", "Launching a new EC2 instance from warm pool: i-back"),
            activity(6, "Successful", "Launching a new EC2 instance: i-new"),
            activity(5, "Successful", "Terminating EC2 instance: i-again"),
            activity(5, "Successful", "Terminating EC2 instance: i-back"),
            activity(5, "Successful", "Terminating EC2 instance: i-failed"),
        ]);
        assert_eq!(found, [("i-back".into(), Timestamp::from_second(7).unwrap())].into());
    }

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
