//! Attribute-based selection: which instance types a set of requirements stands for.

use std::{sync::Arc, time::Duration};

use aws_sdk_ec2::{
    Client,
    types::{self, InstanceRequirementsRequest},
};
use nodetide_provider::CloudError;

use crate::{
    cache::{Cache, CachePolicy, Unknown, Wait},
    call::call,
    images::Image,
};

/// The answer changes only when AWS brings out a type or changes a price.
const CACHE_POLICY: CachePolicy = CachePolicy::with_ttl(Duration::from_hours(6));

/// The instance types that meet each set of requirements in a region.
pub(crate) struct MatchingTypes {
    ec2: Client,
    /// By the question in print, since the SDK's types cannot be hashed.
    answers: Cache<String, Arc<[String]>>,
}

impl MatchingTypes {
    pub fn new(ec2: Client) -> Self {
        Self { ec2, answers: Cache::new(CACHE_POLICY) }
    }

    /// The types that meet these requirements and can run this image. An unknown image may be of any architecture.
    pub async fn get(
        &self,
        requirements: &InstanceRequirementsRequest,
        image: &Image,
        wait: Wait,
    ) -> Result<Arc<[String]>, Unknown> {
        let architectures = image.architecture.as_deref().map_or(vec!["x86_64", "arm64"], |known| vec![known]);
        let request = self
            .ec2
            .get_instance_types_from_instance_requirements()
            .set_architecture_types(Some(architectures.into_iter().map(Into::into).collect()))
            .virtualization_types(image.virtualization.as_deref().unwrap_or("hvm").into())
            .instance_requirements(requirements.clone());
        let question = format!("{:?}", request.as_input());
        let fetch = async move {
            let pages = request.into_paginator().items().send();
            let found = call("ec2:GetInstanceTypesFromInstanceRequirements", pages.try_collect()).await?;
            Ok::<_, CloudError>(found.into_iter().filter_map(|found| found.instance_type).collect())
        };
        self.answers.get(question, wait, fetch).await
    }
}

/// Launch templates, overrides and the look-up each have a type of their own for requirements, with the same fields.
macro_rules! to_request {
    ($from:ident) => {
        to_request!(@ $from;
            ranges:
                set_v_cpu_count v_cpu_count VCpuCountRangeRequest,
                set_memory_mib memory_mib MemoryMiBRequest,
                set_memory_gib_per_v_cpu memory_gib_per_v_cpu MemoryGiBPerVCpuRequest,
                set_network_interface_count network_interface_count NetworkInterfaceCountRequest,
                set_total_local_storage_gb total_local_storage_gb TotalLocalStorageGbRequest,
                set_baseline_ebs_bandwidth_mbps baseline_ebs_bandwidth_mbps BaselineEbsBandwidthMbpsRequest,
                set_accelerator_count accelerator_count AcceleratorCountRequest,
                set_accelerator_total_memory_mib accelerator_total_memory_mib AcceleratorTotalMemoryMiBRequest,
                set_network_bandwidth_gbps network_bandwidth_gbps NetworkBandwidthGbpsRequest;
            lists:
                set_cpu_manufacturers cpu_manufacturers,
                set_instance_generations instance_generations,
                set_local_storage_types local_storage_types,
                set_accelerator_types accelerator_types,
                set_accelerator_manufacturers accelerator_manufacturers,
                set_accelerator_names accelerator_names,
                set_allowed_instance_types allowed_instance_types,
                set_excluded_instance_types excluded_instance_types;
            words:
                set_bare_metal bare_metal,
                set_burstable_performance burstable_performance,
                set_local_storage local_storage
        )
        .set_require_hibernate_support($from.require_hibernate_support)
        .set_spot_max_price_percentage_over_lowest_price($from.spot_max_price_percentage_over_lowest_price)
        .set_on_demand_max_price_percentage_over_lowest_price($from.on_demand_max_price_percentage_over_lowest_price)
        .set_max_spot_price_as_percentage_of_optimal_on_demand_price(
            $from.max_spot_price_as_percentage_of_optimal_on_demand_price,
        )
        .set_baseline_performance_factors($from.baseline_performance_factors().and_then(|factors| factors.cpu()).map(|cpu| {
            baseline(cpu.references().iter().filter_map(|reference| reference.instance_family()))
        }))
    };
    (@ $from:ident;
        ranges: $($set_range:ident $range:ident $kind:ident),*;
        lists: $($set_list:ident $list:ident),*;
        words: $($set_word:ident $word:ident),*
    ) => {
        InstanceRequirementsRequest::builder()
            $(.$set_range($from.$range().map(|range| types::$kind::builder().set_min(range.min).set_max(range.max).build())))*
            $(.$set_list(
                Some($from.$list().iter().map(|item| item.as_str().into()).collect::<Vec<_>>()).filter(|list| !list.is_empty())
            ))*
            $(.$set_word($from.$word().map(|word| word.as_str().into())))*
    };
}

/// The requirements in a launch template.
pub(crate) fn from_template(from: &types::InstanceRequirements) -> InstanceRequirementsRequest {
    to_request!(from).set_require_encryption_in_transit(from.require_encryption_in_transit).build()
}

/// The requirements in an override of a mixed instances policy.
pub(crate) fn from_override(from: &aws_sdk_autoscaling::types::InstanceRequirements) -> InstanceRequirementsRequest {
    to_request!(from).build()
}

fn baseline<'a>(families: impl Iterator<Item = &'a str>) -> types::BaselinePerformanceFactorsRequest {
    let reference = |family| types::PerformanceFactorReferenceRequest::builder().instance_family(family).build();
    let cpu = types::CpuPerformanceFactorRequest::builder().set_references(Some(families.map(reference).collect()));
    types::BaselinePerformanceFactorsRequest::builder().cpu(cpu.build()).build()
}
