//! The hardware of each instance type.

use std::{collections::HashMap, sync::Arc, time::Duration};

use aws_sdk_ec2::{
    Client,
    types::{
        AcceleratorManufacturer, AcceleratorType, AttachmentLimitType, InstanceRequirementsRequest, InstanceTypeInfo,
    },
};
use nodetide_provider::{CloudError, CloudErrorKind};

use crate::{
    cache::{Cache, CachePolicy, Unknown, Wait},
    call::call,
    count,
};

const CACHE_POLICY: CachePolicy = CachePolicy::with_ttl(Duration::from_hours(24));
/// The most names in one request.
const BATCH: usize = 100;
const NVIDIA: &str = "nvidia.com/gpu";

/// The hardware of one instance type.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct InstanceType {
    /// `None` for the least that a set of requirements allows.
    pub name: Option<String>,
    pub vcpus: u32,
    pub memory_mib: u32,
    /// As Kubernetes spells it.
    pub architecture: Option<&'static str>,
    /// The interfaces of the default network card, and the IPv4 addresses of each.
    pub network: Option<(u32, u32)>,
    /// Extended resources, by the name that their device plug-in gives them.
    pub devices: Vec<(&'static str, u32)>,
    /// The EBS volumes that it can hold, those that it boots with included.
    pub volume_slots: Option<u32>,
}

impl InstanceType {
    /// The least that these requirements allow, for when AWS cannot be asked which types meet them.
    pub fn least(requirements: &InstanceRequirementsRequest) -> Self {
        let nvidia = requirements.accelerator_manufacturers() == [AcceleratorManufacturer::Nvidia]
            && requirements.accelerator_types() == [AcceleratorType::Gpu];
        let gpus = requirements.accelerator_count().and_then(|range| count(range.min)).unwrap_or(1);
        Self {
            // A minimum of zero means any, and no type has less than this.
            vcpus: requirements.v_cpu_count().and_then(|range| count(range.min)).unwrap_or(0).max(1),
            memory_mib: requirements.memory_mib().and_then(|range| count(range.min)).unwrap_or(0).max(512),
            devices: if nvidia { vec![(NVIDIA, gpus)] } else { Vec::new() },
            ..Self::default()
        }
    }
}

/// The instance types of a region.
pub(crate) struct InstanceTypes {
    ec2: Client,
    types: Cache<String, Arc<InstanceType>>,
}

impl InstanceTypes {
    pub fn new(ec2: Client) -> Self {
        Self { ec2, types: Cache::new(CACHE_POLICY) }
    }

    /// These types, in order. One that the region does not have cannot be launched, and is left out.
    pub async fn get(&self, names: &[String], wait: Wait) -> Result<Vec<Arc<InstanceType>>, Unknown> {
        let found = self.types.get_many(names, wait, |due| fetch(self.ec2.clone(), due)).await;
        found
            .into_iter()
            .filter(|found| !found.as_ref().is_err_and(|unknown| unknown.is(CloudErrorKind::NotFound)))
            .collect()
    }
}

async fn fetch(ec2: Client, names: Vec<String>) -> Result<HashMap<String, Arc<InstanceType>>, CloudError> {
    let mut found = HashMap::new();
    let mut batches: Vec<_> = names.chunks(BATCH).collect();
    while let Some(batch) = batches.pop() {
        let names = batch.iter().map(|name| name.as_str().into()).collect();
        let pages = ec2.describe_instance_types().set_instance_types(Some(names)).into_paginator().items().send();
        match call("ec2:DescribeInstanceTypes", pages.try_collect()).await {
            Ok(types) => found.extend(types.iter().filter_map(hardware)),
            // One unknown name fails the whole request, so halve it until that name stands alone.
            Err(error) if error.message.contains("InvalidInstanceType") => {
                if batch.len() > 1 {
                    batches.extend(batch.chunks(batch.len().div_ceil(2)));
                }
            }
            Err(error) => return Err(error),
        }
    }
    Ok(found)
}

