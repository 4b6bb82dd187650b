//! Launch templates and launch configurations: the little that they say about a node. User data is never kept.

use std::{collections::HashMap, sync::Arc, time::Duration};

use aws_sdk_autoscaling::types::LaunchTemplateSpecification;
use aws_sdk_ec2::types::{InstanceRequirementsRequest, LaunchTemplateVersion, MarketType};
use nodetide_provider::{CloudError, CloudErrorKind};
use tokio::time::Instant;

use crate::{
    cache::{Cache, CachePolicy, Unknown, Wait},
    call::call,
    count, requirements,
};

const ACTION: &str = "ec2:DescribeLaunchTemplateVersions";
pub(crate) const LATEST: &str = "$Latest";
const DEFAULT: &str = "$Default";
/// A numbered version cannot be edited.
const NUMBERED: CachePolicy = CachePolicy::with_ttl(Duration::from_hours(100 * 365 * 24));
/// An alias moves without any change to the group.
const ALIASED: CachePolicy = CachePolicy::with_ttl(Duration::from_mins(2));
/// A configuration cannot be edited, but its name can be used again.
const CONFIGURED: CachePolicy = CachePolicy::with_ttl(Duration::from_hours(6));
/// So does a Systems Manager parameter. Each costs a call of its own, and IAM can allow some and not others.
const PARAMETER: CachePolicy = CachePolicy { denied_by_key: true, ..CachePolicy::with_ttl(Duration::from_mins(5)) };

/// What a template version or a configuration launches.
#[derive(Debug, Default)]
pub(crate) struct LaunchSpec {
    /// The number of the template's version.
    pub version: Option<i64>,
    /// When the template's look-up began. An alias or a parameter may have moved since.
    pub asked_at: Option<Instant>,
    pub instance_type: Option<String>,
    pub requirements: Option<InstanceRequirementsRequest>,
    pub image: Option<String>,
    /// EBS volumes by device name, with their size in GiB where it is given.
    pub volumes: Vec<(String, Option<u32>)>,
    /// The vCPUs that its CPU options leave.
    pub vcpus: Option<u32>,
    pub spot: bool,
    /// The id of the capacity reservation that it targets.
    pub reservation: Option<String>,
}

