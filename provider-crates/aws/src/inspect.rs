//! The fresh look at a group before something is removed from it. Each of its calls is optional in IAM.

use std::{collections::HashMap, sync::Mutex, time::Duration};

use aws_sdk_autoscaling::{Client, types::InstanceRefresh};
use futures::future::join3;
use nodetide_provider::{CloudError, GroupId, Inspection, Name};
use tokio::time::Instant;

use crate::{call::call_if_permitted, eks, identities, lock, region::Region};

const REFRESHES: &str = "autoscaling:DescribeInstanceRefreshes";
const UNRECOGNISED: &str = "an instance's Node is not recognised by its name or address";
/// How long a denied call is not made again.
const AFTER_DENIAL: Duration = Duration::from_mins(15);
/// Any other status, one that is new included, is that of a refresh that may still replace instances.
const ENDED: [&str; 5] = ["Successful", "Failed", "Cancelled", "RollbackSuccessful", "RollbackFailed"];

/// Until when each denial is believed, by its action and the resource that IAM judges it by, if any.
#[derive(Default)]
pub(crate) struct Denials(Mutex<HashMap<(&'static str, String), Instant>>);

impl Denials {
    /// Makes a call, which gives `None` if it is denied, unless it was denied a short while ago.
    async fn unless_denied<T>(
        &self,
        action: &'static str,
        resource: &str,
        call: impl Future<Output = Result<Option<T>, CloudError>>,
    ) -> Result<Option<T>, CloudError> {
        let key = (action, resource.to_owned());
        lock(&self.0).retain(|_, until| Instant::now() < *until);
        if lock(&self.0).contains_key(&key) {
            return Ok(None);
        }
        let answer = call.await?;
        if answer.is_none() {
            lock(&self.0).insert(key, Instant::now() + AFTER_DENIAL);
        }
        Ok(answer)
    }
}

impl Region {
    /// Looks for an upgrade of the group, and for what identifies these instances.
    pub async fn inspect(&self, id: &GroupId, instances: &[Name]) -> Result<Inspection, CloudError> {
        let (refreshing, updating, identities) = join3(
            self.denials.unless_denied(REFRESHES, "", is_refreshing(&self.auto_scaling, &id.name)),
            self.is_updating(id),
            self.denials.unless_denied(identities::ACTION, "", identities::fetch(&self.ec2, &id.name, instances)),
        )
        .await;
        let (refreshing, updating) = (refreshing?, updating?);

        let mut inspection = Inspection::default();
        // The gate must do without identities where they are denied, so EC2 need not hold up the group's removals.
        let identities = identities.unwrap_or_else(|error| {
            tracing::warn!(%error, "cannot identify instances");
            inspection.warnings.push(format!("{UNRECOGNISED}: {} has failed", identities::ACTION));
            Some(Vec::new())
        });
        for (denied, action, loss) in [
            (refreshing.is_none(), REFRESHES, "an instance refresh goes unnoticed"),
            (updating.is_none(), eks::ACTION, "an update of the EKS node group goes unnoticed"),
            (identities.is_none(), identities::ACTION, UNRECOGNISED),
        ] {
            // AWS's own words name the role session, which changes, and status would be rewritten each time.
            if denied {
                inspection.warnings.push(format!("{loss}: {action} is denied"));
            }
        }
        if updating == Some(true) {
            inspection.upgrade = Some("EKS is updating the node group".to_owned());
        } else if refreshing == Some(true) {
            inspection.upgrade = Some("an instance refresh is in progress".to_owned());
        }
        inspection.identities = identities.unwrap_or_default();
        Ok(inspection)
    }

    /// Whether EKS manages the group and is updating it, or `None` if IAM does not permit asking.
    async fn is_updating(&self, id: &GroupId) -> Result<Option<bool>, CloudError> {
        let known = lock(&self.descriptions).get(&id.name).map(|cached| cached.description.clone());
        let description = match known {
            Some(description) => description,
            None => self.read(id).await?.description,
        };
        let Some(owner) = eks::owner(&description.tags) else { return Ok(Some(false)) };
        self.denials.unless_denied(eks::ACTION, &id.name, self.node_groups.is_updating(&owner)).await
    }
}

/// Refreshes come newest first and only one runs at a time, so the first page that has any tells.
async fn is_refreshing(client: &Client, group: &str) -> Result<Option<bool>, CloudError> {
    let is_active = |refresh: &InstanceRefresh| refresh.status().is_none_or(|status| !ENDED.contains(&status.as_str()));
    let request = client.describe_instance_refreshes().auto_scaling_group_name(group).max_records(10);
    let mut pages = request.into_paginator().send();
    let search = async {
        while let Some(page) = pages.try_next().await? {
            if !page.instance_refreshes().is_empty() {
                return Ok(page.instance_refreshes().iter().any(is_active));
            }
        }
        Ok(false)
    };
    call_if_permitted(REFRESHES, search).await
}
