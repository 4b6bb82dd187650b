//! What a scale set's next node will look like, estimated as AKS sets nodes up.

use nodetide_core::{
    cloud::ReservedMemory,
    model::{INSTANCE_TYPE_LABEL, Labels, NodeTemplate, Resources, ZONE_LABEL},
};

use crate::{
    aks::{self, Pool},
    sizes::Size,
    wire::{ScaleSet, VmProfile},
};

pub const DISK_ZONE_LABEL: &str = "topology.disk.csi.azure.com/zone";
const DISK_DRIVER: &str = "disk.csi.azure.com";
const PODS_TAG: &str = "k8s.io_cluster-autoscaler_node-template_resources_pods";
/// The kubelet's default, for a set that tells no figure of its own.
const MAX_PODS: i64 = 110;
const MIB: i64 = 1 << 20;
/// What AKS has reserved for the kubelet since Kubernetes 1.29.
pub const RESERVED_MEMORY: ReservedMemory = ReservedMemory { base: 50 * MIB, per_pod: 20 * MIB, most_percent: 25 };

/// The location labels in each of the set's zones. Without zones, nodes show their fault domain, and the first is `0`.
pub fn zone_labels(set: &ScaleSet) -> Vec<Labels> {
    let labels = |zone: &str, disk_zone: &str| Labels::from_iter([(ZONE_LABEL, zone), (DISK_ZONE_LABEL, disk_zone)]);
    let mut zones: Vec<_> = set.zones.iter().map(|zone| format!("{}-{zone}", set.location.to_lowercase())).collect();
    zones.sort();
    zones.dedup();
    if zones.is_empty() { vec![labels("0", "")] } else { zones.iter().map(|zone| labels(zone, zone)).collect() }
}

/// The next node, before its zone and the node-template tags are added. Without a size it has no resources.
pub fn template(
    set: &ScaleSet,
    profile: &VmProfile,
    machine_type: Option<&str>,
    size: Option<&Size>,
    pool: Pool,
) -> NodeTemplate {
    let disk = &profile.storage_profile.os_disk;
    let windows = profile.is_windows();
    let region = set.location.to_lowercase();
    let os = Some(if windows { "windows" } else { "linux" });
    let architecture = size.map(|size| if size.arm { "arm64" } else { "amd64" });
    let labels = [
        ("topology.kubernetes.io/region", Some(region.as_str())),
        ("kubernetes.io/os", os),
        ("beta.kubernetes.io/os", os),
        ("kubernetes.io/arch", architecture),
        ("beta.kubernetes.io/arch", architecture),
        (INSTANCE_TYPE_LABEL, machine_type),
        ("beta.kubernetes.io/instance-type", machine_type),
    ];
    let labels = labels.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
    let mut template = NodeTemplate { labels, ..NodeTemplate::default() };
    aks::add_labels_and_taints(&mut template, set, profile, size, pool);

    if let Some(size) = size {
        // With no size given, the disk is as large as the image, and these are the marketplace's usual ones.
        let disk_gib = disk.size_gib.filter(|gib| *gib > 0).unwrap_or(if windows { 127 } else { 30 });
        let tagged = set.tag(PODS_TAG).and_then(|text| text.parse().ok()).filter(|pods| *pods > 0);
        let pods = tagged.or_else(|| aks::max_pods(set, profile, pool)).unwrap_or(MAX_PODS);
        template.capacity = capacity(size, disk_gib, pods);
        template.allocatable = allocatable(&template.capacity, windows);
        let own_disks = u32::try_from(profile.storage_profile.data_disks.len()).unwrap_or(u32::MAX);
        if let Some(max_disks) = size.data_disks {
            template.attach_limits.push((DISK_DRIVER.into(), max_disks.saturating_sub(own_disks)));
        }
    }
    template
}

fn capacity(size: &Size, disk_gib: u32, pods: i64) -> Resources {
    Resources::from_iter([
        ("cpu", i64::from(size.vcpus) * 1000),
        // The hypervisor and the kernel keep some.
        ("memory", i64::from(size.memory_mib) * 96 / 100 * MIB),
        ("ephemeral-storage", i64::from(disk_gib) << 30),
        ("pods", pods),
        ("nvidia.com/gpu", size.nvidia_gpus.into()),
    ])
}

fn allocatable(capacity: &Resources, windows: bool) -> Resources {
    // 60 millicores of the first core, 40 of the second, 20 each of the next two, and 10 of every other.
    let cores = capacity.cpu / 1000;
    let cpu = 60 + 40 * (cores - 1).clamp(0, 1) + 20 * (cores - 2).clamp(0, 2) + 10 * (cores - 4).max(0);
    // Besides the kubelet's share there is the eviction threshold, and Windows's own processes.
    let memory = RESERVED_MEMORY.of(capacity, capacity.pods) + (100 + 2048 * i64::from(windows)) * MIB;
    Resources {
        cpu: (capacity.cpu - cpu).max(0),
        memory: (capacity.memory - memory).max(0),
        // The file system takes about 3%, and the kubelet evicts at 10% free.
        storage: capacity.storage / 100 * 87,
        ..capacity.clone()
    }
}