impl LaunchSpec {
    /// Whether its image is given as a Systems Manager parameter.
    pub fn has_image_parameter(&self) -> bool {
        self.image.as_ref().is_some_and(|image| image.starts_with("resolve:ssm:"))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Template {
    Id(String),
    Name(String),
}

/// A template, and a version number or an alias.
type Version = (Template, String);

/// The launch templates and configurations of a region.
pub(crate) struct LaunchTemplates {
    auto_scaling: aws_sdk_autoscaling::Client,
    ec2: aws_sdk_ec2::Client,
    numbered: Cache<Version, Arc<LaunchSpec>>,
    /// The aliases of every template, which one call gives.
    aliases: Cache<(), Arc<HashMap<Version, Arc<LaunchSpec>>>>,
    /// Aliases that were not among those, such as a new template's.
    stray_aliases: Cache<Version, Arc<LaunchSpec>>,
    /// Numbered versions, with the image that their Systems Manager parameter names.
    resolved_images: Cache<Version, Arc<LaunchSpec>>,
    configurations: Cache<String, Arc<LaunchSpec>>,
}

impl LaunchTemplates {
    pub fn new(auto_scaling: aws_sdk_autoscaling::Client, ec2: aws_sdk_ec2::Client) -> Self {
        Self {
            auto_scaling,
            ec2,
            numbered: Cache::new(NUMBERED),
            aliases: Cache::new(ALIASED),
            stray_aliases: Cache::new(ALIASED),
            resolved_images: Cache::new(PARAMETER),
            configurations: Cache::new(CONFIGURED),
        }
    }

    /// What this version of a template launches.
    pub async fn template(&self, spec: &LaunchTemplateSpecification, wait: Wait) -> Result<Arc<LaunchSpec>, Unknown> {
        let version = version_of(spec)?;
        let fetch = fetch_version(self.ec2.clone(), version.clone(), false);
        if !version.1.starts_with('$') {
            return self.numbered.get(version, wait, fetch).await;
        }
        match self.aliases.get((), wait, fetch_aliases(self.ec2.clone())).await {
            Ok(aliases) if aliases.contains_key(&version) => Ok(aliases[&version].clone()),
            Err(unknown) if unknown.is(CloudErrorKind::Throttled(None)) || unknown == Unknown::Pending => Err(unknown),
            _ => self.stray_aliases.get(version, wait, fetch).await,
        }
    }

    /// The version of a template that has this number, with an image id in place of its parameter.
    pub async fn with_resolved_image(
        &self,
        spec: &LaunchTemplateSpecification,
        number: i64,
        wait: Wait,
    ) -> Result<Arc<LaunchSpec>, Unknown> {
        let version = (version_of(spec)?.0, number.to_string());
        self.resolved_images.get(version.clone(), wait, fetch_version(self.ec2.clone(), version, true)).await
    }

    /// Has a template's alias, and the parameter of the version with this number, looked up again if that was last done
    /// before this time.
    pub fn expire_if_older(&self, spec: &LaunchTemplateSpecification, number: i64, time: Instant) {
        let Ok(version) = version_of(spec) else { return };
        if version.1.starts_with('$') {
            self.aliases.expire_if_older(&(), time);
            self.stray_aliases.expire_if_older(&version, time);
        }
        self.resolved_images.expire_if_older(&(version.0, number.to_string()), time);
    }

    /// What this launch configuration launches.
    pub async fn configuration(&self, name: &str, wait: Wait) -> Result<Arc<LaunchSpec>, Unknown> {
        let fetch = fetch_configuration(self.auto_scaling.clone(), name.to_owned());
        self.configurations.get(name.to_owned(), wait, fetch).await
    }
}

fn version_of(spec: &LaunchTemplateSpecification) -> Result<Version, Unknown> {
    let template = match (spec.launch_template_id(), spec.launch_template_name()) {
        (Some(id), _) => Template::Id(id.to_owned()),
        (None, Some(name)) => Template::Name(name.to_owned()),
        (None, None) => return Err(Unknown::missing("the group does not name its launch template")),
    };
    Ok((template, spec.version().unwrap_or(DEFAULT).to_owned()))
}

async fn fetch_version(
    ec2: aws_sdk_ec2::Client,
    (template, version): Version,
    resolve_image: bool,
) -> Result<Arc<LaunchSpec>, CloudError> {
    let asked_at = Instant::now();
    let request =
        ec2.describe_launch_template_versions().versions(&version).set_resolve_alias(resolve_image.then_some(true));
    let request = match template {
        Template::Id(id) => request.launch_template_id(id),
        Template::Name(name) => request.launch_template_name(name),
    };
    let missing = || CloudError::new(CloudErrorKind::NotFound, format!("the launch template has no version {version}"));
    let reply = call(ACTION, request.send()).await?;
    Ok(from_version(reply.launch_template_versions().first().ok_or_else(missing)?, asked_at))
}

async fn fetch_aliases(ec2: aws_sdk_ec2::Client) -> Result<Arc<HashMap<Version, Arc<LaunchSpec>>>, CloudError> {
    let asked_at = Instant::now();
    let request = ec2.describe_launch_template_versions().versions(LATEST).versions(DEFAULT).max_results(200);
    let mut versions = call(ACTION, request.into_paginator().items().send().try_collect()).await?;
    // The reply does not say which is the latest, so higher numbers overwrite lower ones.
    versions.sort_by_key(LaunchTemplateVersion::version_number);
    let mut aliases = HashMap::new();
    for version in versions {
        let launch = from_version(&version, asked_at);
        let names = [version.launch_template_id.map(Template::Id), version.launch_template_name.map(Template::Name)];
        for template in names.into_iter().flatten() {
            if version.default_version == Some(true) {
                aliases.insert((template.clone(), DEFAULT.to_owned()), launch.clone());
            }
            aliases.insert((template, LATEST.to_owned()), launch.clone());
        }
    }
    Ok(Arc::new(aliases))
}

fn from_version(version: &LaunchTemplateVersion, asked_at: Instant) -> Arc<LaunchSpec> {
    let Some(data) = version.launch_template_data() else { return Arc::default() };
    let volumes = data.block_device_mappings().iter();
    Arc::new(LaunchSpec {
        version: version.version_number,
        asked_at: Some(asked_at),
        instance_type: data.instance_type().map(|name| name.as_str().to_owned()),
        requirements: data.instance_requirements().map(requirements::from_template),
        image: data.image_id.clone(),
        volumes: volumes
            .filter_map(|mapping| Some((mapping.device_name.clone()?, count(mapping.ebs()?.volume_size))))
            .collect(),
        vcpus: data.cpu_options().and_then(|cpu| count(cpu.core_count)?.checked_mul(count(cpu.threads_per_core)?)),
        spot: data.instance_market_options().is_some_and(|market| market.market_type == Some(MarketType::Spot)),
        reservation: data
            .capacity_reservation_specification()
            .and_then(|spec| spec.capacity_reservation_target()?.capacity_reservation_id.clone()),
    })
}

async fn fetch_configuration(client: aws_sdk_autoscaling::Client, name: String) -> Result<Arc<LaunchSpec>, CloudError> {
    let request = client.describe_launch_configurations().launch_configuration_names(&name);
    let reply = call("autoscaling:DescribeLaunchConfigurations", request.send()).await?;
    let missing = || CloudError::new(CloudErrorKind::NotFound, format!("there is no launch configuration {name}"));
    let found = reply.launch_configurations().first().ok_or_else(missing)?;
    let volumes = found.block_device_mappings().iter();
    Ok(Arc::new(LaunchSpec {
        instance_type: found.instance_type.clone(),
        image: found.image_id.clone(),
        volumes: volumes
            .filter_map(|mapping| Some((mapping.device_name.clone()?, count(mapping.ebs()?.volume_size))))
            .collect(),
        spot: found.spot_price().is_some_and(|price| !price.is_empty()),
        ..LaunchSpec::default()
    }))
}