fn hardware(info: &InstanceTypeInfo) -> Option<(String, Arc<InstanceType>)> {
    let name = info.instance_type()?.as_str().to_owned();
    let architectures = info.processor_info().map_or(&[][..], |processor| processor.supported_architectures());
    let hardware = InstanceType {
        name: Some(name.clone()),
        vcpus: count(info.v_cpu_info()?.default_v_cpus)?,
        memory_mib: info.memory_info()?.size_in_mib?.try_into().ok()?,
        architecture: architectures.iter().find_map(|architecture| kubernetes_architecture(architecture.as_str())),
        network: info.network_info().and_then(|network| {
            let default = network.default_network_card_index.or(Some(0));
            let card = network.network_cards().iter().find(|card| card.network_card_index == default);
            let interfaces = card.map_or(network.maximum_network_interfaces, |card| card.maximum_network_interfaces);
            count(interfaces).zip(count(network.ipv4_addresses_per_interface))
        }),
        devices: devices(info),
        volume_slots: info.ebs_info().and_then(|ebs| {
            // Where interfaces take from the same slots, the VPC CNI's spare one is gone before any pod starts.
            let shared = ebs.attachment_limit_type == Some(AttachmentLimitType::Shared);
            Some(count(ebs.maximum_ebs_attachments)?.saturating_sub(shared.into()))
        }),
    };
    Some((name, Arc::new(hardware)))
}

/// How Kubernetes spells one of EC2's architectures.
pub(crate) fn kubernetes_architecture(ec2: &str) -> Option<&'static str> {
    match ec2 {
        "x86_64" => Some("amd64"),
        "arm64" => Some("arm64"),
        _ => None,
    }
}

fn devices(info: &InstanceTypeInfo) -> Vec<(&'static str, u32)> {
    let gpus = info.gpu_info().into_iter().flat_map(|info| info.gpus()).filter_map(|gpu| {
        let resource = match gpu.manufacturer()?.to_lowercase().as_str() {
            "nvidia" => NVIDIA,
            "amd" => "amd.com/gpu",
            "habana" => "habana.ai/gaudi",
            _ => return None,
        };
        // A fraction of a GPU is no physical one, yet the node offers it as one.
        Some((resource, count(gpu.count).filter(|whole| *whole > 0).or(count(gpu.logical_gpu_count))?))
    });
    let neurons = info.neuron_info().into_iter().flat_map(|info| info.neuron_devices());
    gpus.chain(neurons.filter_map(|device| Some(("aws.amazon.com/neuron", count(device.count)?)))).collect()
}

#[cfg(test)]
mod tests {
    use aws_sdk_ec2::types::*;

    use super::hardware;

    #[test]
    fn odd_types_are_read_as_their_nodes_show_them() {
        let card = |index| NetworkCardInfo::builder().network_card_index(index).maximum_network_interfaces(15).build();
        let network = NetworkInfo::builder().maximum_network_interfaces(60).ipv4_addresses_per_interface(50);
        let fraction = GpuDeviceInfo::builder().manufacturer("NVIDIA").count(0).logical_gpu_count(1);
        let architectures = vec![ArchitectureType::I386, ArchitectureType::X8664];
        let info = InstanceTypeInfo::builder()
            .instance_type("odd.large".into())
            .v_cpu_info(VCpuInfo::builder().default_v_cpus(2).build())
            .memory_info(MemoryInfo::builder().size_in_mib(8192).build())
            .processor_info(ProcessorInfo::builder().set_supported_architectures(Some(architectures)).build())
            .network_info(network.set_network_cards(Some((0..4).map(card).collect())).build())
            .gpu_info(GpuInfo::builder().gpus(fraction.build()).build());
        let (_, odd) = hardware(&info.build()).unwrap();
        assert_eq!(odd.architecture, Some("amd64"));
        assert_eq!(odd.network, Some((15, 50)));
        assert_eq!(odd.devices, [("nvidia.com/gpu", 1)]);
    }
}
