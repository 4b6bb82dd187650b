//! Machine images, which settle a node's architecture, its operating system and its default disk.

use std::{collections::HashMap, sync::Arc, time::Duration};

use aws_sdk_ec2::Client;
use nodetide_provider::{CloudError, CloudErrorKind, Name};

use crate::{
    cache::{Cache, CachePolicy, Unknown, Wait},
    call::call,
    count, identities,
};

/// What we read of an image cannot be edited.
const CACHE_POLICY: CachePolicy = CachePolicy::with_ttl(Duration::from_hours(7 * 24));
/// An instance keeps its image, unless its root volume is replaced. The group's listing then has the new one.
const IN_USE_POLICY: CachePolicy = CachePolicy::with_ttl(Duration::from_hours(6));

/// What an image says about a node. The default says nothing.
#[derive(Debug, Default)]
pub(crate) struct Image {
    /// As EC2 spells it.
    pub architecture: Option<String>,
    pub virtualization: Option<String>,
    pub windows: bool,
    /// The device that holds the kubelet's data.
    pub data_device: Option<String>,
    /// EBS volumes by device name, with their size in GiB.
    pub volumes: Vec<(String, Option<u32>)>,
}

/// The images of a region.
pub(crate) struct Images {
    ec2: Client,
    images: Cache<String, Arc<Image>>,
    /// The id of each instance's image.
    in_use: Cache<Name, Name>,
}

impl Images {
    pub fn new(ec2: Client) -> Self {
        Self { ec2, images: Cache::new(CACHE_POLICY), in_use: Cache::new(IN_USE_POLICY) }
    }

    /// The image with this id. One that is given as a Systems Manager parameter says nothing.
    pub async fn get(&self, id: Option<&str>, wait: Wait) -> Result<Arc<Image>, Unknown> {
        let Some(id) = id.filter(|id| id.starts_with("ami-")) else { return Ok(Arc::default()) };
        self.images.get(id.to_owned(), wait, fetch(self.ec2.clone(), id.to_owned())).await
    }

    /// The ids of the images that these instances run, in order.
    pub async fn of_instances(&self, instances: &[Name], wait: Wait) -> Vec<Result<Name, Unknown>> {
        self.in_use.get_many(instances, wait, |due| fetch_in_use(self.ec2.clone(), due)).await
    }
}

async fn fetch_in_use(ec2: Client, ids: Vec<Name>) -> Result<HashMap<Name, Name>, CloudError> {
    let instances = identities::require_instances(&ec2, &ids).await?;
    Ok(instances
        .iter()
        .filter_map(|instance| Some((instance.instance_id()?.into(), instance.image_id()?.into())))
        .collect())
}

async fn fetch(ec2: Client, id: String) -> Result<Arc<Image>, CloudError> {
    let reply = call("ec2:DescribeImages", ec2.describe_images().image_ids(&id).send()).await?;
    let missing = || CloudError::new(CloudErrorKind::NotFound, format!("there is no image {id}"));
    let image = reply.images().first().ok_or_else(missing)?;
    // Bottlerocket boots from a small read-only volume and keeps pods on a second one.
    let bottlerocket = image.name().is_some_and(|name| name.starts_with("bottlerocket"));
    let volumes = image.block_device_mappings().iter();
    Ok(Arc::new(Image {
        architecture: image.architecture().map(|architecture| architecture.as_str().to_owned()),
        virtualization: image.virtualization_type().map(|virtualization| virtualization.as_str().to_owned()),
        windows: image.platform().is_some_and(|platform| platform.as_str().eq_ignore_ascii_case("windows")),
        data_device: if bottlerocket { Some("/dev/xvdb".to_owned()) } else { image.root_device_name.clone() },
        volumes: volumes
            .filter_map(|mapping| Some((mapping.device_name.clone()?, count(mapping.ebs()?.volume_size))))
            .collect(),
    }))
}
